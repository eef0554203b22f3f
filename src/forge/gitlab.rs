//! GitLab's REST API.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Author, Dialect,
    api::{Api, encode, if_visible},
    without_draft_mark,
};
use crate::model::{
    ChecksStatus, Comment, PullRequestState, Result, ReviewStatus, Strategy,
    forge::{Check, Head, Pull, PullText},
};

const DRAFT_MARKS: [&str; 3] = ["Draft:", "[Draft]", "(Draft)"];
const DEVELOPER: u32 = 30;

pub struct GitLab;

#[derive(Deserialize, Serialize)]
struct User {
    id: i64,
    username: String,
    /// Only the user's own route has this.
    bot: Option<bool>,
}

impl User {
    fn author(self) -> Author {
        Author { login: self.username, id: self.id, ..Author::default() }
    }
}

#[derive(Deserialize, Serialize)]
struct Project {
    id: u64,
    path_with_namespace: String,
}

#[derive(Deserialize, Serialize)]
struct Pipeline {
    id: u64,
    project_id: u64,
    sha: String,
    #[serde(rename = "ref")]
    name: Option<String>,
    status: String,
}

#[derive(Deserialize, Serialize)]
struct DiffRefs {
    start_sha: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct MergeRequest {
    iid: u64,
    web_url: String,
    state: String,
    draft: Option<bool>,
    title: String,
    description: Option<String>,
    source_branch: String,
    target_branch: String,
    source_project_id: Option<u64>,
    target_project_id: u64,
    sha: Option<String>,
    has_conflicts: Option<bool>,
    detailed_merge_status: Option<String>,
    diff_refs: Option<DiffRefs>,
    head_pipeline: Option<Pipeline>,
    merge_commit_sha: Option<String>,
    squash_commit_sha: Option<String>,
    author: Option<User>,
}

#[derive(Deserialize, Serialize)]
struct Status {
    id: u64,
    name: String,
    status: String,
    description: Option<String>,
    allow_failure: Option<bool>,
}

#[derive(Deserialize, Serialize)]
struct Discussion {
    notes: Vec<Note>,
}

#[derive(Deserialize, Serialize)]
struct Note {
    id: u64,
    body: String,
    author: User,
    system: bool,
    resolved: Option<bool>,
    position: Option<Position>,
}

#[derive(Deserialize, Serialize)]
struct Position {
    new_path: Option<String>,
    new_line: Option<u64>,
    old_line: Option<u64>,
}

#[derive(Deserialize, Serialize)]
struct Approvals {
    approved_by: Vec<Approval>,
}

#[derive(Deserialize, Serialize)]
struct Approval {
    user: User,
}

#[derive(Deserialize, Serialize)]
struct Issue {
    web_url: String,
    title: String,
    description: Option<String>,
    author: User,
}

#[derive(Deserialize, Serialize)]
struct Member {
    access_level: u32,
}

fn project(api: &Api<'_>) -> String {
    format!("projects/{}", encode(&api.repo.path))
}

fn merge_request(api: &Api<'_>, number: u64) -> String {
    format!("{}/merge_requests/{number}", project(api))
}

fn title_of(text: &PullText, draft: bool) -> String {
    if draft { format!("{} {}", DRAFT_MARKS[0], text.title) } else { text.title.clone() }
}

/// GitLab runs a line such as `/merge` in a description as a command, with the user's rights.
fn without_quick_actions(body: &str) -> String {
    let indent =
        |line: &str| if line.starts_with('/') { format!(" {line}") } else { line.to_owned() };
    body.split_inclusive('\n').map(indent).collect()
}

fn status_of(word: &str) -> ChecksStatus {
    match word {
        "success" | "skipped" => ChecksStatus::Passed,
        "failed" => ChecksStatus::Failed,
        _ => ChecksStatus::Pending,
    }
}

async fn pull_of(api: &mut Api<'_>, request: MergeRequest) -> Result<Pull> {
    let repo = match request.source_project_id {
        Some(id) if id == request.target_project_id => Some(api.repo.path.clone()),
        Some(id) => {
            let fork = api.get_if_visible::<Project>(&format!("projects/{id}")).await?;
            fork.map(|fork| fork.path_with_namespace)
        }
        None => None,
    };
    let state = match request.state.as_str() {
        "merged" => PullRequestState::Merged,
        "closed" => PullRequestState::Closed,
        _ => PullRequestState::Open,
    };
    let (commit, base) =
        (request.sha.unwrap_or_default(), request.diff_refs.and_then(|it| it.start_sha));
    // A fast-forward makes no commit.
    let merged_as =
        request.merge_commit_sha.or(request.squash_commit_sha).unwrap_or(commit.clone());
    let title = without_draft_mark(&request.title, &DRAFT_MARKS);
    Ok(Pull {
        number: request.iid,
        url: request.web_url,
        state,
        draft: request.draft == Some(true),
        text: PullText { title, body: request.description.unwrap_or_default() },
        head: Head { repo: repo.unwrap_or_default(), branch: request.source_branch },
        commit,
        base: request.target_branch,
        conflict: (request.has_conflicts == Some(true)).then(|| base.unwrap_or_default()),
        merged_as: (state == PullRequestState::Merged).then_some(merged_as),
    })
}

#[async_trait]
impl Dialect for GitLab {
    async fn check_access(&self, api: &mut Api<'_>) -> Result<()> {
        api.check_access(&project(api)).await
    }

