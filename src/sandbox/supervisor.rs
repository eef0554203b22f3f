//! The process outside a sandbox. It starts bubblewrap, serves the proxy, and ends with the
//! sandbox, which also ends with it. It needs no daemon, so a turn keeps its network through a
//! restart.

use std::{
    fs::{self, File},
    io::{self, BufRead, Read, Seek, Write},
    net::TcpListener,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::net::{UnixListener, UnixStream},
    },
    path::Path,
    process::{Child, Command, ExitCode, Stdio},
};

use serde::Deserialize;

use super::{
    INIT_VERB, LINK, Order, RUNNING, Running, bubblewrap, mounts::PROGRAM_DIR, proxy::Proxy,
};
use crate::{
    model::{Error, Result},
    os::{self, process::ProcessId, seccomp},
};

struct Started {
    bwrap: Child,
    /// The proxy's, and then one for each forwarded port.
    listeners: Vec<TcpListener>,
    order: Order,
    _lock: File,
}

/// Serves the sandbox whose directory is `dir`.
pub fn main(dir: &Path) -> ExitCode {
    os::spawn::set_own_name(c"hostler-proxy");
    os::spawn::close_inherited_descriptors();
    let started = start(dir);
    let answer = serde_json::to_vec(&started.as_ref().map(drop)).unwrap_or_default();
    let serve = || {
        io::stdout().write_all(&answer).and_then(|()| io::stdout().flush())?;
        os::pipe::close_stdout()?;
        let Started { mut bwrap, listeners, order, _lock } = started.map_err(io::Error::other)?;
        let sandbox = ProcessId::of(bwrap.id()).ok_or(io::ErrorKind::NotFound)?;
        os::spawn::allow_descriptors(4096);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let served = runtime.block_on(async {
            tokio::select! {
                failed = Proxy::new(order.workspace, order.asks_in).serve(listeners) => failed,
                () = sandbox.exit() => bwrap.wait().map(drop),
            }
        });
        // A thread may still be resolving a name.
        runtime.shutdown_background();
        served
    };
    serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn start(dir: &Path) -> Result<Started> {
    let failed = |error| Error::io(format_args!("start the sandbox in {}", dir.display()), error);
    let prepare = || {
        let mut line = String::new();
        io::stdin().lock().read_line(&mut line)?;
        // The path of a socket is short, so it has to be relative.
        std::env::set_current_dir(dir)?;
        let lock = File::create("lock")?;
        lock.lock()?;
        Ok((serde_json::from_str::<Order>(&line)?, lock))
    };
    let (order, _lock) = prepare().map_err(failed)?;
    // This fails unless we are root, and only root could change the device files.
    os::spawn::protect_devices().ok();
    let (mut bwrap, control, info) = spawn(&order).map_err(failed)?;
    match greet(&order, control, info) {
        Ok(listeners) => Ok(Started { bwrap, listeners, order, _lock }),
        Err(error) => {
            let output = bwrap.kill().and_then(|()| bwrap.wait_with_output()).map_err(failed)?;
            Err(match output.stderr.is_empty() {
                true => failed(error),
                false => bubblewrap::failure(&String::from_utf8_lossy(&output.stderr)),
            })
        }
    }
}

/// Also returns the socket to the first process inside, and what bubblewrap says of that process.
fn spawn(order: &Order) -> io::Result<(Child, UnixStream, io::PipeReader)> {
    let unknown = || io::Error::other("Hostler has no system call filter for this processor");
    let mut filter = tempfile::tempfile_in(".")?;
    filter.write_all(&seccomp::filter().ok_or_else(unknown)?).and_then(|()| filter.rewind())?;
    let ((info, info_end), (control, control_end)) = (io::pipe()?, UnixStream::pair()?);
    os::pipe::let_inherit(&filter).and_then(|()| os::pipe::let_inherit(&info_end))?;
    os::disk::remove_tree(LINK.as_ref())?;
    let bwrap = Command::new(&order.bwrap)
        .args(bubblewrap::ISOLATION)
        .args(["--seccomp", &filter.as_raw_fd().to_string()])
        .args(["--info-fd", &info_end.as_raw_fd().to_string()])
        .args(&order.arguments)
        .args(["--as-pid-1", "--chdir", "/", "--", &format!("{PROGRAM_DIR}/hostler"), INIT_VERB])
        .env_clear()
        .envs(&order.env.0)
        .stdin(OwnedFd::from(control_end))
        .stdout(OwnedFd::from(UnixListener::bind(LINK)?))
        .stderr(Stdio::piped())
        .spawn()?;
    Ok((bwrap, control, info))
}

/// Puts the sandbox on record, and only then lets it go on.
fn greet(order: &Order, mut control: UnixStream, info: impl Read) -> io::Result<Vec<TcpListener>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Info {
        child_pid: u32,
    }
    let info = Info::deserialize(&mut serde_json::Deserializer::from_reader(info))?;
    let [proxy, init] = [std::process::id(), info.child_pid].map(ProcessId::of);
    let (proxy, init) = proxy.zip(init).ok_or(io::ErrorKind::NotFound)?;
    let (boot, made_with) = (os::boot_id().to_owned(), order.made_with.clone());
    fs::write(RUNNING, serde_json::to_vec(&Running { boot, proxy, init, made_with })?)?;
    writeln!(control, "{}", serde_json::to_string(&order.inside)?)?;
    let listener = |_| os::pipe::receive_descriptor(&control).map(TcpListener::from);
    (0..=order.inside.ports.len()).map(listener).collect()
}
