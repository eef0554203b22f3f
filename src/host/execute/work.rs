//! The commands that join the node to a session's transcript: scripts and commits.

use tokio::sync::mpsc;

use super::Job;
use crate::{
    control::Script,
    model::{
        Code, Error, EventKind, Result, Turn, TurnOrigin, head, limits,
        node::{
            Answer, Call, Checkout, CommitTurn, Layer, NodeCall, PlanCommits, PlannedCommit,
            RunScript, ScriptEnd,
        },
        record::Header,
        some_of,
    },
    node::CallContext,
};

/// How many earlier turns without a commit are told apart when one is made.
const TURNS_APART: u32 = 20;
const SUBJECT_CHARS: usize = 72;
/// A shorter start of a prompt is a greeting, or ends in an abbreviation.
const SHORTEST_SENTENCE: usize = 15;
const BODY_BYTES: usize = 2000;

impl Job {
    async fn say(&self, script: &str, turn: Option<u32>, text: String) {
        if let Some(subject) = &self.subject {
            self.shared
                .tell(&subject.session, turn, EventKind::Script { script: script.into(), text })
                .await;
        }
    }

    /// Calls the node with its output in the transcript, and also returns how many bytes that was.
    pub(super) async fn call_aloud(
        &self,
        script: &str,
        call: Call,
        turn: Option<u32>,
    ) -> (Result<Answer>, usize) {
        let (output, mut printed) = mpsc::channel::<String>(1);
        let context = CallContext { output: Some(output), ..self.context().await };
        let mut bytes = 0;
        let relay = async {
            while let Some(text) = printed.recv().await {
                let had_room = bytes < limits::SCRIPT_BYTES;
                bytes += text.len();
                match bytes {
                    ..limits::SCRIPT_BYTES => self.say(script, turn, text).await,
                    _ if had_room => {
                        self.say(script, turn, text + "\n(the rest is not stored)\n").await
                    }
                    _ => {}
                }
            }
        };
        let (answer, ()) = tokio::join!(self.shared.call_node(call, context), relay);
        (answer, bytes)
    }

    pub(super) async fn run_script(
        &self,
        script: Script,
        call: RunScript,
        turn: Option<u32>,
    ) -> Result<()> {
        let (shared, subject) = (&self.shared, self.subject()?);
        let (key, name, code) = match script {
            Script::Setup => ("setup", "set-up", Code::SetupFailed),
            Script::Check => ("check", "check", Code::CheckFailed),
        };
        let launch = shared.store.snapshot(&subject.session).await?.session.launch;
        if let Err(lost) = launch.check_supplied(&self.all_secrets(), &subject.name) {
            let notice = EventKind::notice(
                "variables_lost",
                format!("the {name} runs without some variables: {lost}"),
            );
            shared.tell(&subject.session, turn, notice).await;
        }
        let command = call.command.clone();
        self.say(key, turn, format!("$ {command}\n")).await;

        let (ended, stored) = self.call_aloud(key, call.into(), turn).await;
        let ScriptEnd { exit_code, excerpt, lines } = match ended.and_then(RunScript::unpack) {
            Err(error) if error.code == Code::Cancelled => {
                return Err(Error::new(Code::Cancelled, format!("the {name} was stopped")));
            }
            ended => ended?,
        };
        let how = match exit_code {
            Some(0) => return Ok(()),
            Some(status) => format!("failed with status {status}"),
            None => format!(
                "took longer than {}",
                humantime::format_duration(shared.config.script_timeout)
            ),
        };
        let output = match excerpt.as_str() {
            "" => String::new(),
            output => format!("; its output ends with:\n{output}"),
        };
        let hint = lines.map(|lines| {
            let part = if stored < limits::SCRIPT_BYTES { "all" } else { "the first MiB of its" };
            format!("`hostler logs {}` has {part} {lines} lines", subject.name)
        });
        Err(Error {
            hint,
            ..Error::new(code, format!("the {name} `{}` {how}{output}", command.trim()))
        })
    }

