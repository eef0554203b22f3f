//! The messages that work is published under: what they must follow, the `commit-msg` hook, and
//! putting them in place of the automatic ones.

use super::{
    commit::commit_layers,
    files::{Files, temporary_dir},
    git::Git,
    history::{commit, copy_commit, own_email},
    landing::Landing,
    state::State,
    target::Target,
    work::Work,
};
use crate::model::{
    Code, DescribedBy, Description, Error, Result, head,
    node::{Checkout, Conventions, Layer},
    refs, tail,
};

/// Where the forges look for a template, in any case.
const TEMPLATES: [&str; 6] = [
    ".github/pull_request_template.md",
    ".gitlab/merge_request_templates/default.md",
    ".gitea/pull_request_template.md",
    ".forgejo/pull_request_template.md",
    "pull_request_template.md",
    "docs/pull_request_template.md",
];
const TEMPLATE_BYTES: usize = 8 * 1024;
/// How the lines begin by which a commit is known as one that Hostler made unasked.
const AUTOMATIC: [&str; 4] = [
    "Hostler-Session: ",
    "Keep the edits made before turn ",
    "Save work before merging ",
    Landing::UNCOMMITTED,
];

/// A commit of the session's that no remote has.
struct Unpushed {
    id: String,
    parents: Vec<String>,
    subject: String,
    is_automatic: bool,
}

impl Unpushed {
    /// Oldest first.
    async fn list(work: &Work, checkout: &Checkout) -> Result<Vec<Self>> {
        let (git, Some(head)) = (&work.git, work.parents.first()) else { return Ok(Vec::new()) };
        let pushed = [refs::had(&checkout.workspace), refs::pushing(&checkout.workspace)];
        let mut list = vec!["rev-list", "--first-parent", "--reverse", "--max-count=1000"];
        list.extend([
            "--no-commit-header",
            "--format=%x00%H%x00%P%x00%ae%x00%B",
            "--ignore-missing",
        ]);
        list.extend([head, "--not", "--remotes", &work.base()?.commit, &pushed[0], &pushed[1]]);
        list.extend(work.target.as_deref().into_iter().chain(["--"]));
        let (listed, own) = tokio::try_join!(git.run(&list), own_email(git))?;
        let fields: Vec<_> = listed.split('\0').skip(1).collect();
        let read = |[id, parents, email, message]: &[&str; 4]| Self {
            id: (*id).to_owned(),
            parents: parents.split_whitespace().map(str::to_owned).collect(),
            subject: message.lines().next().unwrap_or_default().to_owned(),
            is_automatic: *email == own
                && message.lines().any(|line| AUTOMATIC.iter().any(|it| line.starts_with(it))),
        };
        Ok(fields.as_chunks().0.iter().map(read).collect())
    }

    fn needs_message(&self) -> bool {
        self.is_automatic && self.parents.len() == 1
    }
}

async fn read_work(git: &Git, checkout: &Checkout) -> Result<Work> {
    Work::read(git, checkout, Target::tip_for(git, checkout).await?).await
}

pub async fn read_conventions(git: &Git, checkout: &Checkout) -> Result<Conventions> {
    let work = read_work(&git.leaving_no_objects().await?, checkout).await?;
    let (git, base) = (&work.git, &work.base()?.commit);
    let (head, target) =
        (work.parents.first().unwrap_or(base), work.target.as_ref().unwrap_or(base));
    let subjects = async |revisions: &[&str]| {
        let list =
            ["rev-list", "--no-merges", "--max-count=15", "--no-commit-header", "--format=%s"];
        let listed = git.run(&[&list, revisions, &["--"]].concat()).await?;
        Ok::<Vec<_>, Error>(listed.lines().map(|it| self::head(it, 200).to_owned()).collect())
    };
    let [began, committed] = git.trees_of([base, head]).await?;
    let unpushed = Unpushed::list(&work, checkout).await?;
    let own =
        git.line(&["rev-list", "--count", "--first-parent", head, "--not", base, target]).await?;
    Ok(Conventions {
        template: template(git, target).await?,
        recent: subjects(&[target]).await?,
        subjects: subjects(&["--reverse", head, "--not", base, target]).await?,
        has_changes: began != work.tree,
        // A rebase makes copies of the pushed commits, which no remote has.
        is_pushed: own.parse::<usize>().is_ok_and(|own| own > unpushed.len())
            || (checkout.upstream.is_some() && unpushed.iter().any(|it| !it.is_automatic)),
        needs_message: committed != work.tree || unpushed.iter().any(Unpushed::needs_message),
    })
}

