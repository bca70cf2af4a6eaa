//! Whether an output folder that has no graph hash was tuned for a network, whose tasks may since have changed.
//!
//! The folder's manifest and records say much of the network that no lowering changes: its ports, its operators, and
//! the sizes of its convolutions and matrix products.

use crate::folder::MANIFEST;
use crate::locate::records_in;
use crate::manifest::{self, Manifest};
use foresee_codegen::{PortInfo, Ports};
use foresee_dataset::{DatasetReader, RecordSource, StoredNetwork};
use foresee_graph::Network;
use foresee_program::{DType, Stage, Task};
use std::collections::BTreeSet;
use std::path::Path;

const PRODUCTS: [&str; 5] = ["conv", "depthwise_conv", "grouped_conv", "dense", "batch_matmul"];
/// The operators that one lowering may give a task, and another none.
const UNSTEADY: [&str; 10] =
    ["Copy", "Cast", "CastLike", "CumSum", "CumProd", "TopK", "Scatter", "ScatterElements", "ScatterND", "Concat"];
/// A sum that is taken in blocks may be padded by this factor.
const PADDING: f64 = 1.5;

struct Traits<'a> {
    operators: BTreeSet<&'a str>,
    /// For each call of a product its core operator, the size of its result and its terms, sorted.
    products: Vec<(&'a str, i64, i64)>,
}

impl<'a> Traits<'a> {
    fn of(calls: impl Iterator<Item = &'a Task>) -> Self {
        let mut traits = Self { operators: BTreeSet::new(), products: Vec::new() };
        for task in calls {
            traits.operators.extend(task.ops().iter().map(String::as_str).filter(|name| !UNSTEADY.contains(name)));
            // A transposed convolution has several forms.
            let is_product = PRODUCTS.contains(&task.core()) && task.ops().iter().all(|name| name != "ConvTranspose");
            if let Some(core) = task.core_stage().filter(|_| is_product) {
                let terms = core.elements().saturating_mul(core.reduce_extents().iter().product());
                traits.products.push((task.core(), task.outputs().map(Stage::elements).sum(), terms));
            }
        }
        traits.products.sort_unstable();
        traits
    }

    fn matches(&self, other: &Self) -> bool {
        let is_alike = |(&(core, size, terms), other): (&(&str, i64, i64), &(&str, i64, i64))| {
            (core, size) == (other.0, other.1) && (1.0 / PADDING..PADDING).contains(&(terms as f64 / other.2 as f64))
        };
        self.operators == other.operators
            && self.products.len() == other.products.len()
            && self.products.iter().zip(&other.products).all(is_alike)
    }
}

/// `ports` with every float as a float32, which is how such folders have them.
fn narrowed(mut ports: Ports) -> Ports {
    let is_float = |port: &&mut PortInfo| port.dtype.is_float();
    ports.inputs.iter_mut().chain(&mut ports.outputs).filter(is_float).for_each(|port| port.dtype = DType::F32);
    ports
}

pub(crate) fn was_tuned_for(folder: &Path, network: &Network) -> bool {
    let manifest = manifest::read::<Manifest>(&folder.join(MANIFEST)).ok();
    let has_ports = manifest.is_none_or(|manifest| manifest.function.ports == narrowed(Ports::of(network)));
    let Some(records) = records_in(folder).ok().and_then(|path| DatasetReader::open(path).ok()) else { return false };
    let catalog = records.catalog();
    let wanted = Traits::of(network.calls.iter().map(|call| &network.tasks[call.task]));
    let is_alike = |stored: &StoredNetwork| {
        let keys = stored.tasks.iter().flat_map(|&(key, calls)| std::iter::repeat_n(key, calls as usize));
        Traits::of(keys.filter_map(|key| catalog.task(key))).matches(&wanted)
    };
    has_ports && catalog.networks().iter().any(is_alike)
}
