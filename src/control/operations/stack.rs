//! Stacked sessions: those whose target is another session's branch.

use crate::{
    control::Subject,
    model::{Session, node::Checkout},
};

/// The session, among `others`, whose own branch is `branch`. A current one goes before an earlier
/// one that had a branch of that name.
pub(crate) fn owner_of<'a>(
    branch: &str,
    of: &Checkout,
    others: &'a [Session],
) -> Option<&'a Session> {
    let has_branch = |other: &&Session| {
        other.workspace.own_worktree().is_ok_and(|theirs| {
            theirs.repository == of.repository && theirs.branch.as_deref() == Some(branch)
        })
    };
    let newest_first = |owner: &&Session| {
        (
            owner.removed_at.is_some(),
            owner.archived_at.is_some(),
            std::cmp::Reverse(owner.created_at),
        )
    };
    others.iter().filter(has_branch).min_by_key(newest_first)
}

/// Where the checkout's work is to go. Once the session that it is stacked on `has_landed`, work on
/// that one's branch would go nowhere, so it follows to that one's target.
pub(crate) fn target_of(
    checkout: &Checkout,
    others: &[Session],
    has_landed: impl Fn(&Session) -> bool,
) -> Option<String> {
    let mut target = checkout.target.clone()?;
    // The bound is for sessions that have each other as targets.
    for _ in others {
        let parent = owner_of(&target, checkout, others).filter(|parent| has_landed(parent));
        match parent.and_then(|parent| parent.workspace.own_worktree().ok()?.target) {
            Some(next) if Some(&next) != checkout.branch.as_ref() => target = next,
            _ => break,
        }
    }
    Some(target)
}

/// As [`target_of`], by what the records say has landed.
pub(crate) fn current_target(checkout: &Checkout, others: &[Session]) -> Option<String> {
    target_of(checkout, others, |parent| parent.workspace.repos.iter().all(|repo| repo.landed))
}

/// The branches of `others` that may have the checkout's commits, and would land without them. Only
/// a fork, which has the same base, takes them along.
pub(crate) fn unsafe_branches(checkout: &Checkout, others: &[Session]) -> Vec<String> {
    let kept = others.iter().filter(|other| other.removed_at.is_none());
    let theirs = kept.filter_map(|other| other.workspace.own_worktree().ok());
    let leaves_it =
        |theirs: &Checkout| theirs.base != checkout.base || theirs.target == checkout.branch;
    theirs.filter(leaves_it).filter_map(|theirs| theirs.branch).collect()
}

/// The checkout as a push sees it. A push publishes the sessions that it is stacked on as well, so
/// its work begins where the lowest of those begins.
pub(crate) fn with_parents(mut checkout: Checkout, others: &[Session]) -> Checkout {
    // The bound is for sessions that have each other as targets.
    for _ in others {
        let parent =
            checkout.target.as_ref().and_then(|target| owner_of(target, &checkout, others));
        match parent.and_then(|parent| parent.workspace.own_worktree().ok()) {
            Some(parent) if parent.target != checkout.branch => {
                (checkout.base, checkout.target) = (parent.base, parent.target);
            }
            _ => break,
        }
    }
    checkout
}

/// The sessions among `others` that are stacked directly on the checkout.
pub(crate) fn children_of(checkout: &Checkout, others: &[Session]) -> Vec<Subject> {
    let is_child = |other: &&Session| {
        other.workspace.own_worktree().is_ok_and(|theirs| {
            theirs.repository == checkout.repository
                && theirs.target.is_some()
                && theirs.target == checkout.branch
                && theirs.branch != checkout.target
        })
    };
    others.iter().filter(is_child).map(Subject::from).collect()
}
