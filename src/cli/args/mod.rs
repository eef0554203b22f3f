//! The commands and their flags. Doc comments here are the help text.

mod goals;
mod help;
mod inbox;
mod mistakes;
mod nodes;
mod prompt;
mod remotes;
mod work;

use std::{path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand};

pub use self::{
    goals::{AddSchedule, Bounds, Budget, Compare, Goal, Grouping, ScheduleCommand, Usage},
    help::{FIRST_STEPS, command},
    inbox::{Init, Review, Search},
    mistakes::parse,
    nodes::{Confine, Hosts, Move, NodesCommand},
    prompt::{Fork, Handoff, Rewind, Run, Send, Turn},
    remotes::{Comments, Describe, Pr, Sync, Text},
    work::{Check, Landing, Merge, Ops, OpsCommand, ServiceCommand},
};
use crate::{
    model::{Allow, ExportFormat, parse_duration},
    server::tokens::Access,
};

const EXAMPLES: &str = "\
Examples:
  hostler run --agent codex --name fix \"make the failing test pass\"
  hostler send fix \"now add a test\"
  hostler diff fix
  hostler merge fix

SESSION is a session's name, its id, or a unique start of its id.

Exit status: 0 done, 1 failed, 2 bad usage or configuration, 3 refused in this state,
4 not found, 5 needs a person, 75 usage limit, 124 timed out, 130 cancelled.";

