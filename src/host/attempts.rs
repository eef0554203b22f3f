//! Starting several attempts at a task, comparing them, and picking one.

use std::path::Path;

use super::{Host, log_failure, secrets::secrets_of};
use crate::{
    control::{
        Input, Order, Role, Subject, Until,
        operations::{Attempts, Origin, Pick, Site},
    },
    model::{
        Attempt, Code, Comparison, Contender, Error, ListSessions, NewAttempts, NewSession,
        OperationKind, Result, Session, SessionId, Shelf, Then, head, limits,
        node::{DescribeProject, Start},
        rank,
    },
    os,
    store::Lookup,
};

impl Host {
    /// Starts the attempts, each in a worktree of its own, and returns once that is on record.
    /// The result's `operation` ends when all have, and the best has landed if that was asked.
    pub async fn start_attempts(&self, new: NewAttempts) -> Result<Comparison> {
        new.check()?;
        let session = &new.session;
        let host =
            self.offering(&secrets_of(session.environment.clone(), session.env.clone(), None));
        self.shared.uncancellable(async move { Box::pin(host.make_attempts(new)).await }).await
    }

    async fn make_attempts(
        &self,
        NewAttempts { mut session, attempts }: NewAttempts,
    ) -> Result<Comparison> {
        let group = session.key.take().map_or_else(|| os::random_hex(8), Ok)?;
        let (dir, target) = (session.cwd.clone(), session.target.clone());
        let settings = self.call(DescribeProject { dir, target }).await?.settings;
        let has_check = settings.is_some_and(|settings| settings.check.is_some());
        let then = session.goal.as_mut().and_then(|goal| {
            // The final merge runs the check too late for another round, so the goal runs it first.
            let is_merged = has_check && goal.then == Some(Then::Merge);
            goal.until_check = goal.uses_check() || (is_merged && goal.until.is_none());
            goal.then.take()
        });
        let request = |number: usize, Contender { agent, model }: Contender| NewSession {
            agent: agent.or(session.agent.clone()),
            model: model.or(session.model.clone()),
            worktree: Some(true),
            key: Some(format!("{}/{number}", head(&group, limits::KEY_BYTES - 4))),
            ..session.clone()
        };
        let requests: Vec<_> =
            (1..).zip(attempts).map(|(number, it)| request(number, it)).collect();
        let (name, start) = self.plan_attempts(&requests).await?;
        self.check_can_land(then, &start.project, start.target.as_deref()).await?;
        let mut made: Vec<Session> = Vec::new();
        for (number, request) in (1..).zip(requests) {
            let request = NewSession { name: Some(format!("{name}-{number}")), ..request };
            let attempt = Attempt { group: group.clone(), name: name.clone(), number };
            match self.create_for(request, Role::Attempt(attempt, Some(start.clone()))).await {
                Ok(session) => made.push(session),
                Err(error) => {
                    for unstarted in
                        made.iter().filter(|it| it.status == crate::model::SessionStatus::Draft)
                    {
                        log_failure("remove an attempt", self.remove(&unstarted.id, true).await);
                    }
                    return Err(error);
                }
            }
        }
        let checks = session.goal.is_none() && has_check;
        let kind =
            Attempts::new(group.clone(), made.iter().map(Subject::from).collect(), checks, then);
        let order = Box::new(Order { key: Some(group), ..kind.into() });
        self.operations().ask(|waiter| Input::Start(waiter, order, Until::Recorded)).await?;
        self.compare_with(made.swap_remove(0)).await
    }

