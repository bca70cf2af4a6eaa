//! Measures on this machine.

use crate::check_data::CheckData;
use crate::host::{usable_cpus, usable_memory};
use crate::kernel_compiler::{Built, KernelCompiler};
use crate::pool::{BatchContext, BuiltProgram, WorkerPool};
use crate::probing::probe;
use crate::winners::compare_with_best;
use crate::worker::{Job, Worker};
use crate::{Batch, Compiler, GpuDevice, MeasureError, Measurer, Spent};
use foresee_codegen::Scheduled;
use foresee_dataset::{Failure, FailureKind, Measurement, Toolchain, median};
use foresee_graph::{Constant, Network, Step, TensorId};
use foresee_program::{Api, Machine, Probes, Schedule, Task, TaskKey, Tensor};
use foresee_space::Space;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Inputs and expected outputs are kept for the most recent tasks up to this size, and made again for others.
const MAX_CHECK_BYTES: usize = 320 << 20;
/// Weights are cold once this many pass between two uses, whatever the size of the network.
const MAX_RING_BYTES: u64 = 128 << 20;

/// Which of a task's kernels to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelChoice {
    /// The kernel of its default schedule.
    Default,
    /// The one that was last found best or verified, or else the default.
    Best,
}

/// The kernels of one task that are worth keeping.
struct Kernels {
    default: (Schedule, Built),
    best: Option<(Schedule, Built)>,
}

impl Kernels {
    fn kept(&self, schedule: &Schedule) -> Option<&Built> {
        self.best.iter().chain([&self.default]).find(|kept| kept.0 == *schedule).map(|kept| &kept.1)
    }
}

/// Compiles candidates in batches, and checks and times them in a child process for each device.
pub struct LocalMeasurer {
    // The workers must end before the kernel compiler removes its folder.
    pool: WorkerPool,
    kernel_compiler: KernelCompiler,
    seed: u64,
    kernels: HashMap<TaskKey, Kernels>,
    /// The most recently used last.
    recent_checks: VecDeque<CheckData>,
    spent: Spent,
}

fn lowered<'a>(task: &'a Task, schedule: &Schedule, machine: &Machine) -> Result<Scheduled<'a>, Failure> {
    let checked = Scheduled::new(task, schedule).and_then(|program| program.nest.check(machine).map(|()| program));
    checked.map_err(|error| Failure { kind: FailureKind::Invalid, detail: error.to_string() })
}

/// Lowers and compiles `schedules`, except for those whose kernels are kept.
fn build<'a>(
    kernel_compiler: &mut KernelCompiler,
    (task, kernels): (&'a Task, &Kernels),
    schedules: &[&Schedule],
) -> Result<Vec<BuiltProgram<'a>>, MeasureError> {
    let lower = |schedule: &&Schedule| {
        Ok((lowered(task, schedule, &kernel_compiler.machine)?, kernels.kept(schedule).cloned()))
    };
    let programs: Vec<_> = schedules.iter().map(lower).collect();
    let missing: Vec<_> = programs.iter().flatten().filter(|p| p.1.is_none()).map(|p| &p.0).collect();
    let mut built = kernel_compiler.build(&missing, "candidates")?.into_iter();
    let mut next = || built.next().expect("the kernel compiler answers for every program");
    let finish = |program: Result<(Scheduled<'a>, Option<Built>), Failure>| {
        let (program, kept) = program?;
        Ok((program, kept.map_or_else(&mut next, Ok)?))
    };
    Ok(programs.into_iter().map(finish).collect())
}

fn broken_default(task: &Task) -> impl Fn(Failure) -> MeasureError {
    |failure| MeasureError::DefaultKernel { task: task.key(), failure }
}

