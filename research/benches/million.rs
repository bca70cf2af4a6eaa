//! Writes a dataset of a million records, to measure the memory of training: `cargo bench --bench million SOURCE OUT`.
//!
//! It holds copies of the source's records. Each copy is put under a toolchain of its own, so that training takes them
//! for different programs. Scores on it mean nothing.

use foresee_dataset::{Dataset, DatasetWriter};

const RECORDS: usize = 1_000_000;

fn main() -> Result<(), foresee_jobs::Error> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let [source, out] = &arguments[..] else {
        eprintln!("skipped: give a dataset to copy, and a folder to write");
        return Ok(());
    };
    let source = Dataset::open(source)?;
    let mut writer = DatasetWriter::open(out, false)?;
    source.machines().iter().try_for_each(|machine| writer.add_machine(machine))?;
    source.networks().iter().try_for_each(|network| writer.add_tasks(network.clone(), source.tasks()))?;
    let copies = (0..RECORDS.div_ceil(source.records().len().max(1))).flat_map(|copy| {
        source.records().iter().cloned().map(move |mut record| {
            record.toolchain.compiler += &format!(" (copy {copy})");
            record
        })
    });
    let mut missing = copies.skip(writer.dataset().records().len()).peekable();
    while missing.peek().is_some() {
        writer.append(missing.by_ref().take(4096).collect())?;
    }
    println!("{} records", writer.dataset().records().len());
    Ok(())
}
