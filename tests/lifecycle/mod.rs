//! The real host, store, driver and keepers, through the library's public API.
//!
//! Each port is wrapped so that a test can count its calls, fail one, or hold one while something
//! else happens. No test sleeps.

mod authority;
mod cleanup;
mod conversations;
mod disconnect;
mod goals;
mod isolation;
mod launch_spec;
mod lost_runs;
mod overlays;
mod queue;
mod reprepare;
mod rig;
mod starts;
