//! The compiler's side of what datasets and models ask for.

use foresee_dataset::{Location, NetworkOpener, OpenError, StoredNetwork};
use foresee_graph::{Network, NetworkSource};
use foresee_measure::{Compiler, Nvrtc, find_gpus};
use foresee_models::{CompilerServices, Outliner, ServiceError};
use foresee_program::{Api, Machine, Task};
use foresee_space::Space;
use std::collections::BTreeMap;

/// Opens ONNX files and built-in networks, knows the search space, and compiles for NVIDIA's GPUs.
#[derive(Clone, Copy, Debug)]
pub struct WithCompiler;

impl NetworkOpener for WithCompiler {
    fn locate<'a>(&self, text: &'a str) -> (&'a str, Location) {
        let source = NetworkSource::parse(text);
        let location = if source.is_file() {
            Location::File
        } else if source.is_builtin() {
            Location::Builtin
        } else {
            Location::Unknown
        };
        (source.name.unwrap_or(source.place), location)
    }

    fn graph_id(&self, text: &str) -> Result<String, OpenError> {
        Ok(NetworkSource::parse(text).graph_id()?)
    }

    fn tasks(&self, text: &str, dims: &BTreeMap<String, i64>) -> Result<Vec<Task>, OpenError> {
        Ok(Network::open_at_any_size(text, dims)?.tasks)
    }
}

impl CompilerServices for WithCompiler {
    fn outliner<'a>(&self, task: &'a Task, machine: &'a Machine) -> Outliner<'a> {
        let space = Space::new(task, machine);
        Box::new(move |schedule| Some(space.outline(&space.genome(schedule)?)))
    }

    fn compile_cuda(&self, gpu: usize, source: &str) -> Result<Vec<u8>, ServiceError> {
        let devices = find_gpus(Api::Cuda, &Compiler::find()?)?;
        let missing = || format!("the driver has {} devices, which are numbered from 0", devices.len());
        let nvrtc = Nvrtc::for_device(devices.get(gpu).ok_or_else(missing)?)?;
        Ok(nvrtc.compile(source).map_err(|said| format!("NVRTC refused the kernels of training: {said}"))?)
    }
}

/// `network` as a dataset keeps it.
pub fn stored_network(network: &Network) -> StoredNetwork {
    let tasks = network.tasks.iter().enumerate().map(|(index, task)| (task.key(), network.weight(index)));
    let nodes = |(index, task): (usize, &Task)| {
        let calls = network.nodes_of(index);
        calls.iter().any(|call| !call.is_empty()).then(|| (task.key(), calls))
    };
    StoredNetwork {
        name: network.name.clone(),
        tasks: tasks.collect(),
        graph: network.graph_id.clone(),
        dims: network.dims.clone(),
        weight_bytes: Some(network.weight_bytes()),
        nodes: network.tasks.iter().enumerate().filter_map(nodes).collect(),
    }
}
