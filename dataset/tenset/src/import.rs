//! The import: tasks first, then records in waves, of which one is stored while the next is read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use foresee_dataset::{DatasetWriter, Held, Measurement, Origin, Record, Toolchain};
use rayon::prelude::*;
use serde::Serialize;

use crate::blocks::{Block, Blocks, MAX_LINE};
use crate::catalog::Catalog;
use crate::error::{Fault, ImportError, Reason, Rejection};
use crate::infer;
use crate::layout::{Layout, folder_name, is_tenset};
use crate::line::{Entry, LineReader};
use crate::machines::{Machines, processor};

/// The text that is stored in one commit, and so the most work that a crash loses.
const WAVE_BYTES: usize = 12 << 20;
/// The rejections of each reason that a summary lists.
const EXAMPLES: usize = 10;

/// What to import besides the records under the path.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    /// Task files, in addition to those that are found.
    pub task_files: Vec<PathBuf>,
    /// Also stores the programs that were never timed, as records of a machine of their own.
    pub untimed: bool,
    /// The threads of each CPU that is new to the dataset.
    pub threads: Option<usize>,
    /// Starts afresh, even in a folder that holds other files.
    pub overwrite: bool,
}

/// Something that a person watching would want to know.
#[derive(Debug)]
#[non_exhaustive]
pub enum ImportEvent<'a> {
    /// A fact that changes what the dataset means.
    Notice(String),
    /// A line was left out.
    Rejected(&'a Rejection),
    /// So far the import has come.
    Progress(&'a ImportSummary),
}

/// The lines that were left out for one reason.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Rejected {
    /// How many there were.
    pub count: usize,
    /// The first ten.
    pub first: Vec<Rejection>,
}

/// What an import found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ImportSummary {
    /// The tasks, defined or inferred. One computation for a CPU and for a GPU counts twice here, and once in the
    /// dataset.
    pub tasks: usize,
    /// The tasks that no task file defines, and that were rebuilt from their workload keys.
    pub inferred_tasks: usize,
    /// Further tasks, which cannot be stated in Foresee's terms.
    pub unsupported_tasks: usize,
    /// The networks, once for each size and target.
    pub networks: usize,
    /// The records of the logs that the dataset now holds.
    pub records: usize,
    /// How many of those this call added.
    pub added: usize,
    /// The records whose tasks are inferred.
    pub inferred_records: usize,
    /// The lines that were left out for a fault.
    pub rejected: usize,
    /// The lines that were left out, by their reason.
    pub by_reason: BTreeMap<Reason, Rejected>,
    /// The bytes of logs that were read.
    pub bytes_read: u64,
    /// The bytes of all logs, after decompression.
    pub bytes: u64,
    /// Whether it was stopped early.
    pub interrupted: bool,
}

/// A block's log, and what became of each of its lines that is no comment, by its number.
type Parsed<'a> = (usize, Vec<(usize, Result<Entry<'a>, Fault>)>);

fn parse<'a>(Block { log, first_line, text }: &Block, catalog: &'a Catalog) -> Parsed<'a> {
    let mut reader = LineReader::new(catalog);
    let read = |(number, line): (usize, &[u8])| match line.len() > MAX_LINE {
        true => Some((number, Err((Reason::Malformed, format!("it is longer than {MAX_LINE} bytes"))))),
        false => Some((number, reader.read(line)?)),
    };
    (*log, (*first_line..).zip(text.split(|&byte| byte == b'\n')).filter_map(read).collect())
}

fn parse_wave<'a>(wave: &[Block], catalog: &'a Catalog) -> Vec<Parsed<'a>> {
    wave.par_iter().map(|block| parse(block, catalog)).collect()
}

fn was_run(measurement: &Measurement) -> bool {
    measurement.failure.is_some() || !measurement.timings.is_empty()
}

/// The lines of one block that become records.
struct Accepted<'a> {
    folder: String,
    in_tenset: bool,
    entries: Vec<Entry<'a>>,
}

