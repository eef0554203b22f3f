//! Reading a git remote's URL.

use super::ForgeRepo;

/// A git remote on another machine.
#[derive(Debug, PartialEq)]
pub struct Address {
    /// With its port, if that is a web server's.
    pub host: String,
    /// Without `.git`.
    pub path: String,
    /// `http` or `https`; none for SSH.
    pub scheme: Option<String>,
}

impl Address {
    /// Reads a URL, or git's short form `USER@HOST:PATH`. None for a directory.
    pub fn parse(url: &str) -> Option<Self> {
        let (scheme, authority, path) = match url.split_once("://") {
            Some((scheme, rest)) => {
                rest.split_once('/').map(|(host, path)| (scheme, host, path))?
            }
            None => url.split_once(':').map(|(host, path)| ("ssh", host, path))?,
        };
        let scheme = Some(scheme.to_lowercase()).filter(|it| it == "http" || it == "https");
        let mut host = authority.rsplit('@').next()?;
        if scheme.is_none() {
            host = host.rsplit_once(':').filter(|it| !it.1.ends_with(']')).map_or(host, |it| it.0);
        }
        let path = path.trim_matches('/').trim_end_matches(".git");
        let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_:[]".contains(c);
        (!host.is_empty()
            && !host.starts_with('-')
            && host.chars().all(is_plain)
            && path.contains('/'))
        .then(|| Self { host: host.to_lowercase(), path: path.to_owned(), scheme })
    }

    pub fn host_name(&self) -> &str {
        self.host.rsplit_once(':').filter(|it| !it.1.ends_with(']')).map_or(&self.host, |it| it.0)
    }

    /// The path by which `forge` knows this repository, if it is on that forge.
    pub fn path_on(&self, forge: &ForgeRepo) -> Option<String> {
        let root = forge.url.splitn(4, '/').nth(3).map(|root| format!("{root}/"));
        let path = root.and_then(|root| self.path.strip_prefix(&root)).unwrap_or(&self.path);
        let is_there = [forge.host.as_str(), forge.url.split('/').nth(2)?]
            .iter()
            .any(|host| host.split(':').next() == self.host.split(':').next());
        is_there.then(|| path.to_owned())
    }
}
