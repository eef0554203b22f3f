//! Creating a session.

use super::{Host, Lock, environments::Given, to_the_end};
use crate::{
    lifecycle::Request,
    model::{
        self, Code, Error, Importable, ListSessions, NewSession, NewTurn, Placement, Result,
        Session, SessionId, Settings, limits,
        record::{Conversation, Evidence, Header, SessionRecord, Snapshot, TurnRecord, title_of},
    },
    os,
    store::{Creation, Lookup},
    workspace::slug,
};

pub const ID_BYTES: usize = 6;
const NAME_WORDS: usize = 4;

impl Host {
    /// Creates a session, in a new worktree unless told otherwise. It returns once the session
    /// and its first turn are accepted.
    pub async fn create(&self, new: NewSession) -> Result<Session> {
        let host = self.clone();
        let given = Given::default().updated(new.environment.clone(), new.env.clone());
        to_the_end(async move { host.create_under(None, new, given, None).await }).await
    }

    pub(super) async fn create_under(
        &self,
        parent: Option<Header>,
        mut new: NewSession,
        given: Given,
        adopted: Option<Importable>,
    ) -> Result<Session> {
        new.check()?;
        new.name.as_deref().map(check_name).transpose()?;
        if let Some(first) = self.repeat(&new).await? {
            return Ok(first);
        }
        let env = self.shared.environments.resolve(&given).await;
        let source = match (&new.follow_up, &new.fork) {
            (Some(id), _) => Some(self.source_to_follow(id, new.agent.as_deref()).await?),
            (_, Some(fork)) => Some(self.session(&fork.session).await?),
            _ => None,
        };
        let asked = new.agent.as_deref().or(source.as_ref().map(|source| source.agent.as_str()));
        let agent = self.shared.preparer.choose_agent(asked, &env).await?;
        let mut site = self.choose_site(&new, &env).await?;
        let placement = parent.as_ref().map_or(&site.placement, |parent| &parent.placement).clone();

        let exclusive = self.shared.hold(Lock::Project(placement.key.clone())).await;
        if let Some(first) = self.repeat(&new).await? {
            return Ok(first);
        }
        self.check_room(parent.as_ref()).await?;
        let title = adopted.as_ref().and_then(|adopted| adopted.title.as_ref());
        let otherwise = title.or(source.as_ref().map(|source| &source.name)).unwrap_or(&agent);
        let name = self.choose_name(&new, otherwise, &placement).await?;
        let id = SessionId::from(os::random_hex(ID_BYTES)?);
        let mut snapshot = self.first_state(&new, source.as_ref(), &agent)?;
        snapshot.session.needs = self.check_needs(&id, &placement, &new.needs).await?;
        if let Some(Importable { id: theirs, .. }) = adopted {
            if let Some(holder) = self.holder_of(&agent, &theirs).await? {
                return Err(Error::new(
                    Code::ConversationMoved,
                    format!("session {holder} has that conversation already"),
                ));
            }
            let conversation = Conversation {
                id: theirs,
                origin: id.clone(),
                evidence: Evidence::Answered,
                owes_recap: false,
            };
            (snapshot.session.conversation, snapshot.session.behind) = (Some(conversation), true);
        }
        let has_needs = !snapshot.session.needs.is_empty();
        let workspace = self.make_workspace(&site, &name).await?;
        let parent = parent.map(|parent| parent.id);
        let header = Header { id: id.clone(), name, agent, placement, parent, workspace };
        let creation = Creation {
            header: header.clone(),
            snapshot,
            prompt: new.prompt.take(),
            key: new.key,
            events: std::mem::take(&mut site.events),
            at: os::now(),
        };
        if let Err(error) = self.shared.store.create(creation).await {
            self.discard_if_unused(&site.git, &header.workspace).await;
            return Err(error);
        }
        self.shared.environments.keep(&id, given);
        // Awaited, so that its turn is in line for a place before the next session's.
        let _ = self.shared.request(&id, Request::Wake(new.overlay)).await;
        drop(exclusive);
        if has_needs {
            self.release_dependants().await;
        }
        self.session(&id).await
    }

    /// The session that the key was first used for. If its prompt failed before delivery, and so
    /// freed the key, it is sent again.
    async fn repeat(&self, new: &NewSession) -> Result<Option<Session>> {
        let Some(key) = &new.key else { return Ok(None) };
        let Some(first) = self.shared.store.find(Lookup::Key(key)).await?.pop() else {
            return Ok(None);
        };
        if let Some(prompt) = new.prompt.clone() {
            let NewSession { key, overlay, model, mode, timeout, environment, env, .. } =
                new.clone();
            let turn = NewTurn {
                key,
                overlay,
                model,
                mode,
                timeout,
                environment,
                env,
                ..NewTurn::new(prompt)
            };
            self.send(&first.id, turn).await?;
        }
        self.session(&first.id).await.map(Some)
    }

