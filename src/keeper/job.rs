//! A command under a keeper that is no agent: a script, a service or git. Its record is a file in its
//! keeper's directory, so it can be found and ended whatever state the store is in.

use std::{fs, os::unix::fs::FileExt};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Identity, Keeper, Keepers, Link, SPOOL, Wiring};
use crate::model::{Error, Prepared, Result, limits};

const RECORD: &str = "job";
const READ_BYTES: u64 = 256 * 1024;

#[derive(Serialize, Deserialize)]
struct Record<T> {
    identity: serde_json::Value,
    about: T,
}

pub struct Job<T> {
    pub(super) keeper: Keeper,
    identity: Identity,
    pub about: T,
}

impl Keepers {
    /// Ends the job of this name, if there is one, and starts `command` in its place.
    pub async fn start_job<T: Serialize>(
        &self,
        name: &str,
        about: T,
        command: Prepared,
    ) -> Result<(Job<T>, Link)> {
        self.end_job(name).await?;
        self.start_wired(name, about, command, Wiring::Log).await
    }

    pub(super) async fn start_wired<T: Serialize>(
        &self,
        name: &str,
        about: T,
        command: Prepared,
        wiring: Wiring,
    ) -> Result<(Job<T>, Link)> {
        let keeper = self.named(name);
        let (identity, link) = keeper.spawn().await?;
        let record = Record { identity: identity.to_json(), about };
        tokio::fs::write(keeper.dir.join(RECORD), serde_json::to_vec(&record).unwrap_or_default())
            .await
            .map_err(|error| Error::io(format_args!("write in {}", keeper.dir.display()), error))?;
        keeper.start_without_input(&link, &identity, command, wiring).await;
        Ok((Job { keeper, identity, about: record.about }, link))
    }

    pub fn job<T: DeserializeOwned>(&self, name: &str) -> Option<Job<T>> {
        let keeper = self.named(name);
        let Record { identity, about } =
            serde_json::from_slice(&fs::read(keeper.dir.join(RECORD)).ok()?).ok()?;
        Some(Job { keeper, identity: Identity::parse(&identity).ok()?, about })
    }

    /// The names that begin with `prefix`, in order.
    pub fn job_names(&self, prefix: &str) -> Vec<String> {
        let entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<_> = names.filter(|name| name.starts_with(prefix)).collect();
        names.sort();
        names
    }

    async fn end_job(&self, name: &str) -> Result<()> {
        match self.job::<serde::de::IgnoredAny>(name) {
            Some(job) => job.close().await,
            None => Ok(()),
        }
    }

    /// Ends, all at once, the jobs whose names begin with `prefix`.
    pub async fn end_jobs(&self, prefix: &str) -> Result<()> {
        let names = self.job_names(prefix);
        let jobs = names.iter().filter_map(|name| self.job::<serde::de::IgnoredAny>(name));
        let closing: tokio::task::JoinSet<_> =
            jobs.map(|job| async move { job.close().await }).collect();
        closing.join_all().await.into_iter().collect()
    }
}

impl<T> Job<T> {
    /// The keeper's process, while any of the job's may be alive.
    pub fn keeper_pid(&self) -> Option<u32> {
        self.identity.has_keeper().then_some(self.identity.keeper.pid)
    }

    pub async fn attach(&self) -> Option<Link> {
        self.keeper.attach(&self.identity).await
    }

    /// Returns once its keeper is gone.
    pub async fn exit(&self) {
        self.identity.keeper_exit().await;
    }

    /// Begins a close, and does not wait for it.
    pub(super) fn ask_to_end(&self) {
        if self.identity.has_keeper() {
            super::tree::ask_to_end(self.identity.keeper);
        }
    }

    pub async fn close(&self) -> Result<()> {
        self.keeper.close(&self.identity).await.map(drop)
    }

    /// Its exit status, as a shell gives it, if it ended by itself.
    pub fn exit_code(&self) -> Option<i32> {
        self.keeper.receipt()?.own_exit_code()
    }

    /// The same for a job that is closed. Of a sealed keeper, only the first `link` is believed.
    pub async fn believed_exit_code(&self, link: &Link) -> Option<i32> {
        if !self.keeper.is_sealed() {
            return self.exit_code();
        }
        link.spooled_past(u64::MAX).await;
        link.status.borrow().exit_code.map(i32::from)
    }

    /// The output that follows the offset `after`, as far as it is kept, and the offset after that.
    pub fn read(&self, after: u64) -> (String, u64) {
        let is_whole = !self.identity.has_keeper();
        let read = || {
            let file = fs::File::open(self.keeper.dir.join(SPOOL))?;
            let end = file.metadata()?.len();
            let start = after.clamp(end.saturating_sub(limits::SERVICE_LOG_BYTES as u64), end);
            let mut bytes = vec![0; (end - start).min(READ_BYTES) as usize];
            file.read_exact_at(&mut bytes, start)?;
            let is_last = is_whole && start + bytes.len() as u64 == end;
            // A character that is cut in two is left for the next read.
            let cut = bytes
                .utf8_chunks()
                .last()
                .filter(|_| !is_last)
                .map_or(0, |last| last.invalid().len());
            bytes.truncate(bytes.len() - cut);
            std::io::Result::Ok((
                String::from_utf8_lossy(&bytes).into_owned(),
                start + bytes.len() as u64,
            ))
        };
        read().unwrap_or((String::new(), after))
    }

    pub fn discard(&self) {
        self.keeper.discard();
    }
}
