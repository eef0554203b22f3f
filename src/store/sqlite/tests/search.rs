//! The search index.

use super::*;
use crate::model::{HitKind, Search};

impl Fixture {
    /// Each hit's snippet, with brackets around what matched.
    async fn found(&self, words: &str) -> Vec<String> {
        let part = |part: &crate::model::SnippetPart| match part.matched {
            true => format!("[{}]", part.text),
            false => part.text.clone(),
        };
        self.hits(words).await.iter().map(|hit| hit.snippet.iter().map(part).collect()).collect()
    }

    async fn hits(&self, words: &str) -> Vec<crate::model::Hit> {
        let search = Search { limit: Some(200), ..Search::new(words) };
        loop {
            let results = self.store.search(&search).await.unwrap();
            if !results.indexing {
                return results.items;
            }
        }
    }
}

fn end() -> Change {
    event(1, EventKind::MessageBreak)
}

fn call(id: &str, title: &str) -> Change {
    let patch = ToolPatch { id: id.into(), title: Some(title.into()), ..ToolPatch::default() };
    Change::Tool { turn: Some(1), patch: Arc::new(patch) }
}

#[tokio::test]
async fn a_reply_is_one_message_however_it_is_cut_and_whenever_it_is_indexed() {
    let usage = || event(1, EventKind::Usage { used: 1, size: 2, cost: None });
    let padding = "word ".repeat(790);
    for searches_between in [false, true] {
        let fixture = Fixture::new();
        let id = fixture.session("s").await;
        let start = fixture.last_seq(&id).await;
        for change in [
            text(1, &padding),
            text(1, "the authen"),
            usage(),
            text(1, "tica"),
            usage(),
            text(1, &format!("tion {padding}")),
            text(1, "bug"),
            end(),
        ] {
            fixture.write(&id, [change]).await;
            if searches_between {
                fixture.hits("word").await;
            }
        }
        let hits = fixture.hits("bug authentication").await;
        assert_eq!(
            hits.iter().map(|hit| (hit.kind, hit.after_seq)).collect::<Vec<_>>(),
            [(HitKind::Reply, start)]
        );
        assert_eq!(fixture.hits("word").await.len(), 1);
    }
}

#[tokio::test]
async fn a_tool_call_parts_two_replies_and_is_found_once_by_its_latest_title() {
    let fixture = Fixture::new();
    let id = fixture.session("s").await;
    fixture
        .write(
            &id,
            [
                Change::ShowPrompt { turn: 1 },
                text(1, "first"),
                call("c", "Terminal"),
                text(1, "second"),
                call("c", "cargo build"),
            ],
        )
        .await;
    assert_eq!(fixture.found("cargo").await, ["[cargo] build"]);
    fixture
        .write(
            &id,
            [
                call("c", "cargo test"),
                event(1, EventKind::Thought { text: "cargo".into() }),
                tool_output(1, "c", "cargo"),
                end(),
            ],
        )
        .await;
    assert_eq!(fixture.found("cargo").await, ["[cargo] test"]);
    assert_eq!(fixture.found("second").await, ["[second]"]);
    assert!(
        fixture.found("first second").await.is_empty() && fixture.found("build").await.is_empty()
    );
    assert_eq!(fixture.hits("prompt").await[0].kind, HitKind::Prompt);
}

#[tokio::test]
async fn any_query_is_plain_text_in_any_script() {
    let fixture = Fixture::new();
    let id = fixture.session("s").await;
    let said = [
        "ログイン認証のバグを修正しました。",
        "修复了API登录问题",
        "Café NEAR \"x\" OR a-b_c\u{2}",
        "인증을 고쳤다",
    ];
    fixture.write(&id, said.into_iter().flat_map(|it| [text(1, it), end()])).await;
    assert_eq!(fixture.found("認証").await, ["ログイン[認証]のバグを修正しました。"]);
    assert_eq!(fixture.found("api 登录").await, ["修复了[API][登录]问题"]);
    assert_eq!(fixture.found("인증").await, ["[인증]을 고쳤다"]);
    assert_eq!(fixture.found("修").await.len(), 2);
    assert!(fixture.found("証認").await.is_empty());
    assert_eq!(fixture.found("CAFE").await, ["[Café] NEAR \"x\" OR a-b_c"]);
    for words in ["caf", "NEAR(", "\"x", "x OR", "a-b_c", "-x", "x*", "^or", "(x) :", "x\0"] {
        assert_eq!(fixture.found(words).await.len(), 1, "{words}");
    }
    for words in ["\"", "*", "text:x", "x NOT y", "'; DROP TABLE messages; --", "\u{200b}", "ゞ"] {
        assert!(fixture.found(words).await.is_empty(), "{words}");
    }
}

#[tokio::test]
async fn pages_give_each_hit_once_and_newest_first() {
    let fixture = Fixture::new();
    let id = fixture.session("s").await;
    // More than the ids of one millisecond, and than one slice.
    fixture
        .write(&id, (0..1500).flat_map(|number| [text(1, &format!("common {number}")), end()]))
        .await;
    fixture.hits("common").await;
    let (mut search, mut cursors) =
        (Search { limit: Some(200), ..Search::new("common") }, Vec::new());
    loop {
        let page = fixture.store.search(&search).await.unwrap();
        cursors.extend(page.items.iter().map(|hit| hit.after_seq));
        search.after = page.next;
        if page.next.is_none() {
            break;
        }
    }
    assert!(cursors.len() == 1500 && cursors.is_sorted_by(|newer, older| newer > older));
}

#[tokio::test]
async fn deleting_a_session_leaves_none_of_its_words_in_the_file() {
    let fixture = Fixture::new();
    let (kept, gone) = (fixture.session("kept").await, fixture.session("gone").await);
    fixture.write(&kept, [text(1, "shared apple"), end()]).await;
    fixture.write(&gone, [text(1, "shared zanzibar"), end()]).await;
    assert_eq!(fixture.found("shared").await.len(), 2);
    fixture.store.shelve(&gone, Shelving::Remove(Time::from_millis(3))).await.unwrap();
    assert_eq!(fixture.found("shared").await, ["[shared] apple"]);

    fixture.store.delete(&gone).await.unwrap();
    let check = "INSERT INTO message_words (message_words, rank) VALUES ('integrity-check', 1)";
    rusqlite::Connection::open(fixture.path()).unwrap().execute_batch(check).unwrap();
    let fixture = fixture.reopen("first");
    let file = std::fs::read(fixture.path()).unwrap();
    let has = |word: &str| memchr::memmem::find(&file, word.as_bytes()).is_some();
    assert!(has("apple") && !has("anzibar"));
}
