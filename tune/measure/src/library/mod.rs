//! Compiles a network's C source, loads the result, and runs it in this process.
#![allow(unsafe_code, reason = "loads and calls generated code")]

mod decoding;

use crate::scratch::Scratch;
use crate::{Compiler, MeasureError};
use foresee_codegen::{PortInfo, Ports};
use foresee_program::{DType, Data, Machine, Tensor, View};
use std::env::consts::DLL_EXTENSION;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

pub use decoding::Caches;

type Handle = *mut c_void;
type Release = unsafe extern "C" fn(Handle);
type Text = unsafe extern "C" fn(c_int) -> *const c_char;
type Run = unsafe extern "C" fn(Handle, *const *const c_void, *const *mut c_void) -> c_int;
type SetSizes = unsafe extern "C" fn(Handle, *const i64) -> c_int;
type SetRoom = unsafe extern "C" fn(Handle, i64) -> c_int;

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
    link_library(compiler, folder, prefix, &[format!("{prefix}.c")])
}

/// Compiles the `sources` in `folder` into the shared library `prefix`.
pub fn link_library(compiler: &Compiler, folder: &Path, prefix: &str, sources: &[String]) -> Result<(), MeasureError> {
    let library = library_file(prefix);
    let flags = ["-shared", "-fPIC", "-o", &library, "-lpthread", "-ldl", "-lm"];
    let arguments = Vec::from_iter(sources.iter().map(String::as_str).chain(flags));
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

/// A tensor for `port`, and where the library is to write it. Zeros cost nothing until they are written.
fn output_for(port: &PortInfo) -> (Tensor, *mut c_void) {
    fn zeros<T: Clone + Default>(elements: usize, data: fn(Vec<T>) -> Data) -> (Data, *mut c_void) {
        let mut values = vec![T::default(); elements];
        let start = values.as_mut_ptr().cast();
        (data(values), start)
    }
    let elements = port.elements();
    let (data, start) = match port.dtype {
        DType::F32 => zeros(elements, Data::F32),
        DType::F64 => zeros(elements, Data::F64),
        DType::F16 => zeros(elements, Data::F16),
        DType::BF16 => zeros(elements, Data::BF16),
        DType::I64 => zeros(elements, Data::I64),
        DType::I32 => zeros(elements, Data::I32),
        DType::U8 => zeros(elements, Data::U8),
        DType::Bool => zeros(elements, Data::Bool),
    };
    (Tensor { shape: port.shape.clone(), data }, start)
}

fn start_of(input: &View<'_>) -> *const c_void {
    input.bytes.as_ptr().cast()
}

fn views(tensors: &[Tensor]) -> Vec<View<'_>> {
    tensors.iter().map(View::from).collect()
}

/// Whether `bytes` have the length and the alignment of `port`.
fn holds(bytes: &[u8], port: &PortInfo) -> bool {
    bytes.len() == port.bytes() && (bytes.is_empty() || bytes.as_ptr().addr().is_multiple_of(port.dtype.bytes()))
}

/// What some runs gave.
struct Runs {
    outputs: Vec<Tensor>,
    timings: Vec<Duration>,
    /// The library's message, if an index was out of range.
    index_error: Option<String>,
}

