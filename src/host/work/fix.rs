//! Handing a merge that failed to the session's agent.

use super::worktree_of;
use crate::{
    host::Host,
    model::{Code, Error, EventKind, Merge, Merged, NewTurn, Result, Runtime, TurnStatus},
    workspace::{Target, Work, update_submodules},
};

impl Host {
    /// Gives the agent the failure as a turn, with the target merged into its worktree.
    pub(super) async fn fix(
        &self,
        how: &Merge,
        result: &mut Merged,
        failure: &Error,
    ) -> Result<()> {
        let (id, branch) = (&result.session, result.target.as_deref().unwrap_or_default());
        let (session, shut) = self.quiet(id).await?;
        // It would run the request, and the check's output in it, as commands.
        if session.agent == crate::config::builtin::SHELL
            || self.session(id).await?.runtime == Some(Runtime::Pty)
        {
            return Err(failure.clone().with_hint(
                "a shell or a terminal program cannot be asked for a fix; `hostler handoff` changes it",
            ));
        }
        let workspace = &session.workspace;
        let worktree = worktree_of(workspace, &self.shared.git(&workspace.path, Some(id)).await)?;
        let target = Target::find(&worktree.source, branch).await?;
        Work::read(&worktree.git(), worktree.repo, &workspace.private, Some(&target.tip))
            .await?
            .take_in(&target)
            .await?;
        // One that conflicts is left to the agent.
        let _ = update_submodules(&worktree.source, &workspace.path).await;
        let quoted: String = failure.message.lines().map(|line| format!("> {line}\n")).collect();
        let task = match failure.code {
            Code::MergeConflict => {
                "Resolve the conflicts, keeping the intent of both sides, and remove every conflict marker"
            }
            _ => "Fix the cause, without weakening the check",
        };
        let prompt = format!(
            "Make this work mergeable into `{branch}`\n\nThe merge failed:\n{quoted}\n\
             `{branch}` is now merged into your working tree. {task}. Do not abort the merge."
        );
        let turn = self.send(id, NewTurn::new(prompt)).await?;
        drop(shut);
        result.fixed = true;
        let mut events = self.follow(id, turn.after_seq);
        loop {
            let kinds: Vec<_> = events
                .next()
                .await?
                .into_iter()
                .filter(|event| event.turn == Some(turn.number))
                .map(|event| event.kind)
                .collect();
            for kind in kinds {
                match kind {
                    EventKind::TurnEnded { status: TurnStatus::Completed, .. } => return Ok(()),
                    EventKind::TurnEnded { error, .. } => {
                        return Err(
                            error.unwrap_or(Error::new(Code::Cancelled, "the fix was cancelled"))
                        );
                    }
                    EventKind::ApprovalRequested(_)
                        if !how.attended && !self.session(id).await?.pending.is_empty() =>
                    {
                        let hint = format!(
                            "`hostler approve {0}` answers it; then `hostler merge {0}` again",
                            result.name
                        );
                        return Err(Error::new(Code::NeedsPerson, "the fix waits for an approval")
                            .with_hint(hint));
                    }
                    _ => {}
                }
            }
        }
    }
}