/// The time that even a scalar kernel on a busy machine finishes in.
fn generous_limit(task: &Task) -> Duration {
    let elements: f64 = task.dag().stages().iter().map(|stage| stage.elements() as f64).sum();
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
        Ok(Self { pool, kernel_compiler, seed, kernels: HashMap::new(), recent_checks: VecDeque::new(), spent })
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
            let limit = usable_memory() / 8;
            if bytes > limit {
                return Err(MeasureError::TooLarge { task: task.key(), bytes, limit });
            }
            let schedule = Space::new(task, self.machine()).default_schedule().clone();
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
        let Kernels { default, best } = &self.kernels[&task.key()];
        let (schedule, built) = best.as_ref().filter(|_| choice == KernelChoice::Best).unwrap_or(default);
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
        if let Some(check_data) =
            self.recent_checks.iter().position(|f| f.task == task.key()).and_then(|at| self.recent_checks.remove(at))
        {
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
        let program = build(&mut self.kernel_compiler, (task, &self.kernels[&task.key()]), &[schedule])?.swap_remove(0);
        self.spent.compiling += started.elapsed();
        let (program, built) = match program {
            Ok(pair) => pair,
            Err(failure) => return Ok(Err(failure)),
        };
        let started = Instant::now();
        let check_data = self.check_data(task)?;
        let checked = self.pool.on_one(|worker| check_data.check(worker, &program, &Job::new(task, &built)))?;
        self.put_back(check_data, checked.is_ok().then_some((schedule, &built)));
        self.spent.running += started.elapsed();
        Ok(checked.map(drop))
    }

    /// Times the kernel of each task that was last found best, or else its default, as if inside `network`. Each
    /// time is the median of `runs`.
    pub fn time_best(&mut self, network: &Network, runs: usize) -> Result<Vec<Duration>, MeasureError> {
        self.prepare(&network.tasks)?;
        self.pool.set_ring(network.weight_bytes().min(MAX_RING_BYTES));
        let time = |task: &Task| {
            let Kernels { default, best } = &self.kernels[&task.key()];
            // The inputs are whatever the last task left, which changes no timing.
            let job = Job::new(task, &best.as_ref().unwrap_or(default).1);
            let timings = self
                .pool
                .on_one(|worker| worker.time(&[&job], runs, generous_limit(task))?.map_err(MeasureError::Worker))?;
            Ok(median(&timings).unwrap_or_default())
        };
        network.tasks.iter().map(time).collect()
    }

    /// Returns check data to the cache, with the task's best kernel if one has just passed its check.
    fn put_back(&mut self, check_data: CheckData, best: Option<(&Schedule, &Built)>) {
        if let (Some((schedule, built)), Some(kernels)) = (best, self.kernels.get_mut(&check_data.task)) {
            kernels.best = Some((schedule.clone(), built.clone()));
        }
        self.recent_checks.push_back(check_data);
        while self.recent_checks.len() > 1
            && self.recent_checks.iter().map(CheckData::bytes).sum::<usize>() > MAX_CHECK_BYTES
        {
            self.recent_checks.pop_front();
        }
    }

    /// Evaluates `network` step by step, without the library's arena, weights file, routines or guards.
    pub fn evaluate(
        &mut self,
        network: &Network,
        choice: KernelChoice,
        inputs: &[Tensor],
    ) -> Result<Vec<Tensor>, MeasureError> {
        self.prepare(&network.tasks)?;
        let mut alive: HashMap<_, _> =
            network.inputs.iter().map(|port| port.tensor).zip(inputs.iter().cloned()).collect();
        let steps = network.steps();
        let reads = steps.iter().enumerate().flat_map(|(n, step)| step.inputs().iter().map(move |&tensor| (tensor, n)));
        let last_use: HashMap<_, _> =
            reads.chain(network.outputs.iter().map(|port| (port.tensor, usize::MAX))).collect();
        for (n, &step) in steps.iter().enumerate() {
            let load = |tensor: &TensorId| network.tensors[tensor.0].constant.as_ref().map(Constant::load).transpose();
            let constants = step.inputs().iter().map(load).collect::<Result<Vec<_>, _>>()?;
            let arguments: Vec<&Tensor> =
                step.inputs().iter().zip(&constants).map(|(id, c)| c.as_ref().unwrap_or_else(|| &alive[id])).collect();
            let outputs = match step {
                Step::Task(_, call) => self.run_kept(&network.tasks[call.task], choice, &arguments)?.0,
                Step::Routine(call) => vec![call.routine.run(&arguments)],
            };
            alive.extend(step.outputs().iter().copied().zip(outputs));
            alive.retain(|tensor, _| last_use.get(tensor).is_some_and(|&last| last > n));
        }
        Ok(network.outputs.iter().filter_map(|port| alive.remove(&port.tensor)).collect())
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
        let task = batch.task;
        self.prepare(std::slice::from_ref(task))?;
        let started = Instant::now();
        let check_data = self.check_data(task)?;
        self.pool.set_ring(batch.weight_bytes.min(MAX_RING_BYTES));
        let kernels = &self.kernels[&task.key()];
        let kernel_compiler = &mut self.kernel_compiler;
        let default = Job::new(task, &kernels.default.1);
        let context = BatchContext { check_data: &check_data, default: &default, collecting: batch.best.is_none() };

        // A GPU is timed while later candidates compile. Whatever runs on the host's cores must have them to itself.
        let overlaps = kernel_compiler.machine.gpu.as_ref().is_some_and(|gpu| !gpu.on_host);
        let schedules: Vec<&Schedule> = batch.candidates.iter().chain(batch.best).collect();
        let (compiled, arriving) = std::sync::mpsc::channel();
        let compile = move || {
            let compiling = Instant::now();
            let mut first_ready = None;
            let mut best = None;
            let wave = if overlaps { usable_cpus() } else { schedules.len().max(1) };
            for (first, schedules) in (0..).step_by(wave).zip(schedules.chunks(wave)) {
                let programs = build(kernel_compiler, (task, kernels), schedules)?;
                first_ready.get_or_insert(compiling.elapsed());
                for (n, program) in (first..).zip(programs) {
                    if n < batch.candidates.len() {
                        drop(compiled.send((n, Arc::new(program))))
                    } else {
                        best = program.ok()
                    }
                }
            }
            Ok::<_, MeasureError>((first_ready.unwrap_or_default(), best))
        };
        let (compiled, timed) = std::thread::scope(|scope| {
            let compiling = scope.spawn(compile);
            let timed = self.pool.share(context, arriving);
            (compiling.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), timed)
        });
        let (waited, best) = compiled?;
        let (programs, mut entries): (Vec<_>, Vec<_>) = timed?.into_iter().unzip();

        let mut sound_best = None;
        if let (Some(schedule), Some((program, built))) = (batch.best, &best) {
            // A kept kernel has passed its check. One that fails it now leaves the default to be beaten.
            let check = |worker: &mut Worker| check_data.check(worker, program, &Job::new(task, built));
            let sound = kernels.kept(schedule).is_some() || self.pool.on_one(check)?.is_ok();
            sound_best = sound.then_some((schedule, built));
        }
        if batch.best.is_some() {
            let best_job = sound_best.map_or(default.clone(), |sound_best| Job::new(task, sound_best.1));
            entries =
                self.pool.on_one(|worker| compare_with_best(worker, context, entries.clone(), best_job.clone()))?;
        }
        let winner = entries.iter().rposition(|entry| entry.0.versus_best.is_some_and(|ratio| ratio < 1.0));
        let winner = winner.and_then(|n| Some((&batch.candidates[n], &(*programs[n].1).as_ref().ok()?.1)));
        self.put_back(check_data, winner.or(sound_best));
        self.spent.compiling += waited;
        self.spent.running += started.elapsed().saturating_sub(waited);
        Ok(entries.into_iter().map(|entry| entry.0).collect())
    }
}
