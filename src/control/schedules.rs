//! Finding, adding and amending schedules, each of which is an operation.

use super::{
    Coordinator, Kind, Until, Waiter,
    operations::{Amendment, Schedule},
    running::Running,
};
use crate::model::{self, Code, Error, OperationId, Result, limits};

impl Running {
    /// One that is cancelled has been removed.
    fn as_schedule(&self) -> Option<&Schedule> {
        match &self.record.state {
            Kind::Schedule(schedule) if !self.record.cancelled => Some(schedule),
            _ => None,
        }
    }
}

impl Coordinator {
    /// Oldest first.
    pub fn schedules(&self) -> Vec<model::Schedule> {
        self.operations.iter().filter_map(Running::as_schedule).map(Schedule::view).collect()
    }

    fn index_of_schedule(&self, name: &str) -> Option<usize> {
        self.operations.iter().position(|it| it.as_schedule().is_some_and(|it| it.is_named(name)))
    }

    /// The operation of which `new` is a repeat, if there is one. Fails if it cannot be added.
    pub(super) fn check_new_schedule(&self, new: &Schedule) -> Result<Option<OperationId>> {
        let name = new.view().name;
        match self.index_of_schedule(&name).map(|index| &self.operations[index]) {
            Some(first) if first.as_schedule().is_some_and(|first| first.is_same_as(new)) => {
                Ok(Some(first.id().clone()))
            }
            Some(_) => {
                Err(Error::new(Code::NameTaken, format!("there is a schedule `{name}` already"))
                    .with_hint(format!("`hostler schedule rm {name}` frees the name")))
            }
            None if self.schedules().len() >= limits::SCHEDULES => {
                let message = format!("a home has at most {} schedules", limits::SCHEDULES);
                Err(Error::new(Code::LimitReached, message))
            }
            None => Ok(None),
        }
    }

    pub(super) fn on_amend(&mut self, waiter: Waiter, name: &str, amendment: Amendment) {
        if self.is_shutting_down {
            return self.reply(waiter, Err(Error::shutting_down()));
        }
        let Some(index) = self.index_of_schedule(name) else {
            return self.reply(waiter, Err(no_such_schedule(name)));
        };
        let running = &mut self.operations[index];
        if let Kind::Schedule(schedule) = &mut running.record.state
            && let Err(error) = schedule.amend(amendment, self.now)
        {
            return self.reply(waiter, Err(error));
        }
        match amendment {
            Amendment::Remove => running.cancel(self.rules.grace),
            _ => running.wake(),
        }
        running.store_now();
        running.waiters.push((waiter, Until::Saved));
    }
}

pub(crate) fn no_such_schedule(name: &str) -> Error {
    Error::new(Code::NotFound, format!("there is no schedule `{}`", model::head(name, 64)))
        .with_hint("`hostler schedule ls` lists them")
}
