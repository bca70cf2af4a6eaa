//! What Foresee knows of a GPU.

use serde::{Deserialize, Serialize};

/// How a GPU is programmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Api {
    /// CUDA C, compiled by NVRTC.
    Cuda,
    /// OpenCL C 1.2, compiled by the driver.
    OpenCl,
}

impl std::fmt::Display for Api {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Cuda => "CUDA",
            Self::OpenCl => "OpenCL",
        })
    }
}

/// The sizes of a GPU, in CUDA's words: a block is a work-group, and a unit a multiprocessor.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gpu {
    /// How it is programmed.
    pub api: Api,
    /// CUDA's compute capability, such as 75 or 90; 0 under OpenCL.
    pub capability: u32,
    /// The units that run blocks side by side.
    pub units: u32,
    /// The threads that run in step.
    pub warp: u32,
    /// The most threads of a block.
    pub block_threads: u32,
    /// The most shared memory of a block.
    pub block_shared_bytes: u32,
    /// The most threads that a unit holds at once.
    pub unit_threads: u32,
    /// The shared memory of a unit.
    pub unit_shared_bytes: u32,
    /// The registers of a unit.
    pub unit_registers: u32,
    /// Whether its kernels run on the host's own cores, as PoCL's do. Its timings then say nothing of a GPU.
    pub on_host: bool,
}

impl Gpu {
    /// A GPU of common sizes.
    pub fn generic(api: Api) -> Self {
        Self {
            api,
            capability: if api == Api::Cuda { 75 } else { 0 },
            units: 40,
            warp: 32,
            block_threads: 1024,
            block_shared_bytes: 48 << 10,
            unit_threads: 1024,
            unit_shared_bytes: 64 << 10,
            unit_registers: 64 << 10,
            on_host: false,
        }
    }

    /// Everything here, as a part of a machine's key.
    pub(crate) fn fingerprint(&self) -> String {
        let Self { api, capability, units, warp, block_threads, block_shared_bytes, .. } = self;
        let Self { unit_threads, unit_shared_bytes, unit_registers, on_host, .. } = self;
        format!(
            "|{api}|{capability}|{units}|{warp}|{block_threads}|{block_shared_bytes}\
             |{unit_threads}|{unit_shared_bytes}|{unit_registers}|{on_host}"
        )
    }
}
