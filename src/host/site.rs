//! Where a new session is to work, and making that place.

use super::{Host, create::ID_BYTES, history, work};
use crate::{
    model::{
        Code, Environment, Error, EventKind, Fork, NewSession, Placement, Repo, RepoSettings,
        Result, Shelf, Workspace, WorkspaceState,
    },
    os,
    workspace::{self, Checkout, Git, Saved, Start, Worktree, refs},
};

pub struct Site {
    pub git: Git,
    pub placement: Placement,
    /// What the session's transcript is to begin with.
    pub events: Vec<EventKind>,
    kind: Kind,
}

enum Kind {
    /// The workspace with this id.
    Shared(String),
    InPlace(Option<Checkout>),
    Worktree(Box<Plan>),
}

struct Plan {
    start: Start,
    branch: Option<String>,
    seed: Seed,
    settings: RepoSettings,
}

/// What a new worktree gets on top of its base.
enum Seed {
    Nothing,
    /// What is not committed in the checkout that the session was started from.
    Changes,
    Saved(Saved),
}

impl Host {
    pub(super) async fn choose_site(&self, new: &NewSession, env: &Environment) -> Result<Site> {
        let git = |dir| Git::new(dir, env).within(self.shared.config.git_timeout);
        let fork = new.fork.as_ref().map(|fork| &fork.session);
        if let Some(other) = new.follow_up.as_ref().or(new.workspace.as_ref()).or(fork) {
            let other = self.shared.store.header(other).await?;
            let (git, placement) = (git(&other.workspace.path), other.placement.clone());
            let settings =
                self.settings_for(new, other.workspace.repos.first().map(|repo| &*repo.source))?;
            let Some(fork) = &new.fork else {
                return Ok(Site {
                    git,
                    placement,
                    events: Vec::new(),
                    kind: Kind::Shared(other.workspace.id),
                });
            };
            let (git, start, saved) = self.fork_point(&git, &other.workspace, fork).await?;
            let last = fork.turn.unwrap_or(u32::MAX);
            let recap = history::what_was_said(&*self.shared.store, &other.id, last).await?;
            let events = vec![EventKind::Forked { source: other.id, name: other.name, recap }];
            let plan =
                Plan { start, branch: new.branch.clone(), seed: Seed::Saved(saved), settings };
            return Ok(Site { git, placement, events, kind: Kind::Worktree(Box::new(plan)) });
        }
        let cwd = workspace::directory(&new.cwd)?;
        let git = git(&cwd);
        let checkout = workspace::locate(&git).await?;
        let placement = Placement::of(checkout.as_ref().map(|checkout| checkout.project.clone()));
        let settings = self.settings_for(new, placement.project.as_deref())?;
        let wants_worktree =
            new.worktree == Some(true) || new.base.is_some() || new.branch.is_some();
        let mut events = Vec::new();
        let kind = match checkout {
            None if wants_worktree => {
                return Err(Error::invalid(format!(
                    "{} is not in a git repository",
                    cwd.display()
                )));
            }
            None => Kind::InPlace(None),
            // Inside a worktree of ours, that is the workspace, so it cannot be removed from under us.
            Some(checkout) if new.worktree == Some(false) => {
                match self.shared.store.workspace_at(&checkout.root).await? {
                    Some(ours) if ours.worktree => Kind::Shared(ours.id),
                    _ => Kind::InPlace(Some(checkout)),
                }
            }
            Some(checkout) => {
                let start = Start::of(&git, &checkout, new.base.as_deref()).await?;
                if !new.include_changes && new.base.is_none() {
                    events.extend(left_behind(&git).await);
                }
                let seed = if new.include_changes { Seed::Changes } else { Seed::Nothing };
                Kind::Worktree(Box::new(Plan { start, branch: new.branch.clone(), seed, settings }))
            }
        };
        Ok(Site { git, placement, events, kind })
    }

    fn settings_for(
        &self,
        new: &NewSession,
        project: Option<&std::path::Path>,
    ) -> Result<RepoSettings> {
        let Some(project) = project else { return Ok(RepoSettings::default()) };
        let settings = work::scripts::settings(&self.shared, project)?;
        let by_default = self.shared.current_config()?.auto_commit;
        Ok(RepoSettings {
            auto_commit: new.auto_commit.or(settings.auto_commit).or(Some(by_default)),
            ..settings
        })
    }

