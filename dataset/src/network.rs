//! A network as a dataset stores it, and the columns of its table.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::types::{UInt32Type, UInt64Type};
use arrow_array::{Array, ArrayRef, ListArray, StringArray, UInt32Array, UInt64Array};
use foresee_program::{Machine, TaskKey};

use crate::columns::{Columns, Fault, numbers, optional_texts, texts};
use crate::manifest::Table;
use crate::tables::{Row, json, text_lists};

/// A network at one size, reduced to its tasks.
#[derive(Clone, Debug, Eq)]
pub struct StoredNetwork {
    /// The name, which all its sizes share. An imported network adds its size and TVM's target: `bert[1,128]@llvm`.
    pub name: String,
    /// Each task, and how often the network holds it.
    pub tasks: Vec<(TaskKey, u32)>,
    /// A hash of its graph that no size changes. A network without one, such as an imported one, is known by its name
    /// alone.
    pub graph: Option<String>,
    /// The sizes that its named dimensions were given.
    pub dims: BTreeMap<String, i64>,
    /// The bytes of weights that its programs were timed with, which for a generated one are not its task's.
    pub weight_bytes: Option<u64>,
    /// For each task, the ONNX nodes of each of its calls, if they are known.
    pub nodes: BTreeMap<TaskKey, Vec<Vec<String>>>,
}

/// One name with the same calls is one row. The other fields are optional, and a row that is stored without them must
/// not be stored again with them, which would double its weights.
impl PartialEq for StoredNetwork {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.tasks == other.tasks
    }
}

impl StoredNetwork {
    /// A network that is known only by its name and tasks.
    pub fn new(name: impl Into<String>, tasks: Vec<(TaskKey, u32)>) -> Self {
        Self {
            name: name.into(),
            tasks,
            graph: None,
            dims: BTreeMap::new(),
            weight_bytes: None,
            nodes: BTreeMap::new(),
        }
    }

    /// Whether `name` means this network: its name, with or without size and target, or a path with that stem.
    pub fn is_called(&self, name: &str) -> bool {
        let file = Path::new(name).file_name().and_then(|file| file.to_str()).unwrap_or(name);
        let short = self.imported().is_some_and(|(sized, _)| name == sized || name == self.base_name());
        short || self.name == name || self.name == file.strip_suffix(".onnx").unwrap_or(file)
    }

    /// Its name with the start of its graph's hash, which tells it from another graph of that name.
    pub(crate) fn qualified_name(&self) -> Option<String> {
        let start: String = self.graph.as_ref()?.chars().take(8).collect();
        Some(format!("{}#{start}", self.name))
    }

    /// The name without a size or a target.
    pub fn base_name(&self) -> &str {
        self.imported().and_then(|(sized, _)| sized.split('[').next()).unwrap_or(&self.name)
    }

    /// Whether its tasks are those that `machine` would run. TVM cuts a network differently for a CPU and a GPU.
    pub fn is_for(&self, machine: &Machine) -> bool {
        self.imported().is_none_or(|(_, target)| (target == "cuda") == machine.gpu.is_some())
    }

    fn imported(&self) -> Option<(&str, &str)> {
        self.name.rsplit_once('@').filter(|(sized, target)| sized.ends_with(']') && ["llvm", "cuda"].contains(target))
    }
}

impl Row for StoredNetwork {
    const TABLE: Table = Table::Networks;

    fn to_columns(rows: &[Self]) -> Result<Vec<(&'static str, ArrayRef)>, Fault> {
        let weights = rows.iter().map(|network| Some(network.tasks.iter().map(|&(_, weight)| Some(weight))));
        Ok(vec![
            ("name", texts(rows.iter().map(|network| &network.name))),
            ("tasks", text_lists(rows.iter().map(|network| network.tasks.iter().map(|(key, _)| key.to_string())))),
            ("weights", Arc::new(ListArray::from_iter_primitive::<UInt32Type, _, _>(weights))),
            ("graph", optional_texts(rows.iter().map(|network| network.graph.as_deref()))),
            ("dims", json(rows.iter().map(|network| &network.dims))?),
            ("weight_bytes", numbers::<UInt64Type>(rows.iter().map(|network| network.weight_bytes))),
            ("nodes", json(rows.iter().map(|network| &network.nodes))?),
        ])
    }

    fn from_columns(columns: &Columns) -> Result<Vec<Self>, Fault> {
        let name = columns.texts("name")?;
        let tasks = columns.lists::<StringArray>("tasks")?;
        let weights = columns.lists::<UInt32Array>("weights")?;
        // The other columns are optional.
        let weight_bytes = columns.get::<UInt64Array>("weight_bytes").ok();
        let optional = |column, row| columns.texts(column).ok().filter(|it| it.is_valid(row)).map(|it| it.value(row));
        columns.map(|row| {
            let keys = tasks(row)?;
            let weights = weights(row)?;
            if keys.len() != weights.len() {
                return Err(format!("a network has {} tasks and {} weights", keys.len(), weights.len()).into());
            }
            let tasks = (0..keys.len()).map(|index| Ok((keys.value(index).parse()?, weights.value(index))));
            Ok(StoredNetwork {
                name: name.value(row).into(),
                tasks: tasks.collect::<Result<_, Fault>>()?,
                graph: optional("graph", row).map(String::from),
                dims: optional("dims", row).map(serde_json::from_str).transpose()?.unwrap_or_default(),
                weight_bytes: weight_bytes.filter(|it| it.is_valid(row)).map(|it| it.value(row)),
                nodes: optional("nodes", row).map(serde_json::from_str).transpose()?.unwrap_or_default(),
            })
        })
    }
}
