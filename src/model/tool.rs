//! Tool calls, and the approvals that guard them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The whole state of one tool call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Tool {
    /// The agent's id for the call.
    pub id: String,
    /// What it does, in the agent's words.
    pub title: String,
    /// What sort of thing it does.
    pub kind: ToolKind,
    /// How far it is.
    pub status: ToolStatus,
    /// What it produced.
    pub content: Vec<ToolContent>,
    /// The paths that it touches.
    pub locations: Vec<String>,
    /// Its arguments, as the agent gave them.
    pub input: Option<Value>,
    /// Its result, as the agent gave it.
    pub output: Option<Value>,
    /// It stands for a sub-agent. Its `input` is the task, and its `content` what that one says.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub subagent: bool,
    /// The id of the sub-agent that makes the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
}

impl Tool {
    /// Whether it calls one of the MCP tools that a reviewer needs, whatever its policy. ACP has no
    /// field for a tool's name, so this goes by how each agent titles such a call.
    pub(crate) fn is_for_review(&self) -> bool {
        ["submit_review", "get_diff"].into_iter().any(|name| match self.kind {
            // Codex's. A command comes with its input, and a model may choose a command's title.
            ToolKind::Execute => self.input.is_none() && self.title == format!("hostler: {name}"),
            ToolKind::Other | ToolKind::Read => {
                [format!("mcp__hostler__{name}"), format!("hostler_{name}")].contains(&self.title)
                    // Gemini's.
                    || self.id.starts_with(&format!("mcp_hostler_{name}__"))
            }
            _ => false,
        })
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.status, ToolStatus::Completed | ToolStatus::Failed)
    }

    /// The size of its output's text.
    pub(crate) fn text_bytes(&self) -> usize {
        let bytes = |content: &ToolContent| match content {
            ToolContent::Text { text } => text.len(),
            _ => 0,
        };
        self.content.iter().map(bytes).sum()
    }
}

/// The sorts of tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "ACP's own words")]
pub enum ToolKind {
    Read,
    Edit,
    Delete,
    Move,
    Search,
    Execute,
    Think,
    Fetch,
    SwitchMode,
    #[default]
    #[serde(other)]
    Other,
}

/// The stages of a tool call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "ACP's own words")]
pub enum ToolStatus {
    InProgress,
    Completed,
    Failed,
    #[default]
    #[serde(other)]
    Pending,
}

/// Something that a tool call produced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolContent {
    /// Output.
    Text {
        /// The text.
        text: String,
    },
    /// A change to a file.
    Diff {
        /// The file.
        path: String,
        /// The text before; none for a new file.
        old_text: Option<String>,
        /// The text after.
        new_text: String,
    },
    /// Anything else, as the agent sent it.
    Other {
        /// The agent's JSON.
        value: Value,
    },
}

/// The fields of a [`Tool`] that an update replaces.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields of Tool")]
pub struct ToolPatch {
    pub id: String,
    /// The update announces a call, so an earlier turn's call with this id is another one.
    pub announces: bool,
    pub title: Option<String>,
    pub kind: Option<ToolKind>,
    pub status: Option<ToolStatus>,
    pub content: Option<Vec<ToolContent>>,
    pub locations: Option<Vec<String>>,
    pub input: Option<Value>,
    pub output: Option<Value>,
    pub subagent: bool,
    pub parent: Option<String>,
    /// Text to add to the end of the content.
    pub appended: String,
}

impl ToolPatch {
    /// Replaces the fields of `tool` that this patch has.
    pub fn apply(self, tool: &mut Tool) {
        fn set<T>(field: &mut T, value: Option<T>) {
            if let Some(value) = value {
                *field = value;
            }
        }
        tool.id = self.id;
        set(&mut tool.title, self.title);
        set(&mut tool.kind, self.kind);
        set(&mut tool.status, self.status);
        set(&mut tool.content, self.content);
        set(&mut tool.locations, self.locations);
        set(&mut tool.input, self.input.map(Some));
        set(&mut tool.output, self.output.map(Some));
        set(&mut tool.parent, self.parent.map(Some));
        tool.subagent |= self.subagent;
        match tool.content.last_mut() {
            _ if self.appended.is_empty() => {}
            Some(ToolContent::Text { text }) => *text += &self.appended,
            _ => tool.content.push(ToolContent::Text { text: self.appended }),
        }
    }

    pub(crate) fn ends_call(&self) -> bool {
        matches!(self.status, Some(ToolStatus::Completed | ToolStatus::Failed))
    }

    /// Makes this patch do what it and then `later` would.
    pub(crate) fn absorb(&mut self, later: Self) {
        self.announces |= later.announces;
        self.title = later.title.or(self.title.take());
        self.kind = later.kind.or(self.kind);
        self.status = later.status.or(self.status);
        if later.content.is_some() {
            self.content = later.content;
            self.appended.clear();
        }
        self.appended += &later.appended;
        self.locations = later.locations.or(self.locations.take());
        self.input = later.input.or(self.input.take());
        self.output = later.output.or(self.output.take());
        self.parent = later.parent.or(self.parent.take());
        self.subagent |= later.subagent;
    }
}

/// An agent's request for permission.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Approval {
    /// Unique within the session.
    pub id: String,
    /// What the agent wants to do.
    pub tool: Tool,
    /// The answers that it offers.
    pub options: Vec<ApprovalOption>,
    /// Set if it is the session's sandbox that asks, to connect to this host and port. No policy
    /// answers that, and no turn waits for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

/// One answer to an [`Approval`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct ApprovalOption {
    /// The agent's id for it.
    pub id: String,
    /// The agent's label for it.
    pub name: String,
    /// What it means.
    pub kind: OptionKind,
}

/// What an answer means. Agents differ in ids and order, so choose by this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "ACP's own words")]
pub enum OptionKind {
    AllowOnce,
    AllowAlways,
    RejectOnce,
    RejectAlways,
    #[serde(other)]
    Other,
}

impl Approval {
    /// The option with this id or, in any letter case, this label.
    pub fn option_named(&self, name: &str) -> Option<&ApprovalOption> {
        let by_id = self.options.iter().find(|option| option.id == name);
        let mut by_label = self.options.iter().filter(|it| it.name.eq_ignore_ascii_case(name));
        by_id.or(by_label.next().filter(|_| by_label.next().is_none()))
    }

    /// The first option of the first of `kinds` that is on offer.
    pub fn option(&self, kinds: &[OptionKind]) -> Option<&ApprovalOption> {
        kinds.iter().find_map(|kind| self.options.iter().find(|option| option.kind == *kind))
    }
}

/// Who answers a session's approvals. The values are in order, strictest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ApprovalPolicy {
    /// Refuse everything.
    Deny,
    /// Ask a person.
    #[default]
    Ask,
    /// Allow reads and edits inside the workspace, and ask for the rest.
    Edits,
    /// Allow everything.
    All,
}
