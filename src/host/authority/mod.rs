//! Requests made on behalf of a principal. The rules are in [`crate::authority`].

mod credentials;
mod facts;

pub use self::credentials::{CREDENTIAL_VARIABLE, Credentials, Grant, mint};
use super::{Host, secrets::secrets_of};
pub use crate::authority::Scope;
use crate::{
    authority::{self, Action, ChildRequest, Facts, Principal, Request, Subject, TurnRequest},
    model::{
        Code, Ensured, Error, NewSession, NewTurn, Reprepare, Result, Secrets, Session, SessionId,
        Turn, limits,
    },
    store::Lookup,
};

fn run_is_closing() -> Error {
    Error::new(Code::Unauthorized, "the run's credential is no longer valid")
}

impl Host {
    /// Allows a request or refuses it, as [`authority::authorize`] does, with the facts as they
    /// are now. A method that takes no principal acts as the owner, so call this before one.
    ///
    /// ```no_run
    /// use hostler::{Host, authority::{Action, Principal}, model::SessionId};
    ///
    /// async fn stop(host: &Host, who: &Principal, id: &SessionId) -> hostler::Result<()> {
    ///     host.authorize(who, Action::StopSession.on(id)).await?;
    ///     host.stop(id).await
    /// }
    /// ```
    pub async fn authorize<'a>(
        &self,
        principal: &Principal,
        request: impl Into<Request<'a>>,
    ) -> Result<()> {
        let request = request.into();
        let facts = match principal {
            Principal::Run(scope) if !self.is_valid(scope) => return Err(run_is_closing()),
            Principal::Run(scope) => self.gather_facts(scope, request).await?,
            _ => Facts::default(),
        };
        authority::authorize(principal, request, &facts)
    }

    /// As [`authorize`](Self::authorize), for a caller that leaves out what is forbidden.
    pub async fn allows<'a>(
        &self,
        principal: &Principal,
        request: impl Into<Request<'a>>,
    ) -> Result<bool> {
        match self.authorize(principal, request).await {
            Err(error) if error.code == Code::Forbidden => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// [`create`](Self::create), if `principal` may. A run's session is a child of its own.
    pub async fn create_as(&self, principal: &Principal, new: NewSession) -> Result<Session> {
        if let Principal::Run(scope) = principal {
            return self.create_child(scope, new).await;
        }
        self.authorize(principal, Action::CreateSession).await?;
        self.create(new).await
    }

    /// [`send`](Self::send), if `principal` may.
    pub async fn send_as(
        &self,
        principal: &Principal,
        id: &SessionId,
        turn: NewTurn,
    ) -> Result<Turn> {
        let turn = if matches!(principal, Principal::Run(_)) {
            let turn = TurnRequest::from(turn);
            self.authorize(principal, Action::SendTurn.with(Subject::Turn(id, &turn))).await?;
            turn.into()
        } else {
            self.authorize(principal, Action::SendTurn.on(id)).await?;
            turn
        };
        self.send(id, turn).await
    }

    /// [`reprepare`](Self::reprepare), if `principal` may.
    pub async fn reprepare_as(
        &self,
        principal: &Principal,
        id: &SessionId,
        how: Reprepare,
    ) -> Result<Ensured> {
        // No `..`: a new field needs a decision.
        let Reprepare { overlay, expect, context, environment } = how;
        let changes_context = overlay.is_some() || context.is_some();
        let action = if changes_context { Action::ChangeContext } else { Action::ResumeSession };
        self.authorize(principal, action.on(id)).await?;
        let environment = environment.filter(|_| !matches!(principal, Principal::Run(_)));
        self.reprepare(id, Reprepare { overlay, expect, context, environment }).await
    }

    /// Creates a child of the session that `scope` belongs to. It has that session's placement and
    /// environment, can do no more than that session, and stops when that session is stopped.
    pub async fn create_child(&self, scope: &Scope, new: NewSession) -> Result<Session> {
        new.check()?;
        let (principal, child) = (Principal::Run(scope.clone()), ChildRequest::from(new));
        self.authorize(&principal, Action::CreateSession.with(Subject::Child(&child))).await?;
        if self.lineage(&scope.session).await?.len() > limits::CHILD_DEPTH {
            let message = format!("child sessions nest at most {} deep", limits::CHILD_DEPTH);
            return Err(Error::new(Code::LimitReached, message));
        }
        let mut new = NewSession::from(child);
        let parent = self.shared.store.header(&scope.session).await?;
        new.approve =
            new.approve.or(Some(self.shared.store.snapshot(&parent.id).await?.session.approve));
        // A commit runs the user's hooks, which may run what the child has edited.
        new.auto_commit = new.auto_commit.or((!parent.workspace.auto_commit).then_some(false));
        new.key = new.key.map(|key| format!("{}/{key}", parent.id));
        // A repeated key can send the prompt to the first session, whatever this request describes.
        if let Some(key) = &new.key
            && let Some(first) = self.shared.store.find(Lookup::Key(key)).await?.pop()
        {
            self.authorize(&principal, Action::ResumeSession.on(&first.id)).await?;
        }
        // The parent's environment as it was before preparation, so that nothing lent spreads.
        let inherited = Secrets { mcp_servers: None, ..self.shared.secrets.of(&parent.id) };
        let offered = inherited.with(&secrets_of(None, new.env.clone(), None));
        let (host, scope) = (Self { offered, ..self.clone() }, scope.clone());
        self.shared
            .uncancellable(async move {
                let child = host.create_under(Some(parent), new, None).await?;
                if !host.is_valid(&scope) {
                    host.stop(&child.id).await?;
                    return Err(run_is_closing());
                }
                Ok(child)
            })
            .await
    }

    /// Whether `session` is the scope's own or descends from it. A reviewer is out of its author's
    /// reach, who could otherwise tell it what to say. A run on another node reaches nothing that
    /// has been moved off that.
    pub async fn reaches(&self, scope: &Scope, session: &SessionId) -> Result<bool> {
        let lineage = self.lineage(session).await?;
        let Some(own) = lineage.iter().position(|id| *id == scope.session) else {
            return Ok(false);
        };
        if own > 0
            && scope.node.is_some()
            && self.shared.store.header(session).await?.workspace.node != scope.node
        {
            return Ok(false);
        }
        for below in &lineage[..own] {
            if self.shared.listed(below).await?.is_none_or(|it| it.reviews.is_some()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The session and its ancestors, nearest first.
    pub(super) async fn lineage(&self, session: &SessionId) -> Result<Vec<SessionId>> {
        // The deepest child may have a reviewer.
        let (mut lineage, mut next) = (Vec::new(), Some(session.clone()));
        while let Some(id) = next.filter(|_| lineage.len() <= limits::CHILD_DEPTH + 1) {
            next = match self.shared.store.header(&id).await {
                Err(error) if error.code == Code::NotFound => break,
                header => header?.parent,
            };
            lineage.push(id);
        }
        Ok(lineage)
    }
}
