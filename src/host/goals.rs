//! Checking a goal before it starts, taking one up again, and a reviewer's verdict.

use std::path::Path;

use super::{Host, Scope, budgets::unused};
use crate::{
    control::operations::{Draft, Origin, Site, no_check},
    lifecycle::Request,
    model::{
        Budget, BudgetUse, Code, Error, Goal, GoalStatus, NewGoal, NewSession, Result, ResumeGoal,
        SessionId, Then, Verdict, Workspace, check_rounds,
        node::{Checkout, DescribeProject, IsRemoteBranch, ListRemotes, ReadSettings},
        record::{GoalRecord, Header},
    },
};

impl Host {
    /// Returns the session's goal once it has ended, and whatever it was to land has.
    pub async fn wait_for_goal(&self, id: &SessionId) -> Result<Goal> {
        let mut changes = self.changes();
        loop {
            match self.session(id).await?.goal {
                None => return Err(Error::new(Code::InvalidState, "the session has no goal")),
                Some(goal) if goal.status != GoalStatus::Running => return Ok(goal),
                Some(_) => while !changes.next().await?.contains(id) {},
            }
        }
    }

    /// Takes up a goal that is exhausted, stuck or cancelled, or changes a running one's rounds.
    pub async fn resume_goal(&self, id: &SessionId, how: ResumeGoal) -> Result<()> {
        check_rounds(how.max_rounds)?;
        self.check_can_pursue(&self.shared.store.header(id).await?.agent).await?;
        self.request(id, Request::ResumeGoal { max_rounds: how.max_rounds }).await.map(drop)
    }

    /// Gives the verdict of the reviewer whose run has `scope`. A later one replaces it.
    pub async fn submit_review(&self, scope: &Scope, verdict: Verdict) -> Result<()> {
        verdict.check()?;
        self.shared.request(&scope.session, Request::Verdict(verdict)).await.map(drop)
    }

    /// Fails unless the session that exists could pursue `goal`.
    pub(super) async fn check_goal_fits(
        &self,
        id: &SessionId,
        goal: &NewGoal,
        budget: Budget,
    ) -> Result<NewGoal> {
        let header = self.shared.store.header(id).await?;
        let checkout = self.worktree_for_goal(&header.workspace, header.parent.as_ref()).await?;
        self.check_goal(
            goal,
            (&header.agent, header.workspace.node.is_none()),
            (&checkout.repository, checkout.target),
            (Some(id), unused(id, &header.name, budget)),
        )
        .await
    }

    /// A round's prompt quotes the output of a check, which a shell would run.
    pub(super) async fn check_can_pursue(&self, agent: &str) -> Result<()> {
        if !self.shared.preparer.runs_prompts(agent, &self.environment().await).await? {
            return Ok(());
        }
        let message =
            format!("`{agent}` is a shell or a terminal program, so it cannot have a goal");
        Err(Error::invalid(message))
    }

    /// Fails if the merge or the pull request would be refused, so that this is known before the work.
    pub(super) async fn check_can_land(
        &self,
        then: Option<Then>,
        project: &Path,
        target: Option<&str>,
    ) -> Result<()> {
        let (Some(then), Some(target)) = (then, target) else { return Ok(()) };
        let project = project.to_owned();
        if then == Then::Merge {
            let is_remote = IsRemoteBranch { project, target: target.to_owned() };
            if !self.call(is_remote).await? {
                return Ok(());
            }
            let message = format!("`{target}` is a remote's branch, so a merge would push to it");
            let hint = "`--then pr` goes through a pull request";
            return Err(Error::new(Code::InvalidState, message).with_hint(hint));
        }
        let remotes = self.call(ListRemotes { project }).await?;
        match self.find_forge(&remotes, None).await {
            Err(error) if !error.retryable => Err(error.context("no pull request could be opened")),
            _ => Ok(()),
        }
    }

