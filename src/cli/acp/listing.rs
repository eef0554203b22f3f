//! `session/list`.

use std::path::PathBuf;

use reqwest::Method;
use serde_json::{Value, json};

use super::Face;
use crate::{
    cli::client::Call,
    model::{Code, Page, Result, Session},
};

pub struct Query {
    pub cwd: Option<PathBuf>,
    pub cursor: Option<String>,
}

pub async fn list(face: &Face, Query { cwd, mut cursor }: Query) -> Result<Value> {
    face.client.start_stopped_daemon().await?;
    // A workspace's path has its links resolved.
    let resolved = cwd.as_ref().map(|cwd| cwd.canonicalize().unwrap_or(cwd.clone()));
    let is_wanted = |session: &&Session| {
        let is_here = |cwd: &PathBuf| {
            let is_its_project = session.placement.project.as_ref() == Some(cwd);
            *cwd == session.workspace.path || (session.workspace.worktree && is_its_project)
        };
        resolved.as_ref().is_none_or(is_here)
            && face.agent.as_ref().is_none_or(|agent| agent.eq_ignore_ascii_case(&session.agent))
    };
    let describe = |session: &Session| {
        let title = match session.agent_title.as_ref().unwrap_or(&session.title).as_str() {
            "" => session.name.clone(),
            title => format!("{}: {title}", session.name),
        };
        json!({
            "sessionId": session.id,
            "cwd": cwd.clone().unwrap_or_else(|| session.workspace.agent_dir()),
            "title": title,
            "updatedAt": session.updated_at,
        })
    };
    loop {
        let call = Call::new(Method::GET, &["sessions"])
            .query("cwd", cwd.as_ref().map(|cwd| cwd.display()))
            .query("after", cursor);
        let page: Page<Session> = match face.client.call(call).await {
            Err(error) if error.code == Code::DirectoryNotFound => {
                return Ok(json!({"sessions": []}));
            }
            page => page?,
        };
        let sessions: Vec<_> = page.items.iter().filter(is_wanted).map(describe).collect();
        cursor = page.next.map(|next| next.to_string());
        if cursor.is_none() || !sessions.is_empty() {
            return Ok(json!({"sessions": sessions, "nextCursor": cursor}));
        }
    }
}
