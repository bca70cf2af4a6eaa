//! Calls into ONNX Runtime: its statuses, its tensors, and sessions of its own provider.
//!
//! Every `unsafe fn` here and in `graph` needs pointers that ONNX Runtime gave, and that are still valid.

use crate::Outcome;
use ort_sys::{
    OrtAllocatorType, OrtApi, OrtEnv, OrtLoggingLevel, OrtMemType, OrtSession, OrtStatusPtr, OrtTensorTypeAndShapeInfo,
    OrtValue,
};
use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

/// The table of functions and the release of the ONNX Runtime that loaded this library.
pub static RUNTIME: OnceLock<(&'static OrtApi, String)> = OnceLock::new();

pub fn api() -> &'static OrtApi {
    RUNTIME.get().expect("ONNX Runtime creates the factory first").0
}

pub unsafe fn text(start: *const c_char) -> String {
    if start.is_null() { String::new() } else { CStr::from_ptr(start).to_string_lossy().into_owned() }
}

pub unsafe fn checked(status: OrtStatusPtr) -> Outcome<()> {
    if status.0.is_null() {
        return Ok(());
    }
    let message = text((api().GetErrorMessage)(status.0));
    (api().ReleaseStatus)(status.0);
    Err(message.into())
}

/// Calls a function that gives a status.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => { $crate::ort::checked(($crate::ort::api().$function)($($argument),*)) };
}

/// Calls a function whose last parameter is where it puts its answer.
macro_rules! ask {
    ($function:ident($($argument:expr),*)) => {{
        let mut answer = std::mem::MaybeUninit::zeroed();
        $crate::ort::call!($function($($argument,)* answer.as_mut_ptr())).map(|()| answer.assume_init())
    }};
}

/// Calls a function that counts some things, and one that lists them.
macro_rules! list {
    ($count:ident, $fill:ident, $of:expr) => {
        $crate::ort::ask!($count($of)).and_then(|count| {
            let mut items = vec![std::mem::zeroed(); count];
            $crate::ort::call!($fill($of, items.as_mut_ptr(), count)).map(|()| items)
        })
    };
}

pub(crate) use {ask, call, list};

/// ONNX's code for the elements' type. A later ONNX Runtime may give one that `ort-sys` has no name for.
pub unsafe fn element_code(info: *const OrtTensorTypeAndShapeInfo) -> Outcome<i32> {
    let mut code = 0_i32;
    call!(GetTensorElementType(info, (&raw mut code).cast())).map(|()| code)
}

/// A tensor in ONNX Runtime's memory.
pub struct Borrowed<'a> {
    pub code: i32,
    pub shape: Vec<i64>,
    pub bytes: &'a [u8],
}

impl Borrowed<'_> {
    pub unsafe fn of(value: *const OrtValue) -> Outcome<Self> {
        let info = ask!(GetTensorTypeAndShape(value))?;
        let (code, shape) = (element_code(info), list!(GetDimensionsCount, GetDimensions, info));
        (api().ReleaseTensorTypeAndShapeInfo)(info);
        let bytes = match ask!(GetTensorSizeInBytes(value))? {
            0 => &[],
            length => std::slice::from_raw_parts(ask!(GetTensorData(value))?.cast(), length),
        };
        Ok(Self { code: code?, shape: shape?, bytes })
    }
}

pub unsafe fn bytes_mut<'a>(value: *mut OrtValue) -> Outcome<&'a mut [u8]> {
    Ok(match ask!(GetTensorSizeInBytes(value))? {
        0 => &mut [],
        length => std::slice::from_raw_parts_mut(ask!(GetTensorMutableData(value))?.cast(), length),
    })
}

/// A value that this provider must release.
pub struct Owned(pub *mut OrtValue);

impl Owned {
    /// A tensor in `words`, which must outlive it.
    pub unsafe fn over(words: &mut [u64], code: i32, shape: &[i64]) -> Outcome<Self> {
        let memory = ask!(CreateCpuMemoryInfo(OrtAllocatorType::OrtDeviceAllocator, OrtMemType::OrtMemTypeDefault))?;
        let kind = std::mem::transmute::<i32, ort_sys::ONNXTensorElementDataType>(code);
        let (start, length) = (words.as_mut_ptr().cast(), size_of_val(words));
        let value = ask!(CreateTensorWithDataAsOrtValue(memory, start, length, shape.as_ptr(), shape.len(), kind));
        (api().ReleaseMemoryInfo)(memory);
        value.map(Self)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: nothing else releases it, and the function takes null.
        unsafe { (api().ReleaseValue)(self.0) }
    }
}

/// A session of ONNX Runtime alone.
pub struct Session {
    environment: *mut OrtEnv,
    session: *mut OrtSession,
}

// SAFETY: ONNX Runtime's sessions may be used from any thread.
unsafe impl Send for Session {}

impl Session {
    pub unsafe fn open(path: &Path, threads: usize) -> Outcome<Self> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        // A process has one environment, so this is that of the caller's session.
        let environment = ask!(CreateEnv(OrtLoggingLevel::ORT_LOGGING_LEVEL_WARNING, c"foresee".as_ptr()))?;
        let mut opened = Self { environment, session: null_mut() };
        let options = ask!(CreateSessionOptions())?;
        // Its threads must not spin on after a run, when others have work.
        let session = call!(AddSessionConfigEntry(options, c"session.force_spinning_stop".as_ptr(), c"1".as_ptr()))
            .and_then(|()| call!(SetIntraOpNumThreads(options, threads as i32)))
            .and_then(|()| ask!(CreateSession(environment, path.as_ptr(), options)));
        (api().ReleaseSessionOptions)(options);
        opened.session = session?;
        Ok(opened)
    }

    /// Runs on `inputs`, which have these `names`, and gives the `wanted` outputs.
    pub unsafe fn run(&self, names: &[String], inputs: &[*const OrtValue], wanted: &[String]) -> Outcome<Vec<Owned>> {
        let texts = names.iter().chain(wanted).map(|name| CString::new(&**name)).collect::<Result<Vec<_>, _>>()?;
        let starts = Vec::from_iter(texts.iter().map(|name| name.as_ptr()));
        let (names, wanted) = starts.split_at(names.len());
        let mut outputs = vec![null_mut(); wanted.len()];
        let ran = call!(Run(
            self.session,
            null(),
            names.as_ptr(),
            inputs.as_ptr(),
            names.len(),
            wanted.as_ptr(),
            wanted.len(),
            outputs.as_mut_ptr()
        ));
        let outputs = outputs.into_iter().map(Owned).collect();
        ran.map(|()| outputs)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: both are this one's own, and the first function takes null.
        unsafe {
            (api().ReleaseSession)(self.session);
            (api().ReleaseEnv)(self.environment);
        }
    }
}
