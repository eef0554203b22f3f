//! The agent's pipes and process tree, as its keeper holds them.

use std::{
    collections::{HashSet, VecDeque},
    fs::File,
    io::{self, Read, Write},
    os::{fd::OwnedFd, unix::process::ExitStatusExt},
    process::{Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use super::enter::Enter;
use crate::{
    keeper::{
        protocol::{FIRST_SIZE, Start, Wiring},
        spool::{Mark, RECORD_BYTES, Record, SpoolWriter},
        tree::{self, KILL_TIMEOUT, OWNERSHIP_VARIABLE, PASS_INTERVAL, Sweep},
    },
    model::Proof,
    os::{
        self,
        pipe::{PollFd, PollFlags},
        process::{ProcessId, Signal, Stat},
    },
};

/// Input held for an agent before the keeper takes no more.
const BACKLOG_BYTES: usize = 1024 * 1024;
/// Reads that empty the largest pipe that a process can ask for, or a terminal.
const DRAIN_READS: usize = 64;
const TERM_INTERVAL: Duration = Duration::from_millis(100);
const STUCK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// Its input has ended; the agent may save its state and exit.
    Leaving,
    Terminating,
    Killing,
}

struct Closing {
    step: Step,
    since: Instant,
    next_pass: Instant,
    asked: HashSet<ProcessId>,
}

pub struct Agent {
    pub id: ProcessId,
    wiring: Wiring,
    /// It is spoken to over its pipes, so it is done once it closes its output or its input ends.
    converses: bool,
    stdin: Option<File>,
    stdout: Option<File>,
    stderr: Option<File>,
    backlog: VecDeque<u8>,
    enter: Option<Enter>,
    buffer: Vec<u8>,
    status: Option<ExitStatus>,
    /// The kernel has said that this process has no children.
    childless: bool,
    /// Stands in for the subreaper where there is none.
    sweep: Option<Sweep>,
    grace: Duration,
    closing: Option<Closing>,
}

fn nonblocking(pipe: Option<impl Into<OwnedFd>>) -> Option<File> {
    pipe.map(|pipe| File::from(pipe.into())).filter(|pipe| os::pipe::set_nonblocking(pipe).is_ok())
}

impl Agent {
    pub fn spawn(start: &Start) -> io::Result<Self> {
        let (program, args) = start.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let sweeps = start.sweep || os::spawn::become_subreaper().is_err();
        let mut command = Command::new(program);
        command.args(args).current_dir(&start.cwd).env_clear().envs(&start.env.0);
        command.env(OWNERSHIP_VARIABLE, &start.token);
        os::spawn::in_own_session(&mut command);
        let (input, output): (Option<OwnedFd>, Option<OwnedFd>) = match start.wiring {
            Wiring::Pipes => {
                let input = if start.has_no_input { Stdio::null() } else { Stdio::piped() };
                command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
                (None, None)
            }
            Wiring::Log => {
                let (read, write) = io::pipe()?;
                command.stdin(Stdio::null()).stdout(write.try_clone()?).stderr(write);
                (None, Some(read.into()))
            }
            Wiring::Terminal => {
                let terminal = os::terminal::give_to(&mut command, FIRST_SIZE)?;
                (Some(terminal.try_clone()?), Some(terminal))
            }
        };
        let mut child = command.spawn()?;
        let Some(id) = ProcessId::of(child.id()) else {
            child.kill()?;
            child.wait()?;
            return Err(io::Error::other("its process cannot be identified"));
        };
        Ok(Self {
            id,
            stdin: nonblocking(child.stdin.take()).or(nonblocking(input)),
            stdout: nonblocking(child.stdout.take()).or(nonblocking(output)),
            wiring: start.wiring,
            converses: start.wiring == Wiring::Pipes && !start.has_no_input,
            stderr: nonblocking(child.stderr.take()),
            backlog: VecDeque::new(),
            enter: None,
            buffer: vec![0; RECORD_BYTES],
            status: None,
            childless: false,
            sweep: sweeps.then(|| Sweep::new(&start.token, Some(id))),
            grace: start.close_grace,
            closing: None,
        })
    }

    pub fn queue_input(&mut self, frame: &[u8]) {
        if self.stdin.is_some() {
            self.backlog.extend(frame);
        }
    }

    pub fn enter(&mut self, text: &str) {
        self.queue_input(text.as_bytes());
        self.enter = Some(Enter::after_paste());
    }

    pub fn interrupt(&mut self) {
        self.enter = None;
        self.queue_input(b"\x03");
    }

    /// Returns whether it has a terminal, and that is now of this size.
    pub fn resize(&self, rows: u16, cols: u16) -> bool {
        self.stdout
            .as_ref()
            .is_some_and(|terminal| os::terminal::resize(terminal, (rows, cols)).is_ok())
    }

    pub fn is_behind(&self) -> bool {
        self.backlog.len() > BACKLOG_BYTES
    }

    /// Moves input and output and reaps children. Returns whether the agent can answer no more.
    pub fn tend(&mut self, spool: &mut SpoolWriter, has_dead_child: bool) -> bool {
        let is_unread = || {
            !self.backlog.is_empty()
                || self.stdin.as_ref().is_some_and(os::terminal::has_unread_input)
        };
        if self.enter.take_if(|enter| enter.is_due(is_unread())).is_some() {
            self.queue_input(b"\r");
            spool.append(&Record::Mark(Mark::Entered));
        }
        self.write_input();
        if spool.has_room() {
            self.read_output(spool);
        }
        if has_dead_child || self.closing.is_some() {
            self.reap();
        }
        self.status.is_some() || (self.stdout.is_none() && self.converses)
    }

    fn write_input(&mut self) {
        let Some(stdin) = self.stdin.as_mut().filter(|_| !self.backlog.is_empty()) else { return };
        match stdin.write(self.backlog.as_slices().0) {
            Ok(written) if written < self.backlog.len() => drop(self.backlog.drain(..written)),
            Ok(_) => self.backlog = VecDeque::new(),
            Err(error) if is_transient(&error) => {}
            Err(_) => self.end_input(),
        }
    }

    fn end_input(&mut self) {
        self.stdin = None;
        self.backlog = VecDeque::new();
    }

    /// Returns whether there was any.
    fn read_output(&mut self, spool: &mut SpoolWriter) -> bool {
        let mut any = false;
        for (pipe, is_stdout) in [(&mut self.stdout, true), (&mut self.stderr, false)] {
            match pipe.as_mut().map(|pipe| pipe.read(&mut self.buffer)) {
                Some(Ok(length)) if length > 0 => {
                    let bytes = &self.buffer[..length];
                    spool.append(&if is_stdout {
                        Record::Stdout(bytes)
                    } else {
                        Record::Stderr(bytes)
                    });
                    any = true;
                }
                Some(Err(error)) if is_transient(&error) => {}
                _ => *pipe = None,
            }
        }
        any
    }

    fn reap(&mut self) {
        self.childless = os::spawn::reap(|pid, status| {
            if pid == self.id.pid {
                self.status.get_or_insert(status);
            }
        });
    }

    /// What the agent has written so far goes ahead of the closing mark.
    pub fn begin_close(&mut self, spool: &mut SpoolWriter) {
        if spool.has_room() {
            self.read_output(spool);
        }
        // Look while the agent is there to vouch for its process session and its children.
        if let Some(sweep) = &mut self.sweep {
            let _ = sweep.pass();
        }
        self.end_input();
        self.enter = None;
        // As when its window is closed. A shell heeds no other signal.
        if self.wiring == Wiring::Terminal {
            self.id.signal(Signal::HUP);
        }
        let now = Instant::now();
        let asked = HashSet::new();
        let step = if self.converses { Step::Leaving } else { Step::Terminating };
        self.closing = Some(Closing { step, since: now, next_pass: now, asked });
    }

    /// Takes the close as far as it can go now. Returns the proof once the tree is empty.
    pub fn advance_close(&mut self) -> Option<Proof> {
        let closing = self.closing.as_mut()?;
        if self.childless && self.sweep.is_none() {
            return Some(Proof::Kernel);
        }
        let now = Instant::now();
        let is_overdue = now - closing.since >= self.grace;
        let step = match closing.step {
            Step::Leaving if is_overdue || self.status.is_some() => Step::Terminating,
            Step::Terminating if is_overdue => Step::Killing,
            step => step,
        };
        if step != closing.step {
            (closing.step, closing.since, closing.next_pass) = (step, now, now);
        }
        if step == Step::Leaving || now < closing.next_pass {
            return None;
        }
        let members = match &mut self.sweep {
            Some(sweep) => sweep.pass().ok(),
            None => ProcessId::of(std::process::id()).and_then(|own| tree::descendants(own).ok()),
        };
        closing.signal(members.unwrap_or_default());
        closing.next_pass = now
            + match step {
                Step::Killing if now - closing.since > KILL_TIMEOUT => STUCK_INTERVAL,
                Step::Terminating if self.sweep.is_none() => TERM_INTERVAL,
                _ => PASS_INTERVAL,
            };
        (self.childless && self.sweep.as_ref()?.is_clean()).then_some(Proof::Sweep)
    }

    /// Empties the pipes, which nothing can write to any more. Returns exit code and signal.
    pub fn finish(&mut self, spool: &mut SpoolWriter) -> (Option<i32>, Option<i32>) {
        (0..DRAIN_READS).all(|_| self.read_output(spool));
        self.status.map_or((None, None), |status| (status.code(), status.signal()))
    }

    /// How long the keeper may sleep if nothing happens.
    pub fn timeout(&self) -> Option<Duration> {
        let Some(closing) = &self.closing else {
            return self.enter.as_ref().map(Enter::timeout);
        };
        let grace = self.grace.saturating_sub(closing.since.elapsed());
        let pass = closing.next_pass.saturating_duration_since(Instant::now());
        Some(match closing.step {
            Step::Leaving => grace,
            Step::Terminating => grace.min(pass),
            Step::Killing => pass,
        })
    }

    pub fn watch(&self, for_output: bool) -> impl Iterator<Item = PollFd<'_>> {
        let input = self.stdin.iter().filter(|_| !self.backlog.is_empty());
        let output = self.stdout.iter().chain(&self.stderr).filter(move |_| for_output);
        let input = input.map(|pipe| PollFd::new(pipe, PollFlags::OUT));
        input.chain(output.map(|pipe| PollFd::new(pipe, PollFlags::IN)))
    }
}

impl Closing {
    fn signal(&mut self, members: Vec<Stat>) {
        let is_first_pass = self.asked.is_empty();
        let pids: HashSet<_> = members.iter().map(|member| member.id.pid).collect();
        for member in members {
            // A helper that a process starts while it winds up is left to its parent.
            let is_unattended = is_first_pass || !pids.contains(&member.parent);
            if self.step == Step::Killing {
                member.id.signal(Signal::KILL);
            } else if is_unattended && self.asked.insert(member.id) {
                tree::ask_to_end(member.id);
            }
        }
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}
