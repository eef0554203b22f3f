//! The rules for a run: it can make no session do more than it could do itself.

use super::{
    Base, ChildRequest, Directory, Facts, Location, Powers, Run, Scope, Subject, TurnRequest,
    action::Runs, forbidden, require,
};
use crate::model::{
    ApprovalPolicy::{self, All, Ask, Deny, Edits},
    LOCAL_NODE, Result, SANDBOX_NODE, SessionId, limits, word,
};

pub(super) fn authorize(
    scope: &Scope,
    rule: Runs,
    subject: Subject<'_>,
    facts: &Facts,
) -> Result<()> {
    let run = || known(facts.run);
    let powers = || known(facts.subject);
    // Prompting its own agent gives a run nothing that it does not have.
    let own_or = |id: &SessionId, powers: Powers| Powers {
        never_asks: powers.never_asks && *id != scope.session,
        ..powers
    };
    match (rule, subject) {
        (Runs::Always, _) => Ok(()),
        (Runs::InScope, Subject::Session(id)) => check_scope(id, facts),
        (Runs::OwnWorkspace, Subject::Session(id)) => check_workspace(scope, id, facts),
        (Runs::Command, Subject::Session(id)) => {
            check_workspace(scope, id, facts)?;
            run()?.check_command("start a service")
        }
        (Runs::Drive, Subject::Session(id)) => {
            check_scope(id, facts)?;
            run()?.check_subset(own_or(id, powers()?), None)
        }
        (Runs::Turn, Subject::Turn(id, turn)) => {
            check_scope(id, facts)?;
            check_stays_on_node(scope, [("variables", !turn.env.0.is_empty())])?;
            check_turn(run()?, turn, own_or(id, powers()?))
        }
        (Runs::HandOff, Subject::Agent(id, _)) => {
            check_scope(id, facts)?;
            run()?.check_subset(powers()?, None)
        }
        (Runs::Configure, Subject::Session(id)) => {
            check_scope(id, facts)?;
            run()?.check_settings([("a context or an overlay", true)])
        }
        (Runs::Child, Subject::Child(child)) => check_child(scope, run()?, child, facts),
        _ => Err(forbidden("a run's credential may not do this")),
    }
}

fn known<T>(fact: Option<T>) -> Result<T> {
    fact.ok_or_else(|| forbidden("too little is known about the request to allow it"))
}

fn check_scope(id: &SessionId, facts: &Facts) -> Result<()> {
    require(facts.in_scope.contains(id), "the session is outside this credential's scope")
}

fn check_workspace(scope: &Scope, id: &SessionId, facts: &Facts) -> Result<()> {
    check_scope(id, facts)?;
    require(
        facts.workspace.as_ref() == Some(&scope.workspace),
        "a run's credential reaches the services of its own workspace only",
    )
}

fn check_turn(run: Run, turn: &TurnRequest, session: Powers) -> Result<()> {
    // No `..`: a new field needs a decision.
    let TurnRequest {
        approve,
        mode,
        settings,
        add_dirs,
        env,
        overlay,
        instructions,
        prompt: _,
        key: _,
        model: _,
        timeout: _,
        interrupt: _,
        steer: _,
        fresh: _,
        goal,
        budget,
    } = turn;
    // Either would replace one that a person may have set.
    require(
        goal.is_none() && budget.is_empty(),
        "a run may give a goal or a budget only to a new child",
    )?;
    run.check_settings([
        ("a mode", mode.is_some()),
        ("`settings`", !settings.is_empty()),
        ("`add_dirs`", !add_dirs.is_empty()),
        // They would replace the user's.
        ("`instructions`", instructions.is_some()),
        ("variables", !env.0.is_empty()),
        ("an overlay", overlay.is_some()),
    ])?;
    run.check_subset(session, *approve)
}

/// Git and `ssh` run at home with a session's variables, and on the user's branches. Whatever its
/// policy, a run on another node gets no say in either.
fn check_stays_on_node<const N: usize>(scope: &Scope, settings: [(&str, bool); N]) -> Result<()> {
    match settings.iter().find(|(_, is_set)| *is_set && scope.node.is_some()) {
        Some((what, _)) => Err(forbidden(format!("a run on another node may not set {what}"))),
        None => Ok(()),
    }
}

