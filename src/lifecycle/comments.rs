//! Review comments. They leave the record in the commit that accepts their turn, so two people who
//! send them at once make one turn, and a crash loses none.

use super::Machine;
use crate::model::{Code, Error, Result, ReviewComment, limits};

impl Machine {
    /// Adds the comment, or replaces the one with its id.
    pub(super) fn save_comment(&mut self, comment: ReviewComment) -> Result<()> {
        let comments = &mut self.session.comments;
        if let Some(former) = comments.iter_mut().find(|former| former.id == comment.id) {
            *former = comment;
        } else if comments.len() < limits::REVIEW_COMMENTS {
            comments.push(comment);
        } else {
            let message = format!("{} comments wait already", limits::REVIEW_COMMENTS);
            return Err(Error::new(Code::LimitReached, message).with_hint("send them first"));
        }
        Ok(())
    }

    /// Fails unless each is still there, unchanged.
    pub(super) fn check_comments(&self, sent: &[ReviewComment]) -> Result<()> {
        if sent.iter().all(|comment| self.session.comments.contains(comment)) {
            return Ok(());
        }
        Err(Error::new(Code::InvalidState, "the comments were changed or sent meanwhile"))
    }
}
