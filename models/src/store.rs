//! A bundle as a folder: a manifest, and a file of trees for each layer.
//!
//! Files of trees are named after their content. A save therefore never touches a file that the old manifest
//! needs, and replacing the manifest switches from the old bundle to the new in one step.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use foresee_featurize::{Features, Schema};
use foresee_graph::FamilyRule;
use foresee_program::{Machine, TaskKey};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::bundle::Family;
use crate::error::{ModelError, Result};
use crate::gbdt::Gbdt;
use crate::{Bundle, Scores, TrainingData};

const MANIFEST: &str = "manifest.json";
const PENDING: &str = ".pending";
const FORMAT: &str = "foresee-bundle";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Gbdt,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Output {
    /// Scores that order the programs of one task, and are not times.
    Ranks,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: String,
    version: u64,
    model: Kind,
    output: Output,
    family_rule: FamilyRule,
    machine: Machine,
    validation: Option<Scores>,
    fallback: Option<TreeFile>,
    families: BTreeMap<String, FamilyFiles>,
    training: TrainingData,
    features: Schema,
}

#[derive(Serialize, Deserialize)]
struct FamilyFiles {
    pretrained: Option<TreeFile>,
    online: Option<TreeFile>,
    online_tasks: BTreeSet<TaskKey>,
}

#[derive(Serialize, Deserialize)]
struct TreeFile {
    /// The name, which holds the checksum.
    file: String,
    bytes: usize,
}

fn name_of(content: &[u8]) -> String {
    format!("trees-{:016x}.json", xxh3_64(content))
}

fn is_tree_file(name: &str) -> bool {
    let checksum = name.strip_prefix("trees-").and_then(|rest| rest.strip_suffix(".json"));
    checksum.is_some_and(|checksum| checksum.len() == 16 && checksum.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

impl Bundle {
    /// Reads the bundle in the folder `path`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let root = path.as_ref();
        let manifest = read_manifest(root)?;
        let mut families = BTreeMap::new();
        for (name, FamilyFiles { pretrained, online, online_tasks }) in manifest.families {
            let (pretrained, online) = (read_trees(root, pretrained)?, read_trees(root, online)?);
            families.insert(name, Family { pretrained, online, online_tasks });
        }
        Ok(Self {
            rule: manifest.family_rule,
            machine: manifest.machine,
            training: manifest.training,
            validation: manifest.validation,
            fallback: read_trees(root, manifest.fallback)?,
            families,
        })
    }

    /// Writes the bundle, online trees included, to the folder `path`. An older bundle there is replaced in one step,
    /// and a folder that holds anything else is refused.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let root = path.as_ref();
        fs::create_dir_all(root).map_err(ModelError::io("create the folder", root))?;
        let folder = File::open(root).map_err(ModelError::io("open", root))?;
        folder.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => ModelError::Locked { path: root.into() },
            TryLockError::Error(error) => ModelError::io("lock", root)(error),
        })?;
        let saved = self.replace(root, &folder);
        // A child that is being spawned shares the handle for a moment, so closing it may not free the lock.
        let _ = folder.unlock();
        saved
    }

    fn replace(&self, root: &Path, folder: &File) -> Result<()> {
        let mut stale = own_tree_files(root)?;
        let mut write_trees = |trees: &Gbdt| -> Result<Option<TreeFile>> {
            if trees.is_empty() {
                return Ok(None);
            }
            let content = trees.to_xgboost_json().map_err(|error| ModelError::io("write", root)(error.into()))?;
            let file = name_of(&content);
            put(root, &file, &content)?;
            stale.remove(&file);
            Ok(Some(TreeFile { file, bytes: content.len() }))
        };
        let mut families = BTreeMap::new();
        for (name, family) in &self.families {
            let (pretrained, online) = (write_trees(&family.pretrained)?, write_trees(&family.online)?);
            families
                .insert(name.clone(), FamilyFiles { pretrained, online, online_tasks: family.online_tasks.clone() });
        }
        let manifest = Manifest {
            format: FORMAT.into(),
            version: VERSION,
            model: Kind::Gbdt,
            output: Output::Ranks,
            family_rule: self.rule,
            machine: self.machine.clone(),
            validation: self.validation,
            fallback: write_trees(&self.fallback)?,
            families,
            training: self.training.clone(),
            features: Schema::current(),
        };
        let content =
            serde_json::to_vec_pretty(&manifest).map_err(|error| ModelError::io("write", root)(error.into()))?;
        // The new names must be on the disk before the manifest, and the manifest before the old files go.
        folder.sync_all().map_err(ModelError::io("sync", root))?;
        put(root, MANIFEST, &content)?;
        folder.sync_all().map_err(ModelError::io("sync", root))?;
        let remove =
            |name: &String| fs::remove_file(root.join(name)).map_err(ModelError::io("remove", &root.join(name)));
        stale.iter().try_for_each(remove)
    }
}

