//! Finding the conflicts that nobody has resolved: in git's index, and as markers in a tree.

use std::{collections::BTreeMap, ops::RangeInclusive};

use super::{
    diff::changed_paths,
    git::{BATCH, Git, is_lossy, pathspec},
    state::{Entry, State},
};
use crate::model::{Code, Error, Result, some_of};

const USUAL_MARKER_SIZE: usize = 7;

pub fn conflict(files: Vec<String>, what: &str) -> Error {
    let message = format!("these files {what}: {}", some_of(&files, 20));
    Error { files, ..Error::new(Code::MergeConflict, message) }
}

/// The unmerged paths that `tree`, the files on disk, still has as git left them.
///
/// An agent that may edit files but run no command cannot `git add`. So a file that has changed
/// since the conflict counts as resolved, and its markers are looked for apart.
pub(super) async fn untouched(git: &Git, state: &State, tree: &str) -> Result<Vec<String>> {
    // A path that neither side has any more, as the old name of a rename, has nothing to decide.
    let has_a_side = |(_, [_, ours, theirs]): &(&String, &[Option<Entry>; 3])| {
        ours.is_some() || theirs.is_some()
    };
    let mut paths: Vec<_> =
        state.unmerged.iter().filter(has_a_side).map(|it| it.0.clone()).collect();
    if paths.is_empty() {
        return Ok(paths);
    }
    let now = entries(git, tree, &paths).await?;
    let (left, marked) =
        match git.ask(&["rev-parse", "--quiet", "--verify", "AUTO_MERGE^{tree}"]).await? {
            Some(left) => {
                (entries(git, &left, &paths).await?, count_markers(git, &left, &paths).await?)
            }
            None => Default::default(),
        };
    paths.retain(|path| {
        let ([_, ours, theirs], now) = (&state.unmerged[path], now.get(path));
        // Where git can write no markers it leaves one side whole, and our side if there is one.
        let is_kept_side = !marked.contains_key(path) && now == ours.as_ref().or(theirs.as_ref());
        now.is_some() && (now == left.get(path) || is_kept_side)
    });
    Ok(paths)
}

async fn entries(git: &Git, tree: &str, paths: &[String]) -> Result<BTreeMap<String, Entry>> {
    let list = ["ls-tree", "-r", "-z", tree];
    // `ls-tree` takes no pattern, so a name that is not UTF-8 is looked for in the whole tree.
    let lines = match paths.iter().any(|path| is_lossy(path)) {
        true => git.list(&list).await?,
        false => git.list_paths(&list, paths).await?,
    };
    let mut found = BTreeMap::new();
    for (fields, path) in lines.iter().filter_map(|line| line.split_once('\t')) {
        if let [mode, _, id] = fields.split(' ').collect::<Vec<_>>()[..] {
            found.insert(path.to_owned(), format!("{mode} {id}"));
        }
    }
    Ok(found)
}

/// How many lines of each file open or close a conflict. Files with none are not listed.
pub(super) async fn count_markers(
    git: &Git,
    tree: &str,
    paths: &[String],
) -> Result<BTreeMap<String, usize>> {
    // By the size of their markers: all of the paths, and those that have a filter.
    let mut by_size = BTreeMap::<usize, (Vec<String>, Vec<String>)>::new();
    let ask = ["check-attr", "-z", "conflict-marker-size", "filter"];
    for [path, _, size, _, _, filter] in git.list_paths(&ask, paths).await?.as_chunks().0 {
        let size = size.parse().ok().filter(|size| (1..250).contains(size));
        let (all, filtered) = by_size.entry(size.unwrap_or(USUAL_MARKER_SIZE)).or_default();
        all.push(path.clone());
        filtered.extend((!matches!(&**filter, "unspecified" | "unset")).then(|| path.clone()));
    }
    let mut counts = BTreeMap::new();
    for (size, (all, filtered)) in by_size {
        // A conflict inside another has markers that are one or two longer.
        let sizes = size..=size + 2;
        counts.extend(grep(git, Some(tree), &sizes, &all).await?);
        // A filter such as Git LFS hides markers in what it stores. It is slow, so it is run only
        // for the files that have some on disk.
        let suspects: Vec<_> = grep(git, None, &sizes, &filtered).await?.into_keys().collect();
        let stored = entries(git, tree, &suspects).await?;
        for (path, entry) in stored.into_iter().filter(|(path, _)| suspects.contains(path)) {
            let blob = entry.rsplit(' ').next().unwrap_or_default();
            let text = git.run(&["cat-file", "--filters", &format!("--path={path}"), blob]).await?;
            let count = text.lines().filter(|line| is_marker(line, &sizes)).count();
            counts.extend((count > 0).then_some((path, count)));
        }
    }
    Ok(counts)
}