/// From the target, where the session's agent cannot have changed it.
async fn template(git: &Git, target: &str) -> Result<Option<String>> {
    let dirs =
        [".", ".github/", ".gitlab/merge_request_templates/", ".gitea/", ".forgejo/", "docs/"];
    let paths =
        git.list(&[&["ls-tree", "--name-only", "-z", target, "--"], &dirs[..]].concat()).await?;
    let find = |known: &&str| paths.iter().find(|path| path.eq_ignore_ascii_case(known));
    let Some(path) = TEMPLATES.iter().find_map(find) else { return Ok(None) };
    let text = git.run(&["cat-file", "-p", &format!("{target}:{path}")]).await?;
    Ok(Some(head(text.trim_start_matches('\u{feff}'), TEMPLATE_BYTES).to_owned()))
}

/// The message as the `commit-msg` hook leaves it, or what the hook says against it.
pub async fn ask_message_hook(git: &Git, message: &str) -> Result<Result<String, String>> {
    let dir = temporary_dir()?;
    let file = dir.path().join("COMMIT_EDITMSG");
    let failed = |error| Error::io("pass a message to the `commit-msg` hook", error);
    tokio::fs::write(&file, format!("{message}\n")).await.map_err(failed)?;
    let path = file.to_string_lossy();
    let output =
        git.attempt(&["hook", "run", "--ignore-missing", "commit-msg", "--", &path]).await?;
    if !output.status.success() {
        let said = [output.stdout, output.stderr].concat();
        return Ok(Err(tail(String::from_utf8_lossy(&said).trim(), 4096).to_owned()));
    }
    let left = tokio::fs::read(&file).await.map_err(failed)?;
    Ok(Ok(String::from_utf8_lossy(&left).trim_end().to_owned()))
}

/// As [`ask_message_hook`], and a refusal is an error.
pub async fn through_message_hook(git: &Git, message: &str) -> Result<String> {
    ask_message_hook(git, message).await?.map_err(|said| {
        Error::new(Code::GitFailed, format!("the `commit-msg` hook refuses the message: {said}"))
            .with_hint("`hostler describe` with `--again` or `--edit` replaces it")
    })
}

/// Makes one commit of each run of automatic commits that has not been pushed. No file changes, and
/// the commits that the agent or anyone else wrote keep their messages.
pub async fn commit_described(
    git: &Git,
    checkout: &Checkout,
    description: &Description,
) -> Result<()> {
    // The push's inspection deals with these.
    if git.branch().await? != checkout.branch || State::read(git).await?.operation.is_some() {
        return Ok(());
    }
    let is_pushed = read_conventions(git, checkout).await?.is_pushed;
    let message = if is_pushed {
        description.latest.clone().filter(|_| !description.stale)
    } else {
        Some(description.message())
    };
    let tree = Files::read(git, &checkout.private).await?.tree;
    let layer = Layer { tree, message: message.clone().unwrap_or(description.title.clone()) };
    let committed = commit_layers(git, checkout, vec![layer]).await?;
    let Some(message) = message.filter(|_| description.by != DescribedBy::Commits) else {
        return Ok(());
    };
    let mut commits = Unpushed::list(&read_work(git, checkout).await?, checkout).await?;
    if !commits.iter().any(|commit| commit.is_automatic) {
        return Ok(());
    }
    commits.iter_mut().for_each(|it| it.is_automatic |= Some(&it.id) == committed.as_ref());
    let (git, message) = (git.as_user().await?, through_message_hook(git, &message).await?);
    let (Some(first), Some(last)) = (commits.first(), commits.last()) else { return Ok(()) };
    let mut tip = first.parents.first().cloned().unwrap_or_default();
    for (index, own) in commits.iter().enumerate() {
        let tree = git.tree_of(&own.id).await?;
        let others = own.parents.iter().skip(1).map(String::as_str);
        let parents: Vec<_> = [tip.as_str()].into_iter().chain(others).collect();
        tip = if own.needs_message() {
            let goes_on = commits.get(index + 1).is_some_and(Unpushed::needs_message);
            if goes_on || git.tree_of(&tip).await? == tree {
                continue;
            }
            commit(&git, &tree, &parents, &message).await?
        } else if own.is_automatic {
            // The body of a merge that resolves a conflict is the prompt that asked for that.
            commit(&git, &tree, &parents, &own.subject).await?
        } else if own.parents == parents {
            own.id.clone()
        } else {
            copy_commit(&git, &own.id, &tree, &parents).await?
        };
    }
    git.run(&["update-ref", "-m", "hostler: describe", "HEAD", &tip, &last.id]).await.map(drop)
}
