//! Child processes that cannot outlive this one, even if it is killed.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

/// How much of what a failing compiler prints is kept.
const MAX_MESSAGE_CHARACTERS: usize = 1500;

/// Why a compiler, or another program that was run to its end, gave no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ToolError {
    /// It ended with a failure.
    #[error("{printed} ({status})")]
    Failed {
        /// The start of what it printed.
        printed: String,
        /// How it ended.
        status: ExitStatus,
    },
    /// It was silent for this long, and was killed.
    #[error("no result after {0:?}")]
    TimedOut(Duration),
    /// It compiles through a GPU's driver, and was given no GPU.
    #[error("there is no device")]
    NoDevice,
    /// It could not be started, or its files could not be written or read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A shell that runs a script once its input closes, which happens when this is dropped or this process dies.
/// It leads a process group of its own, so a terminal's Ctrl-C reaches neither it nor the group's members.
#[derive(Debug)]
pub(crate) struct CleanupShell(Child);

impl CleanupShell {
    pub fn new(script: &str, argument: &OsStr) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(format!("read -r _; {script}")).arg("foresee-cleanup").arg(argument);
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }
}

impl Drop for CleanupShell {
    fn drop(&mut self) {
        // Waiting closes the input first. A failure leaves nothing else to try.
        let _ = self.0.wait();
    }
}

/// A child that is killed, with everything that it started, when this is dropped or this process dies.
pub(crate) struct Supervised {
    pub child: Child,
    cleanup: Option<CleanupShell>,
}

impl Supervised {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let cleanup = CleanupShell::new("kill -s KILL 0", OsStr::new(""))?;
        let child = command.process_group(cleanup.0.id() as i32).spawn()?;
        Ok(Self { child, cleanup: Some(cleanup) })
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.cleanup.take();
        let _ = self.child.wait();
    }
}

fn shorten(message: &str) -> String {
    message.trim().chars().take(MAX_MESSAGE_CHARACTERS).collect()
}

/// Runs `command` to its end, and gives what it printed on both outputs.
pub(crate) fn capture(mut command: Command, limit: Duration) -> Result<String, ToolError> {
    let attempt = || {
        // A socket, unlike a pipe, can be read with a deadline.
        let (mut ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(limit))?;
        command.stdin(Stdio::null()).stdout(OwnedFd::from(theirs.try_clone()?)).stderr(OwnedFd::from(theirs));
        let mut process = Supervised::spawn(command)?;
        let mut printed = Vec::new();
        ours.read_to_end(&mut printed)?;
        Ok::<_, io::Error>((process.child.wait()?, String::from_utf8_lossy(&printed).into_owned()))
    };
    match attempt() {
        Ok((status, printed)) if status.success() => Ok(printed),
        Ok((status, printed)) => Err(ToolError::Failed { printed: shorten(&printed), status }),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
            Err(ToolError::TimedOut(limit))
        }
        Err(error) => Err(error.into()),
    }
}
