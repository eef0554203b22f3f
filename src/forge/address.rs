//! From a git remote's URL to its forge, and from what a user types to an issue's number.

use super::{entry_of, http};
use crate::{
    config::Config,
    model::{
        Code, Error, Result,
        forge::{Address, ForgeKind, ForgeRepo},
    },
    node::CallContext,
};

/// The kind and the root of a forge that its name tells.
fn well_known(address: &Address) -> Option<(ForgeKind, Option<&'static str>)> {
    let name = address.host_name();
    let has_label = |label: &str| name.split(['.', '-']).any(|part| part == label);
    // People give an SSH host such as `github.com-work` to a second account.
    let is = |host: &str| {
        let is_alias = |rest: &str| address.scheme.is_none() && !rest.contains('.');
        name.strip_prefix(host).is_some_and(|rest| rest.is_empty() || is_alias(rest))
    };
    Some(match name {
        _ if is("github.com") || name == "ssh.github.com" => {
            (ForgeKind::GitHub, Some("https://github.com"))
        }
        _ if is("gitlab.com") || name == "altssh.gitlab.com" => {
            (ForgeKind::GitLab, Some("https://gitlab.com"))
        }
        _ if has_label("github") || name.ends_with(".ghe.com") => (ForgeKind::GitHub, None),
        _ if has_label("gitlab") => (ForgeKind::GitLab, None),
        _ if has_label("gitea") || has_label("forgejo") || name == "codeberg.org" => {
            (ForgeKind::Gitea, None)
        }
        _ => return None,
    })
}

pub async fn identify(url: &str, config: &Config, context: &CallContext) -> Result<ForgeRepo> {
    let no_forge = || Error::new(Code::InvalidState, format!("the remote {url} is on no forge"));
    let address = Address::parse(url).ok_or_else(no_forge)?;
    let Address { host, path, scheme } = &address;
    let origin = format!("{}://{host}", scheme.as_deref().unwrap_or("https"));
    // A repository on Gitea is `owner/name`, so all before that is where Gitea itself is.
    let gitea_root = match path.rsplitn(3, '/').nth(2) {
        Some(root) if scheme.is_some() => format!("{origin}/{root}"),
        _ => origin.clone(),
    };
    let is_named_in = |variable| {
        context.env.get(variable).is_some_and(|it| it.rsplit("://").next() == Some(host.as_str()))
    };
    let entry = entry_of(config, host).or(entry_of(config, address.host_name()));
    let (kind, root) = match (entry, well_known(&address)) {
        (Some(entry), _) => (entry.kind, entry.url.as_deref()),
        _ if is_named_in("GH_HOST") => (ForgeKind::GitHub, None),
        _ if is_named_in("GITLAB_HOST") => (ForgeKind::GitLab, None),
        (None, Some(known)) => known,
        _ if http::is_gitea(&gitea_root, context).await => (ForgeKind::Gitea, None),
        _ => {
            let message = format!("it is not known what kind of forge {host} is");
            let hint = format!(
                "add `[forges.\"{host}\"]` to config.toml, with `kind = \"github\"`, `\"gitlab\"` or `\"gitea\"`"
            );
            return Err(Error::new(Code::InvalidConfig, message).with_hint(hint));
        }
    };
    let usual_root = if kind == ForgeKind::Gitea { gitea_root } else { origin };
    let host = if entry_of(config, host).is_none() && entry.is_some() {
        address.host_name()
    } else {
        host
    };
    let mut repo = ForgeRepo {
        kind,
        host: host.to_owned(),
        url: root.map_or(usual_root, str::to_owned),
        path: String::new(),
    };
    repo.path = address.path_on(&repo).unwrap_or(path.clone());
    Ok(repo)
}

/// An issue or a pull request, as a user names it.
#[derive(Debug, PartialEq)]
pub struct TopicReference {
    pub number: u64,
    /// Of its repository, if it was named by its URL.
    pub address: Option<Address>,
}

impl TopicReference {
    pub fn parse(typed: &str, is_pull: bool) -> Result<Self> {
        let typed = typed.trim();
        if let Ok(number) = typed.trim_start_matches(['#', '!']).parse() {
            return Ok(Self { number, address: None });
        }
        let (marks, noun): (&[_], _) = match is_pull {
            true => (&["/-/merge_requests/", "/pull/", "/pulls/"], "a pull request"),
            false => (&["/-/issues/", "/-/work_items/", "/issues/"], "an issue"),
        };
        let read = |mark: &&str| {
            let (repo, rest) = typed.rsplit_once(mark)?;
            let number = rest.split(['/', '?', '#']).next()?.parse().ok()?;
            Some(Self { number, address: Some(Address::parse(repo)?) })
        };
        let invalid =
            || Error::invalid(format!("`{typed}` is not the number or the URL of {noun}"));
        marks.iter().find_map(read).ok_or_else(invalid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remotes_are_read_in_every_spelling() {
        for (url, host, path, kind) in [
            ("git@github.com:team/app.git", "github.com", "team/app", Some(ForgeKind::GitHub)),
            ("github.com-work:team/app", "github.com-work", "team/app", Some(ForgeKind::GitHub)),
            (
                "https://me:secret@GitLab.com/a/b/c.git/",
                "gitlab.com",
                "a/b/c",
                Some(ForgeKind::GitLab),
            ),
            (
                "ssh://git@codeberg.org:2222/team/app.git",
                "codeberg.org",
                "team/app",
                Some(ForgeKind::Gitea),
            ),
            ("http://[::1]:3000/git/team/app", "[::1]:3000", "git/team/app", None),
            ("https://notgithub.example/team/app", "notgithub.example", "team/app", None),
        ] {
            let address = Address::parse(url).unwrap();
            assert_eq!((&*address.host, &*address.path), (host, path));
            assert_eq!(well_known(&address).map(|known| known.0), kind, "{url}");
        }
        for url in ["/srv/team/app.git", "../a:b/c", "file:///srv/team/app", "-x:team/app"] {
            assert_eq!(Address::parse(url), None, "{url}");
        }
    }

    #[test]
    fn an_issue_is_named_by_its_number_or_its_url() {
        let read = |typed, is_pull| {
            let found = TopicReference::parse(typed, is_pull).ok()?;
            Some((found.number, found.address.map(|address| address.path)))
        };
        assert_eq!(read(" #12", false), Some((12, None)));
        assert_eq!(
            read("https://x.test/a/b/issues/3#issuecomment-1", false),
            Some((3, Some("a/b".into())))
        );
        assert_eq!(
            read("https://x.test/a/b/c/-/merge_requests/4/diffs", true),
            Some((4, Some("a/b/c".into())))
        );
        assert_eq!(read("https://x.test/a/b/pull/4", false), None);
    }
}
