//! A forge and its remote, the people on it, and the invariants of pull requests.
//!
//! The remote's `main` is the first target. A pull request's head is its branch on the remote.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    dice::Fault,
    git::{Saved, TARGETS, commit_named, name_of},
    world::World,
};
use crate::{
    control::{
        Input, Order, WorkspaceChange,
        operations::{Publish, Settle, Syncing},
    },
    model::{
        BeforeSync, ChecksStatus, Code, Comment, DescribedBy, Description, Error, OpenPullRequest,
        OperationId, PullRequestState, Pushed, RemoteBranch, Result, ReviewStatus, SessionStatus,
        SettleComments, Strategy, SyncSessions, Time, Watch,
        forge::{
            self, Check, Comments, ForgeKind, ForgeRepo, Head, Observation, Pull, PullChange,
            PullText,
        },
        node::{
            Answer, Call, Checkout, Conventions, Ends, Fetched, Located, PlanSync, Snapshot,
            SyncMove, SyncPlan, SyncWhen,
        },
        refs,
    },
};

const REMOTE: &str = "origin";
const OPENING_MOVES: usize = 300;
const URL: &str = "https://forge.test/team/app";

struct SimPull {
    branch: String,
    state: PullRequestState,
    opened_by: Option<OperationId>,
    /// Each with whether its author has write access.
    comments: Vec<(String, bool)>,
    /// A head, and how its check has ended.
    check: Option<(u64, ChecksStatus)>,
    /// Its head when it was merged or closed.
    ended_at: Option<u64>,
}

#[derive(Default)]
pub struct Forge {
    pulls: Vec<SimPull>,
    /// By workspace, which is also the branch's name: where it is, and what the workspace last had.
    branches: BTreeMap<String, (u64, u64)>,
    accepted: BTreeSet<String>,
    /// How many more looks may find something to do.
    pub looks_due: u32,
}

fn repo() -> ForgeRepo {
    ForgeRepo {
        kind: ForgeKind::Gitea,
        host: "forge.test".into(),
        url: "https://forge.test".into(),
        path: "team/app".into(),
    }
}

fn comment(id: &str) -> Comment {
    Comment {
        id: id.into(),
        author: String::new(),
        path: None,
        line: None,
        text: format!("<{id}>"),
    }
}

impl Forge {
    fn view(&self, index: usize, main: u64) -> Pull {
        let SimPull { branch, state, ended_at, .. } = &self.pulls[index];
        let commit = ended_at.unwrap_or(self.branches[branch].0);
        Pull {
            number: index as u64,
            url: format!("{URL}/{index}"),
            state: *state,
            draft: false,
            text: PullText { title: "title".into(), body: String::new() },
            head: Head { repo: repo().path, branch: branch.clone() },
            commit: name_of(commit),
            base: TARGETS[0].into(),
            conflict: (main & !commit != 0).then(|| name_of(main)),
            merged_as: (*state == PullRequestState::Merged).then(|| name_of(main)),
        }
    }

    fn open(&mut self, branch: String, opened_by: Option<OperationId>) -> usize {
        let state = PullRequestState::Open;
        self.pulls.push(SimPull {
            branch,
            state,
            opened_by,
            comments: Vec::new(),
            check: None,
            ended_at: None,
        });
        self.pulls.len() - 1
    }
}

impl World {
    /// Gives a session a watched pull request, as if an earlier host had opened it.
    pub fn add_pull_request(&mut self, at: usize) {
        let header = self.sessions[at].header.clone();
        let (id, tree) = (header.workspace.id.clone(), self.git.tree(&header.workspace.path));
        let Some(files) = tree.files.filter(|_| !self.forge.branches.contains_key(&id)) else {
            return;
        };
        tree.put(Saved::clean(files));
        self.forge.branches.insert(id.clone(), (files, files));
        let index = self.forge.open(id.clone(), None);
        let merge = self.dice.one_in(3).then_some(Strategy::Squash);
        let published = PullChange::Published {
            round: None,
            repo: repo(),
            remote: REMOTE.into(),
            pull: Box::new(self.forge.view(index, self.git.targets[0])),
            session: header.id,
            upstream: RemoteBranch { remote: REMOTE.into(), branch: id.clone() },
            keeps_target: false,
            text: None,
            pushed: Some(name_of(files)),
            watch: Some(Box::new(Watch {
                rounds: 0,
                max_rounds: self.dice.pick(&[1, 10]),
                merge,
                paused: None,
            })),
        };
        let workspace = self.workspaces.iter_mut().find(|it| it.id == id).unwrap();
        WorkspaceChange::from(published).apply(workspace);
        workspace.repos[0].description =
            Some(Description::new("title".into(), String::new(), DescribedBy::Agent));
        (0..self.dice.below(4)).for_each(|_| self.act_on_forge());
    }