fn check_child(scope: &Scope, run: Run, child: &ChildRequest, facts: &Facts) -> Result<()> {
    // No `..`: a new field needs a decision.
    let ChildRequest {
        approve,
        mode,
        settings,
        add_dirs,
        env,
        context,
        overlay,
        base,
        uses_remote,
        node,
        sandbox,
        allow_hosts,
        branch,
        dir,
        auto_commit,
        goal,
        // The child counts against its parent's budget, and the host refuses it a larger one.
        budget: _,
        // These decide `facts.subject`, `facts.directory` and `facts.in_scope`.
        agent: _,
        cwd: _,
        worktree: _,
        include_changes: _,
        follow_up: _,
        workspace: _,
        fork: _,
        needs: _,
        // These give the child no power.
        prompt: _,
        name: _,
        key: _,
        draft: _,
        model: _,
        instructions: _,
        timeout: _,
    } = child;
    require(!uses_remote, "only a person may name a target, an issue or a pull request")?;
    let own_node = scope.node.as_deref().unwrap_or(LOCAL_NODE);
    require(node.as_ref().is_none_or(|it| it == own_node), "only a person may name another node")?;
    // A child gets its parent's hosts. A run on this machine may confine one, and no run may free one.
    let may_differ = *sandbox == Some(true) && own_node == LOCAL_NODE;
    let differs = sandbox.is_some_and(|sandbox| sandbox != (own_node == SANDBOX_NODE));
    require(may_differ || !differs, "a child is confined as its parent is")?;
    require(allow_hosts.is_empty(), "only a person may allow a host")?;
    // A branch `origin/main` would stand in for the remote's in the user's next command.
    let foreign_branch = (
        "a branch outside `hostler/`",
        branch.as_ref().is_some_and(|it| !it.starts_with("hostler/")),
    );
    check_stays_on_node(scope, [("variables", !env.0.is_empty()), foreign_branch])?;
    if let Some(goal) = goal {
        require(goal.then.is_none(), "only a person may have work landed")?;
        let refusal = format!("only a person may give a goal more than {} rounds", limits::ROUNDS);
        require(goal.max_rounds.is_none_or(|rounds| rounds <= limits::ROUNDS), &refusal)?;
        run.check_command("give a child a goal, which runs a command")?;
    }
    child.named_sessions().try_for_each(|id| check_scope(id, facts))?;
    if child.source().is_none() {
        let refusal = "`cwd` is in the worktree of a session outside this credential's scope";
        require(known(facts.directory)? == Directory::Open, refusal)?;
    }
    if base.is_some() {
        let refusal = "`base` is the work of a session outside this credential's scope";
        require(known(facts.base)? == Base::Open, refusal)?;
    }
    run.check_settings([
        ("a mode", mode.is_some()),
        ("`settings`", !settings.is_empty()),
        ("`add_dirs`", !add_dirs.is_empty()),
        ("variables", !env.0.is_empty()),
        ("a context", !context.is_empty()),
        ("an overlay", overlay.is_some()),
        // An agent loads the settings that it finds where it starts.
        ("`dir`", dir.is_some()),
        foreign_branch,
        ("`auto_commit`", *auto_commit == Some(true) && !run.auto_commit),
    ])?;
    run.check_subset(known(facts.subject)?, *approve)?;
    // The set-up command runs on files that `edits` let the run change unasked.
    if facts.runs_setup && run.policy == Edits {
        run.check_command("make a worktree that runs the project's set-up")?;
    }
    Ok(())
}

impl Run {
    fn may_run_commands(self) -> bool {
        match self.policy {
            All => true,
            Ask | Edits => self.is_approved || self.never_asks,
            Deny => false,
        }
    }

    fn check_command(self, what: &str) -> Result<()> {
        if self.may_run_commands() {
            return Ok(());
        }
        let unless =
            if self.policy == Deny { "" } else { " unless a person has approved the call" };
        let message =
            format!("a run under the policy `{}` may not {what}{unless}", word(&self.policy));
        Err(forbidden(message).with_hint("a person can do it, or give the run `--approve all`"))
    }

    /// Any of these settings can make an agent stop asking, or load code as it starts.
    fn check_settings<const N: usize>(self, settings: [(&str, bool); N]) -> Result<()> {
        match settings.iter().find(|(_, is_set)| *is_set && self.policy != All) {
            Some((what, _)) => Err(forbidden(format!(
                "a run under the policy `{}` may not set {what}",
                word(&self.policy)
            ))),
            None => Ok(()),
        }
    }

    fn check_subset(self, other: Powers, new_policy: Option<ApprovalPolicy>) -> Result<()> {
        let (policy, own) = (new_policy.unwrap_or(other.policy), word(&self.policy));
        if policy > self.policy {
            return Err(forbidden(format!(
                "a run under the policy `{own}` may not use a laxer one"
            )));
        }
        if other.location == Location::Elsewhere && self.policy != All {
            if policy >= Edits {
                return Err(forbidden(format!(
                    "a run under the policy `{own}` may not have edits approved outside its \
                     workspace and its project's worktrees"
                )));
            }
            self.check_command("have a session work outside its workspace")?;
        }
        if other.never_asks {
            self.check_command("use an agent that runs commands without asking")?;
        }
        Ok(())
    }
}
