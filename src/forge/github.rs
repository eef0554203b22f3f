//! GitHub's REST API.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Author, Dialect,
    api::{Api, encode},
};
use crate::model::{
    ChecksStatus, Code, Comment, Error, PullRequestState, Result, ReviewStatus, Strategy,
    forge::{Check, Head, Pull, PullText},
    head, word,
};

pub struct GitHub;

#[derive(Deserialize, Serialize)]
struct User {
    login: String,
    #[serde(rename = "type")]
    kind: String,
}

/// Who has written something. A deleted account has no user.
#[derive(Deserialize, Serialize)]
struct Written {
    user: Option<User>,
    author_association: Option<String>,
}

impl Written {
    fn author(&self) -> Author {
        Author {
            login: self.user.as_ref().map(|user| user.login.clone()).unwrap_or_default(),
            is_bot: self.user.as_ref().is_some_and(|user| user.kind == "Bot"),
            // A member or a collaborator may have read access only.
            is_vouched_for: self.author_association.as_deref() == Some("OWNER"),
            id: 0,
        }
    }
}

#[derive(Deserialize, Serialize)]
struct Repository {
    full_name: String,
}

#[derive(Deserialize, Serialize)]
struct Side {
    #[serde(rename = "ref")]
    branch: String,
    sha: String,
    repo: Option<Repository>,
}

#[derive(Deserialize, Serialize)]
struct PullRequest {
    number: u64,
    html_url: String,
    state: String,
    draft: Option<bool>,
    title: String,
    body: Option<String>,
    head: Side,
    base: Side,
    /// None while GitHub works it out.
    mergeable: Option<bool>,
    merged_at: Option<String>,
    merge_commit_sha: Option<String>,
    #[serde(flatten)]
    by: Written,
}

impl From<PullRequest> for Pull {
    fn from(pull: PullRequest) -> Self {
        let state = match (pull.state.as_str(), &pull.merged_at) {
            (_, Some(_)) => PullRequestState::Merged,
            ("open", _) => PullRequestState::Open,
            _ => PullRequestState::Closed,
        };
        let repo = pull.head.repo.map(|repo| repo.full_name).unwrap_or_default();
        Self {
            number: pull.number,
            url: pull.html_url,
            state,
            draft: pull.draft == Some(true),
            text: PullText { title: pull.title, body: pull.body.unwrap_or_default() },
            head: Head { repo, branch: pull.head.branch },
            commit: pull.head.sha,
            base: pull.base.branch,
            conflict: (pull.mergeable == Some(false)).then_some(pull.base.sha),
            // For an open pull request, this is only GitHub's test merge.
            merged_as: pull.merge_commit_sha.filter(|_| state == PullRequestState::Merged),
        }
    }
}

/// A comment of any kind, or a review.
#[derive(Deserialize, Serialize)]
struct Note {
    id: u64,
    body: Option<String>,
    state: Option<String>,
    path: Option<String>,
    line: Option<u64>,
    original_line: Option<u64>,
    pull_request_review_id: Option<u64>,
    #[serde(flatten)]
    by: Written,
}

#[derive(Deserialize, Serialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    output: CheckOutput,
    app: Option<App>,
}