    async fn pulls_from(&self, api: &mut Api<'_>, head: &Head) -> Result<Vec<Pull>> {
        let path =
            format!("{}/merge_requests?source_branch={}", project(api), encode(&head.branch));
        let mut pulls = Vec::new();
        for request in api.list(&path, "").await? {
            pulls.push(pull_of(api, request).await?);
        }
        Ok(pulls)
    }

    async fn open(
        &self,
        api: &mut Api<'_>,
        head: &Head,
        base: &str,
        text: &PullText,
        draft: bool,
    ) -> Result<Pull> {
        let target: Project = api.get(&project(api)).await?;
        let body = json!({
            "title": title_of(text, draft),
            "description": without_quick_actions(&text.body),
            "source_branch": head.branch,
            "target_branch": base,
            "target_project_id": target.id,
        });
        let opened = api
            .write("POST", &format!("projects/{}/merge_requests", encode(&head.repo)), body)
            .await?;
        pull_of(api, opened).await
    }

    async fn read(&self, api: &mut Api<'_>, number: u64) -> Result<(Pull, Author)> {
        let mut request: MergeRequest = api.get(&merge_request(api, number)).await?;
        let author = request.author.take().map(User::author).unwrap_or_default();
        Ok((pull_of(api, request).await?, author))
    }

    async fn edit(
        &self,
        api: &mut Api<'_>,
        pull: &Pull,
        text: Option<&PullText>,
        base: Option<&str>,
    ) -> Result<Pull> {
        let mut body = text.map_or(json!({}), |text| {
            json!({"title": title_of(text, pull.draft), "description": without_quick_actions(&text.body)})
        });
        base.into_iter().for_each(|base| body["target_branch"] = base.into());
        let edited = api.write("PUT", &merge_request(api, pull.number), body).await?;
        pull_of(api, edited).await
    }

    /// Whether it rebases is a setting of the project.
    async fn merge(
        &self,
        api: &mut Api<'_>,
        number: u64,
        commit: &str,
        strategy: Strategy,
    ) -> Result<()> {
        let body = json!({"sha": commit, "squash": strategy == Strategy::Squash});
        api.write::<Value>("PUT", &format!("{}/merge", merge_request(api, number)), body)
            .await
            .map(drop)
    }

