//! Building a library for machines that are not at hand. The cost model chooses, and nothing is timed.

use crate::error::At;
use crate::folder::{Folder, MANIFEST};
use crate::library_check::{compile_checked, schedules_of, verify, write};
use crate::manifest::{self, Function, Manifest, Member};
use crate::rewriting::predicted_seconds;
use crate::search::check_files;
use crate::start::{bundle_of, other_kind};
use crate::tuned::seeded_inputs;
use crate::{Error, Event, MachineFile, TuneOptions};
use foresee_codegen::{Ports, Regions, checker_data, checker_source, chooser_sources, member_prefix, symbol_prefix};
use foresee_dataset::{DatasetWriter, Measurement, Toolchain};
use foresee_graph::Network;
use foresee_measure::{
    Batch, Compiler, Emulated, KernelChoice, LocalMeasurer, MeasureError, Measurer, emulate, host_machine,
    library_file, link_library,
};
use foresee_models::Bundle;
use foresee_program::{DType, Machine, Task};
use foresee_tune::{Budget, Tuner};
use serde::Serialize;
use std::cmp::Reverse;
use std::fs::{self, File};
use std::path::Path;
use std::time::Instant;

/// Each has its own kernels and its own copy of the weights.
pub(crate) const MAX_MACHINES: usize = 16;
/// The checker's largest relative error. Narrow numbers tip by whole steps when a sum rounds otherwise, and a fault
/// gives about 1.
const TOLERANCE: f64 = 0.02;
const NARROW_TOLERANCE: f64 = 0.3;

/// How the answers of one machine's kernels were checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Checked {
    /// On this processor, which has their instructions.
    Natively,
    /// Under QEMU.
    Emulated,
    /// Not at all.
    No,
}

/// What was built for one machine.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MachineReport {
    /// Its description.
    pub machine: String,
    /// A prediction from other processors' records.
    pub estimated_ms: f64,
    /// How its answers were checked.
    pub checked: Checked,
}

/// What [`build_for`] made.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BuildReport {
    /// The estimate for the first of `machines`.
    pub estimated_ms: f64,
    /// In the order in which the library prefers them.
    pub machines: Vec<MachineReport>,
    /// Checks the library's answers on the machine that runs it, in the library's folder.
    pub check_command: String,
    /// The time that this call took.
    pub seconds: f64,
}

/// A machine on which nothing can be measured.
struct Absent<'a>(&'a Machine, &'a Toolchain);

impl Measurer for Absent<'_> {
    fn machine(&self) -> &Machine {
        self.0
    }

    fn toolchain(&self) -> &Toolchain {
        self.1
    }

    fn measure(&mut self, _: &Batch<'_>) -> Result<Vec<Measurement>, MeasureError> {
        Err(MeasureError::NotAtHand)
    }
}

/// The sources of a library for so many machines.
pub(crate) fn sources(prefix: &str, machines: usize) -> Vec<String> {
    let members = (0..machines).filter(|_| machines > 1).map(|position| member_prefix(prefix, position));
    [prefix.to_owned()].into_iter().chain(members).map(|it| format!("{it}.c")).collect()
}

/// The checker's source, and its data.
pub(crate) fn checker_files(prefix: &str) -> [String; 2] {
    [format!("check_{prefix}.c"), format!("{prefix}.check")]
}

/// Builds the library of `network` for `machines` into the folder `out`. With several, it picks one's kernels when it
/// loads. Of `options` it takes the cost model, the name and `overwrite`.
pub fn build_for(
    network: &Network,
    machines: &[MachineFile],
    out: &Path,
    options: &TuneOptions,
    report: &mut dyn FnMut(Event),
) -> Result<BuildReport, Error> {
    let started = Instant::now();
    let machines = in_order(machines)?;
    network.check_weights()?;
    check_files(network.as_ref(), out, options)?;
    let compiler = Compiler::for_architecture(&machines[0].architecture)?;
    let bundle =
        bundle_of(&options.cost_model)?.unwrap_or_else(|| Bundle::scratch(Default::default(), &machines[0].machine));
    if !bundle.machine().is_same_kind(&machines[0].machine) {
        return Err(other_kind(&bundle, &machines[0].machine));
    }
    let checks = checks_of(network)?;
    let folder = Folder::open(out, network.as_ref(), options.overwrite)?;
    let mut builder = Builder {
        network,
        prefix: symbol_prefix(options.name.as_ref().unwrap_or(&network.name)),
        build: &folder.new_build()?,
        compiler,
        bundle,
        writer: DatasetWriter::open_to_append(folder.records(), options.overwrite)?,
        checks,
    };
    let built = builder.all(&machines, report).and_then(|built| folder.publish(builder.build).map(|()| built));
    let swept = folder.sweep();
    let described = built.and_then(|built| swept.map(|()| built))?;
    let listed = sources(&builder.prefix, machines.len()).join(" ");
    let [checker, _] = checker_files(&builder.prefix);
    Ok(BuildReport {
        estimated_ms: described[0].estimated_ms,
        machines: described,
        check_command: format!("cc -O1 {checker} {listed} -o check -lpthread -lm && ./check"),
        seconds: started.elapsed().as_secs_f64(),
    })
}

