//! One other node, with a pod for each place, behind a link that is cut, slow or half open.
//!
//! A workspace's tree stands for its files wherever they are. When it loses its pod, the tree goes
//! back to what was last fetched from there.

use std::{path::PathBuf, time::Duration};

use super::{
    daemon::Job,
    dice::Fault,
    git::Saved,
    keeper::{Keeper, Phase},
    world::{SimSession, World},
};
use crate::{
    control::{Command, Execution, Input, PlaceFacts, Reply, operations::Move},
    lifecycle::Effect,
    model::{
        Code, Error, LOCAL_NODE, Place, Result, Time, Workspace,
        node::{Answer, Call, Checkout, Filled},
        report::Report,
    },
};

pub const NODE: &str = "far";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Link {
    #[default]
    Up,
    /// Nothing comes back, but the host has not noticed, and what it sends may still arrive.
    HalfOpen,
    Cut,
}

#[derive(Debug, Default)]
pub struct Pod {
    id: String,
    /// None for a check's.
    workspace: Option<String>,
    /// The tree of a check.
    scratch: Option<PathBuf>,
    made_at: Time,
    /// The files as they were last fetched; none until it has any.
    mirror: Option<Saved>,
    is_lost: bool,
    /// A person has said that what only it has may be dropped.
    is_given_up: bool,
}

#[derive(Default)]
pub struct Far {
    pub is_used: bool,
    pub link: Link,
    pub has_been_given_up: bool,
    idle_after: Option<Duration>,
    /// Those that have been asked for and not deleted, which is what the host's ledger has.
    pods: Vec<Pod>,
}

impl Far {
    pub fn new(is_used: bool, releases_idle: bool) -> Self {
        Self {
            is_used,
            idle_after: releases_idle.then_some(Duration::from_secs(3)),
            ..Self::default()
        }
    }

    fn pod(&mut self, id: &str) -> Option<&mut Pod> {
        self.pods.iter_mut().find(|pod| pod.id == id)
    }

    pub fn cuts_off(&self, keeper: &Keeper) -> bool {
        keeper.place.is_some() && self.link != Link::Up
    }

    /// Fails unless something can be asked of the place.
    pub fn reach(&mut self, place: Option<&str>) -> Result<()> {
        match place {
            Some(_) if self.link != Link::Up => Err(unreachable()),
            Some(id) if self.pod(id).is_none_or(|pod| pod.is_lost) => Err(lost()),
            _ => Ok(()),
        }
    }
}

fn unreachable() -> Error {
    Error::new(Code::NodeUnreachable, "injected")
}

fn lost() -> Error {
    Error::new(Code::NodeLost, "injected")
}

/// What a command about a workspace on a node needs of that.
#[derive(PartialEq)]
enum Need {
    Nothing,
    /// It goes to the place if there is one, and otherwise to the mirror.
    Latest,
    Place,
}

fn need_of(command: &Command) -> Need {
    use Call::*;
    match command {
        Command::RunScript { checkout, .. } if checkout.workspace.starts_with('w') => Need::Place,
        Command::CommitTurn { .. } => Need::Place,
        Command::Push(_) => Need::Latest,
        Command::Node(call) => match **call {
            SaveBeforeTurn(_) | SaveAfterTurn(_) | PrepareCheckout(_) | MergeTargetIn(_)
            | FastForward(_) | PlanRewind(_) | KeepFiles(_) | ResetFiles(_) | PlanSync(_)
            | ApplySync(_) | UndoSync(_) | CommitDescribed(_) | FindPlace(_) => Need::Place,
            BuildMerge(_) | SaveWorktree(_) | FollowTarget(_) | IdentifyWork(_)
            | FindUnmerged(_) | CheckKeepable(_) | VerifyCheckout(_) | MirrorWork(_)
            | EndServices(_) | ListServices(_) | ReadConventions(_) => Need::Latest,
            _ => Need::Nothing,
        },
        _ => Need::Nothing,
    }
}

/// The check's place, if the command is about a check's worktree on the node.
fn check_of(command: &Command) -> Option<(String, &Checkout)> {
    let checkout = match command {
        Command::RunScript { checkout, .. } => checkout,
        Command::Node(call) => match &**call {
            Call::CreateWorktree(call) => &call.checkout,
            Call::RemoveWorktree(call) => &call.checkout,
            _ => return None,
        },
        _ => return None,
    };
    let is_check = checkout.node.as_deref() == Some(NODE) && !checkout.workspace.starts_with('w');
    is_check.then(|| (Place::for_check(NODE, &checkout.name()).id, checkout))
}

