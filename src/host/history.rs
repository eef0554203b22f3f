//! What Hostler tells an agent, or its driver, of a session's past.

use std::collections::{HashMap, VecDeque};

use sha2::{Digest, Sha256};

use crate::{
    driver::{Known, LostTurn, Opening},
    lifecycle::Recovery,
    model::{Event, EventKind, Result, SessionId, Turn, TurnOrigin, head, limits, word},
    store::Store,
};

pub const CARRY_ON: &str = "[Hostler] The request below was cut short. Some of it may be done \
    already: check what is, and carry on from there.\n\n";

const RECAP_OPENING: &str = "[Hostler] This continues an earlier conversation that you no longer \
    have. The files are as it left them. Here is what was said, for context only:\n";
const RECAP_CLOSING: &str = "\n[Hostler] That ends the recap. The new request follows.\n\n";
const RECAP_MESSAGE_BYTES: usize = 4 * 1024;
const OUTSIDE_EXCHANGES: usize = 200;

/// A session's instructions, for an agent that has no system prompt to add them to.
pub fn instructions(text: &str) -> String {
    format!("[Hostler] The user gives these instructions for the whole conversation:\n{text}\n\n")
}

/// What has happened to the session's files since the agent's last turn.
pub fn news(text: &str) -> String {
    format!("[Hostler] Since your last turn, {text}. Read a file again before you change it.\n\n")
}

/// What a new conversation opens with. None if there is nothing to tell.
pub async fn recap(store: &dyn Store, id: &SessionId) -> Result<Option<String>> {
    let said = what_was_said(store, id, u32::MAX).await?;
    Ok((!said.is_empty()).then(|| format!("{RECAP_OPENING}{said}{RECAP_CLOSING}")))
}

/// The turns up to `last` that reached an agent and stand, after those of the session that this
/// one is a fork of: the latest, as many as fit.
pub async fn what_was_said(store: &dyn Store, id: &SessionId, last: u32) -> Result<String> {
    const LEFT_OUT: &str = "\n(Earlier turns are left out.)\n";
    const PART: &str = "\nThe user:\n";
    let turns = store.session(id).await?.turns.unwrap_or_default();
    let turns = Turn::in_run_order(&turns);
    let is_last = |turn: &&Turn| turn.number == last || turn.steered_into == Some(last);
    let count = turns.iter().rposition(is_last).map_or(turns.len(), |at| at + 1);
    let (turns, after) = turns.split_at(count);
    let stands = |turn: &&&Turn| turn.delivered && turn.status.has_ended() && !turn.retracted;
    let mut said = String::new();
    let mut add = |part: String| {
        let fits = said.len() + part.len() <= limits::RECAP_BYTES;
        said.insert_str(0, if fits { &part } else { LEFT_OUT });
        fits
    };
    let mut outside = said_outside(store, id).await?;
    let end = after.first().map_or(u64::MAX, |turn| turn.after_seq);
    outside.retain(|exchange| exchange.0 <= end);
    let part = |asked: &str, how: &str, answer: &str| {
        format!("{PART}{}The agent ({how}):\n{}", quoted(asked), quoted(answer))
    };
    // The turns from the latest back, and then what came before the first.
    for turn in turns.iter().rev().filter(stands).map(Some).chain([None]) {
        let later = outside
            .partition_point(|exchange| turn.is_some_and(|turn| exchange.0 <= turn.after_seq));
        let mut parts: Vec<_> = outside
            .drain(later..)
            .rev()
            .map(|(_, asked, answer)| part(&asked, "outside Hostler", &answer))
            .collect();
        if let Some(turn) = turn {
            let asked = match turn.origin {
                TurnOrigin::Agent => "(Nothing: the agent went on by itself.)".to_owned(),
                _ => store.prompt(id, turn.number).await?.text(),
            };
            parts.push(part(
                &asked,
                &turn.steered_into.map_or(word(&turn.status), |_| "during the turn above".into()),
                turn.reply.as_deref().unwrap_or_default(),
            ));
        }
        if !parts.into_iter().all(&mut add) {
            return Ok(said);
        }
    }
    for event in store.events(id, 0, 2).await?.items {
        if let EventKind::Forked { recap, .. } = event.kind {
            let parts: Vec<_> = recap.split(PART).skip(1).collect();
            parts.into_iter().rev().all(|part| add(format!("{PART}{part}")));
        }
    }
    Ok(said)
}

