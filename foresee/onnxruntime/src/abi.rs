//! The tables of a plug-in as version 23 of ONNX Runtime's interface lays them out. `ort-sys` has only the other side's.

use ort_sys::{
    OrtEpDevice, OrtGraph, OrtHardwareDevice, OrtKernelContext, OrtKeyValuePairs, OrtLogger, OrtNode,
    OrtSessionOptions, OrtStatusPtr,
};
use std::ffi::{c_char, c_void};

pub const VERSION: u32 = 23;

/// A function that a provider may leave out.
type Unused = Option<unsafe extern "system" fn()>;
/// What ONNX Runtime owns, and this provider only passes on.
pub type Opaque = *mut c_void;

/// The start of `OrtEpApi`.
#[repr(C)]
pub struct EpApi {
    pub create_device: unsafe extern "system" fn(
        *mut Factory,
        *const OrtHardwareDevice,
        *const OrtKeyValuePairs,
        *const OrtKeyValuePairs,
        *mut *mut OrtEpDevice,
    ) -> OrtStatusPtr,
    release_device: Unused,
    pub fuse: unsafe extern "system" fn(Opaque, *const *const OrtNode, usize, *const FusionOptions) -> OrtStatusPtr,
}

/// `OrtNodeFusionOptions`.
#[repr(C)]
pub struct FusionOptions {
    pub version: u32,
    pub drops_constants: bool,
}

/// `OrtEpFactory`.
#[repr(C)]
pub struct Factory {
    pub version: u32,
    pub name: unsafe extern "system" fn(Opaque) -> *const c_char,
    pub vendor: unsafe extern "system" fn(Opaque) -> *const c_char,
    pub devices: unsafe extern "system" fn(
        *mut Factory,
        *const *const OrtHardwareDevice,
        usize,
        *mut *mut OrtEpDevice,
        usize,
        *mut usize,
    ) -> OrtStatusPtr,
    pub create: unsafe extern "system" fn(
        *mut Factory,
        Opaque,
        Opaque,
        usize,
        *const OrtSessionOptions,
        *const OrtLogger,
        *mut *mut Ep,
    ) -> OrtStatusPtr,
    pub release: unsafe extern "system" fn(*mut Factory, *mut Ep),
    pub vendor_id: unsafe extern "system" fn(Opaque) -> u32,
    pub own_version: unsafe extern "system" fn(Opaque) -> *const c_char,
    pub validate_compiled: Unused,
    pub create_allocator: unsafe extern "system" fn(Opaque, Opaque, Opaque, *mut Opaque) -> OrtStatusPtr,
    pub release_allocator: unsafe extern "system" fn(Opaque, Opaque),
    pub create_data_transfer: unsafe extern "system" fn(Opaque, *mut Opaque) -> OrtStatusPtr,
    pub has_streams: unsafe extern "system" fn(Opaque) -> bool,
    pub create_stream: Unused,
}

/// `OrtEp`.
#[repr(C)]
pub struct Ep {
    pub version: u32,
    pub name: unsafe extern "system" fn(Opaque) -> *const c_char,
    pub claim: unsafe extern "system" fn(*mut Ep, *const OrtGraph, Opaque) -> OrtStatusPtr,
    pub compile: unsafe extern "system" fn(
        *mut Ep,
        *const *const OrtGraph,
        *const *const OrtNode,
        usize,
        *mut *mut Computation,
        Opaque,
    ) -> OrtStatusPtr,
    pub release_computations: unsafe extern "system" fn(*mut Ep, *mut *mut Computation, usize),
    /// Layouts, options, the ends of a run, allocators, streams, and compiled models.
    pub others: [Unused; 8],
}

/// `OrtNodeComputeInfo`.
#[repr(C)]
pub struct Computation {
    pub version: u32,
    pub create_state: unsafe extern "system" fn(*mut Computation, Opaque, *mut Opaque) -> OrtStatusPtr,
    pub compute: unsafe extern "system" fn(*mut Computation, Opaque, *mut OrtKernelContext) -> OrtStatusPtr,
    pub release_state: unsafe extern "system" fn(Opaque, Opaque),
}
