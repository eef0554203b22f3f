//! Which failures go back to a goal's agent, in what words, and when that is of no more use.

use sha2::{Digest, Sha256};

use crate::{
    control::operations::ask::{RESOLVE_CONFLICTS, quoted},
    model::{Allow, Code, Error, Goal, Prompt, Verdict, round_titles},
};

/// How often the same files may fail, however the output differs.
const SAME_FILES: usize = 3;

/// Whether the agent could mend it.
pub fn is_the_works_fault(error: &Error) -> bool {
    matches!(error.code, Code::MergeConflict | Code::CheckFailed | Code::SetupFailed)
        || error.allow.is_some_and(|allow| !matches!(allow, Allow::Push | Allow::Protected))
}

pub fn changes_requested(verdict: &Verdict) -> Error {
    let mut message = format!("the reviewer asks for changes\n{}", verdict.summary.trim());
    for finding in &verdict.findings {
        let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
        message += &format!("\n- {}{line}: {}", finding.path, finding.message.trim());
    }
    Error::new(Code::ChangesRequested, message)
}

/// Of the files, and of the failure. Numbers are left out of that, since times and ports differ
/// from one run to the next.
pub fn digests(tree: &str, failure: &Error) -> (u64, u64) {
    let digest = |text: &str| {
        Sha256::digest(text).iter().take(6).fold(0, |sum, &byte| sum << 8 | u64::from(byte))
    };
    (digest(tree), digest(&failure.message.replace(|c: char| c.is_ascii_digit(), "")))
}

/// All earlier failures count, so an agent that goes back and forth between two states is stuck too.
pub fn is_stuck(earlier: &[(u64, u64)], now: (u64, u64)) -> bool {
    earlier.contains(&now) || earlier.iter().filter(|it| it.0 == now.0).count() + 1 >= SAME_FILES
}

pub fn prompt(goal: &Goal, failure: &Error) -> Prompt {
    let (title, task) = match failure.code {
        Code::Interrupted => (round_titles::FINISH, "Carry on from where you were"),
        Code::ChangesRequested => {
            (round_titles::REVIEW, "Fix what the reviewer has found. The work is then read again")
        }
        Code::MergeConflict => ("Resolve the conflicts with the target", RESOLVE_CONFLICTS),
        Code::CheckFailed | Code::SetupFailed => (
            round_titles::CHECK,
            "It ran on your work merged with its target. Fix the cause, without weakening the check",
        ),
        _ => ("Make the work fit to merge", "Put that right"),
    };
    let hint = failure.hint.as_ref().filter(|_| failure.allow.is_none());
    let hint = hint.map(|hint| format!("Note: {hint}. ")).unwrap_or_default();
    let (round, most, failure) = (goal.round + 1, goal.max_rounds, quoted(&failure.message));
    format!("{title}\n\nThe goal is not met yet:\n{failure}\n{hint}{task}. This is round {round} of {most}.")
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_goal_is_stuck_when_files_and_failure_both_repeat() {
        let of = |tree, output: &str| digests(tree, &Error::new(Code::CheckFailed, output));
        let first = of("a", "test_x failed in 0.31s");
        assert!(is_stuck(&[first, of("b", "other")], of("a", "test_x failed in 12.07s")));
        assert!(!is_stuck(&[first], of("b", "test_x failed in 0.31s")));
        assert!(!is_stuck(&[first], of("a", "test_y failed in 0.31s")));
        assert!(is_stuck(&[of("a", "/tmp/qx"), of("a", "/tmp/zk")], of("a", "/tmp/wm")));
    }
}
