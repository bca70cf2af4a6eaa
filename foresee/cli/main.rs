//! The `foresee` command: parses arguments and prints results.

mod adapting;
mod arguments;
mod data;
mod elsewhere;
mod evaluating;
mod explaining;
mod familyseer;
mod fleet;
mod importing;
mod learning;
mod networks;
mod output;
mod reports;
mod rewriting;
mod running;
mod secrets;
mod studies;
mod tuning_study;

use arguments::{Command, DatasetCommand, ImportCommand};
use foresee_jobs::Error;
use output::{Outcome, printable, say};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

// Lowering makes many small allocations on every thread at once.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A flag that the first Ctrl-C sets; the second ends the process.
fn stop_flag() -> Arc<AtomicBool> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        // Without a handler the signal ends the process, which loses no more than the batch in flight.
        let _ = signal_hook::flag::register_conditional_default(signal, Arc::clone(&stop));
        let _ = signal_hook::flag::register(signal, Arc::clone(&stop));
    }
    stop
}

fn execute(command: &Command) -> Result<Outcome, Error> {
    match command {
        Command::Tasks { network, fixed, families } => networks::tasks(network, fixed, *families),
        Command::Dataset(DatasetCommand::Build(build)) => data::build(build, &stop_flag()),
        Command::Dataset(DatasetCommand::Contribute(contribute)) => data::contribute(contribute, &stop_flag()),
        Command::Dataset(DatasetCommand::Repeat(repeat)) => data::repeat(repeat, &stop_flag()),
        Command::Dataset(DatasetCommand::Retime(retime)) => data::retime(retime, &stop_flag()),
        Command::Dataset(DatasetCommand::Import(ImportCommand::Tenset(import))) => {
            importing::tenset(import, &stop_flag())
        }
        Command::Dataset(DatasetCommand::Merge { sources, output }) => data::merge(sources, output),
        Command::Dataset(DatasetCommand::Select(select)) => data::select(select),
        Command::Dataset(DatasetCommand::Info { dataset }) => data::info(dataset),
        Command::Featurize { dataset, output } => data::featurize(dataset, output),
        Command::Train(train) => learning::train(train),
        Command::Adapt(adapt) => adapting::adapt(adapt, &stop_flag()),
        Command::Eval(eval) => evaluating::eval(eval),
        Command::Explain(explain) => explaining::explain(explain),
        Command::Study(study) => studies::run(study),
        // With nothing measured there is nothing to save, so Ctrl-C ends it at once.
        Command::Tune(tune) if !tune.machines.is_empty() => networks::tune(tune, &false.into()),
        Command::Tune(tune) => networks::tune(tune, &stop_flag()),
        Command::Rewrite(rewrite) => rewriting::rewrite(rewrite, &stop_flag()),
        Command::Rules(command) => rewriting::rules(command),
        Command::Report(report) => reports::report(report),
        Command::Run(run) => running::run(run),
        Command::Bench { tuned, runs, dims } => running::bench(tuned, *runs, dims),
        Command::Repack { out, network, output, fixed } => networks::repack(out, network, output, fixed),
        Command::Worker(worker) => fleet::worker(worker, &stop_flag()),
        Command::Doctor { save, machine, server } => match server.queue()? {
            Some(queue) => fleet::doctor(&queue),
            None => running::doctor(machine, save.as_deref()),
        },
    }
}

fn main() -> ExitCode {
    let arguments = secrets::parse_arguments();
    // With a handler, passing a file size limit is an error that names the file, not a silent death.
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
    let printed = execute(&arguments.command).map_err(|error| error.to_string()).and_then(|outcome| {
        let text = if arguments.json { outcome.json.to_string() } else { printable(&outcome.text) };
        match writeln!(std::io::stdout(), "{text}") {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("cannot write the result: {error}")),
            _ => Ok(()),
        }
    });
    printed.map_or_else(
        |message| {
            say(&format!("error: {}", secrets::without_secrets(&message)));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