    pub(super) async fn commit_turn(
        &self,
        checkout: Checkout,
        turn: u32,
    ) -> Result<Option<String>> {
        let (store, session) = (&self.shared.store, &self.subject()?.session);
        // A retry that ran before this turn may have a higher number.
        let mut nearby = Vec::new();
        for number in turn.saturating_sub(TURNS_APART) + 1..turn + TURNS_APART {
            match store.turn(session, number).await {
                Err(error) if error.code == Code::NotFound && number > turn => break,
                found => nearby.push(found?),
            }
        }
        let turns = Turn::in_run_order(&nearby)
            .into_iter()
            .take_while(|earlier| earlier.number != turn)
            .filter(|earlier| earlier.has_run() && !earlier.retracted)
            .map(|earlier| earlier.number)
            .chain([turn])
            .collect();
        let planned = self
            .call(PlanCommits { checkout: checkout.clone(), session: session.clone(), turns })
            .await?;
        if planned.is_empty() {
            return Ok(None);
        }
        let (header, mut commits) = (store.header(session).await?, Vec::new());
        for PlannedCommit { tree, turn, is_before_turn, files } in planned {
            let message = match is_before_turn {
                true => format!("Keep the edits made before turn {turn}"),
                false => {
                    let prompt = self.task_of(turn).await?;
                    commit_message(&prompt, &files, &header, turn)
                }
            };
            commits.push(Layer { tree, message });
        }
        self.call(CommitTurn { checkout, session: session.clone(), turn, commits }).await
    }

    /// The turn's prompt or, if the agent began it, the last prompt that it goes on from.
    async fn task_of(&self, turn: u32) -> Result<String> {
        let (store, session) = (&self.shared.store, &self.subject()?.session);
        let mut number = turn;
        if store.turn(session, turn).await?.origin == TurnOrigin::Agent {
            let turns = store.session(session).await?.turns.unwrap_or_default();
            let earlier = Turn::in_run_order(&turns).into_iter().take_while(|it| it.number != turn);
            let prompted = earlier.filter(|it| it.origin == TurnOrigin::User && it.has_run());
            number = prompted.last().map_or(turn, |it| it.number);
        }
        Ok(store.prompt(session, number).await?.text())
    }

    /// It is the embedder's own code, so a stop does not interrupt it.
    pub(super) async fn run_checkpointer(&self, turn: u32) -> Result<()> {
        let (shared, Some(checkpointer)) = (&self.shared, &self.shared.checkpointer) else {
            return Ok(());
        };
        let header = shared.store.header(&self.subject()?.session).await?;
        let allowed = shared.config.script_timeout;
        tokio::select! {
            ended = tokio::time::timeout(allowed, checkpointer.after_turn(&header, turn)) => ended.map_err(|_| {
                Error::new(Code::TimedOut, format!("it took longer than {}", humantime::format_duration(allowed)))
            }),
            () = shared.tasks.ending() => Err(Error::shutting_down()),
        }
    }
}

/// The subject is the prompt's first line or sentence. One that is too long for that would be cut in
/// the middle, so the subject names the files instead. The body has the start of the prompt.
fn commit_message(prompt: &str, files: &[String], session: &Header, turn: u32) -> String {
    let prompt =
        head(prompt.trim(), BODY_BYTES).replace(|c: char| c.is_control() && c != '\n', " ");
    let line = prompt.lines().next().unwrap_or_default().trim();
    let ends = [". ", "? ", "! ", "。"].into_iter().flat_map(|end| line.match_indices(end));
    let sentence = ends
        .map(|(at, _)| &line[..at])
        .filter(|it| it.len() > SHORTEST_SENTENCE)
        .min_by_key(|it| it.len());
    let names: Vec<_> = files.iter().filter_map(|path| path.rsplit('/').next()).collect();
    let by_files = [3, 1]
        .map(|most| format!("Update {}", some_of(&names, most)).replace(char::is_control, " "));
    let by_files = by_files.iter().filter(|_| !names.is_empty()).map(String::as_str);
    let fits = |subject: &&str| (1..=SUBJECT_CHARS).contains(&subject.chars().count());
    let subject = [line].into_iter().chain(sentence).chain(by_files).find(fits);
    let subject = subject.map_or(format!("Turn {turn}"), str::to_owned);
    let body = if subject == prompt { String::new() } else { format!("{prompt}\n\n") };
    format!("{subject}\n\n{body}Hostler-Session: {} ({}), turn {turn}", session.name, session.agent)
}
