//! Getting from a shell on a node to a running `hostler node`, which is uploaded if need be.
//!
//! A shell may read ahead of the command that it runs. So each script is one line, and nothing
//! more is sent until the script has answered.

use std::{path::PathBuf, process::Stdio, time::Duration};

use sha2::{Digest, Sha256};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStderr, ChildStdin, ChildStdout},
    sync::OnceCell,
    time::timeout,
};

use super::protocol;
use crate::{
    config::NodeEntry,
    model::{Code, Error, Result, tail},
    os::{self, process::Signal, tasks::blocking},
};

/// Every answer is a line that begins with this. A profile may print other lines.
const MARK: &str = "hostler-node:";
/// How much a profile may print.
const NOISE_BYTES: u64 = 256 * 1024;
const STDERR_BYTES: usize = 2048;
const UPLOAD_CHUNK_BYTES: usize = 256 * 1024;
/// How long a command that has closed its output gets to say why.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// The program that can be uploaded.
pub struct Upload {
    program: PathBuf,
    /// Its SHA-256 and its length.
    digest: OnceCell<(String, u64)>,
}

impl Upload {
    pub fn new(program: PathBuf) -> Self {
        Self { program, digest: OnceCell::new() }
    }

    async fn digest(&self) -> Result<&(String, u64)> {
        let program = self.program.clone();
        let hash = move || {
            let bytes = std::fs::read(&program)
                .map_err(|error| Error::io(format_args!("read {}", program.display()), error))?;
            Ok((hex::encode(Sha256::digest(&bytes)), bytes.len() as u64))
        };
        self.digest.get_or_try_init(|| blocking(hash)).await
    }
}

/// The command that gives the shell. Dropping it ends the command, with its helpers.
#[derive(Default)]
pub struct Client {
    child: Option<Child>,
    stderr: Option<ChildStderr>,
    said: String,
}

impl Drop for Client {
    fn drop(&mut self) {
        self.child.iter().for_each(|child| os::command::signal_group(child, Signal::KILL));
    }
}

impl Client {
    /// Keeps the end of what it prints, and returns when it prints no more.
    pub async fn read_stderr(&mut self) {
        let mut chunk = [0; STDERR_BYTES];
        while let Some(stderr) = &mut self.stderr {
            match stderr.read(&mut chunk).await {
                Ok(length @ 1..) => {
                    self.said += &String::from_utf8_lossy(&chunk[..length]);
                    self.said = tail(&self.said, STDERR_BYTES).to_owned();
                }
                _ => self.stderr = None,
            }
        }
    }

    /// What it has printed on stderr, or else `otherwise`.
    pub async fn last_words(&mut self, otherwise: &str) -> String {
        timeout(LAST_WORDS, self.read_stderr()).await.ok();
        let lines: Vec<_> = self.said.lines().map(str::trim).filter(|it| !it.is_empty()).collect();
        match lines.as_slice() {
            [] => otherwise.to_owned(),
            lines => lines[lines.len().saturating_sub(3)..].join("; "),
        }
    }
}

pub struct Shell {
    pub client: Client,
    pub input: ChildStdin,
    pub output: BufReader<ChildStdout>,
    /// How long the node may be silent.
    time_limit: Duration,
}