/// The files of trees in a folder that holds nothing but a bundle, whole or damaged.
fn own_tree_files(root: &Path) -> Result<BTreeSet<String>> {
    let list = || fs::read_dir(root)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect();
    let names: io::Result<BTreeSet<String>> = list();
    let (trees, others): (BTreeSet<_>, BTreeSet<_>) =
        names.map_err(ModelError::io("list", root))?.into_iter().partition(|name| is_tree_file(name));
    let manifest_is_ours = || match read_manifest(root) {
        Err(ModelError::NotABundle { .. }) => false,
        Err(ModelError::Corrupt { .. } | ModelError::Io { .. }) => !trees.is_empty(),
        _ => true,
    };
    match others.into_iter().find(|name| name != PENDING && !(name == MANIFEST && manifest_is_ours())) {
        Some(name) => Err(ModelError::Foreign { path: root.into(), name }),
        None => Ok(trees),
    }
}

fn put(root: &Path, name: &str, content: &[u8]) -> Result<()> {
    let (pending, path) = (root.join(PENDING), root.join(name));
    let write = || {
        let mut file = File::create(&pending)?;
        file.write_all(content)?;
        file.sync_data()?;
        fs::rename(&pending, &path)
    };
    write().map_err(|error| {
        let _ = fs::remove_file(&pending);
        ModelError::io("write", &path)(error)
    })
}

fn read_manifest(root: &Path) -> Result<Manifest> {
    let path = root.join(MANIFEST);
    let not_a_bundle = |reason| ModelError::NotABundle { path: root.into(), reason };
    let content = fs::read(&path).map_err(|error| match error.kind() {
        ErrorKind::NotFound if !root.exists() => not_a_bundle("there is no such folder"),
        ErrorKind::NotFound | ErrorKind::NotADirectory => not_a_bundle("it has no manifest.json"),
        _ => ModelError::io("read", &path)(error),
    })?;
    let malformed = |error: serde_json::Error| match error.is_eof() {
        true => ModelError::corrupt(&path, format!("it is truncated ({error})")),
        false => ModelError::corrupt(&path, error),
    };
    // The version is judged first, since a newer format may differ in any other way.
    let value: serde_json::Value = serde_json::from_slice(&content).map_err(malformed)?;
    if value["format"] != FORMAT {
        return Err(not_a_bundle("its manifest.json describes something else"));
    }
    if let Some(found) = value["version"].as_u64().filter(|&found| found > VERSION) {
        return Err(ModelError::NewerFormat { path, found, supported: VERSION });
    }
    let manifest: Manifest = serde_json::from_value(value).map_err(malformed)?;
    let current = Schema::current();
    if manifest.features != current {
        return Err(ModelError::FeatureMismatch {
            path,
            found: manifest.features.to_string(),
            expected: current.to_string(),
        });
    }
    Ok(manifest)
}

fn read_trees(root: &Path, file: Option<TreeFile>) -> Result<Gbdt> {
    let Some(TreeFile { file, bytes }) = file else { return Ok(Gbdt::new(Features::WIDTH)) };
    if !is_tree_file(&file) {
        return Err(ModelError::corrupt(&root.join(MANIFEST), format!("`{file}` is not the name of a file of trees")));
    }
    let path = root.join(&file);
    let content = fs::read(&path).map_err(ModelError::io("read", &path))?;
    if content.len() < bytes {
        return Err(ModelError::Truncated { path, found: content.len(), expected: bytes });
    }
    if name_of(&content) != file {
        return Err(ModelError::corrupt(&path, "its checksum is not the one in its name"));
    }
    Gbdt::from_xgboost_json(&content, Features::WIDTH).map_err(|cause| ModelError::corrupt(&path, cause))
}
