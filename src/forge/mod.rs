//! The forge port: pull requests and issues on GitHub, GitLab, Gitea and Forgejo.
//!
//! [`model::forge`](crate::model::forge) lists the calls. This file answers them for any forge, and
//! alone decides whose text is trusted. A [`Dialect`] knows one forge's routes and shapes.

mod address;
mod api;
mod client;
mod gitea;
mod github;
mod gitlab;
mod http;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;

pub use self::address::TopicReference;
use self::api::Api;
use crate::{
    config::{Config, ForgeEntry},
    model::{
        Code, Comment, Error, Excerpt, PullRequestState, Result, ReviewStatus, Strategy,
        forge::{
            Answer, Call, Check, CommentFilter, Comments, ForgeKind, ForgeRepo, Head, Observation,
            Observe, Pull, PullText, ReadTopic, Topic,
        },
        head, limits,
    },
    node::{CallContext, Node},
};

/// How many new authors are looked up in one call. The comments of the rest wait for the next.
const AUTHORS: usize = 30;

#[async_trait]
pub trait Forge: Send + Sync + 'static {
    /// The `config` says what kind of forge a host is, and where its token is.
    async fn call(&self, call: Call, context: CallContext, config: &Config) -> Result<Answer>;
}

/// The forges that users have. `gh` and `glab` run on the node, which is this machine.
pub struct Forges(pub Arc<dyn Node>);

#[derive(Clone, Debug, Default)]
struct Author {
    login: String,
    id: i64,
    is_bot: bool,
    /// The forge has said along with the text that the author has write access.
    is_vouched_for: bool,
}

