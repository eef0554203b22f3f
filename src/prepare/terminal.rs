//! The launches that run in a terminal: a `pty` profile's, and a takeover's.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::agents::{Agent, Agents};
use crate::{
    config::builtin::{self, Builtin},
    model::{Code, Error, Pty, Result, Runtime},
    os::program,
};

/// An agent's interface shows a spinner while it works, and may pause while it starts.
const BUILT_IN_QUIET: Duration = Duration::from_secs(3);

fn words(words: &[&str]) -> Option<Vec<String>> {
    (!words.is_empty()).then(|| words.iter().map(|&word| word.to_owned()).collect())
}

impl Agent<'_> {
    pub fn runtime(&self) -> Runtime {
        let is_interface = self.builtin.is_some_and(|builtin| !builtin.terminal_resume.is_empty());
        self.profile.and_then(|profile| profile.runtime).unwrap_or(if is_interface {
            Runtime::Pty
        } else {
            Runtime::Acp
        })
    }
}

impl Agents<'_> {
    /// How the agent runs in a terminal, if it does.
    pub fn pty(&self, agent: &Agent<'_>, command: &[String], cwd: &Path) -> Result<Option<Pty>> {
        if agent.runtime() != Runtime::Pty {
            return Ok(None);
        }
        let (profile, builtin) =
            (agent.profile, agent.builtin.filter(|builtin| !builtin.terminal_resume.is_empty()));
        let resume = match profile.and_then(|profile| profile.resume.as_ref()) {
            Some(own) => Some(self.with_program_found(agent, &own.0, cwd)?),
            None => builtin
                .and_then(|builtin| words(builtin.terminal_resume))
                .map(|resume| [&command[..1], &resume[1..]].concat()),
        };
        let takes_prompt =
            |command: &[String]| command.iter().any(|word| word.contains(Pty::PROMPT));
        let interactive = profile
            .and_then(|profile| profile.interactive)
            .unwrap_or(builtin.is_some() || !takes_prompt(command));
        let always_takes_prompt =
            takes_prompt(command) && resume.as_deref().is_none_or(takes_prompt);
        if !interactive && !always_takes_prompt {
            let message = format!(
                "agent `{}` runs once for each turn, so its `command` and `resume` need {}",
                agent.name,
                Pty::PROMPT
            );
            return Err(Error::new(Code::InvalidConfig, message));
        }
        let quiet_after =
            profile.and_then(|profile| profile.quiet_after).or(builtin.map(|_| BUILT_IN_QUIET));
        Ok(Some(Pty {
            resume,
            interactive,
            quiet_after: quiet_after.unwrap_or(Pty::default().quiet_after),
        }))
    }

    /// The command that opens the agent's own interface on a conversation.
    pub fn takeover(
        &self,
        agent: &Agent<'_>,
        conversation: &str,
        cwd: &Path,
    ) -> Result<Vec<String>> {
        let (name, own) = (agent.name, agent.profile.and_then(|profile| profile.takeover.clone()));
        let refused = |why: &str| {
            Error::new(Code::InvalidState, format!("agent `{name}` cannot be taken over: {why}"))
        };
        if agent.runtime() == Runtime::Pty {
            return Err(
                refused("it runs in a terminal already").with_hint("`hostler attach` opens that")
            );
        } else if conversation.starts_with('-') {
            return Err(refused("its conversation id would be taken for an option"));
        }
        let command =
            own.map(|own| own.0).or(agent.builtin.and_then(|builtin| words(builtin.takeover)));
        let command = command.ok_or_else(|| {
            refused("no interface of its own is known to share its conversations")
                .with_hint("a profile's `takeover` names one")
        })?;
        self.with_program_found(agent, &command, cwd)
    }

    fn with_program_found(
        &self,
        agent: &Agent<'_>,
        command: &[String],
        cwd: &Path,
    ) -> Result<Vec<String>> {
        let mut command: Vec<_> = command.iter().map(|word| self.env.expand_home(word)).collect();
        let found = program::find(&command[0], self.search_path(), cwd)
            .or_else(|| self.bundled(&command[0]));
        command[0] =
            found.ok_or_else(|| self.not_found(agent, &command[0]))?.to_string_lossy().into_owned();
        Ok(command)
    }

    /// An agent's own program, where it came with the package that Hostler runs.
    pub fn bundled(&self, name: &str) -> Option<PathBuf> {
        let is_its_agent = |builtin: &&Builtin| {
            builtin.package.is_some() && builtin.adapts.unwrap_or(builtin.command[0]) == name
        };
        let builtin = builtin::AGENTS.iter().find(is_its_agent)?;
        let installed = self.home.agent_dir(builtin.name).join("node_modules/.bin");
        let adapter = program::find(
            builtin.command[0],
            &format!("{}:{}", installed.display(), self.search_path()),
            Path::new("/"),
        )?;
        let adapter = adapter.canonicalize().ok()?;
        let in_bin = format!(".bin/{name}");
        let places = adapter.ancestors().map(|dir| dir.join("node_modules"));
        places
            .flat_map(|modules| {
                builtin
                    .bundles
                    .iter()
                    .copied()
                    .chain([&*in_bin])
                    .map(move |path| modules.join(path))
            })
            .find(|path| path.is_file())
    }
}
