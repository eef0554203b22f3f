//! Other programs than git: a repository's set-up and check, a forge's client, and the login shell.

use std::{io::Write, path::Path, process::Command, sync::Arc, time::Duration};

use super::{Job, Serve};
use crate::{
    keeper::Ending,
    model::{
        Code, Environment, Error, Excerpt, Prepared, Result, limits,
        node::{LoginEnvironment, ProgramOutput, RunProgram, RunScript, ScriptEnd},
        some_of,
    },
    os::{self, tasks::blocking},
    workspace::{self, Filled, Git, Reuse},
};

const LOGIN_SHELL_TIMEOUT: Duration = Duration::from_secs(10);
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(60);

impl Serve for RunScript {
    async fn serve(self, job: &Job) -> Result<ScriptEnd> {
        match self.reuse.is_empty() {
            true => self.run(job).await,
            false => self.run_with_cache(job).await,
        }
    }
}

fn stopped() -> Error {
    Error::new(Code::Cancelled, "it was stopped")
}

impl RunScript {
    /// The script can do without the cache, so a failure of that is only a line in its output.
    async fn run_with_cache(&self, job: &Job) -> Result<ScriptEnd> {
        let say = async |line: String| {
            if let Some(output) = &job.context.output {
                output.send(format!("({line})\n")).await.ok();
            }
        };
        let reuse = Reuse::new(
            &job.node.home.worktrees_dir(),
            (&self.checkout, job.root(&self.checkout)?),
            self.reuse.clone(),
            (&job.name, job.context.interrupt.clone()),
        );
        let Filled { paths, may_keep } = match reuse.fill().await {
            Ok(filled) => filled,
            Err(_) if job.context.interrupt.is_cancelled() => return Err(stopped()),
            Err(error) => {
                say(format!("nothing is reused: {error}")).await;
                return self.run(job).await;
            }
        };
        if !paths.is_empty() {
            say(format!("reusing {}", some_of(&paths, 5))).await;
        }
        let mut end = self.run(job).await?;
        if end.exit_code != Some(0) && !paths.is_empty() {
            say("what was reused may be the cause, so it runs again without that".into()).await;
            reuse.take_back().await?;
            end = self.run(job).await?;
            if end.exit_code == Some(0) {
                reuse.discard_cache().await?;
            }
        }
        if end.exit_code == Some(0) {
            reuse.hand_over()?;
            if may_keep && let Err(error) = reuse.keep().await {
                say(format!("nothing is kept for the next set-up: {error}")).await;
            }
        }
        Ok(end)
    }

    async fn run(&self, job: &Job) -> Result<ScriptEnd> {
        // A script that is ended as soon as it starts could still leave half of its files.
        if job.context.interrupt.is_cancelled() {
            return Err(stopped());
        }
        let mut env = job.context.env.clone();
        let dir = job.root(&self.checkout)?.dir().to_owned();
        let source = workspace::main_checkout(&job.source(&self.checkout)).await?;
        let source = source.as_ref().map_or(&*self.checkout.repository, Git::dir);
        env.set("PWD", dir.to_string_lossy());
        env.set("HOSTLER_SOURCE", source.to_string_lossy());
        env.confine_git_to(&dir);
        // Otherwise only the last line would decide whether it has passed.
        let flags = if self.command.trim().contains('\n') { "-ec" } else { "-c" };
        let shell = vec!["/bin/sh".to_owned(), flags.to_owned(), self.command.clone()];
        let (script, link) =
            job.node.scripts.start_job(&job.name, (), Prepared::new(shell, dir, env)).await?;
        let script = Arc::new(script);

        let mut excerpt = Excerpt::default();
        let relay = async {
            let (mut offset, mut seen) = (0, 0);
            loop {
                let spooled = link.spooled_past(seen).await;
                if spooled.is_none() {
                    script.exit().await;
                }
                loop {
                    let script = script.clone();
                    let (text, next) = blocking(move || Ok(script.read(offset))).await?;
                    if std::mem::replace(&mut offset, next) >= next {
                        break;
                    }
                    excerpt.push(&text);
                    if let Some(output) = &job.context.output {
                        // A caller that has stopped listening still gets the end of it.
                        output.send(text).await.ok();
                    }
                }
                let Some(spooled) = spooled else { return Ok(()) };
                seen = spooled;
            }
        };
        let relay = job.context.interrupt.run_until_cancelled(relay);
        let relayed: Result<Option<Result<()>>, _> =
            tokio::time::timeout(job.node.config.script_timeout, relay).await;
        script.close().await?;
        // One that was told to end has no exit code, whatever it then exited with.
        let exit_code = script.believed_exit_code(&link).await;
        blocking(move || {
            script.discard();
            Ok(())
        })
        .await?;
        match (exit_code, relayed) {
            (None, Ok(Some(Err(error)))) => Err(error),
            (None, Ok(_)) => Err(stopped()),
            _ => {
                let (excerpt, lines) = excerpt.finish();
                Ok(ScriptEnd { exit_code, excerpt, lines })
            }
        }
    }
}

