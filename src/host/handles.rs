//! `Host`'s methods for one session, grouped by what they act on.

use super::{Export, Follower, Host};
use crate::{
    driver::Terminal,
    model::{
        Answer, ApprovalOption, ApprovalPolicy, Check, Describe, Description, Diff, DiffQuery,
        Ensured, Environment, Event, ExportFormat, McpServers, Merge, Merged, NewReviewComment,
        NewService, NewTurn, OpenPullRequest, Page, Process, Prompt, PullRequest, Push, Pushed,
        Reprepare, Response, Result, ReviewComment, Rewind, Rewound, Service, ServiceLog, Session,
        SessionId, SettleComments, Shelved, Time, Turn,
    },
};

/// Defines a handle, and the method of `Host` that makes one. Each of the handle's methods calls
/// the method of `Host` that is named after `as`, so there is one implementation of each.
macro_rules! handle {
    (
        $(#[$about:meta])* $handle:ident, made by $maker:ident;
        $($(#[$summary:meta])* $name:ident($($argument:ident: $type:ty),*) -> $output:ty as $method:ident;)*
    ) => {
        $(#[$about])*
        #[derive(Clone, Copy)]
        pub struct $handle<'a> {
            host: &'a Host,
            id: &'a SessionId,
        }

        impl Host {
            $(#[$about])*
            pub fn $maker<'a>(&'a self, id: &'a SessionId) -> $handle<'a> {
                $handle { host: self, id }
            }
        }

        impl $handle<'_> {$(
            $(#[$summary])*
            #[doc = concat!("\n\nSee [`Host::", stringify!($method), "`].")]
            pub async fn $name(self, $($argument: $type),*) -> Result<$output> {
                self.host.$method(self.id, $($argument),*).await
            }
        )*}
    };
}

handle! {
    /// A session's queue of turns.
    TurnsHandle, made by turns;
    /// Queues a turn.
    send(turn: NewTurn) -> Turn as send;
    /// Queues a turn, and waits until the agent has it.
    deliver(turn: NewTurn) -> Turn as deliver;
    /// Starts a draft.
    start(await_delivery: bool) -> Turn as start;
    /// One turn.
    get(number: u32) -> Turn as turn;
    /// A turn's whole prompt.
    prompt(number: u32) -> Prompt as prompt;
    /// Waits for a turn to end.
    wait(number: u32) -> Turn as wait;
    /// Cancels a turn, or whatever is in progress.
    cancel(number: Option<u32>) -> () as cancel;
    /// Carries on after a failed or interrupted turn.
    retry() -> Turn as retry;
    /// Retries at a later time.
    retry_at(at: Time) -> () as retry_at;
    /// Answers a request for approval.
    answer(request: Option<&str>, answer: Answer) -> (String, Option<ApprovalOption>) as answer;
    /// Refuses a request for approval, and says why.
    deny(request: &str, reason: &str) -> (String, Option<ApprovalOption>) as deny;
    /// Answers a question.
    respond(question: Option<&str>, response: Response) -> String as respond;
    /// Changes who answers approvals.
    set_policy(policy: ApprovalPolicy) -> () as set_policy;
    /// Sets the sessions that must land before the first turn.
    set_needs(needs: &[SessionId]) -> () as set_needs;
}

handle! {
    /// A session's agent and its processes.
    RunsHandle, made by runs;
    /// Starts a run without a prompt.
    ensure() -> Ensured as ensure;
    /// Replaces an idle run.
    reprepare(how: Reprepare) -> Ensured as reprepare;
    /// Goes on with another agent.
    hand_off(agent: &str) -> () as hand_off;
    /// Opens the agent's own terminal interface.
    take_over() -> Ensured as take_over;
    /// The run's terminal.
    terminal() -> Terminal as terminal;
    /// Replaces the MCP servers that callers have given the session.
    set_mcp_servers(servers: McpServers) -> () as set_mcp_servers;
    /// The run's processes.
    processes(with_args: bool) -> Vec<Process> as processes;
    /// Ends the run and withdraws the turns.
    stop() -> () as stop;
    /// Closes one run, and keeps the turns.
    release(run: u32) -> () as release;
    /// Retries the cleanup of one run now.
    clean_up(run: u32) -> () as clean_up;
    /// Stops tracking a quarantined run.
    forget_quarantined() -> () as forget_quarantined_run;
}

handle! {
    /// A session's events.
    TranscriptHandle, made by transcript;
    /// A page of events after a cursor.
    after(cursor: u64, limit: usize) -> Page<Event> as events;
    /// The same, with the output of running tool calls in pieces.
    after_in_pieces(cursor: u64, limit: usize) -> Page<Event> as events_in_pieces;
    /// A page of events up to a cursor.
    before(cursor: u64, limit: usize) -> Page<Event> as events_before;
    /// The latest plan, usage, commands, options and settings.
    standing() -> Vec<Event> as standing_events;
    /// The whole transcript as one text.
    export(format: ExportFormat) -> String as export;
    /// The same text, a part at a time.
    export_in_parts(format: ExportFormat) -> Export as export_in_parts;
    /// Raises or lifts the fence behind which history can be rewritten.
    fence(fenced: bool) -> () as fence_history;
}

impl TranscriptHandle<'_> {
    /// The events after a cursor, as they come.
    ///
    /// See [`Host::follow`].
    pub fn follow(self, cursor: u64) -> Follower {
        self.host.follow(self.id, cursor)
    }
}

handle! {
    /// The workspace that a session works in: its changes, and its services.
    WorkspaceHandle, made by workspace;
    /// The changes that have not landed, or those of one turn.
    diff(turn: Option<u32>) -> Diff as diff;
    /// The same without the patch.
    diff_stat(turn: Option<u32>) -> Diff as diff_stat;
    /// The changes, with every option.
    diff_with(query: DiffQuery) -> Diff as diff_with;
    /// Pushes the branch.
    push(remote: Option<&str>, force: bool) -> Pushed as push;
    /// The same with every option.
    push_with(how: Push) -> Pushed as push_with;
    /// Gives the work a title and a description.
    describe(how: Describe) -> Description as describe;
    /// Pushes the branch, and opens or updates its pull request.
    open_pull_request(how: OpenPullRequest) -> PullRequest as open_pull_request;
    /// Gives held comments to the agent, or drops them.
    settle_comments(how: SettleComments) -> () as settle_comments;
    /// The comments on the diff that have not been sent.
    review_comments() -> Vec<ReviewComment> as review_comments;
    /// Saves one.
    save_review_comment(id: &str, comment: NewReviewComment) -> ReviewComment as save_review_comment;
    /// Deletes one.
    delete_review_comment(id: &str) -> () as delete_review_comment;
    /// Sends them all to the agent.
    send_review(key: Option<String>) -> Turn as send_review;
    /// Retracts turns, and puts the files back.
    rewind(how: Rewind) -> Rewound as rewind;
    /// Archives the session.
    archive() -> Shelved as archive;
    /// Removes the session.
    remove(force: bool) -> Shelved as remove;
    /// What archiving or removing would delete for good.
    would_shelve() -> Shelved as would_shelve;
    /// Brings an archived or removed session back.
    restore() -> Session as restore;
    /// The services.
    services() -> Vec<Service> as services;
    /// Starts a service.
    start_service(new: NewService) -> Service as start_service;
    /// Ends a service and starts it again.
    restart_service(name: &str, environment: Option<Environment>) -> Service as restart_service;
    /// Ends a service.
    stop_service(name: &str) -> Service as stop_service;
    /// A service's output after an offset.
    service_log(name: &str, after: u64) -> ServiceLog as service_log;
}

impl WorkspaceHandle<'_> {
    /// Lands this session alone, in place of any that `how` names.
    ///
    /// See [`Host::merge`].
    pub async fn merge(self, mut how: Merge) -> Result<Vec<Merged>> {
        how.sessions = vec![self.id.clone()];
        self.host.merge(how).await
    }

    /// Checks this session alone, in place of any that `how` names.
    ///
    /// See [`Host::check`].
    pub async fn check(self, mut how: Check) -> Result<Vec<Merged>> {
        how.sessions = vec![self.id.clone()];
        self.host.check(how).await
    }
}
