//! The user's C compiler.

use crate::process::{ToolError, capture};
use crate::{MeasureError, Nvrtc};
use foresee_codegen::{COMPILER_FLAGS, GCC_FLAGS, isa_flags};
use foresee_dataset::Toolchain;
use foresee_program::Isa;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

/// The command in `CC`, or `cc`.
#[derive(Clone, Debug)]
pub struct Compiler {
    words: Vec<String>,
    /// Flags that not every compiler takes.
    extra_flags: Vec<&'static str>,
    toolchain: Toolchain,
    /// What compiles the CUDA in a library, if that has been found already.
    nvrtc: Option<Arc<Nvrtc>>,
}

impl Compiler {
    /// The compiler that `CC` names, or else the first of `cc`, `gcc` and `clang` that answers.
    pub fn find() -> Result<Self, MeasureError> {
        match std::env::var("CC").ok().filter(|command| !command.trim().is_empty()) {
            Some(command) => Self::new(&command),
            None => {
                Self::new("cc").or_else(|error| Self::new("gcc").or_else(|_| Self::new("clang")).map_err(|_| error))
            }
        }
    }

    /// A compiler for the processor that Rust calls `architecture`: the usual one, or else Debian's cross compiler.
    pub fn for_architecture(architecture: &str) -> Result<Self, MeasureError> {
        let usual = Self::find()?;
        let target = usual.run(&["-dumpmachine"], None, Duration::from_secs(30));
        let target = target.map_or(std::env::consts::ARCH.into(), |it| it.trim().replace("arm64", "aarch64"));
        if target.starts_with(architecture) {
            return Ok(usual);
        }
        let is_word = architecture.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let cross = is_word.then(|| Self::new(&format!("{architecture}-linux-gnu-gcc")).ok()).flatten();
        cross.ok_or_else(|| {
            usual.broken(format!("it builds for {target}, and a cross compiler for {architecture} is needed"))
        })
    }

    /// The compiler `command`: a program, or a program and flags separated by spaces.
    pub fn new(command: &str) -> Result<Self, MeasureError> {
        let whole = Path::new(command).is_file() || command.trim().is_empty();
        let mut words: Vec<String> =
            if whole { vec![command.into()] } else { command.split_whitespace().map(Into::into).collect() };
        // Compilers run in other folders, where a relative path would mean something else.
        if let (true, Ok(path)) = (words[0].contains('/'), std::path::absolute(&words[0])) {
            words[0] = path.to_string_lossy().into_owned();
        }
        let mut compiler = Self {
            words,
            extra_flags: Vec::new(),
            nvrtc: None,
            toolchain: Toolchain { compiler: String::new(), codegen: foresee_codegen::VERSION },
        };
        let version =
            compiler.run(&["--version"], None, Duration::from_secs(30)).map_err(|error| compiler.broken(error))?;
        compiler.toolchain.compiler = version.lines().next().unwrap_or(command).trim().to_owned();
        let extra: Vec<_> = GCC_FLAGS.split_whitespace().collect();
        let probe = [&extra[..], &["-Werror", "-E", "-x", "c", "/dev/null"]].concat();
        if compiler.run(&probe, None, Duration::from_secs(30)).is_ok() {
            compiler.extra_flags = extra;
        }
        Ok(compiler)
    }

    /// Has `nvrtc` compile the kernels of this compiler's libraries, which saves finding one for each.
    #[must_use]
    pub fn with_nvrtc(self, nvrtc: Arc<Nvrtc>) -> Self {
        Self { nvrtc: Some(nvrtc), ..self }
    }

    /// An NVRTC for `capability`: the one that came with this compiler, if that fits.
    pub(crate) fn nvrtc(&self, capability: u32) -> Result<Arc<Nvrtc>, MeasureError> {
        let known = self.nvrtc.clone().filter(|nvrtc| nvrtc.capability() == capability);
        known.map_or_else(|| Nvrtc::find(capability).map(Arc::new), Ok)
    }

    /// This compiler and the code generator.
    pub fn toolchain(&self) -> &Toolchain {
        &self.toolchain
    }

    pub(crate) fn broken(&self, cause: impl ToString) -> MeasureError {
        MeasureError::Compiler { command: self.words.join(" "), detail: cause.to_string() }
    }

    /// Compiles in `folder` with the usual flags.
    pub(crate) fn compile(
        &self,
        folder: &Path,
        isa: Option<Isa>,
        arguments: &[&str],
        limit: Duration,
    ) -> Result<(), ToolError> {
        let isa: Vec<String> = isa.into_iter().flat_map(isa_flags).collect();
        let flags = COMPILER_FLAGS
            .iter()
            .chain(&self.extra_flags)
            .copied()
            .chain(isa.iter().map(String::as_str))
            .chain(["-pipe"]);
        self.run(&flags.chain(arguments.iter().copied()).collect::<Vec<_>>(), Some(folder), limit).map(drop)
    }

    fn run(&self, arguments: &[&str], folder: Option<&Path>, limit: Duration) -> Result<String, ToolError> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).args(arguments);
        if let Some(folder) = folder {
            command.current_dir(folder).env("TMPDIR", ".");
        }
        capture(command, limit)
    }
}