    /// The source itself has the last word, when the follow-up starts. This spares a session that
    /// could only fail.
    async fn source_to_follow(&self, id: &SessionId, agent: Option<&str>) -> Result<Session> {
        let source = self.session(id).await?;
        let stored = self.shared.store.snapshot(id).await?;
        let name = &source.name;
        let (code, message) = match stored.session.moved_to {
            Some(to) => (
                Code::ConversationMoved,
                format!("session {to} has taken over the conversation of `{name}`"),
            ),
            None if agent.is_some_and(|agent| !agent.eq_ignore_ascii_case(&source.agent)) => (
                Code::InvalidRequest,
                format!("a follow-up of `{name}` has its agent, `{}`", source.agent),
            ),
            None if !stored.turns.is_empty() => {
                (Code::SessionActive, format!("`{name}` has a turn that has not ended"))
            }
            None if source.conversation_id.is_none() => {
                (Code::InvalidState, format!("`{name}` has no conversation yet"))
            }
            None => return Ok(source),
        };
        Err(Error::new(code, message))
    }

    async fn check_room(&self, parent: Option<&Header>) -> Result<()> {
        if self.shared.registry.is_closed() {
            return Err(Error::shutting_down());
        }
        let Some(parent) = parent else { return Ok(()) };
        let children = ListSessions { parent: Some(parent.id.clone()), ..ListSessions::default() };
        if self.all_sessions(children).await?.len() >= limits::CHILDREN {
            let message = format!("a session has at most {} children", limits::CHILDREN);
            return Err(Error::new(Code::LimitReached, message));
        }
        Ok(())
    }

    async fn choose_name(
        &self,
        new: &NewSession,
        otherwise: &str,
        placement: &Placement,
    ) -> Result<String> {
        if let Some(name) = &new.name {
            let hint = format!(
                "`hostler send {name}` continues it, and `hostler archive {name}` frees the name"
            );
            let taken = Error::new(Code::NameTaken, format!("there is a session `{name}` already"))
                .with_hint(hint);
            return if self.is_taken(name, placement).await? {
                Err(taken)
            } else {
                Ok(name.clone())
            };
        }
        let stem = slug(&new.prompt.as_ref().map_or(otherwise.to_owned(), title_of), NAME_WORDS);
        self.free_name(&stem, placement).await
    }

    pub(super) async fn free_name(&self, stem: &str, placement: &Placement) -> Result<String> {
        let short = crate::model::head(stem, limits::NAME_BYTES - 8);
        let numbered = (2..10).map(|number| format!("{short}-{number}"));
        for name in [stem.to_owned()].into_iter().chain(numbered) {
            if !self.is_taken(&name, placement).await? {
                return Ok(name);
            }
        }
        Ok(format!("{short}-{}", os::random_hex(3)?))
    }

    async fn is_taken(&self, name: &str, placement: &Placement) -> Result<bool> {
        let found = self.shared.store.find(Lookup::Reference(name)).await?;
        Ok(found.iter().any(|other| {
            !other.archived
                && other.placement == placement.key
                && other.name.eq_ignore_ascii_case(name)
        }))
    }

    fn first_state(
        &self,
        new: &NewSession,
        source: Option<&Session>,
        agent: &str,
    ) -> Result<Snapshot> {
        let turn = new.prompt.as_ref().map(|_| TurnRecord {
            number: 1,
            timeout: new.timeout,
            lent: new.overlay.is_some(),
            ..TurnRecord::default()
        });
        let mut session = SessionRecord {
            draft: new.draft && turn.is_some(),
            approve: match new.approve.or(source.map(|source| source.approve)) {
                Some(policy) => policy,
                None => self.shared.current_config()?.approve,
            },
            begins_anew: new.fork.is_some(),
            follows: new.follow_up.clone(),
            ..SessionRecord::default()
        };
        session.counts.turns = turn.iter().count() as u32;
        let same_agent = source.filter(|source| source.agent == agent);
        let chosen = Settings {
            mode: new.mode.clone().or(same_agent.and_then(|source| source.mode.clone())),
            model: new.model.clone().or(same_agent.and_then(|source| source.model.clone())),
        };
        // With a turn, the settings become the session's only once the agent has taken them.
        let mut turns: Vec<_> = turn.into_iter().collect();
        *turns.first_mut().map_or(&mut session.settings, |turn| &mut turn.settings) = chosen;
        let inherited = source.filter(|_| new.context.is_empty()).map(|source| &source.context);
        let context = inherited.unwrap_or(&new.context).clone();
        Ok(Snapshot { session, context, turns, ..Snapshot::default() })
    }
}

/// As [`model::check_name`], with a name that would do.
pub fn check_name(name: &str) -> Result<()> {
    model::check_name(name)
        .map_err(|error| error.with_hint(format!("try `{}`", slug(name, usize::MAX))))
}
