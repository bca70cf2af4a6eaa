//! Turns schedules into loadable kernels, several to a compiler call and on all cores at once.

use crate::gpu::{self, ModuleCompiler};
use crate::host::usable_cpus;
use crate::scratch::Scratch;
use crate::system::{KERNEL_LINK_FLAGS, WORKER_LINK_FLAGS};
use crate::threads::map_on_threads;
use crate::{Compiler, GpuDevice, MeasureError};
use foresee_codegen::{Kernel, Phase, Scheduled, gpu_source, phases_source, runtime_source};
use foresee_dataset::{Failure, FailureKind, Toolchain};
use foresee_program::{Api, Isa, Machine};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

const WORKER_SOURCE: &str = concat!(
    include_str!("../c/worker_base.c"),
    include_str!("../c/probes.c"),
    include_str!("../c/stalls.c"),
    include_str!("../c/worker.c")
);
/// The multiply-adds of vectors that each thread does when the peak rate is timed: about half a millisecond.
const PEAK_STEPS: i64 = 2_400_000;
const COMPILE_LIMIT: Duration = Duration::from_secs(60);

/// When more compiled phases than this are remembered, those of earlier batches are forgotten.
const MAX_REMEMBERED: usize = 2048;

/// A library in the scratch folder, removed with the last of its kernels.
#[derive(Debug)]
struct LibraryFile(PathBuf);

impl Drop for LibraryFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

/// A library, or the failure of every kernel that needs it.
type Linked = Result<Arc<LibraryFile>, Failure>;

/// A kernel that the worker can load.
#[derive(Clone, Debug)]
pub(crate) struct Built {
    /// The kernel as the worker's protocol names it.
    pub address: String,
    /// The size of each argument.
    pub argument_bytes: Vec<usize>,
    _libraries: Vec<Arc<LibraryFile>>,
}

pub(crate) struct KernelCompiler {
    pub compiler: Compiler,
    pub toolchain: Toolchain,
    pub machine: Machine,
    modules: Option<(Api, ModuleCompiler)>,
    scratch: Scratch,
    files: AtomicUsize,
    /// The library of each phase, by its name. Candidates often differ in only one of their phases.
    compiled: HashMap<String, Arc<LibraryFile>>,
}

/// Builds the worker program, which shows at once whether the compiler works.
pub(crate) fn build_worker(
    compiler: &Compiler,
    folder: &Path,
    isa: Option<Isa>,
    source: &str,
) -> Result<(), MeasureError> {
    write(folder, "worker.c", source)?;
    let arguments = [&["worker.c", "-o", "foresee-worker"], WORKER_LINK_FLAGS].concat();
    compiler.compile(folder, isa, &arguments, COMPILE_LIMIT).map_err(|error| compiler.broken(error))
}

pub(crate) fn write(folder: &Path, name: &str, text: &str) -> Result<(), MeasureError> {
    let path = folder.join(name);
    std::fs::write(&path, text).map_err(MeasureError::io(format!("write {}", path.display())))
}

impl KernelCompiler {
    /// With the worker program in its folder. A `machine` that is a GPU describes each of `devices`.
    pub fn new(machine: Machine, devices: &[GpuDevice], mut compiler: Compiler) -> Result<Self, MeasureError> {
        let scratch = Scratch::new()?;
        let mut toolchain = compiler.toolchain().clone();
        let mut modules = None;
        let folder = scratch.path();
        if let Some(gpu) = &machine.gpu {
            let (own, name) = ModuleCompiler::new(gpu, devices)?;
            gpu::build_worker(&compiler, folder, gpu.api)?;
            write(folder, "support.c", &gpu::support_source(gpu))?;
            let built = own.compile(folder, "support.c", "support.image", COMPILE_LIMIT);
            built.map_err(|error| MeasureError::gpu(gpu.api, error))?;
            if let ModuleCompiler::Nvrtc(nvrtc) = &own {
                compiler = compiler.with_nvrtc(Arc::clone(nvrtc));
            }
            modules = Some((gpu.api, own));
            toolchain.compiler = name;
        } else {
            let isa = machine.isa;
            let lanes = machine.isa.lanes();
            let cache = machine.l3_bytes;
            let sizes =
                format!("#define FS_LANES {lanes}\n#define FS_CACHE_BYTES {cache}\n#define PEAK_STEPS {PEAK_STEPS}\n");
            build_worker(&compiler, folder, Some(isa), &(runtime_source(isa) + &sizes + WORKER_SOURCE))?;
        }
        Ok(Self {
            compiler,
            toolchain,
            machine,
            modules,
            scratch,
            files: AtomicUsize::new(0),
            compiled: HashMap::new(),
        })
    }

