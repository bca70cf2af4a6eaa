//! The list of a dataset's files. Replacing it is what commits a write.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use foresee_program::Schedule;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::columns;
use crate::error::{Error, Result};

pub(crate) const MANIFEST: &str = "manifest.json";
pub(crate) const FORMAT: &str = "foresee-dataset";
const VERSION: u64 = 1;

/// A folder of Parquet files that have the same columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Table {
    Tasks,
    Networks,
    Machines,
    Records,
}

impl Table {
    pub const ALL: [Self; 4] = [Self::Tasks, Self::Networks, Self::Machines, Self::Records];

    pub fn folder(self, root: &Path) -> PathBuf {
        root.join(match self {
            Self::Tasks => "tasks",
            Self::Networks => "networks",
            Self::Machines => "machines",
            Self::Records => "records",
        })
    }

    /// Whether the file at `path` is, by its name and its footer, a part that a writer made for this table.
    pub fn has_written(self, path: &Path) -> bool {
        let own_column = match self {
            Self::Tasks => "core_key",
            Self::Networks => "weights",
            Self::Machines => "isa",
            Self::Records => "timings_ns",
        };
        path.file_name().and_then(|name| name.to_str()).is_some_and(Part::is_name)
            && path.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
            && columns::is_written_with(path, own_column)
    }
}

/// One Parquet file, never changed once written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Part {
    pub table: Table,
    pub number: u32,
    pub rows: usize,
    bytes: usize,
    xxh3: String,
}

impl Part {
    pub fn new(table: Table, number: u32, rows: usize, content: &[u8]) -> Self {
        Self { table, number, rows, bytes: content.len(), xxh3: checksum(content) }
    }

    /// Numbers are padded so that other readers, which sort by name, see the rows in order too.
    pub fn path(&self, root: &Path) -> PathBuf {
        self.table.folder(root).join(format!("part-{:08}.parquet", self.number))
    }

    /// Whether `name` has the form that [`Part::path`] gives.
    fn is_name(name: &str) -> bool {
        let number = name.strip_prefix("part-").and_then(|rest| rest.strip_suffix(".parquet"));
        number.is_some_and(|number| number.len() >= 8 && number.bytes().all(|byte| byte.is_ascii_digit()))
    }

    /// The file's content, checked before any decoder sees it.
    pub fn read(&self, root: &Path) -> Result<Vec<u8>> {
        let path = self.path(root);
        let content = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(Error::MissingPart { path }),
            other => other.map_err(Error::io("read", &path))?,
        };
        let is_intact = checksum(&content) == self.xxh3;
        if !is_intact && columns::is_from_another_tool(&path) {
            return Err(Error::Rewritten { path });
        }
        if content.len() < self.bytes {
            return Err(Error::Truncated { path, found: content.len(), expected: self.bytes });
        }
        if !is_intact {
            return Err(Error::corrupt(&path, "its checksum is not the one in the manifest"));
        }
        Ok(content)
    }

    pub fn check_rows(&self, root: &Path, found: usize) -> Result<()> {
        let differs = || format!("it has {found} rows, and the manifest says {}", self.rows);
        if found == self.rows { Ok(()) } else { Err(Error::corrupt(&self.path(root), differs())) }
    }
}

fn checksum(content: &[u8]) -> String {
    format!("{:016x}", xxh3_64(content))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    format: String,
    version: u64,
    schedule_version: u64,
    /// Within a table, in the order of their rows.
    pub parts: Vec<Part>,
}

impl Manifest {
    pub fn empty() -> Self {
        Self { format: FORMAT.into(), version: VERSION, schedule_version: Schedule::VERSION.into(), parts: Vec::new() }
    }

    /// Gives nothing if the folder has no manifest, or has something else's.
    pub fn read(root: &Path) -> Result<Option<Self>> {
        let path = root.join(MANIFEST);
        let content = match fs::read(&path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
            other => other.map_err(Error::io("read", &path))?,
        };
        let malformed = |error: serde_json::Error| match error.is_eof() {
            true => Error::corrupt(&path, format!("it is truncated ({error})")),
            false => Error::corrupt(&path, error),
        };
        // The version is judged first, since a newer format may differ in any other way.
        let value: serde_json::Value = serde_json::from_slice(&content).map_err(malformed)?;
        if value["format"] != FORMAT {
            return Ok(None);
        }
        for (field, supported) in [("version", VERSION), ("schedule_version", Schedule::VERSION.into())] {
            if let Some(found) = value[field].as_u64().filter(|&found| found > supported) {
                return Err(Error::NewerFormat { path, field, found, supported });
            }
        }
        serde_json::from_value(value).map(Some).map_err(malformed)
    }

    /// Whether the folder's manifest is a dataset's, even if it is damaged or of another version.
    pub fn is_in(root: &Path) -> bool {
        let content = fs::read(root.join(MANIFEST)).unwrap_or_default();
        match serde_json::from_slice::<serde_json::Value>(&content) {
            Ok(value) => value["format"] == FORMAT,
            Err(_) => String::from_utf8_lossy(&content).contains(&format!("\"{FORMAT}\"")),
        }
    }

    /// Calls `read` with the folder's manifest, and again with a newer one if a writer has replaced a part meanwhile.
    pub fn with_current<T>(root: &Path, read: impl Fn(&Self) -> Result<T>) -> Result<T> {
        let current = || {
            let reason = if root.exists() { "it has no dataset's manifest.json" } else { "there is no such folder" };
            Self::read(root)?.ok_or_else(|| Error::NotADataset { path: root.into(), reason })
        };
        let mut manifest = current()?;
        loop {
            let result = read(&manifest);
            if result.is_err() {
                let newer = current()?;
                if newer != manifest {
                    manifest = newer;
                    continue;
                }
            }
            return result;
        }
    }

    /// A manifest of these parts under this build's versions, which a write may come to depend on.
    pub fn successor(&self) -> Self {
        Self { parts: self.parts.clone(), ..Self::empty() }
    }

    /// A hash of the checksums of all parts.
    pub fn hash(&self) -> String {
        let parts = Table::ALL.into_iter().flat_map(|table| self.parts_of(table));
        checksum(parts.map(|part| part.xxh3.as_str()).collect::<String>().as_bytes())
    }

    pub fn parts_of(&self, table: Table) -> impl DoubleEndedIterator<Item = &Part> {
        self.parts.iter().filter(move |part| part.table == table)
    }

    /// A number that no part of this table has had.
    pub fn next_number(&self, table: Table) -> u32 {
        self.parts_of(table).map(|part| part.number.saturating_add(1)).max().unwrap_or(0)
    }
}
