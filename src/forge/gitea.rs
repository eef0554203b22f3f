//! The API of Gitea, which Forgejo has too.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Author, Dialect,
    api::{Api, encode},
    without_draft_mark,
};
use crate::model::{
    ChecksStatus, Code, Comment, Error, PullRequestState, Result, ReviewStatus, Strategy,
    forge::{Check, Head, Pull, PullText},
    word,
};

const DRAFT_MARKS: [&str; 2] = ["WIP:", "[WIP]"];

pub struct Gitea;

#[derive(Default, Deserialize, Serialize)]
struct User {
    id: i64,
    login: String,
}

fn author(user: Option<User>) -> Author {
    let User { id, login } = user.unwrap_or_default();
    // Actions, and a deleted account, have an id below zero.
    Author { login, id, is_bot: id < 0, is_vouched_for: false }
}

#[derive(Deserialize, Serialize)]
struct Repository {
    full_name: String,
}

#[derive(Deserialize, Serialize)]
struct Side {
    /// The branch. Its `ref` no longer names that once it has been deleted.
    label: String,
    sha: String,
    repo: Option<Repository>,
}

#[derive(Deserialize, Serialize)]
struct PullRequest {
    number: u64,
    html_url: String,
    state: String,
    title: String,
    body: Option<String>,
    head: Side,
    base: Side,
    /// Also false for a draft, and while Gitea works it out.
    mergeable: bool,
    merged: bool,
    merge_commit_sha: Option<String>,
    user: Option<User>,
}

impl From<PullRequest> for Pull {
    fn from(pull: PullRequest) -> Self {
        let state = match (pull.state.as_str(), pull.merged) {
            (_, true) => PullRequestState::Merged,
            ("open", _) => PullRequestState::Open,
            _ => PullRequestState::Closed,
        };
        let title = without_draft_mark(&pull.title, &DRAFT_MARKS);
        let repo = pull.head.repo.map(|repo| repo.full_name).unwrap_or_default();
        Self {
            number: pull.number,
            url: pull.html_url,
            state,
            draft: title != pull.title.trim(),
            text: PullText { title, body: pull.body.unwrap_or_default() },
            head: Head { repo, branch: pull.head.label },
            commit: pull.head.sha,
            base: pull.base.label,
            conflict: (!pull.mergeable).then_some(pull.base.sha),
            merged_as: pull.merge_commit_sha.filter(|_| pull.merged),
        }
    }
}

#[derive(Deserialize, Serialize)]
struct Status {
    context: String,
    status: String,
    description: Option<String>,
    target_url: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Review {
    id: u64,
    user: Option<User>,
    state: String,
    body: Option<String>,
    /// It counts towards the approvals that a merge needs.
    official: bool,
    dismissed: bool,
    comments_count: u64,
}

#[derive(Deserialize, Serialize)]
struct Note {
    id: u64,
    user: Option<User>,
    body: String,
    resolver: Option<User>,
    path: Option<String>,
    /// The line on the new side or on the old, and zero for the other.
    position: Option<u64>,
    original_position: Option<u64>,
}

#[derive(Deserialize, Serialize)]
struct Issue {
    html_url: String,
    title: String,
    body: Option<String>,
    user: Option<User>,
    pull_request: Option<Value>,
}

#[derive(Deserialize, Serialize)]
struct Permission {
    permission: String,
}

fn title_of(text: &PullText, draft: bool) -> String {
    if draft { format!("{} {}", DRAFT_MARKS[0], text.title) } else { text.title.clone() }
}

async fn reviews(api: &mut Api<'_>, number: u64) -> Result<Vec<Review>> {
    api.list(&api.in_repo(&format!("pulls/{number}/reviews")), "").await
}

#[async_trait]
impl Dialect for Gitea {
    async fn check_access(&self, api: &mut Api<'_>) -> Result<()> {
        api.check_access(&api.in_repo("")).await
    }

    /// The list has no filter by head.
    async fn pulls_from(&self, api: &mut Api<'_>, _: &Head) -> Result<Vec<Pull>> {
        let open: Vec<PullRequest> = api.list(&api.in_repo("pulls?state=open"), "").await?;
        let ended: Vec<PullRequest> =
            api.get(&api.in_repo("pulls?state=closed&sort=recentupdate")).await?;
        Ok(open.into_iter().chain(ended).map(Pull::from).collect())
    }

    async fn open(
        &self,
        api: &mut Api<'_>,
        head: &Head,
        base: &str,
        text: &PullText,
        draft: bool,
    ) -> Result<Pull> {
        let head = match head.repo.split_once('/') {
            Some((owner, _)) if !head.repo.eq_ignore_ascii_case(&api.repo.path) => {
                format!("{owner}:{}", head.branch)
            }
            _ => head.branch.clone(),
        };
        let body =
            json!({"title": title_of(text, draft), "body": text.body, "head": head, "base": base});
        api.write::<PullRequest>("POST", &api.in_repo("pulls"), body).await.map(Pull::from)
    }

