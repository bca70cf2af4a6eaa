//! Running a library's checker for another processor under QEMU.

use crate::process::{ToolError, capture};
use crate::{Compiler, Scratch};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

/// An emulator runs vector code about a hundred times slower.
const LIMIT: Duration = Duration::from_secs(300);

const SIGSEGV: i32 = 11;

/// What a checker found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Emulated {
    /// The answers agree.
    Right,
    /// They differ, as this says.
    Wrong(String),
    /// It could not be run, for this reason.
    NotRun(String),
}

/// Compiles a checker from its `sources` in `folder`, and runs it there on an emulator of `architecture`.
pub fn emulate(compiler: &Compiler, architecture: &str, folder: &Path, sources: &[String]) -> Emulated {
    let scratch = match Scratch::new() {
        Ok(scratch) => scratch,
        Err(error) => return Emulated::NotRun(error.to_string()),
    };
    let program = scratch.path().join("check").display().to_string();
    let flags = ["-static", "-o", &program, "-lpthread", "-lm"];
    if let Err(error) =
        compiler.compile(folder, None, &Vec::from_iter(sources.iter().map(String::as_str).chain(flags)), LIMIT)
    {
        return Emulated::NotRun(format!("no static program can be linked: {error}"));
    }
    let emulator = format!("qemu-{architecture}");
    let mut command = Command::new(&emulator);
    command.args(["-cpu", "max", &program]).current_dir(folder);
    match capture(command, LIMIT) {
        Ok(_) => Emulated::Right,
        Err(ToolError::Failed { status, printed }) if status.code() == Some(1) && printed.contains("WRONG") => {
            Emulated::Wrong(printed)
        }
        // An illegal instruction may be one that the emulator lacks.
        Err(ToolError::Failed { status, .. }) if matches!(status.signal(), Some(SIGSEGV)) => {
            Emulated::Wrong(status.to_string())
        }
        Err(error) => Emulated::NotRun(format!("{emulator}: {error}")),
    }
}
