//! Making a worktree in a new place: the project's objects first, then the files that git does not
//! have, and then the checkout.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use super::{LISTED, Remote, exchange::Errand, mirror::read_with_tips};
use crate::{
    link::Service,
    model::{
        Code, Error, Place, Result,
        node::{Checkout, Filled},
        refs,
    },
    node::protocol::{Done, Furnishing, Project, Request, Task, send_pack},
    os::tasks::blocking,
    wire::Writer,
    workspace::{
        self, Git,
        transfer::{self, Pack, Refs, is_object_id},
    },
};

/// Commits are made on the node, so their hooks run there.
const HOOKS: [&str; 4] = ["pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg"];
/// The latest tags in its history go along, since builds take their version from `git describe`.
const TAGS: &str = "--count=100";

impl Remote<'_> {
    pub(super) async fn fill(&self, checkout: &Checkout, copy: &[String]) -> Result<Filled> {
        let (git, links, place) = (self.job.source(checkout), &self.nodes.links, self.place()?);
        let (base, borrows) = (checkout.base.clone().unwrap_or_default(), self.borrows().await?);
        if borrows && links.sandboxes.is_used(&place.id) {
            links.without_link(place, links.sandboxes.clear(&place.id)).await?;
        }
        // With nothing in it yet, a sandbox that cannot start is not worth waiting for.
        let empty = if borrows { Place::new(&place.node, place.id.clone()) } else { place.clone() };
        let ((mut errand, files), tags, mut project, _) = tokio::try_join!(
            check_out(&git, checkout),
            tags_in(&git, &base),
            project_of(&git, checkout),
            self.interruptible(links.root(&empty)),
        )?;
        errand.needs.push(base.clone());
        (errand.extra, errand.borrows_history) = (tags, borrows);
        match borrows {
            true => {
                project.borrowed = workspace::object_dirs(&checkout.repository).into_iter().next()
            }
            false => self.interruptible(self.stock(&git, &project, base)).await?,
        }
        let sent = self.interruptible(self.furnish(&git, project, copy, &files)).await?;
        let returned = match self.exchange(checkout, errand).await {
            Err(error) if borrows && error.code == Code::GitFailed && is_partial(&git).await => {
                return Err(error.context(
                    "a sandbox cannot fetch what a partial clone lacks; \
                     `git sparse-checkout disable` fetches its files",
                ));
            }
            returned => returned?,
        };
        // Users open this path, so the host works it out and does not trust the sandbox for it.
        let own_path = borrows.then(|| links.sandboxes.worktree(&place.id, &checkout.name()));
        let Done::Copies(mut copies) = returned.done else {
            return Err(Error::new(Code::LaunchFailed, "the node did not make the worktree"));
        };
        // A copy must never land, whatever the node says of it.
        let named = copies.paths();
        let is_named = |path: &String| named.iter().any(|named| Path::new(path).starts_with(named));
        copies.ignored.extend(sent.into_iter().filter(|path| !is_named(path)).take(LISTED / 10));
        Ok(Filled { path: own_path.unwrap_or(returned.path), branch: None, copies })
    }

    /// Sends the project's cache what it lacks of `commit`'s history.
    async fn stock(&self, git: &Git, project: &Project, commit: String) -> Result<()> {
        let mut channel = self.nodes.links.open(self.place()?, Service::Work).await?;
        let request = Request::Stock { project: project.clone(), commit: commit.clone() };
        let Some(mut tips) = channel.ask::<Option<Vec<String>>>(&request).await? else {
            return Ok(());
        };
        tips.retain(|tip| is_object_id(tip));
        tips.truncate(LISTED);
        let pack = Pack::make(git, &[commit], &tips).await?;
        tracing::info!(
            node = self.node,
            objects = pack.as_ref().map_or(0, Pack::objects),
            "sending history"
        );
        send_pack(&mut channel.writer, pack.as_ref()).await?;
        channel.reader.answer::<Option<()>>().await.map(drop)
    }

    /// Sends the submodules' commits that `revision` has, before the worktree moves on to that. If
    /// this fails, the node tries their remotes, and its call says how that went.
    pub(super) async fn restock(&self, checkout: &Checkout, revision: &str) {
        let git = self.job.source(checkout);
        let restock = async {
            let Some((source, _)) = workspace::files_to_copy(&git, &[]).await?.0 else {
                return Ok(());
            };
            let (place, project) = (self.place()?, project_of(&git, checkout).await?);
            let mut channel = self.nodes.links.open(place, Service::Work).await?;
            let (place, settings) = (place.id.clone(), Vec::new());
            channel
                .writer
                .send(&Request::Furnish { place, project, settings, is_addition: true })
                .await?;
            let had = refs::mirror(&checkout.workspace);
            send_submodules(&mut channel.writer, &source, revision, Some(&had)).await?;
            channel.ask::<()>(&None::<Furnishing>).await
        };
        if checkout.repository.join(".gitmodules").exists() {
            self.interruptible(restock).await.ok();
        }
    }

    /// Returns the paths that were copied. `files` is the tree that is to be checked out.
    async fn furnish(
        &self,
        git: &Git,
        project: Project,
        copy: &[String],
        files: &str,
    ) -> Result<Vec<String>> {
        let setting = async |name: &str| {
            let value = git.ask(&["config", "--get", name]).await?;
            Ok(value.map(|value| (name.to_owned(), value)))
        };
        let ((wanted, hooks), name, email) = tokio::try_join!(
            workspace::files_to_copy(git, copy),
            setting("user.name"),
            setting("user.email")
        )?;
        let hooks_path = hooks.clone().map(|dir| ("core.hooksPath".to_owned(), dir));
        let settings = [hooks_path, name, email].into_iter().flatten().collect();
        let mut channel = self.nodes.links.open(self.place()?, Service::Work).await?;
        let request = Request::Furnish {
            place: self.place()?.id.clone(),
            project,
            settings,
            is_addition: false,
        };
        let writer = &mut channel.writer;
        let send = async {
            writer.send(&request).await?;
            send_ignore_rules(writer, git).await?;
            let shallow = git.own_file("shallow").await?;
            if shallow.is_file() {
                send_file(writer, &shallow, ".git/shallow".into()).await?;
            }
            if hooks.is_none() {
                send_hooks(writer, &git.own_file("hooks").await?).await?;
            }
            if let Some((source, paths)) = &wanted {
                send_submodules(writer, source, files, None).await?;
                send_copies(writer, source.dir(), paths.clone()).await?;
            }
            writer.send(&None::<Furnishing>).await?;
            std::future::pending().await
        };
        // A node that cannot take them says why before it has read them all.
        tokio::select! {
            biased;
            answer = channel.reader.answer::<()>() => answer?,
            failed = send => return failed,
        }
        Ok(wanted.map(|wanted| wanted.1).unwrap_or_default())
    }
}

