//! The merge queue. Only one step changes anything that the user has: moving the target.

use std::collections::HashMap;

use super::{
    at_work, check_present,
    scripts::{self, Script},
    update_repo, worktree_of,
};
use crate::{
    host::{Host, Lock, create::ID_BYTES, to_the_end},
    model::{
        Code, Environment, Error, EventKind, Merge, MergeStatus, Merged, RepoSettings, Result,
        SessionId, SessionStatus, Strategy, check_words, head, limits, record::Header,
    },
    os,
    workspace::{self, Landing, Target, Work, Worktree, refs},
};

/// How often a merge begins again because its target moved during the check.
const TRIES: usize = 3;

/// In a dry run, where the earlier sessions would have left each project's branches.
type Pretence = HashMap<(String, String), String>;

impl Host {
    /// Lands sessions one at a time, and ends at the first that cannot land. It returns a result
    /// for each, and fails only if it has done nothing.
    pub async fn merge(&self, how: Merge) -> Result<Vec<Merged>> {
        check(&how)?;
        let mut results = Vec::new();
        for id in &how.sessions {
            let Header { name, workspace, .. } = self.shared.store.header(id).await?;
            let worktree = worktree_of(&workspace, &self.shared.git(&workspace.path, None).await)?;
            scripts::settings(&self.shared, &worktree.repo.source)?;
            self.update_environment(id, how.environment.clone(), Environment::default());
            let (status, target) =
                (MergeStatus::Skipped, how.into.clone().or(worktree.repo.target.clone()));
            results.push(Merged {
                session: id.clone(),
                name,
                status,
                target,
                commit: None,
                fixed: false,
                error: None,
            });
        }
        let host = self.clone();
        to_the_end(async move {
            let mut pretence = Pretence::new();
            for result in &mut results {
                if let Err(error) = host.land_or_fix(&how, result, &mut pretence).await {
                    result.status = match error.code {
                        Code::MergeConflict => MergeStatus::Conflict,
                        Code::CheckFailed | Code::SetupFailed => MergeStatus::CheckFailed,
                        _ => MergeStatus::Failed,
                    };
                    (result.commit, result.error) = (None, Some(error));
                    break;
                }
            }
            host.release_dependants().await;
            Ok(results)
        })
        .await
    }

    async fn land_or_fix(
        &self,
        how: &Merge,
        result: &mut Merged,
        pretence: &mut Pretence,
    ) -> Result<()> {
        let is_fixable =
            |error: &Error| matches!(error.code, Code::MergeConflict | Code::CheckFailed);
        match self.land(how, result, pretence).await {
            Err(error) if is_fixable(&error) && how.fix => {
                self.fix(how, result, &error).await?;
                self.land(how, result, pretence).await
            }
            Err(error) if is_fixable(&error) => Err(error.with_hint(format!(
                "`hostler merge {} --fix` hands this to its agent",
                result.name
            ))),
            landed => landed,
        }
    }

    /// Keeps turns out of the workspace, and returns its record as it then is.
    pub(super) async fn quiet(&self, id: &SessionId) -> Result<(Header, impl Sized + use<>)> {
        let shut = self.shut_gate(&self.shared.store.header(id).await?.workspace.id).await;
        let session = self.shared.store.header(id).await?;
        check_present(&session.workspace)?;
        if let Some(busy) = at_work(&self.shared, &session.workspace).await?.first() {
            return Err(Error::new(
                Code::SessionActive,
                format!("`{}` has a turn in progress", busy.name),
            )
            .with_hint(format!("`hostler wait {}` waits for it", busy.name)));
        }
        // A turn may have ended just now.
        self.shared.gates.get(&session.workspace.id).checkpoints().await;
        Ok((session, shut))
    }

    async fn land(&self, how: &Merge, result: &mut Merged, pretence: &mut Pretence) -> Result<()> {
        let (shared, id) = (&self.shared, &result.session.clone());
        let project = shared.store.header(id).await?.placement.key;
        let _one_at_a_time = shared.hold(Lock::Merges(project.clone())).await;
        let (session, _shut) = self.quiet(id).await?;
        let workspace = &session.workspace;
        let worktree = worktree_of(workspace, &shared.git(&workspace.path, Some(id)).await)?;
        let settings = scripts::settings(shared, &worktree.repo.source)?;
        let no_target =
            Error::new(Code::InvalidState, "the session began on no branch, so it has no target");
        let branch = result.target.clone().ok_or(no_target.with_hint("name one with `--into`"))?;
        if worktree.repo.branch.as_ref() == Some(&branch) {
            return Err(Error::invalid(format!("`{branch}` is the session's own branch")));
        }
        for _ in 0..TRIES {
            let mut target = Target::find(&worktree.source, &branch).await?;
            let pretended = (project.clone(), branch.clone());
            target.tip = pretence.get(&pretended).cloned().unwrap_or(target.tip);
            let work =
                Work::read(&worktree.git(), worktree.repo, &workspace.private, Some(&target.tip))
                    .await?;
            let landing = Landing::of(work).await?;
            let message = self.message(how, &session, &landing).await?;
            result.commit = landing.result(&target, how.strategy, &message).await?;
            result.status = MergeStatus::UpToDate;
            if let Some(commit) = &result.commit {
                self.check_result(&session, &worktree, &settings, commit).await?;
                result.status =
                    if how.dry_run { MergeStatus::Mergeable } else { MergeStatus::Merged };
                if how.dry_run {
                    pretence.insert(pretended, commit.clone());
                } else if !target.advance(&worktree.source, commit).await? {
                    continue;
                }
            }
            if !how.dry_run {
                self.follow_target(
                    &session,
                    &worktree,
                    &landing,
                    &target,
                    result.commit.as_deref(),
                )
                .await;
            }
            return Ok(());
        }
        Err(Error::new(Code::Busy, format!("`{branch}` kept moving during the check")))
    }