#[async_trait]
trait Dialect: Sync {
    /// Fails unless the login can read the repository.
    async fn check_access(&self, api: &mut Api<'_>) -> Result<()>;
    /// The open pull requests from `head`, and the latest ended ones. Others may be among them.
    async fn pulls_from(&self, api: &mut Api<'_>, head: &Head) -> Result<Vec<Pull>>;
    async fn open(
        &self,
        api: &mut Api<'_>,
        head: &Head,
        base: &str,
        text: &PullText,
        draft: bool,
    ) -> Result<Pull>;
    async fn read(&self, api: &mut Api<'_>, number: u64) -> Result<(Pull, Author)>;
    async fn edit(
        &self,
        api: &mut Api<'_>,
        pull: &Pull,
        text: Option<&PullText>,
        base: Option<&str>,
    ) -> Result<Pull>;
    async fn merge(
        &self,
        api: &mut Api<'_>,
        number: u64,
        commit: &str,
        strategy: Strategy,
    ) -> Result<()>;
    /// Those of its head.
    async fn checks(&self, api: &mut Api<'_>, pull: &Pull) -> Result<Vec<Check>>;
    /// Oldest first. A reviewer's last one counts.
    async fn verdicts(&self, api: &mut Api<'_>, number: u64)
    -> Result<Vec<(Author, ReviewStatus)>>;
    /// What people have written on a pull request or an issue, but for threads that are resolved.
    async fn comments(
        &self,
        api: &mut Api<'_>,
        number: u64,
        is_pull: bool,
    ) -> Result<Vec<(Author, Comment)>>;
    /// With its URL.
    async fn issue(&self, api: &mut Api<'_>, number: u64) -> Result<(String, PullText, Author)>;
    /// Whether a person, and no bot, has write access. False if the login may not ask that.
    async fn can_write(&self, api: &mut Api<'_>, author: &Author) -> Result<bool>;

    /// One line of a log, without what the forge has added to it.
    fn log_line<'a>(&self, line: &'a str) -> &'a str {
        line
    }
}

fn dialect(kind: ForgeKind) -> &'static dyn Dialect {
    match kind {
        ForgeKind::GitHub => &github::GitHub,
        ForgeKind::GitLab => &gitlab::GitLab,
        ForgeKind::Gitea => &gitea::Gitea,
    }
}

fn entry_of<'a>(config: &'a Config, host: &str) -> Option<&'a ForgeEntry> {
    let is_it = |name: &str| name.eq_ignore_ascii_case(host);
    config.forges.iter().find(|entry| is_it(entry.0)).map(|entry| entry.1)
}

#[async_trait]
impl Forge for Forges {
    async fn call(&self, call: Call, context: CallContext, config: &Config) -> Result<Answer> {
        let connect = |repo: &ForgeRepo| {
            let entry = entry_of(config, &repo.host).cloned();
            (dialect(repo.kind), Api::new(repo.clone(), entry, &*self.0, &context))
        };
        Ok(match call {
            Call::FindRepo(call) => {
                let repo = address::identify(&call.url, config, &context).await?;
                let (forge, mut api) = connect(&repo);
                forge.check_access(&mut api).await?;
                Answer::FindRepo(repo)
            }
            Call::FindPull(call) => {
                let (forge, mut api) = connect(&call.repo);
                let mut pulls = forge.pulls_from(&mut api, &call.head).await?;
                pulls.retain(|pull| {
                    pull.head.branch == call.head.branch
                        && pull.head.repo.eq_ignore_ascii_case(&call.head.repo)
                        && (pull.state == PullRequestState::Open || checked(pull.clone()).is_ok())
                });
                Answer::FindPull(pulls.into_iter().map(checked).collect::<Result<_>>()?)
            }
            Call::OpenPull(call) => {
                let (forge, mut api) = connect(&call.repo);
                let opened = forge.open(&mut api, &call.head, &call.base, &call.text, call.draft);
                Answer::OpenPull(checked(opened.await?)?)
            }
            Call::ReadPull(call) => {
                let (forge, mut api) = connect(&call.repo);
                Answer::ReadPull(checked(forge.read(&mut api, call.number).await?.0)?)
            }
            Call::EditPull(call) => {
                let (forge, mut api) = connect(&call.repo);
                let edited =
                    forge.edit(&mut api, &call.pull, call.text.as_ref(), call.base.as_deref());
                Answer::EditPull(checked(edited.await?)?)
            }
            Call::MergePull(call) => {
                let (forge, mut api) = connect(&call.repo);
                Answer::MergePull(
                    forge.merge(&mut api, call.number, &call.commit, call.strategy).await?,
                )
            }
            Call::Observe(call) => {
                let (forge, api) = connect(&call.repo);
                Answer::Observe(Box::new(observe(forge, api, call).await?))
            }
            Call::ReadLogs(call) => {
                let ((forge, mut api), mut logs) = (connect(&call.repo), Vec::new());
                for check in &call.checks {
                    logs.push(read_log(forge, &mut api, check).await?);
                }
                Answer::ReadLogs(logs)
            }
            Call::ReadTopic(call) => {
                let (forge, api) = connect(&call.repo);
                Answer::ReadTopic(Box::new(read_topic(forge, api, call).await?))
            }
        })
    }
}

/// Its URL becomes a link, and its commits become arguments of git.
fn checked(pull: Pull) -> Result<Pull> {
    let is_id = |id: &String| id.chars().all(|c| c.is_ascii_hexdigit());
    let is_web = ["https://", "http://"].iter().any(|scheme| pull.url.starts_with(scheme));
    if is_web && pull.merged_as.iter().chain([&pull.commit]).all(is_id) {
        return Ok(pull);
    }
    Err(Error::new(Code::ForgeFailed, "the forge gave a pull request with a bad URL or commit"))
}

/// Who may direct an agent: people with write access, and those whom the project lists.
struct Trust<'a> {
    listed: &'a [String],
    /// By login.
    known: BTreeMap<String, bool>,
}

impl<'a> Trust<'a> {
    fn new(listed: &'a [String]) -> Self {
        Self { listed, known: BTreeMap::new() }
    }

    /// None if too many authors have been looked up already.
    async fn of(
        &mut self,
        forge: &dyn Dialect,
        api: &mut Api<'_>,
        author: &Author,
    ) -> Result<Option<bool>> {
        if self.listed.iter().any(|login| login.eq_ignore_ascii_case(&author.login)) {
            return Ok(Some(true));
        } else if author.is_bot || author.login.is_empty() {
            return Ok(Some(false));
        } else if author.is_vouched_for {
            return Ok(Some(true));
        }
        if !self.known.contains_key(&author.login) && self.known.len() < AUTHORS {
            self.known.insert(author.login.clone(), forge.can_write(api, author).await?);
        }
        Ok(self.known.get(&author.login).copied())
    }

