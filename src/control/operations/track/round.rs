//! What a look at a pull request calls for: a round, a merge, or a person.

use sha2::{Digest, Sha256};

use crate::{
    control::operations::describe::text::COMMIT_REQUEST,
    model::{
        ChecksStatus, Comment, ReviewStatus,
        forge::{Check, Observation, Tracking, quote},
    },
};

/// What one prompt has at most. Further comments wait for the next round.
const COMMENTS: usize = 20;
const FAILURES: usize = 10;

/// What has happened, and has been in no round yet.
#[derive(Clone, Debug, Default)]
pub(super) struct News {
    pub comments: Vec<Comment>,
    /// Each with its id.
    pub failures: Vec<(String, Check)>,
    /// The id of a conflict that the forge reports.
    pub conflict: Option<String>,
    /// The id of a change of its base, as when the pull request under it has been merged.
    pub new_base: Option<String>,
}

impl News {
    pub fn of(seen: &Observation, tracking: &Tracking) -> Self {
        let (commit, is_new) = (&seen.pull.commit, |id: &String| !tracking.handled.contains(id));
        let comments = seen.comments.trusted.iter().filter(|comment| is_new(&comment.id));
        let failed = seen.checks.iter().filter(|check| check.status == ChecksStatus::Failed);
        let failed = failed.map(|check| (format!("check/{commit}/{}", check.name), check.clone()));
        let conflict = seen.pull.conflict.as_ref().map(|base| format!("conflict/{commit}/{base}"));
        let new_base =
            (seen.pull.base != tracking.base).then(|| format!("base/{commit}/{}", seen.pull.base));
        Self {
            comments: tracking.accepted.iter().chain(comments).take(COMMENTS).cloned().collect(),
            failures: failed.filter(|failure| is_new(&failure.0)).collect(),
            conflict: conflict.filter(is_new),
            new_base: new_base.filter(is_new),
        }
    }

    pub fn ids(&self) -> Vec<String> {
        let comments = self.comments.iter().map(|comment| &comment.id);
        let failures = self.failures.iter().map(|failure| &failure.0);
        comments.chain(failures).chain(&self.conflict).chain(&self.new_base).cloned().collect()
    }

    /// The checks whose logs go into the prompt.
    pub fn checks(&self) -> Vec<Check> {
        self.failures.iter().take(FAILURES).map(|failure| failure.1.clone()).collect()
    }

    /// The same for two runs that fail alike, whatever their times, ids and line numbers.
    pub fn failure_digest(&self, logs: &[Option<String>]) -> Option<String> {
        let text = |(check, log): (Check, &Option<String>)| {
            let said = format!("{} {}", check.summary, log.as_deref().unwrap_or_default());
            let words = said.split(|c: char| !c.is_alphanumeric());
            let words = words.filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
            check.name + &words.collect::<String>()
        };
        let mut texts: Vec<_> = self.checks().into_iter().zip(logs).map(text).collect();
        texts.sort();
        (!texts.is_empty()).then(|| hex::encode(&Sha256::digest(texts.join("\n"))[..12]))
    }

    /// None if a sync is all that it calls for.
    pub fn prompt(&self, number: u64, logs: &[Option<String>]) -> Option<String> {
        let subject = match (self.failures.is_empty(), self.comments.is_empty()) {
            (true, true) => return None,
            (true, false) => "Address the comments",
            (false, true) => "Fix the failed checks",
            (false, false) => "Address the comments and failed checks",
        };
        let mut prompt = format!("{subject} on pull request #{number}\n\n{}\n", quote::CAUTION);
        for (check, log) in self.checks().iter().zip(logs) {
            prompt += &quote::failure(check, log.as_deref());
        }
        prompt.extend(self.comments.iter().map(quote::comment));
        Some(format!(
            "{prompt}\nFix the causes, without weakening any test. If something is wrong, or is not \
             caused by this change, say so and leave it. Hostler commits and pushes what you change, \
             so do not push or post anything.\n\n{COMMIT_REQUEST}"
        ))
    }
}

/// Just after a push no check has reported yet, so where there is none it takes an approval.
pub(super) fn is_ready_to_merge(seen: &Observation) -> bool {
    !seen.pull.draft
        && seen.pull.conflict.is_none()
        && match (seen.checks_status(), seen.review) {
            (_, ReviewStatus::ChangesRequested) => false,
            (ChecksStatus::Passed, _) | (ChecksStatus::None, ReviewStatus::Approved) => true,
            _ => false,
        }
}
