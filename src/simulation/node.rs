//! The node's calls, on the simulated repository. Each follows the local node where that matters to
//! an operation: what it refuses, what a repeat does, and what it can leave half done.

use std::path::PathBuf;

use super::{
    dice::Fault,
    git::{REPOSITORY, Saved, TARGETS, commit_named, name_of},
    places::NODE,
    world::World,
};
use crate::model::{
    CheckKey, Code, Error, Repo, Result, Workspace, WorkspaceState,
    node::{
        Answer, Archived, BuildMerge, Call, Candidate, Checkout, Copies, Followed, PlanRewind,
        Restored, SavedTurn, Seed, Snapshot, Start, Warning,
    },
    refs,
};

pub fn plan_worktree(id: String, base: u64) -> Workspace {
    let repo = Repo::new(
        REPOSITORY.into(),
        Some(id.clone()),
        Some(name_of(base)),
        Some(TARGETS[0].into()),
    );
    let path = PathBuf::from(format!("/worktrees/{id}"));
    Workspace::new(id, path, true, Some(repo))
}

fn invalid(why: &str) -> Error {
    Error::new(Code::InvalidState, why)
}

impl World {
    /// A call that `fails` does so before, in the middle of or after its effect.
    pub fn call_node(&mut self, call: Call, fails: Option<Error>) -> Result<Answer> {
        let answer = match (fails, &call) {
            (None, _) => self.serve(call),
            // Once the target has the commit, the node says so whatever else has gone wrong.
            (_, Call::AdvanceTarget(advance))
                if commit_named(&advance.to) & !*self.git.target(&advance.target) == 0 =>
            {
                self.serve(call)
            }
            // Deleting a directory is one rename, and one that is gone already is no error.
            (_, Call::RemoveWorktree(remove))
                if self.git.tree(&remove.checkout.path).files.is_none() =>
            {
                self.serve(call)
            }
            (Some(error), Call::RemoveWorktree(_)) => Err(error),
            (Some(error), Call::AdvanceTarget(_)) => {
                self.serve_half(&call);
                Err(error)
            }
            (Some(error), _) => {
                match self.dice.below(3) {
                    0 => drop(self.serve(call)),
                    1 => self.serve_half(&call),
                    _ => {}
                }
                Err(error)
            }
        };
        self.check_nothing_is_lost();
        answer
    }

    pub fn serve_half(&mut self, call: &Call) {
        let some = self.dice.bits();
        match call {
            Call::CreateWorktree(call) => self.make_half(&call.checkout),
            Call::RestoreWorktree(call) => self.make_half(&call.checkout),
            Call::AdvanceTarget(call) => _ = self.git.half_moved.insert(call.target.clone()),
            Call::ResetFiles(call) => {
                if let (Ok(to), Some(files)) =
                    (self.git.checkpoint(&call.to), &mut self.git.tree(&call.checkout.path).files)
                {
                    *files = (*files & some) | (to.files & !some);
                }
            }
            _ => {}
        }
    }

    fn make_half(&mut self, checkout: &Checkout) {
        let tree = self.git.tree(&checkout.path);
        (tree.files, tree.is_half_made) = (Some(0), true);
    }