    pub fn act_on_forge(&mut self) {
        let open = self.forge.pulls.iter().rposition(|pull| pull.state == PullRequestState::Open);
        let Some(index) = open else { return };
        let (id, choice) = (format!("c{}", self.next_serial()), self.dice.below(12));
        self.trace(format_args!("on the forge, {choice} happens to pull request {index} ({id})"));
        let pull = &mut self.forge.pulls[index];
        let head = &mut self.forge.branches.get_mut(&pull.branch).unwrap().0;
        match choice {
            0..=4 => pull.comments.push((id, choice < 3)),
            5..=7 => {
                pull.check = Some((
                    *head,
                    if choice < 7 { ChecksStatus::Failed } else { ChecksStatus::Passed },
                ))
            }
            8 | 9 => *head |= self.git.new_edit(),
            _ => self.end_pull(
                index,
                if choice == 10 { PullRequestState::Merged } else { PullRequestState::Closed },
            ),
        }
    }

    fn end_pull(&mut self, index: usize, state: PullRequestState) {
        let pull = &mut self.forge.pulls[index];
        let head = self.forge.branches[&pull.branch].0;
        (pull.state, pull.ended_at) = (state, Some(head));
        if state == PullRequestState::Merged {
            self.git.targets[0] |= head;
            self.audit.has_news = true;
        }
    }

    /// Lets the time pass until a pull request is looked at, and says whether one is followed.
    pub fn await_look(&mut self) -> bool {
        // A paused schedule sleeps until the end of time.
        let is_near = |at: &Time| at.since(self.now) < Duration::from_secs(30 * 24 * 60 * 60);
        let Some(at) = self.daemon.coordinator.sleep_deadline().filter(is_near) else {
            return false;
        };
        self.now = self.now.max(at);
        self.tell_control(Input::Tick);
        true
    }

    pub fn use_remote(&mut self, at: usize) {
        let session = &self.sessions[at];
        if !session.can_load() || !session.header.workspace.worktree {
            return;
        }
        let (subject, fix, attended) =
            (session.subject(), self.dice.one_in(2), self.dice.one_in(2));
        let held = &self.workspace(&subject.workspace).unwrap().repos[0].held_comments;
        let order: Order = match (held.first().map(|held| held.id.clone()), self.dice.below(5)) {
            (Some(id), _) => {
                self.forge.accepted.insert(id.clone());
                Settle::new(subject, SettleComments { accept: vec![id], dismiss: Vec::new() })
                    .into()
            }
            (_, 0) => {
                Syncing::new(&SyncSessions { undo: true, ..Default::default() }, vec![subject])
                    .into()
            }
            (_, 1 | 2) => {
                Syncing::new(&SyncSessions { fix, attended, ..Default::default() }, vec![subject])
                    .into()
            }
            _ => {
                let how = OpenPullRequest {
                    watch: !self.dice.one_in(3),
                    fix,
                    attended,
                    ..Default::default()
                };
                Publish::new(subject, &how).into()
            }
        };
        self.start(order);
    }

    /// Goes straight to where a pull request has just been opened, and may crash before that is noted.
    /// It takes so many steps that chance alone would seldom get there.
    pub fn open_pull_request(&mut self, at: usize) {
        let session = &self.sessions[at];
        if !session.can_load() || !session.header.workspace.worktree {
            return;
        }
        let how = OpenPullRequest { watch: true, attended: true, ..Default::default() };
        let before = self.forge.pulls.len();
        self.start(Publish::new(session.subject(), &how).into());
        for _ in 0..OPENING_MOVES {
            if self.forge.pulls.len() > before && self.dice.one_in(2) {
                return self.crash();
            } else if self.forge.pulls.len() > before || !self.progress() {
                return;
            }
        }
    }

