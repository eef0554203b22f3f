//! Making and copying commits for a branch of the user's, as objects alone.

use super::{git::Git, merged::three_way};
use crate::model::Result;

/// A commit that is signed if the user's commits are.
pub async fn commit(git: &Git, tree: &str, parents: &[&str], message: &str) -> Result<String> {
    let signs = git.is_set("commit.gpgSign").await?;
    let mut args = vec![
        "commit-tree",
        if signs { "--gpg-sign" } else { "--no-gpg-sign" },
        "-m",
        message,
        tree,
    ];
    args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
    git.line(&args).await
}

/// A commit with the author and the message of `original`.
pub async fn copy_commit(
    git: &Git,
    original: &str,
    tree: &str,
    parents: &[&str],
) -> Result<String> {
    let show = ["rev-list", "--max-count=1", "--no-commit-header", "--format=%an%n%ae%n%aI%n%B"];
    let shown = git.run(&[&show[..], &[original]].concat()).await?;
    let mut fields = shown.splitn(4, '\n');
    let author = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"].iter().zip(&mut fields);
    let as_author = author.fold(git.clone(), |git, (name, value)| git.with(name, value));
    commit(&as_author, tree, parents, fields.next().unwrap_or_default().trim_end()).await
}

/// Replays each commit of `range` on `onto`. It returns the last, or the paths that conflict.
pub async fn replay(git: &Git, range: &str, onto: &str) -> Result<Result<String, Vec<String>>> {
    let mut tip = onto.to_owned();
    let list = ["rev-list", "--reverse", "--topo-order", "--no-merges", "--parents", range];
    for line in git.run(&list).await?.lines() {
        let Some((own, parent)) = line.split_once(' ') else { continue };
        if parent == tip {
            tip = own.to_owned();
            continue;
        }
        match three_way(git, parent, &tip, own).await? {
            Ok(tree) if tree == git.tree_of(&tip).await? => {}
            Ok(tree) => tip = copy_commit(git, own, &tree, &[&tip]).await?,
            Err(files) => return Ok(Err(files)),
        }
    }
    Ok(Ok(tip))
}

/// The address that the user's commits have as their author's.
pub async fn own_email(git: &Git) -> Result<String> {
    let ident = git.as_user().await?.line(&["var", "GIT_AUTHOR_IDENT"]).await?;
    Ok(ident.split(['<', '>']).nth(1).unwrap_or_default().to_owned())
}

/// The commits among `revisions` that someone else wrote. Each is named by its author, its date and
/// its subject, which a rebase keeps.
pub async fn others_commits(git: &Git, revisions: &[&str]) -> Result<Vec<String>> {
    let own = format!("{} ", own_email(git).await?.to_lowercase());
    let list = ["rev-list", "--no-merges", "--no-commit-header", "--format=%ae %aI %s"];
    let listed = git.run(&[&list, revisions, &["--"]].concat()).await?;
    let others = listed.lines().filter(|line| !line.to_lowercase().starts_with(&own));
    Ok(others.map(str::to_owned).collect())
}