impl World {
    fn record_of(&self, execution: &Execution) -> Option<&Workspace> {
        self.workspace(&execution.subject.as_ref()?.workspace).ok()
    }

    /// Lets the node have its say in a command. An error ends the command, and an `Ok` has the one
    /// that it ends with after it has perhaps been carried out.
    pub fn cross_link(&mut self, execution: &Execution) -> Result<Option<Error>> {
        let record = self.record_of(execution).cloned();
        let mut need = need_of(&execution.command);
        let place = if let Some((id, checkout)) = check_of(&execution.command) {
            let call =
                if let Command::Node(call) = &execution.command { Some(&**call) } else { None };
            if matches!(call, Some(Call::RemoveWorktree(_))) {
                let destroyed = self.destroy(&id).inspect_err(|_| self.tend());
                return destroyed.map(|()| None);
            } else if record.is_none_or(|record| record.node_name() != NODE) {
                return Err(lost());
            } else if call.is_some() {
                self.start_pod(Pod {
                    id: id.clone(),
                    scratch: Some(checkout.path.clone()),
                    ..Pod::default()
                })?;
                self.git.tree(&checkout.path).files = None;
            }
            need = Need::Place;
            Some(id)
        } else {
            let Some(record) = record.filter(|record| record.node.is_some()) else {
                return Ok(None);
            };
            record.ready_place().map(|place| place.id.clone())
        };
        let reached = if place.is_some() { self.far.reach(place.as_deref()) } else { Err(lost()) };
        match reached {
            _ if need == Need::Nothing => Ok(None),
            Err(error) if error.code == Code::NodeLost && need == Need::Latest => Ok(None),
            Err(error) => {
                let pod = place.and_then(|id| self.far.pod(&id));
                let is_there = pod.is_some_and(|pod| {
                    pod.is_given_up |= execution.step == "trying its node";
                    !pod.is_lost
                });
                if is_there && self.far.link == Link::HalfOpen {
                    self.seen.insert(("", "a command is sent over a half-open link"));
                    return Ok(Some(error));
                }
                Err(error)
            }
            Ok(()) => Ok(None),
        }
    }

    /// The workspace whose files the command would fetch, if it succeeds.
    pub fn fetches_from(&self, execution: &Execution) -> Option<String> {
        let is_own =
            need_of(&execution.command) != Need::Nothing && check_of(&execution.command).is_none();
        self.record_of(execution).filter(|_| is_own).map(|record| record.id.clone())
    }

    pub fn fetch_mirror(&mut self, workspace: &str) {
        let Ok(Workspace { path, place: Some(place), .. }) = self.workspace(workspace).cloned()
        else {
            return;
        };
        let files = self.git.tree(&path).state().ok();
        if let Some(pod) = self.far.pod(&place.id).filter(|pod| !pod.is_lost && place.is_ready()) {
            pod.mirror = files;
        }
    }

    fn tend(&mut self) {
        let changed = Input::PlacesChanged { node: NODE.into(), searches: self.dice.one_in(2) };
        self.daemon.jobs.push(Job::Control(changed));
    }

    pub fn recover_places(&mut self) {
        if !self.far.pods.is_empty() {
            self.tend();
        }
    }

    fn start_pod(&mut self, pod: Pod) -> Result<()> {
        let id = pod.id.clone();
        if self.far.pod(&id).is_none() {
            self.far.pods.push(Pod { made_at: self.now, ..pod });
        }
        self.tend();
        self.far.reach(Some(&id))?;
        self.dice.fail_if(Fault::PendingPod, Code::NodeStarting)
    }

    fn has_open_run_in(&self, id: &str) -> bool {
        let is_there = |session: &SimSession| {
            let keeper = session.store.open_run().and_then(|run| run.identity.as_u64());
            keeper.is_some_and(|it| session.keepers[it as usize].place.as_deref() == Some(id))
        };
        self.sessions.iter().any(is_there)
    }

    fn owner_of(&self, id: &str) -> Option<&Workspace> {
        self.workspaces.iter().find(|it| it.place.as_ref().is_some_and(|place| place.id == id))
    }

    fn destroy(&mut self, id: &str) -> Result<()> {
        if self.far.link != Link::Up {
            return Err(unreachable());
        }
        check!(
            PlacesMatchRecords,
            self.owner_of(id).is_none(),
            "{id} is deleted, and is on record"
        );
        self.end_keepers_in(id);
        for pod in self.far.pods.extract_if(.., |pod| pod.id == id) {
            pod.scratch.inspect(|path| self.git.tree(path).files = None);
        }
        Ok(())
    }

