//! The store as a whole: workspaces, operations' records, and the commands that read and write it.

use super::{
    dice::Fault,
    store::TurnRow,
    world::{SimSession, World},
};
use crate::{
    control::{Command, Detail, Facts, NewRecord, Record, Reply, Shelving, Subject, Survey},
    model::{Cleanup, Code, Error, OperationId, Result, Session, SessionId, Turn, Workspace},
};

fn not_found() -> Error {
    Error::new(Code::NotFound, "the store has no such thing")
}

impl TurnRow {
    pub fn view(&self) -> Turn {
        Turn {
            number: self.record.number,
            status: self.record.status(),
            title: String::new(),
            key: self.key.clone(),
            stop_reason: None,
            error: None,
            reply: (!self.record.number.is_multiple_of(3))
                .then(|| "<title>a</title>\n<commit>b</commit>".into()),
            usage: None,
            delivered: self.record.delivered,
            origin: self.record.origin,
            ahead_of: self.record.ahead_of,
            steered_into: self.record.steer.filter(|steer| steer.sent).map(|steer| steer.into),
            repeated: false,
            retry_of: self.record.retry_of,
            retracted: self.retracted,
            after_seq: 0,
            started_at: self.record.started_at,
            ended_at: None,
        }
    }
}

impl World {
    /// There is one log, so a sync makes every earlier write durable too.
    pub fn sync(&mut self) {
        self.sessions.iter_mut().for_each(|session| session.on_disk = None);
    }

    fn reach_store(&mut self) -> Result<()> {
        self.dice.fail_if(Fault::Store, Code::StoreLocked)
    }

    pub fn save_operation(&mut self, id: &OperationId, record: Record) -> Result<()> {
        self.reach_store()?;
        self.sync();
        if let Record::Ended(operation) = &record {
            self.check_reported(operation);
        }
        let former = self.operations.insert(id.clone(), record);
        check!(
            OperationEndsOnce,
            !matches!(former, Some(Record::Ended(_))),
            "{id} is saved after its end"
        );
        Ok(())
    }

    pub fn workspace(&self, id: &str) -> Result<&Workspace> {
        self.workspaces.iter().find(|workspace| workspace.id == id).ok_or_else(not_found)
    }

    /// Archived and removed sessions included.
    pub fn users_of(&self, workspace: &str) -> impl Iterator<Item = &SimSession> {
        self.sessions
            .iter()
            .filter(move |session| session.is_stored && session.header.workspace.id == workspace)
    }

    fn stored(&self, id: &SessionId) -> Option<&SimSession> {
        self.sessions.iter().find(|session| session.is_stored && session.header.id == *id)
    }

    pub fn view(&self, SimSession { header, store, .. }: &SimSession) -> Session {
        let has_turn =
            |started| store.open_turns().any(|turn| turn.started_at.is_some() == started);
        Session {
            sandbox: false,
            draft: false,
            awaits_reply: false,
            dismissed: false,
            review_comments: None,
            allow_hosts: Vec::new(),
            id: header.id.clone(),
            name: header.name.clone(),
            agent: header.agent.clone(),
            status: store.session.status(has_turn(true), has_turn(false)),
            live: store.open_run().is_some_and(|run| run.run.cleanup == Cleanup::Active),
            node: self.workspace(&header.workspace.id).map_or("", Workspace::node_name).to_owned(),
            runtime: None,
            blocked: store.session.blocked(&header.name, store.open_run().map(|it| &it.run)),
            pending: Vec::new(),
            questions: Vec::new(),
            unenforced: None,
            settings: Default::default(),
            add_dirs: Vec::new(),
            instructions: None,
            agent_title: None,
            conversation_id: None,
            context: Default::default(),
            approve: store.session.approve,
            model: None,
            mode: None,
            title: String::new(),
            placement: header.placement.clone(),
            parent: header.parent.clone(),
            queued: store.open_turns().filter(|turn| turn.started_at.is_none()).count() as u32,
            last_seq: 0,
            quiet_since: None,
            created_at: Default::default(),
            updated_at: store.updated_at,
            archived_at: store.archived_at,
            removed_at: store.removed_at,
            workspace: self
                .workspace(&header.workspace.id)
                .expect("a session's workspace has a record")
                .clone(),
            needs: store.session.needs.clone(),
            checkpointing: store.session.unsaved.is_some(),
            overlaps: Vec::new(),
            activity: None,
            work: None,
            pull_request: None,
            held_comments: Vec::new(),
            usage: store.used.into(),
            budget: None,
            goal: store.session.goal.as_ref().map(|goal| goal.shown.clone()),
            attempt: store.session.attempt.clone(),
            reviews: store.session.review.as_ref().map(|task| task.author.clone()),
            schedule: store.session.schedule.clone(),
            turns: None,
            runs: None,
            launches: None,
        }
    }

