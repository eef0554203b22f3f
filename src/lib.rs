//! Hostler runs coding agents as durable sessions, each in its own git worktree.
//!
//! A [`Host`] serves the sessions of one [`Home`]. It works through three ports, each with a
//! built-in implementation: a [`driver`] runs agents, a [preparer](prepare) turns a session's
//! context into a launch, and a [`store`] keeps everything. With default features off, this crate
//! has no HTTP server and no command line.
//!
//! ```no_run
//! use hostler::{Home, Host, KeeperOptions, model::NewSession};
//!
//! # async fn example() -> hostler::Result<()> {
//! let keeper = KeeperOptions::program("/usr/local/bin/hostler");
//! let host = Host::builder(Home::at("/var/lib/my-app/agents")?, keeper).start().await?;
//!
//! let mut new = NewSession::new("/src/my-project");
//! new.prompt = Some("make the failing test pass".into());
//! let session = host.create(new).await?;
//! println!("{:?}", host.turns(&session.id).wait(1).await?.reply);
//!
//! host.shutdown().await
//! # }
//! ```

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("Hostler runs on Linux and macOS only");

pub mod authority;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod config;
mod control;
pub mod driver;
mod forge;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod home;
mod host;
mod keeper;
mod lifecycle;
mod link;
pub mod model;
mod node;
mod os;
#[cfg(feature = "http")]
mod outbound;
pub mod prepare;
mod sandbox;
#[cfg(feature = "server")]
pub mod server;
#[cfg(test)]
mod simulation;
pub mod store;
mod wire;
mod workspace;

pub use self::{
    config::{Config, OnLimit},
    home::Home,
    host::{
        Changes, Checkpointer, Disconnected, Export, Follower, Host, HostBuilder, Load, Operations,
        RunsHandle, Schedules, Scope, TranscriptHandle, TurnsHandle, WorkspaceHandle,
    },
    keeper::{KeeperOptions, keeper_main},
    model::{Error, Result},
};
