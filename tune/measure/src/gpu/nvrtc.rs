//! NVIDIA's run-time compiler, which needs neither a driver nor a GPU. `c/nvrtc.c` calls it.

use super::GpuDevice;
use crate::process::{ToolError, capture};
use crate::scratch::Scratch;
use crate::{Compiler, MeasureError};
use foresee_program::Api;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// The oldest first, since its cubins load under the most drivers.
const NAMES: [&str; 4] = ["libnvrtc.so.11.2", "libnvrtc.so.12", "libnvrtc.so.13", "libnvrtc.so"];
const LOADING_LIMIT: Duration = Duration::from_secs(60);
/// For all the kernels of a network.
const WHOLE_LIMIT: Duration = Duration::from_secs(3600);

/// An NVRTC that compiles for one compute capability. It displays as its name and version.
#[derive(Debug)]
pub struct Nvrtc {
    /// It holds the program.
    scratch: Scratch,
    library: PathBuf,
    version: [u32; 2],
    capability: u32,
}

impl std::fmt::Display for Nvrtc {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "NVRTC {}.{}", self.version[0], self.version[1])
    }
}

fn failed(detail: String) -> MeasureError {
    MeasureError::Gpu { api: Api::Cuda, detail }
}

/// The one that the user names, or else those on the loader's path and then the toolkit's.
fn libraries() -> Vec<PathBuf> {
    if let Some(named) = std::env::var_os("FORESEE_NVRTC") {
        return Vec::from_iter(std::path::absolute(named));
    }
    let toolkit = std::env::var_os("CUDA_HOME").map_or("/usr/local/cuda".into(), PathBuf::from);
    let in_toolkit = NAMES.map(|name| toolkit.join("lib64").join(name)).into_iter().filter(|path| path.exists());
    NAMES.map(PathBuf::from).into_iter().chain(in_toolkit).collect()
}

fn command(scratch: &Scratch, library: &Path) -> Command {
    let mut command = Command::new(scratch.path().join("foresee-nvrtc"));
    command.arg(library);
    // It loads a second library, which lies beside it, by name.
    if let Some(folder) = library.parent().filter(|_| library.is_absolute()) {
        let mut path = folder.as_os_str().to_owned();
        path.extend(std::env::var_os("LD_LIBRARY_PATH").into_iter().flat_map(|rest| [":".into(), rest]));
        command.env("LD_LIBRARY_PATH", path);
    }
    command
}

impl Nvrtc {
    /// The first that can compile for a compute capability such as 75. Each call compiles the program that calls it.
    pub fn find(capability: u32) -> Result<Self, MeasureError> {
        let scratch = Scratch::new()?;
        let compiler = Compiler::for_architecture(std::env::consts::ARCH)?;
        crate::kernel_compiler::write(scratch.path(), "nvrtc.c", include_str!("../../c/nvrtc.c"))?;
        let built = compiler.compile(scratch.path(), None, &["nvrtc.c", "-o", "foresee-nvrtc", "-ldl"], LOADING_LIMIT);
        built.map_err(|error| compiler.broken(error))?;
        let mut unfit = None;
        let mut missing = String::new();
        for library in libraries() {
            let said =
                capture(command(&scratch, &library), LOADING_LIMIT).inspect_err(|cause| missing = cause.to_string());
            let numbers: Vec<u32> = said.iter().flat_map(|said| said.split(' ')).flat_map(str::parse).collect();
            let [major, minor, ref known @ ..] = numbers[..] else { continue };
            if known.contains(&capability) {
                return Ok(Self { scratch, library, version: [major, minor], capability });
            }
            let other = if known.iter().all(|&known| known > capability) { "an older" } else { "a newer" };
            unfit = Some(format!(
                "NVRTC {major}.{minor} cannot compile for this GPU, whose compute capability is {}.{}; install {other} one",
                capability / 10,
                capability % 10
            ));
        }
        let advice = "set FORESEE_NVRTC to the libnvrtc.so of a CUDA toolkit, or of PyPI's nvidia-cuda-nvrtc";
        Err(failed(unfit.unwrap_or(format!("NVRTC is missing: {missing}; {advice}"))))
    }

    /// The first that can compile for `device`, whose driver must be able to load what it makes.
    pub fn for_device(device: &GpuDevice) -> Result<Self, MeasureError> {
        let nvrtc = Self::find(device.machine.gpu.as_ref().map_or(0, |gpu| gpu.capability))?;
        match device.driver.split('.').next().and_then(|major| major.parse::<u32>().ok()) {
            Some(major) if major < nvrtc.version[0] => Err(failed(format!(
                "the driver is for CUDA {}, and cannot load what {nvrtc} makes; update it, or install NVRTC {major}",
                device.driver
            ))),
            _ => Ok(nvrtc),
        }
    }

    /// The compute capability that it compiles for.
    pub(crate) fn capability(&self) -> u32 {
        self.capability
    }

    /// Makes the file `cubin` from the file `source`.
    pub(super) fn compile_file(&self, source: &Path, cubin: &Path, limit: Duration) -> Result<(), ToolError> {
        let mut command = command(&self.scratch, &self.library);
        command.arg(self.capability.to_string()).args([source, cubin]);
        capture(command, limit).map(drop)
    }

    /// The cubin of `source`.
    pub fn compile(&self, source: &str) -> Result<Vec<u8>, ToolError> {
        let folder = tempfile::tempdir_in(self.scratch.path())?;
        let [text, cubin] = ["kernels.cu", "kernels.cubin"].map(|name| folder.path().join(name));
        std::fs::write(&text, source)?;
        self.compile_file(&text, &cubin, WHOLE_LIMIT)?;
        Ok(std::fs::read(cubin)?)
    }
}