/// Run coding agents as durable sessions, each in its own git worktree
#[derive(Parser)]
#[command(name = "hostler", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    /// Print JSON: one event a line for streams, and errors on stderr
    #[arg(long, global = true)]
    pub json: bool,
    /// Use the daemon at this address, or `local`. Default: $HOSTLER_URL, or [client]'s
    #[arg(long, global = true, help_heading = "Where")]
    pub url: Option<String>,
    /// The token for it. Default: $HOSTLER_TOKEN, which no process list shows
    #[arg(long, global = true, help_heading = "Where")]
    pub token: Option<String>,
    /// Act as if started in this directory of the daemon's machine
    #[arg(short = 'C', long = "cwd", value_name = "DIR", global = true, help_heading = "Where")]
    pub dir: Option<String>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a session in a new worktree, and stream its first turn
    Run(Box<Run>),
    /// Send the next prompt; it is queued if a turn is in progress
    Send(Box<Send>),
    /// Start a session that was saved with `run --draft`
    Start {
        session: String,
        /// Stream the turn
        #[arg(short, long)]
        follow: bool,
    },
    /// Wait for a session's turns or its goal; the exit status says how they ended
    Wait(Wait),
    /// End the turn in progress and its goal; the agent stays ready for a prompt
    Cancel {
        session: String,
        /// Withdraw this queued turn instead
        #[arg(long, value_name = "N")]
        turn: Option<u32>,
    },
    /// End every process of a session; the next prompt starts its agent again
    #[command(alias = "kill")]
    Stop {
        #[arg(required = true, value_name = "SESSION")]
        sessions: Vec<String>,
    },
    /// Carry on after a failure or a usage limit
    Retry {
        session: String,
        /// Not now but then: 15:30, 3pm, 2h, or a date and time
        #[arg(long, value_name = "TIME")]
        at: Option<String>,
        /// Stream the turn
        #[arg(short, long, conflicts_with = "at")]
        follow: bool,
    },
    /// Restart an idle agent, so that it gets the current configuration
    Reprepare(Reprepare),

    /// Show a session's goal, or resume it
    Goal(Goal),
    /// Rank the attempts at a task
    Compare(Compare),
    /// Keep one attempt, and archive the others
    Pick { session: String },
    /// Run tasks at set times
    #[command(subcommand)]
    Schedule(ScheduleCommand),
    /// Show or raise the budget of a session, or of today
    Budget(Budget),
    /// Show tokens, cost and working time, and the accounts' quotas
    Usage(Usage),

    /// Watch and answer every session in the terminal
    Ui {
        /// Start at this session
        session: Option<String>,
    },
    /// Open the dashboard in a browser, signed in
    Open {
        /// Go straight to this session
        session: Option<String>,
        /// Print the single-use link instead
        #[arg(long)]
        print: bool,
    },
    /// List this project's sessions
    #[command(aliases = ["list", "status"])]
    Ls(Ls),
    /// Show a session with its turns and runs
    Show { session: String },
    /// List a session's processes, with memory and CPU time
    Ps {
        session: String,
        /// Show arguments too; they can hold secrets
        #[arg(long)]
        args: bool,
    },
    /// Print a session's directory
    Path { session: String },
    /// Open a session's directory in $VISUAL or $EDITOR
    Edit { session: String },
    /// Search prompts, replies and tool calls, in archived sessions too
    Search(Search),
    /// Print a session's transcript
    #[command(alias = "log")]
    Logs(Logs),

    /// Allow what the agent asks to do
    Approve {
        session: String,
        /// The approval's id, if several are waiting
        request: Option<String>,
        /// Also allow similar requests from now on
        #[arg(long)]
        always: bool,
        /// Choose this one of the agent's options, by its id or label; `show` lists them
        #[arg(long, value_name = "ID", conflicts_with = "always")]
        option: Option<String>,
    },
    /// Refuse what the agent asks to do
    Deny {
        session: String,
        /// The approval's id, if several are waiting
        request: Option<String>,
        /// Tell the agent why
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        reason: Option<String>,
    },
    /// Answer the agent's question
    Answer(Answer),
    /// Take a session off the list of what needs you, until its next turn
    Dismiss {
        #[arg(required = true, value_name = "SESSION")]
        sessions: Vec<String>,
        /// Put it back
        #[arg(long)]
        undo: bool,
    },
    /// Change who answers a session's approvals, at once
    Policy {
        session: String,
        #[arg(ignore_case = true)]
        policy: crate::model::ApprovalPolicy,
    },

    /// Show a session's changes that have not landed, committed or not
    Diff(Diff),
    /// Comment on the lines of a session's diff, and send the comments to its agent
    Review(Review),
    /// Run the project's check on a session merged with its target, and land nothing
    Check(Check),
    /// Land sessions on their target, one at a time, each after the repository's check
    Merge(Merge),
    /// List the operations in progress, such as merges; follow or cancel one
    #[command(alias = "operations")]
    Ops(Ops),
    /// Fetch, and bring sessions up to date with their targets and their remote branches
    Sync(Sync),
    /// Show or change the title and description of a session's work
    Describe(Describe),
    /// Push a session's branch, and open or update its pull request
    #[command(aliases = ["mr", "pull-request"])]
    Pr(Pr),
    /// Read, accept or drop pull request comments from people without write access
    Comments(Comments),
    /// Push a session's branch
    Push {
        session: String,
        /// Default: the usual one
        #[arg(long)]
        remote: Option<String>,
        /// Force-push, unless someone else has pushed
        #[arg(short, long)]
        force: bool,
        /// Do not refuse work for this
        #[arg(long, value_name = "WHAT", value_delimiter = ',', ignore_case = true)]
        allow: Vec<Allow>,
    },
    /// Undo turns and their changes to the files, and ask something else
    Rewind(Rewind),
    /// Start a new session and worktree from a point in another
    Fork(Fork),
    /// Go on in the same workspace with another agent
    Handoff(Handoff),
    /// Say which sessions must be merged before this one starts
    Needs {
        session: String,
        #[arg(value_name = "OTHER", required_unless_present = "none")]
        others: Vec<String>,
        /// Let it go ahead
        #[arg(long, conflicts_with = "others")]
        none: bool,
    },
    /// Use a terminal session's terminal; Ctrl-] detaches
    Attach { session: String },
    /// Open the agent's own terminal interface on a session's conversation
    Takeover { session: String },
    /// List an agent's own conversations for this directory, or adopt one
    Import {
        /// The conversation's id, or a unique start of it
        conversation: Option<String>,
        /// Default: the configured one, or the first one installed
        #[arg(short, long)]
        agent: Option<String>,
        /// Default: made from the conversation's title
        #[arg(short, long, requires = "conversation")]
        name: Option<String>,
    },
    /// Run dev servers and the like in a session's workspace
    #[command(subcommand)]
    Service(ServiceCommand),
    /// Write a .hostler.toml from this project's lockfiles and scripts
    Init(Init),
    /// Allow the commands in this project's .hostler.toml, as it is now, to run
    Trust,

    /// Give a session another name; its branch and directory keep theirs
    Rename { session: String, name: String },
    /// Stop a session, keep its work in a git ref, and free its disk space
    Archive {
        #[arg(required_unless_present = "merged", value_name = "SESSION")]
        sessions: Vec<String>,
        /// All of this project's sessions that are merged and idle
        #[arg(long, conflicts_with = "sessions")]
        merged: bool,
        /// Do not ask about ignored files
        #[arg(short, long, alias = "yes")]
        force: bool,
        /// Only name the ignored files that would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Bring an archived or removed session back, or repair a damaged worktree
    Restore { session: String },
    /// Remove a session with its worktree and branch; it can be restored until a prune
    Rm {
        #[arg(required_unless_present = "merged", value_name = "SESSION")]
        sessions: Vec<String>,
        /// All of this project's sessions that are merged and idle; never one with unmerged work
        #[arg(long, conflicts_with = "sessions")]
        merged: bool,
        /// Even with unmerged work, and without asking about ignored files
        #[arg(short, long)]
        force: bool,
    },
    /// Delete this project's removed sessions for good
    Prune {
        /// Those of every project
        #[arg(short, long)]
        all: bool,
        /// Only those removed at least this long ago, such as 30d
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        older_than: Option<Duration>,
        /// Also those whose target has lost their work since they were removed
        #[arg(short, long)]
        force: bool,
    },
    /// Write a session and its transcript as one document
    Export {
        session: String,
        /// Default: markdown, or json under --json
        #[arg(long, ignore_case = true)]
        format: Option<ExportFormat>,
        /// Write to this file, not to standard output
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },

    /// List the machines that sessions can work on, check one, or give one up
    Nodes {
        #[command(subcommand)]
        command: Option<NodesCommand>,
    },
    /// Move a session to another node
    Move(Move),
    /// List the hosts that a session's sandbox may connect to, or change them
    Hosts(Hosts),

    /// List the agents and which are ready, or install one
    Agents {
        #[command(subcommand)]
        command: Option<AgentsCommand>,
    },
    /// Run an agent's own login
    Login {
        agent: String,
        /// One of the ways to log in that the agent offers through ACP
        #[arg(long, value_name = "ID")]
        method: Option<String>,
    },
    /// Make, list or revoke tokens for other machines and programs
    #[command(subcommand, alias = "tokens")]
    Token(TokenCommand),
    /// Serve Hostler's tools to an MCP client, on standard input and output
    Mcp {
        /// Started for a run: without that run's credential, fail and do not act as the owner
        #[arg(long, hide = true)]
        in_run: bool,
    },
    /// Serve an editor such as Zed over ACP, with sessions that outlive it
    Acp {
        /// The agent that new sessions run
        #[arg(long)]
        agent: Option<String>,
        /// Who answers the approvals of new sessions
        #[arg(long)]
        approve: Option<crate::model::ApprovalPolicy>,
        /// Only run the agent's login, as an editor does when you choose that
        #[arg(long)]
        login: bool,
    },
    /// Run the daemon in the foreground
    Serve {
        /// Started by a client, which waits for one line on stdout
        #[arg(long, hide = true)]
        detached: bool,
        /// For systemd and launchd: commands wait for a restart, and start no daemon themselves
        #[arg(long, conflicts_with = "detached")]
        managed: bool,
    },
    /// Look at, stop or restart the daemon
    #[command(subcommand)]
    Daemon(DaemonCommand),
    /// Check the installation, and list runs that are not cleaned up
    Doctor {
        /// Stop tracking this session's quarantined run, so that it can run again
        #[arg(long, value_name = "SESSION")]
        forget: Option<String>,
    },
    /// Print a script that completes commands, flags and names in a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write the manual pages into a directory
    Man {
        /// Such as ~/.local/share/man/man1
        #[arg(value_name = "DIR")]
        into: PathBuf,
    },
}

