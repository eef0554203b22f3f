//! What Hostler tells an agent, or its driver, of a session's past.

use crate::{
    driver::LostTurn,
    model::{EventKind, Result, SessionId, head, limits, word},
    store::Store,
};

pub const CARRY_ON: &str = "[Hostler] The request below was cut short. Some of it may be done \
    already: check what is, and carry on from there.\n\n";

const RECAP_OPENING: &str = "[Hostler] This continues an earlier conversation that you no longer \
    have. The files are as it left them. Here is what was said, for context only:\n";
const RECAP_CLOSING: &str = "\n[Hostler] That ends the recap. The new request follows.\n\n";
const RECAP_MESSAGE_BYTES: usize = 4 * 1024;

/// The latest turns that reached an agent, as many as fit. None if there were none.
pub async fn recap(store: &dyn Store, id: &SessionId) -> Result<Option<String>> {
    let turns = store.session(id).await?.turns.unwrap_or_default();
    let (mut parts, mut bytes) = (Vec::new(), 0);
    for turn in turns.iter().rev().filter(|turn| turn.delivered && turn.status.has_ended()) {
        let asked = quoted(&store.prompt(id, turn.number).await?.text());
        let answered = quoted(turn.reply.as_deref().unwrap_or_default());
        let part = format!("\nThe user:\n{asked}The agent ({}):\n{answered}", word(&turn.status));
        bytes += part.len();
        if bytes > limits::RECAP_BYTES {
            parts.push("\n(Earlier turns are left out.)\n".to_owned());
            break;
        }
        parts.push(part);
    }
    parts.reverse();
    Ok((!parts.is_empty()).then(|| format!("{RECAP_OPENING}{}{RECAP_CLOSING}", parts.concat())))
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
