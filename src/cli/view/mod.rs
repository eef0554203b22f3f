//! What the terminal shows. Every piece of an agent's text passes through [`plain`] on its way to one.

pub mod diff;
pub mod goal;
pub mod nodes;
pub mod operation;
mod output;
mod palette;
pub mod patch;
pub mod question;
pub mod remotes;
pub mod schedule;
pub mod session;
mod spinner;
pub mod stage;
mod table;
mod text;
pub mod tool;
mod transcript;
pub mod usage;

pub use self::{
    output::Output,
    palette::Palette,
    spinner::Spinner,
    table::Table,
    text::{ago, count, elapsed, local_time, one_line, plain, size},
    transcript::{Transcript, gap_after, rewound},
};
