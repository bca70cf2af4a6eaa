//! The tasks and networks of some task files, by the keys that records name them with.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use foresee_dataset::StoredNetwork;
use foresee_program::Task;
use rayon::prelude::*;

use crate::compute::{self, ComputeError};
use crate::error::{Fault, ImportError, InferenceError, Reason};
use crate::nodes::{NodeError, Nodes};
use crate::pickle::{Id, Pickle, PickleError};

/// A workload key identifies a task only together with the kind of its target.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Workload {
    pub key: String,
    pub kind: String,
}

impl Workload {
    /// Versions of TVM space a key's JSON differently.
    pub fn new(key: &str, kind: &str) -> Self {
        let compact = serde_json::from_str::<serde_json::Value>(key).map(|value| value.to_string());
        Self { key: compact.unwrap_or_else(|_| key.into()), kind: kind.into() }
    }
}

impl std::fmt::Display for Workload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.200} for {:.20}", self.key, self.kind)
    }
}

/// Why a file holds no tasks.
#[derive(Debug, thiserror::Error)]
enum TaskFileError {
    #[error(transparent)]
    Pickle(#[from] PickleError),
    #[error(transparent)]
    Node(#[from] NodeError),
    #[error("it holds something that is no task, and lacks `{field}`")]
    NotATask { field: String },
    #[error("it does not have one whole number as the weight of each task")]
    Weights,
}

/// Where a workload's task comes from, with its position in [`Catalog::tasks`], or why it has none.
enum Definition {
    Defined(usize),
    Inferred(usize),
    Unsupported(ComputeError),
    Unknown(InferenceError),
}

#[derive(Default)]
pub(crate) struct Catalog {
    workloads: HashMap<Workload, Definition>,
    pub tasks: Vec<Task>,
    pub networks: Vec<StoredNetwork>,
}

/// A pickled task's workload, and its tensors as TVM saves them.
fn definition<'a>(pickle: &Pickle<'a>, task: Id) -> Result<(Workload, &'a str), TaskFileError> {
    let text = |path: &[&str]| {
        let found = path.iter().try_fold(task, |id, name| pickle.field(id, name)).and_then(|id| pickle.text(id));
        found.ok_or_else(|| TaskFileError::NotATask { field: path.join(".") })
    };
    let key = text(&["workload_key"])?;
    let workload = match text(&["target"]) {
        Ok(target) => Workload::new(key, target.split_whitespace().next().unwrap_or("")),
        Err(_) => Workload::new(
            key,
            Nodes::parse(text(&["target", "handle"])?)?.root()?.child("kind")?.child("name")?.content(),
        ),
    };
    Ok((workload, text(&["compute_dag", "tensors"])?))
}

/// TenSet's `((resnet_18,[(1,3,224,224)]),llvm).task.pkl` is `resnet_18[1,3,224,224]@llvm`.
fn network_name(path: &Path) -> String {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = file.trim_end_matches(".pkl").trim_end_matches(".task");
    let sized = || {
        let (name, rest) = stem.strip_prefix("((")?.split_once(',')?;
        let (size, target) = rest.strip_suffix(')')?.rsplit_once(',')?;
        Some(format!("{name}[{}]@{target}", size.replace(['(', ')', '[', ']', ' '], "")))
    };
    sized().unwrap_or_else(|| stem.into())
}

impl Catalog {
    /// Adds a file that holds one task, a list of tasks, or a network's tasks and their weights.
    pub fn add_file(&mut self, path: &Path) -> Result<(), ImportError> {
        let content = std::fs::read(path).map_err(|error| ImportError::file(path, error))?;
        self.add(&content, network_name(path)).map_err(|cause| ImportError::file(path, cause))
    }

