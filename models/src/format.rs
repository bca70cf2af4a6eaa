//! A bundle as files: a manifest, a file for each layer of trees, and one each for a neural network, the stored
//! schedules and the validation sample.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::Path;

use foresee_featurize::{Features, Schema};
use foresee_program::{FamilyRule, Machine, TaskKey};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::bundle::Family;
use crate::error::{ContentError, ModelError, Result};
use crate::gbdt::Gbdt;
use crate::neural::Network;
use crate::{Bundle, LearningCurve, Model, Provenance, Scores, TrainingData, packed};

pub(crate) const MANIFEST: &str = "manifest.json";
const FORMAT: &str = "foresee-bundle";
const VERSION: u64 = 2;

/// What comes before and after the checksum in a file's name.
type Affixes = (&'static str, &'static str);
const TREES: Affixes = ("trees-", ".json");
const NETWORK: Affixes = ("network-", ".safetensors");
const SCHEDULES: Affixes = ("schedules-", ".json.zst");
const VALIDATION_SAMPLE: Affixes = ("specimen-", ".json.zst");

/// Gives the content of the bundle's file of this name.
type Reader<'a> = &'a dyn Fn(&str) -> io::Result<Vec<u8>>;
type Files = BTreeMap<String, Vec<u8>>;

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
    model: Model,
    output: Output,
    family_rule: FamilyRule,
    machine: Machine,
    validation: Option<Scores>,
    network: Option<NetworkFile>,
    fallback: Option<ModelFile>,
    families: BTreeMap<String, FamilyFiles>,
    schedules: Option<ModelFile>,
    #[serde(rename = "specimen")]
    validation_sample: Option<ModelFile>,
    #[serde(default)]
    history: Vec<Provenance>,
    #[serde(default)]
    curves: Vec<LearningCurve>,
    training: TrainingData,
    features: Schema,
}

