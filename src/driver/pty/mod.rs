//! Terminal programs. `setup` says what to run and type, `pump` turns the output into reports,
//! `screen` is what a person would see, and `terminal` lets one look and type.

mod pump;
mod screen;
mod setup;
mod terminal;

pub use self::terminal::Terminal;
pub(super) use self::{
    pump::Pump,
    setup::Setup,
    terminal::{Live, Terminals},
};
