//! The commands that read and write the store.

use std::{collections::BTreeSet, time::Duration};

use super::Job;
use crate::{
    control::{
        Detail, Facts, Measured, NewRecord, Reply, Shelving, Subject, Survey, Watched,
        WorkspaceChange,
    },
    host::{Shared, log_failure},
    lifecycle::Request,
    model::{
        Code, Error, ListSessions, Result, Session, SessionId, Shelf, TurnOrigin, head, limits,
        record::Announcement, tail,
    },
    os,
    store::{self, Creation, Lookup},
};

/// The kind of note that holds a workspace's last measurement, under its id.
const MEASURED_NOTE: &str = "measured";
/// How many of a project's most recently active worktrees are measured, besides those that other
/// sessions wait for.
const MEASURED_WORKTREES: usize = 64;
/// The limit for worktrees with an open pull request, which are measured and followed.
const FOLLOWED_WORKTREES: usize = 256;

impl Shared {
    /// A session as a listing has it, even if it is removed.
    pub(in crate::host) async fn listed(&self, id: &SessionId) -> Result<Option<Session>> {
        let query =
            ListSessions { id: Some(id.clone()), shelf: Shelf::Any, ..ListSessions::default() };
        Ok(self.store.sessions(&query).await?.items.pop())
    }
}

impl Job {
    pub(super) async fn read(&self, detail: Detail) -> Result<Facts> {
        let (shared, Subject { session: id, workspace, placement, .. }) =
            (&self.shared, self.subject()?);
        let not_found = || Error::new(Code::NotFound, format!("there is no session {id}"));
        let session = match detail {
            Detail::History => shared.store.session(id).await?,
            _ => shared.listed(id).await?.ok_or_else(not_found)?,
        };
        let mut others = match detail {
            Detail::Summary => Vec::new(),
            Detail::Users | Detail::Project => {
                let any = ListSessions { shelf: Shelf::Any, ..ListSessions::default() };
                let users = ListSessions { workspace: Some(workspace.clone()), ..any.clone() };
                let mut found = shared.every(users).await?;
                if detail == Detail::Project {
                    let project = ListSessions { placement: Some(placement.clone()), ..any };
                    let rest = shared.every(project).await?.into_iter();
                    found.extend(rest.filter(|other| other.workspace.id != *workspace));
                }
                found
            }
            Detail::History => {
                let (workspace, placement) = match session.workspace.worktree {
                    true => (Some(workspace.clone()), None),
                    false => (None, Some(placement.clone())),
                };
                shared
                    .every(ListSessions { workspace, placement, ..ListSessions::default() })
                    .await?
            }
        };
        others.retain(|other| other.id != *id);
        Ok(Facts { session, others })
    }

    pub(super) async fn update_workspace(&self, id: &str, change: WorkspaceChange) -> Result<()> {
        let shared = &self.shared;
        let before = shared.store.workspace(id).await?;
        let mut after = before.clone();
        change.apply(&mut after);
        for (repo, former) in after.repos.iter_mut().zip(&before.repos) {
            if repo.landed && !former.landed {
                repo.landed_at = Some(crate::os::now());
            }
        }
        if after != before {
            shared.store.put_workspace(&after).await?;
            if let Some(left) = before.place.filter(|it| after.place.as_ref() != Some(it)) {
                shared.tend(&left.node, false);
            }
            // The record is part of each session that works there.
            let users = ListSessions {
                workspace: Some(id.to_owned()),
                shelf: Shelf::Kept,
                ..ListSessions::default()
            };
            shared.every(users).await?.iter().for_each(|user| shared.watchers.tell(Some(&user.id)));
        }
        Ok(())
    }

    pub(super) async fn check_new(
        &self,
        key: Option<String>,
        conversation: Option<(String, String)>,
    ) -> Result<Option<Box<Session>>> {
        let (host, Subject { name, placement, .. }) = (self.host(), self.subject()?);
        if let Some(key) = key
            && let Some(first) = self.shared.store.find(Lookup::Key(&key)).await?.pop()
        {
            return Ok(self.shared.listed(&first.id).await?.map(Box::new));
        }
        if self.shared.is_name_taken(name, placement).await? {
            let hint = format!(
                "`hostler send {name}` continues it, and `hostler archive {name}` frees the name"
            );
            return Err(Error::new(
                Code::NameTaken,
                format!("there is a session `{name}` already"),
            )
            .with_hint(hint));
        }
        if let Some((agent, conversation)) = conversation
            && let Some(holder) = host.holder_of(&agent, &conversation).await?
        {
            return Err(Error::new(
                Code::ConversationMoved,
                format!("session {holder} has that conversation already"),
            ));
        }
        Ok(None)
    }

