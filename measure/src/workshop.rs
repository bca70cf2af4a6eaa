//! Turns schedules into loadable kernels, several to a compiler call and on all cores at once.

use crate::host::usable_cpus;
use crate::scratch::Scratch;
use crate::system::{KERNEL_LINK_FLAGS, WORKER_LINK_FLAGS};
use crate::{Compiler, Failure, FailureKind, MeasureError};
use foresee_codegen::{Kernel, Scheduled, kernels_source, runtime_source};
use foresee_program::Machine;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

const WORKER_SOURCE: &str = include_str!("../c/worker.c");
const COMPILE_LIMIT: Duration = Duration::from_secs(60);

/// A library in the scratch folder, removed with the last of its kernels.
#[derive(Debug)]
struct LibraryFile(PathBuf);

impl Drop for LibraryFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

/// A kernel that the worker can load.
#[derive(Clone, Debug)]
pub(crate) struct Built {
    /// The library's name in the scratch folder, and the kernel's symbol.
    pub address: String,
    /// The size of each argument.
    pub argument_bytes: Vec<usize>,
    _library: Arc<LibraryFile>,
}

pub(crate) struct Workshop {
    pub compiler: Compiler,
    pub machine: Machine,
    scratch: Scratch,
    files: AtomicUsize,
}

impl Workshop {
    /// Also builds the worker program, which shows at once whether the compiler works.
    pub fn new(machine: Machine, compiler: Compiler) -> Result<Self, MeasureError> {
        let workshop = Self { compiler, machine, scratch: Scratch::new()?, files: AtomicUsize::new(0) };
        let (isa, cache) = (workshop.machine.isa, workshop.machine.l3_bytes);
        let sizes = format!("#define FS_LANES {}\n#define FS_CACHE_BYTES {cache}\n", isa.lanes());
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

    /// Builds each program under a symbol that starts with its label.
    pub fn build(&self, programs: &[(&Scheduled<'_>, &str)]) -> Result<Vec<Result<Built, Failure>>, MeasureError> {
        let emit = |(n, (program, label)): (usize, &(&Scheduled<'_>, &str))| {
            let symbol = format!("{label}{n}");
            (Kernel::emit(&program.nest, &self.machine, &symbol), symbol)
        };
        let kernels: Vec<(Kernel, String)> = programs.iter().enumerate().map(emit).collect();

        // Compile time follows the length of the text, so the longest go first, each to the lightest group.
        let mut by_length: Vec<usize> = (0..kernels.len()).collect();
        by_length.sort_by_key(|&n| std::cmp::Reverse(kernels[n].0.text().len()));
        let mut groups = vec![(0, Vec::new()); usable_cpus().min(kernels.len())];
        for n in by_length {
            if let Some((length, members)) = groups.iter_mut().min_by_key(|group| group.0) {
                *length += kernels[n].0.text().len();
                members.push(n);
            }
        }
        let compile_group = |members: &[usize]| {
            let link = |members: &[usize]| self.link(&members.iter().map(|&n| &kernels[n].0).collect::<Vec<_>>());
            let together = link(members)?;
            let own = |&n: &usize| {
                Ok((n, if together.is_ok() || members.len() == 1 { together.clone() } else { link(&[n])? }))
            };
            members.iter().map(own).collect::<Result<Vec<_>, MeasureError>>()
        };
        let compiled = std::thread::scope(|scope| {
            let running: Vec<_> = groups.iter().map(|(_, members)| scope.spawn(|| compile_group(members))).collect();
            let join = |thread: std::thread::ScopedJoinHandle<'_, _>| {
                thread.join().unwrap_or_else(|p| std::panic::resume_unwind(p))
            };
            running.into_iter().map(join).collect::<Result<Vec<_>, _>>()
        })?;
        let mut compiled: Vec<_> = compiled.into_iter().flatten().collect();
        compiled.sort_by_key(|entry| entry.0);

        // A compiler that has stopped working altogether, as on a full disk, is not the candidates' fault.
        if compiled.iter().any(|entry| entry.1.is_err()) {
            self.link(&[])?.map_err(|detail| self.compiler.broken(detail))?;
        }
        let finish = |(n, library): (usize, Result<Arc<LibraryFile>, String>)| {
            let library = library.map_err(|detail| Failure { kind: FailureKind::Compile, detail })?;
            let (program, name) = (programs[n].0, library.0.file_name().unwrap_or_default().display().to_string());
            let arguments = program.task.inputs().count() + program.task.outputs().count();
            let argument_bytes = (0..arguments).map(|position| program.argument_bytes(position)).collect();
            Ok(Built { address: format!("./{name} {}", kernels[n].1), argument_bytes, _library: library })
        };
        Ok(compiled.into_iter().map(finish).collect())
    }

    /// One compiler call. The inner error is the compiler's message.
    fn link(&self, kernels: &[&Kernel]) -> Result<Result<Arc<LibraryFile>, String>, MeasureError> {
        let number = self.files.fetch_add(1, Ordering::Relaxed);
        let (source, library) = (format!("kernels{number}.c"), format!("kernels{number}.so"));
        self.write(&source, &kernels_source(kernels, self.machine.isa))?;
        let arguments = [KERNEL_LINK_FLAGS, &[&source, "-o", &library]].concat();
        let result = self.compiler.compile(self.folder(), Some(self.machine.isa), &arguments, COMPILE_LIMIT);
        let _ = std::fs::remove_file(self.folder().join(&source));
        Ok(result.map(|()| Arc::new(LibraryFile(self.folder().join(library)))))
    }
}
