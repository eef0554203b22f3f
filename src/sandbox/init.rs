//! The first process in a sandbox, which nothing else inside can signal or read. It starts
//! `hostler node` for each link, and its own end is that of every process there.
//!
//! Its standard input is a socket to the process outside, and its standard output is the socket on
//! which the host connects.

use std::{
    io::{self, BufRead, Read},
    net::{Ipv4Addr, Shutdown, TcpListener},
    os::{
        fd::{AsFd, OwnedFd},
        unix::{
            net::{UnixListener, UnixStream},
            process::CommandExt,
        },
    },
    path::Path,
    process::{Command, ExitCode, Stdio},
    time::{Duration, Instant},
};

use super::{Inside, PROXY_PORT};
use crate::os::{
    self,
    pipe::{PollFd, PollFlags, poll},
};

/// How long the host may take to make the first link.
const FIRST_LINK: Duration = Duration::from_secs(30);

/// `serve_node` is `hostler node`, on this process's standard input and output.
pub fn main(serve_node: fn(&Path) -> ExitCode) -> ExitCode {
    os::spawn::set_own_name(c"hostler-init");
    os::spawn::close_inherited_descriptors();
    let run = || {
        let (inside, links) = start()?;
        if !inside.is_check {
            return serve_links(&inside, &links).map(|()| ExitCode::SUCCESS);
        }
        // A check could otherwise kill the node, or take its place and report what it likes.
        if !poll(&mut [PollFd::new(&links, PollFlags::IN)], Some(FIRST_LINK))? {
            return Ok(ExitCode::SUCCESS);
        }
        os::pipe::use_as_stdio(links.accept()?.0)?;
        drop(links);
        io::Result::Ok(serve_node(&inside.node))
    };
    run().unwrap_or_else(|error| {
        eprintln!("hostler: {error}");
        ExitCode::FAILURE
    })
}

/// A socket stays in the network namespace that it was made in. So the proxy, which is outside,
/// is handed sockets that listen in here.
fn start() -> io::Result<(Inside, UnixListener)> {
    os::spawn::seal()?;
    let links = UnixListener::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let inside: Inside = serde_json::from_str(&line)?;
    for port in [PROXY_PORT].into_iter().chain(inside.ports.iter().copied()) {
        os::pipe::send_descriptor(io::stdin(), TcpListener::bind((Ipv4Addr::LOCALHOST, port))?)?;
    }
    os::pipe::close_stdin().and_then(|()| os::pipe::close_stdout())?;
    Ok((inside, links))
}

/// Returns once no process is left, or no host has been linked for `orphan_after`.
fn serve_links(inside: &Inside, links: &UnixListener) -> io::Result<()> {
    let (mut exits, signal) = UnixStream::pair()?;
    signal_hook::low_level::pipe::register(signal_hook::consts::SIGCHLD, signal)?;
    // Watched here, since the node is in the agent's reach.
    let mut link: Option<(UnixStream, u32)> = None;
    let mut deadline = Instant::now() + FIRST_LINK;
    loop {
        let mut watched =
            vec![PollFd::new(links, PollFlags::IN), PollFd::new(&exits, PollFlags::IN)];
        watched.extend(link.iter().map(|link| PollFd::new(&link.0, PollFlags::empty())));
        let timeout = link.is_none().then(|| deadline.saturating_duration_since(Instant::now()));
        poll(&mut watched, timeout)?;
        let is_ready = |at: usize| watched.get(at).is_some_and(|it| !it.revents().is_empty());
        let (has_caller, has_exit, mut is_cut) = (is_ready(0), is_ready(1), is_ready(2));
        let mut is_empty = false;
        if has_exit && exits.read(&mut [0; 256])? > 0 {
            is_empty =
                os::spawn::reap(|pid, _| is_cut |= link.as_ref().is_some_and(|it| it.1 == pid));
        }
        if let Some((stream, _)) = link.take_if(|_| is_cut || has_caller) {
            stream.shutdown(Shutdown::Both).ok();
            deadline = Instant::now() + inside.orphan_after;
        }
        if has_caller {
            let stream = links.accept()?.0;
            link = Some((stream.try_clone()?, spawn_node(&inside.node, stream)?));
        } else if is_empty || (link.is_none() && deadline <= Instant::now()) {
            return Ok(());
        }
    }
}

fn spawn_node(dir: &Path, link: UnixStream) -> io::Result<u32> {
    let mut node = Command::new(os::spawn::own_program());
    node.arg0("hostler").arg("node").arg(dir).stderr(Stdio::null());
    node.stdin(OwnedFd::from(link.try_clone()?)).stdout(OwnedFd::from(link));
    node.spawn().map(|child| child.id())
}
