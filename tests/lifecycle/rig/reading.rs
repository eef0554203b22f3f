//! What scenarios read. These go straight to the store, so the probe does not count them.

use std::path::PathBuf;

use hostler::model::{Event, Run, Session};

use super::{EventKind, Rig, SessionId, SessionStatus, Store, TurnStatus};

impl Rig {
    pub async fn session(&self, id: &SessionId) -> Session {
        self.store.session(id).await.unwrap()
    }

    pub async fn status(&self, id: &SessionId) -> SessionStatus {
        self.session(id).await.status
    }

    pub async fn turns(&self, id: &SessionId) -> Vec<TurnStatus> {
        self.session(id).await.turns.unwrap().iter().map(|turn| turn.status).collect()
    }

    /// Claims, resolved, processes.
    pub async fn totals(&self, id: &SessionId) -> (u32, u32, u32) {
        let launches = self.session(id).await.launches.unwrap();
        (launches.claims, launches.resolved, launches.processes)
    }

    pub async fn run(&self, id: &SessionId, number: usize) -> Run {
        self.session(id).await.runs.unwrap().remove(number - 1)
    }

    pub async fn conversation(&self, id: &SessionId) -> String {
        self.session(id).await.conversation_id.unwrap()
    }

    pub async fn events(&self, id: &SessionId) -> Vec<Event> {
        self.store.events(id, 0, usize::MAX).await.unwrap().items
    }

    pub async fn text(&self, id: &SessionId, turn: u32) -> String {
        let own = self.events(id).await.into_iter().filter(|event| event.turn == Some(turn));
        own.filter_map(|event| match event.kind {
            EventKind::Text { text } => Some(text),
            _ => None,
        })
        .collect()
    }

    /// The codes of the notices, but for the routine ones about a launch.
    pub async fn notices(&self, id: &SessionId) -> Vec<String> {
        let codes = self.events(id).await.into_iter().filter_map(|event| match event.kind {
            EventKind::Notice { code, .. } => Some(code),
            _ => None,
        });
        codes.filter(|code| code != "launch").collect()
    }

    pub fn accepts(&self, credential: &str) -> bool {
        self.host.authenticate(credential).is_some()
    }

    /// The credential of the session's latest run.
    pub fn credential(&self, id: &SessionId) -> String {
        let seen = self.probe.seen();
        let (_, prepared, _) = seen.opened.iter().rfind(|open| open.0 == *id).unwrap();
        prepared.env.get("HOSTLER_CREDENTIAL").unwrap().to_owned()
    }

    /// The conversation named in each call of `method` that an agent received.
    pub fn asked(&self, method: &str) -> Vec<String> {
        let calls = self.sandbox.received(method);
        calls.iter().map(|call| call["sessionId"].as_str().unwrap_or_default().into()).collect()
    }

    /// The file in which the agent keeps the session's conversation.
    pub async fn agents_record(&self, id: &SessionId) -> PathBuf {
        self.sandbox.root.join(format!("scripted/{}.jsonl", self.conversation(id).await))
    }

    /// Whether any file of the home has `text` in it.
    pub fn home_holds(&self, text: &str) -> bool {
        let mut paths = vec![self.sandbox.hostler_home.clone()];
        while let Some(path) = paths.pop() {
            let entries = path.read_dir().into_iter().flatten().flatten();
            paths.extend(entries.map(|entry| entry.path()));
            // Closing a descriptor of the database would drop this process's locks on it.
            let read = || self.sandbox.command("cat").arg(&path).output().unwrap().stdout;
            if path.is_file() && String::from_utf8_lossy(&read()).contains(text) {
                return true;
            }
        }
        false
    }
}
