//! `rewrite`, `rules` and `study prices`.

use crate::arguments::{Prices, Rewrite, RulesCommand};
use crate::output::{Outcome, Progress, say, table};
use foresee_graph::Bindings;
use foresee_jobs::{
    CommandFiles, Error, Event, PriceModel, RewriteOptions, RewriteReport, bundle_folder, open_bundle, open_dataset,
};
use foresee_research::rules::{PROPERTIES, Prover, RulesError, generate};
use foresee_rewrite::rules::{Rule, SHIPPED};
use serde_json::json;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

pub fn describe(RewriteReport { applied, before_ms, after_ms, error, .. }: &RewriteReport) -> String {
    if applied.is_empty() {
        return "no rewriting made the network faster".into();
    }
    let rules = table(["times", "rule"], applied.iter().map(|it| [it.count.to_string(), it.rule.clone()]));
    format!(
        "{rules}\n\nrewriting took {before_ms:.3} ms to {after_ms:.3} ms; the outputs differ by {error:.1e} on random inputs"
    )
}

pub fn rewrite(arguments: &Rewrite, stop: &AtomicBool) -> Result<Outcome, Error> {
    let mut options = RewriteOptions::default();
    let Bindings { dims, constants, .. } = arguments.fixed.for_rewriting()?;
    options.constants = constants;
    options.search.alpha = arguments.alpha;
    options.search.time = arguments.time;
    options.confirm_time = arguments.confirm_time;
    options.experience = arguments.experience.clone();
    options.force = arguments.force;
    options.target = (&arguments.machine).into();
    options.seed = arguments.seed;
    let report =
        foresee_jobs::rewrite(
            &arguments.network,
            &dims,
            &arguments.output,
            &options,
            stop,
            &mut |event| match event {
                Event::Stage(stage) => say(&stage),
                Event::Notice(notice) => say(&format!("note: {notice}")),
                Event::Building => say("building, checking and timing"),
                _ => {}
            },
        )?;
    Ok(Outcome { text: format!("{}\nwrote {}", describe(&report), arguments.output.display()), json: json!(report) })
}

/// The commands' error lies in a crate that cannot know the generator.
fn refused(error: RulesError) -> Error {
    Error::Request(error.to_string())
}

fn write(path: &Path, text: &str) -> Result<(), Error> {
    std::fs::write(path, text).map_err(|error| Error::file(path, error))
}

fn read(path: Option<&PathBuf>, shipped: &str) -> Result<Vec<Rule>, Error> {
    let Some(path) = path else { return Ok(Rule::read_all(shipped)?) };
    let text = std::fs::read_to_string(path).map_err(|error| Error::file(path, error))?;
    Rule::read_all(&text).map_err(|error| Error::file(path, error))
}

pub fn rules(command: &RulesCommand) -> Result<Outcome, Error> {
    match command {
        RulesCommand::Generate { operators, output } => generate_rules(*operators, output),
        RulesCommand::Verify { rules, properties } => {
            verify(&read(rules.as_ref(), SHIPPED)?, &read(properties.as_ref(), PROPERTIES)?)
        }
    }
}

fn generate_rules(operators: u8, output: &Path) -> Result<Outcome, Error> {
    CommandFiles::default().writes_file(output).check()?;
    let mut progress = Progress::new();
    let mut prover = Prover::new(read(None, PROPERTIES)?).map_err(refused)?;
    let (rules, counts) = generate(operators.into(), &mut prover, &mut |now| {
        progress.update(
            &format!("{} graphs, {} pairs, {} of {} proved", now.graphs, now.renamed, now.proved, now.pruned),
            None,
        );
    })
    .map_err(refused)?;
    let header = format!(
        "# Foresee's rewriting rules, each proved from properties.txt. This command makes the file:\n\
         # foresee rules generate --operators {operators} -o FILE\n"
    );
    write(output, &rules.iter().fold(header, |text, rule| format!("{text}{rule}\n")))?;
    let mut json = json!(counts);
    let seconds = progress.elapsed().as_secs_f64();
    let rows = ["graphs", "fingerprinted", "tested", "renamed", "pruned", "proved"]
        .map(|it| [it.into(), json[it].to_string()]);
    json["seconds"] = seconds.into();
    Ok(Outcome {
        json,
        text: format!("{}\n\nwrote {} in {seconds:.0} s", table(["stage", "left"], rows), output.display()),
    })
}

fn verify(rules: &[Rule], properties: &[Rule]) -> Result<Outcome, Error> {
    let mut prover = Prover::new(properties.to_vec()).map_err(refused)?;
    let mut faults = String::new();
    for property in properties {
        if !prover.validates(property).map_err(refused)? {
            faults += &format!("\n  this property does not hold: {property}");
        }
    }
    for rule in rules {
        if !prover.verifies(rule).map_err(refused)? {
            faults += &format!("\n  this rule is not proved: {rule}");
        }
    }
    if !faults.is_empty() {
        return Err(Error::Request(format!("verification failed:{faults}")));
    }
    let properties = properties.len();
    let rules = rules.len();
    let text = format!("{properties} properties hold on symbolic tensors, and {rules} rules follow from them");
    Ok(Outcome { json: json!({"properties": properties, "rules": rules}), text })
}

pub fn prices(Prices { dataset, bundle, hold_out, output }: &Prices) -> Result<Outcome, Error> {
    if let Some(output) = output {
        CommandFiles::default().reads(dataset).reads_all(bundle_folder(bundle)).writes_file(output).check()?;
    }
    let (model, errors) = PriceModel::fit(&open_dataset(dataset)?, &open_bundle(bundle)?, hold_out)?;
    output.iter().try_for_each(|path| write(path, &model.to_json()))?;
    let percent = |share: f64| format!("{:.1}%", 100.0 * share);
    let rows = errors.by_core.iter().map(|(core, &(tasks, median))| [core.clone(), tasks.to_string(), percent(median)]);
    let whose = if hold_out.is_empty() { "fitted" } else { "held-out" };
    let cores = table(["core operator", "tasks", "median"], rows);
    let median = percent(errors.median);
    let p90 = percent(errors.p90);
    let text = format!("error on {} {whose} tasks: median {median}, 90th percentile {p90}\n\n{cores}", errors.tasks);
    Ok(Outcome { json: json!(errors), text })
}
