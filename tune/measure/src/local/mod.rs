//! Measures on this machine.
//!
//! `kernels` has what is kept of each task, `batch` measures candidates, and `network` runs the kept kernels of a
//! network.

mod batch;
mod kernels;
mod network;

use crate::check_data::{CheckData, RecentChecks};
use crate::host::usable_memory;
use crate::kernel_compiler::{Built, KernelCompiler};
use crate::pool::WorkerPool;
use crate::probing::probe;
use crate::worker::{Job, Worker};
use crate::{Batch, Compiler, GpuDevice, MeasureError, Measurer, Spent};
use foresee_dataset::{Failure, Measurement, Toolchain};
use foresee_program::{Api, Machine, Probes, Schedule, Task, TaskKey, Tensor};
use foresee_space::Space;
use kernels::{Kernels, lowered};
use std::collections::HashMap;
use std::time::{Duration, Instant};

pub use kernels::KernelChoice;

/// Weights are cold once this many pass between two uses, whatever the size of the network.
const MAX_RING_BYTES: u64 = 128 << 20;

/// Compiles candidates in batches, and checks and times them in a child process for each device.
pub struct LocalMeasurer {
    // The workers must end before the kernel compiler removes its folder.
    pool: WorkerPool,
    kernel_compiler: KernelCompiler,
    seed: u64,
    kernels: HashMap<TaskKey, Kernels>,
    /// The default schedule of each open task, which is that of its first instance. One kernel then serves them all.
    open_defaults: HashMap<TaskKey, Schedule>,
    recent_checks: RecentChecks,
    spent: Spent,
}

fn broken_default(task: &Task) -> impl Fn(Failure) -> MeasureError {
    |failure| MeasureError::DefaultKernel { task: task.key(), failure }
}

/// The time that even a scalar kernel on a busy machine finishes in.
fn generous_limit(task: &Task) -> Duration {
    let elements: f64 = task.dag().stages().iter().map(|stage| stage.elements() as f64).sum();
    // Ten seconds, and 20 ns for each operation or element. The cap keeps a huge task from overflowing a `Duration`.
    Duration::from_secs_f64((10.0 + (task.flops() + elements) / 5e7).min(1e6))
}

impl LocalMeasurer {
    /// Fails at once if the compiler cannot build a program. `machine` must be this CPU, or a part of it.
    pub fn new(machine: Machine, compiler: Compiler, seed: u64) -> Result<Self, MeasureError> {
        Self::open(machine, &[], compiler, seed)
    }

    /// Measures on all of `devices` at once, which must be of one model. `compiler` builds what runs on the host.
    pub fn on_gpus(devices: &[GpuDevice], compiler: Compiler, seed: u64) -> Result<Self, MeasureError> {
        let machine = devices.first().map(|first| &first.machine);
        if let Some(machine) = machine.filter(|&first| devices.iter().all(|device| device.machine == *first)) {
            return Self::open(machine.clone(), devices, compiler, seed);
        }
        let api = machine.and_then(|machine| machine.gpu.as_ref()).map_or(Api::Cuda, |gpu| gpu.api);
        let listed: String =
            devices.iter().map(|device| format!("\n  {}: {}", device.number, device.machine)).collect();
        Err(MeasureError::Gpu { api, detail: format!("one run needs devices of one model, and these are:{listed}") })
    }

    fn open(machine: Machine, devices: &[GpuDevice], compiler: Compiler, seed: u64) -> Result<Self, MeasureError> {
        let started = Instant::now();
        let on_gpu = machine.gpu.is_some();
        let first = devices.first().map_or(if on_gpu { 0 } else { machine.threads }, |device| device.number);
        let kernel_compiler = KernelCompiler::new(machine, devices, compiler)?;
        let worker = |role| Worker::new(kernel_compiler.folder(), role, on_gpu);
        let others = devices.iter().skip(1).map(|device| worker(device.number)).collect::<Result<Vec<_>, _>>()?;
        let pool = WorkerPool::new(worker(first)?, others);
        let spent = Spent { compiling: started.elapsed(), running: Duration::ZERO };
        Ok(Self {
            pool,
            kernel_compiler,
            seed,
            kernels: HashMap::new(),
            open_defaults: HashMap::new(),
            recent_checks: RecentChecks::default(),
            spent,
        })
    }

    /// The number of a GPU that still works, or on a CPU the threads: where a library should run to compare with this.
    ///
    /// A GPU may admit only one process. So this leaves it, and must measure nothing while a library is loaded there.
    pub fn hand_over(&mut self) -> Result<i32, MeasureError> {
        self.pool.on_one(|worker| {
            worker.reference()?;
            worker.leave_gpu();
            Ok(worker.role as i32)
        })
    }

    /// The compiler.
    pub fn compiler(&self) -> &Compiler {
        &self.kernel_compiler.compiler
    }