    async fn sort(
        &mut self,
        forge: &dyn Dialect,
        api: &mut Api<'_>,
        comments: Vec<(Author, Comment)>,
    ) -> Result<Comments> {
        let mut sorted = Comments::default();
        for (author, mut comment) in comments.into_iter().filter(|it| !it.1.text.trim().is_empty())
        {
            if comment.text.len() > limits::COMMENT_BYTES {
                comment.text = format!("{}…", head(&comment.text, limits::COMMENT_BYTES));
            }
            match self.of(forge, api, &author).await? {
                Some(true) => sorted.trusted.push(comment),
                Some(false) => sorted.untrusted.push(comment),
                None => {}
            }
        }
        Ok(sorted)
    }
}

impl Author {
    fn wrote(
        self,
        id: String,
        text: String,
        path: Option<String>,
        line: Option<u64>,
    ) -> (Self, Comment) {
        let author = self.login.clone();
        (self, Comment { id, author, path, line, text })
    }
}

async fn observe(forge: &dyn Dialect, mut api: Api<'_>, call: Observe) -> Result<Observation> {
    api.use_cache(call.cache);
    let pull = checked(forge.read(&mut api, call.number).await?.0)?;
    // On GitHub each comment and review changes the pull request itself.
    let is_quiet = api.cost() == 0 && call.repo.kind == ForgeKind::GitHub;
    let checks = forge.checks(&mut api, &pull).await?;
    api.trust_cache(is_quiet);

    let CommentFilter { handled, trusted } = call.comments.clone().unwrap_or_default();
    let (mut trust, mut verdicts) = (Trust::new(&trusted), BTreeMap::new());
    for (author, verdict) in forge.verdicts(&mut api, call.number).await? {
        if trust.of(forge, &mut api, &author).await? == Some(true) {
            verdicts.insert(author.login, verdict);
        }
    }
    let is_given = |verdict: &ReviewStatus| verdicts.values().any(|given| given == verdict);
    let review =
        [ReviewStatus::ChangesRequested, ReviewStatus::Approved].into_iter().find(is_given);

    let mut comments = Vec::new();
    if call.comments.is_some() && pull.state == PullRequestState::Open {
        comments = forge.comments(&mut api, call.number, true).await?;
        comments.retain(|(_, comment)| !handled.contains(&comment.id));
    }
    let comments = trust.sort(forge, &mut api, comments).await?;
    let cost = if call.repo.kind == ForgeKind::GitHub { api.cost() } else { 0 };
    Ok(Observation {
        pull,
        checks,
        review: review.unwrap_or_default(),
        comments,
        cache: api.into_cache(),
        cost,
    })
}

async fn read_log(forge: &dyn Dialect, api: &mut Api<'_>, check: &Check) -> Result<Option<String>> {
    let Some(path) = &check.log else { return Ok(None) };
    let log = match api.text(path).await {
        Err(error) if matches!(error.code, Code::Cancelled | Code::RateLimited) => {
            return Err(error);
        }
        // The log has expired, or this kind of check has none.
        Err(_) => return Ok(None),
        Ok(log) => log,
    };
    let mut excerpt = Excerpt::default();
    for line in log.trim_start_matches('\u{feff}').lines() {
        excerpt.push(forge.log_line(line));
        excerpt.push("\n");
    }
    Ok(Some(excerpt.finish().0).filter(|text| !text.trim().is_empty()))
}

async fn read_topic(forge: &dyn Dialect, mut api: Api<'_>, call: ReadTopic) -> Result<Topic> {
    let read = match call.is_pull {
        true => forge.read(&mut api, call.number).await.and_then(|(pull, author)| {
            Ok((pull.url.clone(), pull.text.clone(), author, Some(checked(pull)?)))
        }),
        false => forge.issue(&mut api, call.number).await.map(|it| (it.0, it.1, it.2, None)),
    };
    let (url, text, author, pull) = read.map_err(|error| {
        let noun = if call.is_pull { "pull request" } else { "issue" };
        let missing = format!("{} has no {noun} {}", call.repo.path, call.number);
        if error.code == Code::NotFound { Error::new(Code::NotFound, missing) } else { error }
    })?;
    let mut trust = Trust::new(&call.trusted);
    let is_trusted = trust.of(forge, &mut api, &author).await? == Some(true);
    let comments = forge.comments(&mut api, call.number, call.is_pull).await?;
    let comments = trust.sort(forge, &mut api, comments).await?;
    Ok(Topic { url, text, author: author.login, is_trusted, comments, pull })
}

/// The title of a pull request on a forge that marks a draft by one of these `prefixes`.
fn without_draft_mark(title: &str, prefixes: &[&str]) -> String {
    let has = |prefix: &&&str| head(title, prefix.len()).eq_ignore_ascii_case(prefix);
    title[prefixes.iter().find(has).map_or(0, |prefix| prefix.len())..].trim().to_owned()
}
