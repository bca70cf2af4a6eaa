//! From what a user types to networks: a file or a built-in name, and the sizes of its dimensions.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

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
        let dims = self.dimensions()?.into_keys().map(|name| (name, 1)).collect();
        self.id_of(&Model::open(self.place, &dims)?)
    }

    /// The named dimensions of a file, each with whether it only ever leads. A built-in network has defaults for its
    /// own.
    fn dimensions(self) -> Result<BTreeMap<String, bool>, GraphError> {
        if self.is_file() { file::dimensions(Path::new(self.place)) } else { Ok(BTreeMap::new()) }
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
    /// Opens what [`Network::open`] does.
    pub fn open(name_or_path: &str, dims: &Dims) -> Result<Self, GraphError> {
        let path = Path::new(name_or_path);
        match builtin::find(name_or_path) {
            // An output folder is often named after its network, and must not hide it.
            Some(builtin) if !path.is_file() => builtin.model(dims),
            _ if path.extension().is_none() && matches!(path.try_exists(), Ok(false)) => {
                Err(GraphError::NotFound { name: name_or_path.to_owned(), builtins: builtin::builtin_names() })
            }
            _ => file::read(path, dims),
        }
    }
}

impl Network {
    /// Opens an ONNX file or, if there is no such file, the built-in network of that name. `NAME=` before either names
    /// the network.
    ///
    /// `dims` binds named dimensions. An unbound leading dimension is 1, with a notice. No weights are read.
    pub fn open(name_or_path: &str, dims: &Dims) -> Result<Network, GraphError> {
        let source = NetworkSource::parse(name_or_path);
        let model = Model::open(source.place, dims)?;
        let graph_id = Some(source.id_of(&model)?);
        let network = model.into_network()?;
        let name = source.name.map_or(network.name.clone(), String::from);
        Ok(Network { name, graph_id, dims: dims.clone(), ..network })
    }

    /// Opens several networks, each with those of `dims` that it has. One that none of them has is an error.
    pub fn open_all(names: &[String], dims: &Dims) -> Result<Vec<Network>, GraphError> {
        let mut networks = Vec::new();
        let mut refusals = BTreeMap::new();
        for source in names {
            let mut own = dims.clone();
            networks.push(loop {
                match Network::open(source, &own) {
                    Err(GraphError::UnknownDimension { network, name, cause }) => {
                        let count = refusals.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
                        if *count == names.len() {
                            return Err(GraphError::UnknownDimension { network, name, cause });
                        }
                        own.remove(&name);
                    }
                    opened => break opened?,
                }
            });
        }
        Ok(networks)
    }

    /// Opens each network at every combination of the `sizes` of its own dimensions, which may be named several times.
    pub fn open_at_sizes(names: &[String], sizes: &[(String, i64)]) -> Result<Vec<Network>, GraphError> {
        let mut networks = Vec::new();
        // A network that lacks a dimension is the same at each of its sizes.
        let mut opened = HashSet::new();
        for dims in combinations(sizes)? {
            for (position, network) in Self::open_all(names, &dims)?.into_iter().enumerate() {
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
        let dimensions = NetworkSource::parse(name_or_path).dimensions()?;
        let open = |(leading, other): (i64, i64)| {
            let size = |name, only_leads| dims.get(name).copied().unwrap_or(if only_leads { leading } else { other });
            let sizes = dimensions.iter().map(|(name, &only_leads)| (name.clone(), size(name, only_leads)));
            Self::open(name_or_path, &sizes.collect())
        };
        let [first, others @ ..] = TRIAL_SIZES;
        open(first).or_else(|error| others.into_iter().find_map(|sizes| open(sizes).ok()).ok_or(error))
    }
}