    /// `at` is the subject's session, unless that never was one.
    pub fn use_records(
        &mut self,
        subject: Option<&Subject>,
        at: Option<usize>,
        command: Command,
    ) -> Result<Reply> {
        self.reach_store()?;
        let workspace = subject.map_or("", |subject| &subject.workspace);
        let stored = at.filter(|&at| self.sessions[at].is_stored).ok_or_else(not_found);
        let found = |world: &Self, is_it: &dyn Fn(&&SimSession) -> bool| {
            let session =
                world.sessions.iter().rev().filter(|session| session.is_stored).find(is_it);
            session.map(|session| Box::new(world.view(session)))
        };
        Ok(match command {
            Command::Read(detail) => Reply::Facts(Box::new(self.read(stored?, detail)?)),
            Command::ReadWorkspace => {
                Reply::Workspace(Box::new(self.workspace(workspace)?.clone()))
            }
            Command::ReadWorkspaceAt(mut new) => {
                let known = self.workspaces.iter().find(|known| known.path == new.path);
                new.id = known.map_or(new.id, |known| known.id.clone());
                Reply::Workspace(new)
            }
            Command::UpdateWorkspace(workspace, change) => {
                let record = self.workspaces.iter_mut().find(|it| it.id == workspace);
                let record = record.ok_or_else(not_found)?;
                let before = record.clone();
                change.apply(record);
                self.follow_record(&before);
                self.sync();
                // The host then lists the workspace's sessions, which can fail too.
                self.reach_store().map(|()| Reply::Done)?
            }
            Command::SurveyPlaces { .. } => self.survey_places(),
            Command::DeleteWorkspace => self.delete_workspace(workspace),
            Command::CheckNew { key, .. } => {
                let first = found(self, &|session| key.is_some() && session.key == key);
                if first.is_none() {
                    self.check_name(at.unwrap())?;
                }
                Reply::Session(first)
            }
            Command::Shelve(shelving) => self.shelve(stored?, &shelving),
            Command::Delete => {
                self.sync();
                self.sessions[at.unwrap()].is_stored = false;
                self.answer_awaited_turns();
                self.reach_store()?;
                self.delete_workspace(workspace)
            }
            Command::NextRemoved { spared, .. } => Reply::Session(found(self, &|session| {
                session.store.removed_at.is_some() && !spared.contains(&session.header.id)
            })),
            Command::ListProjects => {
                let has_work = |it: &&SimSession| {
                    it.header.workspace.worktree || !it.store.session.needs.is_empty()
                };
                let sessions =
                    self.sessions.iter().filter(|session| session.is_current()).filter(has_work);
                Reply::Projects(
                    sessions.map(|session| session.header.placement.key.clone()).collect(),
                )
            }
            Command::Survey { .. } => Reply::Survey(self.survey()),
            Command::SaveMeasured(measured) => {
                self.sync();
                self.measured.insert(workspace.to_owned(), *measured);
                Reply::Done
            }
            Command::ReadNeeds => {
                let needs = self.sessions[stored?].store.session.needs.iter();
                let judged = needs
                    .map(|need| (need.clone(), self.has_landed(&need.session).then(Vec::new)))
                    .collect();
                Reply::Needs(judged, Box::new(self.workspace(workspace)?.clone()))
            }
            other => unreachable!("{other:?} is not for the store"),
        })
    }

    /// Whether the record of the session's workspace says so.
    pub fn has_landed(&self, id: &SessionId) -> bool {
        let workspace =
            self.stored(id).and_then(|session| self.workspace(&session.header.workspace.id).ok());
        workspace.is_some_and(|workspace| workspace.repos.iter().all(|repo| repo.landed))
    }

