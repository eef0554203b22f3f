//! Putting an agent's files into a directory: from npm, from PyPI, or from an archive.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::index::{self, Archive, Index};
use crate::{
    cli::Shell,
    model::{Code, Error, Result},
};

const ARCHIVE_BYTES: u64 = 4 << 30;

/// `get` says how to come by the program if it is missing.
fn run(shell: &Shell, command: &mut Command, what: &str, get: &str) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let chatter = || if shell.out.json { Stdio::null() } else { io::stderr().into() };
    match command.stdin(Stdio::null()).stdout(chatter()).stderr(chatter()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => {
            Err(Error::new(Code::LaunchFailed, format!("{program} did not {what} ({status})")))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(Error::new(Code::ProgramNotFound, format!("{program} is not on the PATH"))
                .with_hint(get))
        }
        Err(error) => Err(Error::io(format_args!("run {program}"), error)),
    }
}

fn check_spec(spec: &str) -> Result<()> {
    match spec.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '@') {
        true => Ok(()),
        false => Err(Error::invalid(format!("{spec:?} is not the name of a package"))),
    }
}

fn no_program(spec: &str) -> Error {
    Error::new(Code::LaunchFailed, format!("{spec} has no program to run"))
}

pub fn npm(shell: &Shell, spec: &str, dir: &Path) -> Result<()> {
    check_spec(spec)?;
    shell.out.note(&format!("installing {spec} with npm"));
    let mut npm = Command::new("npm");
    npm.args(["install", "--no-audit", "--no-fund", "--prefix"]).arg(dir).arg(spec);
    run(shell, &mut npm, &format!("install {spec}"), "install Node.js 22 or later")
}

/// Returns the program that `npx` would run: the package's only one, or the one with its name.
pub fn npm_program(shell: &Shell, spec: &str, dir: &Path) -> Result<PathBuf> {
    npm(shell, spec, dir)?;
    let manifest = |dir: &Path| {
        serde_json::from_slice::<Value>(&fs::read(dir.join("package.json")).ok()?).ok()
    };
    let find = || {
        let package = manifest(dir)?["dependencies"].as_object()?.keys().next()?.clone();
        let (modules, own_name) = (dir.join("node_modules"), package.rsplit('/').next()?);
        // Not by way of `.bin`, where another package's program may have taken the name.
        let path = match &manifest(&modules.join(&package))?["bin"] {
            Value::Object(programs) => programs.get(own_name).cloned().or_else(|| {
                let path = programs.values().next()?;
                programs.values().all(|other| other == path).then(|| path.clone())
            })?,
            path => path.clone(),
        };
        executable_in(&modules.join(&package), path.as_str()?)
    };
    find().ok_or_else(|| no_program(spec))
}

/// Returns the program that `uvx` would run, which has the package's name.
pub fn uv(shell: &Shell, spec: &str, dir: &Path) -> Result<PathBuf> {
    check_spec(spec)?;
    shell.out.note(&format!("installing {spec} with uv"));
    let mut uv = Command::new("uv");
    uv.args(["tool", "install", spec])
        .env("UV_TOOL_DIR", dir.join("tools"))
        .env("UV_TOOL_BIN_DIR", dir.join("bin"));
    run(
        shell,
        &mut uv,
        &format!("install {spec}"),
        "install uv, which Python agents are installed with",
    )?;
    let name = spec.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).next();
    Some(dir.join("bin").join(name.unwrap_or(spec)))
        .filter(|path| path.is_file())
        .ok_or_else(|| no_program(spec))
}

struct Hashing(fs::File, Sha256);

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|written| self.1.update(&bytes[..*written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Nothing is unpacked before its checksum is found to be right. Returns the program.
pub async fn unpack(
    shell: &Shell,
    index: &Index,
    archive: &Archive,
    dir: &Path,
) -> Result<PathBuf> {
    let failed = |error| Error::io(format_args!("write to {}", dir.display()), error);
    let (url, download, into) =
        (index.resolve(&archive.archive)?, dir.join("download"), dir.join("unpacked"));
    shell.out.note(&format!("fetching {url}"));
    let mut file = Hashing(fs::File::create(&download).map_err(failed)?, Sha256::new());
    index::fetch(&url, ARCHIVE_BYTES, &mut file).await?;
    match (hex::encode(file.1.finalize()), &archive.sha256) {
        (_, None) => shell.out.warn("the index has no checksum for this download"),
        (found, Some(wanted)) if found.eq_ignore_ascii_case(wanted) => {}
        (found, Some(wanted)) => {
            let message = format!("the checksum of {url} is {found}, and the index has {wanted}");
            return Err(Error::new(Code::LaunchFailed, message).with_hint("nothing was installed"));
        }
    }
    drop(file.0);
    fs::create_dir(&into).map_err(failed)?;
    let ends_with =
        |endings: &[&str]| endings.iter().any(|end| url.path().to_lowercase().ends_with(end));
    if ends_with(&[".zip"]) {
        let mut unzip = Command::new("unzip");
        run(
            shell,
            unzip.arg("-q").arg(&download).arg("-d").arg(&into),
            "unpack it",
            "install unzip",
        )?;
    } else if ends_with(&[".tar", ".gz", ".tgz", ".bz2", ".tbz2", ".xz", ".txz", ".zst"]) {
        let mut tar = Command::new("tar");
        run(
            shell,
            tar.args(["--no-same-owner", "-xf"]).arg(&download).arg("-C").arg(&into),
            "unpack it",
            "install tar",
        )?;
    } else {
        let name = Path::new(&archive.cmd).file_name().ok_or_else(|| no_program(url.as_str()))?;
        fs::copy(&download, into.join(name)).map_err(failed)?;
    }
    fs::remove_file(&download).map_err(failed)?;
    executable_in(&into, &archive.cmd).ok_or_else(|| {
        Error::new(Code::LaunchFailed, format!("{url} has no program {:?}", archive.cmd))
    })
}

/// Makes the file at `path` executable, if it is in `dir` even with links followed.
fn executable_in(dir: &Path, path: &str) -> Option<PathBuf> {
    let (root, program) = (dir.canonicalize().ok()?, dir.join(path));
    program.canonicalize().ok().filter(|real| real.starts_with(root) && real.is_file())?;
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).ok()?;
    Some(program.components().collect())
}