    async fn message(&self, how: &Merge, session: &Header, landing: &Landing) -> Result<String> {
        if let Some(message) = &how.message {
            return Ok(message.clone());
        }
        let mut subjects = landing.subjects().await?;
        let title = self.session(&session.id).await?.title;
        let title = if title.is_empty() { &session.name } else { head(&title, 72) };
        subjects.retain(|subject| subject != Landing::UNCOMMITTED);
        Ok(match (how.strategy, subjects.as_slice()) {
            (Strategy::Merge, _) => format!("Merge session {}\n\n{title}", session.name),
            (_, []) => title.to_owned(),
            (_, [only]) => only.clone(),
            (_, [first, ..]) => format!("{first}\n\n* {}", subjects.join("\n* ")),
        })
    }

    /// Runs the repository's check on `commit`, in a worktree made for that.
    async fn check_result(
        &self,
        session: &Header,
        worktree: &Worktree<'_>,
        settings: &RepoSettings,
        commit: &str,
    ) -> Result<()> {
        let (shared, Some(check)) = (&self.shared, &settings.check) else { return Ok(()) };
        let scratch =
            worktree.plan_scratch(&shared.home.worktrees_dir(), os::random_hex(ID_BYTES)?, commit);
        // On record with no session, so that the next host removes it after a crash.
        shared.store.put_workspace(&scratch).await?;
        let checked = async {
            worktree_of(&scratch, &worktree.source)?.create().await?;
            workspace::furnish(&worktree.source, &scratch.path, &settings.copy).await?;
            if let Some(setup) = &settings.setup {
                scripts::run(shared, session, None, Script::Setup, setup, &scratch.path).await?;
            }
            scripts::run(shared, session, None, Script::Check, check, &scratch.path).await
        };
        let checked = checked.await;
        self.discard_if_unused(&worktree.source, &scratch).await;
        checked
    }

    /// The target has the work, so the session goes on from there. If this is cut short, the next
    /// merge finds nothing new and does it.
    async fn follow_target(
        &self,
        session: &Header,
        worktree: &Worktree<'_>,
        landing: &Landing,
        target: &Target,
        moved_to: Option<&str>,
    ) {
        let (shared, workspace) = (&self.shared, &session.workspace);
        let follow = async {
            // A merge into another branch leaves the work to be merged into its own target too.
            let is_elsewhere =
                worktree.repo.target.as_ref().is_some_and(|own| *own != target.branch);
            if is_elsewhere {
                return Ok(());
            }
            if landing.is_empty().await? {
                // It found nothing to change, and others need not wait for it any longer.
                let is_done = self.session(&session.id).await?.status == SessionStatus::Completed;
                return update_repo(shared, &workspace.id, |repo| repo.landed |= is_done).await;
            }
            let _exclusive = shared.hold(Lock::Files(workspace.id.clone())).await;
            let landed = moved_to.unwrap_or(&target.tip);
            worktree
                .source
                .keep(&refs::landed(&workspace.id, &landing.commit), &landing.commit)
                .await?;
            let caught_up =
                landing.catch_up(worktree.repo.branch.as_deref(), landed, &workspace.private).await;
            let base = if caught_up == Ok(true) { landed } else { &landing.commit };
            update_repo(shared, &workspace.id, |repo| {
                (repo.base_commit, repo.target, repo.landed) =
                    (Some(base.to_owned()), Some(target.branch.clone()), true);
            })
            .await?;
            if caught_up? {
                workspace::update_submodules(&worktree.source, &workspace.path).await?;
            }
            Ok(())
        };
        let followed: Result<()> = follow.await;
        if let Some(commit) = moved_to {
            let message = format!("merged into `{}` as {}", target.branch, head(commit, 10));
            shared.tell(&session.id, None, EventKind::notice("merged", message)).await;
        }
        if let Err(error) = followed {
            let message =
                format!("the worktree was not wholly moved on to `{}`: {error}", target.branch);
            shared.tell(&session.id, None, EventKind::notice("base_not_moved", message)).await;
        }
    }
}

fn check(how: &Merge) -> Result<()> {
    check_words([("target", &how.into)])?;
    how.environment.iter().try_for_each(Environment::check)?;
    match &how.message {
        _ if how.sessions.is_empty() || how.sessions.len() > limits::SESSIONS_NAMED => {
            Err(Error::invalid(format!("a merge takes 1 to {} sessions", limits::SESSIONS_NAMED)))
        }
        _ if how.fix && how.dry_run => {
            Err(Error::invalid("a dry run changes nothing, so it cannot fix"))
        }
        Some(message) if message.len() > limits::MESSAGE_BYTES => {
            Err(Error::too_large("the message", message.len(), limits::MESSAGE_BYTES))
        }
        Some(message) if message.trim().is_empty() || message.contains('\0') => {
            Err(Error::invalid("the message is empty, or has a NUL character"))
        }
        _ => Ok(()),
    }
}
