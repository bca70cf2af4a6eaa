//! The machine behind each folder of logs. A log says little of it, so the rest is looked up or assumed.

use std::collections::HashMap;

use foresee_program::{Api, Gpu, Isa, Machine, MachineKey};

use crate::limit::Processor;
use crate::line::Heading;

/// The machine of programs that nothing has run.
const UNTIMED: &str = "untimed programs";
/// For an unknown folder of TenSet's layout, whose records name the cores of another machine.
const ASSUMED_CORES: usize = 8;

/// TenSet's CPUs: the folder, the vectors, the cores that it used, and the caches in KiB.
const CPUS: [(&str, Isa, usize, [u64; 3]); 4] = [
    ("platinum-8272", Isa::Avx512, 16, [32, 1024, 36_608]),
    ("e5-2673", Isa::Avx2, 8, [32, 256, 51_200]),
    ("epyc-7452", Isa::Avx2, 4, [32, 512, 16_384]),
    ("graviton2", Isa::Neon, 16, [64, 1024, 32_768]),
];

/// GPUs by their folders' names: the compute capability, the units, and a unit's threads and KiB of shared memory.
const GPUS: [(&str, [u32; 4]); 12] = [
    ("k80", [37, 13, 2048, 112]),
    ("p100", [60, 56, 2048, 64]),
    ("v100", [70, 80, 2048, 96]),
    ("t4", [75, 40, 1024, 64]),
    ("rtx2080ti", [75, 68, 1024, 64]),
    ("a100", [80, 108, 2048, 164]),
    ("a10", [86, 72, 1536, 100]),
    ("rtx3080", [86, 68, 1536, 100]),
    ("rtx3090", [86, 82, 1536, 100]),
    ("l4", [89, 58, 1536, 100]),
    ("rtx4090", [89, 128, 1536, 100]),
    ("h100", [90, 132, 2048, 228]),
];

/// The GPU of the folder called `name`, in whatever case and punctuation.
fn known_gpu(name: &str) -> Option<Gpu> {
    let plain: String = name.chars().filter(char::is_ascii_alphanumeric).collect();
    let (_, [capability, units, threads, shared]) = GPUS.into_iter().find(|it| it.0.eq_ignore_ascii_case(&plain))?;
    let mut gpu = Gpu::generic(Api::Cuda);
    gpu.capability = capability;
    gpu.units = units;
    gpu.unit_threads = threads;
    gpu.unit_shared_bytes = shared << 10;
    if capability == 37 {
        gpu.unit_registers = 128 << 10;
    }
    Some(gpu)
}

fn isa(target: &str) -> Isa {
    let options = target.split_whitespace().filter(|option| !option.starts_with("-model"));
    let has = |words: &[&str]| options.clone().any(|option| words.iter().any(|word| option.contains(word)));
    if has(&["aarch64", "arm", "neon"]) {
        Isa::Neon
    } else if has(&["avx512", "cascadelake", "cooperlake", "icelake", "tigerlake", "rapids", "znver4", "znver5"]) {
        Isa::Avx512
    } else if has(&["avx2", "haswell", "broadwell", "lake", "znver"]) {
        Isa::Avx2
    } else {
        Isa::Baseline
    }
}

pub(crate) struct Machines {
    /// By name, and by whether it is a GPU.
    known: HashMap<(String, bool), MachineKey>,
    threads: Option<usize>,
    /// The machines met since this was last emptied, each with what had to be assumed about it.
    pub new: Vec<(Machine, Option<String>)>,
}

impl Machines {
    /// A machine of `stored` keeps its description, so that an import that resumes adds to the same one.
    pub fn new(stored: &[Machine], threads: Option<usize>) -> Self {
        let known = stored.iter().map(|it| ((it.cpu.clone(), it.gpu.is_some()), it.key())).collect();
        Self { known, threads, new: Vec::new() }
    }

    /// For a record in the folder called `folder`, or for one that was not timed.
    pub fn key(&mut self, folder: Option<&str>, in_tenset: bool, heading: &Heading<'_>) -> MachineKey {
        let name = folder.unwrap_or(UNTIMED);
        let describe = || {
            let (machine, assumed) = describe(name, heading, cores(name, in_tenset, heading, self.threads));
            let assumed = assumed
                .filter(|_| folder.is_some())
                .map(|it| format!("the logs in `{name}` do not describe their machine, so {it}"));
            let key = machine.key();
            self.new.push((machine, assumed));
            key
        };
        self.known.entry((name.into(), heading.on_gpu)).or_insert_with(describe).clone()
    }
}

/// The cores that timed a record of the folder called `name`, if `threads`, its log or that name says.
fn cores(name: &str, in_tenset: bool, heading: &Heading<'_>, threads: Option<usize>) -> Option<usize> {
    let known = || CPUS.into_iter().find(|cpu| cpu.0 == name).map(|cpu| cpu.2);
    threads.or(heading.cores.filter(|_| !in_tenset)).or_else(known)
}

/// What is known, and not assumed, of the machine that timed a record of the folder called `name`.
pub(crate) fn processor(name: &str, in_tenset: bool, heading: &Heading<'_>, threads: Option<usize>) -> Processor {
    if heading.on_gpu { Processor::Gpu } else { Processor::Cpu { cores: cores(name, in_tenset, heading, threads) } }
}

fn describe(name: &str, heading: &Heading<'_>, cores: Option<usize>) -> (Machine, Option<String>) {
    if heading.on_gpu {
        let known = known_gpu(name);
        let assumed = known.is_none().then(|| "it is given the sizes of a T4".into());
        return (Machine::of_gpu(name, known.unwrap_or(Gpu::generic(Api::Cuda))), assumed);
    }
    let known = CPUS.into_iter().find(|cpu| cpu.0 == name);
    let mut machine = Machine::generic(known.map_or(isa(&heading.target), |cpu| cpu.1), cores.unwrap_or(ASSUMED_CORES));
    machine.cpu = name.into();
    if let Some((.., caches)) = known {
        [machine.l1_bytes, machine.l2_bytes, machine.l3_bytes] = caches.map(|size| size << 10);
    }
    (
        machine,
        cores.is_none().then(|| format!("it is given {ASSUMED_CORES} threads; --threads sets them in a new dataset")),
    )
}
