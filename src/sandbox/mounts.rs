//! The files that are seen in a sandbox. Whatever is not named here is not there.
//!
//! Bubblewrap follows links as it mounts, and an agent may have planted some in the directories
//! that it can write. So a mount goes below such a directory only if that is this sandbox's alone,
//! and only once the way there has been made plain, while nothing runs inside.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs, io,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
};

use super::{Grant, NODE, WORK, bubblewrap::KERNEL_MOUNTS, toolchains::Toolchains};
use crate::{
    home::Home,
    model::{Code, Error, Result},
    os,
};

/// Where `hostler` is inside.
pub const PROGRAM_DIR: &str = "/run/hostler/bin";
const SYSTEM: [&str; 11] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/nix/store",
    "/gnu/store",
    "/var/cache/fontconfig",
    "/sys/devices/system/cpu",
];
const CREDENTIALS: [&str; 12] = [
    ".condarc",
    ".env",
    ".netrc",
    ".npmrc",
    ".pypirc",
    "auth.json",
    "config.toml",
    "credentials",
    "credentials.toml",
    "gemrc",
    "npmrc",
    "pip.conf",
];
/// These are large, and have code only.
const UNSEARCHED: [&str; 12] = [
    "Cellar",
    "envs",
    "include",
    "lib",
    "lib64",
    "libexec",
    "node_modules",
    "pkg",
    "pkgs",
    "share",
    "src",
    "test",
];
const SEARCH_DEPTH: usize = 4;
/// What git finds in the worktree from outside. The real link would lead it to settings that the
/// agent can write, and an editor runs git unasked.
const NO_REPOSITORY: &str = "gitdir: /git-works-only-inside-the-sandbox\n";

enum Mount {
    Read(PathBuf),
    /// Others may write there too, so nothing is mounted below it.
    Shared(PathBuf),
    /// Only this sandbox writes there.
    Own(PathBuf),
    /// An empty directory that cannot be written, but for what is mounted below it.
    Empty,
    /// An empty directory that can be written, and is discarded when the sandbox ends.
    Temporary,
    Link(PathBuf),
}

/// By the path inside, which puts a directory before what is below it.
pub struct Mounts {
    mounts: BTreeMap<PathBuf, Mount>,
    /// The sandbox's directory.
    dir: PathBuf,
}

impl Mounts {
    /// It blocks while it looks through the user's directories.
    pub fn plan(
        home: &Home,
        dir: &Path,
        grant: &Grant,
        cache: Option<&Path>,
        program: &Path,
    ) -> Result<Self> {
        let mut plan = Self { mounts: BTreeMap::new(), dir: dir.to_owned() };
        for path in SYSTEM.map(Path::new).into_iter().filter(|path| path.exists()) {
            plan.add(path, path.read_link().map_or(Mount::Read(path.into()), Mount::Link));
        }
        let user_home = real(grant.user_home());
        for path in ["/tmp".as_ref(), "/var/tmp".as_ref(), grant.user_home()] {
            plan.add_private(path);
        }
        plan.add_hostler(home, grant, cache, program);

        let project = grant.work.iter().map(|work| real(&work.repository));
        let mut untrusted: Vec<_> = project.chain([home.dir().to_owned()]).collect();
        let reserved = [&untrusted[..], std::slice::from_ref(&user_home)].concat();
        for path in &grant.write {
            untrusted.push(plan.add_granted(path, &reserved, &untrusted, Mount::Shared)?);
        }
        for path in &grant.read {
            plan.add_granted(path, &reserved, &untrusted, Mount::Read)?;
        }

        let mut toolchains = Toolchains::find(grant, user_home, untrusted);
        for agent in grant.agents.values() {
            agent.programs.iter().for_each(|program| toolchains.add_program(program));
            agent.dirs.iter().for_each(|dir| plan.add_private(dir));
            // One that the agent makes where the user has none stays in the sandbox.
            let existing =
                |paths: &[PathBuf]| Vec::from_iter(paths.iter().filter(|it| it.exists()).cloned());
            existing(&agent.settings)
                .iter()
                .for_each(|path| plan.add(path, Mount::Read(real(path))));
            existing(&agent.logins)
                .iter()
                .for_each(|path| plan.add(path, Mount::Shared(real(path))));
        }
        toolchains.paths.iter().for_each(|path| plan.add_with_link(path, Mount::Read));
        plan.drop_needless();
        plan.mask_secrets(home, &toolchains);
        Ok(plan)
    }

    fn add(&mut self, path: &Path, mount: Mount) {
        self.mounts.entry(path.components().collect()).or_insert(mount);
    }