#[derive(Args)]
pub struct Ls {
    /// Those of every project, archived ones too
    #[arg(short, long)]
    pub all: bool,
    /// Only those that wait for you: approvals, questions, failures, conflicts and failed checks
    #[arg(long)]
    pub needs_me: bool,
    /// Only those that are archived
    #[arg(long)]
    pub archived: bool,
    /// Only those that are removed, and not yet pruned
    #[arg(long, conflicts_with = "archived")]
    pub removed: bool,
    /// Read the worktrees now, to see what was edited or merged by hand a moment ago
    #[arg(long)]
    pub review: bool,
    /// Also show how much disk space each worktree takes
    #[arg(long)]
    pub disk: bool,
}

#[derive(Args)]
pub struct Diff {
    pub session: String,
    /// Only what this turn changed
    #[arg(long, value_name = "N")]
    pub turn: Option<u32>,
    /// Compare with this other session's files, such as another attempt's
    #[arg(long, value_name = "SESSION", conflicts_with = "turn")]
    pub from: Option<String>,
    /// Only the files, and how much each changed
    #[arg(long)]
    pub stat: bool,
    /// Only these files, directories or patterns, as git takes them
    #[arg(value_name = "PATH")]
    pub paths: Vec<String>,
}

#[derive(Args)]
pub struct Wait {
    #[arg(required = true, value_name = "SESSION")]
    pub sessions: Vec<String>,
    /// Return with the first session that is done
    #[arg(long)]
    pub any: bool,
    /// Wait for this turn only
    #[arg(long, value_name = "N")]
    pub turn: Option<u32>,
    /// Stop waiting after this long; the turns go on
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
}