    /// The float operations of one run of the kernel that shows the peak rate.
    pub fn peak_work(&self) -> f64 {
        let on_cpu = || (2 * PEAK_STEPS * self.machine.isa.lanes()) as f64 * self.machine.threads as f64;
        self.machine.gpu.as_ref().map_or_else(on_cpu, gpu::support_flops)
    }

    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// Builds each program, in source files whose names start with `label`.
    pub fn build(
        &mut self,
        programs: &[&Scheduled<'_>],
        label: &str,
    ) -> Result<Vec<Result<Built, Failure>>, MeasureError> {
        if self.compiled.len() > MAX_REMEMBERED {
            self.compiled.clear();
        }
        let kernels: Vec<Kernel> = programs.iter().map(|program| Kernel::emit(&program.nest, &self.machine)).collect();
        let mut seen = HashSet::new();
        let phases = kernels.iter().flat_map(|kernel| &kernel.phases);
        let missing = phases.filter(|phase| !self.compiled.contains_key(&phase.name) && seen.insert(&phase.name));
        let mut refused = HashMap::new();
        for (phase, library) in self.compile_all(missing.collect(), label)? {
            match library {
                Ok(library) => drop(self.compiled.insert(phase.name.clone(), library)),
                Err(failure) => drop(refused.insert(&phase.name, failure)),
            }
        }
        // A compiler that has stopped working altogether, as on a full disk, is not the candidates' fault.
        if !refused.is_empty() {
            self.link(&[], "probe")?.map_err(|Failure { detail, .. }| match self.modules {
                Some((api, _)) => MeasureError::Gpu { api, detail },
                None => self.compiler.broken(detail),
            })?;
        }
        let finish = |(program, kernel): (&&Scheduled<'_>, &Kernel)| {
            let values = program.task.values();
            let listed: String = values.iter().map(|value| format!(" {value}")).collect();
            let on_cpu = self.modules.is_none().then(|| format!("{} {}{listed}", kernel.local_bytes, values.len()));
            let mut address =
                format!("{} {} {}", kernel.shared_bytes.at(values), on_cpu.unwrap_or_default(), kernel.phases.len());
            let mut libraries = Vec::new();
            for Phase { name, chunks, threads, arguments, .. } in &kernel.phases {
                let library = self.compiled.get(name).ok_or_else(|| refused[name].clone())?;
                address +=
                    &format!(" ./{} {name} {}", library.0.file_name().unwrap_or_default().display(), chunks.at(values));
                if self.modules.is_some() {
                    address += &format!(" {threads} {}", arguments.len());
                    address.extend(arguments.iter().map(|it| format!(" {} {}", it.fields().0, it.fields().1)));
                }
                libraries.push(Arc::clone(library));
            }
            let arguments = program.task.inputs().count() + program.task.outputs().count();
            let argument_bytes = (0..arguments).map(|position| program.argument_bytes(position)).collect();
            Ok(Built { address, argument_bytes, _libraries: libraries })
        };
        Ok(programs.iter().zip(&kernels).map(finish).collect())
    }

    /// One compiler call on each core. If one fails, its phases are compiled alone to find those at fault.
    fn compile_all<'a>(
        &self,
        mut phases: Vec<&'a Phase>,
        label: &str,
    ) -> Result<Vec<(&'a Phase, Linked)>, MeasureError> {
        // Compile time follows the length of the text, so the longest go first, each to the lightest group.
        phases.sort_by_key(|phase| std::cmp::Reverse(phase.body.len()));
        let mut groups = vec![(0, Vec::new()); usable_cpus().min(phases.len())];
        for phase in phases {
            if let Some((length, members)) = groups.iter_mut().min_by_key(|group| group.0) {
                *length += phase.body.len();
                members.push(phase);
            }
        }
        let compile = |members: &[&'a Phase]| {
            let together = self.link(members, label)?;
            let settled = together.is_ok() || members.len() == 1;
            let own =
                |&phase: &&'a Phase| Ok((phase, if settled { together.clone() } else { self.link(&[phase], label)? }));
            members.iter().map(own).collect::<Result<Vec<_>, MeasureError>>()
        };
        let mut all = Vec::new();
        for linked in map_on_threads(&groups, |(_, members)| compile(members)) {
            all.extend(linked?);
        }
        Ok(all)
    }

    fn link(&self, phases: &[&Phase], label: &str) -> Result<Linked, MeasureError> {
        let number = self.files.fetch_add(1, Ordering::Relaxed);
        let source = format!("{label}{number}.c");
        let library = format!("{label}{number}.so");
        let result = if let Some((api, modules)) = &self.modules {
            write(self.folder(), &source, &format!("/* {label} */\n{}", gpu_source(phases, *api)))?;
            modules.compile(self.folder(), &source, &library, COMPILE_LIMIT)
        } else {
            write(self.folder(), &source, &phases_source(phases, self.machine.isa))?;
            let arguments = [KERNEL_LINK_FLAGS, &[&source, "-o", &library]].concat();
            self.compiler.compile(self.folder(), Some(self.machine.isa), &arguments, COMPILE_LIMIT)
        };
        let _ = std::fs::remove_file(self.folder().join(&source));
        let result = result.map_err(|error| Failure { kind: FailureKind::Compile, detail: error.to_string() });
        Ok(result.map(|()| Arc::new(LibraryFile(self.folder().join(library)))))
    }
}