    /// Mounts a path where it really is, so that its relative links hold, and links its name there.
    fn add_with_link(&mut self, path: &Path, mount: fn(PathBuf) -> Mount) {
        let real = real(path);
        self.add(&real, mount(real.clone()));
        if !path.iter().any(|part| part == "..") {
            self.add(path, Mount::Link(real));
        }
    }

    fn add_private(&mut self, path: &Path) {
        if path.is_absolute() {
            let below =
                path.components().filter(|part| matches!(part, std::path::Component::Normal(_)));
            self.add(path, Mount::Own(self.dir.join("private").join(PathBuf::from_iter(below))));
        }
    }

    fn add_hostler(&mut self, home: &Home, grant: &Grant, cache: Option<&Path>, program: &Path) {
        self.add(&Path::new(PROGRAM_DIR).join("hostler"), Mount::Read(program.into()));
        self.add(home.dir(), Mount::Empty);
        self.add(&home.agent_dir(""), Mount::Temporary);
        let installed = fs::read_dir(home.agent_dir("")).into_iter().flatten().flatten();
        for agent in installed.map(|entry| entry.path()).filter(|path| path.is_dir()) {
            self.add(&agent, Mount::Read(agent.clone()));
        }
        let node = self.dir.join(NODE);
        self.add(&node, Mount::Own(node.clone()));
        cache.inspect(|cache| self.add(cache, Mount::Shared(cache.into())));
        let Some(work) = &grant.work else { return };
        let worktree = self.dir.join(WORK).join(&work.name);
        self.add(&worktree, Mount::Own(worktree.clone()));
        self.add(&worktree.join(".git"), Mount::Shared(self.dir.join("gitlink")));
        self.add(&real(&work.repository), Mount::Empty);
        work.objects.iter().for_each(|objects| self.add_with_link(objects, Mount::Read));
    }

    /// Returns where the path really is.
    fn add_granted(
        &mut self,
        path: &Path,
        reserved: &[PathBuf],
        untrusted: &[PathBuf],
        mount: fn(PathBuf) -> Mount,
    ) -> Result<PathBuf> {
        let refuse = |why: &str| {
            let message = format!("a sandbox cannot be given {}: {why}", path.display());
            Error::new(Code::InvalidConfig, message)
                .with_hint("correct `read` or `write` in [nodes.sandbox]")
        };
        let real = path.canonicalize().map_err(|error| refuse(&error.to_string()))?;
        let is_in = |dir: &PathBuf| path.starts_with(dir) || real.starts_with(dir);
        // The user's home is last in `reserved`, and may itself be a repository.
        let holds_home = |dir: &PathBuf| reserved.last().is_some_and(|home| home.starts_with(dir));
        if reserved.iter().any(|dir| dir.starts_with(&real)) {
            return Err(refuse("it has your home, Hostler's or the project in it"));
        } else if untrusted.iter().any(|dir| is_in(dir) && !holds_home(dir)) {
            return Err(refuse(
                "it is in Hostler's home, the project, or a path that a sandbox writes",
            ));
        }
        self.add_with_link(path, mount);
        Ok(real)
    }

    /// The nearest mount that `path` is below.
    fn above(&self, path: &Path) -> Option<(&PathBuf, &Mount)> {
        path.ancestors().skip(1).find_map(|dir| self.mounts.get_key_value(dir))
    }

    fn drop_needless(&mut self) {
        for path in Vec::from_iter(self.mounts.keys().cloned()) {
            let is_needless = matches!(
                (self.above(&path), &self.mounts[&path]),
                (Some((_, Mount::Shared(_) | Mount::Link(_))), _)
                    | (Some((_, Mount::Read(_))), Mount::Read(_) | Mount::Link(_))
            );
            if is_needless {
                self.mounts.remove(&path);
            }
        }
    }

