//! The folder that keeps what was found for one graph, with its weights, sizes, machine and versions.

use crate::Outcome;
use crate::graph::Graph;
use crate::options::{Dims, Options};
use crate::ort::RUNTIME;
use crate::partition::Reasons;
use foresee_codegen::Ports;
use foresee_measure::host_machine;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::hash::Hash;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

const PLAN: &str = "plan.json";
/// A smaller file is hashed at every start.
const LARGE_BYTES: i64 = 1 << 20;

/// A piece that has a library.
#[derive(Clone, Serialize, Deserialize)]
pub struct Taken {
    /// The prefix of its files.
    pub name: String,
    pub nodes: Vec<usize>,
    pub ports: Ports,
    /// Its time over ONNX Runtime's, unless it was taken by force.
    pub ratio: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    /// The seconds that it was tuned for.
    pub time: f64,
    /// A hash of the command that built it, since builds of one version may differ.
    pub builder: Option<u64>,
    /// The dimensions that the session did not give.
    pub guessed: Dims,
    pub parts: Vec<Taken>,
    pub left: Reasons,
}

/// What shows that a file is as it was written.
#[derive(Serialize, Deserialize)]
struct Witness {
    hash: u64,
    /// Its size, and when it was last changed. The system sets that time, and no program can set it back.
    stamp: [i64; 3],
}

impl Witness {
    fn stamp_of(path: &Path) -> Outcome<[i64; 3]> {
        let status = path.metadata()?;
        Ok([status.size() as i64, status.ctime(), status.ctime_nsec()])
    }

    fn of(path: &Path) -> Outcome<Self> {
        Ok(Self { hash: hash_file(path)?, stamp: Self::stamp_of(path)? })
    }

    /// Reading the weights from a disk twice more would take longer than all the rest of a start.
    fn vouches_for(&self, path: &Path) -> bool {
        let is_untouched = Self::stamp_of(path).is_ok_and(|stamp| stamp == self.stamp);
        (is_untouched && self.stamp[0] >= LARGE_BYTES) || hash_file(path).is_ok_and(|hash| hash == self.hash)
    }
}

/// A plan with what shows that it and its files are whole.
#[derive(Serialize, Deserialize)]
struct Stored {
    plan: Plan,
    witnesses: BTreeMap<String, Witness>,
    /// Of the entry's key and the plan.
    seal: u64,
}

/// An entry that no other process reads or writes just now.
pub struct Entry {
    pub folder: PathBuf,
    key: String,
    /// A cache that is read-only has none.
    _lock: Option<File>,
}

pub fn hash_file(path: &Path) -> Outcome<u64> {
    // SAFETY: an entry's files and an installed command are replaced, and never written in place.
    Ok(xxh3_64(&unsafe { memmap2::Mmap::map(&File::open(path)?) }?))
}

pub fn remove(path: &Path) -> std::io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

impl Entry {
    /// Waits for a process that is building the same.
    pub fn lock(graph: &Graph<'_>, options: &Options) -> Outcome<Self> {
        let machine = host_machine(Some(options.threads));
        let versions = (env!("CARGO_PKG_VERSION"), foresee_codegen::VERSION, RUNTIME.get().map(|it| &it.1));
        let mut hasher = Xxh3::new();
        (versions, &machine, &machine.extensions, &options.dims, options.force).hash(&mut hasher);
        graph.hash(&mut hasher);
        let key = format!("{:032x}", hasher.digest128());
        // The folder holds code and weights, so it is its owner's alone.
        let cache = &options.cache;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(cache)
            .map_err(|it| format!("{}: {it}", cache.display()))?;
        let lock = File::create(cache.join(format!("{key}.lock"))).ok();
        lock.iter().try_for_each(File::lock)?;
        Ok(Self { folder: cache.join(&key), key, _lock: lock })
    }

    fn seal(&self, plan: &Plan) -> Outcome<u64> {
        Ok(xxh3_64(&serde_json::to_vec(&(&self.key, plan))?))
    }

    /// Its plan, unless that or one of its files is missing or damaged.
    pub fn read(&self) -> Option<Plan> {
        let Stored { plan, witnesses, seal } = serde_json::from_slice(&fs::read(self.folder.join(PLAN)).ok()?).ok()?;
        let is_whole = |(name, witness): (&String, &Witness)| witness.vouches_for(&self.folder.join(name));
        (self.seal(&plan).ok()? == seal && witnesses.iter().all(is_whole)).then_some(plan)
    }

    /// An empty folder for its next content, which takes its place only when it is whole.
    pub fn draft(&self) -> Outcome<PathBuf> {
        let draft = self.folder.with_extension("draft");
        remove(&draft)?;
        DirBuilder::new().mode(0o700).create(&draft).map_err(|cause| format!("{}: {cause}", draft.display()))?;
        Ok(draft)
    }

    /// Stores `plan`, with only those `files` of the `draft` that it needs.
    pub fn write(&self, plan: Plan, draft: &Path, files: &[String]) -> Outcome<Plan> {
        let mut witnesses = BTreeMap::new();
        for entry in fs::read_dir(draft)? {
            let path = entry?.path();
            match files.iter().find(|name| path.ends_with(name)) {
                Some(name) => drop(witnesses.insert(name.clone(), Witness::of(&path)?)),
                None => remove(&path)?,
            }
        }
        let stored = Stored { seal: self.seal(&plan)?, plan, witnesses };
        fs::write(draft.join(PLAN), serde_json::to_vec(&stored)?)?;
        remove(&self.folder)?;
        fs::rename(draft, &self.folder)?;
        Ok(stored.plan)
    }
}
