//! Compiles a network's C source, loads the result, and runs it in this process.
#![allow(unsafe_code, reason = "loads and calls generated code")]

use crate::scratch::Scratch;
use crate::{Compiler, MeasureError};
use foresee_codegen::{PortInfo, Ports};
use foresee_program::{Machine, Tensor};
use std::env::consts::DLL_EXTENSION;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

type Handle = *mut c_void;
type Release = unsafe extern "C" fn(Handle);
type Text = unsafe extern "C" fn(c_int) -> *const c_char;
type Run = unsafe extern "C" fn(Handle, *const *const c_void, *const *mut c_void) -> c_int;

/// What `run` returns for an index out of range, as in `c/api.h`.
const ERROR_INDEX: c_int = 7;

/// The file name of the shared library whose symbols start with `prefix`.
pub fn library_file(prefix: &str) -> String {
    format!("lib{prefix}.{DLL_EXTENSION}")
}

/// Compiles `PREFIX.c` in `folder`, which was written for `machine`, into the shared library beside it.
pub fn compile_library(
    compiler: &Compiler,
    folder: &Path,
    prefix: &str,
    machine: &Machine,
) -> Result<(), MeasureError> {
    machine.gpu.iter().try_for_each(|gpu| crate::gpu::write_image(compiler, folder, prefix, gpu))?;
    let source = format!("{prefix}.c");
    let library = library_file(prefix);
    let arguments = ["-shared", "-fPIC", &source, "-o", &library, "-lpthread", "-ldl", "-lm"];
    compiler.compile(folder, None, &arguments, Duration::from_secs(3600)).map_err(|error| compiler.broken(error))
}

/// Whether the library `code` in `folder` says that it has these `ports`. One that has no function for that says it in
/// its header.
fn has_ports(code: &libloading::Library, folder: &Path, prefix: &str, ports: &Ports) -> Result<bool, MeasureError> {
    // SAFETY: the function has this type in `c/api.h`, and gives a string literal.
    let stated = unsafe {
        let function = code.get::<unsafe extern "C" fn() -> *const c_char>(format!("{prefix}_ports").as_bytes());
        function.ok().map(|function| CStr::from_ptr(function()))
    };
    if let Some(stated) = stated {
        return Ok(serde_json::from_slice::<Ports>(stated.to_bytes()).is_ok_and(|stated| stated == *ports));
    }
    let path = folder.join(format!("{prefix}.h"));
    let header = std::fs::read_to_string(&path).map_err(MeasureError::io(format!("read {}", path.display())))?;
    Ok(header.contains(&ports.macros(prefix)))
}

/// What some runs gave.
struct Runs {
    outputs: Vec<Tensor>,
    timings: Vec<Duration>,
    /// The library's message, if an index was out of range.
    index_error: Option<String>,
}

/// A network's library with its weights and one context. Loading it runs its code, as any shared library's.
pub struct Library {
    path: PathBuf,
    ports: Ports,
    placement: i32,
    latest_time: Option<Duration>,
    weights: Handle,
    context: Handle,
    run: Run,
    text: Text,
    free_weights: Release,
    destroy_context: Release,
    _code: libloading::Library,
}

// SAFETY: a library's weights and context may be used from any thread, one at a time, which `&mut self` ensures.
unsafe impl Send for Library {}

