//! Compares what a client was shown with what is stored.

use serde_json::Value;

/// Both must hold the same events under the same numbers, however their text is cut, and
/// whichever replaced tool snapshots they still have.
#[track_caller]
pub fn assert_same_transcript(shown: &[Value], stored: &[Value]) {
    let (shown, stored) = (normal_form(shown), normal_form(stored));
    for index in 0..shown.len().max(stored.len()) {
        assert_eq!(shown.get(index), stored.get(index), "shown (left) and stored (right) differ");
    }
}

#[track_caller]
fn normal_form(events: &[Value]) -> Vec<Value> {
    for pair in events.windows(2) {
        assert!(pair[0]["seq"].as_u64() < pair[1]["seq"].as_u64(), "out of order: {pair:?}");
    }
    let mut normal: Vec<Value> = Vec::new();
    for (index, event) in events.iter().enumerate() {
        let replaces = |later: &Value| later["first_seq"] == event["first_seq"];
        if event["kind"] == "tool" && events[index + 1..].iter().any(replaces) {
            continue;
        }
        let mut event = event.clone();
        if event["kind"] == "text" {
            event["at"].take();
            let continued =
                |last: &mut Value| last["kind"] == "text" && last["turn"] == event["turn"];
            if let Some(last) = normal.pop_if(continued) {
                let parts = [&last, &event].map(|part| part["text"].as_str().unwrap());
                event["text"] = parts.concat().into();
            }
        }
        normal.push(event);
    }
    normal
}
