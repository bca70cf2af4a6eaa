//! The bundle that a tuning starts from.

use crate::folder::MANIFEST;
use crate::locate::{bundle_in, open_dataset};
use crate::marker::{MODEL, RECORDS};
use crate::{CommandFiles, Error, Event, Start, TuneOptions, WarmStart};
use foresee_graph::Network;
use foresee_models::Bundle;
use foresee_program::{Machine, Task};
use foresee_tune::WithCompiler;
use std::path::Path;

impl Start {
    /// Reads the bundle or the output folder's model at `path`, for tuning into `out`. It fails if that tuning would write
    /// among the bundle's files.
    pub fn load(path: &Path, out: &Path) -> Result<Self, Error> {
        let folder = bundle_in(path)?;
        let own = out.join(MODEL);
        // Going on with the output folder's own model is what resuming does.
        if folder.canonicalize().ok() != own.canonicalize().ok() {
            CommandFiles::default().reads(path).writes_folder(out.join(RECORDS)).writes_folder(own).check()?;
        }
        Ok(Self::Folder { bundle: Box::new(Bundle::load(folder)?), path: path.into() })
    }
}

/// The bundle that `start` names where there is nothing to resume, if any.
pub fn bundle_of(start: &Start) -> Result<Option<Bundle>, Error> {
    Ok(match start {
        Start::Scratch => None,
        Start::Resume | Start::Pretrained => Some(crate::pretrained()?),
        Start::Bundle(bundle) | Start::Folder { bundle, .. } => Some(Bundle::clone(bundle)),
        Start::Own(_) => return Err(Error::Request("only `tune` takes a model of your own".into())),
    })
}

/// A CPU's bundle says nothing of a GPU's programs, nor the other way round.
pub(crate) fn other_kind(bundle: &Bundle, machine: &Machine) -> Error {
    Error::Request(format!("the bundle is for another kind of machine ({}) than this ({machine})", bundle.machine()))
}

fn fitted(bundle: Bundle, options: &TuneOptions, machine: &Machine, report: &mut dyn FnMut(Event)) -> Bundle {
    let own = bundle.rule();
    let rule = options.families.unwrap_or(bundle.rule());
    if rule != own {
        let notice = format!("the bundle has families by {own}, not {rule}, so only its model of all families is used");
        report(Event::Notice(notice));
    }
    if bundle.machine() != machine && bundle.stored_tasks().all(|(_, measured_on)| measured_on != machine) {
        report(Event::Notice(format!(
            "the bundle was trained for another machine ({}) than this ({machine}); it adapts as tuning goes",
            bundle.machine()
        )));
    }
    bundle.with_rule(rule)
}

/// The bundle that an earlier call left in the output folder `out`, unless this one starts afresh.
pub(crate) fn saved_model(out: &Path, options: &TuneOptions) -> Result<Option<Bundle>, Error> {
    let path = out.join(MODEL);
    if options.overwrite || !path.join(MANIFEST).exists() {
        return Ok(None);
    }
    match (Bundle::load(&path), &options.cost_model) {
        (Err(error), Start::Resume) => {
            Err(Error::file(out, format!("its model cannot be resumed; name another with --cost-model: {error}")))
        }
        (loaded, _) => Ok(loaded.ok()),
    }
}

/// Why a tuning that resumes `saved` does not go on with the whole of it, if so. Saving its own model would lose the
/// rest.
pub(crate) fn reason_to_keep(saved: &Bundle, options: &TuneOptions, machine: &Machine) -> Option<&'static str> {
    if !matches!(options.cost_model, Start::Resume) {
        None
    } else if !saved.machine().is_same_kind(machine) {
        Some("it is for another kind of machine")
    } else if options.families.is_some_and(|rule| rule != saved.rule()) {
        Some("it has other families")
    } else {
        (options.warm_start != WarmStart::Both).then_some("this run uses only a part of it")
    }
}

/// What a tuning starts from.
pub(crate) struct StartingPoint {
    /// As [`TuneReport::cost_model`](crate::TuneReport::cost_model) gives it.
    pub name: String,
    /// The id of that bundle, if it is one.
    pub id: Option<String>,
    /// Whether it goes on with the tuning that the output folder holds.
    pub resumes: bool,
}

/// The bundle that `start` names on `machine`, if any, with its name. `saved` is that of the output folder `out`.
fn named_bundle(
    start: &Start,
    saved: Option<&Bundle>,
    out: &Path,
    machine: &Machine,
) -> Result<(String, Option<Bundle>), Error> {
    Ok(match (start, saved) {
        (Start::Resume, Some(saved)) if saved.machine().is_same_kind(machine) => {
            (out.join(MODEL).display().to_string(), Some(saved.clone()))
        }
        (Start::Resume | Start::Pretrained, _) => ("pretrained".into(), bundle_of(start)?),
        (Start::Folder { path, .. }, _) => (path.display().to_string(), bundle_of(start)?),
        (Start::Bundle(bundle), _) => (format!("bundle {}", bundle.id()), bundle_of(start)?),
        (Start::Scratch, _) => ("scratch".into(), None),
        (Start::Own(_), _) => ("own".into(), None),
    })
}

/// The bundle to tune with, and where it came from. `saved` is that of the output folder `out`.
pub(crate) fn starting_model(
    networks: &[Network],
    (out, saved): (&Path, Option<&Bundle>),
    options: &TuneOptions,
    machine: &Machine,
    report: &mut dyn FnMut(Event),
) -> Result<(Bundle, StartingPoint), Error> {
    let (name, named) = named_bundle(&options.cost_model, saved, out, machine)?;
    let resumes = matches!(options.cost_model, Start::Resume) && saved.is_some();
    let mut start = StartingPoint { name, id: named.as_ref().map(Bundle::id), resumes };
    let mut bundle = match named {
        Some(bundle) if bundle.machine().is_same_kind(machine) => fitted(bundle, options, machine, report),
        Some(bundle) if matches!(options.cost_model, Start::Bundle(_) | Start::Folder { .. }) => {
            return Err(other_kind(&bundle, machine));
        }
        Some(_) => {
            report(Event::Notice("the shipped bundle knows only CPUs, so tuning starts from scratch".into()));
            start = StartingPoint { name: "scratch".into(), id: None, resumes };
            Bundle::scratch(options.families.unwrap_or_default(), machine)
        }
        None => Bundle::scratch(options.families.unwrap_or_default(), machine),
    };
    let tasks: Vec<&Task> = networks.iter().flat_map(|network| &network.tasks).collect();
    let held_out = bundle.training().held_out.clone();
    for path in &options.experience {
        if bundle.learn_from(&open_dataset(path)?, &tasks, machine, &WithCompiler) == 0 {
            report(Event::Notice(format!("{} has no records of operators like these", path.display())));
        }
    }
    for name in held_out.iter().filter(|name| !bundle.training().held_out.contains(name)) {
        report(Event::Notice(format!("with this experience, the bundle no longer holds out {name}")));
    }
    let bundle = match options.warm_start {
        WarmStart::Both => bundle,
        WarmStart::Model => bundle.without_schedules(),
        WarmStart::Schedules => bundle.without_models(),
    };
    Ok((bundle, start))
}