    /// A check waits for every turn in its workspace, and a parent's turn may be waiting for the goal.
    async fn worktree_for_goal(
        &self,
        workspace: &Workspace,
        parent: Option<&SessionId>,
    ) -> Result<Checkout> {
        let is_parents = match parent {
            Some(parent) => self.shared.store.header(parent).await?.workspace.id == workspace.id,
            None => false,
        };
        workspace.own_worktree().ok().filter(|_| !is_parents).ok_or_else(|| {
            Error::invalid(
                "a goal is checked on a merged result, so it needs a worktree of its own",
            )
        })
    }

    /// Returns the goal with its reviewer's own name. The reviewer will be held to the budgets
    /// over the session `under`, and to the `new` one.
    async fn check_goal(
        &self,
        goal: &NewGoal,
        (agent, is_here): (&str, bool),
        (project, target): (&Path, Option<String>),
        (under, new): (Option<&SessionId>, Option<BudgetUse>),
    ) -> Result<NewGoal> {
        self.check_can_pursue(agent).await?;
        if target.is_none() {
            let message =
                "the session begins on no branch, so its goal has no target to be checked on";
            return Err(Error::invalid(message).with_hint("name one with `--target`"));
        }
        self.call(ReadSettings { project: project.to_owned() }).await?;
        self.check_can_land(goal.then, project, target.as_deref()).await?;
        let settings =
            self.call(DescribeProject { dir: project.to_owned(), target }).await?.settings;
        if goal.uses_check() && settings.is_none_or(|settings| settings.check.is_none()) {
            return Err(no_check().and_hint("or give `--until COMMAND`"));
        }
        let Some(asked) = &goal.review_by else { return Ok(goal.clone()) };
        let (preparer, env) = (&self.shared.preparer, self.environment().await);
        let reviewer = self.choose_agent(Some(asked), &env, is_here).await?;
        if preparer.never_asks(&reviewer, &env).await? {
            let message =
                format!("`{reviewer}` acts without asking, so it cannot be held to reading");
            return Err(Error::invalid(message).with_hint("name another agent as the reviewer"));
        }
        self.allowance_under(under, &reviewer, new).await?.check_measurable()?;
        Ok(NewGoal { review_by: Some(reviewer), ..goal.clone() })
    }

    /// Gives a draft its goal and its budget, unless it could not be held to them.
    pub(super) async fn add_bounds(&self, draft: &mut Draft, new: &NewSession) -> Result<()> {
        let Header { id, name, agent, parent, workspace, .. } = draft.record.header.clone();
        let own = unused(&id, &name, new.budget);
        let allowance = self.allowance_under(parent.as_ref(), &agent, own.clone()).await?;
        allowance.check_measurable()?;
        if let Some(above) = allowance.budgets.iter().find(|above| {
            parent.is_some() && above.session.is_some() && new.budget.exceeds(&above.budget)
        }) {
            let message =
                format!("a child's budget is within its parent's, which is {}", above.budget);
            return Err(Error::new(Code::Forbidden, message));
        }
        draft.record.snapshot.session.budget = new.budget;
        let Some(goal) = &new.goal else { return Ok(()) };
        let (project, target) = match &draft.site {
            Site::Worktree { origin: Origin::Start(start, _), .. } => {
                (start.project.clone(), start.target.clone())
            }
            Site::Worktree { origin: Origin::Fork { checkout, .. }, .. } => {
                (checkout.repository.clone(), checkout.target.clone().or(checkout.branch.clone()))
            }
            Site::Shared | Site::InPlace => {
                let checkout = self.worktree_for_goal(&workspace, parent.as_ref()).await?;
                (checkout.repository, checkout.target)
            }
        };
        let goal = self
            .check_goal(
                goal,
                (&agent, workspace.node.is_none()),
                (&project, target),
                (parent.as_ref(), own),
            )
            .await?;
        draft.record.snapshot.session.goal = Some(Box::new(GoalRecord::new(&goal, 1)));
        Ok(())
    }
}
