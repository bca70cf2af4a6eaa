//! Turns schedules into loadable kernels, several to a compiler call and on all cores at once.

use crate::host::usable_cpus;
use crate::scratch::Scratch;
use crate::system::{KERNEL_LINK_FLAGS, WORKER_LINK_FLAGS};
use crate::{Compiler, Failure, FailureKind, MeasureError};
use foresee_codegen::{Kernel, Phase, Scheduled, phases_source, runtime_source};
use foresee_program::Machine;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

const WORKER_SOURCE: &str = include_str!("../c/worker.c");
/// The multiply-adds of vectors that each thread does when the peak rate is timed: about half a millisecond.
pub(crate) const PEAK_STEPS: i64 = 2_400_000;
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

/// A library, or the compiler's message.
type Linked = Result<Arc<LibraryFile>, String>;

/// A kernel that the worker can load.
#[derive(Clone, Debug)]
pub(crate) struct Built {
    /// The kernel as the worker's protocol names it.
    pub address: String,
    /// The size of each argument.
    pub argument_bytes: Vec<usize>,
    _libraries: Vec<Arc<LibraryFile>>,
}

pub(crate) struct Workshop {
    pub compiler: Compiler,
    pub machine: Machine,
    scratch: Scratch,
    files: AtomicUsize,
    /// The library of each phase, by its name. Candidates often differ in only one of their phases.
    compiled: HashMap<String, Arc<LibraryFile>>,
}

impl Workshop {
    /// Also builds the worker program, which shows at once whether the compiler works.
    pub fn new(machine: Machine, compiler: Compiler) -> Result<Self, MeasureError> {
        let workshop =
            Self { compiler, machine, scratch: Scratch::new()?, files: AtomicUsize::new(0), compiled: HashMap::new() };
        let (isa, cache) = (workshop.machine.isa, workshop.machine.l3_bytes);
        let sizes = format!(
            "#define FS_LANES {}\n#define FS_CACHE_BYTES {cache}\n#define PEAK_STEPS {PEAK_STEPS}\n",
            isa.lanes()
        );
        workshop.write("worker.c", &(runtime_source(isa) + &sizes + WORKER_SOURCE))?;
        let arguments = [&["worker.c", "-o", "foresee-worker"], WORKER_LINK_FLAGS].concat();
        let built = workshop.compiler.compile(workshop.folder(), Some(isa), &arguments, COMPILE_LIMIT);
        built.map_err(|detail| workshop.compiler.broken(detail))?;
        Ok(workshop)
    }

    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    fn write(&self, name: &str, text: &str) -> Result<(), MeasureError> {
        let path = self.folder().join(name);
        std::fs::write(&path, text).map_err(MeasureError::io(format!("write {}", path.display())))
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
                Err(detail) => drop(refused.insert(&phase.name, Failure { kind: FailureKind::Compile, detail })),
            }
        }
        // A compiler that has stopped working altogether, as on a full disk, is not the candidates' fault.
        if !refused.is_empty() {
            self.link(&[], "probe")?.map_err(|detail| self.compiler.broken(detail))?;
        }
        let finish = |(program, kernel): (&&Scheduled<'_>, &Kernel)| {
            let mut address = format!("{} {} {}", kernel.shared_bytes, kernel.local_bytes, kernel.phases.len());
            let mut libraries = Vec::new();
            for Phase { name, chunks, .. } in &kernel.phases {
                let library = self.compiled.get(name).ok_or_else(|| refused[name].clone())?;
                address += &format!(" ./{} {name} {chunks}", library.0.file_name().unwrap_or_default().display());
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
        std::thread::scope(|scope| {
            let running: Vec<_> = groups.iter().map(|(_, members)| scope.spawn(|| compile(members))).collect();
            running.into_iter().try_fold(Vec::new(), |mut all, thread| {
                all.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
                Ok(all)
            })
        })
    }

    fn link(&self, phases: &[&Phase], label: &str) -> Result<Linked, MeasureError> {
        let number = self.files.fetch_add(1, Ordering::Relaxed);
        let (source, library) = (format!("{label}{number}.c"), format!("{label}{number}.so"));
        self.write(&source, &phases_source(phases, self.machine.isa))?;
        let arguments = [KERNEL_LINK_FLAGS, &[&source, "-o", &library]].concat();
        let result = self.compiler.compile(self.folder(), Some(self.machine.isa), &arguments, COMPILE_LIMIT);
        let _ = std::fs::remove_file(self.folder().join(&source));
        Ok(result.map(|()| Arc::new(LibraryFile(self.folder().join(library)))))
    }
}