/// `machines` without repeats, those with the widest vectors and the most instructions first.
fn in_order(given: &[MachineFile]) -> Result<Vec<&MachineFile>, Error> {
    let mut machines: Vec<&MachineFile> = Vec::new();
    for file in given {
        file.check().map_err(Error::Request)?;
        if file.system != std::env::consts::OS || file.architecture != given[0].architecture {
            let (ours, theirs) = ((std::env::consts::OS, &given[0].architecture), (&file.system, &file.architecture));
            return Err(Error::Request(format!(
                "this library is for {} on {}, and cannot serve {} on {}",
                ours.0, ours.1, theirs.0, theirs.1
            )));
        }
        // The library tells machines apart by no more than this, so it would never pick the second of two.
        let traits = |it: &Machine| (it.isa, it.extensions.clone(), it.l1_bytes, it.l2_bytes, it.threads);
        let is_new = machines.iter().all(|known| traits(&known.machine) != traits(&file.machine));
        machines.extend(is_new.then_some(file));
    }
    if !(1..=MAX_MACHINES).contains(&machines.len()) {
        return Err(Error::Request(format!("a library is for 1 to {MAX_MACHINES} machines")));
    }
    machines.sort_by_key(|it| Reverse((it.machine.isa.lanes(), it.machine.extensions.len())));
    Ok(machines)
}

/// The checker's data: seeded inputs, and what this machine's default kernels make of them.
fn checks_of(network: &Network) -> Result<Vec<u8>, Error> {
    let inputs = seeded_inputs(&Ports::as_it_stands(network).inputs);
    let mut measurer = LocalMeasurer::new(host_machine(None), Compiler::find()?, 0)?;
    let expected = measurer.evaluate(network, KernelChoice::Default, &inputs)?;
    let is_narrow = |task: &Task| {
        task.dag().stages().iter().any(|it| it.dtype == DType::U8) || task.variants().iter().any(|it| it.is_coarse())
    };
    Ok(checker_data(
        network,
        &inputs,
        &expected,
        if network.tasks.iter().any(is_narrow) { NARROW_TOLERANCE } else { TOLERANCE },
    ))
}

struct Builder<'a> {
    network: &'a Network,
    prefix: String,
    build: &'a Path,
    compiler: Compiler,
    bundle: Bundle,
    writer: DatasetWriter,
    checks: Vec<u8>,
}

/// One machine's library, before they are joined.
struct Built {
    function: Function,
    regions: Vec<Regions>,
    checked: Checked,
}