    fn end_keepers_in(&mut self, id: &str) {
        let keepers = self.sessions.iter_mut().flat_map(|session| &mut session.keepers);
        for keeper in keepers.filter(|keeper| keeper.place.as_deref() == Some(id)) {
            let was_ready = keeper.phase == Phase::Ready;
            keeper.begin_closing(if was_ready { Code::Interrupted } else { Code::NodeLost });
            keeper.end();
        }
    }

    pub fn serve_places(&mut self, call: Call) -> Result<Answer> {
        Ok(match call {
            Call::StartPlace(call) => {
                let workspace = Some(self.owner_of(&call.place.id).ok_or_else(lost)?.id.clone());
                if call.place.node == NODE {
                    self.start_pod(Pod { id: call.place.id, workspace, ..Pod::default() })?;
                }
                Answer::StartPlace("uid".into())
            }
            Call::FillPlace(call) => {
                let (id, path) = (&call.place.id, call.checkout.path);
                self.owner_of(id).ok_or_else(lost)?;
                self.far.reach(Some(id.as_str()).filter(|_| call.place.node == NODE))?;
                let files = self.git.tree(&path).state().ok();
                self.far.pod(id).into_iter().for_each(|pod| pod.mirror = files);
                Answer::FillPlace(Filled { path, ..Filled::default() })
            }
            Call::DestroyPlace(call) => {
                let id = &call.place.id;
                let is_unproven =
                    self.has_open_run_in(id) && self.far.pod(id).is_some_and(|it| !it.is_given_up);
                check!(
                    PlacesMatchRecords,
                    !is_unproven,
                    "{id} is deleted before its run's end is proven"
                );
                Answer::DestroyPlace(self.destroy(id)?)
            }
            Call::ListPlaces(_) if self.far.link != Link::Up => return Err(unreachable()),
            Call::ListPlaces(_) => Answer::ListPlaces(Vec::new()),
            Call::FindPlace(_) => Answer::FindPlace(()),
            Call::MirrorWork(_) => Answer::MirrorWork(Vec::new()),
            Call::DropWorktree(_) => Answer::DropWorktree(()),
            Call::ListServices(_) => Answer::ListServices(Vec::new()),
            other => return self.serve_remotes(other),
        })
    }

    pub fn survey_places(&self) -> Reply {
        let describe = |pod: &Pod| {
            let place = Place::new(NODE, pod.id.clone());
            let users: Vec<_> = pod.workspace.iter().flat_map(|id| self.users_of(id)).collect();
            let user = users.iter().min_by_key(|user| user.store.archived_at);
            let user = user.filter(|_| self.owner_of(&pod.id).is_some()).map(|user| user.subject());
            let is_checking = |id: &str| self.daemon.coordinator.is_running(&id.to_owned().into());
            let is_at_work = |it: &&SimSession| {
                it.store.open_turns().next().is_some()
                    || it.store.open_run().is_some()
                    || it.store.session.unsaved.is_some()
            };
            let is_busy = place.operation().is_some_and(is_checking)
                || self.has_open_run_in(&pod.id)
                || users.iter().any(|user| user.store.session.is_launching_in(&pod.id))
                || (user.is_some() && users.iter().any(is_at_work));
            PlaceFacts { place, user, is_busy, used_at: pod.made_at, has_services: false }
        };
        Reply::Places(self.far.pods.iter().map(describe).collect(), self.far.idle_after)
    }

    /// The workspace's record has changed, and was `before`.
    pub fn follow_record(&mut self, before: &Workspace) {
        let now = self.workspace(&before.id).ok().and_then(|now| now.place.as_ref());
        let Some(left) = before.place.as_ref().filter(|it| now.is_none_or(|now| now.id != it.id))
        else {
            return;
        };
        if left.node != LOCAL_NODE {
            self.tend();
        }
        let Some(pod) = self.far.pod(&left.id).filter(|pod| !pod.is_lost && left.is_ready()) else {
            return;
        };
        let (mirror, may_drop) = (pod.mirror, pod.is_given_up);
        let dropped = self.fall_back(&before.path, mirror);
        check!(
            NoWorkLost,
            dropped == 0 || may_drop,
            "{} leaves {dropped} behind in {left:?}",
            before.id
        );
    }

    /// Returns the edits that only the pod had.
    fn fall_back(&mut self, path: &std::path::Path, mirror: Option<Saved>) -> u64 {
        let tree = self.git.tree(path);
        let (Ok(now), Some(mirror)) = (tree.state(), mirror) else { return 0 };
        let dropped = now.files & !mirror.files & tree.standing;
        tree.put(mirror);
        tree.standing &= !dropped;
        self.git.kept_edits &= !dropped;
        self.audit.has_failed_to_measure |= now != mirror;
        dropped
    }