    fn serve(&mut self, call: Call) -> Result<Answer> {
        let git = &mut self.git;
        Ok(match call {
            Call::ReadSettings(_) => Answer::ReadSettings(git.settings.clone()),
            Call::ResolveDirectory(call) => match git.find_tree(&call.path) {
                Some(tree) if tree.files.is_none() => {
                    return Err(invalid("the directory is missing"));
                }
                _ => Answer::ResolveDirectory(call.path),
            },
            Call::EndServices(_) => Answer::EndServices(()),
            Call::VerifyCheckout(call) => {
                Answer::VerifyCheckout(git.tree(&call.checkout.path).state().map(drop)?)
            }
            Call::PrepareCheckout(_) => Answer::PrepareCheckout(()),
            Call::WasRemovedAsMerged(call) => {
                let mark = refs::removed_as_merged(&call.checkout.workspace);
                Answer::WasRemovedAsMerged(git.refs.contains_key(&mark))
            }
            Call::CheckKeepable(_) => Answer::CheckKeepable(()),

            Call::FindForkPoint(call) => {
                let saved = match call.turn {
                    Some(turn) => git.checkpoint(&refs::after(&call.session, turn))?,
                    None => git.work(&call.checkout)?,
                };
                let (commit, target) =
                    (name_of(saved.head & git.targets[0]), Some(TARGETS[0].into()));
                Answer::FindForkPoint((
                    Start { project: REPOSITORY.into(), commit, target },
                    Seed::Checkpoint(saved.name()),
                ))
            }
            Call::PlanWorktree(call) => {
                Answer::PlanWorktree(plan_worktree(call.id, commit_named(&call.start.commit)))
            }
            Call::CreateWorktree(call) => {
                let saved = match &call.seed {
                    Seed::Checkpoint(name) => git.checkpoint(name)?,
                    _ => Saved::clean(commit_named(call.checkout.base.as_ref().unwrap())),
                };
                let tree = git.tree(&call.checkout.path);
                check!(WorktreesMatchRecords, tree.files.is_none(), "{tree:?} is made again");
                tree.put(saved);
                Answer::CreateWorktree(Copies::default())
            }
            Call::RemoveWorktree(call) => {
                git.tree(&call.checkout.path).files = None;
                Answer::RemoveWorktree(())
            }
            Call::RemoveBranch(call) => {
                let at = call.at.as_deref().map(commit_named);
                git.tree(&call.checkout.path).branch.take_if(|tip| Some(*tip) == at);
                Answer::RemoveBranch(())
            }

            Call::SaveBeforeTurn(call) => {
                if let Ok(saved) = git.tree(&call.checkout.path).state() {
                    git.refs.insert(refs::before(&call.session, call.turn), saved);
                }
                Answer::SaveBeforeTurn(())
            }
            Call::SaveAfterTurn(call) => {
                let now = git.tree(&call.checkout.path).state()?;
                let after = *git.refs.entry(refs::after(&call.session, call.turn)).or_insert(now);
                let before =
                    git.refs.get(&refs::before(&call.session, call.turn)).unwrap_or(&after);
                let files_changed = (before.files ^ after.files).count_ones() as usize;
                Answer::SaveAfterTurn(SavedTurn { files_changed, ..SavedTurn::default() })
            }
            Call::MeasureWork(call) => Answer::MeasureWork(git.measure(&call.checkout)?),
            Call::StampRefs(call) => {
                let branch = |checkout: &Checkout| {
                    git.find_tree(&checkout.path).and_then(|tree| tree.branch)
                };
                let stamp = |checkout| {
                    branch(checkout).map_or(0, |tip| (!tip).rotate_left(32)) ^ git.targets[0]
                };
                Answer::StampRefs(call.checkouts.iter().map(stamp).collect())
            }

            Call::BuildMerge(call) => Answer::BuildMerge(Box::new(self.build_merge(call)?)),
            Call::IdentifyWork(call) => Answer::IdentifyWork(git.work(&call.checkout)?.name()),
            Call::RunMergeHook(_) => Answer::RunMergeHook(false),
            Call::ListUncommitted(_) => Answer::ListUncommitted(Vec::new()),
            Call::RepairTarget(call) => {
                git.half_moved.remove(&call.target);
                Answer::RepairTarget(())
            }
            Call::AdvanceTarget(call) => {
                git.half_moved.remove(&call.target);
                let (from, to, tip) =
                    (commit_named(&call.from), commit_named(&call.to), git.target(&call.target));
                if call.is_cancelled && to & !*tip != 0 {
                    return Err(Error::new(Code::Cancelled, "it was cancelled"));
                } else if *tip == from {
                    *tip = to;
                }
                Answer::AdvanceTarget(to & !*tip == 0)
            }
            Call::FollowTarget(call) => {
                let (work, landed) = (git.checkpoint(&call.work.tree)?, commit_named(&call.landed));
                git.refs.insert(refs::landed(&call.checkout.workspace, &call.work.commit), work);
                let tree = git.tree(&call.checkout.path);
                let follows = [work, Saved::clean(landed)].contains(&tree.state()?);
                if follows {
                    tree.put(Saved::clean(landed));
                }
                Answer::FollowTarget(Followed {
                    base: if follows { call.landed } else { call.work.commit },
                    error: None,
                })
            }
            Call::MergeTargetIn(call) => {
                let tip =
                    call.commit.as_deref().map_or_else(|| *git.target(&call.target), commit_named);
                let tree = git.tree(&call.checkout.path);
                tree.put(Saved::clean(tree.state()?.files | tip));
                Answer::MergeTargetIn(())
            }
            Call::FastForward(call) => {
                let (tip, tree) = (git.targets[0], git.tree(&call.checkout.path));
                let now = tree.state()?;
                if now.head & !tip != 0 {
                    return Err(Error::new(Code::GitFailed, "it cannot be fast-forwarded"));
                }
                tree.put(Saved { files: now.files | tip, head: tip });
                Answer::FastForward(Some(Followed { base: name_of(tip), error: None }))
            }

            Call::PlanRewind(call) => Answer::PlanRewind(self.plan_rewind(&call)?.name()),
            Call::KeepFiles(call) => {
                let now = git.tree(&call.checkout.path).state()?;
                let name = if git.refs.contains_key(&call.name) {
                    format!("{}-{}", call.name, now.files)
                } else {
                    call.name
                };
                git.refs.insert(name, now);
                Answer::KeepFiles(())
            }
            Call::ResetFiles(call) => {
                let (to, tree) = (git.checkpoint(&call.to)?, git.tree(&call.checkout.path));
                tree.state()?;
                tree.put(to);
                Answer::ResetFiles(())
            }

            Call::FindUnmerged(call) => {
                let has_unmerged =
                    git.measure(&call.checkout).is_ok_and(|work| !work.paths.is_empty());
                Answer::FindUnmerged(has_unmerged.then(|| "unmerged work".into()))
            }
            Call::SaveWorktree(call) => {
                let mark = refs::removed_as_merged(&call.checkout.workspace);
                git.refs.remove(&mark);
                git.refs.extend(call.as_merged.then_some((mark, Saved::default())));
                Answer::SaveWorktree(Some(self.save_worktree(&call.checkout)))
            }
            Call::PlanRestore(call) => {
                let is_there = git.tree(&call.checkout.path).files.is_some();
                let must_make = call.checkout.state != WorkspaceState::Shelved || !is_there;
                if must_make {
                    git.checkpoint(&refs::shelved(&call.checkout.workspace))?;
                }
                Answer::PlanRestore(must_make)
            }
            Call::RestoreWorktree(call) => {
                let saved = git.checkpoint(&refs::shelved(&call.checkout.workspace))?;
                git.tree(&call.checkout.path).put(saved);
                Answer::RestoreWorktree(Restored {
                    branch: call.checkout.branch,
                    copies: Copies::default(),
                })
            }
            Call::DeleteRefs(call) => {
                let is_under = |name: &str, prefix: &String| {
                    name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('/'))
                };
                let kept_by_rewinds = |git: &super::git::Git| {
                    let kept = git.refs.iter().filter(|(name, _)| name.contains("/retracted/"));
                    kept.fold(0, |all, (_, saved)| all | saved.files)
                };
                let before = kept_by_rewinds(git);
                git.refs
                    .retain(|name, _| !call.prefixes.iter().any(|prefix| is_under(name, prefix)));
                // What a rewind took back goes with its ref, even if an old archive still has it.
                let retracted = git.trees.iter().fold(0, |all, tree| all | tree.retracted);
                let pruned = before & !kept_by_rewinds(git) & retracted;
                git.kept_edits &= git.reachable() & !pruned;
                Answer::DeleteRefs(())
            }
            other => return self.serve_places(other),
        })
    }

    fn build_merge(&mut self, call: BuildMerge) -> Result<Candidate> {
        let work = self.git.tree(&call.checkout.path).state()?;
        let owner = self.git.find_tree(&plan_worktree(call.target.clone(), 0).path);
        if call.target.starts_with('w') && owner.is_none_or(|owner| owner.branch.is_none()) {
            return Err(Error::new(Code::NotFound, "there is no such branch"));
        }
        let tip = call.onto.as_deref().map_or(*self.git.target(&call.target), commit_named);
        let merged = tip | work.files;
        let has_diverged = merged != tip && tip & !work.files != 0;
        if has_diverged && self.dice.can_strike(Fault::Conflict) && !self.dice.one_in(4) {
            return Err(Error::new(Code::MergeConflict, "injected"));
        }
        let is_empty = work.files == work.head & tip;
        Ok(Candidate {
            tip: name_of(tip),
            commit: (merged != tip).then(|| name_of(merged)),
            work: Snapshot {
                commit: name_of(work.files),
                tree: work.name(),
                head: Some(name_of(work.head)),
                base: name_of(work.head & tip),
                replaces: Vec::new(),
                is_empty,
            },
            settings: self.git.settings.clone(),
            changes_settings: false,
            key: CheckKey { tree: name_of(merged), settings: String::new() },
            target_warnings: Vec::new(),
            check_warnings: Vec::new(),
            commit_warnings: Vec::from_iter(
                self.dice.one_in(4).then(|| Warning::new("injected", String::new())),
            ),
            scratch: Checkout {
                node: self
                    .workspace(&call.checkout.workspace)?
                    .node
                    .clone()
                    .filter(|it| it == NODE),
                ..plan_worktree(call.scratch_id, merged).checkout()?
            },
            protection: Default::default(),
        })
    }

    fn plan_rewind(&mut self, call: &PlanRewind) -> Result<Saved> {
        let (checkout, session) = (&call.checkout, &call.session);
        let now = self.git.tree(&checkout.path).state()?;
        if call.neighbours.iter().any(|other| other.1 == checkout.path) {
            return Err(invalid("another session works in the same directory"));
        }
        let before = self
            .git
            .checkpoint(&refs::before(session, call.turns[0]))
            .map_err(|_| invalid("no checkpoint"))?;
        let last = refs::after(session, call.turns[call.turns.len() - 1]);
        if !checkout.is_worktree && self.git.checkpoint(&last)? != now {
            return Err(invalid("the files have been edited since"));
        }
        Ok(before)
    }

    fn save_worktree(&mut self, checkout: &Checkout) -> Archived {
        let (name, tree) = (refs::shelved(&checkout.workspace), self.git.tree(&checkout.path));
        let (on_disk, branch) = (tree.state(), tree.branch);
        let saved = match on_disk {
            Ok(saved) if checkout.state != WorkspaceState::Restoring => Some(saved),
            _ if checkout.is_archived() => self.git.refs.get(&name).copied(),
            _ => branch.map(Saved::clean),
        };
        let Some(saved) = saved else { return Archived::default() };
        self.git.refs.insert(name.clone(), saved);
        Archived { kept: Some(name), head: Some(name_of(saved.head)), ignored: Vec::new() }
    }

    /// Commits what the turn left, unless HEAD has moved since.
    pub fn commit_turn(
        &mut self,
        at: usize,
        checkout: &Checkout,
        turn: u32,
    ) -> Result<Option<String>> {
        let after = self.git.checkpoint(&refs::after(&self.sessions[at].header.id, turn))?;
        let tree = self.git.tree(&checkout.path);
        let commits = tree.state()?.head == after.head && after.files != after.head;
        if commits {
            tree.branch = Some(after.files);
        }
        Ok(commits.then(|| name_of(after.files)))
    }

    /// An agent that has a turn makes up to one edit in it.
    pub fn edit_files(&mut self, at: usize, turn: u32) {
        if !self.is_with_files(at) {
            return;
        }
        let session = &mut self.sessions[at];
        let has_edited = session.edits.last().is_some_and(|edit| edit.0 == turn);
        if session.header.workspace.repos.is_empty() || has_edited || self.dice.one_in(4) {
            return;
        }
        let (edit, tree) = (self.git.new_edit(), self.git.tree(&session.header.workspace.path));
        (tree.files, tree.standing) = (tree.files.map(|files| files | edit), tree.standing | edit);
        self.git.kept_edits |= edit;
        session.edits.push((turn, edit));
        self.trace(format_args!("turn {turn} of s{at} makes edit {edit}"));
    }
}