/// The errand that makes the worktree, and the tree or commit that has its files.
async fn check_out(git: &Git, checkout: &Checkout) -> Result<(Errand, String)> {
    let base = checkout.base.clone().unwrap_or_default();
    let at_base = Errand::new(Task::CheckOut { mirror: None, branch_tip: None }).fetching(None);
    if checkout.is_scratch() {
        return Ok((at_base, base));
    }
    let (mirror, [agreed, tip]) = read_with_tips(git, checkout).await?;
    // As for a new session. That spares reading every file twice, and fetching the mirror again.
    if [&mirror.head, &agreed, &tip].iter().all(|it| it.as_ref() == Some(&base)) {
        let (index, aside) = (format!("{}^1", mirror.commit), refs::aside(&checkout.workspace));
        let (files, staged, merging, aside) = tokio::try_join!(
            git.tree_of(&base),
            git.tree_of(&index),
            mirror.merging(git),
            git.commit(&aside)
        )?;
        if files == mirror.tree && staged == files && merging.or(aside).is_none() {
            return Ok((at_base, base));
        }
    }
    let head = mirror.head.clone().unwrap_or_default();
    // The branch stays where it was if the agent had left it behind.
    let branch_tip = match agreed {
        Some(agreed) if !git.is_ancestor(&agreed, &head).await? => agreed,
        _ => head,
    };
    let needs = vec![mirror.commit.clone(), branch_tip.clone()];
    let task = Task::CheckOut { mirror: Some(mirror.commit), branch_tip: Some(branch_tip) };
    Ok((Errand { needs, ..Errand::new(task) }, mirror.tree))
}

async fn is_partial(git: &Git) -> bool {
    matches!(git.ask(&["config", "--get-regexp", r"^remote\..*\.promisor$"]).await, Ok(Some(_)))
}

async fn project_of(git: &Git, checkout: &Checkout) -> Result<Project> {
    // A cache that was filled from a shallow clone lacks what that is deepened by.
    let shallow = tokio::fs::read(git.own_file("shallow").await?).await.unwrap_or_default();
    let path = checkout.repository.as_os_str().as_encoded_bytes();
    Ok(Project {
        key: hex::encode(&Sha256::new().chain_update(path).chain_update(shallow).finalize()[..8]),
        object_format: git.line(&["rev-parse", "--show-object-format"]).await?,
        borrowed: None,
    })
}

async fn tags_in(git: &Git, commit: &str) -> Result<Refs> {
    let (format, merged) = ("--format=%(refname) %(objectname)", format!("--merged={commit}"));
    let list = ["for-each-ref", format, "--sort=-creatordate", TAGS, &merged, "refs/tags"];
    let listed = git.run(&list).await?;
    let tags = listed.lines().filter_map(|line| line.split_once(' '));
    Ok(tags.map(|(name, id)| (name.to_owned(), id.to_owned())).collect())
}

