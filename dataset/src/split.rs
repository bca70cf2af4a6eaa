//! Keeping networks out of training.

use std::collections::{BTreeMap, BTreeSet};

use foresee_program::Task;

use crate::error::{Error, Result};
use crate::{Dataset, Location, NetworkOpener, StoredNetwork, TwinKey};

/// The tasks that a model must not see if some networks are to be new to it.
///
/// Leaving out a network's own tasks is not enough. Another network often has the same convolution on a smaller image,
/// or with a different activation fused to it, and its records would give the answer away.
#[derive(Clone, Debug, Default)]
pub struct HoldOut {
    networks: BTreeMap<String, BTreeSet<TwinKey>>,
}

impl HoldOut {
    /// Holds out these networks at every size. Each is a network of the dataset, an ONNX file or a built-in name.
    pub fn new(dataset: &Dataset, networks: &[String], opener: &dyn NetworkOpener) -> Result<Self> {
        let mut hold_out = Self::default();
        networks.iter().try_for_each(|name| hold_out.add(dataset, name, &BTreeMap::new(), opener))?;
        Ok(hold_out)
    }

    /// Holds out one more network. `dims` serves a file that opens only at certain sizes.
    pub fn add(
        &mut self,
        dataset: &Dataset,
        name: &str,
        dims: &BTreeMap<String, i64>,
        opener: &dyn NetworkOpener,
    ) -> Result<()> {
        let (_, location) = opener.locate(name);
        let stored = match dataset.networks_called(name, opener) {
            Err(Error::UnknownGraph { .. }) => Vec::new(),
            Err(Error::UnknownNetwork { .. }) if location == Location::Builtin => Vec::new(),
            stored => stored?,
        };
        // Other sizes of its graph may be stored under other names.
        let is_held =
            |it: &&StoredNetwork| stored.iter().any(|own| own == it || own.graph.is_some() && own.graph == it.graph);
        let calls = dataset.networks().iter().filter(is_held).flat_map(|network| &network.tasks);
        let mut keys: BTreeSet<_> = calls.filter_map(|&(key, _)| dataset.task(key)).flat_map(TwinKey::of).collect();
        if location == Location::File || stored.is_empty() {
            match opener.tasks(name, dims) {
                Ok(tasks) => keys.extend(tasks.iter().flat_map(TwinKey::of)),
                Err(error) if stored.is_empty() => return Err(error.into()),
                // The dataset has it at sizes that do fit.
                Err(_) => {}
            }
        }
        self.networks.insert(name.into(), keys);
        Ok(())
    }

    /// Whether the task is a twin of a task of a held-out network.
    pub fn contains(&self, task: &Task) -> bool {
        TwinKey::of(task).iter().any(|key| self.networks.values().any(|keys| keys.contains(key)))
    }

    /// The keys of each network's tasks, under the name that it was held out by.
    pub fn networks(&self) -> &BTreeMap<String, BTreeSet<TwinKey>> {
        &self.networks
    }
}
