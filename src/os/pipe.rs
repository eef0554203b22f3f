//! Pipes and sockets, for code that has no runtime or cannot wait for it.

use std::{io, os::fd::AsFd, path::Path, time::Duration};

pub use rustix::event::{PollFd, PollFlags};
use rustix::{event::Timespec, io::Errno};
use tokio::net::UnixStream;

/// Waits until one is ready, a signal comes or the time is up. Returns whether one is ready.
pub fn poll(watched: &mut [PollFd<'_>], timeout: Option<Duration>) -> io::Result<bool> {
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    match rustix::event::poll(watched, timeout.as_ref()) {
        Err(Errno::INTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}

pub fn set_nonblocking(pipe: impl AsFd) -> io::Result<()> {
    Ok(rustix::io::ioctl_fionbio(pipe, true)?)
}

/// Everything that a nonblocking pipe holds now. No bytes mean its end.
#[cfg(feature = "cli")]
pub fn read_now(pipe: impl AsFd) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; rustix::io::ioctl_fionread(&pipe)? as usize + 1];
    let length = rustix::io::read(pipe, &mut bytes)?;
    bytes.truncate(length);
    Ok(bytes)
}

/// Connects to the socket `name` in `dir`, though a socket's path has room for only 100 bytes.
pub async fn connect_in(dir: &Path, name: &str) -> io::Result<UnixStream> {
    let (_held, shortcut) = super::system::shortcut(dir)?;
    UnixStream::connect(shortcut.join(name)).await
}

/// A short path to `dir`, for a socket there. It works for as long as the first value lives.
pub fn shortcut(dir: &Path) -> io::Result<(impl std::any::Any + use<>, std::path::PathBuf)> {
    super::system::shortcut(dir)
}

pub fn close_stdin() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?)
}

#[cfg(feature = "cli")]
pub fn close_stdout() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stdout(std::fs::File::options().write(true).open("/dev/null")?)?)
}

#[cfg(all(feature = "cli", target_os = "linux"))]
pub use self::passing::{let_inherit, receive_descriptor, send_descriptor, use_as_stdio};

/// Handing descriptors to other processes.
#[cfg(all(feature = "cli", target_os = "linux"))]
mod passing {
    use std::{
        io::{self, IoSlice, IoSliceMut},
        mem::MaybeUninit,
        os::fd::{AsFd, OwnedFd},
    };

    use rustix::net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
    };

    const SPACE: usize = rustix::cmsg_space!(ScmRights(1));

    /// Every child that is started from now on has it, so this is for a process with one thread.
    pub fn let_inherit(descriptor: impl AsFd) -> io::Result<()> {
        Ok(rustix::io::fcntl_setfd(descriptor, rustix::io::FdFlags::empty())?)
    }

    pub fn use_as_stdio(socket: impl AsFd) -> io::Result<()> {
        rustix::stdio::dup2_stdin(&socket)?;
        Ok(rustix::stdio::dup2_stdout(&socket)?)
    }

    pub fn send_descriptor(socket: impl AsFd, descriptor: impl AsFd) -> io::Result<()> {
        let (mut space, sent) = ([MaybeUninit::uninit(); SPACE], [descriptor.as_fd()]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&sent));
        Ok(sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty()).map(drop)?)
    }

    pub fn receive_descriptor(socket: impl AsFd) -> io::Result<OwnedFd> {
        let mut space = [MaybeUninit::uninit(); SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
        let received = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        received.ok_or(io::ErrorKind::UnexpectedEof.into())
    }
}
