//! Pushing a session's branch, and opening or updating its one pull request.
//!
//! ```text
//! find the forge -> sync -> describe -> commit -> push -> look for the pull request -> open or edit
//! ```
//!
//! A pull request is opened only straight after a search has found none. So one that a crash or a
//! lost answer has hidden is adopted, as is one that a person has opened by hand.

use serde::{Deserialize, Serialize};

use super::{
    Context, Describe, Flow, Output, Step, Steps, Syncing, Wish, is_transient, missing, stack,
};
use crate::{
    control::{Claim, Command, Detail, Facts, Lock, Mode, Reply, Subject, WorkspaceChange},
    model::{
        self, ActivityKind, Allow, Code, DescribedBy, Description, Error, OpenPullRequest,
        OperationKind, PullRequestState, RemoteBranch, Repo, Result, Session, SessionStatus,
        SyncSessions, Watch,
        forge::{
            Address, EditPull, FindPull, FindRepo, ForgeRepo, Head, OpenPull, Pull, PullChange,
            PullText, ReadPull,
        },
        limits,
        node::{self, Checkout, CommitDescribed, Ends, FindEnds, SyncWhen},
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Publish {
    subject: Subject,
    draft: bool,
    watch: Option<Watch>,
    /// The key of the round that this ends.
    round: Option<String>,
    into: Option<String>,
    remote: Option<String>,
    fix: bool,
    allow: Vec<Allow>,
    wish: Wish,
    /// The worktree and its record, as last read.
    work: Option<Box<(Checkout, Repo)>>,
    /// Its target is another session's branch, and stays that.
    is_stacked: bool,
    route: Option<Box<Route>>,
    /// The pull request, once it is known to exist.
    pull: Option<Box<Pull>>,
    pushed: Option<String>,
    /// The numbers of the branch's pull requests at the first search.
    earlier: Option<Vec<u64>>,
    /// Why the forge did not say that it had opened one.
    open_error: Option<Error>,
    stage: Stage,
}

/// Where the pull request comes from, and where it goes.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Route {
    repo: ForgeRepo,
    head: Head,
    from: RemoteBranch,
    to: RemoteBranch,
}

impl Route {
    fn target(&self) -> String {
        format!("{}/{}", self.to.remote, self.to.branch)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Read,
    FindEnds(Option<String>),
    FindRepo(Ends),
    ReadPull(u64),
    /// A closed pull request was reopened and merged. Tracking starts again, and `pr` fails.
    Reopen(Error),
    Sync,
    Describe,
    Reread,
    Commit,
    Push,
    Find,
    Open,
    Edit(Option<PullText>, Option<String>),
    Note,
    Announce,
}

impl Publish {
    pub fn new(subject: Subject, how: &OpenPullRequest) -> Self {
        let OpenPullRequest {
            draft,
            watch,
            max_rounds,
            merge,
            title,
            body,
            into,
            remote,
            fix,
            attended,
            allow,
            ..
        } = how.clone();
        let max_rounds = max_rounds.unwrap_or(limits::ROUNDS);
        let watch = (watch || merge.is_some()).then_some(Watch {
            rounds: 0,
            max_rounds,
            merge,
            paused: None,
        });
        let wish = Wish { title, body, attended, ..Wish::default() };
        let (work, route, pull, pushed, open_error) = Default::default();
        let stage = Stage::Read;
        Self {
            subject,
            draft,
            watch,
            round: None,
            into,
            remote,
            fix,
            allow,
            wish,
            work,
            is_stacked: false,
            route,
            pull,
            pushed,
            earlier: None,
            open_error,
            stage,
        }
    }

    /// The push that ends a round of a watch.
    pub fn for_round(subject: Subject, round: String, key_prefix: String) -> Self {
        let wish = Wish {
            keeps_text: true,
            attended: true,
            key_prefix: Some(key_prefix),
            ..Wish::default()
        };
        Self {
            wish,
            round: Some(round),
            fix: true,
            ..Self::new(subject, &OpenPullRequest::default())
        }
    }

    pub fn watches(&self) -> bool {
        self.watch.is_some()
    }

    fn key(&self, what: &str, context: &Context<'_>) -> String {
        let own = || format!("pr/{}", context.id);
        format!("{}/{what}", self.wish.key_prefix.clone().unwrap_or_else(own))
    }

    fn route(&self) -> Result<&Route> {
        self.route.as_deref().ok_or_else(|| missing("forge"))
    }

    fn work(&self) -> Result<&(Checkout, Repo)> {
        self.work.as_deref().ok_or_else(|| missing("session"))
    }

    fn pull(&self) -> Result<&Pull> {
        self.pull.as_deref().ok_or_else(|| missing("pull request"))
    }

    fn description(&self) -> Result<&Description> {
        let gone = || Error::new(Code::InvalidState, "the work was merged or retracted meanwhile");
        self.work()?.1.description.as_ref().ok_or_else(gone)
    }

    fn text(&self) -> Result<PullText> {
        let Description { title, body, by, .. } = self.description()?.clone();
        let is_named = |issue: &str| {
            body.split(|c: char| c != '#' && !c.is_ascii_digit()).any(|it| it == issue)
        };
        let body = match self.work()?.1.issue.as_deref() {
            Some(issue) if by != DescribedBy::Person && !is_named(issue) => {
                format!("{body}\n\nCloses {issue}")
            }
            _ => body,
        };
        Ok(PullText { title, body: body.trim().to_owned() })
    }

    fn take_session(&mut self, session: &Session) -> Result<Checkout> {
        session.workspace.check_not_archived()?;
        let mut checkout = session.workspace.own_worktree()?;
        if let Some(route) = &self.route {
            (checkout.target, checkout.upstream) = (Some(route.target()), Some(route.from.clone()));
        }
        let record = session.workspace.own_repo().ok_or_else(|| missing("repository"))?;
        self.work = Some(Box::new((checkout.clone(), record.clone())));
        Ok(checkout)
    }

    fn after_reading(&mut self, Facts { session, others }: Facts) -> Result<Stage> {
        let checkout = self.take_session(&session)?;
        use SessionStatus::*;
        if matches!(session.status, Queued | Running | Waiting | Stopping) {
            let error = Error::new(
                Code::SessionActive,
                format!("`{}` has a turn in progress", session.name),
            );
            return Err(error.with_hint(format!("`hostler wait {}` waits for it", session.name)));
        }
        let pull_of = |session: &Session| session.workspace.own_repo()?.pull_request.clone();
        let url = pull_of(&session).map(|pull| pull.url).filter(|_| self.watches());
        let watches_it = |other: &&Session| {
            let theirs = pull_of(other).filter(|it| Some(&it.url) == url.as_ref());
            let tracking = other.workspace.tracking();
            other.workspace.id != session.workspace.id
                && other.archived_at.is_none()
                && tracking.is_some_and(|it| it.session == other.id)
                && theirs.is_some_and(|it| it.watch.is_some())
        };
        if let Some(Session { name, .. }) = others.iter().find(watches_it) {
            let error =
                Error::new(Code::InvalidState, format!("`{name}` watches that pull request"));
            return Err(error.with_hint(format!("`hostler stop {name}` ends its watch")));
        }
        let target = self.into.clone().or(stack::current_target(&checkout, &others));
        let parent = target.as_ref().and_then(|target| stack::owner_of(target, &checkout, &others));
        let Some(parent) = parent.filter(|parent| parent.removed_at.is_none()) else {
            return Ok(Stage::FindEnds(target));
        };
        self.is_stacked = true;
        let name = &parent.name;
        let refuse = |why: &str, hint: String| {
            let message = format!("`{}` is stacked on `{name}`, {why}", session.name);
            Err(Error::new(Code::InvalidState, message).with_hint(hint))
        };
        match parent
            .workspace
            .own_repo()
            .and_then(|it| it.tracking.as_ref().zip(it.upstream.as_ref()))
        {
            Some((theirs, _)) if !theirs.head.repo.eq_ignore_ascii_case(&theirs.repo.path) => {
                refuse(
                    "whose branch is in a fork",
                    "a forge takes no pull request into that; wait until it is merged".into(),
                )
            }
            Some((theirs, at)) if !theirs.is_over => {
                Ok(Stage::FindEnds(Some(format!("{}/{}", at.remote, at.branch))))
            }
            _ => {
                refuse("which has no open pull request", format!("`hostler pr {name}` comes first"))
            }
        }
    }

    fn after_finding_repo(&mut self, Ends { head, base }: Ends, repo: ForgeRepo) -> Result<Stage> {
        let elsewhere = || {
            Error::new(
                Code::InvalidState,
                format!("`{}` and `{}` are not on one forge", head.at.remote, base.at.remote),
            )
        };
        let path =
            Address::parse(&head.url).and_then(|it| it.path_on(&repo)).ok_or_else(elsewhere)?;
        if head.at == base.at {
            return Err(Error::invalid(format!(
                "`{}` would be merged into itself",
                head.at.branch
            )));
        }
        let record = &self.work()?.1;
        // After a merged one, new work gets a new pull request.
        let known = record.pull_request.as_ref().zip(record.tracking.as_ref());
        let known = known.filter(|(view, tracking)| {
            !(view.state == PullRequestState::Merged && tracking.is_over)
        });
        if let Some((view, _)) = known.filter(|(_, tracking)| tracking.repo != repo) {
            let message =
                format!("its pull request is {}, which cannot move to {}", view.url, repo.path);
            return Err(Error::new(Code::InvalidState, message));
        }
        let next = known.map_or(Stage::Sync, |(view, _)| Stage::ReadPull(view.number));
        let from = Head { repo: path, branch: head.at.branch.clone() };
        self.route = Some(Box::new(Route { repo, head: from, from: head.at, to: base.at }));
        Ok(next)
    }

    fn after_reading_pull(&mut self, pull: Pull) -> Result<Stage> {
        let (message, hint) = match pull.state {
            PullRequestState::Open => {
                self.pull = Some(Box::new(pull));
                return Ok(Stage::Sync);
            }
            PullRequestState::Merged => {
                ("has just been merged", "once the session has caught up, new work gets a new one")
            }
            PullRequestState::Closed => {
                ("is closed", "reopen it there, or `hostler fork` the session for a new one")
            }
        };
        let error =
            Error::new(Code::InvalidState, format!("{} {message}", pull.url)).with_hint(hint);
        let is_over = self.work()?.1.tracking.as_ref().is_some_and(|it| it.is_over);
        if is_over && pull.state == PullRequestState::Merged {
            Ok(Stage::Reopen(error))
        } else {
            Err(error)
        }
    }

    /// What a person has written on the forge stays, unless a person has written other text here since.
    fn after_finding_pull(&mut self, pull: Pull) -> Result<Stage> {
        let (text, base) = (self.text()?, &self.route()?.to.branch);
        let tracking = self.work()?.1.tracking.as_ref().filter(|_| self.is_known(&pull));
        let published = tracking.and_then(|it| it.published.as_ref());
        let replaces = self.wish.title.is_some()
            || self.wish.body.is_some()
            || published.is_some_and(|it| it.is_same_as(&pull.text))
            || (self.description()?.by == DescribedBy::Person
                && published.is_none_or(|it| !it.is_same_as(&text)));
        let text = Some(text).filter(|text| replaces && !text.is_same_as(&pull.text));
        // A base that was changed on the forge stays too, and becomes the session's target.
        let is_ours =
            self.work()?.1.pull_request.as_ref().is_some_and(|view| view.base == pull.base);
        let base = Some(base.clone())
            .filter(|base| *base != pull.base && (is_ours || self.into.is_some()));
        let edits = pull.state == PullRequestState::Open && (text.is_some() || base.is_some());
        self.pull = Some(Box::new(pull));
        Ok(if edits { Stage::Edit(text, base) } else { Stage::Note })
    }

    /// A pull request that is new since the first search counts as the one this operation opened,
    /// even if someone has pushed to it and merged it while the daemon was down.
    fn pick(&mut self, pulls: Vec<Pull>) -> Option<Pull> {
        let earlier =
            self.earlier.get_or_insert_with(|| pulls.iter().map(|it| it.number).collect());
        let is_open = |pull: &Pull| pull.state == PullRequestState::Open;
        let is_it = |pull: &Pull| {
            is_open(pull)
                || Some(&pull.commit) == self.pushed.as_ref()
                || !earlier.contains(&pull.number)
        };
        pulls.into_iter().filter(is_it).max_by_key(|pull| (is_open(pull), pull.number))
    }

    fn is_known(&self, pull: &Pull) -> bool {
        let view = self.work.as_ref().and_then(|work| work.1.pull_request.as_ref());
        view.is_some_and(|view| view.url == pull.url)
    }

    fn change(&self) -> Result<WorkspaceChange> {
        let (route, pull, text) = (self.route()?, self.pull()?, self.text()?);
        let keeps_target = self.is_stacked && pull.base == route.to.branch;
        let change = PullChange::Published {
            repo: route.repo.clone(),
            remote: route.to.remote.clone(),
            session: self.subject.session.clone(),
            upstream: route.from.clone(),
            keeps_target,
            text: text.is_same_as(&pull.text).then_some(text),
            pushed: self.pushed.clone(),
            watch: self.watch.clone().map(Box::new),
            round: self.round.clone(),
            pull: Box::new(pull.clone()),
        };
        Ok(change.into())
    }

    fn holds_files(&self) -> bool {
        use Stage::*;
        matches!(self.stage, Reread | Commit | Push | Find | Open | Edit(..) | Note)
    }

    fn current_step(&self, context: &Context<'_>) -> Result<Step> {
        let (subject, read) =
            (&self.subject, Step::new("reading the session", Command::Read(Detail::Project)));
        let (checkout, repo) = (
            || Ok::<_, Error>(self.work()?.0.clone()),
            || Ok::<_, Error>(self.route()?.repo.clone()),
        );
        Ok(match self.stage.clone() {
            Stage::Read | Stage::Reread => read,
            Stage::FindEnds(into) => {
                let call = FindEnds { checkout: checkout()?, into, remote: self.remote.clone() };
                Step::new("looking at the remotes", Command::node(call))
            }
            Stage::FindRepo(ends) => {
                Step::new("asking the forge", Command::forge(FindRepo { url: ends.base.url }))
            }
            Stage::ReadPull(number) => {
                Step::new("asking the forge", Command::forge(ReadPull { repo: repo()?, number }))
            }
            Stage::Reopen(_) => {
                Step::update("noting the pull request", subject, PullChange::Reopened.into())
            }
            Stage::Sync => {
                let how = SyncSessions {
                    fix: self.fix,
                    attended: self.wish.attended,
                    ..SyncSessions::default()
                };
                let (route, key) = (self.route()?, self.key("sync", context));
                let ends = (route.target(), route.from.clone());
                let sync = Syncing::new(&how, vec![subject.clone()]).for_pull_request(
                    ends,
                    SyncWhen::OffTarget,
                    key.clone(),
                );
                Step::child("syncing", sync, key)
            }
            Stage::Describe => {
                let key = self.key("describe", context);
                let wish = Wish {
                    target: Some(self.route()?.target()),
                    key_prefix: Some(key.clone()),
                    ..self.wish.clone()
                };
                Step::child("describing the work", Describe::new(subject.clone(), wish), key)
            }
            Stage::Commit => {
                // The branch has no upstream until the first push.
                let upstream = self.work()?.1.upstream.clone();
                let call = CommitDescribed {
                    checkout: Checkout { upstream, ..checkout()? },
                    description: self.description()?.clone(),
                };
                Step::new("committing the work", Command::node(call))
            }
            Stage::Push => {
                let how = model::Push { allow: self.allow.clone(), ..model::Push::default() };
                let push = Command::Push(Box::new(node::Push {
                    checkout: checkout()?,
                    how,
                    replaces_own: true,
                }));
                Step::new("pushing the branch", push).shown_as(ActivityKind::Pushing)
            }
            Stage::Find => {
                let call = FindPull { repo: repo()?, head: self.route()?.head.clone() };
                let step = Step::new("looking for the pull request", Command::forge(call));
                if self.open_error.is_some() { step.must_finish() } else { step }
            }
            Stage::Open => {
                let Route { repo, head, to, .. } = self.route()?.clone();
                let call =
                    OpenPull { repo, head, base: to.branch, text: self.text()?, draft: self.draft };
                Step::new("opening the pull request", Command::forge(call)).decisive()
            }
            Stage::Edit(text, base) => {
                let call = EditPull { repo: repo()?, pull: self.pull()?.clone(), text, base };
                Step::new("updating the pull request", Command::forge(call)).must_finish()
            }
            Stage::Note => Step::update("noting the pull request", subject, self.change()?),
            Stage::Announce => {
                let pull = self.pull()?;
                let former = self.work()?.1.tracking.as_ref().and_then(|it| it.pushed.as_ref());
                let verb = match self.is_known(pull) {
                    true if former == self.pushed.as_ref() => "had no new commit for",
                    true => "pushed to",
                    false => "opened",
                };
                let notice = Command::notice(
                    format!("pr/{}", context.id),
                    None,
                    "pull_request",
                    format!("{verb} {}", pull.url),
                );
                Step::new("adding a notice", notice).must_finish()
            }
        })
    }
}

impl Steps for Publish {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::PullRequest)
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    fn step(&self, context: &Context<'_>) -> Step {
        let step = self.current_step(context).unwrap_or_else(Step::failing);
        let lock = Claim::Lock(Lock::PullRequest(self.subject.workspace.clone()));
        // `Note` records that all work is pushed, so no turn may start between the push and `Note`.
        let files = self
            .holds_files()
            .then(|| [Claim::Lock(self.subject.lock()), self.subject.claim(Mode::Exclusive)]);
        step.holding(files.into_iter().flatten())
            .holding([lock])
            .recorded()
            .shown_as(ActivityKind::Publishing)
    }

    fn on_reply(&mut self, reply: Reply, context: &Context<'_>) -> Result<Flow> {
        self.stage = match self.stage.clone() {
            Stage::Read => self.after_reading(reply.facts()?)?,
            Stage::FindEnds(_) => Stage::FindRepo(reply.of::<FindEnds>()?),
            Stage::FindRepo(ends) => {
                self.after_finding_repo(ends, reply.of_forge::<FindRepo>()?)?
            }
            Stage::ReadPull(_) => self.after_reading_pull(reply.of_forge::<ReadPull>()?)?,
            Stage::Reopen(error) => return Ok(Flow::End(Err(error))),
            Stage::Sync => Stage::Describe,
            Stage::Describe => Stage::Reread,
            Stage::Reread => {
                self.take_session(&reply.facts()?.session)?;
                if let Some(tracking) =
                    self.work()?.1.tracking.as_ref().filter(|_| self.round.is_some())
                {
                    tracking.check_no_other_work()?;
                }
                if self.description()?.stale {
                    let message = format!(
                        "`{}` went on working after its work was described",
                        self.subject.name
                    );
                    return Err(Error::new(Code::SessionActive, message).with_hint("try again"));
                }
                Stage::Commit
            }
            Stage::Commit if context.claims.has_had_turn(&self.subject.workspace) => {
                let message =
                    format!("the agent of `{}` went back to work by itself", self.subject.name);
                return Err(Error::new(Code::SessionActive, message)
                    .with_hint("wait for it, and try again"));
            }
            Stage::Commit => Stage::Push,
            Stage::Push => {
                self.pushed = Some(reply.of::<node::Push>()?.commit);
                match self.pull.take() {
                    Some(pull) => self.after_finding_pull(*pull)?,
                    None => Stage::Find,
                }
            }
            Stage::Find => match (self.pick(reply.of_forge::<FindPull>()?), self.open_error.take())
            {
                (Some(pull), _) => self.after_finding_pull(pull)?,
                (None, Some(error)) => return Ok(Flow::End(Err(error))),
                (None, None) => Stage::Open,
            },
            Stage::Open => {
                self.pull = Some(Box::new(reply.of_forge::<OpenPull>()?));
                Stage::Note
            }
            Stage::Edit(..) => {
                self.pull = Some(Box::new(reply.of_forge::<EditPull>()?));
                Stage::Note
            }
            Stage::Note => Stage::Announce,
            Stage::Announce => return Ok(Flow::End(Ok(Output::Done))),
        };
        Ok(Flow::Next)
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        match self.stage {
            Stage::Note if is_transient(&error) && !context.gives_up => Flow::Retry(error),
            Stage::Announce => Flow::End(Ok(Output::Done)),
            // The forge may have opened it all the same.
            Stage::Open if context.has_acted => {
                (self.open_error, self.stage) = (Some(error), Stage::Find);
                Flow::Next
            }
            Stage::Find | Stage::Edit(..) => {
                let error = self.open_error.take().unwrap_or(error);
                Flow::End(Err(
                    error.context("the branch is pushed, but its pull request is not up to date")
                ))
            }
            _ => Flow::End(Err(error)),
        }
    }

    fn resume(&mut self) {
        if matches!(self.stage, Stage::Open) {
            self.stage = Stage::Find;
        }
    }
}