#[derive(Args)]
pub struct Answer {
    pub session: String,
    /// The question's id, if several are waiting
    #[arg(long, value_name = "ID")]
    pub question: Option<String>,
    /// An option or your own words; FIELD=VALUE if there are several fields. With none, it asks
    #[arg(value_name = "VALUE", allow_negative_numbers = true)]
    pub values: Vec<String>,
    /// Answer with no values: with the defaults, or to say that you have opened its link
    #[arg(long)]
    pub accept: bool,
    /// Refuse to answer
    #[arg(long, conflicts_with_all = ["values", "accept"])]
    pub decline: bool,
}

#[derive(Args)]
pub struct Install {
    /// A built-in agent, or the id of one in the ACP registry
    pub name: String,
    /// The newest release of a built-in agent, not the one that Hostler was tested with
    #[arg(long)]
    pub latest: bool,
    /// The registry's index. Default: `agent_registry` in config.toml, or the published one
    #[arg(long, value_name = "URL|FILE")]
    pub registry: Option<String>,
}

#[derive(Args)]
pub struct Reprepare {
    pub session: String,
    /// Lend these context values to the new run; they are never stored
    #[arg(long, value_name = "JSON|@FILE")]
    pub overlay: Option<String>,
    /// The context that must be stored now
    #[arg(long, value_name = "JSON|@FILE", requires = "context")]
    pub expect: Option<String>,
    /// The context to store instead
    #[arg(long, value_name = "JSON|@FILE", requires = "expect")]
    pub context: Option<String>,
}

#[derive(Args)]
pub struct Logs {
    pub session: String,
    /// Go on with live events
    #[arg(short, long)]
    pub follow: bool,
    /// Begin after this event
    #[arg(long, value_name = "SEQ", default_value_t = 0, hide_default_value = true)]
    pub after: u64,
    /// Only the agent's reply text, byte for byte
    #[arg(long)]
    pub text: bool,
    /// Also whole tool output, the agent's stderr, and the starts and ends of runs
    #[arg(short, long, conflicts_with = "text")]
    pub verbose: bool,
    /// With --json: a running tool's output as `tool_output` events, not as its whole state again
    #[arg(long, conflicts_with = "text")]
    pub pieces: bool,
}

#[derive(Subcommand)]
pub enum AgentsCommand {
    /// Install an agent into Hostler's home
    Install(Install),
}

#[derive(Subcommand)]
pub enum DaemonCommand {
    /// Say whether it runs, and where
    Status,
    /// End every run, and exit
    Stop,
    /// Start anew with this binary and the current configuration; runs go on
    Restart,
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print it this once
    #[command(alias = "new")]
    Create {
        name: String,
        /// What it may do
        #[arg(long, default_value = "read", ignore_case = true)]
        scope: Access,
        /// How long it works, such as 12h or 30d. Default: until it is revoked
        #[arg(long = "expires-in", alias = "expires", value_name = "DURATION", value_parser = parse_duration)]
        expires: Option<Duration>,
    },
    /// List the tokens
    #[command(alias = "list")]
    Ls,
    /// Revoke a token, and end its open streams
    Revoke { name: String },
}
