//! Connections from a session's sandbox to hosts that are not on its list. Only a person allows one.

use std::time::Duration;

use super::{Audience, Caller, Machine, Reply};
use crate::model::{
    Approval, ApprovalOption, ApprovalPolicy, Endpoint, Error, EventKind, HostRule, OptionKind,
    Result, Time, Tool, ToolKind, limits,
    record::{Announcement, PendingHost},
};

/// Long enough for someone who is watching to answer, and shorter than most clients wait.
const HOLD: Duration = Duration::from_secs(20);
const FOR_PROJECT: &str = "allow_project";
const OPTIONS: [(&str, &str, OptionKind); 4] = [
    ("allow_once", "Allow once", OptionKind::AllowOnce),
    ("allow_session", "Allow for this session", OptionKind::AllowAlways),
    (FOR_PROJECT, "Allow for this project", OptionKind::AllowAlways),
    ("reject", "Deny", OptionKind::RejectOnce),
];

/// A connection that a sandbox wants to make.
#[derive(Clone, Debug)]
pub(crate) struct Connection {
    pub to: Endpoint,
    /// The name that resolved to `to`, which is then a private address.
    pub name: Option<String>,
    /// It is an agent's telemetry, which is not worth a person's time.
    pub is_quiet: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Passage {
    Allowed,
    /// A person has been asked. It is worth waiting for them until then.
    Asked(Time),
    Refused,
}

/// A person's change to what is allowed.
#[derive(Clone, Debug, Default)]
pub(crate) struct HostsChange {
    pub allow: Vec<HostRule>,
    /// The project now has these, so nobody need be asked about them.
    pub allowed_by_project: Vec<HostRule>,
    pub remove: Vec<HostRule>,
    /// The workspace has left its sandbox.
    pub withdraws_all: bool,
}

/// Forgets the oldest to make room.
fn remember<T>(list: &mut Vec<T>, item: T) {
    list.drain(..list.len().saturating_sub(limits::HOSTS - 1));
    list.push(item);
}

impl Machine {
    pub(super) fn connect(&mut self, Connection { to, name, is_quiet }: Connection) -> Passage {
        let hosts = &mut self.session.hosts;
        if to.is_in(&hosts.allowed) || hosts.allowed_once.extract_if(.., |it| *it == to).count() > 0
        {
            return Passage::Allowed;
        }
        let asks = !is_quiet
            && self.session.approve != ApprovalPolicy::Deny
            && !hosts.denied.contains(&to)
            && hosts.waiting.len() < limits::PENDING_HOSTS;
        let what = match name {
            Some(name) => format!("{to}, the private address of {name}"),
            None if to.is_private() => format!("{to}, a private address"),
            None => to.to_string(),
        };
        if asks && !hosts.waiting.iter().any(|it| it.endpoint == to) {
            self.ask_about(&to, &what);
        }
        let waiting = self.session.hosts.waiting.iter().find(|it| it.endpoint == to);
        let (passage, how) = match waiting {
            Some(PendingHost { approval, holds_until, .. }) => (
                Passage::Asked(*holds_until),
                format!("`hostler approve {} {}`", self.name, approval.id),
            ),
            None => (Passage::Refused, format!("`hostler hosts {} --allow {to}`", self.name)),
        };
        self.tell_of_refusal(to, format!("the sandbox may not connect to {what}; {how} lets it"));
        passage
    }

    fn ask_about(&mut self, to: &Endpoint, what: &str) {
        self.session.counts.approvals += 1;
        let id = self.session.counts.approvals.to_string();
        let (title, kind) = (format!("Connect to {what}"), ToolKind::Fetch);
        let option = |(id, name, kind): (&str, &str, _)| ApprovalOption {
            id: id.to_owned(),
            name: name.to_owned(),
            kind,
        };
        let approval = Approval {
            id: id.clone(),
            tool: Tool { id: format!("host-{id}"), title, kind, ..Tool::default() },
            options: OPTIONS.map(option).into(),
            host: Some(to.to_string()),
        };
        self.tell(EventKind::ApprovalRequested(approval.clone()));
        let (endpoint, holds_until) = (to.clone(), self.now + HOLD);
        self.session.hosts.waiting.push(PendingHost { approval, endpoint, holds_until });
        self.announce(self.delivered_turn(), |news| Announcement { approval: Some(id), ..news });
    }

    /// Once a turn for each host, since a program may try without end.
    fn tell_of_refusal(&mut self, to: Endpoint, message: String) {
        let (turns, told) = &mut self.session.hosts.told;
        if std::mem::replace(turns, self.session.counts.turns) != *turns {
            told.clear();
        }
        if !told.contains(&to) && told.len() < 2 * limits::PENDING_HOSTS {
            told.push(to);
            self.tell(EventKind::notice("host_refused", message));
        }
    }

    pub(super) fn answer_host(
        &mut self,
        caller: Caller,
        index: usize,
        option: Option<ApprovalOption>,
    ) -> Result<()> {
        let PendingHost { approval, endpoint, .. } = self.session.hosts.waiting[index].clone();
        let kind = option.as_ref().map(|option| option.kind);
        let is_allowed = matches!(kind, Some(OptionKind::AllowOnce | OptionKind::AllowAlways));
        match kind {
            Some(OptionKind::AllowAlways) => self.allow_hosts(vec![endpoint.clone().into()])?,
            Some(OptionKind::AllowOnce) => {
                remember(&mut self.session.hosts.allowed_once, endpoint.clone())
            }
            _ => remember(&mut self.session.hosts.denied, endpoint.clone()),
        }
        if is_allowed {
            let news = format!("a person has allowed the sandbox to connect to {endpoint}.");
            self.pass_on(Audience::Agent, Default::default(), news);
        }
        self.settle_host(index, option.clone(), "person");
        let is_for_project = option.as_ref().is_some_and(|option| option.id == FOR_PROJECT);
        let for_project = is_for_project.then(|| endpoint.into());
        self.reply(caller, Ok(Reply::AnsweredHost { id: approval.id, option, for_project }));
        Ok(())
    }

    fn allow_hosts(&mut self, mut rules: Vec<HostRule>) -> Result<()> {
        rules.extend(self.session.hosts.allowed.iter().cloned());
        rules.sort();
        rules.dedup();
        if rules.len() > limits::HOSTS {
            return Err(Error::invalid(format!("a session has at most {} hosts", limits::HOSTS)));
        }
        self.session.hosts.allowed = rules;
        Ok(())
    }

    pub(super) fn change_hosts(&mut self, change: HostsChange) -> Result<()> {
        let HostsChange { allow, allowed_by_project, remove, withdraws_all } = change;
        self.allow_hosts(allow.clone())?;
        let (hosts, added) = (&mut self.session.hosts, [allow, allowed_by_project].concat());
        hosts.allowed.retain(|rule| !remove.contains(rule));
        hosts.allowed_once.retain(|it| !it.is_in(&remove));
        hosts.denied.retain(|it| !it.is_in(&added));
        self.withdraw_hosts(|it| withdraws_all || it.is_in(&added));
        Ok(())
    }

    pub(super) fn withdraw_hosts(&mut self, is_meant: impl Fn(&Endpoint) -> bool) {
        while let Some(index) =
            self.session.hosts.waiting.iter().position(|it| is_meant(&it.endpoint))
        {
            self.settle_host(index, None, "cancel");
        }
    }

    fn settle_host(&mut self, index: usize, option: Option<ApprovalOption>, by: &str) {
        let id = self.session.hosts.waiting.remove(index).approval.id;
        self.tell(EventKind::ApprovalAnswered { id, option, by: by.to_owned() });
    }
}
