//! Starting a session from an issue or a pull request.

use std::path::Path;

use sha2::{Digest, Sha256};

use super::Host;
use crate::{
    control::WorkspaceChange,
    forge::TopicReference,
    model::{
        Block, Code, DescribedBy, Description, Error, EventKind, NewSession, Prompt,
        PullRequestState, RemoteBranch, Result, Runtime, SHELL_AGENT, SessionId, counted,
        forge::{Address, FindRepo, ForgeRepo, Pull, PullChange, ReadTopic, Topic, quote},
        node::{FetchPull, ListRemotes, ReadSettings, Seed, Start},
    },
};

/// How many of the latest comments go into the first prompt.
const COMMENTS: usize = 50;

/// What an issue or a pull request gives a new session.
pub(super) struct FromForge {
    pub prompt: Prompt,
    /// To make a name from.
    pub title: String,
    /// For a pull request.
    pub start: Option<(Start, Seed)>,
    pub changes: Vec<WorkspaceChange>,
    pub events: Vec<EventKind>,
}

impl Host {
    /// None unless `new` names one. Nothing of an outsider's is checked out before it is accepted,
    /// since a hook or the set-up would run their code.
    pub(super) async fn read_topic(
        &self,
        new: &NewSession,
        agent: &str,
        id: &SessionId,
    ) -> Result<Option<FromForge>> {
        let Some(typed) = new.issue.as_ref().or(new.pull_request.as_ref()) else { return Ok(None) };
        let is_pull = new.pull_request.is_some();
        let TopicReference { number, address } = TopicReference::parse(typed, is_pull)?;
        self.check_is_a_model(agent).await?;
        let outside = || Error::not_in_repository(&new.cwd);
        let project = self.placement(&new.cwd).await?.project.ok_or_else(outside)?;
        let trusted = self.call(ReadSettings { project: project.clone() }).await?.trusted_authors;
        let remotes = self.call(ListRemotes { project: project.clone() }).await?;
        let (index, repo) = self.find_forge(&remotes, address).await?;
        let topic =
            self.ask_forge(ReadTopic { repo: repo.clone(), number, is_pull, trusted }).await?;
        let noun = if is_pull { "pull request" } else { "issue" };
        check_accepted(&topic, noun, new.accept.as_deref())?;

        let (mut changes, mut events, mut start) = (Vec::new(), Vec::new(), None);
        match &topic.pull {
            Some(pull) => {
                let (remote, upstream) =
                    (remotes[index].0.clone(), branch_of(pull, &repo, &remotes, index)?);
                let (head, commit, base) =
                    (repo.ref_of_pull(number), pull.commit.clone(), pull.base.clone());
                start = Some(
                    self.call(FetchPull {
                        project: project.clone(),
                        remote: remote.clone(),
                        head,
                        commit,
                        base,
                    })
                    .await?,
                );
                changes = adoption(&project, repo, remote, upstream, pull, id);
                changes.extend((!topic.is_trusted).then(|| PullChange::ByOutsider.into()));
            }
            None if index == 0 => changes.push(WorkspaceChange::FromIssue(format!("#{number}"))),
            None => changes.push(WorkspaceChange::FromIssue(format!("{}#{number}", repo.path))),
        }
        let Topic { comments, text, .. } = &*topic;
        let given = comments.trusted.iter().map(|comment| comment.id.clone());
        changes.push(PullChange::Handled(given.collect()).into());
        changes.push(PullChange::Held(comments.untrusted.clone()).into());
        if !comments.untrusted.is_empty() {
            let held = counted(comments.untrusted.len(), "comment");
            let message = format!(
                "the agent has not been given {held} from outside the project; see `hostler comments`"
            );
            events.push(EventKind::notice("comments_held", message));
        }
        let title = format!("{} {number} {}", if is_pull { "pr" } else { "issue" }, text.title);
        Ok(Some(FromForge {
            prompt: first_prompt(new, &topic, noun, number),
            title,
            start,
            changes,
            events,
        }))
    }

    async fn check_is_a_model(&self, agent: &str) -> Result<()> {
        let mut config = crate::Config::clone(&*self.shared.current_config().await?);
        config.resolve_extends(self.home().config_file())?;
        let profile = config.agents.get(agent);
        let is_shell = [Some(agent), profile.and_then(|it| it.extends.as_deref())]
            .contains(&Some(SHELL_AGENT));
        if is_shell || profile.is_some_and(|it| it.runtime == Some(Runtime::Pty)) {
            return Err(Error::invalid(format!(
                "`{agent}` would run the forge's text as commands"
            )));
        }
        Ok(())
    }