    async fn read(&self, api: &mut Api<'_>, number: u64) -> Result<(Pull, Author)> {
        let mut pull: PullRequest = api.get(&api.in_repo(&format!("pulls/{number}"))).await?;
        let author = author(pull.user.take());
        Ok((pull.into(), author))
    }

    async fn edit(
        &self,
        api: &mut Api<'_>,
        pull: &Pull,
        text: Option<&PullText>,
        base: Option<&str>,
    ) -> Result<Pull> {
        let mut body = text.map_or(
            json!({}),
            |text| json!({"title": title_of(text, pull.draft), "body": text.body}),
        );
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
        let body = json!({"Do": word(&strategy), "head_commit_id": commit});
        api.write::<Value>("POST", &api.in_repo(&format!("pulls/{number}/merge")), body)
            .await
            .map(drop)
    }

    async fn checks(&self, api: &mut Api<'_>, pull: &Pull) -> Result<Vec<Check>> {
        let path = api.in_repo(&format!("commits/{}/status", pull.commit));
        let check = |status: Status| Check {
            name: status.context,
            status: match status.status.as_str() {
                "success" | "skipped" | "warning" => ChecksStatus::Passed,
                "failure" | "error" => ChecksStatus::Failed,
                _ => ChecksStatus::Pending,
            },
            // A status does not name its job, so there is only the link for a person.
            summary: [status.description, status.target_url]
                .map(Option::unwrap_or_default)
                .join("\n"),
            log: None,
        };
        Ok(api.list(&path, "/statuses").await?.into_iter().map(check).collect())
    }

    async fn verdicts(
        &self,
        api: &mut Api<'_>,
        number: u64,
    ) -> Result<Vec<(Author, ReviewStatus)>> {
        let verdict = |review: Review| {
            let status = match review.state.as_str() {
                "APPROVED" | "REQUEST_CHANGES" if review.dismissed => ReviewStatus::None,
                "APPROVED" => ReviewStatus::Approved,
                "REQUEST_CHANGES" => ReviewStatus::ChangesRequested,
                _ => return None,
            };
            Some((Author { is_vouched_for: review.official, ..author(review.user) }, status))
        };
        Ok(reviews(api, number).await?.into_iter().filter_map(verdict).collect())
    }

    async fn comments(
        &self,
        api: &mut Api<'_>,
        number: u64,
        is_pull: bool,
    ) -> Result<Vec<(Author, Comment)>> {
        let mut notes: Vec<Note> =
            api.get(&api.in_repo(&format!("issues/{number}/comments"))).await?;
        let mut reviews = if is_pull { reviews(api, number).await? } else { Vec::new() };
        reviews.retain(|review| review.state != "PENDING");
        // Only an administrator may ask who can write. Anyone can see whose review counts.
        let official = reviews.iter().filter(|review| review.official);
        let official: Vec<_> =
            official.filter_map(|review| Some(review.user.as_ref()?.id)).collect();
        let vouched = |user| {
            let author = author(user);
            Author { is_vouched_for: official.contains(&author.id), ..author }
        };
        let mut comments = Vec::new();
        for Review { id, user, state, body, comments_count, .. } in reviews {
            if comments_count > 0 {
                let path = api.in_repo(&format!("pulls/{number}/reviews/{id}/comments"));
                notes.extend(api.get::<Vec<Note>>(&path).await?);
            }
            if state != "APPROVED" {
                comments.push(vouched(user).wrote(
                    format!("review-{id}"),
                    body.unwrap_or_default(),
                    None,
                    None,
                ));
            }
        }
        for note in notes.into_iter().filter(|note| note.resolver.is_none()) {
            let line =
                note.position.into_iter().chain(note.original_position).find(|line| *line > 0);
            comments.push(vouched(note.user).wrote(
                format!("comment-{}", note.id),
                note.body,
                note.path,
                line,
            ));
        }
        Ok(comments)
    }

    async fn issue(&self, api: &mut Api<'_>, number: u64) -> Result<(String, PullText, Author)> {
        let issue: Issue = api.get(&api.in_repo(&format!("issues/{number}"))).await?;
        if issue.pull_request.is_some() {
            return Err(Error::new(Code::NotFound, "it is a pull request"));
        }
        let text = PullText { title: issue.title, body: issue.body.unwrap_or_default() };
        Ok((issue.html_url, text, author(issue.user)))
    }

    async fn can_write(&self, api: &mut Api<'_>, author: &Author) -> Result<bool> {
        let path = api.in_repo(&format!("collaborators/{}/permission", encode(&author.login)));
        let found = api.get_if_visible::<Permission>(&path).await?;
        Ok(found
            .is_some_and(|found| matches!(found.permission.as_str(), "owner" | "admin" | "write")))
    }
}
