//! From what a user types to networks: a file or a built-in name, and the sizes of its dimensions.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use crate::bindings::{Bindings, Precision};
use crate::error::GraphError;
use crate::identity::{id_of_model, id_of_name};
use crate::model::Model;
use crate::network::Network;
use crate::{builtin, file};

type Dims = BTreeMap<String, i64>;

/// The most combinations of sizes in one call. Each is lowered before any work starts.
const MAX_COMBINATIONS: usize = 1024;

/// Sizes for a leading dimension and for any other, in the order of trying. A size of 1 comes last, since it removes an
/// axis from the tasks; the others suit images, and texts with a short table of positions.
const TRIAL_SIZES: [(i64, i64); 7] = [(3, 224), (3, 64), (3, 32), (1, 224), (1, 64), (1, 32), (1, 1)];

/// A network as a user writes it: `FILE`, `BUILTIN`, or either after `NAME=`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NetworkSource<'a> {
    /// What stands before the `=`.
    pub name: Option<&'a str>,
    /// The path or the built-in name.
    pub place: &'a str,
}

impl<'a> NetworkSource<'a> {
    /// A file whose own path holds a `=` is that file.
    pub fn parse(text: &'a str) -> Self {
        let is_name = |name: &str| !name.is_empty() && !name.contains('/');
        match text.split_once('=') {
            Some((name, place)) if is_name(name) && !Path::new(text).is_file() => Self { name: Some(name), place },
            _ => Self { name: None, place: text },
        }
    }

    /// Whether there is a file at its place.
    pub fn is_file(self) -> bool {
        Path::new(self.place).is_file()
    }

    /// Whether it means a built-in network, which a file of that name hides.
    pub fn is_builtin(self) -> bool {
        builtin::find(self.place).is_some() && !self.is_file()
    }

    /// The network's [`graph_id`](Network::graph_id), which needs no sizes and no lowering.
    pub fn graph_id(self) -> Result<String, GraphError> {
        let dims = self.completed_dims(&Dims::new(), |_| 1)?;
        self.id_of(&Model::as_written(self.place, &dims.into())?)
    }

    /// See [`file::completed_dims`]. A built-in network has defaults for its own dimensions.
    fn completed_dims(self, dims: &Dims, other: impl Fn(bool) -> i64) -> Result<Dims, GraphError> {
        if self.is_file() { file::completed_dims(Path::new(self.place), dims, other) } else { Ok(Dims::new()) }
    }

    fn id_of(self, model: &Model) -> Result<String, GraphError> {
        if self.is_builtin() { Ok(id_of_name(self.place)) } else { id_of_model(model) }
    }
}

/// Every way to give each dimension one of its sizes.
fn combinations(sizes: &[(String, i64)]) -> Result<Vec<Dims>, GraphError> {
    let mut choices: BTreeMap<&String, BTreeSet<i64>> = BTreeMap::new();
    for (name, size) in sizes {
        choices.entry(name).or_default().insert(*size);
    }
    let mut all = vec![Dims::new()];
    for (name, sizes) in choices {
        if all.len() * sizes.len() > MAX_COMBINATIONS {
            return Err(GraphError::TooManySizes { most: MAX_COMBINATIONS });
        }
        let with = |dims: &Dims, size: i64| dims.clone().into_iter().chain([(name.clone(), size)]).collect::<Dims>();
        all = all.iter().flat_map(|dims| sizes.iter().map(|&size| with(dims, size))).collect();
    }
    Ok(all)
}

impl Model {
    /// Opens what [`Network::open_with`] does. Its branches, loops, functions and sequences are written out.
    pub fn open(name_or_path: &str, bindings: &Bindings) -> Result<Self, GraphError> {
        Self::as_written(name_or_path, bindings)?.bound(bindings)
    }

    fn bound(self, bindings: &Bindings) -> Result<Self, GraphError> {
        let flat = self.with_constants(&bindings.constants)?.flattened()?;
        Ok(Self { allows_bfloat: bindings.precision == Precision::Bfloat16, ..flat })
    }