    fn add(&mut self, content: &[u8], name: String) -> Result<(), TaskFileError> {
        let pickle = Pickle::read(content)?;
        let root = pickle.sequence(pickle.root).unwrap_or(std::slice::from_ref(&pickle.root));
        let (tasks, weights) = match root.iter().map(|&id| pickle.sequence(id)).collect::<Option<Vec<_>>>().as_deref() {
            Some(&[tasks, weights]) => {
                let weight = |&id: &Id| pickle.integer(id).and_then(|weight| u32::try_from(weight).ok());
                let weights =
                    weights.iter().map(weight).collect::<Option<Vec<u32>>>().filter(|it| it.len() == tasks.len());
                (tasks, weights.ok_or(TaskFileError::Weights)?)
            }
            _ => (root, vec![1; root.len()]),
        };
        let definitions = tasks.iter().map(|&task| definition(&pickle, task)).collect::<Result<Vec<_>, _>>()?;
        let mut seen = HashSet::new();
        let new: Vec<_> =
            definitions.iter().filter(|it| !self.workloads.contains_key(&it.0) && seen.insert(&it.0)).collect();
        let translated: Vec<_> = new.par_iter().map(|(_, tensors)| compute::task(tensors)).collect();
        for ((workload, _), task) in new.into_iter().zip(translated) {
            let definition = task.map_or_else(Definition::Unsupported, |task| Definition::Defined(self.push(task)));
            self.workloads.insert(workload.clone(), definition);
        }

        let mut calls: BTreeMap<_, u32> = BTreeMap::new();
        for ((workload, _), weight) in definitions.iter().zip(weights) {
            if let Ok(task) = self.task(workload) {
                calls.entry(task.key()).and_modify(|own| *own = own.saturating_add(weight)).or_insert(weight);
            }
        }
        if name != "all_tasks" && !calls.is_empty() {
            self.networks.push(StoredNetwork::new(name, calls.into_iter().collect()));
        }
        Ok(())
    }

    fn push(&mut self, task: Task) -> usize {
        self.tasks.push(task);
        self.tasks.len() - 1
    }

    /// Adds the task that was inferred for a workload, or why none was.
    pub fn add_inferred(&mut self, workload: Workload, task: Result<Task, InferenceError>) {
        let definition = task.map_or_else(Definition::Unknown, |task| Definition::Inferred(self.push(task)));
        self.workloads.insert(workload, definition);
    }

    pub fn knows(&self, workload: &Workload) -> bool {
        self.workloads.contains_key(workload)
    }

    pub fn is_inferred(&self, workload: &Workload) -> bool {
        matches!(self.workloads.get(workload), Some(Definition::Inferred(_)))
    }

    pub fn task(&self, workload: &Workload) -> Result<&Task, Fault> {
        let undefined = || format!("no task file defines {workload}");
        match self.workloads.get(workload) {
            Some(Definition::Defined(position) | Definition::Inferred(position)) => Ok(&self.tasks[*position]),
            Some(Definition::Unsupported(cause)) => Err((Reason::Unsupported, format!("the task {workload}: {cause}"))),
            Some(Definition::Unknown(cause)) => {
                Err((Reason::UnknownWorkload, format!("{}, and {cause}; give one with --tasks", undefined())))
            }
            None => Err((Reason::UnknownWorkload, undefined())),
        }
    }

    /// The workloads that became tasks.
    pub fn usable(&self) -> usize {
        self.tasks.len()
    }

    /// The workloads whose tasks were inferred.
    pub fn inferred(&self) -> usize {
        self.workloads.keys().filter(|workload| self.is_inferred(workload)).count()
    }

    /// Each workload of the task files that did not become a task, with the cause.
    pub fn unsupported(&self) -> Vec<String> {
        let describe = |(workload, definition): (&Workload, &Definition)| match definition {
            Definition::Unsupported(cause) => Some(format!("{workload}: {cause}")),
            _ => None,
        };
        let mut causes: Vec<String> = self.workloads.iter().filter_map(describe).collect();
        causes.sort();
        causes
    }
}
