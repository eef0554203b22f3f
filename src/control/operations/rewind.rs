//! Retracting turns, putting the files back, and sending a prompt in their place.
//!
//! ```text
//! plan -> close the run -> keep the files -> reset them -> retract the turns -> send the prompt
//! ```
//!
//! Until the files are reset, a failure changes nothing. If the reset fails, the kept files come
//! back. After it, the rewind only goes forward.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Output, Step, Steps, is_transient};
use crate::{
    control::{Claim, Command, Detail, Facts, Mode, Reply, Subject, WorkspaceChange},
    lifecycle::{Request, unended_turn},
    model::{
        ActivityKind, ApprovalPolicy, Code, Error, Extras, NewTurn, OperationKind, Prompt, Result,
        Rewound, Session, Settings, Turn, TurnOrigin, Workspace,
        node::{Checkout, KeepFiles, PlanRewind, ResetFiles},
        refs,
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rewind {
    subject: Subject,
    keep_files: bool,
    send: Option<Replacement>,
    /// The first and the last turn to retract, once it is planned.
    from: u32,
    through: u32,
    files: Option<Files>,
    /// The turn that was sent in their place.
    sent: Option<Turn>,
    error: Option<Error>,
    /// The host has restarted and the caller is gone, so a failure goes into the transcript.
    is_unattended: bool,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Replacement {
    pub prompt: Prompt,
    pub key: String,
    pub approve: Option<ApprovalPolicy>,
    pub settings: Settings,
    #[serde(default)]
    pub extras: Extras,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Files {
    checkout: Checkout,
    /// The checkpoint to go back to.
    to: String,
    /// The ref for the files as the rewind found them.
    kept: String,
}

/// A rewind's plan, as version 0.1 stored it.
#[derive(Deserialize)]
pub(crate) struct LegacyRewind {
    id: String,
    from: u32,
    through: u32,
    files: Option<String>,
    send: Option<Replacement>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Read {
        turn: Option<u32>,
    },
    PlanFiles(Box<PlanRewind>),
    Begin,
    Keep,
    /// After a restart, for whatever was edited meanwhile. A reset may have begun.
    KeepAgain,
    Reset,
    MarkUnlanded,
    Retract,
    Send,
    Undo,
    Warn,
    Finish,
    Adopt,
    ReadAdopted,
}

impl Rewind {
    pub fn new(
        subject: Subject,
        turn: Option<u32>,
        keep_files: bool,
        send: Option<Replacement>,
    ) -> Self {
        let (files, sent, error, stage) = (None, None, None, Stage::Read { turn });
        Self {
            subject,
            keep_files,
            send,
            from: 0,
            through: 0,
            files,
            sent,
            error,
            stage,
            is_unattended: false,
        }
    }

    /// The operation that carries on a rewind of version 0.1, and the claims that it holds.
    pub fn adopt(
        subject: Subject,
        workspace: &Workspace,
        plan: LegacyRewind,
    ) -> (Self, Vec<Claim>) {
        let LegacyRewind { id, from, through, files, send } = plan;
        let kept = refs::retracted(&subject.session, &id);
        let files = files.zip(workspace.checkouts().next()).map(|(to, checkout)| Files {
            checkout,
            to,
            kept,
        });
        let rewind = Self {
            from,
            through,
            files,
            stage: Stage::Adopt,
            ..Self::new(subject, None, false, send)
        };
        let claims = rewind.claims();
        (rewind, claims)
    }

    /// What the rewind that sent `turn` gave, for a request that repeats it.
    pub fn result_for(session: &Session, turn: Turn) -> Rewound {
        let earlier =
            session.turns.iter().flatten().rev().filter(|earlier| earlier.number < turn.number);
        let from = earlier
            .take_while(|earlier| earlier.retracted)
            .last()
            .map_or(turn.number, |first| first.number);
        Rewound { from, through: turn.number - 1, kept: None, turn: Some(turn) }
    }

    pub fn has_the_prompt_of(&self, other: &Self) -> bool {
        self.send.as_ref().map(|send| &send.prompt) == other.send.as_ref().map(|send| &send.prompt)
    }

    fn claims(&self) -> Vec<Claim> {
        let touches_files = self.files.is_some() || matches!(self.stage, Stage::PlanFiles(_));
        let files = touches_files.then(|| self.subject.claim(Mode::Exclusive));
        [Claim::Lock(self.subject.lock())].into_iter().chain(files).collect()
    }

    fn plan(&mut self, Facts { session, others }: Facts, asked: Option<u32>) -> Result<Stage> {
        let invalid = |message: String| Error::new(Code::InvalidState, message);
        let turns = session.turns.as_deref().unwrap_or_default();
        if session.archived_at.is_some() {
            let hint = format!("`hostler restore {}` brings it back", session.name);
            return Err(invalid("the session is archived".into()).with_hint(hint));
        }
        if turns.iter().any(|turn| !turn.status.has_ended()) {
            return Err(unended_turn(&session.name));
        }
        let mut standing: Vec<_> = Turn::in_run_order(turns)
            .into_iter()
            .filter(|turn| turn.has_run() && !turn.retracted)
            .map(|turn| turn.number)
            .collect();
        self.from =
            match asked.map(|number| (number, turns.iter().find(|turn| turn.number == number))) {
                Some((number, None)) => {
                    return Err(Error::new(Code::NotFound, format!("there is no turn {number}")));
                }
                Some((number, Some(turn))) if turn.retracted => {
                    return Err(invalid(format!("turn {number} is retracted already")));
                }
                Some((number, Some(turn))) => turn.steered_into.unwrap_or(number),
                None => *standing
                    .last()
                    .ok_or_else(|| invalid("the session has no turn to retract".into()))?,
            };
        self.through = turns.last().map_or(self.from, |turn| turn.number);
        // The files cannot lose a turn and keep one that ran after it, so that one goes too.
        let mut kept = standing.len();
        while let Some(first) = standing[..kept].iter().position(|number| *number >= self.from) {
            self.from = standing[first..].iter().copied().fold(self.from, u32::min);
            kept = first;
        }
        let is_the_agents = |number: &u32| {
            turns.iter().any(|turn| turn.number == *number && turn.origin == TurnOrigin::Agent)
        };
        let began_unsaved = standing[kept..].iter().copied().find(is_the_agents);
        let turns = standing.split_off(kept);
        if self.keep_files || turns.is_empty() {
            return Ok(Stage::Begin);
        }
        let workspace = &session.workspace;
        // In the user's own directory, its changes cannot be told from the user's.
        if let Some(number) = began_unsaved.filter(|_| !workspace.worktree) {
            let message =
                format!("the agent began turn {number} by itself, so nothing was saved before it");
            return Err(self.suggest_keeping_files(invalid(message)));
        }
        let checkout = workspace.check_not_archived().and_then(|()| workspace.checkout());
        let checkout = checkout.map_err(|error| self.suggest_keeping_files(error))?;
        let neighbours =
            others.into_iter().filter(|other| other.workspace.worktree == workspace.worktree);
        let neighbours = neighbours.map(|other| (other.name, other.workspace.path)).collect();
        Ok(Stage::PlanFiles(Box::new(PlanRewind {
            checkout,
            session: session.id,
            turns,
            neighbours,
        })))
    }

    fn suggest_keeping_files(&self, error: Error) -> Error {
        error.with_hint(format!(
            "`hostler rewind {} --keep-files` retracts only the turns",
            self.subject.name
        ))
    }

    fn after_retracting(&self) -> Stage {
        if self.send.is_some() { Stage::Send } else { Stage::Finish }
    }

    fn give_up(&mut self, error: Error) -> Stage {
        self.error.get_or_insert(error);
        if self.is_unattended { Stage::Warn } else { Stage::Finish }
    }

    fn end(&mut self) -> Flow {
        let kept = self.files.take().map(|files| files.kept);
        let rewound =
            Rewound { from: self.from, through: self.through, kept, turn: self.sent.take() };
        Flow::End(self.error.take().map_or(Ok(Output::Rewound(Box::new(rewound))), Err))
    }
}

impl Steps for Rewind {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Rewind)
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    fn step(&self, context: &Context<'_>) -> Step {
        let request = |name, request| Step::new(name, Command::Request(request)).must_finish();
        let step = match (&self.stage, self.files.clone(), self.send.clone()) {
            // The user asked about the session as it was, so a merge is not waited for.
            (Stage::Read { .. }, ..) => Step {
                must_be_free: Some(self.subject.lock()),
                ..Step::new("reading the session", Command::Read(Detail::History))
            },
            (Stage::PlanFiles(call), ..) => {
                Step::new("finding the checkpoint", Command::node((**call).clone()))
            }
            (Stage::Begin, ..) => {
                request("closing the run", Request::BeginRewind { through: self.through })
                    .recorded()
                    .decisive()
            }
            (Stage::Keep | Stage::KeepAgain, Some(Files { checkout, to, kept: name }), _) => {
                let step =
                    Step::new("keeping the files", Command::node(KeepFiles { checkout, name, to }));
                if matches!(self.stage, Stage::Keep) { step } else { step.must_finish() }
            }
            (Stage::Reset, Some(Files { checkout, to, kept }), _) => Step::new(
                "putting the files back",
                Command::node(ResetFiles { checkout, to, kept: Some(kept) }),
            )
            .must_finish(),
            (Stage::Undo, Some(Files { checkout, kept: to, .. }), _) => Step::new(
                "undoing the rewind",
                Command::node(ResetFiles { checkout, to, kept: None }),
            )
            .must_finish(),
            (Stage::MarkUnlanded, Some(Files { checkout: Checkout { repository, .. }, .. }), _) => {
                let change = WorkspaceChange::Edited { repository, is_retracted: true, key: None };
                Step::update("retracting the turns", &self.subject, change)
            }
            (Stage::Retract, files, _) => {
                let kept = files.map(|files| files.kept);
                request(
                    "retracting the turns",
                    Request::Retract { from: self.from, through: self.through, kept },
                )
            }
            (
                Stage::Send,
                _,
                Some(Replacement { prompt, key, approve, settings, extras, timeout }),
            ) => {
                let Settings { mode, model, options } = settings;
                let turn = NewTurn {
                    key: Some(key),
                    approve,
                    mode,
                    model,
                    settings: options,
                    add_dirs: extras.directories,
                    instructions: extras.instructions,
                    timeout,
                    ..NewTurn::new(prompt)
                };
                Step::new(
                    "sending the prompt",
                    Command::Send { turn: Box::new(turn), ends_rewind: true },
                )
                .must_finish()
            }
            (Stage::Warn, ..) => {
                let cause = self.error.as_ref().map(Error::to_string).unwrap_or_default();
                let message = format!("a rewind could not be completed: {cause}");
                let notice =
                    Command::notice(context.id.to_string(), None, "rewind_failed", message);
                Step::new("adding a notice", notice).must_finish()
            }
            (Stage::Adopt, ..) => request("resuming", Request::AdoptRewind),
            (Stage::ReadAdopted, ..) => {
                Step::new("resuming", Command::Read(Detail::History)).must_finish()
            }
            _ => request("finishing", Request::EndRewind),
        };
        step.holding(self.claims()).shown_as(ActivityKind::Rewinding)
    }

    fn on_reply(&mut self, reply: Reply, context: &Context<'_>) -> Result<Flow> {
        self.stage = match self.stage.clone() {
            Stage::Read { turn } => {
                let facts = reply.facts()?;
                // A rewind with the same key may have ended since the caller looked the key up.
                let key = self.send.as_ref().map(|send| &send.key);
                let mut turns = facts.session.turns.iter().flatten();
                if let Some(sent) = turns.find(|turn| key.is_some() && turn.key.as_ref() == key) {
                    let rewound = Self::result_for(&facts.session, sent.clone());
                    return Ok(Flow::End(Ok(Output::Rewound(Box::new(rewound)))));
                }
                self.plan(facts, turn)?
            }
            Stage::PlanFiles(call) => {
                let kept = refs::retracted(&self.subject.session, context.id.as_str());
                self.files =
                    Some(Files { checkout: call.checkout, to: reply.of::<PlanRewind>()?, kept });
                Stage::Begin
            }
            Stage::Begin if self.files.is_some() => Stage::Keep,
            Stage::Keep | Stage::KeepAgain => Stage::Reset,
            Stage::Reset => Stage::MarkUnlanded,
            Stage::Begin | Stage::MarkUnlanded => Stage::Retract,
            Stage::Retract => self.after_retracting(),
            Stage::Send => {
                self.sent = Some(reply.turn()?);
                Stage::Finish
            }
            Stage::Undo if self.is_unattended => Stage::Warn,
            Stage::Undo | Stage::Warn => Stage::Finish,
            Stage::Finish => return Ok(self.end()),
            Stage::Adopt => Stage::ReadAdopted,
            Stage::ReadAdopted => {
                let turns = reply.facts()?.session.turns.unwrap_or_default();
                match turns.iter().any(|turn| turn.number == self.from && turn.retracted) {
                    true => self.after_retracting(),
                    false => Stage::Begin,
                }
            }
        };
        Ok(Flow::Next)
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        self.stage = match self.stage {
            Stage::PlanFiles(_) if !matches!(error.code, Code::SessionActive | Code::Cancelled) => {
                return Flow::End(Err(self.suggest_keeping_files(error)));
            }
            Stage::Read { .. } | Stage::PlanFiles(_) => return Flow::End(Err(error)),
            Stage::Begin | Stage::Keep => self.give_up(error),
            Stage::Reset => {
                self.error = Some(error);
                Stage::Undo
            }
            Stage::KeepAgain | Stage::Undo if context.gives_up => {
                let kept = self.files.as_ref().map_or("", |files| &files.kept);
                let hint = format!("the files as they were before the rewind are in {kept}");
                self.error = Some(error.context("the rewind was given up").with_hint(hint));
                Stage::Warn
            }
            // The files may be half reset, so the workspace stays closed until this succeeds.
            Stage::KeepAgain | Stage::Undo => return Flow::Retry(error),
            _ if is_transient(&error) => return Flow::Retry(error),
            Stage::Finish => return self.end(),
            Stage::Warn => Stage::Finish,
            _ => self.give_up(error),
        };
        Flow::Next
    }

    fn resume(&mut self) {
        self.is_unattended = true;
        if matches!(self.stage, Stage::Reset) {
            self.stage = Stage::KeepAgain;
        }
    }
}
