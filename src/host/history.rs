//! What Hostler tells an agent, or its driver, of a session's past.

use crate::{
    driver::LostTurn,
    model::{EventKind, Result, SessionId, Turn, head, limits, word},
    store::Store,
};

pub const CARRY_ON: &str = "[Hostler] The request below was cut short. Some of it may be done \
    already: check what is, and carry on from there.\n\n";

const RECAP_OPENING: &str = "[Hostler] This continues an earlier conversation that you no longer \
    have. The files are as it left them. Here is what was said, for context only:\n";
const RECAP_CLOSING: &str = "\n[Hostler] That ends the recap. The new request follows.\n\n";
const RECAP_MESSAGE_BYTES: usize = 4 * 1024;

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
    let stands = |turn: &&Turn| {
        turn.number <= last && turn.delivered && turn.status.has_ended() && !turn.retracted
    };
    let mut said = String::new();
    let mut add = |part: String| {
        let fits = said.len() + part.len() <= limits::RECAP_BYTES;
        said.insert_str(0, if fits { &part } else { LEFT_OUT });
        fits
    };
    for turn in turns.iter().rev().filter(stands) {
        let asked = quoted(&store.prompt(id, turn.number).await?.text());
        let answered = quoted(turn.reply.as_deref().unwrap_or_default());
        if !add(format!("{PART}{asked}The agent ({}):\n{answered}", word(&turn.status))) {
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

/// What is stored of the turn whose run was lost, if there is one.
pub async fn lost_turn(
    store: &dyn Store,
    id: &SessionId,
    number: Option<u32>,
) -> Result<Option<LostTurn>> {
    let Some(number) = number else { return Ok(None) };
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
    Ok(Some(lost))
}