impl Serve for RunProgram {
    async fn serve(self, job: &Job) -> Result<ProgramOutput> {
        let (mut command, env, root) = (self.command, job.context.env.clone(), Path::new("/"));
        let name = command.first().cloned().unwrap_or_default();
        if os::program::find(&name, env.get("PATH").unwrap_or_default(), root).is_none() {
            return Err(Error::new(Code::ProgramNotFound, format!("`{name}` is not on the PATH")));
        }
        let write = |text: String| {
            let mut file = tempfile::NamedTempFile::new()?;
            file.write_all(text.as_bytes()).map(|()| file)
        };
        let input = self.input.map(write).transpose();
        let input = input.map_err(|error| Error::io("write a temporary file", error))?;
        command.extend(input.as_ref().map(|file| file.path().to_string_lossy().into_owned()));
        let interrupt = &job.context.interrupt;
        let ends =
            async { drop(tokio::time::timeout(PROGRAM_TIMEOUT, interrupt.cancelled()).await) };
        let command = Prepared::new(command, root.to_owned(), env);
        let (code, what) = match job
            .node
            .git
            .run_command(&job.name, command, limits::DIFF_BYTES, None, ends)
            .await?
        {
            Ending::Exited(output) => {
                return Ok(ProgramOutput {
                    exit_code: output.status.code().unwrap_or(-1),
                    stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
                    stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
                });
            }
            Ending::TooMuchOutput => (Code::TooLarge, "printed too much"),
            Ending::Interrupted if interrupt.is_cancelled() => (Code::Cancelled, "was stopped"),
            Ending::Interrupted => (Code::TimedOut, "did not finish in a minute"),
        };
        Err(Error::new(code, format!("`{name}` {what}")))
    }
}

impl Serve for LoginEnvironment {
    async fn serve(self, job: &Job) -> Result<Environment> {
        // Profiles print things too, so the listing follows a mark.
        const MARK: &str = "hostler-environment:";
        let own = &job.context.env;
        let mut command = Command::new(own.get("SHELL").unwrap_or("/bin/sh"));
        command
            .args(["-l", "-c", &format!("printf {MARK}; exec /usr/bin/env -0")])
            .env_clear()
            .envs(&own.0);
        let output =
            os::command::run(command, LOGIN_SHELL_TIMEOUT, limits::ENVIRONMENT_BYTES).await;
        let output = output.map_err(|error| Error::io("run the login shell", error))?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let Some((_, listing)) = printed.split_once(MARK).filter(|_| output.status.success())
        else {
            return Err(Error::new(
                Code::Internal,
                format!("the login shell ended with {}", output.status),
            ));
        };
        let entries = listing.split('\0').filter_map(|entry| entry.split_once('='));
        Ok(Environment(entries.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()))
    }
}
