//! Which of a dataset's networks a name or a file means, and what each is called.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use foresee_program::Task;

use crate::error::{Error, Result};
use crate::{Dataset, StoredNetwork};

/// Why a [`NetworkOpener`] could not read a network.
pub type OpenError = Box<dyn std::error::Error + Send + Sync>;

/// Where a network that a user names can be read, besides a dataset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// In an ONNX file.
    File,
    /// Among the built-in networks.
    Builtin,
    /// Nowhere.
    Unknown,
}

/// Reads the networks that a user names. That takes the compiler, which this crate does not link.
pub trait NetworkOpener: Sync {
    /// The name that `text` gives its network, and where that is.
    fn locate<'a>(&self, text: &'a str) -> (&'a str, Location);

    /// The [`StoredNetwork::graph`] of the network that `text` means.
    fn graph_id(&self, text: &str) -> Result<String, OpenError>;

    /// That network's tasks, at `dims` or any other size that fits.
    fn tasks(&self, text: &str, dims: &BTreeMap<String, i64>) -> Result<Vec<Task>, OpenError>;
}

/// Stands where there is no compiler. Networks are then known only by the names that a dataset has for them.
#[derive(Clone, Copy, Debug)]
pub struct NoCompiler;

impl NetworkOpener for NoCompiler {
    fn locate<'a>(&self, text: &'a str) -> (&'a str, Location) {
        (text, Location::Unknown)
    }

    fn graph_id(&self, text: &str) -> Result<String, OpenError> {
        Err(format!("{text} cannot be read without the compiler").into())
    }

    fn tasks(&self, text: &str, _dims: &BTreeMap<String, i64>) -> Result<Vec<Task>, OpenError> {
        Err(format!("{text} cannot be read without the compiler").into())
    }
}

impl Dataset {
    /// What `network` is called here: its name, and if another graph has that name too, the start of its graph's hash.
    pub fn label(&self, network: &StoredNetwork) -> String {
        let is_namesake =
            |other: &StoredNetwork| other.name == network.name && other.graph.is_some() && other.graph != network.graph;
        let qualified = network.qualified_name().filter(|_| self.networks.iter().any(is_namesake));
        qualified.unwrap_or_else(|| network.name.clone())
    }

    /// The [label](Self::label) without an imported network's size and target.
    pub fn base_label(&self, network: &StoredNetwork) -> String {
        if network.graph.is_some() { self.label(network) } else { network.base_name().into() }
    }

    /// Every size of the network that `name` means: a label, or an ONNX file, which is known by its graph. It is an
    /// error if there is none, or if several graphs have that name.
    pub fn networks_called(&self, name: &str, opener: &dyn NetworkOpener) -> Result<Vec<&StoredNetwork>> {
        let matching =
            |test: &dyn Fn(&StoredNetwork) -> bool| Vec::from_iter(self.networks.iter().filter(|it| test(it)));
        let labelled = matching(&|it| match it.name == name {
            true => self.label(it) == name,
            false => it.qualified_name().as_deref() == Some(name),
        });
        if !labelled.is_empty() {
            return Ok(labelled);
        }
        let (given_name, location) = opener.locate(name);
        let graph = (location == Location::File).then(|| opener.graph_id(name)).transpose()?;
        let mut sizes = matching(&|it| graph.is_some() && it.graph == graph);
        if sizes.is_empty() {
            let is_other_graph = |it: &StoredNetwork| graph.is_some() && it.graph.is_some();
            sizes = matching(&|it| !is_other_graph(it) && it.is_called(given_name));
        }
        let graphs: HashSet<&String> = sizes.iter().filter_map(|it| it.graph.as_ref()).collect();
        let name = name.into();
        if graphs.len() > 1 {
            return Err(Error::AmbiguousNetwork { name, known: self.labels(sizes) });
        }
        match (sizes.is_empty(), graph) {
            (false, _) => Ok(sizes),
            (true, Some(_)) => Err(Error::UnknownGraph { name, known: self.labels(&self.networks) }),
            (true, None) => Err(Error::UnknownNetwork { name, known: self.labels(&self.networks) }),
        }
    }

    /// Every size of the networks that any of `names` means, each once; for no names, every network.
    pub fn networks_among(&self, names: &[String], opener: &dyn NetworkOpener) -> Result<Vec<&StoredNetwork>> {
        let named = names.iter().map(|name| self.networks_called(name, opener)).collect::<Result<Vec<_>>>()?.concat();
        Ok(self.networks.iter().filter(|network| names.is_empty() || named.contains(network)).collect())
    }

    fn labels<'a>(&self, networks: impl IntoIterator<Item = &'a StoredNetwork>) -> Vec<String> {
        let labels: BTreeSet<String> = networks.into_iter().map(|network| self.base_label(network)).collect();
        labels.into_iter().collect()
    }
}
