//! Giving a session's work the title and description under which it is published.
//!
//! ```text
//! read the conventions -> a turn that writes it -> the commit-msg hook -> store it
//!                           ^------------- refused -------'
//! ```

pub(super) mod text;

use serde::{Deserialize, Serialize};

use self::text::Parts;
use super::{
    Context, Flow, Output, Step, Steps,
    ask::{Ask, Progress, can_be_asked},
    is_transient, missing,
};
use crate::{
    control::{Command, Detail, Mode, Reply, Subject, WorkspaceChange},
    model::{
        self, ActivityKind, Code, DescribedBy, Description, Error, OperationKind, Result, Session,
        Turn,
        node::{CheckMessages, Checkout, Conventions, ReadConventions},
    },
};

/// How often the agent is asked, if the hook keeps refusing.
const TRIES: u32 = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Wish {
    /// A person's own.
    pub title: Option<String>,
    pub body: Option<String>,
    pub again: bool,
    /// The title and the description stay, and only new commits get a message.
    pub keeps_text: bool,
    pub attended: bool,
    /// The base of its pull request, if the session does not have that as its target yet.
    pub target: Option<String>,
    /// How the keys of its turns begin, if not with its own id.
    pub key_prefix: Option<String>,
}

impl From<&model::Describe> for Wish {
    fn from(how: &model::Describe) -> Self {
        let model::Describe { title, body, again, attended, .. } = how.clone();
        Self { title, body, again, attended, ..Self::default() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Describe {
    subject: Subject,
    wish: Wish,
    work: Option<Box<Work>>,
    tries: u32,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Work {
    checkout: Checkout,
    can_ask: bool,
    last_reply: Option<String>,
    /// As far as it is written.
    description: Option<Description>,
    /// For an agent that writes nothing.
    fallback: Description,
    wanted: Parts,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Read,
    Conventions,
    Ask(Ask),
    Check(Description, Vec<String>),
    Store(Description),
}

impl Describe {
    pub fn new(subject: Subject, wish: Wish) -> Self {
        Self { subject, wish, work: None, tries: 0, stage: Stage::Read }
    }

    fn work(&mut self) -> Result<&mut Work> {
        self.work.as_deref_mut().ok_or_else(|| missing("session"))
    }

    fn after_reading(&mut self, session: Session) -> Result<Stage> {
        session.workspace.check_not_archived()?;
        let mut checkout = session.workspace.own_worktree()?;
        checkout.target = self.wish.target.clone().or(checkout.target);
        let turns = Turn::in_run_order(session.turns.iter().flatten());
        let name = if session.title.is_empty() { &session.name } else { &session.title };
        self.work = Some(Box::new(Work {
            checkout,
            can_ask: can_be_asked(&session),
            last_reply: turns
                .last()
                .filter(|turn| !turn.retracted)
                .and_then(|turn| turn.reply.clone()),
            description: session.workspace.own_repo().and_then(|repo| repo.description.clone()),
            fallback: text::from_commits(&[], name),
            wanted: Parts { text: false, commit: false },
        }));
        Ok(Stage::Conventions)
    }

    fn after_conventions(
        &mut self,
        conventions: Conventions,
        context: &Context<'_>,
    ) -> Result<Stage> {
        if !conventions.has_changes {
            let message = format!("`{}` has no work that its target lacks", self.subject.name);
            return Err(Error::new(Code::InvalidState, message));
        }
        let (wish, work) = (self.wish.clone(), self.work()?);
        let is_given = wish.title.is_some() || wish.body.is_some();
        work.fallback = text::from_commits(&conventions.subjects, &work.fallback.title);
        let wants_text = match &work.description {
            _ if wish.again => true,
            None => wish.title.is_none() || wish.body.is_none(),
            Some(known) => {
                known.stale && known.by != DescribedBy::Person && !wish.keeps_text && !is_given
            }
        };
        let is_outdated =
            work.description.as_ref().is_none_or(|it| it.stale || it.latest.is_none());
        let wants_commit = conventions.is_pushed && conventions.needs_message && is_outdated;
        work.wanted = Parts { text: wants_text, commit: wants_commit };
        let offered = work.last_reply.take().filter(|reply| text::commit_in(reply).is_some());
        match offered {
            Some(reply) if !wants_text => self.after_writing(&reply),
            _ if work.can_ask && (wants_text || wants_commit) => {
                let prompt = text::request(work.wanted, &conventions);
                Ok(self.ask(prompt, context))
            }
            _ => self.after_writing(""),
        }
    }

    fn ask(&mut self, prompt: String, context: &Context<'_>) -> Stage {
        self.tries += 1;
        let prefix =
            self.wish.key_prefix.clone().unwrap_or_else(|| format!("describe/{}", context.id));
        Stage::Ask(Ask::Send { prompt, key: format!("{prefix}/{}", self.tries) })
    }

    fn after_writing(&mut self, reply: &str) -> Result<Stage> {
        let (Wish { title, body, .. }, work) = (self.wish.clone(), self.work()?);
        let (known, wanted) = (work.description.clone(), work.wanted);
        let written = text::description_in(reply).filter(|_| wanted.text);
        // A list of subjects is no better than a description that is a little old.
        let kept = known.clone().filter(|known| known.by != DescribedBy::Commits || !wanted.text);
        let mut description = written.or(kept).unwrap_or(work.fallback.clone());
        description.latest = match wanted.commit {
            true => text::commit_in(reply),
            false => known.as_ref().filter(|known| !known.stale).and_then(|it| it.latest.clone()),
        };
        if title.is_some() || body.is_some() {
            description.by = DescribedBy::Person;
            description.title = title.map_or(description.title, |title| title.trim().to_owned());
            description.body = body.map_or(description.body, |body| body.trim().to_owned());
        }
        description.stale = false;
        let is_new = description.by != DescribedBy::Commits
            && known.is_none_or(|known| known.message() != description.message());
        let messages = [
            is_new.then(|| description.message()),
            description.latest.clone().filter(|_| wanted.commit),
        ];
        Ok(Stage::Check(description, messages.into_iter().flatten().collect()))
    }

    fn after_refusal(&mut self, refusal: &str, context: &Context<'_>) -> Result<Stage> {
        let is_own_title = self.wish.title.is_some();
        let Work { can_ask, wanted, .. } = *self.work()?;
        if can_ask && (wanted.text || wanted.commit) && !is_own_title && self.tries < TRIES {
            return Ok(self.ask(text::second_request(refusal), context));
        }
        let hint = format!("`hostler describe {} --edit` lets you write it", self.subject.name);
        let message = format!("the `commit-msg` hook refuses the message: {refusal}");
        Err(Error::new(Code::GitFailed, message).with_hint(hint))
    }
}

impl Steps for Describe {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Describe)
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    fn changes_work(&self) -> bool {
        false
    }

    fn step(&self, _: &Context<'_>) -> Step {
        // It waits for the checkpoint of the last turn, which says whether that has changed files.
        let files = [self.subject.claim(Mode::Read)];
        let step = match (self.stage.clone(), self.work.as_ref().map(|work| work.checkout.clone()))
        {
            (Stage::Read, _) | (_, None) => {
                Step::new("reading the session", Command::Read(Detail::History)).holding(files)
            }
            (Stage::Conventions, Some(checkout)) => Step::new(
                "reading the repository's conventions",
                Command::node(ReadConventions { checkout }),
            )
            .holding(files),
            (Stage::Ask(ask), _) => ask.step(self.wish.attended),
            (Stage::Check(_, messages), Some(checkout)) => Step::new(
                "running the commit-msg hook",
                Command::node(CheckMessages { checkout, messages }),
            )
            .holding(files),
            (Stage::Store(description), Some(Checkout { repository, .. })) => {
                let change = WorkspaceChange::Described { repository, description };
                Step::update("storing the description", &self.subject, change).holding(files)
            }
        };
        step.recorded().shown_as(ActivityKind::Describing)
    }

    fn on_reply(&mut self, reply: Reply, context: &Context<'_>) -> Result<Flow> {
        self.stage = match self.stage.clone() {
            Stage::Read => self.after_reading(reply.facts()?.session)?,
            Stage::Conventions => {
                self.after_conventions(reply.of::<ReadConventions>()?, context)?
            }
            Stage::Ask(ask) => match ask.on_reply(reply)? {
                Progress::Waiting(ask) => Stage::Ask(ask),
                Progress::Answered(turn) => self.after_writing(&turn.reply.unwrap_or_default())?,
            },
            Stage::Check(description, _) => match reply.of::<CheckMessages>()? {
                None => Stage::Store(description),
                Some(refusal) => self.after_refusal(&refusal, context)?,
            },
            Stage::Store(_) => return Ok(Flow::End(Ok(Output::Done))),
        };
        Ok(Flow::Next)
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        match self.stage.clone() {
            Stage::Store(_) if is_transient(&error) && !context.gives_up => Flow::Retry(error),
            Stage::Ask(ask) => match ask.on_error(error, context) {
                Ok(ask) => {
                    self.stage = Stage::Ask(ask);
                    Flow::Next
                }
                Err(error) => Flow::End(Err(error)),
            },
            _ => Flow::End(Err(error)),
        }
    }
}
