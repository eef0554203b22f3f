//! A `[[notify]]` entry.

#![cfg_attr(not(feature = "server"), expect(dead_code, reason = "the daemon sends notifications"))]

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{profile::CommandLine, template::Template};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Table")]
pub struct Notify {
    pub channel: Channel,
    /// Its URL or command, as configured. Stored letters are filed by it.
    pub destination: String,
    /// With none, every occasion.
    pub events: Vec<Occasion>,
    /// How many tries follow the first.
    pub retries: u8,
}

const RETRIES: u8 = 7;

#[derive(Clone, Debug)]
pub enum Channel {
    Post { url: Template, headers: BTreeMap<String, Template> },
    Command(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    TurnEnded,
    ApprovalRequested,
    QuestionAsked,
    /// An approval, a question, a turn that failed or was interrupted, or a pull request that waits.
    NeedsPerson,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    url: Option<String>,
    headers: BTreeMap<String, Template>,
    command: Option<CommandLine>,
    events: Vec<Occasion>,
    retries: Option<u8>,
}

impl TryFrom<Table> for Notify {
    type Error = String;

    fn try_from(Table { url, headers, command, events, retries }: Table) -> Result<Self, String> {
        let words = command.as_ref().map(|command| command.0.join("\0"));
        let destination = url.clone().or(words).unwrap_or_default();
        let channel = match (url, command) {
            (Some(url), None)
                if !["http://", "https://", "{{"].iter().any(|start| url.starts_with(start)) =>
            {
                return Err("`url` must begin with http:// or https://".into());
            }
            (Some(url), None) => Channel::Post { url: Template::parse(&url)?, headers },
            (None, Some(command)) if headers.is_empty() => Channel::Command(command.0),
            _ => {
                return Err(
                    "a notification needs either `url`, with any `headers`, or `command`".into()
                );
            }
        };
        Ok(Self { channel, destination, events, retries: retries.unwrap_or(RETRIES) })
    }
}