    /// The remote that `address` is, or else the first. A token never goes to a host that only a
    /// typed URL names.
    pub(super) async fn find_forge(
        &self,
        remotes: &[(String, String)],
        address: Option<Address>,
    ) -> Result<(usize, ForgeRepo)> {
        let no_remote = || {
            Error::new(Code::NotFound, "the repository has no remote")
                .with_hint("add one with `git remote add`")
        };
        let Some(address) = address else {
            let url = remotes.first().ok_or_else(no_remote)?.1.clone();
            return Ok((0, self.ask_forge(FindRepo { url }).await?));
        };
        let may_be = |url: &str| {
            Address::parse(url)
                .is_some_and(|it| address.path.to_lowercase().ends_with(&it.path.to_lowercase()))
        };
        for (index, (_, url)) in remotes.iter().enumerate().filter(|(_, remote)| may_be(&remote.1))
        {
            let repo = self.ask_forge(FindRepo { url: url.clone() }).await?;
            if address.path_on(&repo).is_some_and(|path| path.eq_ignore_ascii_case(&repo.path)) {
                return Ok((index, repo));
            }
        }
        let message = format!("no remote of this repository is {}/{}", address.host, address.path);
        Err(Error::new(Code::NotFound, message).with_hint("add it with `git remote add`"))
    }
}

/// An acceptance holds for the text and the commit that were shown, and for no later edit.
fn check_accepted(topic: &Topic, noun: &str, accepted: Option<&str>) -> Result<()> {
    let (quoted, commit) =
        (quote::topic(topic), topic.pull.as_ref().map_or("", |pull| &pull.commit));
    let digest = hex::encode(&Sha256::digest(format!("{}\n{commit}\n{quoted}", topic.url))[..8]);
    if topic.is_trusted || accepted == Some(&digest) {
        return Ok(());
    }
    let code = if topic.pull.is_some() {
        ", and the set-up and your hooks will run on its code"
    } else {
        ""
    };
    let changed = if accepted.is_some() { "has changed since you read it, and " } else { "" };
    let message = format!(
        "this {noun} {changed}is by someone without write access{code}: {}\n{}",
        topic.url,
        quoted.trim_end()
    );
    let hint = format!("read it; `--accept {digest}` then gives it to the agent");
    Err(Error {
        accept: Some(digest.into()),
        ..Error::new(Code::NeedsPerson, message).with_hint(hint)
    })
}

/// Where the pull request's branch is: on a remote, or else in a fork beside the remote at `base`.
fn branch_of(
    pull: &Pull,
    repo: &ForgeRepo,
    remotes: &[(String, String)],
    base: usize,
) -> Result<RemoteBranch> {
    let fork = &pull.head.repo;
    let is_plain = fork.split('/').all(|part| {
        !part.is_empty()
            && part != ".."
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    });
    if pull.state != PullRequestState::Open || !is_plain {
        return Err(Error::new(
            Code::InvalidState,
            format!("{} is not open, or its fork has gone", pull.url),
        ));
    }
    let is_it = |url: &str| {
        Address::parse(url)
            .and_then(|it| it.path_on(repo))
            .is_some_and(|path| path.eq_ignore_ascii_case(fork))
    };
    let named = remotes
        .iter()
        .skip(base)
        .chain(remotes)
        .find(|remote| is_it(&remote.1))
        .map(|remote| remote.0.clone());
    let beside = || {
        remotes[base].1.rsplit_once(&repo.path).map(|(start, end)| format!("{start}{fork}{end}"))
    };
    let remote = named
        .or_else(beside)
        .ok_or_else(|| Error::new(Code::NotFound, format!("there is no remote for {fork}")))?;
    Ok(RemoteBranch { remote, branch: pull.head.branch.clone() })
}

/// Makes the pull request the session's, with its text as a person's, which no agent replaces.
fn adoption(
    project: &Path,
    repo: ForgeRepo,
    remote: String,
    upstream: RemoteBranch,
    pull: &Pull,
    id: &SessionId,
) -> Vec<WorkspaceChange> {
    let text = pull.text.clone();
    let description = Description::new(text.title.clone(), text.body.clone(), DescribedBy::Person);
    let published = PullChange::Published {
        round: None,
        repo,
        remote,
        pull: Box::new(pull.clone()),
        session: id.clone(),
        upstream,
        keeps_target: false,
        text: Some(text),
        pushed: None,
        watch: None,
    };
    vec![
        published.into(),
        WorkspaceChange::Described { repository: project.to_owned(), description },
    ]
}

/// The user's own words come first, and all of the forge's are quoted.
fn first_prompt(new: &NewSession, topic: &Topic, noun: &str, number: u64) -> Prompt {
    let mut prompt = new.prompt.clone().unwrap_or_default();
    let task = match (prompt.text().trim().is_empty(), &topic.pull) {
        (false, _) => String::new(),
        (true, None) => format!("Resolve issue #{number}\n"),
        (true, Some(_)) => format!("Finish pull request #{number}\n\nIts branch is checked out.\n"),
    };
    let comments = &topic.comments.trusted;
    let latest = &comments[comments.len().saturating_sub(COMMENTS)..];
    let said: String = latest.iter().map(quote::comment).collect();
    let text = format!("{task}\n{}\n\nThe {noun}:\n{}{said}", quote::CAUTION, quote::topic(topic));
    prompt.0.push(Block::Text { text });
    prompt
}