    /// A call that fails does so before or after its effect.
    pub fn call_forge(
        &mut self,
        id: &OperationId,
        call: forge::Call,
        fails: Option<Error>,
    ) -> Result<forge::Answer> {
        let fails = fails.or_else(|| self.dice.fail_if(Fault::Forge, Code::ForgeFailed).err());
        if let Some(error) = fails.clone().filter(|_| self.dice.one_in(2)) {
            return Err(error);
        }
        let (main, forge) = (self.git.targets[0], &mut self.forge);
        use forge::{Answer, Call};
        let answer = match call {
            Call::FindRepo(_) => Answer::FindRepo(repo()),
            Call::FindPull(call) => {
                let all = (0..forge.pulls.len()).map(|index| forge.view(index, main));
                Answer::FindPull(all.filter(|pull| pull.head == call.head).collect())
            }
            Call::OpenPull(call) => {
                let mut same = forge.pulls.iter().filter(|pull| pull.branch == call.head.branch);
                let is_second = same.any(|pull| {
                    pull.state == PullRequestState::Open || pull.opened_by.as_ref() == Some(id)
                });
                check!(OnePullRequest, !is_second, "{id} opens a second pull request");
                let index = forge.open(call.head.branch, Some(id.clone()));
                Answer::OpenPull(forge.view(index, main))
            }
            Call::ReadPull(call) => Answer::ReadPull(forge.view(call.number as usize, main)),
            Call::EditPull(call) => Answer::EditPull(forge.view(call.pull.number as usize, main)),
            Call::MergePull(call) => {
                let (index, head) = (call.number as usize, commit_named(&call.commit));
                if forge.view(index, main).commit == call.commit
                    && forge.pulls[index].ended_at.is_none()
                {
                    let has_run = forge.pulls[index].check.is_some_and(|check| check.0 == head);
                    check!(OnlyCheckedLands, has_run, "{id} merges {head}, which has had no check");
                    let path = format!("/worktrees/{}", forge.pulls[index].branch);
                    let landed = head & self.git.tree(path.as_ref()).retracted & !main;
                    check!(RetractedNeverLands, landed == 0, "{id} merges the retracted {landed}");
                    self.end_pull(index, PullRequestState::Merged);
                }
                Answer::MergePull(())
            }
            Call::Observe(call) => {
                let (pull, own) =
                    (forge.view(call.number as usize, main), &forge.pulls[call.number as usize]);
                let check = own.check.filter(|check| name_of(check.0) == pull.commit);
                let checks = check.map(|(_, status)| Check {
                    name: "ci".into(),
                    status,
                    summary: String::new(),
                    log: None,
                });
                let is_new =
                    |id: &String| call.comments.as_ref().is_some_and(|it| !it.handled.contains(id));
                let by = |trusted| {
                    own.comments
                        .iter()
                        .filter(|it| it.1 == trusted && is_new(&it.0))
                        .map(|it| comment(&it.0))
                        .collect()
                };
                let comments = Comments { trusted: by(true), untrusted: by(false) };
                let (checks, review) = (checks.into_iter().collect(), ReviewStatus::None);
                Answer::Observe(Box::new(Observation {
                    pull,
                    checks,
                    review,
                    comments,
                    cache: call.cache,
                    cost: 0,
                }))
            }
            Call::ReadLogs(call) => Answer::ReadLogs(vec![None; call.checks.len()]),
            other => unreachable!("no operation calls {}", other.name()),
        };
        fails.map_or(Ok(answer), Err)
    }

