//! Making and deleting places, and the cache of objects that they share.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::Far;
use crate::{
    home::{is_long_unused, mark_used},
    keeper,
    model::{
        Code, Environment, Error, Result,
        node::{EndServices, NodeCall},
    },
    node::protocol::{Furnishing, Project, receive_pack},
    os::{self, tasks::blocking},
    wire::{Reader, Writer},
    workspace::{
        Git,
        transfer::{self, Transaction},
    },
};

pub const RUNS: &str = "runs";
pub const SOURCE: &str = "source";
/// The cache's latest tips have a ref each, to tell the host. It keeps the objects of all.
const STOCK_REFS: &str = "refs/stock";
const STOCK_TIPS: usize = 16;
const LOCK_POLL: Duration = Duration::from_millis(50);

fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::io(format_args!("write {}", path.display()), error)
}

async fn init(git: &Git, project: &Project, how: &str) -> Result<()> {
    os::disk::create_private_dir(git.dir())?;
    let format = format!("--object-format={}", project.object_format);
    git.run(&["init", "--quiet", "--template=", &format, how]).await.map(drop)
}

impl Far {
    fn cache_dir(&self, project: &Project) -> PathBuf {
        self.root.dir().join("cache").join(&project.key)
    }

    pub(super) async fn stock(
        &self,
        project: &Project,
        commit: &String,
        reader: &mut Reader,
        writer: &mut Writer,
    ) -> Result<()> {
        let dir = self.cache_dir(project);
        os::disk::create_private_dir(&dir)?;
        // Sessions that start together would each be sent the whole history.
        let lock = File::create(dir.join("used")).map_err(failed(&dir))?;
        while let Err(TryLockError::WouldBlock) = lock.try_lock() {
            tokio::time::sleep(LOCK_POLL).await;
        }
        let git = self.job("", Environment::default()).await?.git.at(&dir);
        if !dir.join("objects").is_dir() {
            init(&git.around(&dir), project, "--bare").await?;
        }
        // By its ref, since an object alone may be from a transfer that was cut short.
        let (tips, _) = transfer::list_refs(&git, &[STOCK_REFS.to_owned()]).await?;
        if tips.values().any(|tip| tip == commit) {
            return Ok(());
        }
        writer.send(&Ok::<_, Error>(Some(Vec::from_iter(tips.values())))).await?;
        if let Some(pack) = receive_pack(reader, &git, u64::MAX).await? {
            pack.store(&git).await?;
        }
        let mut refs = Transaction::default();
        tips.keys().rev().skip(STOCK_TIPS).for_each(|oldest| refs.delete(oldest));
        refs.set(&format!("{STOCK_REFS}/{}-{commit}", os::now().millis()), commit);
        refs.commit(&git).await
    }

    /// The commits that the cache of the repository at `source` has.
    pub(super) async fn stock_tips(&self, source: &Git) -> Result<Vec<String>> {
        if self.hello.sandbox.is_some() {
            return Ok(Vec::new());
        }
        let alternates = source.dir().join(".git/objects/info/alternates");
        let objects = fs::read_to_string(&alternates).map_err(failed(&alternates))?;
        let cache = source.at(Path::new(objects.trim_end().trim_end_matches("/objects")));
        Ok(transfer::list_refs(&cache, &[STOCK_REFS.to_owned()]).await?.0.into_values().collect())
    }

    pub(super) async fn make_place(
        &self,
        place: &str,
        project: &Project,
        settings: &[(String, String)],
    ) -> Result<()> {
        self.destroy(place).await?;
        let source = self.place_dir(place)?.join(SOURCE);
        let git = self.job(place, Environment::default()).await?.git.at(&source);
        // The session's branch must not count as checked out here, whatever its name.
        init(&git, project, "--initial-branch=hostler-source").await?;
        let objects = project.borrowed.clone().unwrap_or(self.cache_dir(project).join("objects"));
        let alternates = source.join(".git/objects/info/alternates");
        fs::write(&alternates, format!("{}\n", objects.display())).map_err(failed(&alternates))?;
        if project.borrowed.is_some() {
            // Git's gc would delete our copies of objects that the lending repository may prune.
            let config = source.join(".git/config");
            let file = File::options().append(true).open(&config);
            let no_gc = b"[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";
            file.and_then(|mut file| io::Write::write_all(&mut file, no_gc))
                .map_err(failed(&config))?;
        }
        for (name, value) in settings {
            git.run(&["config", "--", name, value]).await?;
        }
        Ok(())
    }