    pub(super) async fn insert(&self, record: NewRecord) -> Result<()> {
        let NewRecord { header, snapshot, prompt, key, events, overlay, has_new_workspace } =
            record;
        let (shared, id) = (&self.shared, header.id.clone());
        shared.check_room_for_child(header.parent.as_ref()).await?;
        if has_new_workspace {
            shared.store.put_workspace(&header.workspace).await?;
        }
        // First, since anyone can wake the session as soon as it is stored.
        shared.secrets.keep(&id, self.secrets.clone());
        let creation = Creation { header, snapshot, prompt, key, events, at: os::now() };
        shared.store.create(creation).await.inspect_err(|_| shared.secrets.forget(&id))?;
        // Awaited, so that its turn is queued for a slot before the next session's.
        log_failure("wake the new session", shared.request(&id, Request::Wake(overlay)).await);
        Ok(())
    }

    pub(super) async fn shelve(&self, shelving: Shelving) -> Result<()> {
        let (shared, Subject { session: id, name, placement, .. }) =
            (&self.shared, self.subject()?);
        let change = match shelving {
            Shelving::Archive => store::Shelving::Archive(os::now()),
            Shelving::Remove => store::Shelving::Remove(os::now()),
            Shelving::Restore => match shared.listed(id).await? {
                Some(session) if session.archived_at.is_none() => return Ok(()),
                _ => store::Shelving::Restore(shared.free_name(name, placement, &[]).await?),
            },
        };
        shared.store.shelve(id, change).await?;
        shared.announce_commit(id);
        Ok(())
    }

    pub(super) async fn delete(&self) -> Result<()> {
        let (shared, Subject { session: id, workspace, .. }) = (&self.shared, self.subject()?);
        match shared.store.delete(id).await {
            Err(error) if error.code != Code::NotFound => return Err(error),
            _ => shared.secrets.forget(id),
        }
        shared.announce_commit(id);
        shared.store.delete_workspace(workspace).await?;
        match shared.store.workspace(workspace).await {
            Err(error) if error.code == Code::NotFound => {
                shared.store.put_note(MEASURED_NOTE, workspace, None).await
            }
            still_used => still_used.map(drop),
        }
    }

    pub(super) async fn next_removed(
        &self,
        placement: Option<String>,
        older_than: Duration,
        spared: &[SessionId],
    ) -> Result<Option<Box<Session>>> {
        let mut query = ListSessions {
            placement,
            shelf: Shelf::Removed,
            limit: Some(16),
            ..ListSessions::default()
        };
        let is_old = |session: &Session| {
            !spared.contains(&session.id)
                && session.removed_at.is_some_and(|at| os::now().since(at) >= older_than)
        };
        loop {
            let page = self.shared.store.sessions(&query).await?;
            let found = page.items.into_iter().find(is_old);
            if found.is_some() || page.next.is_none() {
                return Ok(found.map(Box::new));
            }
            (query.after, query.limit) = (page.next, None);
        }
    }

    pub(super) async fn list_projects(&self) -> Result<Vec<String>> {
        let (mut query, mut placements) = (ListSessions::default(), BTreeSet::new());
        // A page at a time, so that a large home is never in memory at once.
        loop {
            let page = self.shared.store.sessions(&query).await?;
            let has_work = page
                .items
                .into_iter()
                .filter(|session| session.workspace.worktree || !session.needs.is_empty());
            placements.extend(has_work.map(|session| session.placement.key));
            query.after = page.next;
            if page.next.is_none() {
                return Ok(placements.into_iter().collect());
            }
        }
    }

    pub(super) async fn save_measured(&self, measured: Measured) -> Result<()> {
        let body = serde_json::to_value(measured)
            .map_err(|error| Error::io("encode a measurement", error))?;
        self.shared.store.put_note(MEASURED_NOTE, &self.subject()?.workspace, Some(body)).await
    }

