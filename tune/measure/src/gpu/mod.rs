//! What measuring on GPUs adds: finding the devices, and compiling for them.
//!
//! Every call of a driver is in the C that a tuned library has too, and is made in a child process. So is every
//! call of NVRTC.

mod devices;
mod nvrtc;

use crate::process::{ToolError, capture};
use crate::{Compiler, MeasureError};
use foresee_codegen::{gpu_prelude, gpu_runtime_source};
use foresee_program::{Api, Gpu};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

pub use devices::{GpuDevice, find_gpus};
pub use nvrtc::Nvrtc;

/// Blocks for each unit, when the peak rate is timed.
const SUPPORT_BLOCKS: u32 = 8;
const SUPPORT_THREADS: u32 = 128;

/// About half a millisecond's worth.
fn support_steps(gpu: &Gpu) -> u32 {
    if gpu.on_host { 256 } else { 8192 }
}

/// The float operations of one run of the kernel that shows the peak rate.
pub(crate) fn support_flops(gpu: &Gpu) -> f64 {
    [16, support_steps(gpu), SUPPORT_THREADS, SUPPORT_BLOCKS, gpu.units].into_iter().map(f64::from).product()
}

pub(crate) fn support_source(gpu: &Gpu) -> String {
    let sizes = format!("#define SUPPORT_THREADS {SUPPORT_THREADS}\n#define SUPPORT_STEPS {}\n", support_steps(gpu));
    gpu_prelude(gpu.api) + &sizes + include_str!("../../c/gpu_support.h")
}

pub(crate) fn worker_source(api: Api) -> String {
    let sizes = format!("#define SUPPORT_THREADS {SUPPORT_THREADS}\n#define SUPPORT_BLOCKS {SUPPORT_BLOCKS}\n");
    gpu_runtime_source(api) + &sizes + include_str!("../../c/gpu_worker.c")
}

/// Runs the worker in `folder` for one command, and gives what it printed.
fn run_worker_once(folder: &Path, arguments: &[&str], limit: Duration) -> Result<String, ToolError> {
    let mut command = crate::worker::command(folder);
    command.args(arguments);
    let mut result = capture(command, limit);
    // The worker marks its own message, which follows whatever the driver has printed.
    if let Err(ToolError::Failed { printed, .. }) = &mut result
        && let Some((_, cause)) = printed.rsplit_once("! ")
    {
        *printed = cause.to_owned();
    }
    result
}

/// PoCL keeps every kernel that it has ever compiled in the user's home, unless it is told of another place.
pub(crate) fn confine_cache(command: &mut Command, folder: &Path) {
    if std::env::var_os("POCL_CACHE_DIR").is_none() {
        command.env("POCL_CACHE_DIR", folder.join("cache"));
    }
}

/// What turns a GPU's source into a module.
pub(crate) enum ModuleCompiler {
    Nvrtc(Arc<Nvrtc>),
    /// The driver of the first of these devices that answers.
    Driver(Vec<usize>),
}

impl ModuleCompiler {
    /// For `devices`, which are all like `gpu`. It comes with its name and version.
    pub fn new(gpu: &Gpu, devices: &[GpuDevice]) -> Result<(Self, String), MeasureError> {
        if gpu.api == Api::Cuda {
            let nvrtc = devices.first().map_or_else(|| Nvrtc::find(gpu.capability), Nvrtc::for_device)?;
            let name = nvrtc.to_string();
            return Ok((Self::Nvrtc(Arc::new(nvrtc)), name));
        }
        let name = format!("OpenCL driver {}", devices.first().map_or("", |device| &device.driver));
        Ok((Self::Driver(devices.iter().map(|device| device.number).collect()), name))
    }

    /// Makes the file `image` in `folder` from the file `source` there.
    pub fn compile(&self, folder: &Path, source: &str, image: &str, limit: Duration) -> Result<(), ToolError> {
        match self {
            Self::Nvrtc(nvrtc) => nvrtc.compile_file(&folder.join(source), &folder.join(image), limit),
            Self::Driver(devices) => {
                let mut refusal = ToolError::NoDevice;
                for device in devices {
                    match run_worker_once(folder, &["build", &device.to_string(), source, image], limit) {
                        Ok(_) => return Ok(()),
                        Err(error) => refusal = error,
                    }
                }
                Err(refusal)
            }
        }
    }
}

/// Writes the header that holds a library's kernels: a cubin, or OpenCL C, which each driver compiles for itself.
pub(crate) fn write_image(compiler: &Compiler, folder: &Path, prefix: &str, gpu: &Gpu) -> Result<(), MeasureError> {
    let [source, header] = foresee_codegen::gpu_files(prefix, gpu.api).map(|name| folder.join(name));
    let text = std::fs::read_to_string(&source).map_err(MeasureError::io(format!("read {}", source.display())))?;
    let image = match gpu.api {
        Api::Cuda => {
            compiler.nvrtc(gpu.capability)?.compile(&text).map_err(|error| MeasureError::gpu(gpu.api, error))?
        }
        _ => text.into_bytes(),
    };
    let line = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte},")).collect::<String>() + "\n";
    let lines: String = image.chunks(32).map(line).collect();
    let text = format!("static const unsigned char fs_image[] __attribute__((aligned(16))) = {{\n{lines}0}};\n");
    std::fs::write(&header, text).map_err(MeasureError::io(format!("write {}", header.display())))
}

/// Builds the worker program for `api` in `folder`.
pub(crate) fn build_worker(compiler: &Compiler, folder: &Path, api: Api) -> Result<(), MeasureError> {
    crate::kernel_compiler::build_worker(compiler, folder, None, &worker_source(api))
}