#[derive(Deserialize, Serialize)]
struct CheckOutput {
    title: Option<String>,
    summary: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct App {
    slug: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Issue {
    html_url: String,
    title: String,
    body: Option<String>,
    pull_request: Option<Value>,
    #[serde(flatten)]
    by: Written,
}

#[derive(Deserialize, Serialize)]
struct Permission {
    permission: String,
}

fn head_label(Head { repo, branch }: &Head) -> String {
    format!("{}:{branch}", repo.split('/').next().unwrap_or_default())
}

async fn reviews(api: &mut Api<'_>, number: u64) -> Result<Vec<Note>> {
    api.list(&api.in_repo(&format!("pulls/{number}/reviews")), "").await
}

#[async_trait]
impl Dialect for GitHub {
    async fn check_access(&self, api: &mut Api<'_>) -> Result<()> {
        api.check_access(&api.in_repo("")).await
    }

    async fn pulls_from(&self, api: &mut Api<'_>, head: &Head) -> Result<Vec<Pull>> {
        let path = api.in_repo(&format!("pulls?state=all&head={}", encode(&head_label(head))));
        Ok(api.list::<PullRequest>(&path, "").await?.into_iter().map(Pull::from).collect())
    }

    async fn open(
        &self,
        api: &mut Api<'_>,
        head: &Head,
        base: &str,
        text: &PullText,
        draft: bool,
    ) -> Result<Pull> {
        let body = json!({"title": text.title, "body": text.body, "head": head_label(head), "base": base, "draft": draft});
        api.write::<PullRequest>("POST", &api.in_repo("pulls"), body).await.map(Pull::from)
    }

    async fn read(&self, api: &mut Api<'_>, number: u64) -> Result<(Pull, Author)> {
        let pull: PullRequest = api.get(&api.in_repo(&format!("pulls/{number}"))).await?;
        let author = pull.by.author();
        Ok((pull.into(), author))
    }

    async fn edit(
        &self,
        api: &mut Api<'_>,
        pull: &Pull,
        text: Option<&PullText>,
        base: Option<&str>,
    ) -> Result<Pull> {
        let mut body =
            text.map_or(json!({}), |text| json!({"title": text.title, "body": text.body}));
        base.into_iter().for_each(|base| body["base"] = base.into());
        let path = api.in_repo(&format!("pulls/{}", pull.number));
        api.write::<PullRequest>("PATCH", &path, body).await.map(Pull::from)
    }

    async fn merge(
        &self,
        api: &mut Api<'_>,
        number: u64,
        commit: &str,
        strategy: Strategy,
    ) -> Result<()> {
        let body = json!({"sha": commit, "merge_method": word(&strategy)});
        api.write::<Value>("PUT", &api.in_repo(&format!("pulls/{number}/merge")), body)
            .await
            .map(drop)
    }

    async fn checks(&self, api: &mut Api<'_>, pull: &Pull) -> Result<Vec<Check>> {
        let of_head = |rest| api.in_repo(&format!("commits/{}/{rest}", pull.commit));
        let (runs, statuses) = (of_head("check-runs"), of_head("status"));
        let runs: Vec<CheckRun> = api.list(&runs, "/check_runs").await?;
        let statuses: Vec<Status> = api.list(&statuses, "/statuses").await?;
        let runs = runs.into_iter().map(|run| {
            let is_a_job = run.app.and_then(|app| app.slug).as_deref() == Some("github-actions");
            let summary =
                [run.output.title, run.output.summary].map(Option::unwrap_or_default).join("\n");
            Check {
                name: run.name,
                status: match run.conclusion.as_deref() {
                    Some("success" | "neutral" | "skipped") => ChecksStatus::Passed,
                    Some("failure" | "timed_out") => ChecksStatus::Failed,
                    // One that was cancelled, or waits for a person, says nothing of the work.
                    _ => ChecksStatus::Pending,
                },
                summary: head(summary.trim(), 2000).to_owned(),
                log: is_a_job.then(|| api.in_repo(&format!("actions/jobs/{}/logs", run.id))),
            }
        });
        let statuses = statuses.into_iter().map(|status| Check {
            name: status.context,
            status: match status.state.as_str() {
                "success" => ChecksStatus::Passed,
                "failure" | "error" => ChecksStatus::Failed,
                _ => ChecksStatus::Pending,
            },
            summary: status.description.unwrap_or_default(),
            log: None,
        });
        Ok(runs.chain(statuses).collect())
    }

    async fn verdicts(
        &self,
        api: &mut Api<'_>,
        number: u64,
    ) -> Result<Vec<(Author, ReviewStatus)>> {
        let verdict = |review: Note| {
            let status = match review.state.as_deref()? {
                "APPROVED" => ReviewStatus::Approved,
                "CHANGES_REQUESTED" => ReviewStatus::ChangesRequested,
                "DISMISSED" => ReviewStatus::None,
                _ => return None,
            };
            // A contributor from a fork may not ask who can write, and a verdict directs no agent.
            let association = review.by.author_association.as_deref();
            let is_vouched_for = matches!(association, Some("OWNER" | "MEMBER" | "COLLABORATOR"));
            Some((Author { is_vouched_for, ..review.by.author() }, status))
        };
        Ok(reviews(api, number).await?.into_iter().filter_map(verdict).collect())
    }

    async fn comments(
        &self,
        api: &mut Api<'_>,
        number: u64,
        is_pull: bool,
    ) -> Result<Vec<(Author, Comment)>> {
        let conversation = api.list(&api.in_repo(&format!("issues/{number}/comments")), "").await?;
        let mut lists: Vec<(_, Vec<Note>)> = vec![("comment", conversation)];
        if is_pull {
            let mut reviews = reviews(api, number).await?;
            let mut on_lines: Vec<Note> =
                api.list(&api.in_repo(&format!("pulls/{number}/comments")), "").await?;
            let is_unsent = |id| {
                reviews.iter().any(|it| Some(it.id) == id && it.state.as_deref() == Some("PENDING"))
            };
            on_lines.retain(|note| !is_unsent(note.pull_request_review_id));
            reviews.retain(|it| {
                matches!(it.state.as_deref(), Some("COMMENTED" | "CHANGES_REQUESTED"))
            });
            lists.extend([("review", reviews), ("line", on_lines)]);
        }
        let read = |kind, note: Note| {
            let (id, line) = (format!("{kind}-{}", note.id), note.line.or(note.original_line));
            note.by.author().wrote(id, note.body.unwrap_or_default(), note.path, line)
        };
        Ok(lists
            .into_iter()
            .flat_map(|(kind, notes)| notes.into_iter().map(move |note| read(kind, note)))
            .collect())
    }

    async fn issue(&self, api: &mut Api<'_>, number: u64) -> Result<(String, PullText, Author)> {
        let issue: Issue = api.get(&api.in_repo(&format!("issues/{number}"))).await?;
        if issue.pull_request.is_some() {
            return Err(Error::new(Code::NotFound, "it is a pull request"));
        }
        let author = issue.by.author();
        Ok((
            issue.html_url,
            PullText { title: issue.title, body: issue.body.unwrap_or_default() },
            author,
        ))
    }

    async fn can_write(&self, api: &mut Api<'_>, author: &Author) -> Result<bool> {
        let path = api.in_repo(&format!("collaborators/{}/permission", encode(&author.login)));
        let found = api.get_if_visible::<Permission>(&path).await?;
        Ok(found.is_some_and(|found| matches!(found.permission.as_str(), "admin" | "write")))
    }

    fn log_line<'a>(&self, line: &'a str) -> &'a str {
        let is_time = |word: &str| word.parse::<jiff::Timestamp>().is_ok();
        line.split_once(' ').filter(|(first, _)| is_time(first)).map_or(line, |(_, rest)| rest)
    }
}