impl Accepted<'_> {
    fn into_records(self, machines: &mut Machines) -> Vec<Record> {
        let Self { folder, in_tenset, entries } = self;
        let record = |Entry { heading, schedule, measurement }| Record {
            task: heading.task.key(),
            schedule,
            machine: machines.key(was_run(&measurement).then_some(&folder), in_tenset, &heading),
            toolchain: Toolchain { compiler: "TVM".into(), codegen: 0 },
            origin: if in_tenset { Origin::Random } else { Origin::Search },
            measurement,
        };
        entries.into_iter().map(record).collect()
    }

    /// Passes an entry of this block on, unless its time is impossible.
    fn check_time<'a>(&self, entry: Entry<'a>, threads: Option<usize>) -> Result<Entry<'a>, Fault> {
        let processor = processor(&self.folder, self.in_tenset, &entry.heading, threads);
        let least = entry.heading.work.least_time(processor);
        match entry.measurement.latency() {
            Some(time) if time < least => {
                let detail = format!("it took {time:.1?}, and its task takes at least {least:.1?} on {processor}");
                Err((Reason::ImpossibleTime, detail))
            }
            _ => Ok(entry),
        }
    }
}

struct Importer<'a> {
    logs: &'a [PathBuf],
    blocks: Blocks<'a>,
    catalog: &'a Catalog,
    options: &'a ImportOptions,
    stop: &'a AtomicBool,
    summary: ImportSummary,
    passed_over: usize,
    report: &'a mut dyn FnMut(ImportEvent<'_>),
}

impl<'a> Importer<'a> {
    /// The next blocks, or none after the last or once it is stopped.
    fn next_wave(&mut self) -> Result<Vec<Block>, ImportError> {
        self.summary.interrupted = self.stop.load(Ordering::Relaxed);
        let wave = self.blocks.take(if self.summary.interrupted { 0 } else { WAVE_BYTES })?;
        self.summary.bytes_read += wave.iter().map(|block| block.text.len() as u64).sum::<u64>();
        Ok(wave)
    }

    /// The records among a block's lines. The others are counted.
    fn sort(&mut self, (log, lines): Parsed<'a>) -> Accepted<'a> {
        let path = &self.logs[log];
        let mut accepted = Accepted { folder: folder_name(path), in_tenset: is_tenset(path), entries: Vec::new() };
        for (line, entry) in lines {
            match entry.and_then(|entry| accepted.check_time(entry, self.options.threads)) {
                Ok(entry) if was_run(&entry.measurement) || self.options.untimed => {
                    self.summary.inferred_records += usize::from(entry.heading.inferred);
                    accepted.entries.push(entry);
                }
                Ok(_) => self.passed_over += 1,
                Err((reason, detail)) => {
                    self.reject(Rejection { file: path.display().to_string(), line, reason, detail })
                }
            }
        }
        accepted
    }

    fn reject(&mut self, rejection: Rejection) {
        (self.report)(ImportEvent::Rejected(&rejection));
        let own = self.summary.by_reason.entry(rejection.reason).or_default();
        own.count += 1;
        self.summary.rejected += 1;
        own.first.extend((own.count <= EXAMPLES).then_some(rejection));
    }

    /// The first wave that has any records.
    fn first_records(&mut self) -> Result<Option<Vec<Accepted<'a>>>, ImportError> {
        loop {
            let wave = self.next_wave()?;
            if wave.is_empty() {
                return Ok(None);
            }
            let accepted: Vec<_> = parse_wave(&wave, self.catalog).into_iter().map(|block| self.sort(block)).collect();
            if accepted.iter().any(|block| !block.entries.is_empty()) {
                return Ok(Some(accepted));
            }
        }
    }