    /// Builds the default kernels of `tasks` together, which is faster than leaving each to its first batch.
    pub fn prepare(&mut self, tasks: &[Task]) -> Result<(), MeasureError> {
        let started = Instant::now();
        let mut pending = Vec::new();
        for task in tasks.iter().filter(|task| !self.kernels.contains_key(&task.key())) {
            let bytes: u64 = task.dag().stages().iter().map(|stage| stage.bytes() as u64).max().unwrap_or(0);
            // A tensor is held several times over: as check data, transformed, in shared memory and by the kernel.
            let limit = usable_memory() / 8;
            if bytes > limit {
                return Err(MeasureError::TooLarge { task: task.key(), bytes, limit });
            }
            let own = || Space::new(task, &self.kernel_compiler.machine).default_schedule().clone();
            let schedule = match task.instance() {
                Some(instance) => self.open_defaults.entry(instance.open.key()).or_insert_with(own).clone(),
                None => own(),
            };
            pending.push((lowered(task, &schedule, self.machine()).map_err(broken_default(task))?, schedule));
        }
        let built =
            self.kernel_compiler.build(&pending.iter().map(|(program, _)| program).collect::<Vec<_>>(), "defaults")?;
        for ((program, schedule), built) in pending.into_iter().zip(built) {
            let default = (schedule, built.map_err(broken_default(program.task))?);
            self.kernels.insert(program.task.key(), Kernels { default, best: None });
        }
        self.spent.compiling += started.elapsed();
        Ok(())
    }

    /// Runs one of the kernels that are kept for a prepared task.
    fn run_kept(
        &mut self,
        task: &Task,
        choice: KernelChoice,
        inputs: &[&Tensor],
    ) -> Result<(Vec<Tensor>, Duration), MeasureError> {
        let (schedule, built) = self.kernels[&task.key()].chosen(choice);
        let program = lowered(task, schedule, self.machine()).map_err(broken_default(task))?;
        let job = Job::new(task, built);
        self.pool.on_one(|worker| {
            let ran = worker.run(&job, generous_limit(task), |n, argument| {
                let transformed = task.transform_input(program.variant, n, inputs[n]);
                program.pack(n, transformed.as_ref().unwrap_or(inputs[n]), argument);
            })?;
            ran.map(|time| (worker.outputs(task, &job), time)).map_err(broken_default(task))
        })
    }

    /// The task's check data, taken out of the cache or made and checked against the interpreter.
    fn check_data(&mut self, task: &Task) -> Result<CheckData, MeasureError> {
        if let Some(check_data) = self.recent_checks.take(task.key()) {
            return Ok(check_data);
        }
        CheckData::new(task, self.seed, |inputs| self.run_kept(task, KernelChoice::Default, inputs))?
            .map_err(broken_default(task))
    }

    /// Compiles kernels of several tasks together, which is faster than leaving each to [`verify`](Self::verify).
    pub fn compile_ahead(&mut self, kernels: &[(&Task, &Schedule)]) -> Result<(), MeasureError> {
        let started = Instant::now();
        let kept =
            |task: &Task, schedule| self.kernels.get(&task.key()).is_some_and(|own| own.kept(schedule).is_some());
        let missing = kernels.iter().filter(|(task, schedule)| !kept(task, schedule));
        let programs: Vec<_> =
            missing.filter_map(|(task, schedule)| lowered(task, schedule, self.machine()).ok()).collect();
        self.kernel_compiler.build(&programs.iter().collect::<Vec<_>>(), "candidates")?;
        self.spent.compiling += started.elapsed();
        Ok(())
    }

    /// Makes sure that `schedule` passes its check, and keeps its kernel as the task's best.
    pub fn verify(&mut self, task: &Task, schedule: &Schedule) -> Result<Result<(), Failure>, MeasureError> {
        self.prepare(std::slice::from_ref(task))?;
        if self.kernels[&task.key()].best.as_ref().is_some_and(|best| best.0 == *schedule) {
            return Ok(Ok(()));
        }
        let started = Instant::now();
        let program = self.kernels[&task.key()].build(&mut self.kernel_compiler, task, &[schedule])?.swap_remove(0);
        self.spent.compiling += started.elapsed();
        let (program, built) = match program {
            Ok(pair) => pair,
            Err(failure) => return Ok(Err(failure)),
        };
        let started = Instant::now();
        let check_data = self.check_data(task)?;
        let checked = self.pool.on_one(|worker| check_data.check(worker, &program, &Job::new(task, &built)))?;
        if checked.is_ok() {
            self.keep_best(task, schedule, &built);
        }
        self.recent_checks.put(check_data);
        self.spent.running += started.elapsed();
        Ok(checked.map(drop))
    }

    /// Keeps a kernel that has just passed its check as the best of a prepared task.
    fn keep_best(&mut self, task: &Task, schedule: &Schedule, built: &Built) {
        if let Some(kernels) = self.kernels.get_mut(&task.key()) {
            kernels.best = Some((schedule.clone(), built.clone()));
        }
    }
}

impl Measurer for LocalMeasurer {
    fn machine(&self) -> &Machine {
        &self.kernel_compiler.machine
    }

    fn toolchain(&self) -> &Toolchain {
        &self.kernel_compiler.toolchain
    }

    fn peak_flops(&mut self) -> Result<Option<f64>, MeasureError> {
        Ok(Some(self.kernel_compiler.peak_work() / self.pool.on_one(Worker::peak)?.as_secs_f64())
            .filter(|rate| rate.is_finite()))
    }

    fn probe(&mut self) -> Result<Option<Probes>, MeasureError> {
        let machine = &self.kernel_compiler.machine;
        let peak_work = self.kernel_compiler.peak_work();
        machine.gpu.is_none().then(|| self.pool.on_one(|worker| probe(worker, machine, peak_work))).transpose()
    }

    fn take_losses(&mut self) -> Vec<String> {
        std::mem::take(&mut self.pool.losses)
    }

    fn spent(&self) -> Spent {
        self.spent
    }

    fn measure(&mut self, batch: &Batch<'_>) -> Result<Vec<Measurement>, MeasureError> {
        self.measure_batch(batch)
    }
}