    pub(super) async fn announce(&self, news: &Announcement) -> Result<()> {
        let body = serde_json::to_value(news)
            .map_err(|error| Error::io("encode a notification", error))?;
        let body = self.shared.announces().then_some(body);
        self.shared.store.put_note(Announcement::KIND, &news.id(), body).await?;
        self.shared.watchers.tell_of_operations();
        Ok(())
    }

    /// The prompts that stand, without those that operations have sent. The first and the latest
    /// matter most, so a cut takes the middle.
    pub(super) async fn read_task(&self) -> Result<String> {
        const SENT_BY_HOSTLER: [&str; 3] = ["goal/", "merge/", "sync/"];
        let (store, id) = (&self.shared.store, &self.subject()?.session);
        let mut prompts = Vec::new();
        for turn in store.session(id).await?.turns.unwrap_or_default() {
            let key = turn.key.unwrap_or_default();
            let is_own = SENT_BY_HOSTLER.iter().any(|prefix| key.starts_with(prefix));
            if !is_own
                && !turn.retracted
                && turn.retry_of.is_none()
                && turn.origin == TurnOrigin::User
            {
                let text = store.prompt(id, turn.number).await?.text();
                prompts.push(head(&text, limits::RECAP_BYTES).to_owned());
            }
        }
        let (task, half) = (prompts.join("\n\n"), limits::RECAP_BYTES / 2);
        Ok(match task.len() {
            ..=limits::RECAP_BYTES => task,
            _ => format!("{}\n(some is left out here)\n{}", head(&task, half), tail(&task, half)),
        })
    }

    pub(super) async fn read_needs(&self) -> Result<Reply> {
        let Session { needs, workspace, .. } = self.read(Detail::Summary).await?.session;
        let mut judged = Vec::new();
        for need in needs {
            let needed = self.shared.listed(&need.session).await?;
            let repos = needed.map(|needed| needed.workspace.repos);
            let landed = repos.filter(|repos| repos.iter().all(|repo| repo.landed));
            judged.push((
                need,
                landed.map(|repos| repos.into_iter().filter_map(|it| it.target).collect()),
            ));
        }
        Ok(Reply::Needs(judged, Box::new(workspace)))
    }
}

impl Shared {
    pub(in crate::host) async fn check_room_for_child(
        &self,
        parent: Option<&SessionId>,
    ) -> Result<()> {
        let Some(parent) = parent else { return Ok(()) };
        let children = ListSessions { parent: Some(parent.clone()), ..ListSessions::default() };
        if self.every(children).await?.len() >= limits::CHILDREN {
            let message = format!("a session has at most {} children", limits::CHILDREN);
            return Err(Error::new(Code::LimitReached, message));
        }
        Ok(())
    }
}

/// A project's worktrees with their stored measurements, and its sessions that wait for others.
pub async fn survey(shared: &Shared, placement: &str) -> Result<Survey> {
    let query = ListSessions { placement: Some(placement.to_owned()), ..ListSessions::default() };
    let mut sessions = shared.every(query).await?;
    sessions.sort_by_key(|session| std::cmp::Reverse(session.updated_at));
    let mut survey = Survey::default();
    for session in &sessions {
        let tracking = session.workspace.tracking();
        let room = if tracking.is_some_and(|it| !it.is_over) {
            FOLLOWED_WORKTREES
        } else {
            MEASURED_WORKTREES
        };
        if survey.worktrees.len() < room {
            survey.watch(session);
        }
    }
    for session in sessions.iter().filter(|session| !session.needs.is_empty()) {
        let mut workspaces = Vec::new();
        for need in &session.needs {
            let Some(needed) = shared.listed(&need.session).await? else { continue };
            survey.watch(&needed);
            workspaces.push(needed.workspace.id);
        }
        survey.waiting.push((Subject::from(session), workspaces));
    }
    for Watched { checkout, measured, .. } in &mut survey.worktrees {
        let stored = shared.store.notes(MEASURED_NOTE, &checkout.workspace).await?.pop();
        *measured = stored.and_then(|(_, body)| {
            let read = serde_json::from_value(body)
                .map_err(|error| Error::io("read a stored measurement", error));
            log_failure("use a stored measurement", read)
        });
    }
    Ok(survey)
}
