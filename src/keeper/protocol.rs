//! What a host and a keeper say to each other, and the receipt that a keeper leaves.
//!
//! A message is a `u32` length, a kind byte and that many bytes; numbers are little-endian. Unknown
//! kinds and unknown JSON fields are ignored, so a newer host can attach to an older keeper.
//! A close is no message: it is SIGTERM, which needs no connection.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::model::{Environment, Proof, limits};

pub const VERSION: u32 = 1;
pub const HEADER_BYTES: usize = 5;
/// A prompt of nothing but control characters is six times its size in JSON.
pub const MESSAGE_BYTES: usize = 7 * limits::PROMPT_BYTES;

const START: u8 = b'S';
const INPUT: u8 = b'I';
const FREE: u8 = b'F';
const KEYS: u8 = b'K';
const RESIZE: u8 = b'R';
const WELCOME: u8 = b'W';
const STATUS: u8 = b'T';

/// Input frames are numbered within a lane, and a keeper takes only rising numbers.
#[derive(Clone, Copy, Debug)]
pub enum Lane {
    /// Frames that follow from the spool alone, so that reading it again makes the same ones.
    Protocol = 0,
    /// Frames that the lifecycle ordered.
    Orders = 1,
}

#[derive(Serialize, Deserialize)]
pub struct Start {
    pub command: Vec<String>,
    pub cwd: PathBuf,
    pub env: Environment,
    pub token: String,
    /// Held in memory and given to each host that attaches.
    pub note: String,
    pub orphan_after: Duration,
    pub close_grace: Duration,
    pub sweep: bool,
    #[serde(default)]
    pub wiring: Wiring,
    /// The command is no agent: it reads nothing, and has ended only once it has exited.
    #[serde(default)]
    pub has_no_input: bool,
    /// The command may try to forge its own result. So the keeper cannot be traced, and says how the
    /// command ended in its last [`Status`], since the receipt is a file that the command can write.
    #[serde(default)]
    pub is_sealed: bool,
}

/// An input frame for a command in a terminal. The keeper carries it out whole, host or no host.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Typing {
    /// Starts `command` if nothing runs yet. Otherwise types `text`, and after a pause Enter.
    Prompt { turn: u32, command: Vec<String>, text: String },
    /// Types Ctrl-C.
    Interrupt,
}

/// What a command's input and output are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wiring {
    /// A pipe each. The output is spooled in records, and none of it is dropped.
    #[default]
    Pipes,
    /// No input, and one pipe for all output. The spool is that text alone, and only its end is kept.
    Log,
    /// A terminal, whose output is spooled in records. With an empty command, the first
    /// [`Typing::Prompt`] brings one.
    Terminal,
}

/// A terminal's rows and columns until someone attaches.
pub const FIRST_SIZE: (u16, u16) = (40, 120);