    /// A read-only mount does not stop a connection to a socket, nor root from reading its keys.
    fn mask_secrets(&mut self, home: &Home, toolchains: &Toolchains) {
        let mut secrets = vec![real(home.config_file())];
        let is_private = |entry: &fs::DirEntry| {
            entry.metadata().is_ok_and(|file| file.permissions().mode() & 0o004 == 0)
                && os::disk::is_readable(&entry.path())
        };
        search("/etc".as_ref(), SEARCH_DEPTH, &is_private, &mut secrets);
        let is_credential =
            |entry: &fs::DirEntry| CREDENTIALS.iter().any(|name| entry.file_name() == *name);
        let is_searched = |dir: &PathBuf| {
            matches!(self.mounts.get(dir), Some(Mount::Read(_)))
                && !UNSEARCHED.iter().any(|name| dir.ends_with(name))
        };
        for dir in toolchains.paths.iter().map(|path| real(path)).filter(is_searched) {
            search(&dir, SEARCH_DEPTH, &is_credential, &mut secrets);
        }
        toolchains.homes.iter().for_each(|dir| search(dir, 1, &is_credential, &mut secrets));
        secrets.extend(os::machine::socket_paths().iter().map(|socket| real(socket)));
        secrets.sort();
        for secret in secrets {
            if matches!(self.above(&secret), Some((_, Mount::Read(_)))) && secret.exists() {
                let empty = Mount::Read(self.dir.join("empty"));
                self.add(&secret, if secret.is_dir() { Mount::Empty } else { empty });
            }
        }
    }

    /// Makes what the mounts need, and returns them as bubblewrap's arguments. Nothing may be
    /// running in the sandbox.
    pub fn prepare(&self) -> Result<Vec<OsString>> {
        let failed = |error| Error::io(format_args!("prepare {}", self.dir.display()), error);
        fs::write(self.dir.join("empty"), "").map_err(failed)?;
        let (mut arguments, mut last) = (Vec::<OsString>::new(), Vec::<OsString>::new());
        for (path, mount) in &self.mounts {
            self.make_way(path, mount).map_err(failed)?;
            let (flag, source) = match mount {
                Mount::Read(source) => ("--ro-bind", Some(source)),
                Mount::Shared(source) | Mount::Own(source) => ("--bind", Some(source)),
                Mount::Link(target) => ("--symlink", Some(target)),
                Mount::Empty | Mount::Temporary => ("--tmpfs", None),
            };
            arguments.push(flag.into());
            arguments.extend(source.into_iter().chain([path]).map(OsString::from));
            if matches!(mount, Mount::Empty) {
                last.extend(["--remount-ro".into(), path.into()]);
            }
        }
        last.extend(KERNEL_MOUNTS.split(' ').chain(["--remount-ro", "/"]).map(OsString::from));
        Ok([arguments, last].concat())
    }

    fn make_way(&self, path: &Path, mount: &Mount) -> io::Result<()> {
        if let Mount::Own(source) = mount {
            make_plain_dirs(&self.dir, source.strip_prefix(&self.dir).map_err(io::Error::other)?)?;
        }
        let Some((above, Mount::Own(root))) = self.above(path) else { return Ok(()) };
        let below = path.strip_prefix(above).map_err(io::Error::other)?;
        make_plain_dirs(root, below.parent().unwrap_or(below))?;
        let point = root.join(below);
        match mount {
            Mount::Link(_) => os::disk::remove_tree(&point),
            Mount::Shared(link) if link.starts_with(&self.dir) => {
                fs::File::options().append(true).create(true).open(link)?;
                os::disk::remove_tree(&point).and_then(|()| fs::write(&point, NO_REPOSITORY))
            }
            Mount::Read(source) | Mount::Shared(source) if !source.is_dir() => {
                os::disk::remove_tree(&point).and_then(|()| fs::write(&point, ""))
            }
            _ => make_plain_dirs(root, below),
        }
    }
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Makes each directory from `root` down to `below`, in place of whatever else has its name.
fn make_plain_dirs(root: &Path, below: &Path) -> io::Result<()> {
    let mut dir = root.to_owned();
    for name in below {
        dir.push(name);
        match dir.symlink_metadata().ok().filter(fs::Metadata::is_dir) {
            Some(found) if found.permissions().mode() & 0o700 == 0o700 => {}
            Some(_) => fs::set_permissions(&dir, fs::Permissions::from_mode(0o700))?,
            None => os::disk::remove_tree(&dir).and_then(|()| fs::create_dir(&dir))?,
        }
    }
    Ok(())
}

/// Adds the sockets below `dir` to `found`, and whatever else `is_secret`. It follows no link.
fn search(
    dir: &Path,
    depth: usize,
    is_secret: &dyn Fn(&fs::DirEntry) -> bool,
    found: &mut Vec<PathBuf>,
) {
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let Some(kind) = entry.file_type().ok().filter(|kind| !kind.is_symlink()) else { continue };
        if kind.is_socket() || is_secret(&entry) {
            found.push(entry.path());
        } else if kind.is_dir()
            && depth > 1
            && !UNSEARCHED.iter().any(|name| entry.file_name() == *name)
        {
            search(&entry.path(), depth - 1, is_secret, found);
        }
    }
}