    pub fn serve_remotes(&mut self, call: Call) -> Result<Answer> {
        let (git, branches) = (&mut self.git, &mut self.forge.branches);
        Ok(match call {
            Call::Fetch(call) => {
                let remote_tip =
                    branches.get(&call.checkout.workspace).map(|branch| name_of(branch.0));
                Answer::Fetch(Fetched {
                    target: call.checkout.target,
                    remote_tip,
                    ..Default::default()
                })
            }
            Call::PlanSync(call) => Answer::PlanSync(self.plan_sync(call)?),
            Call::ApplySync(call) => {
                let [from, to] = [&call.plan.from, &call.plan.to]
                    .map(|it| Saved { head: commit_named(&it.0), files: commit_named(&it.1) });
                let tree = git.tree(&call.checkout.path);
                if ![from, to].contains(&tree.state()?) {
                    return Err(Error::new(Code::Busy, "the worktree was changed during the sync"));
                }
                tree.put(to);
                if let Some((branch, tip)) =
                    branches.get_mut(&call.checkout.workspace).zip(call.plan.before.remote_tip)
                {
                    branch.1 = commit_named(&tip);
                }
                Answer::ApplySync(None)
            }
            Call::UndoSync(call) => {
                let (to, now) = (
                    git.checkpoint(&call.before.checkpoint)?,
                    git.tree(&call.checkout.path).state()?,
                );
                git.refs.insert(format!("{}-{}", call.kept, now.files), now);
                let tree = git.tree(&call.checkout.path);
                tree.put(to);
                tree.standing &= to.files;
                if let Some((branch, had)) =
                    branches.get_mut(&call.checkout.workspace).zip(call.before.had)
                {
                    branch.1 = commit_named(&had);
                }
                Answer::UndoSync(())
            }
            Call::ReadConventions(call) => {
                let (work, had) = (
                    git.work(&call.checkout)?,
                    branches.get(&call.checkout.workspace).map(|it| it.1),
                );
                let (has_changes, is_pushed) = (work.files & !git.targets[0] != 0, had.is_some());
                let needs_message = had != Some(work.files);
                Answer::ReadConventions(Conventions {
                    has_changes,
                    is_pushed,
                    needs_message,
                    ..Default::default()
                })
            }
            Call::CheckMessages(_) => {
                Answer::CheckMessages(self.dice.strikes(Fault::Script).then(String::new))
            }
            Call::CommitDescribed(call) => {
                let tree = git.tree(&call.checkout.path);
                tree.put(Saved::clean(tree.state()?.files));
                Answer::CommitDescribed(())
            }
            Call::Push(call) => Answer::Push(self.push(&call.checkout, call.replaces_own)?),
            Call::FindEnds(call) => {
                let on_remote = |branch| Located {
                    at: RemoteBranch { remote: REMOTE.into(), branch },
                    url: URL.into(),
                };
                Answer::FindEnds(Ends {
                    head: on_remote(call.checkout.workspace),
                    base: on_remote(TARGETS[0].into()),
                })
            }
            Call::FindLanding(call) => {
                let had = branches[&call.checkout.workspace].1 & commit_named(&call.head);
                let (commit, tree, base) = (name_of(had), Saved::clean(had).name(), name_of(0));
                let work = Snapshot {
                    head: Some(commit.clone()),
                    commit,
                    tree,
                    base,
                    replaces: Vec::new(),
                    is_empty: false,
                };
                Answer::FindLanding(Some((work, call.landed)))
            }
            other => unreachable!("no operation calls {}", other.name()),
        })
    }

    fn plan_sync(
        &mut self,
        PlanSync { checkout, fetched, when, .. }: PlanSync,
    ) -> Result<SyncPlan> {
        let now = self.git.tree(&checkout.path).state()?;
        let had = self.forge.branches.get(&checkout.workspace).map(|branch| branch.1);
        let theirs = fetched.remote_tip.as_deref().map_or(0, commit_named) & !had.unwrap_or(0);
        let main = if when == SyncWhen::OffTarget { 0 } else { self.git.targets[0] };
        let new = (theirs | main) & !now.head;
        if new == 0 {
            return Ok(SyncPlan::UpToDate);
        }
        self.git.refs.insert(refs::synced(&checkout.workspace, &now.name()), now);
        let before = BeforeSync {
            checkpoint: now.name(),
            base: checkout.base,
            had: had.map(name_of),
            remote_tip: fetched.remote_tip,
        };
        if self.dice.can_strike(Fault::Conflict) && !self.dice.one_in(4) {
            let error = Error::new(Code::MergeConflict, "injected");
            return Ok(SyncPlan::Conflict {
                before: Box::new(before),
                commit: name_of(new),
                name: String::new(),
                is_target: true,
                commits: 1,
                error,
            });
        }
        Ok(SyncPlan::Move(Box::new(SyncMove {
            before,
            from: (name_of(now.head), name_of(now.files)),
            to: (name_of(now.head | new), name_of(now.files | new)),
            base: Some(name_of((now.head | new) & self.git.targets[0])),
            has_merge_commit: false,
            from_target: 1,
            from_others: 0,
            follows_remote: theirs != 0,
            files: Vec::new(),
            landing: None,
        })))
    }