    fn read(&self, at: usize, detail: Detail) -> Result<Facts> {
        let own = &self.sessions[at];
        let mut session = self.view(own);
        if detail == Detail::History {
            own.can_load().then_some(()).ok_or_else(not_found)?;
            session.turns = Some(own.store.turns.iter().map(TurnRow::view).collect());
        }
        let is_wanted = |other: &&SimSession| match detail {
            _ if other.header.id == own.header.id => false,
            Detail::Summary => false,
            Detail::Project => true,
            _ if other.header.workspace.id != own.header.workspace.id => false,
            Detail::Users => true,
            Detail::History => other.is_current(),
        };
        let others = self.sessions.iter().filter(|other| other.is_stored).filter(is_wanted);
        Ok(Facts { session, others: others.map(|other| self.view(other)).collect() })
    }

    fn check_name(&self, at: usize) -> Result<()> {
        let name = &self.sessions[at].header.name;
        match self.sessions.iter().any(|other| other.is_current() && other.header.name == *name) {
            true => Err(Error::new(Code::NameTaken, "the name is taken")),
            false => Ok(()),
        }
    }

    pub fn insert(&mut self, at: usize, record: &NewRecord) -> Result<()> {
        self.reach_store()?;
        let workspace = &record.header.workspace;
        if record.has_new_workspace {
            self.workspaces.retain(|known| known.id != workspace.id);
            self.workspaces.push(workspace.clone());
        }
        self.sync();
        self.reach_store()?;
        self.check_name(at)?;
        // The foreign key refuses it.
        self.workspace(&workspace.id)
            .map_err(|_| Error::new(Code::StoreFailed, "no such workspace"))?;
        let has_twin = self
            .sessions
            .iter()
            .any(|other| other.is_stored && other.key.is_some() && other.key == record.key);
        check!(
            OperationEndsOnce,
            !has_twin && !self.sessions[at].is_stored,
            "a session is created twice"
        );
        self.store_session(at, record);
        Ok(())
    }

    pub fn store_session(
        &mut self,
        at: usize,
        NewRecord { header, snapshot, prompt, key, .. }: &NewRecord,
    ) {
        let session = &mut self.sessions[at];
        (session.header, session.key, session.is_stored) = (header.clone(), key.clone(), true);
        let store = &mut session.store;
        (store.session, store.updated_at) = (snapshot.session.clone(), self.now);
        store.busy = !snapshot.turns.is_empty() && !snapshot.session.draft;
        for (turn, prompt) in snapshot.turns.iter().zip(prompt) {
            store.add_turn(turn.clone(), prompt.clone().into(), key.clone());
        }
    }

    fn shelve(&mut self, at: usize, shelving: &Shelving) -> Reply {
        self.sync();
        let is_name_taken = !self.sessions[at].is_current() && self.check_name(at).is_err();
        let SimSession { store, key, header, .. } = &mut self.sessions[at];
        match shelving {
            Shelving::Archive => {
                (store.archived_at, store.removed_at) = (store.archived_at.or(Some(self.now)), None)
            }
            Shelving::Remove => {
                (store.removed_at, store.busy, *key) = (Some(self.now), false, None)
            }
            Shelving::Restore => (store.archived_at, store.removed_at) = (None, None),
        }
        if *shelving == Shelving::Restore && is_name_taken {
            header.name = format!("{}-{at}", header.name);
        }
        self.answer_awaited_turns();
        Reply::Done
    }

    fn delete_workspace(&mut self, id: &str) -> Reply {
        if self.users_of(id).next().is_none() {
            self.workspaces.retain(|workspace| workspace.id != id);
            self.measured.remove(id);
        }
        Reply::Done
    }

    fn survey(&self) -> Survey {
        let mut sessions: Vec<_> =
            self.sessions.iter().filter(|session| session.is_current()).collect();
        sessions.sort_by_key(|session| std::cmp::Reverse(session.store.updated_at));
        let mut survey = Survey::default();
        sessions.iter().for_each(|session| survey.watch(&self.view(session)));
        for session in sessions.iter().filter(|session| !session.store.session.needs.is_empty()) {
            let mut workspaces = Vec::new();
            for needed in
                session.store.session.needs.iter().filter_map(|need| self.stored(&need.session))
            {
                survey.watch(&self.view(needed));
                workspaces.push(needed.header.workspace.id.clone());
            }
            survey.waiting.push((session.subject(), workspaces));
        }
        for watched in &mut survey.worktrees {
            watched.measured = self.measured.get(&watched.checkout.workspace).cloned();
        }
        survey
    }
}
