//! The commands that go to a session's machine.

use super::Job;
use crate::{
    control::Reason,
    lifecycle::{Request, Submission},
    model::{Code, Error, EventKind, NewTurn, Result, Turn, TurnStatus},
};

impl Job {
    pub(super) async fn request(&self, request: Request) -> Result<()> {
        let id = &self.subject()?.session;
        let is_put_away = matches!(request, Request::EndRemoval { archived: true, .. });
        let answered = self.shared.request(id, request).await;
        if is_put_away {
            self.shared.secrets.forget(id);
        }
        answered.map(drop)
    }

    pub(super) async fn begin_removal(&self) -> Result<()> {
        let (store, id) = (&self.shared.store, &self.subject()?.session);
        match self.host().stop_family(id, Reason::Removal).await {
            // A session too damaged to load can go too, as long as it has no run.
            Err(error)
                if error.code == Code::StoreFailed
                    && store.open_runs().await?.iter().all(|run| run.0 != *id) =>
            {
                tracing::warn!("going on without the session's machine: {error}");
                Ok(())
            }
            stopped => stopped,
        }
    }

    pub(super) async fn send(&self, turn: NewTurn, ends_rewind: bool) -> Result<Turn> {
        self.host()
            .submit(
                &self.subject()?.session,
                turn,
                Submission { ends_rewind, ..Submission::default() },
            )
            .await
    }

    pub(super) async fn await_turn(&self, number: u32, attended: bool) -> Result<()> {
        let (host, subject) = (self.host(), self.subject()?);
        let id = &subject.session;
        let mut events = host.follow(id, host.turn(id, number).await?.after_seq).in_pieces();
        loop {
            for event in events.next().await?.into_iter().filter(|event| event.turn == Some(number))
            {
                match event.kind {
                    EventKind::TurnEnded { status: TurnStatus::Completed, .. } => return Ok(()),
                    EventKind::TurnEnded { error, .. } => {
                        return Err(error.unwrap_or(Error::new(
                            Code::Cancelled,
                            "the agent's turn was cancelled",
                        )));
                    }
                    EventKind::QuestionAsked(_)
                        if !attended && !host.session(id).await?.questions.is_empty() =>
                    {
                        let hint = format!(
                            "`hostler answer {}` answers it; then give this command again",
                            subject.name
                        );
                        return Err(Error::new(Code::NeedsPerson, "the agent waits for an answer")
                            .with_hint(hint));
                    }
                    EventKind::ApprovalRequested(approval)
                        if !attended
                            && approval.host.is_none()
                            && host
                                .session(id)
                                .await?
                                .pending
                                .iter()
                                .any(|it| it.id == approval.id) =>
                    {
                        let hint = format!(
                            "`hostler approve {}` answers it; then give this command again",
                            subject.name
                        );
                        return Err(Error::new(
                            Code::NeedsPerson,
                            "the agent waits for an approval",
                        )
                        .with_hint(hint));
                    }
                    _ => {}
                }
            }
        }
    }
}
