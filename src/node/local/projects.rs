//! Where a directory stands, and what its repository says of itself.

use std::path::{Path, PathBuf};

use super::{Job, Serve};
use crate::{
    config::RepoFile,
    model::{
        Directories, Error, Project, ProposedSettings, RepoSettings, Result, Trusted,
        node::{
            CompleteDirectory, DescribeProject, FindProject, FindRefs, FindStart, ListUncommitted,
            Locate, Location, ProposeSettings, ReadSettings, ResolveDirectory, Start,
            TrustSettings, Warning,
        },
    },
    os::tasks::blocking,
    sandbox::Sandboxes,
    workspace::{
        self, Layout,
        remote::{self, TargetRef},
    },
};

const BRANCHES: usize = 200;

impl Serve for ResolveDirectory {
    async fn serve(self, _: &Job) -> Result<PathBuf> {
        blocking(move || workspace::directory(&self.path)).await
    }
}

impl Serve for CompleteDirectory {
    async fn serve(self, _: &Job) -> Result<Directories> {
        blocking(move || Ok(workspace::complete_directory(&self.typed))).await
    }
}

impl Serve for ProposeSettings {
    async fn serve(self, job: &Job) -> Result<ProposedSettings> {
        workspace::propose_settings(&job.git.at(&self.project), self.write).await
    }
}

impl Serve for FindProject {
    async fn serve(self, job: &Job) -> Result<Option<PathBuf>> {
        let (dir, home) = (self.dir.clone(), job.home().clone());
        let layout = move |dir: PathBuf| {
            Sandboxes::project_around(&home, &dir)
                .map_or_else(|| workspace::layout_of(&dir), Layout::Project)
        };
        match blocking(move || workspace::directory(&dir).map(layout)).await? {
            Layout::OutsideGit => Ok(None),
            Layout::Project(project) => Ok(Some(project)),
            Layout::Unusual => {
                Ok(Locate { dir: self.dir }.serve(job).await?.map(|location| location.project))
            }
        }
    }
}

impl Serve for Locate {
    async fn serve(self, job: &Job) -> Result<Option<Location>> {
        let dir = ResolveDirectory { path: self.dir }.serve(job).await?;
        // Git would go by whatever repository the agent has made there.
        if dir.starts_with(job.home().sandboxes_dir()) {
            let error = Error::invalid(format!("{} is in a sandbox", dir.display()));
            return Err(
                error.with_hint("give the command in your own checkout, or use `hostler fork`")
            );
        }
        workspace::locate(&job.git.around(&dir)).await
    }
}

impl Serve for DescribeProject {
    async fn serve(self, job: &Job) -> Result<Project> {
        let Some(Location { root, project, branch, .. }) =
            Locate { dir: self.dir }.serve(job).await?
        else {
            return Ok(Project::default());
        };
        let (count, name) = (format!("--count={BRANCHES}"), "--format=%(refname:lstrip=2)");
        let list = ["for-each-ref", "--sort=-committerdate", &count, name, "refs/heads"];
        let branches = job.git.at(&root).run(&list).await?.lines().map(str::to_owned).collect();
        let list = ["for-each-ref", "--sort=-committerdate", &count, name, "refs/remotes"];
        let listed = job.git.at(&root).run(&list).await?;
        let remote_branches =
            listed.lines().filter(|it| !it.ends_with("/HEAD")).map(str::to_owned).collect();
        let file = workspace::find_settings(&job.git.at(&project), self.target.as_deref()).await?;
        Ok(Project {
            path: Some(project),
            branch,
            branches,
            remote_branches,
            settings: file.map(|file| file.settings),
        })
    }
}

impl Serve for ReadSettings {
    async fn serve(self, job: &Job) -> Result<RepoSettings> {
        job.trusted_settings(&self.project, None).await
    }
}

impl Job {
    pub async fn trusted_settings(
        &self,
        project: &Path,
        target: Option<&str>,
    ) -> Result<RepoSettings> {
        let file = workspace::find_settings(&self.git.at(project), target).await?;
        let trusted = self.node.home.trusted_dir();
        blocking(move || RepoFile::trusted_settings(file, &trusted)).await
    }
}

impl Serve for TrustSettings {
    async fn serve(self, job: &Job) -> Result<Trusted> {
        let trusted = job.node.home.trusted_dir();
        let git = job.git.at(&self.project);
        let file = workspace::find_settings(&git, self.target.as_deref()).await?;
        blocking(move || match file {
            Some(file) => file.trust(&trusted),
            None => Ok(Trusted { file: None, settings: RepoSettings::default() }),
        })
        .await
    }
}

impl Serve for FindStart {
    async fn serve(self, job: &Job) -> Result<(Start, Vec<Warning>)> {
        let (git, mut warnings) = (job.git.at(&self.location.root), Vec::new());
        if let Some(target) = &self.target {
            let hurried = git.clone().within(job.node.config.fetch_timeout);
            warnings.extend(remote::refresh_target(&hurried, target).await?);
        }
        let mut start = Start::of(&git, &self.location, self.base.as_deref()).await?;
        let is_named = self.target.is_some();
        start.target = self.target.or(start.target);
        let Some(target) = &start.target else { return Ok((start, warnings)) };
        match TargetRef::find(&git, target).await? {
            Some(found) => {
                // With a base of its own, the session does not start from the stale commit.
                warnings.extend(
                    found.warning().filter(|_| self.base.is_none() || start.commit == found.tip),
                );
                if is_named && self.base.is_none() {
                    start.commit = found.tip;
                }
            }
            None if is_named => return Err(Error::no_such_branch(target)),
            None => {}
        }
        Ok((start, warnings))
    }
}

impl Serve for ListUncommitted {
    async fn serve(self, job: &Job) -> Result<Vec<String>> {
        let status = [
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=normal",
            "--ignore-submodules=dirty",
        ];
        let entries = job.git.at(&self.dir).list(&status).await?;
        Ok(entries.iter().filter_map(|entry| entry.get(3..)).map(str::to_owned).collect())
    }
}

impl Serve for FindRefs {
    async fn serve(self, job: &Job) -> Result<(String, Vec<String>)> {
        let git = job.git.around(&self.dir);
        let (commit, name) = git.resolve(&self.revision).await?;
        let list = ["for-each-ref", "--format=%(refname)", "--contains", &commit];
        let list = [&list[..], &["refs/heads", "refs/remotes", "refs/tags"]].concat();
        let mut containing: Vec<_> = git.run(&list).await?.lines().map(str::to_owned).collect();
        if let Some(head) = git.commit("HEAD").await?
            && git.is_ancestor(&commit, &head).await?
        {
            containing.push("HEAD".into());
        }
        Ok((name, containing))
    }
}