impl Runs {
    fn checked(self) -> Result<Vec<Tensor>, MeasureError> {
        self.index_error.map_or(Ok(self.outputs), |message| Err(MeasureError::OutOfRange(message)))
    }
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
    /// Only a library with ranges has these.
    sizing: Option<(SetSizes, SetRoom)>,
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
        Self::load_with(folder, prefix, ports, placement, None)
    }

    /// As [`load`](Self::load), with the content of a weights file in place of the folder's own.
    pub fn load_with(
        folder: &Path,
        prefix: &str,
        ports: &Ports,
        placement: i32,
        packed: Option<&[u8]>,
    ) -> Result<Self, MeasureError> {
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
            let copy: Option<unsafe extern "C" fn(*const u8, usize, *mut Handle) -> c_int> = match packed {
                Some(_) => Some(symbol!("weights_from_memory")),
                None => None,
            };
            let create: unsafe extern "C" fn(Handle, c_int, *mut Handle) -> c_int = symbol!("context_create");
            let text: Text = symbol!("error_text");
            let run = symbol!("run");
            let sizing = match ports.ranges {
                Some(_) => Some((symbol!("set_sizes"), symbol!("set_cache_room"))),
                None => None,
            };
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
                sizing,
                text,
                free_weights,
                destroy_context,
                _code: code,
            };
            let check = |code, path: &Path| {
                if code == 0 { Ok(()) } else { Err(at(path, CStr::from_ptr(text(code)).to_string_lossy().into())) }
            };
            match copy.zip(packed) {
                Some((copy, packed)) => {
                    check(copy(packed.as_ptr(), packed.len(), &mut library.weights), &library.path)?
                }
                None => check(load(weights_name.as_ptr(), &mut library.weights), &weights_path)?,
            }
            check(create(library.weights, placement, &mut library.context), &library.path)?;
            Ok(library)
        }
    }

    /// Runs the network once.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, MeasureError> {
        self.run_on(&views(inputs))
    }

    /// Runs it on inputs where they lie.
    pub fn run_on(&mut self, inputs: &[View<'_>]) -> Result<Vec<Tensor>, MeasureError> {
        self.repeat(inputs, 1)?.checked()
    }

    /// Runs it into the caller's memory.
    pub fn run_into(&mut self, inputs: &[View<'_>], outputs: &mut [&mut [u8]]) -> Result<(), MeasureError> {
        let ports = self.admit(inputs)?.outputs;
        if outputs.len() != ports.len() || !outputs.iter().zip(&ports).all(|(bytes, port)| holds(bytes, port)) {
            return Err(self.failed(format!("the outputs must be {ports:?}")));
        }
        let sources = Vec::from_iter(inputs.iter().map(start_of));
        let targets = Vec::from_iter(outputs.iter_mut().map(|output| output.as_mut_ptr().cast()));
        // SAFETY: every buffer has the size that the library states.
        unsafe { self.call(&sources, &targets, 1) }?.checked().map(drop)
    }

    /// Runs the network once on made-up inputs, whose indices may be out of range. Kernels clamp those.
    pub fn run_clamping(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, MeasureError> {
        Ok(self.repeat(&views(inputs), 1)?.outputs)
    }

    /// Runs the network `runs` times, whatever its indices, and returns the time of each.
    pub fn time(&mut self, inputs: &[Tensor], runs: usize) -> Result<Vec<Duration>, MeasureError> {
        Ok(self.repeat(&views(inputs), runs)?.timings)
    }

    /// What it was loaded with: threads, or a GPU's number.
    pub fn placement(&self) -> i32 {
        self.placement
    }

    /// How long its last run took.
    pub fn latest_time(&self) -> Option<Duration> {
        self.latest_time
    }

    fn failed(&self, detail: String) -> MeasureError {
        MeasureError::Library { path: self.path.clone(), detail }
    }

    fn error_text(&self, code: c_int) -> String {
        // SAFETY: the function takes any code, and gives a string that lasts until the next run.
        unsafe { CStr::from_ptr((self.text)(code)) }.to_string_lossy().into_owned()
    }

    /// Gives the dimensions these `values`, and the caches this `room`. It gives the ports at those sizes.
    fn resize(&mut self, values: &[i64], room: i64) -> Result<Ports, MeasureError> {
        let ports = self.ports.at(values)?;
        let Some((set_sizes, set_room)) = self.sizing else { return Ok(ports) };
        assert!(self.ports.ranges.iter().all(|signature| signature.allows(values)), "`at` refuses other values");
        // SAFETY: there is a value for each dimension, and `&mut self` keeps the context to us.
        let codes = unsafe { [set_room(self.context, room), set_sizes(self.context, values.as_ptr())] };
        codes.into_iter().find(|&code| code != 0).map_or(Ok(ports), |code| Err(self.failed(self.error_text(code))))
    }

    /// Sets the sizes of `inputs`, and gives the ports at those.
    fn admit(&mut self, inputs: &[View<'_>]) -> Result<Ports, MeasureError> {
        let values = self.ports.values_of(&Vec::from_iter(inputs.iter().map(|input| Some(input.shape))));
        let ports = self.resize(&values, 0)?;
        self.check(inputs, &Vec::from_iter(&ports.inputs)).map(|()| ports)
    }

    fn repeat(&mut self, inputs: &[View<'_>], runs: usize) -> Result<Runs, MeasureError> {
        let ports = self.admit(inputs)?;
        let sources = Vec::from_iter(inputs.iter().map(start_of));
        let (outputs, targets): (Vec<_>, Vec<_>) = ports.outputs.iter().map(output_for).unzip();
        // SAFETY: every buffer has the size that the library states.
        Ok(Runs { outputs, ..unsafe { self.call(&sources, &targets, runs) }? })
    }

    fn check(&self, inputs: &[View<'_>], ports: &[&PortInfo]) -> Result<(), MeasureError> {
        let fits = |(input, port): (&View<'_>, &&PortInfo)| input.dtype == port.dtype && holds(input.bytes, port);
        let all_fit = inputs.len() == ports.len() && inputs.iter().zip(ports).all(fits);
        if all_fit { Ok(()) } else { Err(self.failed(format!("the inputs must be {ports:?}"))) }
    }

    /// # Safety
    /// There must be a pointer for each port, to as much memory as that needs at the sizes that were set.
    unsafe fn call(
        &mut self,
        sources: &[*const c_void],
        targets: &[*mut c_void],
        runs: usize,
    ) -> Result<Runs, MeasureError> {
        let mut timings = Vec::with_capacity(runs);
        let mut index_error = None;
        for _ in 0..runs {
            let started = Instant::now();
            // SAFETY: the caller vouches for the buffers, and `&mut self` keeps the context to us.
            let code = unsafe { (self.run)(self.context, sources.as_ptr(), targets.as_ptr()) };
            timings.push(started.elapsed());
            match code {
                0 => {}
                ERROR_INDEX => index_error = Some(self.error_text(code)),
                _ => return Err(self.failed(self.error_text(code))),
            }
        }
        self.latest_time = timings.last().copied();
        Ok(Runs { outputs: Vec::new(), timings, index_error })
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
