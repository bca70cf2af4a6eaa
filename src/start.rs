//! The bundle that a tuning starts from.

use crate::claim::records_in;
use crate::{Error, Event, Start, TuneOptions, WarmStart};
use foresee_dataset::Dataset;
use foresee_graph::Network;
use foresee_models::Bundle;
use foresee_program::{Machine, Task};

/// The bundle that `start` names, if any.
pub(crate) fn bundle_of(start: &Start) -> Result<Option<Bundle>, Error> {
    Ok(match start {
        Start::Scratch => None,
        Start::Pretrained => Some(crate::pretrained()?),
        Start::Bundle(bundle) => Some(Bundle::clone(bundle)),
    })
}

/// A CPU's bundle says nothing of a GPU's programs, nor the other way round.
pub(crate) fn other_kind(bundle: &Bundle, machine: &Machine) -> Error {
    Error::Request(format!("the bundle is for another kind of machine ({}) than this ({machine})", bundle.machine()))
}

fn fitted(bundle: Bundle, options: &TuneOptions, machine: &Machine, report: &mut dyn FnMut(Event)) -> Bundle {
    let (own, rule) = (bundle.rule(), options.families.unwrap_or(bundle.rule()));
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

pub(crate) fn starting_model(
    networks: &[Network],
    options: &TuneOptions,
    machine: &Machine,
    report: &mut dyn FnMut(Event),
) -> Result<Bundle, Error> {
    let mut bundle = match bundle_of(&options.cost_model)? {
        Some(bundle) if bundle.machine().is_same_kind(machine) => fitted(bundle, options, machine, report),
        Some(bundle) if !matches!(options.cost_model, Start::Pretrained) => return Err(other_kind(&bundle, machine)),
        Some(_) => {
            report(Event::Notice("the shipped bundle knows only CPUs, so tuning starts from scratch".into()));
            Bundle::scratch(options.families.unwrap_or_default(), machine)
        }
        None => Bundle::scratch(options.families.unwrap_or_default(), machine),
    };
    let tasks: Vec<&Task> = networks.iter().flat_map(|network| &network.tasks).collect();
    for path in &options.experience {
        if bundle.learn_from(&Dataset::open(records_in(path)?)?, &tasks, machine) == 0 {
            report(Event::Notice(format!("{} has no records of operators like these", path.display())));
        }
    }
    Ok(match options.warm_start {
        WarmStart::Both => bundle,
        WarmStart::Model => bundle.without_schedules(),
        WarmStart::Schedules => bundle.without_models(),
    })
}