    async fn checks(&self, api: &mut Api<'_>, pull: &Pull) -> Result<Vec<Check>> {
        #[derive(Deserialize, Serialize)]
        struct Commit {
            parent_ids: Vec<String>,
        }
        let request: MergeRequest = api.get(&merge_request(api, pull.number)).await?;
        let Some(Pipeline { id, project_id, sha, name, status }) = request.head_pipeline else {
            return Ok(Vec::new());
        };
        let commit = format!("projects/{project_id}/repository/commits/{}", encode(&sha));
        // The pipeline is an earlier head's until the new head has one, which may run on a merge.
        let is_on_a_merge = name.is_some_and(|name| {
            name.starts_with("refs/merge-requests/") && !name.ends_with("/head")
        });
        if sha != pull.commit
            && !(is_on_a_merge
                && api.get::<Commit>(&commit).await?.parent_ids.contains(&pull.commit))
        {
            return Ok(Vec::new());
        }
        let jobs = api.list::<Status>(&format!("{commit}/statuses?pipeline_id={id}"), "").await;
        let jobs = if_visible(jobs)?.unwrap_or_default().into_iter();
        let mut checks: Vec<_> = jobs
            .filter(|job| job.status == "failed" && job.allow_failure != Some(true))
            .map(|job| Check {
                name: job.name,
                status: ChecksStatus::Failed,
                summary: job.description.unwrap_or_default(),
                log: Some(format!("projects/{project_id}/jobs/{}/trace", job.id)),
            })
            .collect();
        // The pipeline knows which of its other jobs count, and whether a child pipeline has failed.
        let status = status_of(&status);
        if checks.is_empty() || status == ChecksStatus::Pending {
            checks.push(Check {
                name: "pipeline".into(),
                status,
                summary: String::new(),
                log: None,
            });
        }
        Ok(checks)
    }

    async fn verdicts(
        &self,
        api: &mut Api<'_>,
        number: u64,
    ) -> Result<Vec<(Author, ReviewStatus)>> {
        let path = merge_request(api, number);
        let request: MergeRequest = api.get(&path).await?;
        let approvals = api.get_if_visible::<Approvals>(&format!("{path}/approvals")).await?;
        let approvers =
            approvals.into_iter().flat_map(|it| it.approved_by).map(|it| it.user.username);
        // GitLab takes a verdict only from those who may give one, and does not say who objects.
        let objects = request.detailed_merge_status.as_deref() == Some("requested_changes");
        let verdicts = approvers.map(|login| (login, ReviewStatus::Approved));
        let verdicts =
            verdicts.chain(objects.then(|| ("a reviewer".into(), ReviewStatus::ChangesRequested)));
        Ok(verdicts
            .map(|(login, verdict)| {
                (Author { login, is_vouched_for: true, ..Author::default() }, verdict)
            })
            .collect())
    }

    async fn comments(
        &self,
        api: &mut Api<'_>,
        number: u64,
        is_pull: bool,
    ) -> Result<Vec<(Author, Comment)>> {
        let notes: Vec<Note> = match is_pull {
            true => {
                let threads: Vec<Discussion> =
                    api.list(&format!("{}/discussions", merge_request(api, number)), "").await?;
                threads.into_iter().flat_map(|thread| thread.notes).collect()
            }
            false => {
                api.list(&format!("{}/issues/{number}/notes?sort=asc", project(api)), "").await?
            }
        };
        let read = |Note { id, body, author, position, .. }| {
            let line = position.as_ref().and_then(|at| at.new_line.or(at.old_line));
            author.author().wrote(
                format!("note-{id}"),
                body,
                position.and_then(|at| at.new_path),
                line,
            )
        };
        Ok(notes
            .into_iter()
            .filter(|note| !note.system && note.resolved != Some(true))
            .map(read)
            .collect())
    }

    async fn issue(&self, api: &mut Api<'_>, number: u64) -> Result<(String, PullText, Author)> {
        let Issue { web_url, title, description, author } =
            api.get(&format!("{}/issues/{number}", project(api))).await?;
        Ok((web_url, PullText { title, body: description.unwrap_or_default() }, author.author()))
    }

    async fn can_write(&self, api: &mut Api<'_>, author: &Author) -> Result<bool> {
        let member = api
            .get_if_visible::<Member>(&format!("{}/members/all/{}", project(api), author.id))
            .await?;
        if member.is_none_or(|member| member.access_level < DEVELOPER) {
            return Ok(false);
        }
        let user = api.get_if_visible::<User>(&format!("users/{}", author.id)).await?;
        Ok(user.is_some_and(|user| user.bot != Some(true)))
    }
}
