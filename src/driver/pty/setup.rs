//! What a terminal run is to start, and what a prompt makes it type.

use serde::{Deserialize, Serialize};

use crate::{
    driver::{Message, Opening},
    keeper::Typing,
    model::{Block, Code, Error, Prepared, Prompt, Pty, Result, record::Evidence, word},
};

/// Linux allows one argument 128 KiB.
const ARGUMENT_BYTES: usize = 120 * 1024;

/// The keeper holds it in memory, and gives it to each host that attaches.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    pub pty: Pty,
    pub conversation: String,
    pub resumed: bool,
    /// The command that the first prompt starts. It is empty if the run began without one.
    pub deferred: Vec<String>,
    pub takeover: bool,
}

impl Setup {
    /// Leaves in `launch` the command to start at once, if there is one.
    pub fn new(launch: &mut Prepared, pty: Pty, opening: &Opening) -> Result<Self> {
        // A program with no resume form has no conversation to lose.
        let known = opening
            .resume
            .as_ref()
            .filter(|known| known.evidence == Evidence::Answered || pty.resume.is_none());
        let conversation = known.map_or_else(new_id, |known| Ok(known.id.clone()))?;
        let command = pty.resume.as_ref().filter(|_| known.is_some()).unwrap_or(&launch.command);
        let mut command: Vec<_> =
            command.iter().map(|word| word.replace(Pty::CONVERSATION, &conversation)).collect();
        let takes_prompt = command.iter().any(|word| word.contains(Pty::PROMPT));
        let mut deferred = Vec::new();
        if takes_prompt && (opening.for_turn || !pty.interactive) {
            deferred = std::mem::take(&mut command);
        } else if takes_prompt {
            command.retain(|word| !word.contains(Pty::PROMPT));
            command.pop_if(|last| last == "--");
        }
        launch.command = command;
        launch.env.set("TERM", "xterm-256color");
        launch
            .env
            .0
            .retain(|name, _| !matches!(name.as_str(), "COLUMNS" | "LINES" | "TMUX" | "TMUX_PANE"));
        Ok(Self {
            pty,
            conversation,
            resumed: known.is_some(),
            deferred,
            takeover: opening.takeover,
        })
    }

    /// `has_started` and `brackets` say whether the program runs, and has asked for bracketed paste.
    pub fn typing(&self, message: Message, has_started: bool, brackets: bool) -> Result<Typing> {
        let (turn, preface, prompt) = match message {
            Message::Prompt { turn, preface, prompt } => (turn, preface, prompt),
            Message::Set { setting, .. } => {
                let error = Error::new(
                    Code::Unsupported,
                    format!("a terminal program offers no choice of {}", word(&setting)),
                );
                return Err(error.with_hint("put it in the profile's `command`"));
            }
            Message::Cancel => return Ok(Typing::Interrupt),
            Message::SetOption { key, .. } => {
                let message = format!("a terminal program offers no choice of {key}");
                return Err(Error::new(Code::Unsupported, message));
            }
            _ => {
                return Err(Error::new(Code::Unsupported, "a terminal program takes only prompts"));
            }
        };
        // A preface is for a model. Only an agent has a resume form; a shell would run it.
        let text =
            preface.filter(|_| self.pty.resume.is_some()).unwrap_or_default() + &text_of(prompt)?;
        let command = if has_started { Vec::new() } else { self.command(&text)? };
        // A control character could end the paste, or be taken for a key.
        let text = text
            .replace("\r\n", "\n")
            .replace('\r', "\n")
            .replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "");
        let text = if brackets {
            format!("\x1b[200~{text}\x1b[201~")
        } else {
            text.trim_end_matches('\n').to_owned()
        };
        Ok(Typing::Prompt { turn, command, text })
    }

    fn command(&self, prompt: &str) -> Result<Vec<String>> {
        if !self.deferred.is_empty() && prompt.len() > ARGUMENT_BYTES {
            return Err(Error::too_large(
                "a prompt that is passed as an argument",
                prompt.len(),
                ARGUMENT_BYTES,
            ));
        }
        let (prompt, mut takes_options) = (prompt.replace('\0', ""), true);
        let fill = |word: &String| {
            takes_options &= word != "--";
            let is_like_an_option =
                takes_options && word.starts_with(Pty::PROMPT) && prompt.starts_with('-');
            word.replace(
                Pty::PROMPT,
                &if is_like_an_option { format!(" {prompt}") } else { prompt.clone() },
            )
        };
        Ok(self.deferred.iter().map(fill).collect())
    }
}

fn text_of(prompt: Prompt) -> Result<String> {
    let refused = || Error::new(Code::Unsupported, "a terminal program takes only text");
    let part = |block| match block {
        Block::Text { text } => Ok(text),
        Block::ResourceLink { uri, .. } => Ok(uri),
        Block::Resource { resource } => {
            Ok(format!("{}:\n{}", resource.uri, resource.text.ok_or_else(refused)?))
        }
        _ => Err(refused()),
    };
    Ok(prompt.0.into_iter().map(part).collect::<Result<Vec<_>>>()?.join("\n"))
}

/// A UUID, since agents that take an id take one of those.
fn new_id() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Error::new(Code::Internal, error.to_string()))?;
    Ok(uuid::Builder::from_random_bytes(bytes).into_uuid().to_string())
}