/// Quoted, so that no line of an old prompt reads as a new instruction.
fn quoted(text: &str) -> String {
    let quoted: String =
        head(text, RECAP_MESSAGE_BYTES).lines().map(|line| format!("> {line}\n")).collect();
    match head(&quoted, RECAP_MESSAGE_BYTES) {
        whole if whole.len() == quoted.len() && text.len() <= RECAP_MESSAGE_BYTES => quoted,
        start => format!("{start} [...]\n"),
    }
}

/// What a driver needs to tell which part of a replay is news.
pub async fn to_recover(
    store: &dyn Store,
    id: &SessionId,
    recovery: Option<Recovery>,
) -> Result<Opening> {
    Ok(match recovery {
        Some(Recovery::Turn(number)) => {
            Opening { lost: Some(lost_turn(store, id, number).await?), ..Opening::default() }
        }
        Some(Recovery::History) => {
            Opening { known: Some(known(store, id).await?), ..Opening::default() }
        }
        None => Opening::default(),
    })
}

async fn each_event(store: &dyn Store, id: &SessionId, mut each: impl FnMut(Event)) -> Result<()> {
    let mut cursor = Some(0);
    while let Some(after) = cursor {
        let page = store.events(id, after, 1000).await?;
        cursor = page.next;
        page.items.into_iter().for_each(&mut each);
    }
    Ok(())
}

async fn known(store: &dyn Store, id: &SessionId) -> Result<Known> {
    let (mut known, mut times, mut shown) = (Known::default(), HashMap::new(), None);
    each_event(store, id, |Event { turn, kind, .. }| {
        let (prompt, has_attachments) = match kind {
            EventKind::Prompt { text, .. } if turn.is_none() => (text, false),
            // Only a turn that starts or is steered reaches the agent.
            EventKind::Prompt { text, attachments } => {
                return shown = Some((text, !attachments.is_empty()));
            }
            EventKind::TurnEnded { stop_reason, .. }
                if stop_reason.as_deref() != Some(Turn::STEERED) =>
            {
                return shown = None;
            }
            EventKind::TurnStarted | EventKind::TurnEnded { .. } => match shown.take() {
                Some(prompt) => prompt,
                None => return,
            },
            EventKind::Notice { code, .. } if code.ends_with("_conversation") => {
                return (known, times) = Default::default();
            }
            _ => return,
        };
        let times: &mut usize = times.entry(Sha256::digest(prompt.trim())).or_default();
        *times += 1;
        known = Known { prompt, times: *times, has_attachments };
    })
    .await?;
    Ok(known)
}

/// The latest prompts and answers that are of no turn, each with its place in the transcript.
async fn said_outside(
    store: &dyn Store,
    id: &SessionId,
) -> Result<VecDeque<(u64, String, String)>> {
    let mut said = VecDeque::<(u64, String, String)>::new();
    each_event(store, id, |Event { seq, turn, kind, .. }| match (turn, kind, said.back_mut()) {
        (None, EventKind::Prompt { text, .. }, _) => {
            said.push_back((seq, head(&text, RECAP_MESSAGE_BYTES + 1).to_owned(), String::new()));
            said.drain(..said.len().saturating_sub(OUTSIDE_EXCHANGES));
        }
        (None, EventKind::Text { text }, Some((_, _, answer)))
            if answer.len() <= RECAP_MESSAGE_BYTES =>
        {
            *answer += &text
        }
        _ => {}
    })
    .await?;
    Ok(said)
}

/// What is stored of the turn whose run was lost.
async fn lost_turn(store: &dyn Store, id: &SessionId, number: u32) -> Result<LostTurn> {
    let prompt = store.prompt(id, number).await?.text();
    let mut lost = LostTurn { number, prompt, ..LostTurn::default() };
    let mut cursor = Some(store.turn(id, number).await?.after_seq);
    // A replay is not kept beyond this size either, so it could add nothing to a longer turn.
    while let Some(after) = cursor.filter(|_| lost.text.len() <= limits::FRAME_BYTES) {
        let page = store.events(id, after, 1000).await?;
        cursor = page.next;
        for event in page.items.into_iter().filter(|event| event.turn == Some(number)) {
            match event.kind {
                EventKind::Text { text } => lost.text += &text,
                EventKind::Tool { tool, .. } => drop(lost.tools.insert(tool.id)),
                _ => {}
            }
        }
    }
    Ok(lost)
}
