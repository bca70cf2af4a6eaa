//! Child processes that cannot outlive this one, even if it is killed.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A shell that runs a script once its input closes, which happens when this is dropped or this process dies.
/// It leads a process group of its own, so a terminal's Ctrl-C reaches neither it nor the group's members.
pub(crate) struct Janitor(Child);

impl Janitor {
    pub fn new(script: &str, argument: &OsStr) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(format!("read -r _; {script}")).arg("foresee-janitor").arg(argument);
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        // Waiting closes the input first. A failure leaves nothing else to try.
        let _ = self.0.wait();
    }
}

/// A child that is killed, with everything that it started, when this is dropped or this process dies.
pub(crate) struct Supervised {
    pub child: Child,
    janitor: Option<Janitor>,
}

impl Supervised {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let janitor = Janitor::new("kill -s KILL 0", OsStr::new(""))?;
        let child = command.process_group(janitor.0.id() as i32).spawn()?;
        Ok(Self { child, janitor: Some(janitor) })
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.janitor.take();
        let _ = self.child.wait();
    }
}
