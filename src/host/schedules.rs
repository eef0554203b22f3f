//! Adding, listing and changing schedules.

use super::{Host, usage::time_zone};
use crate::{
    control::{
        Input, Order, Until, no_such_schedule,
        operations::{self, Amendment},
    },
    model::{
        ApprovalPolicy, Error, FiringStatus, NewSchedule, Result, Schedule, Secrets, Time, Timing,
        limits, node::ResolveDirectory, record::Header,
    },
    os,
};

/// The schedules of a host. They fire only while it runs.
#[derive(Clone, Copy)]
pub struct Schedules<'a>(&'a Host);

pub(super) fn next_firing(timing: &Timing, after: Time) -> Result<Time> {
    timing.next_after(after, &time_zone(timing.time_zone.as_deref())?)
}

impl Host {
    /// The tasks that recur.
    pub fn schedules(&self) -> Schedules<'_> {
        Schedules(self)
    }
}

impl Schedules<'_> {
    /// Oldest first.
    pub fn list(self) -> Vec<Schedule> {
        self.0.shared.control.read(|coordinator| coordinator.schedules())
    }

    /// The one with this name.
    pub fn get(self, name: &str) -> Result<Schedule> {
        let found = self.list().into_iter().find(|it| it.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| no_such_schedule(name))
    }

    /// Returns it once it is stored. It is refused if its session could not be made now. To add the
    /// same one again changes nothing.
    pub async fn add(self, mut new: NewSchedule) -> Result<Schedule> {
        new.check()?;
        let zone = time_zone(new.time_zone.as_deref())?;
        let timing = Timing {
            cron: new.cron.as_ref().map(|line| line.trim().to_owned()),
            every_seconds: new.every.map(|every| every.as_secs()),
            time_zone: zone.iana_name().map(str::to_owned),
            since: os::now(),
        };
        next_firing(&timing, timing.since)?;
        // A schedule's sessions get none of the caller's secrets, so this trial draft has none.
        let host = Host::borrowing(&self.0.shared, Secrets::default());
        let (draft, _) = host.draft(None, &new.session, None).await?;
        let Header { agent, workspace, .. } = draft.record.header;
        let approves_all = draft.record.snapshot.session.approve == ApprovalPolicy::All;
        new.session.agent = Some(agent);
        // So that no later change of the default lets it out.
        if workspace.is_sandboxed() {
            host.reach_node(workspace.node_name()).await?;
            new.session.node.clone_from(&workspace.node);
        }
        new.session.cwd = host.call(ResolveDirectory { path: new.session.cwd }).await?;
        let (name, mut schedule) = (new.name.clone(), operations::Schedule::new(new, timing));
        schedule.is_unconfined = approves_all && !workspace.is_sandboxed();
        let bytes =
            serde_json::to_vec(&schedule).map_err(|error| Error::io("encode a schedule", error))?;
        if bytes.len() > limits::SCHEDULE_BYTES {
            return Err(Error::too_large("the schedule", bytes.len(), limits::SCHEDULE_BYTES));
        }
        let order = Box::new(Order { key: Some(name.clone()), ..schedule.into() });
        self.0.operations().ask(|waiter| Input::Start(waiter, order, Until::Recorded)).await?;
        self.planned(&name)
    }

    /// Fires it now, paused or not, and returns once the firing has made its session or has failed.
    pub async fn run(self, name: &str) -> Result<Schedule> {
        let number_of = |schedule: &Schedule| schedule.last.as_ref().map(|last| last.number);
        let (mut changes, former) = (self.0.changes(), number_of(&self.get(name)?));
        self.amend(name, Amendment::Run).await?;
        loop {
            let schedule = self.get(name)?;
            let has_begun = schedule
                .last
                .as_ref()
                .is_some_and(|last| last.session.is_some() || last.status != FiringStatus::Running);
            if has_begun && number_of(&schedule) > former {
                return Ok(schedule);
            }
            changes.next_of_any_kind().await?;
        }
    }

    /// Keeps it from firing by itself. A firing in progress goes on.
    pub async fn pause(self, name: &str) -> Result<Schedule> {
        self.amend(name, Amendment::Pause).await?;
        self.get(name)
    }

    /// Lets it fire again. What it missed while it was paused is not caught up.
    pub async fn resume(self, name: &str) -> Result<Schedule> {
        self.amend(name, Amendment::Resume).await?;
        self.planned(name)
    }

    /// Sets whether its last firing, if that failed, has been seen by a person.
    pub async fn set_dismissed(self, name: &str, dismissed: bool) -> Result<Schedule> {
        self.amend(name, Amendment::Dismiss(dismissed)).await?;
        self.get(name)
    }

    /// Deletes it. Its sessions stay, and are no longer cleaned up.
    pub async fn remove(self, name: &str) -> Result<Schedule> {
        let schedule = self.get(name)?;
        self.amend(name, Amendment::Remove).await.map(|()| schedule)
    }

    async fn amend(self, name: &str, amendment: Amendment) -> Result<()> {
        let amend = |waiter| Input::Amend(waiter, name.to_owned(), amendment);
        self.0.shared.ask_control(amend).await.map(drop)
    }

    /// With its next time, which its operation may still be finding.
    fn planned(self, name: &str) -> Result<Schedule> {
        let mut schedule = self.get(name)?;
        if schedule.next_at.is_none() && !schedule.paused {
            schedule.next_at = Some(next_firing(&schedule.timing, os::now())?);
        }
        Ok(schedule)
    }
}