impl Library {
    /// Loads the library in `folder`, and fails unless it has these `ports`. `placement` is the
    /// second argument of its `context_create`: threads, or a GPU's number.
    pub fn load(folder: &Path, prefix: &str, ports: &Ports, placement: i32) -> Result<Self, MeasureError> {
        let path = folder.join(library_file(prefix));
        let weights_path = folder.join(format!("{prefix}.weights"));
        let at = |path: &Path, detail: String| MeasureError::Library { path: path.into(), detail };
        // Loading a private copy works from a noexec folder, and never returns an older build from the same path.
        let scratch = Scratch::new()?;
        let copy = scratch.path().join(library_file(prefix));
        std::fs::copy(&path, &copy).map_err(|error| at(&path, error.to_string()))?;
        let weights_name =
            CString::new(weights_path.as_os_str().as_bytes()).map_err(|e| at(&weights_path, e.to_string()))?;
        // SAFETY: the library is one that `write_library` made, so these symbols have the types of `c/api.h`. The
        // function pointers live beside `_code`, which keeps them valid.
        unsafe {
            let code = libloading::Library::new(&copy).map_err(|error| at(&path, error.to_string()))?;
            if !has_ports(&code, folder, prefix, ports)? {
                let detail = "its inputs and outputs are not those that the manifest lists; run `foresee tune` again";
                return Err(at(&path, detail.into()));
            }
            macro_rules! symbol {
                ($name:literal) => {
                    *code.get(format!("{prefix}_{}", $name).as_bytes()).map_err(|error| at(&path, error.to_string()))?
                };
            }
            let load: unsafe extern "C" fn(*const c_char, *mut Handle) -> c_int = symbol!("weights_load");
            let create: unsafe extern "C" fn(Handle, c_int, *mut Handle) -> c_int = symbol!("context_create");
            let text: Text = symbol!("error_text");
            let run = symbol!("run");
            let free_weights = symbol!("weights_free");
            let destroy_context = symbol!("context_destroy");
            let weights = null_mut();
            let context = null_mut();
            let mut library = Self {
                path,
                ports: ports.clone(),
                placement,
                latest_time: None,
                weights,
                context,
                run,
                text,
                free_weights,
                destroy_context,
                _code: code,
            };
            let check = |code, path: &Path| {
                if code == 0 { Ok(()) } else { Err(at(path, CStr::from_ptr(text(code)).to_string_lossy().into())) }
            };
            check(load(weights_name.as_ptr(), &mut library.weights), &weights_path)?;
            check(create(library.weights, placement, &mut library.context), &library.path)?;
            Ok(library)
        }
    }

    /// Runs the network once.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, MeasureError> {
        let Runs { outputs, index_error, .. } = self.repeat(inputs, 1)?;
        index_error.map_or(Ok(outputs), |message| Err(MeasureError::OutOfRange(message)))
    }

    /// Runs the network once on made-up inputs, whose indices may be out of range. Kernels clamp those.
    pub fn run_clamping(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, MeasureError> {
        Ok(self.repeat(inputs, 1)?.outputs)
    }

    /// Runs the network `runs` times, whatever its indices, and returns the time of each.
    pub fn time(&mut self, inputs: &[Tensor], runs: usize) -> Result<Vec<Duration>, MeasureError> {
        Ok(self.repeat(inputs, runs)?.timings)
    }

    /// What it was loaded with: threads, or a GPU's number.
    pub fn placement(&self) -> i32 {
        self.placement
    }

    /// How long its last run took.
    pub fn latest_time(&self) -> Option<Duration> {
        self.latest_time
    }

    fn repeat(&mut self, inputs: &[Tensor], runs: usize) -> Result<Runs, MeasureError> {
        let failed = |detail: String| MeasureError::Library { path: self.path.clone(), detail };
        let given = inputs.iter().map(|input| (input.dtype(), input.elements()));
        if !given.eq(self.ports.inputs.iter().map(|port| (port.dtype, port.elements()))) {
            return Err(failed(format!("the inputs must be {:?}", self.ports.inputs)));
        }
        // Words, so that every element type is aligned; ones, so that the pages exist before the first timing.
        let mut memory: Vec<Vec<u64>> =
            self.ports.outputs.iter().map(|port| vec![u64::MAX; port.bytes().div_ceil(8)]).collect();
        let sources: Vec<*const c_void> = inputs.iter().map(|input| input.bytes().as_ptr().cast()).collect();
        let targets: Vec<*mut c_void> = memory.iter_mut().map(|output| output.as_mut_ptr().cast()).collect();
        // SAFETY: the function takes any code, and gives a string that lasts until the next run.
        let text = |code| unsafe { CStr::from_ptr((self.text)(code)) }.to_string_lossy().into_owned();
        let mut timings = Vec::with_capacity(runs);
        let mut index_error = None;
        for _ in 0..runs {
            let started = Instant::now();
            // SAFETY: every buffer has the size that the library states, and `&mut self` keeps the context to us.
            let code = unsafe { (self.run)(self.context, sources.as_ptr(), targets.as_ptr()) };
            timings.push(started.elapsed());
            match code {
                0 => {}
                ERROR_INDEX => index_error = Some(text(code)),
                _ => return Err(failed(text(code))),
            }
        }
        self.latest_time = timings.last().copied();
        let output = |(port, words): (&PortInfo, &Vec<u64>)| {
            Tensor::from_bytes(&port.shape, port.dtype, &bytemuck::cast_slice(words)[..port.bytes()])
        };
        Ok(Runs { outputs: self.ports.outputs.iter().zip(&memory).map(output).collect(), timings, index_error })
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: both functions accept null, and the context goes before the weights that it uses.
        unsafe {
            (self.destroy_context)(self.context);
            (self.free_weights)(self.weights);
        }
    }
}
