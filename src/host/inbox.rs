//! What a person notes about a session: its name, a dismissal, and comments on its diff.

use super::Host;
use crate::{
    control::{Claim, Input, Lock},
    lifecycle::{Request, Submission},
    model::{
        Code, Error, NewReviewComment, NewTurn, Result, ReviewComment, SessionId, Turn, check_name,
        check_words,
    },
    os,
};

impl Host {
    /// Gives a session another name. Its branch and its directory keep theirs, since a pull request
    /// or a running program may depend on them.
    pub async fn rename(&self, id: &SessionId, name: &str) -> Result<()> {
        check_name(name)?;
        let (shared, id, name) = (self.shared.clone(), id.clone(), name.to_owned());
        let rename = async move {
            let placement = shared.store.header(&id).await?.placement.key;
            // A session that is being created has its name before the store knows of it.
            let lock = Lock::Name(placement.clone(), name.to_ascii_lowercase());
            let _lease = shared.acquire(Claim::Lock(lock), false).await?;
            shared.store.rename(&id, &name).await?;
            shared.request(&id, Request::Renamed(name)).await?;
            shared.tell_control(Input::ProjectChanged(placement.clone()));
            shared.settle_after_change(&placement).await;
            Ok(())
        };
        self.shared.uncancellable(rename).await
    }

    /// Sets whether a person has seen how the session's last turn ended. A dismissed session is left
    /// out of what needs a person until its next turn, but for its approvals and questions.
    pub async fn set_dismissed(&self, id: &SessionId, dismissed: bool) -> Result<()> {
        self.shared.request(id, Request::Dismiss(dismissed)).await.map(drop)
    }

    /// The comments on a session's diff that have not been sent, oldest first.
    pub async fn review_comments(&self, id: &SessionId) -> Result<Vec<ReviewComment>> {
        Ok(self.shared.store.snapshot(id).await?.session.comments)
    }

    /// Saves a comment under an id of the caller's, in place of any that has that id.
    pub async fn save_review_comment(
        &self,
        id: &SessionId,
        comment_id: &str,
        comment: NewReviewComment,
    ) -> Result<ReviewComment> {
        let comment = ReviewComment::new(comment_id, comment, os::now())?;
        self.shared.request(id, Request::SaveComment(Box::new(comment.clone()))).await?;
        Ok(comment)
    }

    /// Deletes a comment, if it is there.
    pub async fn delete_review_comment(&self, id: &SessionId, comment_id: &str) -> Result<()> {
        self.shared.request(id, Request::DeleteComment(comment_id.to_owned())).await.map(drop)
    }

    /// Queues one turn that has all the comments, and deletes them in the same commit. A repeated
    /// `key` gives the first turn.
    pub async fn send_review(&self, id: &SessionId, key: Option<String>) -> Result<Turn> {
        check_words([("key", &key)])?;
        let sent = self.submit_comments(id, key.clone()).await;
        let (Err(_), Some(key)) = (&sent, key) else { return sent };
        match self.shared.store.turn_with_key(id, &key).await? {
            Some((first, _)) => Ok(Turn { repeated: true, ..first }),
            None => sent,
        }
    }

    async fn submit_comments(&self, id: &SessionId, key: Option<String>) -> Result<Turn> {
        let (header, comments) =
            (self.shared.store.header(id).await?, self.review_comments(id).await?);
        if comments.is_empty() {
            return Err(Error::new(Code::InvalidState, "there are no comments to send"));
        }
        let (agent, env) = (&header.agent, self.environment_of(id).await);
        if self.shared.preparer.runs_prompts(agent, &env).await? {
            let message = format!(
                "`{agent}` is a shell or a terminal program, which would run the comments as commands"
            );
            return Err(Error::new(Code::InvalidState, message)
                .with_hint("hand the session to a coding agent first"));
        }
        let prompt = ReviewComment::prompt_of(&comments).into();
        let turn = NewTurn { prompt, key, ..NewTurn::default() };
        self.submit(id, turn, Submission { comments, ..Submission::default() }).await
    }
}