#[derive(Serialize, Deserialize)]
struct NetworkFile {
    #[serde(flatten)]
    file: ModelFile,
    /// The family of each row of the network's `families` tensor.
    families: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct FamilyFiles {
    pretrained: Option<ModelFile>,
    online: Option<ModelFile>,
    online_tasks: BTreeSet<TaskKey>,
}

#[derive(Serialize, Deserialize)]
struct ModelFile {
    /// The name, which holds the checksum.
    file: String,
    bytes: usize,
}

fn name_of((prefix, suffix): Affixes, content: &[u8]) -> String {
    format!("{prefix}{:016x}{suffix}", xxh3_64(content))
}

fn is_named((prefix, suffix): Affixes, name: &str) -> bool {
    let checksum = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
    checksum.is_some_and(|checksum| checksum.len() == 16 && checksum.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

pub(crate) fn is_model_file(name: &str) -> bool {
    [TREES, NETWORK, SCHEDULES, VALIDATION_SAMPLE].into_iter().any(|affixes| is_named(affixes, name))
}

/// Whether `name` is what a bundle would call a file of this `content`.
pub(crate) fn is_name_of(name: &str, content: &[u8]) -> bool {
    [TREES, NETWORK, SCHEDULES, VALIDATION_SAMPLE].into_iter().any(|affixes| name_of(affixes, content) == name)
}

/// Whether `content` is a bundle's manifest, even if it is damaged or of another version.
pub(crate) fn is_manifest(content: &[u8]) -> bool {
    match serde_json::from_slice::<serde_json::Value>(content) {
        Ok(value) => value["format"] == FORMAT,
        Err(_) => String::from_utf8_lossy(content).contains(&format!("\"{FORMAT}\"")),
    }
}

impl ModelFile {
    fn add(files: &mut Files, affixes: Affixes, content: Vec<u8>) -> Self {
        let file = name_of(affixes, &content);
        let bytes = content.len();
        files.insert(file.clone(), content);
        Self { file, bytes }
    }

    /// Reads the file, checks it, and hands it to `parse`.
    fn read<T>(
        &self,
        (root, read): (&Path, Reader),
        affixes: Affixes,
        parse: impl FnOnce(&[u8]) -> Result<T, ContentError>,
    ) -> Result<T> {
        let Self { file, bytes } = self;
        if !is_named(affixes, file) {
            return Err(ModelError::corrupt(&root.join(MANIFEST), format!("`{file}` is not the name of such a model")));
        }
        let path = root.join(file);
        let content = read(file).map_err(ModelError::io("read", &path))?;
        if content.len() < *bytes {
            return Err(ModelError::Truncated { path, found: content.len(), expected: *bytes });
        }
        if name_of(affixes, &content) != *file {
            return Err(ModelError::corrupt(&path, "its checksum is not the one in its name"));
        }
        parse(&content).map_err(|cause| ModelError::corrupt(&path, cause))
    }
}

impl Bundle {
    /// The `format` in a bundle's manifest.
    pub const FORMAT: &str = FORMAT;

    /// Reads a bundle whose files `read` gives by name, such as one inside a program. Errors call its folder `root`.
    pub fn from_files(root: &Path, read: &dyn Fn(&str) -> io::Result<Vec<u8>>) -> Result<Self> {
        let manifest = read_manifest(root, read)?;
        let unknown = |cause| ModelError::UnknownFeatures { path: root.join(MANIFEST), cause };
        let definition = manifest.features.definition().map_err(unknown)?;
        // The models are moved to today's order of columns as they are read, so scoring pays nothing for it.
        let positions = manifest.features.positions().map_err(unknown)?;
        let read_trees = |content: &[u8]| {
            Ok(Gbdt::from_xgboost_json(content, positions.len())?.moved_to(&positions, Features::WIDTH))
        };
        let trees = |file: Option<ModelFile>| match file {
            Some(file) => file.read((root, read), TREES, read_trees),
            None => Ok(Gbdt::new(Features::WIDTH)),
        };
        let mut families = BTreeMap::new();
        for (name, FamilyFiles { pretrained, online, online_tasks }) in manifest.families {
            families.insert(name, Family { pretrained: trees(pretrained)?, online: trees(online)?, online_tasks });
        }
        let network = |NetworkFile { file, families }| {
            file.read((root, read), NETWORK, |content| {
                Network::from_safetensors(content, manifest.model, families, &positions)
            })
        };
        let stored_schedules = manifest.schedules.map(|file| file.read((root, read), SCHEDULES, packed::unpack));
        let validation_sample = manifest
            .validation_sample
            .map(|file| file.read((root, read), VALIDATION_SAMPLE, |content| Ok(content.to_vec())));
        let mut bundle = Self {
            stored_schedules: stored_schedules.transpose()?.unwrap_or_default(),
            validation_sample: validation_sample.transpose()?,
            definition,
            rule: manifest.family_rule,
            machine: manifest.machine,
            training: manifest.training,
            history: manifest.history,
            curves: manifest.curves,
            validation: manifest.validation,
            model: manifest.model,
            network: manifest.network.map(network).transpose()?,
            fallback: trees(manifest.fallback)?,
            families,
        };
        if bundle.network.is_none() && bundle.model != Model::Gbdt {
            return Err(ModelError::corrupt(&root.join(MANIFEST), format!("it has no {} network", manifest.model)));
        }
        bundle.trace_training();
        bundle.fill_evidence();
        Ok(bundle)
    }

    /// The manifest, and the files that it names.
    pub(crate) fn to_files(&self) -> io::Result<(Vec<u8>, Files)> {
        let mut files = Files::new();
        let mut network = None;
        if let Some(own) = &self.network {
            let file = ModelFile::add(&mut files, NETWORK, own.to_safetensors().map_err(io::Error::other)?);
            network = Some(NetworkFile { file, families: own.families().to_vec() });
        }
        let schedules =
            (!self.stored_schedules.is_empty()).then(|| packed::pack(&self.stored_schedules)).transpose()?;
        let schedules = schedules.map(|content| ModelFile::add(&mut files, SCHEDULES, content));
        let validation_sample =
            self.validation_sample.clone().map(|content| ModelFile::add(&mut files, VALIDATION_SAMPLE, content));
        let features = self.definition.schema();
        let mut trees = |trees: &Gbdt| match trees.is_empty() {
            true => Ok(None),
            false => {
                trees.to_xgboost_json(&features.columns).map(|content| Some(ModelFile::add(&mut files, TREES, content)))
            }
        };
        let mut families = BTreeMap::new();
        for (name, family) in &self.families {
            let pretrained = trees(&family.pretrained)?;
            let online = trees(&family.online)?;
            families
                .insert(name.clone(), FamilyFiles { pretrained, online, online_tasks: family.online_tasks.clone() });
        }
        let manifest = Manifest {
            format: FORMAT.into(),
            version: VERSION,
            model: self.model(),
            output: Output::Ranks,
            family_rule: self.rule,
            machine: self.machine.clone(),
            validation: self.validation,
            network,
            fallback: trees(&self.fallback)?,
            families,
            schedules,
            validation_sample,
            history: self.history.clone(),
            curves: self.curves.clone(),
            training: self.training.clone(),
            features,
        };
        Ok((serde_json::to_vec_pretty(&manifest)?, files))
    }
}

fn read_manifest(root: &Path, read: Reader) -> Result<Manifest> {
    let path = root.join(MANIFEST);
    let not_a_bundle = |reason| ModelError::NotABundle { path: root.into(), reason };
    let content = read(MANIFEST).map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => not_a_bundle("it has no manifest.json"),
        _ => ModelError::io("read", &path)(error),
    })?;
    let malformed = |error: serde_json::Error| match error.is_eof() {
        true => ModelError::corrupt(&path, format!("it is truncated ({error})")),
        false => ModelError::corrupt(&path, error),
    };
    // The version is judged first, since another format may differ in any other way.
    let value: serde_json::Value = serde_json::from_slice(&content).map_err(malformed)?;
    if value["format"] != FORMAT {
        return Err(not_a_bundle("its manifest.json describes something else"));
    }
    match value["version"].as_u64() {
        Some(found) if found > VERSION => return Err(ModelError::NewerFormat { path, found, supported: VERSION }),
        Some(found) if found < VERSION => {
            return Err(ModelError::corrupt(&path, format!("there is no version {found}")));
        }
        _ => {}
    }
    serde_json::from_value(value).map_err(malformed)
}
