//! `study familyseer`.

use crate::arguments::FamilySeerStudy;
use crate::networks::open;
use crate::output::{Outcome, Progress, table};
use crate::tuning_study::spread;
use foresee_jobs::{Error, Event};
use foresee_research::familyseer::{MethodSummary, Options, Seed, Summary};
use serde_json::json;
use std::sync::atomic::AtomicBool;

pub fn run(arguments: &FamilySeerStudy, stop: &AtomicBool) -> Result<Outcome, Error> {
    let FamilySeerStudy { network, output, per_task, seeds, seed, fixed, machine } = arguments;
    let network = open(network, fixed)?;
    let seeds = *seed..seed.saturating_add(u64::from(*seeds));
    let options = Options { per_task: *per_task as usize, seeds, target: machine.into() };
    let mut progress = Progress::new();
    let summary = foresee_research::familyseer::run(&network, output, &options, stop, &mut |event| match event {
        Event::Stage(stage) => progress.say(&stage),
        Event::Round(round) => progress.update(&format!("{} trials", round.trials), None),
        _ => {}
    })?;
    Ok(Outcome { text: describe(&summary), json: json!(summary) })
}

fn describe(Summary { methods, seeds }: &Summary) -> String {
    let times = |times: f64| if times > 0.0 { format!("{times:.2}") } else { "never".into() };
    let cell = |values: &Vec<f64>| spread(values.iter().copied(), times);
    let row = |MethodSummary { method, fewer_trials, sooner, final_speed, .. }: &MethodSummary| {
        let [low, middle, full] = fewer_trials.each_ref().map(cell);
        [method.name().into(), low, middle, full, cell(&sooner[2]), cell(final_speed)]
    };
    let over_defaults = |seed: &Seed| Some(seed.runs[0].curve.last()?.ms / seed.default_ms);
    format!(
        "Times fewer trials than Ansor to a share of its final speed, as the median and the range of the seeds.\n{}\n\n\
         Ansor ends at {} of the time of Foresee's default schedules.",
        table(["method", "80%", "90%", "100%", "100%, times sooner", "final speed"], methods[1..].iter().map(row)),
        spread(seeds.iter().filter_map(over_defaults), times)
    )
}