    fn as_written(name_or_path: &str, bindings: &Bindings) -> Result<Self, GraphError> {
        let path = Path::new(name_or_path);
        bindings.check_ranges(name_or_path)?;
        match builtin::find(name_or_path) {
            // An output folder is often named after its network, and must not hide it.
            Some(builtin) if !path.is_file() => builtin.model(bindings),
            _ if path.extension().is_none() && matches!(path.try_exists(), Ok(false)) => {
                Err(GraphError::NotFound { name: name_or_path.to_owned(), builtins: builtin::builtin_names() })
            }
            _ => file::read(path, bindings),
        }
    }
}

impl Network {
    /// Opens an ONNX file or, if there is no such file, the built-in network of that name. `NAME=` before either names
    /// the network.
    ///
    /// `dims` binds named dimensions. An unbound leading dimension is 1, with a notice. No weights are read.
    pub fn open(name_or_path: &str, dims: &Dims) -> Result<Network, GraphError> {
        Self::open_with(name_or_path, &dims.clone().into())
    }

    /// Like [`open`](Self::open), and makes some inputs constants.
    pub fn open_with(name_or_path: &str, bindings: &Bindings) -> Result<Network, GraphError> {
        let source = NetworkSource::parse(name_or_path);
        let model = Model::as_written(source.place, bindings)?;
        // Which branch is taken, and how often a loop runs, make no other graph.
        let graph_id = Some(source.id_of(&model)?);
        let network = model.bound(bindings)?.into_network()?;
        let name = source.name.map_or(network.name.clone(), String::from);
        let dims = bindings.least_sizes().into_iter().chain(network.dims).collect();
        Ok(Network { name, graph_id, dims, ..network })
    }

    /// Opens several networks, each with those of `bindings` that it has. One that none of them has is an error.
    pub fn open_all(names: &[String], bindings: &Bindings) -> Result<Vec<Network>, GraphError> {
        let mut networks = Vec::new();
        let mut refusals: BTreeMap<String, usize> = BTreeMap::new();
        for source in names {
            let mut own = bindings.clone();
            networks.push(loop {
                let error = match Network::open_with(source, &own) {
                    Ok(network) => break network,
                    Err(error) => error,
                };
                let dropped = match &error {
                    GraphError::UnknownDimension { name, .. } => {
                        let was_given = own.dims.remove(name).is_some() || own.ranges.remove(name).is_some();
                        was_given.then(|| format!("--dim {name}"))
                    }
                    GraphError::UnknownInput { name, .. } => {
                        own.constants.remove(name).map(|_| format!("--const {name}"))
                    }
                    _ => None,
                };
                let count = dropped.map(|flag| *refusals.entry(flag).and_modify(|count| *count += 1).or_insert(1));
                if count.is_none_or(|count| count == names.len()) {
                    return Err(error);
                }
            });
        }
        Ok(networks)
    }

    /// Opens each network at every combination of the `sizes` of its own dimensions, which may be named several times.
    /// They take the place of the sizes among the `others`.
    pub fn open_at_sizes(
        names: &[String],
        sizes: &[(String, i64)],
        others: &Bindings,
    ) -> Result<Vec<Network>, GraphError> {
        if names.is_empty() && !(sizes.is_empty() && others.ranges.is_empty() && others.constants.is_empty()) {
            return Err(GraphError::NoNetwork);
        }
        let mut networks = Vec::new();
        // A network that lacks a dimension is the same at each of its sizes.
        let mut opened = HashSet::new();
        for dims in combinations(sizes)? {
            let bindings = Bindings { dims, ..others.clone() };
            for (position, network) in Self::open_all(names, &bindings)?.into_iter().enumerate() {
                if opened.insert((position, network.dims.clone())) {
                    networks.push(network);
                }
            }
        }
        Ok(networks)
    }

    /// Opens a network whose size does not matter. It takes those of `dims` that it has, and its other dimensions take
    /// the first of a few usual sizes that fits.
    pub fn open_at_any_size(name_or_path: &str, dims: &Dims) -> Result<Network, GraphError> {
        let source = NetworkSource::parse(name_or_path);
        let open = |(leading, other): (i64, i64)| {
            let size = |only_leads: bool| if only_leads { leading } else { other };
            Self::open(name_or_path, &source.completed_dims(dims, size)?)
        };
        let [first, others @ ..] = TRIAL_SIZES;
        open(first).or_else(|error| others.into_iter().find_map(|sizes| open(sizes).ok()).ok_or(error))
    }
}
