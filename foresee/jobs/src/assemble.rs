//! From the best schedules to a checked library in the output folder.

use crate::backend::compiler_for;
use crate::folder::{Folder, MANIFEST};
use crate::library_check::{build_checked, compile_checked, everywhere, schedules_of, verify, write};
use crate::manifest::{self, Function, Manifest, SizeTiming};
use crate::race::race;
use crate::ranges::curve;
use crate::tuned::{api_of, intact_build};
use crate::{Error, Event, Target, TunedNetwork};
use foresee_codegen::Regions;
use foresee_dataset::Toolchain;
use foresee_graph::Network;
use foresee_measure::{LocalMeasurer, Measurer, compile_library, host_isas, host_machine, library_file};
use foresee_program::{Machine, Schedule, TaskKey};
use foresee_queue::{Cutoff, Fleet, NetworkSchedules, NetworkTiming};
use foresee_tune::{SizedResult, TaskResult};
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

/// What was built, and what the final timing found.
pub(crate) struct Built {
    /// One for each task.
    pub schedules: Vec<Schedule>,
    /// The library in use.
    pub latency: Duration,
    /// Each task's kernel alone.
    pub kernels: Vec<Duration>,
    /// The kernels added up by their weights.
    pub estimate: Duration,
    /// The library with the default kernels, and with those that the search started from.
    pub with_defaults: Option<Duration>,
    pub with_initial: Option<Duration>,
    /// The cost model that chose the latter.
    pub initial_cost_model: Option<String>,
}

/// A new build, before it is known whether it is the faster.
struct Made {
    function: Function,
    timing: NetworkTiming,
    regions: Vec<Regions>,
    sizes: Vec<SizeTiming>,
}

/// The schedules that were chosen with no trials, and the name of what chose them.
#[derive(Default)]
struct FirstGuess {
    schedules: Vec<Schedule>,
    cost_model: Option<String>,
}

/// A network, and the folder and name of its library.
#[derive(Clone, Copy)]
pub(crate) struct Assembly<'a> {
    pub network: &'a Network,
    pub name: &'a str,
    pub folder: &'a Folder,
    /// Where the search stood before its first trial, and after its last. Both are empty if there was none.
    pub initial: &'a HashMap<TaskKey, TaskResult>,
    pub found: &'a HashMap<TaskKey, TaskResult>,
    /// The name of what the search started from.
    pub cost_model: Option<&'a str>,
}

pub(crate) fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

