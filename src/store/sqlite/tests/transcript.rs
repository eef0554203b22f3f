use std::collections::BTreeMap;

use super::*;
use crate::model::{ToolContent, TurnStatus, limits, record::Outcome};

/// What a reader has on its screen.
#[derive(Clone, Debug, Default, PartialEq)]
struct Screen {
    /// Each stretch of one kind in one turn, in order.
    stretches: Vec<(&'static str, Option<u32>, String)>,
    tools: BTreeMap<String, String>,
}

impl Screen {
    fn add(&mut self, turn: Option<u32>, kind: &EventKind) {
        let (kind, text) = match kind {
            EventKind::Text { text } => ("text", text),
            EventKind::Thought { text } => ("thought", text),
            EventKind::Notice { message, .. } => ("notice", message),
            EventKind::Tool { tool, .. } => {
                let [ToolContent::Text { text }] = &*tool.content else { panic!("{tool:?}") };
                return drop(self.tools.insert(tool.id.clone(), text.clone()));
            }
            _ => return,
        };
        match self.stretches.last_mut() {
            _ if text.is_empty() => {}
            Some(last) if (last.0, last.1) == (kind, turn) => last.2 += text,
            _ => self.stretches.push((kind, turn, text.clone())),
        }
    }

    fn apply(&mut self, change: &Change) {
        match change {
            Change::Event { turn, kind } => self.add(*turn, kind),
            Change::Tool { patch, .. } => {
                *self.tools.entry(patch.id.clone()).or_default() += &patch.appended;
            }
            _ => unreachable!(),
        }
    }
}

fn random_change(random: &mut fastrand::Rng, turn: u32) -> Change {
    let length = if random.u8(..20) == 0 { random.usize(1000..3000) } else { random.usize(..9) };
    let letters = ['a', 'b', '\n', '\0', '"', 'é', '語', '🐎'];
    let words: String = (0..length).map(|_| letters[random.usize(..letters.len())]).collect();
    match random.u8(..10) {
        0 => event(turn, EventKind::notice("code", words)),
        1 | 2 => tool_output(turn, &format!("call-{}", random.u8(..4)), &format!("{words}.")),
        3 | 4 => event(turn, EventKind::Thought { text: words }),
        _ => text(turn, &words),
    }
}

#[tokio::test]
async fn any_cursor_resumes_to_the_same_text_and_tool_states() {
    let db = Fixture::new();
    for seed in 0..12 {
        let (mut random, id) =
            (fastrand::Rng::with_seed(seed), db.session(&seed.to_string()).await);
        let (mut written, mut shown) = (Screen::default(), Screen::default());
        // Every cursor that was handed out, with what its holder had seen by then.
        let mut readers = vec![(0, Screen::default())];
        for step in 0..40 {
            let changes: Vec<_> =
                (0..random.u8(1..4)).map(|_| random_change(&mut random, 1 + step / 15)).collect();
            changes.iter().for_each(|change| written.apply(change));
            db.write(&id, changes).await;
            let cursor = readers.last().unwrap().0;
            for event in db.events_after(&id, cursor, random.usize(1..4)).await {
                assert!(event.seq > readers.last().unwrap().0, "seed {seed}");
                shown.add(event.turn, &event.kind);
                readers.push((event.seq, shown.clone()));
            }
            assert_eq!(shown, written, "seed {seed}, step {step}");
        }
        for (cursor, mut screen) in readers {
            for event in db.events_after(&id, cursor, random.usize(5..200)).await {
                screen.add(event.turn, &event.kind);
            }
            assert_eq!(screen, written, "seed {seed}, cursor {cursor}");
        }
    }
}

async fn reply_after(changes: impl IntoIterator<Item = Change>) -> String {
    let db = Fixture::new();
    let id = db.session("one").await;
    let ended = Some((Outcome::plain(TurnStatus::Completed), Time::from_millis(3)));
    let end = Change::Turn(Box::new(TurnRecord { ended, delivered: true, ..turn(1) }));
    db.write(&id, changes.into_iter().chain([end])).await;
    db.store.turn(&id, 1).await.unwrap().reply.unwrap()
}

#[tokio::test]
async fn the_reply_is_the_final_message() {
    let (say, call) = (|words| text(1, words), |id| tool_output(1, id, "."));
    let thought = || event(1, EventKind::Thought { text: "hmm".into() });
    assert_eq!(reply_after([say("Looking."), call("a"), say("Do"), say("ne.")]).await, "Done.");
    assert_eq!(reply_after([say("Do"), thought(), say("ne.")]).await, "Done.");
    // Neither a late update of an earlier call nor a call that no text follows begins a message.
    assert_eq!(reply_after([call("a"), say("Do"), call("a"), say("ne.")]).await, "Done.");
    assert_eq!(reply_after([say("Done."), call("a")]).await, "Done.");
    assert_eq!(reply_after([say("Done."), text(2, "Another turn's.")]).await, "Done.");
    assert_eq!(reply_after([thought(), call("a")]).await, "");
}

#[tokio::test]
async fn a_long_reply_is_cut_between_characters() {
    let reply = reply_after([text(1, &"語".repeat(limits::REPLY_BYTES))]).await;
    assert_eq!(reply, "語".repeat(limits::REPLY_BYTES / 3));
}

#[tokio::test]
async fn how_output_is_divided_does_not_change_what_is_kept_of_it() {
    const LIMIT: usize = limits::TOOL_OUTPUT_BYTES;
    let db = Fixture::new();
    for (case, lengths) in [[1, LIMIT, 1], [1, LIMIT / 2, LIMIT / 2 + 1]].into_iter().enumerate() {
        let id = db.session(&case.to_string()).await;
        db.write(&id, [tool_output(1, "a", "")]).await;
        for length in lengths {
            db.write(&id, [tool_output(1, "a", &"x".repeat(length))]).await;
        }
        let last = db.events_after(&id, 0, 10).await.pop().unwrap();
        let EventKind::Tool { tool, .. } = last.kind else { panic!("no call") };
        let [ToolContent::Text { text }] = &*tool.content else { panic!("no output") };
        let notice = text.trim_end_matches('x');
        assert_eq!((notice, text.len()), ("[the start of the output is left out]\n", LIMIT));
    }
}

#[tokio::test]
async fn a_tool_id_that_a_later_turn_announces_again_is_another_call() {
    let db = Fixture::new();
    let id = db.session("one").await;
    let patch = Arc::new(ToolPatch { id: "a".into(), announces: true, ..ToolPatch::default() });
    let announce = |turn| Change::Tool { turn: Some(turn), patch: patch.clone() };
    db.write(&id, [announce(1), announce(1), announce(2), tool_output(2, "a", ".")]).await;
    let calls =
        db.events_after(&id, 0, 10).await.into_iter().filter_map(|event| match event.kind {
            EventKind::Tool { tool, .. } => Some((event.turn, tool.content.len())),
            _ => None,
        });
    assert_eq!(calls.collect::<Vec<_>>(), [(Some(1), 0), (Some(2), 1)]);
}

#[tokio::test]
async fn numbering_jumps_past_what_a_power_cut_may_have_taken() {
    let db = Fixture::new();
    let id = db.session("one").await;
    db.write(&id, [text(1, "kept")]).await;
    let kept = db.last_seq(&id).await;
    let db = db.reopen("first");
    assert_eq!(db.last_seq(&id).await, kept);

    let db = db.reopen("second");
    db.write(&id, [text(1, "later")]).await;
    // The second reader was shown 64 MiB that never reached the disk.
    for cursor in [kept, kept + (64 << 20)] {
        let events = db.events_after(&id, cursor, 10).await;
        let kinds: Vec<_> = events.into_iter().map(|event| event.kind).collect();
        assert_eq!(kinds, [EventKind::Text { text: "later".into() }]);
    }
    let jumped = db.last_seq(&id).await;
    assert_eq!(db.reopen("second").last_seq(&id).await, jumped);
}