fn is_marker(line: &str, sizes: &RangeInclusive<usize>) -> bool {
    let Some((start, _)) = line.split_once(' ') else { return false };
    sizes.contains(&start.len())
        && ['<', '>'].iter().any(|&sign| start.chars().all(|it| it == sign))
}

/// Counts the marker lines of `paths` in `tree`, or on disk if there is none.
async fn grep(
    git: &Git,
    tree: Option<&str>,
    sizes: &RangeInclusive<usize>,
    paths: &[String],
) -> Result<BTreeMap<String, usize>> {
    let pattern = format!("^(<{{{0},{1}}}|>{{{0},{1}}}) ", sizes.start(), sizes.end());
    let options = ["grep", "--no-color", "--no-recurse-submodules", "-acz", "-E", "-e", &pattern];
    let prefix = tree.map(|tree| format!("{tree}:")).unwrap_or_default();
    let mut counts = BTreeMap::new();
    for batch in paths.chunks(BATCH) {
        let specs: Vec<_> = batch.iter().map(|path| pathspec(path)).collect();
        let mut args = [&options[..], &[tree.unwrap_or("--no-index"), "--"]].concat();
        args.extend(specs.iter().map(String::as_str));
        let found = git.ask(&args).await?.unwrap_or_default();
        // Each is `TREE:PATH NUL COUNT NEWLINE`, and a path may have newlines.
        let mut rest = found.as_str();
        while let Some((name, after)) = rest.split_once('\0') {
            let (count, next) = after.split_once('\n').unwrap_or((after, ""));
            let path = name.strip_prefix(&prefix).unwrap_or(name);
            counts.insert(path.to_owned(), count.parse().unwrap_or(1));
            rest = next;
        }
    }
    Ok(counts)
}

/// The files to which the work has added markers, on its way from `base` through `parents` to `tree`.
///
/// A file that was written with such lines, as a test's fixture is, has no conflict: git puts
/// markers only into a file that one side had.
pub(super) async fn with_new_markers(
    git: &Git,
    (base, target): (&str, Option<&str>),
    parents: &[String],
    tree: &str,
) -> Result<Vec<String>> {
    let mut marked = count_markers(git, tree, &changed_paths(git, base, tree).await?).await?;
    let paths: Vec<_> = marked.keys().cloned().collect();
    let mut known = BTreeMap::new();
    for side in [base].into_iter().chain(target).filter(|_| !paths.is_empty()) {
        let had = count_markers(git, side, &paths).await?;
        marked.retain(|path, count| had.get(path).is_none_or(|had| had < count));
        known.extend(entries(git, side, &paths).await?);
    }
    let mut found = Vec::new();
    for path in marked.into_keys() {
        if known.contains_key(&path) || !was_born_marked(git, base, parents, &path).await? {
            found.push(path);
        }
    }
    Ok(found)
}

async fn was_born_marked(git: &Git, base: &str, parents: &[String], path: &str) -> Result<bool> {
    let mut history = vec!["rev-list", "--topo-order"];
    history.extend(parents.iter().map(String::as_str));
    let history =
        git.run(&[&history[..], &["--not", base, "--", &pathspec(path)]].concat()).await?;
    // A merge that gives a file a new name can give it markers as well.
    let Some(first) = history.lines().last() else { return Ok(parents.len() < 2) };
    Ok(git.commit(&format!("{first}^2")).await?.is_none()
        && !count_markers(git, first, &[path.to_owned()]).await?.is_empty())
}
