//! The ACP registry's index, and fetching what it names.

use std::{collections::BTreeMap, io::Write, time::Duration};

use reqwest::redirect::Policy;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::{
    model::{Code, Error, Result},
    os, outbound,
};

const INDEX_BYTES: u64 = 16 << 20;
const SILENCE: Duration = Duration::from_secs(60);

pub struct Index {
    url: Url,
    /// Each is read only when it is wanted, so that one in a later format spoils no other.
    agents: Vec<Value>,
}

#[derive(Deserialize)]
pub struct Entry {
    pub id: String,
    pub name: String,
    pub version: String,
    pub description: Option<String>,
    distribution: Distribution,
}

#[derive(Deserialize)]
struct Distribution {
    #[serde(default)]
    binary: BTreeMap<String, Archive>,
    npx: Option<Package>,
    uvx: Option<Package>,
}

#[derive(Deserialize)]
pub struct Archive {
    pub archive: String,
    pub sha256: Option<String>,
    pub cmd: String,
    #[serde(flatten)]
    launch: Launch,
}

#[derive(Deserialize)]
struct Package {
    package: String,
    #[serde(flatten)]
    launch: Launch,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Launch {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
}

pub enum Source<'a> {
    Archive(&'a Archive),
    Npm(&'a str),
    PyPi(&'a str),
}

impl Index {
    /// `place` is a URL or a file's path.
    pub async fn read(place: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Listing {
            agents: Vec<Value>,
        }
        let as_file = || {
            Url::from_file_path(std::path::absolute(os::disk::expand_home(place.as_ref())).ok()?)
                .ok()
        };
        let url = Url::parse(place).ok().filter(|_| place.contains("://")).or_else(as_file);
        let url = url.ok_or_else(|| Error::invalid(format!("{place:?} is no URL or path")))?;
        let mut bytes = Vec::new();
        fetch(&url, INDEX_BYTES, &mut bytes).await?;
        let unfit = |why: String| {
            Error::invalid(format!("{place} is not an index of the ACP registry: {why}"))
        };
        let text = crate::config::text::decode_typed(bytes).map_err(unfit)?;
        let Listing { agents } =
            serde_json::from_str(&text).map_err(|error| unfit(error.to_string()))?;
        Ok(Self { url, agents })
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.agents.iter().filter_map(|agent| agent["id"].as_str())
    }

    pub fn find(&self, id: &str) -> Result<Option<Entry>> {
        let is_it =
            |agent: &&Value| agent["id"].as_str().is_some_and(|its| its.eq_ignore_ascii_case(id));
        let unfit =
            |error| Error::invalid(format!("the index's entry for `{id}` cannot be read: {error}"));
        self.agents.iter().find(is_it).map(Entry::deserialize).transpose().map_err(unfit)
    }

    /// A copy of the index may name files beside itself. One from the network may not name any
    /// here, nor anything that is less safely fetched than it was.
    pub fn resolve(&self, reference: &str) -> Result<Url> {
        let url = self.url.join(reference).ok();
        let is_allowed = |url: &Url| {
            [self.url.scheme(), "https"].contains(&url.scheme()) || self.url.scheme() == "file"
        };
        url.filter(is_allowed)
            .ok_or_else(|| Error::invalid(format!("this index may not name {reference:?}")))
    }
}

impl Entry {
    /// A build for this machine comes first, since it needs nothing else installed.
    pub fn source(&self) -> Result<(Source<'_>, &Launch)> {
        let Distribution { binary, npx, uvx } = &self.distribution;
        let system = if cfg!(target_os = "macos") { "darwin" } else { "linux" };
        let platform = format!("{system}-{}", std::env::consts::ARCH);
        let found = binary.get(&platform).map(|it| (Source::Archive(it), &it.launch));
        let found = found.or(npx.as_ref().map(|it| (Source::Npm(&it.package), &it.launch)));
        let found = found.or(uvx.as_ref().map(|it| (Source::PyPi(&it.package), &it.launch)));
        found.ok_or_else(|| {
            Error::new(Code::Unsupported, format!("`{}` has no build for {platform}", self.id))
        })
    }
}

/// Writes what is at `url` to `into`, unless that is more than `most_bytes`.
pub async fn fetch(url: &Url, most_bytes: u64, into: &mut impl Write) -> Result<()> {
    let failed =
        |cause: String| Error::new(Code::LaunchFailed, format!("could not fetch {url}: {cause}"));
    let too_large = || failed(format!("it is larger than {} MiB", most_bytes >> 20));
    if url.scheme() == "file" {
        let path = url.to_file_path().map_err(|()| failed("it is no path".into()))?;
        let file = std::fs::File::open(path).map_err(|error| failed(error.to_string()))?;
        let copied = std::io::copy(&mut std::io::Read::take(file, most_bytes + 1), into);
        let bytes = copied.map_err(|error| failed(error.to_string()))?;
        return if bytes > most_bytes { Err(too_large()) } else { Ok(()) };
    }
    let lost = |error| failed(outbound::cause_of(&error));
    let client =
        outbound::builder_for(url).redirect(Policy::default()).https_only(url.scheme() == "https");
    let response =
        client.read_timeout(SILENCE).build().map_err(lost)?.get(url.clone()).send().await;
    let (mut response, mut bytes) =
        (response.and_then(|it| it.error_for_status()).map_err(lost)?, 0);
    while let Some(part) = response.chunk().await.map_err(lost)? {
        bytes += part.len() as u64;
        if bytes > most_bytes {
            return Err(too_large());
        }
        into.write_all(&part).map_err(|error| failed(error.to_string()))?;
    }
    Ok(())
}
