//! Answering an agent: its approvals, its questions, and the policy that answers for a person.

use super::{Host, unexpected};
use crate::{
    lifecycle::{HostsChange, Reply, Request, Submission},
    model::{
        Answer, ApprovalOption, ApprovalPolicy, Code, Error, NewTurn, OptionKind, Response, Result,
        SessionId, head,
    },
};

/// The id of the option by which agents that end their turn at a refusal take one.
const ENDS_TURN: &str = "cancel";

impl Host {
    /// Answers the approval `request`, or the only one waiting. Returns its id and the option
    /// chosen, which is none if the agent offered no way to refuse.
    pub async fn answer(
        &self,
        id: &SessionId,
        request: Option<&str>,
        answer: Answer,
    ) -> Result<(String, Option<ApprovalOption>)> {
        match self
            .shared
            .request(id, Request::Answer { id: request.map(str::to_owned), answer })
            .await?
        {
            Reply::Answered { id, option } => Ok((id, option)),
            Reply::AnsweredHost { id: answered, option, for_project } => {
                let (shared, session) = (self.shared.clone(), id.clone());
                let change = HostsChange {
                    allowed_by_project: Vec::from_iter(for_project),
                    ..HostsChange::default()
                };
                let spread = async move {
                    let workspace = shared.store.header(&session).await?.workspace;
                    shared.change_hosts(&session, &workspace, change).await
                };
                self.shared.uncancellable(spread).await.map(|()| (answered, option))
            }
            other => Err(unexpected(&other)),
        }
    }

    /// Refuses the approval `request`, and tells the agent why. ACP has no place for a reason, so it
    /// is a prompt: steered into the turn if the agent goes on with that, and else the next one.
    pub async fn deny(
        &self,
        id: &SessionId,
        request: &str,
        reason: &str,
    ) -> Result<(String, Option<ApprovalOption>)> {
        if reason.trim().is_empty() {
            return Err(Error::invalid("the reason is empty"));
        }
        let refusal = Answer::Kind(OptionKind::RejectOnce);
        let session = self.session(id).await?;
        let Some(approval) = session.pending.iter().find(|approval| approval.id == request) else {
            // This says whether it was answered or never asked.
            return self.answer(id, Some(request), refusal).await;
        };
        let title: Vec<_> = head(&approval.tool.title, 200).split_whitespace().collect();
        let text = format!("I did not allow this: {}\n\n{reason}", title.join(" "));
        let option = approval.option(&[OptionKind::RejectOnce]);
        let turn = NewTurn {
            key: Some(format!("denial/{request}")),
            steer: option.is_some_and(|option| option.id != ENDS_TURN),
            ..NewTurn::new(text)
        };
        // First, so that the agent has the reason before it tries another way.
        let turn =
            self.submit(id, turn, Submission { is_next: true, ..Submission::default() }).await?;
        let answered = self.answer(id, Some(request), refusal).await;
        if answered.as_ref().is_err_and(|error| error.code == Code::AlreadyAnswered)
            && !turn.repeated
        {
            self.cancel(id, Some(turn.number)).await?;
        }
        answered
    }

    /// Answers the `question` with this id, or the only one waiting. Returns its id.
    pub async fn respond(
        &self,
        id: &SessionId,
        question: Option<&str>,
        response: Response,
    ) -> Result<String> {
        let request = Request::Respond { id: question.map(str::to_owned), response };
        match self.shared.request(id, request).await? {
            Reply::Responded(id) => Ok(id),
            other => Err(unexpected(&other)),
        }
    }

    /// Changes who answers the session's approvals, those that wait included. Unless the policy
    /// becomes laxer, the agent is also taken out of any mode in which it does not ask.
    pub async fn set_policy(&self, id: &SessionId, policy: ApprovalPolicy) -> Result<()> {
        self.shared.request(id, Request::Policy(policy)).await.map(drop)
    }
}