pub enum ToKeeper<'a> {
    Start(Box<Start>),
    Input {
        lane: u8,
        number: u64,
        frame: &'a [u8],
    },
    /// The spool before this offset is safely stored.
    Free(u64),
    /// What a person types into a terminal. It has no number, since it is never sent again.
    Keys(&'a [u8]),
    Resize {
        rows: u16,
        cols: u16,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Welcome {
    pub version: u32,
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// The end of the spool's whole records.
    pub spooled: u64,
    /// The highest number taken in each lane.
    pub taken: [u64; 2],
    /// No more input is taken.
    pub closing: bool,
    /// From a sealed keeper whose command has ended by itself.
    #[serde(skip)]
    pub exit_code: Option<u8>,
}

pub enum ToHost {
    Welcome(Welcome),
    Status(Status),
}

fn message(kind: u8, parts: &[&[u8]]) -> Vec<u8> {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    let mut bytes = Vec::with_capacity(HEADER_BYTES + length);
    bytes.extend(u32::try_from(length).unwrap_or(u32::MAX).to_le_bytes());
    bytes.push(kind);
    parts.iter().for_each(|part| bytes.extend_from_slice(part));
    bytes
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}

fn take_u64(bytes: &mut &[u8]) -> io::Result<u64> {
    let (number, rest) = bytes.split_first_chunk().ok_or(io::ErrorKind::InvalidData)?;
    *bytes = rest;
    Ok(u64::from_le_bytes(*number))
}

/// The kind and body of the first message in `bytes`, once it is whole.
pub fn first_message(bytes: &[u8]) -> io::Result<Option<(u8, &[u8])>> {
    let Some(([length @ .., kind], rest)) = bytes.split_first_chunk::<HEADER_BYTES>() else {
        return Ok(None);
    };
    match u32::from_le_bytes(*length) as usize {
        length if length > MESSAGE_BYTES => Err(io::ErrorKind::InvalidData.into()),
        length => Ok(rest.get(..length).map(|body| (*kind, body))),
    }
}

impl<'a> ToKeeper<'a> {
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Start(start) => message(START, &[&json(start)]),
            Self::Input { lane, number, frame } => {
                message(INPUT, &[&number.to_le_bytes(), &[*lane], frame])
            }
            Self::Free(offset) => message(FREE, &[&offset.to_le_bytes()]),
            Self::Keys(keys) => message(KEYS, &[keys]),
            Self::Resize { rows, cols } => {
                message(RESIZE, &[&rows.to_le_bytes(), &cols.to_le_bytes()])
            }
        }
    }

    pub fn decode(kind: u8, mut body: &'a [u8]) -> io::Result<Option<Self>> {
        Ok(Some(match kind {
            START => Self::Start(serde_json::from_slice(body)?),
            INPUT => {
                let number = take_u64(&mut body)?;
                let (&lane, frame) = body.split_first().ok_or(io::ErrorKind::InvalidData)?;
                Self::Input { lane, number, frame }
            }
            FREE => Self::Free(take_u64(&mut body)?),
            KEYS => Self::Keys(body),
            RESIZE => match *body {
                [a, b, c, d, ..] => Self::Resize {
                    rows: u16::from_le_bytes([a, b]),
                    cols: u16::from_le_bytes([c, d]),
                },
                _ => return Err(io::ErrorKind::InvalidData.into()),
            },
            _ => return Ok(None),
        }))
    }
}

impl ToHost {
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Welcome(welcome) => message(WELCOME, &[&json(welcome)]),
            Self::Status(Status { spooled, taken, closing, exit_code }) => {
                let numbers = [*spooled, taken[0], taken[1], u64::from(*closing)];
                message(
                    STATUS,
                    &[numbers.map(u64::to_le_bytes).as_flattened(), exit_code.as_slice()],
                )
            }
        }
    }

    pub fn decode(kind: u8, mut body: &[u8]) -> io::Result<Option<Self>> {
        Ok(Some(match kind {
            WELCOME => Self::Welcome(serde_json::from_slice(body)?),
            STATUS => Self::Status(Status {
                spooled: take_u64(&mut body)?,
                taken: [take_u64(&mut body)?, take_u64(&mut body)?],
                closing: take_u64(&mut body)? != 0,
                exit_code: body.first().copied(),
            }),
            _ => return Ok(None),
        }))
    }
}

/// Why a keeper closed its tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The agent exited, closed its output, or could not be started.
    AgentEnded,
    /// No host was attached for `orphan_after`, or none gave it a command.
    Orphaned,
    #[serde(other)]
    Requested,
}

/// A keeper's last word, written only once its tree is empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub proof: Proof,
    pub cause: Cause,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    /// Why the agent could not be started.
    pub start_error: Option<String>,
    /// Output that the disk would not take.
    pub lost_bytes: usize,
}

impl Receipt {
    /// The file is made in advance, so that a full disk cannot withhold the proof.
    pub const BLANK: [u8; 4096] = [b' '; 4096];

    /// The command's exit status, as a shell gives it, if it ended by itself. One that was told to
    /// end has none, whatever it then exited with.
    pub fn own_exit_code(&self) -> Option<i32> {
        let code = self.exit_code.or(self.signal.map(|signal| 128 + signal)).unwrap_or(127);
        (self.cause == Cause::AgentEnded).then_some(code)
    }

    pub fn write(&self, file: &File) -> io::Result<()> {
        file.write_all_at(&json(self), 0)
    }

    pub fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(path).ok()?).ok()
    }
}