/// The user's own rules and then the repository's, as one file in which the later win.
async fn send_ignore_rules(writer: &mut Writer, git: &Git) -> Result<()> {
    let env = git.env();
    let config = env.get("XDG_CONFIG_HOME").filter(|dir| !dir.is_empty()).map(str::to_owned);
    let usual = config.unwrap_or_else(|| env.expand_home("~/.config")) + "/git/ignore";
    let own = git.ask(&["config", "--type=path", "core.excludesFile"]).await?.unwrap_or(usual);
    let mut rules = Vec::new();
    for file in [git.dir().join(own), git.own_file("info/exclude").await?] {
        // Git goes on without a file that it cannot read, and skips a byte order mark.
        let bytes = tokio::fs::read(file).await.unwrap_or_default();
        rules.extend([bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes), b"\n"].concat());
    }
    writer.send(&Some(Furnishing::File { path: ".git/info/exclude".into(), mode: 0o644 })).await?;
    writer.send_bytes(rules.as_slice()).await
}

/// With the scripts beside them that they may call. No hook has a dot in its name.
async fn send_hooks(writer: &mut Writer, dir: &Path) -> Result<()> {
    let Ok(mut entries) = tokio::fs::read_dir(dir).await else { return Ok(()) };
    while let Ok(Some(entry)) = entries.next_entry().await {
        let (file, name) = (entry.path(), entry.file_name());
        let is_helper = file.extension().is_some_and(|extension| extension != "sample");
        if (is_helper || HOOKS.iter().any(|hook| name == *hook)) && file.is_file() {
            send_file(writer, &file, Path::new(".git/hooks").join(name)).await?;
        }
    }
    Ok(())
}

async fn send_file(writer: &mut Writer, file: &Path, path: PathBuf) -> Result<()> {
    let failed = |error| Error::io(format_args!("copy {}", file.display()), error);
    let file = tokio::fs::File::open(file).await.map_err(failed)?;
    let mode = file.metadata().await.map_err(failed)?.permissions().mode() & 0o777;
    writer.send(&Some(Furnishing::File { path, mode })).await?;
    writer.send_bytes(file).await
}

/// A link stays one if what it leads to goes along. Otherwise its file is sent in its place.
async fn send_copies(writer: &mut Writer, root: &Path, paths: Vec<String>) -> Result<()> {
    let dir = root.to_owned();
    let entries = blocking(move || {
        let (mut pending, mut entries) =
            (Vec::from_iter(paths.iter().map(PathBuf::from)), Vec::new());
        while let Some(path) = pending.pop() {
            let failed = |error| Error::io(format_args!("copy {}", path.display()), error);
            let (file, kind) =
                (dir.join(&path), dir.join(&path).symlink_metadata().map_err(failed)?);
            // Git lists a repository among the files as its directory.
            if kind.is_dir() {
                let names = fs::read_dir(&file).map_err(failed)?.flatten().map(|it| it.file_name());
                pending.extend(names.filter(|name| name != ".git").map(|name| path.join(name)));
                continue;
            }
            let goes_along = |real: PathBuf| {
                let inside = real.strip_prefix(&dir).ok().and_then(Path::to_str);
                inside
                    .is_some_and(|it| real.is_dir() || paths.binary_search(&it.to_owned()).is_ok())
            };
            let link = file
                .read_link()
                .ok()
                .filter(|it| it.is_relative() && file.canonicalize().is_ok_and(goes_along));
            entries.extend((link.is_some() || file.is_file()).then_some((path, link)));
        }
        Ok(entries)
    });
    for (path, link) in entries.await? {
        match link {
            Some(target) => writer.send(&Some(Furnishing::Link { path, target })).await?,
            None => send_file(writer, &root.join(&path), path).await?,
        }
    }
    Ok(())
}

/// Sends each submodule that the user has a clone of, so that the node needs no key to fetch it.
/// The node has those of the tree that it `had`.
async fn send_submodules(
    writer: &mut Writer,
    source: &Git,
    files: &str,
    had: Option<&str>,
) -> Result<()> {
    if !source.dir().join(".gitmodules").exists() {
        return Ok(());
    }
    for entry in source.list(&["ls-tree", "-r", "-z", files]).await? {
        let Some((commit, path)) =
            entry.strip_prefix("160000 commit ").and_then(|it| it.split_once('\t'))
        else {
            continue;
        };
        // The path may be a node's choice, so it must be a submodule in the user's checkout too.
        let staged = source.list_paths(&["ls-files", "--stage", "-z"], &[path.to_owned()]).await?;
        let (clone, commit) =
            (source.in_other_repository(&source.dir().join(path)), commit.to_owned());
        if matches!(&staged[..], [only] if only.starts_with("160000 ") && only.ends_with(&format!("\t{path}")))
            && clone.dir().join(".git").exists()
            && !transfer::find_objects(&clone, [&commit]).await?.is_empty()
        {
            let former = match had {
                Some(had) => {
                    source
                        .ask(&["rev-parse", "--verify", "--quiet", &format!("{had}:{path}")])
                        .await?
                }
                None => None,
            };
            if former.as_ref() == Some(&commit) {
                continue;
            }
            let pack = Pack::make(&clone, std::slice::from_ref(&commit), former.as_slice()).await?;
            writer.send(&Some(Furnishing::Submodule { path: path.into(), commit })).await?;
            send_pack(writer, pack.as_ref()).await?;
        }
    }
    Ok(())
}