    /// Whether the keeper is where its session's files are now.
    pub fn is_with_files(&self, at: usize) -> bool {
        let session = &self.sessions[at];
        let place = session.keepers.last().and_then(|keeper| keeper.place.as_ref());
        let record = self.workspace(&session.header.workspace.id).ok();
        place == record.and_then(Workspace::ready_place).map(|place| &place.id)
    }

    pub fn disturb_node(&mut self) {
        if self.dice.strikes(Fault::Link) || (self.far.link != Link::Up && self.dice.one_in(3)) {
            self.far.link = match self.far.link {
                Link::Up => Link::HalfOpen,
                Link::HalfOpen if !self.dice.one_in(4) => Link::Cut,
                _ => Link::Up,
            };
            self.trace(format_args!("the link is {:?}", self.far.link));
        }
        if self.far.pods.is_empty() || !self.dice.strikes(Fault::LostPod) {
            return;
        }
        let index = self.dice.index(self.far.pods.len());
        let pod = &mut self.far.pods[index];
        let (id, mirror, was_lost) =
            (pod.id.clone(), pod.mirror, std::mem::replace(&mut pod.is_lost, true));
        self.trace(format_args!("pod {id} is lost"));
        self.end_keepers_in(&id);
        let owner = self.owner_of(&id).filter(|it| !was_lost && it.ready_place().is_some());
        if owner.map(|it| it.path.clone()).is_some_and(|path| self.fall_back(&path, mirror) != 0) {
            self.seen.insert(("", "a lost pod takes a turn's edit with it"));
        }
    }

    /// Whether the job has to wait for the link.
    pub fn is_stalled(&mut self, index: usize) -> bool {
        let Job::Perform(at, Effect::HandOff { .. }) = self.daemon.jobs[index] else {
            return false;
        };
        let session = &self.sessions[at];
        let keeper = session.handle().filter(|it| !it.unwinding).and_then(|it| it.keeper);
        keeper.is_some_and(|keeper| self.far.cuts_off(&session.keepers[keeper]))
    }

    /// What the driver has to say of the link, if anything.
    pub fn news_of_link(&self, at: usize) -> Option<Report> {
        let session = &self.sessions[at];
        let handle =
            session.handle().filter(|it| !it.awaits_acknowledgement && it.cursor.is_some())?;
        session.keepers[handle.keeper?].place.as_ref()?;
        match (self.far.link, handle.has_told_of_cut) {
            (Link::Cut, false) => Some(Report::Unreachable(String::new())),
            (Link::Up, true) => Some(Report::Reachable),
            _ => None,
        }
    }

    pub fn can_hear(&mut self, at: usize) -> bool {
        let session = &self.sessions[at];
        let keeper = session.handle().and_then(|it| it.keeper).map(|it| &session.keepers[it]);
        match keeper.filter(|keeper| keeper.place.is_some()) {
            _ if self.news_of_link(at).is_some() => true,
            Some(_) if self.far.link != Link::Up => false,
            Some(_) if self.dice.can_strike(Fault::SlowLink) && !self.dice.one_in(8) => false,
            _ => self.sessions[at].can_emit(),
        }
    }

    pub fn move_workspace(&mut self, at: usize) {
        let session = &self.sessions[at];
        if !self.far.is_used || !session.can_load() {
            return;
        }
        let gives_up = self.dice.one_in(if self.far.link == Link::Up { 4 } else { 1 });
        let to = self.dice.pick(&[Some(NODE), Some(LOCAL_NODE), (!gives_up).then_some(NODE)]);
        self.far.has_been_given_up |= gives_up;
        self.start(Move::new(session.subject(), to.map(str::to_owned), gives_up).into());
    }

    /// Those that would be there for good.
    fn spare_pods(&self) -> impl Iterator<Item = &Pod> {
        let Reply::Places(facts, idle_after) = self.survey_places() else { unreachable!() };
        let is_spare =
            move |it: &PlaceFacts| !it.is_busy && (it.user.is_none() || idle_after.is_some());
        self.far.pods.iter().zip(facts).filter(move |(_, facts)| is_spare(facts)).map(|it| it.0)
    }

    /// Lets time pass while a pod is still to be deleted.
    pub fn await_tending(&mut self) -> bool {
        self.spare_pods().next().is_some() && self.await_look()
    }

    pub fn check_places(&self) {
        let left = self.spare_pods().next();
        check!(PlacesMatchRecords, left.is_none(), "{left:?} is left");
    }
}