    fn push(&mut self, checkout: &Checkout, is_for_a_pull_request: bool) -> Result<Pushed> {
        let tip = self.git.tree(&checkout.path).branch.unwrap_or_default();
        let (theirs, had) =
            self.forge.branches.get(&checkout.workspace).copied().unwrap_or_default();
        if theirs & !tip != 0 && (!is_for_a_pull_request || theirs != had) {
            return Err(Error::new(Code::GitFailed, "someone else has pushed"));
        }
        for session in self.users_of(&checkout.workspace).filter(|_| is_for_a_pull_request) {
            let mut unfinished =
                session.edits.iter().filter(|it| session.store.turn(it.0).record.ended.is_none());
            let pushed = unfinished.find(|edit| tip & edit.1 != 0);
            check!(OnlyFinishedLands, pushed.is_none(), "{pushed:?} is pushed to a pull request");
        }
        self.forge.branches.insert(checkout.workspace.clone(), (tip, tip));
        let (remote, branch, message, left_out, refusal) = Default::default();
        Ok(Pushed {
            remote,
            branch,
            message,
            uncommitted: false,
            left_out,
            refusal,
            commit: name_of(tip),
        })
    }

    /// At rest.
    pub fn check_pull_requests(&mut self) {
        for (index, pull) in self.forge.pulls.iter().enumerate() {
            let Some(record) = self.workspace(&pull.branch).ok().map(|it| &it.repos[0]) else {
                continue;
            };
            let known = record
                .pull_request
                .as_ref()
                .zip(record.tracking.as_ref())
                .filter(|it| it.0.number == index as u64);
            let owner = known.and_then(|it| {
                self.users_of(&pull.branch).find(|user| user.header.id == it.1.session)
            });
            let owner = owner.filter(|owner| owner.is_current());
            let is_answered = known.zip(owner).is_some_and(|((view, _), owner)| {
                let is_idle = owner.store.open_turns().next().is_none() && !owner.store.is_held();
                view.watch.as_ref().is_some_and(|watch| watch.paused.is_none())
                    && is_idle
                    && owner.store.session.status(false, false) == SessionStatus::Completed
            });
            if let Some((view, _)) = known.filter(|_| owner.is_some()) {
                check!(
                    WorkStateIsTrue,
                    view.state == pull.state,
                    "{view:?} is {:?} on the forge",
                    pull.state
                );
            }
            let mut has_delivered = false;
            for (id, is_trusted) in &pull.comments {
                let turns = self.users_of(&pull.branch).flat_map(|user| &user.store.turns);
                let turns: Vec<_> =
                    turns.filter(|row| row.prompt.text().contains(&comment(id).text)).collect();
                let delivered = turns
                    .iter()
                    .filter(|row| row.record.delivered && row.record.retry_of.is_none())
                    .count();
                check!(FeedbackOnce, delivered <= 1, "{id} is delivered {delivered} times");
                let is_let_in = *is_trusted || self.forge.accepted.contains(id);
                check!(
                    FeedbackOnce,
                    is_let_in || turns.is_empty(),
                    "the stranger's {id} is delivered"
                );
                check!(
                    FeedbackOnce,
                    !(is_answered && *is_trusted && turns.is_empty()),
                    "{id} is never delivered"
                );
                has_delivered |= delivered > 0 && !is_trusted;
            }
            if has_delivered {
                self.seen.insert(("", "a stranger's comment is accepted"));
            }
        }
    }
}
