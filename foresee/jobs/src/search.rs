//! The search of one call of `tune`: everything but building libraries.

use crate::backend::{MeasureBackend, compiler_for};
use crate::deadline::Deadline;
use crate::folder::Folder;
use crate::journal::Journal;
use crate::locate::records_in;
use crate::marker::{MODEL, RECORDS};
use crate::own_model::OwnModel;
use crate::start::{StartingPoint, reason_to_keep, saved_model, starting_model};
use crate::{CommandFiles, Error, Event, Start, TimeSplit, TuneOptions};
use foresee_dataset::DatasetWriter;
use foresee_graph::Network;
use foresee_models::{Bundle, CheckedModel, CostModel, TreeTrainer};
use foresee_program::TaskKey;
use foresee_tune::{Budget, Objective, SizedResult, StopReason, Strategy, TaskResult, Tuner, WithCompiler};
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

/// With ranges, this share of the time and of the trials goes to other sizes than the typical one.
const OTHER_SIZES: f64 = 0.3;

pub(crate) struct Search<'a> {
    networks: &'a [Network],
    options: &'a TuneOptions,
    pub folder: Folder,
    pub backend: MeasureBackend,
    model: Bundle,
    pub start: StartingPoint,
    /// Where each task stood before this call's first trial.
    pub initial: HashMap<TaskKey, TaskResult>,
    /// The bundle that the folder held.
    saved: Option<Bundle>,
    /// Whether `saved` stays, and gains only the best schedules, since `model` is not its continuation.
    keeps_saved: bool,
    trainer: TreeTrainer,
    writer: DatasetWriter,
    journal: Journal,
    pub time: TimeSplit,
    pub new_trials: usize,
}

/// Where a search ended.
pub(crate) struct Found {
    pub reason: StopReason,
    pub tasks: HashMap<TaskKey, TaskResult>,
    /// The schedules of each network for all its sizes.
    pub sized: Vec<SizedResult>,
    /// What the kernels of each network added up to when they were chosen.
    pub believed: Vec<Option<Duration>>,
}

/// Fails if tuning into `out` would replace a file of the user's, or write among its further experience.
pub(crate) fn check_files(networks: &[Network], out: &Path, options: &TuneOptions) -> Result<(), Error> {
    let own_records = out.join(RECORDS).canonicalize().ok();
    let mut files = CommandFiles::default().writes_folder(out.join(RECORDS)).writes_folder(out.join(MODEL));
    for path in &options.experience {
        // Resuming reads the folder's own records anyway, and only adds to them.
        if options.overwrite || records_in(path)?.canonicalize().ok() != own_records {
            files = files.reads(path);
        }
    }
    files.check()?;
    Folder::check(out, networks, options)
}

impl<'a> Search<'a> {
    /// Locks the folder `out`, and compiles the default kernels.
    pub fn open(
        networks: &'a [Network],
        out: &Path,
        options: &'a TuneOptions,
        started: Instant,
        report: &mut dyn FnMut(Event),
    ) -> Result<Self, Error> {
        if matches!(options.strategy, Strategy::Foresee { p } if !(p > 0.0 && p < 1.0)) {
            return Err(Error::Request("foresee tuning's p must lie between 0 and 1".into()));
        }
        check_files(networks, out, options)?;
        let trainer = options.device.tree_trainer(&WithCompiler)?;
        let mut backend = MeasureBackend::open(options.target, options.queue.as_ref(), options.seed)?;
        if let MeasureBackend::Fleet(fleet) = &backend {
            // A missing compiler should show before the search, not after it.
            compiler_for(fleet.kind())?;
        }
        let measurer = backend.measurer();
        let learning = Instant::now();
        let saved = saved_model(out, options)?;
        let (model, start) = starting_model(networks, (out, saved.as_ref()), options, measurer.machine(), report)?;
        let reason = saved.as_ref().and_then(|saved| reason_to_keep(saved, options, measurer.machine()));
        if let Some(reason) = reason {
            report(Event::Notice(format!("the folder's model is kept and not fine-tuned, since {reason}")));
        }
        let keeps_saved = reason.is_some();
        let train = learning.elapsed().as_secs_f64();
        let folder = Folder::open(out, networks, options.overwrite)?;
        let writer = DatasetWriter::open_to_append(folder.records(), options.overwrite)?;
        let journal = Journal::open(out, measurer.machine().key(), started, writer.stored() == 0)?;
        if let Some(notice) = writer.notice_of_change(measurer.machine(), measurer.toolchain())? {
            report(Event::Notice(notice));
        }
        if let MeasureBackend::Here(measurer) = &mut backend {
            networks.iter().try_for_each(|network| measurer.prepare(&network.tasks))?;
        }
        let time =
            TimeSplit { compile: backend.measurer().spent().compiling.as_secs_f64(), train, ..TimeSplit::default() };
        Ok(Self {
            networks,
            options,
            folder,
            backend,
            model,
            start,
            initial: HashMap::new(),
            saved,
            keeps_saved,
            trainer,
            writer,
            journal,
            time,
            new_trials: 0,
        })
    }

