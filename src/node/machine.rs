//! What a node says of itself.

use std::path::Path;

use crate::{
    home::Home,
    model::{Environment, MachineInfo, Result},
    os,
    prepare::portable::Profiles,
};

/// Agents are looked for in `home` and on the `PATH` of `env`, and workspaces go in `dir`. It blocks.
pub fn describe(
    profiles: Profiles,
    home: Home,
    env: &Environment,
    dir: &Path,
) -> Result<MachineInfo> {
    Ok(MachineInfo {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        platform: os::machine::platform(),
        agents: profiles.preparer(home).agents(env)?,
        cpus: std::thread::available_parallelism().map_or(1, usize::from),
        load: os::machine::load_average(),
        free_memory_bytes: os::machine::free_memory(),
        free_disk_bytes: os::disk::free_bytes(dir).ok(),
    })
}
