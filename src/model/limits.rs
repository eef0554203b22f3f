//! Every fixed bound that a user or an agent can reach.

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// A prompt with its attachments, as encoded.
pub const PROMPT_BYTES: usize = 32 * MIB;
/// One line from an agent. A longer one is skipped, with a notice.
pub const FRAME_BYTES: usize = 64 * MIB;
/// Output that a keeper holds before it makes the agent wait.
pub const SPOOL_BYTES: usize = 256 * MIB;
/// Turns waiting in one session.
pub const QUEUED_TURNS: usize = 100;
/// Unanswered approvals in one session. Further ones are declined.
pub const PENDING_APPROVALS: usize = 64;
/// Hosts that one session is asking about. Further ones are refused unasked.
pub const PENDING_HOSTS: usize = 16;
/// Hosts that are allowed for one session, or for one project.
pub const HOSTS: usize = 256;
/// Unanswered questions in one session. Further ones are cancelled.
pub const PENDING_QUESTIONS: usize = 16;
/// A question or its answer, as JSON.
pub const QUESTION_BYTES: usize = 256 * KIB;
/// Output that is kept of one tool call that sends it in pieces. It is the end of that output.
pub const TOOL_OUTPUT_BYTES: usize = 8 * MIB;
/// Settings in one request, and settings of an agent's that Hostler takes note of.
pub const SETTINGS: usize = 32;
/// Further directories in one request.
pub const DIRECTORIES: usize = 32;
/// Instructions that are added to an agent's system prompt.
pub const INSTRUCTIONS_BYTES: usize = 64 * KIB;
/// A turn's `reply`. The transcript has all of it.
pub const REPLY_BYTES: usize = 64 * KIB;
/// Stderr and stray stdout stored for one run.
pub const DIAGNOSTIC_BYTES: usize = 256 * KIB;
/// The recap that opens a fresh conversation.
pub const RECAP_BYTES: usize = 24 * KIB;
/// A context or an overlay, as JSON.
pub const CONTEXT_BYTES: usize = 256 * KIB;
/// Nesting of a context or an overlay.
pub const CONTEXT_DEPTH: usize = 64;
/// The variables sent with one request.
pub const ENVIRONMENT_BYTES: usize = MIB;
/// A session's name.
pub const NAME_BYTES: usize = 64;
/// An idempotency key, a model's name or a mode's.
pub const KEY_BYTES: usize = 256;
/// The git objects that a node sends at once.
pub const PACK_BYTES: usize = 2048 * MIB;
/// One message of a node.
pub const NODE_MESSAGE_BYTES: usize = 16 * MIB;
/// A diff returned whole.
pub const DIFF_BYTES: usize = 64 * MIB;
/// Times in a row that a session carries on by itself after a usage limit.
pub const LIMIT_WAITS: u32 = 5;
/// Generations of child sessions under a session that a person started.
pub const CHILD_DEPTH: usize = 3;
/// Child sessions of one parent.
pub const CHILDREN: usize = 32;
/// Services of one workspace.
pub const SERVICES: usize = 20;
/// The end of a service's output that is kept.
pub const SERVICE_LOG_BYTES: usize = 8 * MIB;
/// Output of one set-up or check that goes into the transcript. An error has the end of it.
pub const SCRIPT_BYTES: usize = MIB;
/// An untracked file in a turn's checkpoint. A larger one is left out, with a notice.
pub const CHECKPOINT_FILE_BYTES: usize = 50 * MIB;
/// Sessions in one merge, and sessions that one may need.
pub const SESSIONS_NAMED: usize = 100;
/// Operations in progress. Further ones are refused with `busy`.
pub const OPERATIONS: usize = 1024;
/// Ended operations that are kept for `hostler ops --all`.
pub const ENDED_OPERATIONS: usize = 256;
/// A commit message.
pub const MESSAGE_BYTES: usize = 64 * KIB;
/// The title of a session's work. No forge takes a longer one.
pub const TITLE_BYTES: usize = 240;
/// The description of a session's work.
pub const DESCRIPTION_BYTES: usize = 60 * KIB;
/// A review comment, or a comment from a forge. The rest of a longer one from a forge is left out.
pub const COMMENT_BYTES: usize = 8 * KIB;
/// Outsiders' comments that wait for a person, in one session. Further ones are dropped.
pub const HELD_COMMENTS: usize = 20;
/// Rounds of a watch or a goal, unless its caller says otherwise.
pub const ROUNDS: u32 = 10;
/// The most rounds that a goal can be given.
pub const GOAL_ROUNDS: u32 = 200;
/// A goal's command.
pub const COMMAND_BYTES: usize = 16 * KIB;
/// Times in a row that a goal, a reviewer or a schedule's session retries a failed turn.
pub const UNATTENDED_RETRIES: u32 = 3;
/// A reviewer's summary and findings together.
pub const VERDICT_BYTES: usize = 32 * KIB;
/// Findings in one review.
pub const FINDINGS: usize = 50;
/// Attempts at one task.
pub const ATTEMPTS: usize = 16;
/// Schedules in a home.
pub const SCHEDULES: usize = 100;
/// A schedule's prompt with its attachments and settings, as JSON.
pub const SCHEDULE_BYTES: usize = 256 * KIB;
/// Sessions that one schedule keeps. Beyond these, the oldest is cleaned up early.
pub const SCHEDULED_SESSIONS: usize = 200;
/// Review comments that wait to be sent, in one session.
pub const REVIEW_COMMENTS: usize = 100;
/// What a review comment keeps of its line, and of each line around that.
pub const COMMENTED_LINE_BYTES: usize = 500;
/// The words of a search.
pub const SEARCH_BYTES: usize = KIB;
/// The start of a message that can be searched.
pub const SEARCHED_BYTES: usize = 64 * KIB;
/// One file of a diff, returned whole.
pub const DIFF_FILE_BYTES: usize = 5 * MIB;
/// Paths that one diff is narrowed to.
pub const DIFF_PATHS: usize = 100;