impl Builder<'_> {
    fn put(&self, name: &str, content: impl AsRef<[u8]>) -> Result<(), Error> {
        fs::write(self.build.join(name), content).at(&self.build.join(name))
    }

    fn put_checker(&self, prefix: &str, machine: &Machine) -> Result<(), Error> {
        let [source, data] = checker_files(prefix);
        self.put(&source, checker_source(self.network, machine, prefix))?;
        self.put(&data, &self.checks)
    }

    fn all(&mut self, machines: &[&MachineFile], report: &mut dyn FnMut(Event)) -> Result<Vec<MachineReport>, Error> {
        let mut members = Vec::new();
        for (position, file) in machines.iter().enumerate() {
            report(Event::Stage(format!("building for {}", file.machine)));
            let prefix = if machines.len() > 1 { member_prefix(&self.prefix, position) } else { self.prefix.clone() };
            members.push(self.member(file, &prefix, report)?);
        }
        if members.len() > 1 {
            self.join(&members)?;
        }
        if members.len() > 1 || members[0].checked != Checked::Natively {
            link_library(&self.compiler, self.build, &self.prefix, &sources(&self.prefix, members.len()))?;
        }
        let describe = |it: &Built| {
            let estimated_ms = 1e3 * predicted_seconds(self.network, &it.function.machine)?;
            Ok(MachineReport { machine: it.function.machine.to_string(), estimated_ms, checked: it.checked })
        };
        let described = members.iter().map(describe).collect::<Result<Vec<_>, Error>>()?;
        self.write_manifest(members, described[0].estimated_ms)?;
        Ok(described)
    }

    /// What `--trials 0` would choose on `machine`.
    fn choose(&mut self, machine: &Machine) -> Result<Vec<Regions>, Error> {
        let mut absent = Absent(machine, self.compiler.toolchain());
        let mut model = self.bundle.clone();
        let mut tuner = Tuner::new(&[self.network], model.rule(), &mut absent, &mut model, &mut self.writer, 0)?;
        let no_trials = Budget { deadline: None, trials: Some(0) };
        Ok(tuner.choose_regions(self.network, &tuner.results(), no_trials, &false.into())?.regions)
    }

    fn member(&mut self, file: &MachineFile, prefix: &str, report: &mut dyn FnMut(Event)) -> Result<Built, Error> {
        let Self { network, build, .. } = *self;
        let machine = &file.machine;
        let regions = self.choose(machine)?;
        self.put_checker(prefix, machine)?;
        if file.runs_here() {
            // Kernels give the same answers on any number of threads.
            let mut here = machine.clone();
            here.threads = machine.threads.min(host_machine(None).threads);
            let mut measurer = LocalMeasurer::new(here, self.compiler.clone(), 0)?;
            let (regions, notices) = verify(network, regions, &mut measurer)?;
            notices.into_iter().for_each(|notice| report(Event::Notice(notice)));
            let function = write(build, network, prefix, &regions, machine)?;
            compile_checked(build, network, &function, &mut measurer)?;
            return Ok(Built { function, regions, checked: Checked::Natively });
        }
        let function = write(build, network, prefix, &regions, machine)?;
        let [checker, _] = checker_files(prefix);
        let checked = match emulate(&self.compiler, &file.architecture, build, &[checker, format!("{prefix}.c")]) {
            Emulated::Right => Checked::Emulated,
            Emulated::Wrong(found) => {
                return Err(Error::Request(format!("the built library is wrong and was not kept: {found}")));
            }
            Emulated::NotRun(cause) => {
                report(Event::Notice(format!(
                    "the answers for {machine} were not checked, since nothing here runs them: {cause}"
                )));
                Checked::No
            }
        };
        Ok(Built { function, regions, checked })
    }

    /// Makes one library of the `members`, of which only the sources stay.
    fn join(&self, members: &[Built]) -> Result<(), Error> {
        let path = self.build.join(format!("{}.weights", self.prefix));
        let mut weights = File::create(&path).at(&path)?;
        let mut sized = Vec::new();
        for Built { function: Function { prefix, machine, .. }, checked, .. } in members {
            let own = format!("{prefix}.weights");
            let copied = File::open(self.build.join(&own)).and_then(|mut it| std::io::copy(&mut it, &mut weights));
            sized.push((machine, copied.at(&path)?));
            let compiled = (*checked == Checked::Natively).then(|| library_file(prefix));
            for name in checker_files(prefix).into_iter().chain([own]).chain(compiled) {
                fs::remove_file(self.build.join(name)).at(self.build)?;
            }
        }
        let [header, source] = chooser_sources(self.network, &sized, &self.prefix);
        self.put(&format!("{}.h", self.prefix), header)?;
        self.put(&format!("{}.c", self.prefix), source)?;
        self.put_checker(&self.prefix, sized[0].0)
    }

    fn write_manifest(&self, built: Vec<Built>, estimated_ms: f64) -> Result<(), Error> {
        let keys = || self.network.tasks.iter().map(Task::key);
        let schedules = keys().zip(schedules_of(self.network, &built[0].regions)).collect();
        let function = Function { prefix: self.prefix.clone(), described: built.len(), ..built[0].function.clone() };
        let member = |it: Built| Member { machine: it.function.machine, regions: keys().zip(it.regions).collect() };
        let manifest = Manifest {
            function,
            toolchain: self.compiler.toolchain().clone(),
            library_hash: manifest::hash_file(&self.build.join(library_file(&self.prefix)))?,
            latency_ms: None,
            estimated_ms,
            default_ms: None,
            no_trials_ms: None,
            sources: Default::default(),
            kernels_ms: Default::default(),
            peak_gflops: None,
            schedules,
            initial_schedules: Default::default(),
            initial_cost_model: None,
            regions: Default::default(),
            sizes: Vec::new(),
            members: built.into_iter().map(member).collect(),
        };
        manifest::write(&self.build.join(MANIFEST), &manifest)
    }
}