/// Why there is no `hostler node`.
pub enum Failure {
    /// The shell is gone, or never came.
    Cut(String),
    /// Trying again would not help.
    Refused(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl Shell {
    pub fn spawn(mut command: std::process::Command, time_limit: Duration) -> Result<Self> {
        let program = command.get_program().to_string_lossy().into_owned();
        // With no terminal, it cannot ask for a password.
        os::spawn::in_own_session(&mut command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let spawned = tokio::process::Command::from(command).kill_on_drop(true).spawn();
        let mut child = spawned.map_err(|error| super::runtime::not_started(&program, &error))?;
        let (input, output) = (child.stdin.take().zip(child.stdout.take()))
            .ok_or_else(|| Error::new(Code::Internal, "a command has no pipes"))?;
        let client =
            Client { stderr: child.stderr.take(), child: Some(child), said: String::new() };
        Ok(Self { client, input, output: BufReader::new(output), time_limit })
    }

    /// Replaces the shell with `hostler node`, which keeps its files in the directory `own_dir`.
    pub async fn start_node(
        &mut self,
        entry: &NodeEntry,
        own_dir: &str,
        upload: Option<&Upload>,
    ) -> Result<(), Failure> {
        let answer = self.run(&find_script(entry, own_dir)?).await?;
        let Some(platform) = answer.strip_prefix("missing ") else { return expect_ready(&answer) };
        let Some(upload) = upload.filter(|_| is_own_platform(platform)) else {
            return Err(needs_installing(&format!("it has no compatible hostler ({platform})")));
        };
        let (digest, length) = upload.digest().await?;
        let mut answer = self.run(&upload_script(digest, *length)).await?;
        if answer == "send" {
            tracing::info!("uploading {} to the node", upload.program.display());
            let file = tokio::fs::File::open(&upload.program).await;
            let mut file = file.map_err(|error| Error::io("read the program", error))?;
            let mut chunk = vec![0; UPLOAD_CHUNK_BYTES];
            while let read @ 1.. =
                file.read(&mut chunk).await.map_err(|error| Error::io("read the program", error))?
            {
                if let Err(cut) = self.write(&chunk[..read]).await {
                    // A shell that has given up, as on a full disk, has said why.
                    let said = timeout(LAST_WORDS, self.answer()).await.ok();
                    return said.and_then(Result::ok).map_or(Err(cut), |it| expect_ready(&it));
                }
            }
            answer = self.answer().await?;
        }
        expect_ready(&answer)
    }

    async fn run(&mut self, script: &str) -> Result<String, Failure> {
        self.write(format!("{script}\n").as_bytes()).await?;
        self.answer().await
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        match timeout(self.time_limit, self.input.write_all(bytes)).await {
            Ok(Ok(())) => Ok(()),
            _ => Err(Failure::Cut(self.client.last_words("it takes no input").await)),
        }
    }

    async fn answer(&mut self) -> Result<String, Failure> {
        let mut lines = (&mut self.output).take(NOISE_BYTES).split(b'\n');
        let read = async {
            while let Ok(Some(line)) = lines.next_segment().await {
                if let Some(answer) = String::from_utf8_lossy(&line).strip_prefix(MARK) {
                    return Some(answer.trim().to_owned());
                }
            }
            None
        };
        let otherwise = match timeout(self.time_limit, read).await {
            Ok(Some(answer)) => return Ok(answer),
            Ok(None) => "its command gave no shell".to_owned(),
            Err(_) => format!("no answer came in {}", humantime::format_duration(self.time_limit)),
        };
        Err(Failure::Cut(self.client.last_words(&otherwise).await))
    }
}

fn expect_ready(answer: &str) -> Result<(), Failure> {
    match answer.split_once(' ') {
        None if answer == "ready" => Ok(()),
        Some(("damaged", why)) => Err(Failure::Cut(why.to_owned())),
        said => Err(needs_installing(tail(said.map_or(answer, |it| it.1), STDERR_BYTES))),
    }
}

fn needs_installing(why: &str) -> Failure {
    let version = env!("CARGO_PKG_VERSION");
    let hint = format!(
        "install Hostler {version} there, as with `cargo install --locked hostler@{version}`, \
         and put it on the PATH or name it in the node's `hostler`"
    );
    Error::new(Code::ProgramNotFound, why).with_hint(hint).into()
}

/// `platform` is what `uname -sm` printed.
fn is_own_platform(platform: &str) -> bool {
    let platform = platform.to_lowercase().replace("darwin", "macos");
    let platform = platform.replace("arm64", "aarch64").replace("amd64", "x86_64");
    platform == os::machine::platform()
}

/// One word for the shell, in which `~/` is the home directory.
fn quoted(path: &str) -> Result<String> {
    let (home, rest) = path.strip_prefix("~/").map_or(("", path), |rest| ("\"$HOME\"/", rest));
    let rest = shlex::try_quote(rest).ok().filter(|_| !path.contains('\n'));
    let odd = || Error::new(Code::InvalidConfig, format!("{path:?} cannot be a path on a node"));
    Ok(format!("{home}{}", rest.ok_or_else(odd)?))
}

fn find_script(entry: &NodeEntry, own_dir: &str) -> Result<String> {
    let dir = match &entry.dir {
        Some(dir) => quoted(dir)?,
        // Its user may have no home, or share one with other containers.
        None if entry.has_containers() => "/tmp/hostler-node".to_owned(),
        None => r#""${XDG_DATA_HOME:-$HOME/.local/share}/hostler-node""#.to_owned(),
    };
    let usual = ["hostler", "~/.cargo/bin/hostler", "~/.local/bin/hostler"];
    let tries = entry.hostler.as_deref().into_iter().chain(usual);
    let tries = tries.map(|program| Ok(format!("try {};", quoted(program)?)));
    let (tries, protocol) = (tries.collect::<Result<String>>()?, protocol());
    Ok(format!(
        r#"hostler_dir={dir}; say() {{ printf '\n{MARK}%s\n' "$*"; }}; try() {{
           [ "$("$1" node --protocol 2>/dev/null </dev/null)" = '{protocol}' ]
           && say ready && exec "$1" node "$hostler_dir/{own_dir}"; }};
           {tries} say missing "$(uname -sm)""#
    )
    .replace('\n', ""))
}

/// It ends with `exit`, so that no byte of the program is ever read as a command.
fn upload_script(digest: &str, length: u64) -> String {
    let name = &digest[..16];
    format!(
        r#"whole="$hostler_dir/bin/hostler-{name}"; part="$whole.$$"; try "$whole";
           quit() {{ rm -f "$part"; say "$@"; exit 1; }};
           [ -d "$hostler_dir" ] || mkdir -p -m 700 "$hostler_dir";
           why=$({{ mkdir -p "$hostler_dir/bin" && true >"$part"; }} 2>&1)
             || quit failed "hostler cannot be uploaded: $why";
           if command -v sha256sum >/dev/null; then sum() {{ sha256sum; }};
           elif command -v shasum >/dev/null; then sum() {{ shasum -a 256; }};
           else quit failed 'it has neither sha256sum nor shasum, to check an upload with'; fi;
           say send; why=$(head -c {length} 2>&1 >"$part")
             || quit failed "hostler cannot be uploaded: $why";
           case $(sum <"$part") in {digest}*) ;; *) quit damaged 'the upload was damaged';; esac;
           chmod 755 "$part"; why=$("$part" node --protocol 2>&1 </dev/null)
             || quit failed "this build of hostler does not run there: $why";
           mv -f "$part" "$whole" && try "$whole";
           quit failed 'the program that was uploaded is no hostler'"#
    )
    .replace('\n', "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_one_word() {
        assert_eq!(quoted("~/my dir").unwrap(), r#""$HOME"/'my dir'"#);
        assert_eq!(quoted("/a;$(b)").unwrap(), "'/a;$(b)'");
        assert!(quoted("/a\nb").is_err());
    }

    #[test]
    fn only_the_same_system_and_processor_get_an_upload() {
        let own = os::machine::platform().replace("linux", "Linux").replace("macos", "Darwin");
        assert!(is_own_platform(&own));
        assert!(!is_own_platform("FreeBSD amd64") && !is_own_platform("Linux riscv128"));
    }
}