    /// The task's name and base. It fails, with nothing made, if any of the attempts would.
    async fn plan_attempts(&self, requests: &[NewSession]) -> Result<(String, Start)> {
        let mut plan = None;
        // An earlier request with the same key has made the first one.
        if let Some(key) = requests.first().and_then(|first| first.key.as_deref())
            && let Some(first) = self.shared.store.find(Lookup::Key(key)).await?.pop()
            && let Session { attempt: Some(attempt), workspace, .. } =
                self.session(&first.id).await?
        {
            let checkout = workspace.own_worktree()?;
            let commit = checkout.base.unwrap_or_default();
            return Ok((
                attempt.name,
                Start { project: checkout.repository, commit, target: checkout.target },
            ));
        }
        for request in requests {
            let (draft, stem) = self.draft(None, request, None).await?;
            if let Site::Worktree { origin: Origin::Start(start, _), .. } = draft.site {
                plan.get_or_insert((stem, draft.record.header.placement.key, start));
            }
        }
        let (stem, placement, start) =
            plan.ok_or_else(|| Error::invalid("attempts need a repository"))?;
        if let Some(name) = requests.first().and_then(|first| first.name.clone()) {
            super::create::check_name(&format!("{name}-{}", requests.len()))?;
            return Ok((name, start));
        }
        for name in [stem.clone(), format!("{stem}-b"), format!("{stem}-c")] {
            let mut is_free = true;
            for number in 1..=requests.len() {
                is_free &=
                    !self.shared.is_name_taken(&format!("{name}-{number}"), &placement).await?;
            }
            if is_free {
                return Ok((name, start));
            }
        }
        Ok((format!("{stem}-{}", os::random_hex(2)?), start))
    }

    /// Ranks the attempts at the latest task of this name, or at the task of the attempt that
    /// `reference` means. Where projects share a name, that of `cwd` wins.
    pub async fn compare(&self, reference: &str, cwd: Option<&Path>) -> Result<Comparison> {
        let numbered = (1..=limits::ATTEMPTS).map(|number| format!("{reference}-{number}"));
        for reference in [reference.to_owned()].into_iter().chain(numbered) {
            let session = match self.resolve(&reference, cwd).await {
                Err(error) if error.code == Code::NotFound => continue,
                id => self.session(&id?).await?,
            };
            if session.attempt.is_some() {
                return self.compare_with(session).await;
            }
        }
        let message =
            format!("there are no attempts named `{}`", head(reference, limits::NAME_BYTES));
        Err(Error::new(Code::NotFound, message).with_hint("`hostler run -a A -a B` starts some"))
    }

    async fn compare_with(&self, one: Session) -> Result<Comparison> {
        let Attempt { group, name, .. } = attempt_of(&one)?;
        // Before the sessions, so that one that has ended comes with what it left.
        let operation = self.operations().all().into_iter().rfind(|operation| {
            operation.kind == OperationKind::Attempts && operation.key.as_ref() == Some(&group)
        });
        let attempts = rank(&group, self.attempts_in(&one.placement.key).await?);
        Ok(Comparison { name, attempts, operation })
    }

    pub(super) async fn attempts_in(&self, placement: &str) -> Result<Vec<Session>> {
        self.shared.settle_after_change(placement).await;
        let placement = Some(placement.to_owned());
        let query = ListSessions { placement, shelf: Shelf::Kept, ..ListSessions::default() };
        let mut sessions = self.shared.every(query).await?;
        sessions.retain(|session| session.attempt.is_some());
        self.shared.add_live_state(&mut sessions);
        Ok(sessions)
    }

    /// Keeps one attempt, and archives the others at its task.
    pub async fn pick(&self, id: &SessionId) -> Result<Comparison> {
        let kept = self.session(id).await?;
        let group = attempt_of(&kept)?.group;
        if kept.archived_at.is_some() {
            return Err(Error::new(Code::InvalidState, format!("`{}` is archived", kept.name))
                .with_hint(format!("`hostler restore {}` brings it back", kept.name)));
        }
        let attempts = rank(&group, self.attempts_in(&kept.placement.key).await?);
        let current = attempts.iter().filter(|it| it.session.archived_at.is_none());
        let others = current.map(|it| Subject::from(&it.session)).collect();
        self.shared.run_operation(Pick::new(Subject::from(&kept), others)).await?;
        self.compare_with(kept).await
    }
}

fn attempt_of(session: &Session) -> Result<Attempt> {
    let message = format!("`{}` is not one of several attempts", session.name);
    session.attempt.clone().ok_or_else(|| Error::new(Code::InvalidState, message))
}
