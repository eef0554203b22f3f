//! One process serves a node's directory at a time. A new link ends the process of the last one,
//! so nothing that was sent over a link that seemed dead can take effect after it.

use std::{fs::File, time::Duration};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use crate::{
    home::Home,
    model::{Code, Error, Result},
    os::{
        self,
        process::{ProcessId, Signal},
        tasks::blocking,
    },
};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct Server {
    boot: String,
    process: ProcessId,
}

/// Kills the last server and returns the directory's lock. That server's keepers see a host's crash.
pub async fn take(root: &Home) -> Result<File> {
    let (file, deadline) = (root.dir().join("server"), Instant::now() + TIMEOUT);
    let lock = loop {
        let former = std::fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        if let Some(Server { process, .. }) = former.filter(|it: &Server| it.boot == os::boot_id())
        {
            process.signal(Signal::KILL);
        }
        let root = root.clone();
        match blocking(move || root.lock()).await {
            Err(error) if error.code == Code::HomeLocked && Instant::now() < deadline => {}
            locked => break locked.map_err(|error| Error { hint: None, ..error })?,
        }
    };
    let own = ProcessId::of(std::process::id());
    let own =
        own.ok_or_else(|| Error::new(Code::LaunchFailed, "processes cannot be listed here"))?;
    let json = serde_json::to_vec(&Server { boot: os::boot_id().to_owned(), process: own });
    std::fs::write(&file, json.unwrap_or_default())
        .map_err(|error| Error::io(format_args!("write {}", file.display()), error))?;
    Ok(lock)
}

/// The id differs on each machine that mounts the directory, and changes if the directory is remade.
pub fn machine_id(root: &Home) -> Result<String> {
    let own =
        os::disk::read_or_create(&root.dir().join(super::MACHINE_FILE), || os::random_hex(16))?;
    let digest = Sha256::digest(own + &os::machine::machine_id().unwrap_or_default());
    Ok(hex::encode(&digest[..8]))
}
