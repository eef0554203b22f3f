//! Who answers the agent's requests for permission. Each gets exactly one answer.

use super::{Caller, Machine, Reply};
use crate::model::{
    Answer, Approval, ApprovalOption, ApprovalPolicy, Code, Error, EventKind, OptionKind, Result,
    Tool, limits,
    record::{Announcement, Order, PendingApproval},
    word,
};

const REJECT: [OptionKind; 2] = [OptionKind::RejectOnce, OptionKind::RejectAlways];

impl Machine {
    pub(super) fn on_asked(
        &mut self,
        request: String,
        tool: Tool,
        options: Vec<ApprovalOption>,
        within_workspace: bool,
    ) {
        self.session.counts.approvals += 1;
        let id = self.session.counts.approvals.to_string();
        let approval = Approval { id, tool, options, host: None };
        self.tell(EventKind::ApprovalRequested(approval.clone()));
        self.session.pending.push(PendingApproval { approval, request, within_workspace });
        let index = self.session.pending.len() - 1;
        if self.is_turn_ending() {
            self.settle_approval(index, None, "cancel");
        } else if !self.apply_policy() && index >= limits::PENDING_APPROVALS {
            let message = format!("{index} approvals are waiting already, so this one is declined");
            self.tell(EventKind::notice("too_many_approvals", message));
            self.settle_approval(index, None, "cancel");
        }
        if let Some(waiting) = self.session.pending.get(index) {
            let approval = Some(waiting.approval.id.clone());
            self.announce(self.delivered_turn(), |news| Announcement { approval, ..news });
        }
    }

    pub(super) fn is_turn_ending(&self) -> bool {
        self.turns.front().is_some_and(|turn| turn.verdict.is_some())
    }

    pub(super) fn on_withdrawn(&mut self, request: &str) {
        self.withdraw_question(request);
        if let Some(index) =
            self.session.pending.iter().position(|pending| pending.request == request)
        {
            self.settle_approval(index, None, "cancel");
        }
    }

    /// Answers one approval that the policy covers. A new policy reaches those already waiting.
    pub(super) fn apply_policy(&mut self) -> bool {
        let (policy, is_reviewer) = (self.session.approve, self.session.review.is_some());
        let ruling = self.session.pending.iter().enumerate().find_map(|(index, pending)| {
            let approval = &pending.approval;
            let option = match policy {
                _ if is_reviewer && approval.tool.is_for_review() => {
                    Some(approval.option(&[OptionKind::AllowOnce])?)
                }
                ApprovalPolicy::Deny => approval.option(&REJECT),
                ApprovalPolicy::All => {
                    Some(approval.option(&[OptionKind::AllowOnce, OptionKind::AllowAlways])?)
                }
                // Never "always", which would reach beyond the workspace.
                ApprovalPolicy::Edits if pending.within_workspace => {
                    Some(approval.option(&[OptionKind::AllowOnce])?)
                }
                _ => return None,
            };
            Some((index, option.cloned()))
        });
        ruling.map(|(index, option)| self.settle_approval(index, option, "policy")).is_some()
    }

    pub(super) fn answer(
        &mut self,
        caller: Caller,
        id: Option<String>,
        answer: &Answer,
    ) -> Result<()> {
        let (agents, hosts) = (&self.session.pending, &self.session.hosts.waiting);
        let all = agents.iter().map(|it| &it.approval).chain(hosts.iter().map(|it| &it.approval));
        let ids: Vec<_> = all.map(|approval| &*approval.id).collect();
        let index = find_waiting("approval", id.as_deref(), &ids, self.session.counts.approvals)?;
        if let Some(index) = index.checked_sub(agents.len()) {
            self.journal.failure().cloned().map_or(Ok(()), Err)?;
            let option = choose(&hosts[index].approval, answer)?.cloned();
            return self.answer_host(caller, index, option);
        }
        self.check_can_answer()?;
        let approval = &self.session.pending[index].approval;
        let option = choose(approval, answer)?.cloned();
        let id = approval.id.clone();
        self.settle_approval(index, option.clone(), "person");
        self.reply(caller, Ok(Reply::Answered { id, option }));
        Ok(())
    }

    pub(super) fn check_can_answer(&self) -> Result<()> {
        if let Some(failure) = self.journal.failure() {
            return Err(failure.clone());
        }
        if self.run.as_ref().is_none_or(|run| run.close.is_some()) {
            return Err(Error::new(Code::InvalidState, "the run that asked is being closed"));
        }
        Ok(())
    }

    /// Withdraws every approval and question that waits.
    pub(super) fn cancel_requests(&mut self) {
        self.cancel_questions();
        while !self.session.pending.is_empty() {
            self.settle_approval(0, None, "cancel");
        }
    }

    fn settle_approval(&mut self, index: usize, option: Option<ApprovalOption>, by: &str) {
        let PendingApproval { approval, request, .. } = self.session.pending.remove(index);
        self.order(Order::Answer {
            request,
            option: option.as_ref().map(|option| option.id.clone()),
        });
        self.tell(EventKind::ApprovalAnswered { id: approval.id, option, by: by.to_owned() });
    }
}

/// The index of the approval or question that `id` means, among the `ids` that wait out of the
/// `count` that there have been.
pub(super) fn find_waiting(
    what: &str,
    id: Option<&str>,
    ids: &[&str],
    count: u32,
) -> Result<usize> {
    match (id, ids) {
        (None, [_]) => Ok(0),
        (None, []) => Err(Error::new(Code::InvalidState, format!("no {what} is waiting"))),
        (None, _) => Err(Error::new(Code::Ambiguous, format!("several {what}s are waiting"))
            .with_hint(format!("name one of {}", ids.join(", ")))),
        (Some(id), _) => ids.iter().position(|waiting| *waiting == id).ok_or_else(|| {
            if id
                .parse()
                .is_ok_and(|number: u32| (1..=count).contains(&number) && number.to_string() == id)
            {
                Error::new(
                    Code::AlreadyAnswered,
                    format!("{what} {id} has been answered or withdrawn"),
                )
            } else {
                Error::new(Code::NotFound, format!("there is no {what} {id}"))
            }
        }),
    }
}

/// The option that `answer` means. An agent that offers no way to refuse is refused with none.
fn choose<'a>(approval: &'a Approval, answer: &Answer) -> Result<Option<&'a ApprovalOption>> {
    let (name, kind) = match answer {
        Answer::Option(name) => match approval.option_named(name) {
            Some(option) => return Ok(Some(option)),
            None => (name.clone(), serde_json::from_value(name.as_str().into()).ok()),
        },
        Answer::Kind(kind) => (word(kind), Some(*kind)),
    };
    match kind.filter(|kind| *kind != OptionKind::Other) {
        Some(kind) if approval.option(&[kind]).is_some() => Ok(approval.option(&[kind])),
        Some(OptionKind::RejectOnce) => Ok(None),
        _ => {
            let offered = approval.options.iter().map(|option| option.id.as_str());
            let offered = offered.collect::<Vec<_>>().join(", ");
            Err(Error::invalid(format!("the agent does not offer `{name}`; it offers {offered}")))
        }
    }
}