    /// Stores `accepted`, and the records of all later waves.
    fn store(&mut self, mut accepted: Vec<Accepted<'a>>, writer: &mut DatasetWriter) -> Result<(), ImportError> {
        let before = writer.reader()?;
        let mut held = Held::new(&before)?;
        let mut machines = Machines::new(writer.dataset().machines(), self.options.threads);
        let catalog = self.catalog;
        loop {
            let mut records: Vec<_> =
                accepted.into_iter().flat_map(|block| block.into_records(&mut machines)).collect();
            for (machine, assumed) in std::mem::take(&mut machines.new) {
                writer.add_machine(&machine)?;
                assumed.into_iter().for_each(|notice| (self.report)(ImportEvent::Notice(notice)));
            }
            let wave = self.next_wave()?;
            self.summary.records += records.len();
            let store = || -> Result<usize, ImportError> {
                let mut known = held.recognize(&records.iter().collect::<Vec<_>>())?.into_iter();
                records.retain(|_| known.next() == Some(false));
                let added = records.len();
                Ok(writer.append(records).map(|()| added)?)
            };
            let (added, parsed) = rayon::join(store, || parse_wave(&wave, catalog));
            self.summary.added += added?;
            (self.report)(ImportEvent::Progress(&self.summary));
            if wave.is_empty() {
                return Ok(writer.compact()?);
            }
            accepted = parsed.into_iter().map(|block| self.sort(block)).collect();
        }
    }

    /// Why the logs gave no record.
    fn why_nothing(&self) -> String {
        if self.logs.is_empty() {
            return "no log lies there (*.json, *.jsonl or *.log, plain or with .gz)".into();
        }
        if self.summary.rejected == 0 {
            return if self.passed_over > 0 { "no program has a time" } else { "its logs hold no records" }.into();
        }
        let mut text = String::from("no line is a record that can be used");
        for (reason, Rejected { count, first }) in &self.summary.by_reason {
            text += &format!("\n{reason}: {count}");
            text.extend(first.first().map(|it| format!("\n  {}:{}: {}", it.file, it.line, it.detail)));
        }
        text
    }
}

/// The task files and logs that [`import`] may read, given the same arguments.
pub fn input_files(path: &Path, output: &Path, options: &ImportOptions) -> Result<Vec<PathBuf>, ImportError> {
    let Layout { task_files, logs, untimed } = Layout::find(path, output)?;
    Ok([options.task_files.clone(), task_files, logs, untimed].concat())
}

/// Adds the tasks, networks and records under `path` to the dataset at `output`, until done or until `stop` is set.
/// Records that the dataset has already are recognized, so the same call resumes. If there is no record to take, it
/// fails and leaves `output` as it is.
pub fn import(
    path: &Path,
    output: &Path,
    options: &ImportOptions,
    stop: &AtomicBool,
    report: &mut dyn FnMut(ImportEvent<'_>),
) -> Result<ImportSummary, ImportError> {
    let Layout { task_files, mut logs, untimed } = Layout::find(path, output)?;
    if options.untimed {
        logs.extend(untimed);
    } else if !untimed.is_empty() {
        report(ImportEvent::Notice(format!(
            "left out {} files of untimed programs; --untimed adds them",
            untimed.len()
        )));
    }
    let mut catalog = Catalog::default();
    options.task_files.iter().chain(&task_files).try_for_each(|file| catalog.add_file(file))?;
    let unsupported = catalog.unsupported();
    for cause in unsupported.iter().take(EXAMPLES) {
        report(ImportEvent::Notice(format!("left out the task {cause}")));
    }

    let bytes = infer::complete(&mut catalog, &logs, stop)?;

    let summary = ImportSummary {
        tasks: catalog.usable(),
        inferred_tasks: catalog.inferred(),
        unsupported_tasks: unsupported.len(),
        networks: catalog.networks.len(),
        bytes,
        ..ImportSummary::default()
    };
    let blocks = Blocks::new(&logs);
    let mut importer =
        Importer { logs: &logs, blocks, catalog: &catalog, options, stop, summary, passed_over: 0, report };
    // The dataset is opened only for a record, so that `overwrite` never trades one for nothing.
    if let Some(accepted) = importer.first_records()? {
        let mut writer = DatasetWriter::open_to_append(output, options.overwrite)?;
        writer.add_catalog(&catalog.networks, &catalog.tasks)?;
        importer.store(accepted, &mut writer)?;
    }
    if importer.passed_over > 0 {
        let notice = format!("left out {} programs with a time of 0; --untimed adds them", importer.passed_over);
        (importer.report)(ImportEvent::Notice(notice));
    }
    if importer.summary.records == 0 && !importer.summary.interrupted {
        return Err(ImportError::Nothing { path: path.into(), cause: importer.why_nothing() });
    }
    Ok(importer.summary)
}