    async fn fork_point(
        &self,
        git: &Git,
        of: &Workspace,
        fork: &Fork,
    ) -> Result<(Git, Start, Saved)> {
        let repo = work::repo_of(of)?;
        let source = git.at(&repo.source);
        let saved = match fork.turn {
            Some(turn) => {
                if !self.turn(&fork.session, turn).await?.status.has_ended() {
                    return Err(Error::new(
                        Code::SessionActive,
                        format!("turn {turn} has not ended"),
                    ));
                }
                self.shared.gates.get(&of.id).checkpoints().await;
                Saved::find(&source, &refs::after(&fork.session, turn)).await?
            }
            None if of.is_away() => Saved::find(&source, &refs::shelved(&of.id)).await?,
            None => {
                self.shared.gates.get(&of.id).checkpoints().await;
                Some(Saved::take(&git.at_root().await?, &of.private, "Fork").await?.0)
            }
        };
        let saved = saved
            .ok_or_else(|| Error::new(Code::InvalidState, "there is no checkpoint to fork from"))?;
        let unborn = || {
            Error::new(Code::InvalidState, "the repository had no commit to start a worktree from")
        };
        let head = saved.head.clone().ok_or_else(unborn)?;
        let target = repo.target.clone().or(repo.branch.clone().filter(|_| !of.worktree));
        // The fork has the other session's work too, unless that has landed since.
        let commit = match &repo.base_commit {
            Some(base) if of.worktree && source.is_ancestor(base, &head).await? => base.clone(),
            _ => match &target {
                Some(target) => source
                    .ask(&["merge-base", &head, &format!("refs/heads/{target}")])
                    .await?
                    .unwrap_or(head),
                None => head,
            },
        };
        Ok((source, Start { project: repo.source.clone(), commit, target }, saved))
    }

    pub(super) async fn make_workspace(&self, site: &Site, name: &str) -> Result<Workspace> {
        let (store, git, id) = (&self.shared.store, &site.git, os::random_hex(ID_BYTES)?);
        match &site.kind {
            Kind::Shared(id) => {
                let workspace = store.workspace(id).await?;
                work::check_present(&workspace)?;
                workspace::directory(&workspace.path).map(|_| workspace)
            }
            Kind::InPlace(checkout) => {
                let id = store.workspace_at(git.dir()).await?.map_or(id, |known| known.id);
                let repo = checkout.as_ref().map(|checkout| Repo {
                    source: checkout.project.clone(),
                    branch: checkout.branch.clone(),
                    base_commit: checkout.head.clone(),
                    target: None,
                    landed: false,
                });
                let workspace = Workspace::new(id, git.dir().to_owned(), false, repo);
                store.put_workspace(&workspace).await.map(|()| workspace)
            }
            Kind::Worktree(plan) => {
                let worktrees = self.shared.home.worktrees_dir();
                let mut workspace =
                    Worktree::plan(git, &plan.start, &worktrees, id, name, plan.branch.as_deref())
                        .await?;
                workspace.auto_commit = plan.settings.auto_commit == Some(true);
                if plan.settings.setup.is_some() {
                    workspace.state = WorkspaceState::Unprepared;
                }
                // On record first, so that the next host can take back one that a crash cuts short.
                store.put_workspace(&workspace).await?;
                let made = async {
                    workspace.private = fill(git, &workspace, plan).await?;
                    if workspace.private.is_empty() {
                        Ok(())
                    } else {
                        store.put_workspace(&workspace).await
                    }
                };
                if let Err(error) = made.await {
                    self.discard_if_unused(git, &workspace).await;
                    return Err(error);
                }
                Ok(workspace)
            }
        }
    }

    pub(super) async fn discard_if_unused(&self, git: &Git, workspace: &Workspace) {
        if let Some(worktree) = Worktree::of(workspace, git)
            && work::users(&self.shared, workspace, Shelf::Any)
                .await
                .is_ok_and(|users| users.is_empty())
            && worktree.undo_creation().await.is_ok()
        {
            let _ = self.shared.store.delete_workspace(&workspace.id).await;
        }
    }
}

/// Makes the worktree and all that is in it. Returns its private files.
async fn fill(git: &Git, workspace: &Workspace, plan: &Plan) -> Result<Vec<String>> {
    let worktree = work::worktree_of(workspace, git)?;
    worktree.create().await?;
    let private =
        workspace::furnish(&worktree.source, &workspace.path, &plan.settings.copy).await?;
    match &plan.seed {
        Seed::Nothing => {}
        Seed::Saved(saved) => saved.restore(&worktree.git(), &private).await?,
        Seed::Changes => {
            let changes =
                Saved::take_exactly(&git.at_root().await?, &private, "Included changes", None)
                    .await?;
            changes.restore(&worktree.git(), &private).await?;
        }
    }
    Ok(private)
}

async fn left_behind(git: &Git) -> Option<EventKind> {
    let status = [
        "status",
        "--porcelain",
        "-z",
        "--no-renames",
        "--untracked-files=normal",
        "--ignore-submodules=dirty",
    ];
    let changes = git.list(&status).await.ok()?;
    let is_ours = |path: &&str| matches!(*path, ".hostler.toml" | ".worktreeinclude");
    let paths: Vec<_> =
        changes.iter().filter_map(|entry| entry.get(3..)).filter(|path| !is_ours(path)).collect();
    let message = format!(
        "your uncommitted changes ({}) are not in the worktree; `--include-changes` brings them",
        workspace::some_of(&paths, 3)
    );
    (!paths.is_empty()).then(|| EventKind::notice("changes_left_behind", message))
}
