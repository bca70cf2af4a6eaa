//! Describes the machine that this process runs on.

use crate::{cgroup, system};
use foresee_program::{Extension, Isa, Machine};

/// The instruction sets that this CPU runs, the widest first.
pub fn host_isas() -> Vec<Isa> {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        let avx2 = has!("avx2") && has!("fma");
        let avx512 = avx2 && has!("avx512f") && has!("avx512vl") && has!("avx512dq") && has!("avx512bw");
        [avx512.then_some(Isa::Avx512), avx2.then_some(Isa::Avx2), Some(Isa::Baseline)].into_iter().flatten().collect()
    }
    #[cfg(not(target_arch = "x86_64"))]
    vec![if cfg!(target_arch = "aarch64") { Isa::Neon } else { Isa::Baseline }]
}

fn host_extensions() -> Vec<Extension> {
    #[cfg(target_arch = "x86_64")]
    let found = {
        use std::arch::is_x86_feature_detected as has;
        [
            (Extension::AvxVnni, has!("avxvnni")),
            (Extension::Avx512Vnni, has!("avx512vnni")),
            (Extension::Avx512Bf16, has!("avx512bf16")),
        ]
    };
    #[cfg(target_arch = "aarch64")]
    let found = [(Extension::DotProd, std::arch::is_aarch64_feature_detected!("dotprod"))];
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let found: [(Extension, bool); 0] = [];
    found.into_iter().filter(|(_, is_there)| *is_there).map(|(extension, _)| extension).collect()
}

/// The CPUs that the CPU mask and the cgroup's quota allow.
pub(crate) fn usable_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The bytes of memory that this process may use: the machine's, or its cgroup's limit if that is less.
pub fn usable_memory() -> u64 {
    system::physical_memory().into_iter().chain(cgroup::memory_limit("/".as_ref())).min().unwrap_or(u64::MAX)
}

/// This machine with its widest vectors. By default it uses one thread for each physical core that it may.
pub fn host_machine(threads: Option<usize>) -> Machine {
    let cores = || system::physical_cores().unwrap_or(usize::MAX).min(usable_cpus());
    let mut machine = Machine::generic(host_isas()[0], threads.unwrap_or_else(cores));
    machine.cpu = system::cpu_name().unwrap_or(std::env::consts::ARCH.into());
    machine.extensions = host_extensions();
    machine.l1_bytes = system::cache_bytes(1).unwrap_or(machine.l1_bytes);
    machine.l2_bytes = system::cache_bytes(2).unwrap_or(machine.l2_bytes);
    machine.l3_bytes = system::cache_bytes(3).unwrap_or(machine.l3_bytes);
    machine
}
