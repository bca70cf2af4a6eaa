//! A dataset whose records stay on the disk until they are asked for.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::manifest::{Manifest, Part, Table};
use crate::tables::records_where;
use crate::writer::FULL_PART;
use crate::{Dataset, Record, RecordFilter, RecordSource, columns};

#[derive(Debug)]
struct Piece {
    part: Part,
    first: usize,
    /// The file itself, if a writer may yet merge it away.
    content: Option<Vec<u8>>,
}

/// A dataset as it was when it was opened, whatever a writer adds. It takes no lock.
#[derive(Debug)]
pub struct DatasetReader {
    root: PathBuf,
    catalog: Dataset,
    pieces: Vec<Piece>,
}

impl DatasetReader {
    /// Reads the tasks, networks and machines in the folder `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Manifest::with_current(path.as_ref(), |manifest| Self::read(path.as_ref(), manifest))
    }

    fn read(root: &Path, manifest: &Manifest) -> Result<Self> {
        let parts: Vec<&Part> = manifest.parts_of(Table::Records).collect();
        let settled = parts.iter().rposition(|part| part.rows >= FULL_PART).map_or(0, |last| last + 1);
        let mut pieces = Vec::new();
        let mut first = 0_usize;
        for (number, part) in parts.into_iter().enumerate() {
            let content = (number >= settled).then(|| part.read(root)).transpose()?;
            pieces.push(Piece { part: part.clone(), first, content });
            first = first.saturating_add(part.rows);
        }
        Ok(Self { root: root.into(), catalog: Dataset::read_without_records(root, manifest)?.hashed(manifest), pieces })
    }

    /// How many records there are.
    pub fn stored(&self) -> usize {
        self.pieces.last().map_or(0, |last| last.first.saturating_add(last.part.rows))
    }

    /// The Parquet files of the table called `table`, in the order of their rows, each checked against the manifest.
    pub fn files(path: impl AsRef<Path>, table: &str) -> Result<Vec<PathBuf>> {
        let root = path.as_ref();
        Manifest::with_current(root, |manifest| {
            let parts = manifest.parts.iter().filter(|part| part.table.folder(root).ends_with(table));
            parts.map(|part| part.read(root).map(|_| part.path(root))).collect()
        })
    }
}

impl RecordSource for DatasetReader {
    fn catalog(&self) -> &Dataset {
        &self.catalog
    }

    fn pieces(&self) -> usize {
        self.pieces.len()
    }

    fn piece(&self, number: usize, filter: RecordFilter<'_>) -> Result<Vec<(usize, Record)>> {
        let Piece { part, first, content } = &self.pieces[number];
        let content = content.clone().map_or_else(|| part.read(&self.root), Ok)?;
        let mut rows = 0;
        let mut positions = Vec::new();
        let mut noting = |task, machine: &str, timed| {
            let kept = filter(task, machine, timed);
            positions.extend(kept.then_some(first.saturating_add(rows)));
            rows += 1;
            kept
        };
        let records = columns::decode(content, |columns| records_where(columns, &mut noting));
        let records = records.map_err(|fault| Error::corrupt(&part.path(&self.root), fault))?;
        part.check_rows(&self.root, rows)?;
        self.catalog.check(&records).map_err(|error| Error::corrupt(&part.path(&self.root), error))?;
        Ok(positions.into_iter().zip(records).collect())
    }
}