    /// Tunes, and saves the models with the best schedules in them.
    pub fn run(
        &mut self,
        objective: Objective,
        deadline: &Deadline,
        stop: &AtomicBool,
        report: &mut dyn FnMut(Event),
    ) -> Result<Found, Error> {
        let measurer = self.backend.measurer();
        let report = RefCell::new(report);
        let before = measurer.spent();
        let rule = self.model.rule();
        let options = self.options;
        let networks: Vec<&Network> = self.networks.iter().collect();
        let mut own_model = match &options.cost_model {
            Start::Own(model) => Some(OwnModel(&**model)),
            _ => None,
        };
        let keeps_saved = self.keeps_saved || own_model.is_some();
        let mut model = self.trainer.tuning(&mut self.model);
        let used: &mut dyn CostModel = match &mut own_model {
            Some(own) => own,
            None => &mut model,
        };
        let mut checked = CheckedModel::new(used);
        let notify = |notice| report.borrow_mut()(Event::Notice(notice));
        let mut tuner = Tuner::new(&networks, rule, measurer, &mut checked, &mut self.writer, options.seed)?;
        tuner.send_notices_to(&notify);
        let held = tuner.trials();
        if self.initial.is_empty() {
            self.initial = tuner.results();
        }
        let mut noted = Ok(());
        let ranged = networks.iter().filter(|network| network.ranges.is_some()).count();
        let typical_share = if ranged > 0 { 1.0 - OTHER_SIZES } else { 1.0 };
        let started = Instant::now();
        let share_of =
            |from: Instant, end: Instant, share: f64| from + end.saturating_duration_since(from).mul_f64(share);
        let mut run = |tuner: &mut Tuner<'_>| {
            let budget = Budget {
                deadline: deadline.for_search(tuner.estimate()).map(|end| share_of(started, end, typical_share)),
                trials: options.trials.map(|trials| (trials as f64 * typical_share).ceil() as usize),
            };
            tuner.run(options.strategy, objective.clone(), budget, stop, &mut |round| {
                if noted.is_ok() {
                    noted = self.journal.add(round);
                }
                report.borrow_mut()(Event::Round(round.clone()));
            })
        };
        let mut reason = run(&mut tuner)?;
        // Now that the network's latency is known, the final build may need less time than was set aside.
        if reason == StopReason::Time {
            reason = run(&mut tuner)?;
        }
        if let Err(error) = noted {
            notify(format!("a report will lack the end of this run's curve: {error}"));
        }
        let tasks = if self.new_trials == 0 && tuner.trials() == held { self.initial.clone() } else { tuner.results() };
        let trials = options.trials.map(|trials| trials.saturating_sub(tuner.trials()) / ranged.max(1));
        let mut sized = Vec::new();
        for (n, network) in networks.iter().enumerate() {
            let waiting = networks[n..].iter().filter(|network| network.ranges.is_some()).count().max(1);
            let end =
                deadline.for_search(tuner.estimate()).map(|end| share_of(Instant::now(), end, 1.0 / waiting as f64));
            sized.push(tuner.choose_regions(network, &tasks, Budget { deadline: end, trials }, stop)?);
        }
        let new_trials = tuner.trials() - held;
        let believed = (0..networks.len()).map(|n| tuner.estimate_of(n)).collect();
        self.new_trials += new_trials;
        self.time.search += tuner.overhead().searching.as_secs_f64();
        self.time.train += tuner.overhead().training.as_secs_f64();
        // The first guesses of tasks that had no round were scored last.
        checked.take_error().map_or(Ok(()), Err)?;
        drop(model);
        self.time.compile += measurer.spent().compiling.saturating_sub(before.compiling).as_secs_f64();
        self.time.run += measurer.spent().running.saturating_sub(before.running).as_secs_f64();
        let kept = self.saved.as_mut().filter(|_| keeps_saved);
        let parent = kept.as_ref().map_or(self.start.id.clone(), |kept| Some(kept.id()));
        let bundle = kept.unwrap_or(&mut self.model);
        bundle.note_tuning(&self.start.name, parent, options.seed, new_trials, self.start.resumes);
        // A search that goes on, to meet a latency, continues this step.
        self.start.resumes = true;
        for task in self.networks.iter().flat_map(|network| &network.tasks) {
            if let TaskResult { best, versus_default: Some(ratio), .. } = &tasks[&task.key()]
                && bundle.machine().is_same_kind(measurer.machine())
            {
                bundle.store(task, measurer.machine(), best, *ratio);
            }
        }
        let (compacted, saved) =
            rayon::join(|| self.writer.compact(), || bundle.save_among_others(self.folder.model()));
        compacted?;
        saved?;
        Ok(Found { reason, tasks, sized, believed })
    }
}
