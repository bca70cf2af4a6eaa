//! What Foresee knows of the hardware.

use crate::{Gpu, Probes};
use serde::{Deserialize, Serialize};
use std::hash::{Hash, Hasher};

/// A vector instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Isa {
    /// Whatever 128-bit vectors the compiler assumes by default.
    Baseline,
    /// x86-64 with AVX2 and FMA.
    Avx2,
    /// x86-64 with AVX-512 F, VL, DQ and BW.
    Avx512,
    /// 64-bit Arm.
    Neon,
}

impl Isa {
    /// Floats in one vector register.
    pub fn lanes(self) -> i64 {
        match self {
            Self::Baseline | Self::Neon => 4,
            Self::Avx2 => 8,
            Self::Avx512 => 16,
        }
    }

    /// The number of vector registers.
    pub fn registers(self) -> i64 {
        match self {
            Self::Baseline | Self::Avx2 => 16,
            Self::Avx512 | Self::Neon => 32,
        }
    }

    /// The x86 features that the set needs, by the names that C compilers use.
    pub fn x86_features(self) -> &'static [&'static str] {
        match self {
            Self::Baseline | Self::Neon => &[],
            Self::Avx2 => &["avx2", "fma"],
            Self::Avx512 => &["avx2", "fma", "avx512f", "avx512vl", "avx512dq", "avx512bw"],
        }
    }
}

impl std::fmt::Display for Isa {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Baseline => "baseline",
            Self::Avx2 => "AVX2",
            Self::Avx512 => "AVX-512",
            Self::Neon => "NEON",
        })
    }
}

/// Instructions for narrow products, which a processor may have beside its [`Isa`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "they are the vendors' names")]
pub enum Extension {
    AvxVnni,
    Avx512Vnni,
    Avx512Bf16,
    /// Arm's `sdot`.
    DotProd,
}

impl Extension {
    /// The instruction set whose kernels use it.
    pub fn isa(self) -> Isa {
        match self {
            Self::AvxVnni => Isa::Avx2,
            Self::Avx512Vnni | Self::Avx512Bf16 => Isa::Avx512,
            Self::DotProd => Isa::Neon,
        }
    }
}

impl std::fmt::Display for Extension {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::AvxVnni => "AVX-VNNI",
            Self::Avx512Vnni => "AVX-512 VNNI",
            Self::Avx512Bf16 => "AVX-512 BF16",
            Self::DotProd => "DotProd",
        })
    }
}

/// A hash of a machine's description, as hexadecimal digits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MachineKey(pub String);

impl std::fmt::Display for MachineKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// A CPU and how many of its threads a network uses, or a GPU.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Machine {
    /// The model name, also of a GPU.
    pub cpu: String,
    /// The vector instructions that kernels use.
    pub isa: Isa,
    /// What else the processor has. They follow from the processor, and so are no part of the key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<Extension>,
    /// Level 1 data cache of one core.
    pub l1_bytes: u64,
    /// Level 2 cache of one core.
    pub l2_bytes: u64,
    /// The last level of cache, which cores share.
    pub l3_bytes: u64,
    /// Threads that kernels run on.
    pub threads: usize,
    /// The sizes of a GPU. Of the fields above it then has only its name and, as `l3_bytes`, its last level of cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<Gpu>,
    /// Its measured rates. Two machines that differ only in these are equal, and have one key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probes: Option<Probes>,
}

impl PartialEq for Machine {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Machine {}

impl Hash for Machine {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl Machine {
    /// The most threads that a machine may be given.
    pub const MAX_THREADS: usize = 1024;

    /// A machine with caches of common sizes.
    pub fn generic(isa: Isa, threads: usize) -> Self {
        let threads = threads.clamp(1, Self::MAX_THREADS);
        let l1_bytes = 32 << 10;
        let l2_bytes = 512 << 10;
        let l3_bytes = 16 << 20;
        Self {
            cpu: "generic".into(),
            isa,
            extensions: Vec::new(),
            l1_bytes,
            l2_bytes,
            l3_bytes,
            threads,
            gpu: None,
            probes: None,
        }
    }

    /// The GPU called `name`.
    pub fn of_gpu(name: &str, gpu: Gpu) -> Self {
        Self { cpu: name.into(), l3_bytes: 4 << 20, gpu: Some(gpu), ..Self::generic(Isa::Baseline, 1) }
    }

    /// Whether its kernels may use `extension`.
    pub fn uses(&self, extension: Extension) -> bool {
        self.isa == extension.isa() && self.extensions.contains(&extension)
    }

    /// Whether both are CPUs or both GPUs, so that one's schedules and models mean something on the other.
    pub fn is_same_kind(&self, other: &Self) -> bool {
        self.gpu.is_some() == other.gpu.is_some()
    }

    /// What it shares with the same chip at other vector widths and thread counts. Virtual machines give several
    /// generations one model name, such as "AMD EPYC", and their cores' own caches tell those apart.
    pub fn processor(&self) -> String {
        match self.gpu {
            Some(_) => self.cpu.clone(),
            None => format!("{} (L1 {} KB, L2 {} KB)", self.cpu, self.l1_bytes >> 10, self.l2_bytes >> 10),
        }
    }

    fn identity(&self) -> (&str, Isa, [u64; 3], usize, &Option<Gpu>) {
        (&self.cpu, self.isa, [self.l1_bytes, self.l2_bytes, self.l3_bytes], self.threads, &self.gpu)
    }

    /// The key that records of this machine carry.
    pub fn key(&self) -> MachineKey {
        let Self { cpu, isa, l1_bytes, l2_bytes, l3_bytes, threads, gpu, extensions: _, probes: _ } = self;
        let gpu = gpu.as_ref().map(Gpu::fingerprint).unwrap_or_default();
        let text = format!("{cpu}|{isa}|{l1_bytes}|{l2_bytes}|{l3_bytes}|{threads}{gpu}");
        MachineKey(format!("{:012x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()) >> 16))
    }

    /// The operations a second that even untuned kernels reach on it, to plan time by before anything has been
    /// measured.
    pub fn modest_flop_rate(&self) -> f64 {
        match &self.gpu {
            Some(gpu) => f64::from(gpu.units.max(1)) * if gpu.on_host { 2e9 } else { 3e10 },
            None => 3e9 * self.isa.lanes() as f64 * self.threads as f64,
        }
    }
}

impl std::fmt::Display for Machine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(Gpu { api, units, on_host, .. }) = &self.gpu {
            return write!(f, "{}, {api}{}, {units} units", self.cpu, if *on_host { " on the CPU" } else { "" });
        }
        write!(f, "{}, {}, {} thread{}", self.cpu, self.isa, self.threads, if self.threads == 1 { "" } else { "s" })
    }
}