impl Assembly<'_> {
    /// What was chosen for `machine` with no trials: by this call, or else by the one that made the first.
    fn first_guess(self, machine: &Machine) -> Option<FirstGuess> {
        let tasks = || self.network.tasks.iter().map(|task| task.key());
        let untried = |key: TaskKey| Some(self.initial.get(&key).filter(|it| it.trials == 0)?.best.clone());
        let earlier = manifest::read::<Manifest>(&self.folder.root().join(MANIFEST)).ok();
        let earlier = earlier.filter(|earlier| earlier.function.machine == *machine);
        let earlier = earlier.and_then(|Manifest { initial_schedules, initial_cost_model, .. }| {
            let schedules = tasks().map(|key| initial_schedules.get(&key).cloned()).collect::<Option<_>>()?;
            Some(FirstGuess { schedules, cost_model: initial_cost_model })
        });
        match tasks().map(untried).collect::<Option<Vec<_>>>() {
            Some(schedules) if earlier.as_ref().is_none_or(|earlier| earlier.schedules != schedules) => {
                Some(FirstGuess { schedules, cost_model: self.cost_model.map(String::from) })
            }
            _ => earlier,
        }
    }

    fn initial_schedules(self, machine: &Machine) -> Option<Vec<Schedule>> {
        Some(self.first_guess(machine)?.schedules)
    }

    /// Builds the library from the `best` schedules of each task, and puts it in use unless the one in use is faster.
    pub fn here(
        self,
        best: &SizedResult,
        measurer: &mut LocalMeasurer,
        report: &mut dyn FnMut(Event),
    ) -> Result<Built, Error> {
        let Self { network, name, folder, .. } = self;
        self.conclude(measurer.toolchain().clone(), report, |build| {
            let (regions, mut notices) = verify(network, best.regions.clone(), measurer)?;
            let (function, mut new, inputs) = build_checked(build, network, name, &regions, measurer)?;
            let target = match (api_of(measurer.machine()), new.placement() as usize) {
                (None, threads) => Target { threads: Some(threads), ..Target::default() },
                // `gpus` has a bit for each of 64 devices.
                (api, number) => Target { api, gpus: 1 << (number % 64), ..Target::default() },
            };
            let is_rival = folder.keeps_faster_build()
                && intact_build(folder.root()).is_ok_and(|(_, old)| old.function == function);
            let old = is_rival.then(|| TunedNetwork::open_on(folder.root(), target).ok()).flatten();
            let mut old = old.map(|old| old.library);
            let first_run = new.latest_time();
            let (sizes, old_over_new) = curve(network, &best.samples, &mut new, old.as_mut())?;
            let initial = self.initial_schedules(measurer.machine());
            let mut timing = race(network, measurer, (new, first_run), old, initial.as_deref(), &inputs)?;
            // With ranges, the earlier library stays only if it is faster at the other sizes too.
            timing.earlier = timing.earlier.filter(|_| old_over_new <= 1.0);
            notices.extend(measurer.take_losses());
            let timing = NetworkTiming { schedules: schedules_of(network, &regions), notices, ..timing };
            Ok(Made { function, timing, regions, sizes })
        })
    }

    /// Builds the library for the machine of a fleet, and puts it in use unless the one in use is faster. A worker
    /// checks and times a twin with stand-in weights, and the library with the real ones is built here.
    pub fn for_fleet(
        self,
        best: Vec<Schedule>,
        fleet: &mut Fleet,
        cutoff: Cutoff<'_>,
        report: &mut dyn FnMut(Event),
    ) -> Result<Built, Error> {
        let Self { network, name, folder, .. } = self;
        let kind = fleet.kind().clone();
        let report = RefCell::new(report);
        let notify = |notice| report.borrow_mut()(Event::Notice(notice));
        self.conclude(kind.toolchain.clone(), &mut |event| report.borrow_mut()(event), |build| {
            let old = intact_build(folder.root()).ok().map(|(_, old)| old);
            let old = old.filter(|old| folder.keeps_faster_build() && old.function.machine == kind.machine);
            let of_build = |old: &Manifest| {
                network.tasks.iter().map(|task| old.schedules.get(&task.key()).cloned()).collect::<Option<Vec<_>>>()
            };
            let earlier = old.as_ref().and_then(of_build);
            let schedules = NetworkSchedules { best, earlier, initial: self.initial_schedules(&kind.machine) };
            let mut timing = fleet.time_network(network, schedules, cutoff, &notify)?;
            let regions = everywhere(timing.schedules.clone());
            let function = write(build, network, name, &regions, &kind.machine)?;
            timing.earlier = timing.earlier.filter(|_| old.is_some_and(|old| old.function == function));

            let machine = &kind.machine;
            let compiler = compiler_for(&kind)?;
            let host = host_machine(None);
            if machine.gpu.is_none()
                && kind.architecture == std::env::consts::ARCH
                && host_isas().contains(&machine.isa)
                && machine.extensions.iter().all(|extension| host.extensions.contains(extension))
            {
                compile_checked(build, network, &function, &mut LocalMeasurer::new(host, compiler, 0)?)?;
            } else {
                compile_library(&compiler, build, &function.prefix, machine)?;
                timing.notices.push("the library was checked only on the worker, with stand-in weights".into());
            }
            Ok(Made { function, timing, regions, sizes: Vec::new() })
        })
    }

    /// Has `make` fill a new build, and keeps the faster of that and the one in use.
    fn conclude(
        self,
        toolchain: Toolchain,
        report: &mut dyn FnMut(Event),
        make: impl FnOnce(&Path) -> Result<Made, Error>,
    ) -> Result<Built, Error> {
        let Self { network, folder, .. } = self;
        let build = self.folder.new_build()?;
        let result = make(&build).and_then(|Made { function, timing, regions, sizes }| {
            let NetworkTiming {
                schedules,
                latency,
                earlier,
                kernels,
                with_defaults,
                with_initial,
                peak_flops,
                notices,
            } = timing;
            notices.into_iter().for_each(|notice| report(Event::Notice(notice)));
            let seconds = network.total(|task| kernels[task].as_secs_f64());
            let estimate = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
            let first = self.first_guess(&function.machine).unwrap_or_default();
            let initial_cost_model = first.cost_model;
            let built =
                Built { schedules, latency, kernels, estimate, with_defaults, with_initial, initial_cost_model };
            if let Some(earlier) = earlier.filter(|&earlier| earlier < latency) {
                let notice = format!("keeping the earlier build, which takes {earlier:.2?} against {latency:.2?}");
                report(Event::Notice(notice));
                return Ok(Built { latency: earlier, ..built });
            }
            let keys = || network.tasks.iter().map(|task| task.key());
            let source = |(key, shipped): (TaskKey, &Schedule)| {
                Some((key, self.found.get(&key).filter(|found| found.best == *shipped)?.source?))
            };
            let manifest = Manifest {
                initial_schedules: keys().zip(first.schedules).collect(),
                initial_cost_model: built.initial_cost_model.clone(),
                library_hash: manifest::hash_file(&build.join(library_file(&function.prefix)))?,
                function,
                toolchain,
                latency_ms: Some(milliseconds(latency)),
                members: Vec::new(),
                estimated_ms: milliseconds(estimate),
                default_ms: with_defaults.map(milliseconds),
                no_trials_ms: with_initial.map(milliseconds),
                sources: keys().zip(&built.schedules).filter_map(source).collect(),
                kernels_ms: keys().zip(built.kernels.iter().copied().map(milliseconds)).collect(),
                peak_gflops: peak_flops.map(|rate| rate / 1e9),
                regions: keys().zip(regions).filter(|(_, regions)| !regions.later.is_empty()).collect(),
                sizes,
                schedules: keys().zip(built.schedules.iter().cloned()).collect(),
            };
            manifest::write(&build.join(MANIFEST), &manifest)?;
            folder.publish(&build).map(|()| built)
        });
        let swept = folder.sweep();
        result.and_then(|built| swept.map(|()| built))
    }
}
