//! A child process whose output is read against a deadline.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Instant;

use super::{DEADLINE, Output, Process};

/// Killed when dropped. Its stdin stays open until [`Running::feed`] or [`Running::finish`].
pub struct Running {
    command: String,
    child: Child,
    stdout: Pipe,
    stderr: Pipe,
}

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        // Not `{command:?}`, which would bury the arguments under the environment.
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let name = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start `{name}`: {error}"));
        let stdout = Pipe::read(child.stdout.take().unwrap());
        let stderr = Pipe::read(child.stderr.take().unwrap());
        Self { command: name, child, stdout, stderr }
    }

    pub fn process(&self) -> Process {
        Process::find(self.child.id()).expect("a child exists until it is reaped")
    }

    pub fn write_line(&mut self, line: impl std::fmt::Display) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Sends `input` and closes stdin. The command may exit without reading it all.
    pub fn feed(mut self, input: impl Into<Vec<u8>>) -> Self {
        let (mut stdin, input) = (self.child.stdin.take().unwrap(), input.into());
        thread::spawn(move || stdin.write_all(&input));
        self
    }

    /// The next line of stdout, without its newline.
    #[track_caller]
    pub fn line(&mut self) -> String {
        self.line_by(Instant::now() + DEADLINE)
    }

    #[track_caller]
    pub fn line_by(&mut self, deadline: Instant) -> String {
        match self.stdout.next(deadline) {
            Ok(line) => line.trim_end_matches('\n').to_owned(),
            Err(error) => panic!("expected more output ({error}) from {}", self.abort()),
        }
    }

    /// Reads stderr up to a line that has `text`.
    #[track_caller]
    pub fn until_stderr(&mut self, text: &str) {
        let deadline = Instant::now() + DEADLINE;
        loop {
            match self.stderr.next(deadline) {
                Ok(line) if line.contains(text) => return,
                Ok(_) => {}
                Err(error) => panic!("expected {text:?} on stderr ({error}) from {}", self.abort()),
            }
        }
    }

    /// Waits for the exit. The output includes the lines that were already read.
    #[track_caller]
    pub fn finish(self) -> Output {
        self.try_finish().unwrap_or_else(|output| panic!("timed out: {output}"))
    }

    /// Fails if the command, or something that holds its pipes, outlasts the deadline.
    pub fn try_finish(mut self) -> Result<Output, Output> {
        drop(self.child.stdin.take());
        let deadline = Instant::now() + DEADLINE;
        let ended = self.stdout.drain(deadline)
            && self.stderr.drain(deadline)
            && self.process().exits_by(deadline);
        if ended { Ok(self.reap()) } else { Err(self.abort()) }
    }

    fn abort(&mut self) -> Output {
        let _ = self.child.kill();
        // Time for the readers to hand over the last words.
        let deadline = Instant::now() + std::time::Duration::from_secs(1);
        self.stdout.drain(deadline);
        self.stderr.drain(deadline);
        self.reap()
    }

    fn reap(&mut self) -> Output {
        Output {
            command: self.command.clone(),
            status: self.child.wait().unwrap(),
            stdout: std::mem::take(&mut self.stdout.seen),
            stderr: std::mem::take(&mut self.stderr.seen),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

struct Pipe {
    lines: Receiver<String>,
    seen: String,
}

impl Pipe {
    fn read(pipe: impl Read + Send + 'static) -> Self {
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
            while pipe.read_until(b'\n', &mut line).is_ok_and(|length| length > 0)
                && sender.send(String::from_utf8_lossy(&line).into_owned()).is_ok()
            {
                line.clear();
            }
        });
        Self { lines, seen: String::new() }
    }

    fn next(&mut self, deadline: Instant) -> Result<String, RecvTimeoutError> {
        let left = deadline.checked_duration_since(Instant::now());
        let line = self.lines.recv_timeout(left.ok_or(RecvTimeoutError::Timeout)?)?;
        self.seen.push_str(&line);
        Ok(line)
    }

    /// Returns whether the pipe closed in time.
    fn drain(&mut self, deadline: Instant) -> bool {
        loop {
            if let Err(error) = self.next(deadline) {
                return error == RecvTimeoutError::Disconnected;
            }
        }
    }
}
