//! Reads from a transcript whether a person has allowed what a run is doing now.

use crate::model::{Event, EventKind, OptionKind, ToolKind, ToolStatus};

/// How agents title a call that can reach Hostler: by the MCP tool's name, or by the command line.
const OWN_CALLS: [&str; 4] = ["start_service", "start_session", "send_message", "hostler "];

/// Whether a person allowed a command or a tool call of `turn` that has not ended, or chose
/// "always" for a call to Hostler, after which the agent does not ask again. `events` is the end of
/// the transcript, oldest first.
pub(crate) fn person_allowed_command(events: &[Event], turn: u32) -> bool {
    events.iter().enumerate().any(|(index, event)| {
        let EventKind::ApprovalRequested(approval) = &event.kind else { return false };
        let (call, later) = (&approval.tool, &events[index..]);
        let answer = later.iter().find_map(|event| match &event.kind {
            EventKind::ApprovalAnswered { id, option: Some(option), by }
                if *id == approval.id && by == "person" =>
            {
                Some(option.kind)
            }
            _ => None,
        });
        let ends_call = |event: &Event| {
            matches!(&event.kind, EventKind::Tool { tool, .. } if tool.id == call.id
                && matches!(tool.status, ToolStatus::Completed | ToolStatus::Failed))
        };
        let is_open = || event.turn == Some(turn) && !later.iter().any(ends_call);
        matches!(call.kind, ToolKind::Execute | ToolKind::Other)
            && match answer {
                Some(OptionKind::AllowOnce) => is_open(),
                Some(OptionKind::AllowAlways) => {
                    is_open() || OWN_CALLS.iter().any(|name| call.title.contains(name))
                }
                _ => false,
            }
    })
}
