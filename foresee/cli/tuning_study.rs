//! `study tuning`.

use crate::arguments::TuningStudy;
use crate::networks::{open, start, start_folder};
use crate::output::{Outcome, Progress, table};
use foresee_jobs::{CommandFiles, Error, Event};
use foresee_research::tuning_study::{ArmSummary, Libraries, Options, Summary};
use serde_json::json;
use std::collections::HashSet;
use std::sync::atomic::AtomicBool;

pub fn run(arguments: &TuningStudy, stop: &AtomicBool) -> Result<Outcome, Error> {
    let TuningStudy { network, output, cost_model, time, seeds, seed, arm, fixed, machine } = arguments;
    let network = open(network, fixed)?;
    let mut options = Options::default();
    options.cost_model = start(cost_model)?;
    options.time = *time;
    options.target = machine.into();
    options.seeds = *seed..seed.saturating_add(u64::from(*seeds));
    for seed in options.seeds.clone() {
        let runs = output.join(format!("seed-{seed}"));
        CommandFiles::default().reads_all(start_folder(cost_model)).writes_folder(runs).check()?;
    }
    if !arm.is_empty() {
        options.arms = arm.clone();
    }
    let mut progress = Progress::new();
    let mut said = HashSet::new();
    let summary = foresee_research::tuning_study::run(&network, output, &options, stop, &mut |event| match event {
        Event::Stage(stage) => progress.say(&stage),
        Event::Notice(notice) if said.insert(notice.clone()) => progress.say(&format!("note: {notice}")),
        Event::Round(round) => progress.update(&format!("{} trials", round.trials), None),
        _ => {}
    })?;
    let text = format!("{}\nwrote {}", describe(&summary), output.join("curves.svg").display());
    Ok(Outcome { text, json: json!(summary) })
}

/// The median of the seeds' values, and their range if there are several.
pub fn spread(values: impl IntoIterator<Item = f64>, show: impl Fn(f64) -> String) -> String {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    match values[..] {
        [] => "-".into(),
        [only] => show(only),
        [least, .., most] => {
            let median = (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0;
            format!("{} ({} to {})", show(median), show(least), show(most))
        }
    }
}

fn describe(Summary { arms, seeds, .. }: &Summary) -> String {
    let ratio = |ratio: f64| format!("{ratio:.3}");
    let row = |ArmSummary { arm, seconds, sooner, last, .. }: &ArmSummary| {
        let times = |times: f64| if times > 0.0 { format!("{times:.2}") } else { "never".into() };
        let [low, middle, full] = sooner.each_ref().map(|seeds| spread(seeds.iter().flatten().copied(), times));
        let taken = |seconds: f64| if seconds.is_finite() { format!("{seconds:.0}") } else { "never".into() };
        let seconds = spread(seconds[2].iter().map(|seconds| seconds.unwrap_or(f64::INFINITY)), taken);
        [arm.name().into(), low, middle, full, seconds, spread(last.iter().copied(), ratio)]
    };
    let head = ["arm", "80%", "90%", "100%", "seconds to 100%", "last over best known"];
    let mut text = format!(
        "Times sooner than the baseline to a share of its final speed; a dash where the defaults had it already.\n{}\n",
        table(head, arms.iter().map(row))
    );
    let libraries: Vec<&Libraries> = seeds.iter().filter_map(|seed| seed.libraries.as_ref()).collect();
    if let Some(first) = libraries.first() {
        let over = |of: fn(&Libraries) -> f64| spread(libraries.iter().map(|it| of(it)), ratio);
        let rows = [
            ["default schedules".into(), over(|it| it.untuned)],
            ["--trials 0".into(), over(|it| it.no_trials)],
            [format!("--time {:.0}s", first.early_seconds), over(|it| it.early)],
        ];
        text += &format!("\n{}\n", table(["whole network", "over best known"], rows));
    }
    text
}