    pub(super) async fn furnish(
        &self,
        place: &str,
        project: &Project,
        reader: &mut Reader,
    ) -> Result<()> {
        let source = self.place_dir(place)?.join(SOURCE);
        if !source.exists() {
            return Err(Error::new(Code::NodeLost, "its directory is gone"));
        }
        let git = self.job(place, Environment::default()).await?.git.at(&source);
        while let Some(furnishing) = reader.receive().await? {
            let (Furnishing::File { path, .. }
            | Furnishing::Link { path, .. }
            | Furnishing::Submodule { path, .. }) = &furnishing;
            let path = source.join(path);
            fs::create_dir_all(path.parent().unwrap_or(&source)).map_err(failed(&path))?;
            match furnishing {
                Furnishing::File { mode, .. } => {
                    let mut options = tokio::fs::File::options();
                    let file =
                        options.write(true).create(true).truncate(true).mode(mode).open(&path);
                    reader.receive_bytes(file.await.map_err(failed(&path))?, u64::MAX).await?;
                }
                Furnishing::Link { target, .. } => symlink(target, &path).map_err(failed(&path))?,
                Furnishing::Submodule { commit, .. } => {
                    let git = git.at(&path);
                    init(&git, project, "--initial-branch=main").await?;
                    if let Some(pack) = receive_pack(reader, &git, u64::MAX).await? {
                        pack.store(&git).await?;
                    }
                    git.keep("refs/heads/main", &commit).await?;
                }
            }
        }
        Ok(())
    }

    pub(super) async fn list_places(&self) -> Result<Vec<String>> {
        let dir = self.places_dir();
        blocking(move || Ok(names_in(&dir))).await
    }

    pub(super) async fn end_runs(&self, place: &str) -> Result<()> {
        let runs = self.place_dir(place)?.join(RUNS);
        keeper::end_unattended(&runs, self.hello.close_grace).await.map(drop)
    }

    /// The directory goes last, so that a repeat still finds what is running.
    pub(super) async fn destroy(&self, place: &str) -> Result<()> {
        let dir = self.place_dir(place)?;
        if !dir.exists() {
            return Ok(());
        }
        self.end_runs(place).await?;
        self.local.end_scripts(place).await?;
        let job = self.job(place, Environment::default()).await?;
        EndServices::unpack(job.answer(EndServices { workspace: place.to_owned() }.into()).await?)?;
        // Two callers may be deleting it at once.
        crate::workspace::discard(&dir)
            .await
            .or_else(|error| if dir.exists() { Err(error) } else { Ok(()) })
    }

    /// Deletes the caches and the uploaded programs that have long been of no use.
    pub(super) async fn tidy(self: Arc<Self>) -> Result<()> {
        crate::workspace::empty_trash(self.root.dir()).await;
        blocking(move || {
            let own = os::spawn::own_path().unwrap_or_default();
            let uploads = self.root.dir().with_file_name("bin");
            if own.starts_with(&uploads) {
                mark_used(&own);
            }
            if !names_in(&self.places_dir()).is_empty() {
                return Ok(());
            }
            let caches = self.root.dir().join("cache");
            for cache in names_in(&caches).into_iter().map(|name| caches.join(name)) {
                if is_long_unused(&cache.join("used")) {
                    fs::remove_dir_all(cache).ok();
                }
            }
            let programs =
                names_in(&uploads).into_iter().filter(|name| name.starts_with("hostler-"));
            for program in programs.map(|name| uploads.join(name)) {
                if is_long_unused(&program) {
                    fs::remove_file(program).ok();
                }
            }
            Ok(())
        })
        .await
    }
}

fn names_in(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| !name.starts_with('.')).collect()
}
