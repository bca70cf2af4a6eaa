//! Cuts one call out of a network, and gives it the weights of a whole one.

use foresee_program::{DType, Stage};

use crate::{Call, Constant, Guard, Network, Port, TensorId, TensorInfo};

/// A network of only the first call with this core operator, or else the last. What other steps gave or took become its
/// ports.
pub(super) fn first_call(whole: &Network, core: &str) -> Option<Network> {
    let position = whole.calls.iter().position(|call| whole.tasks[call.task].core() == core);
    // A transposed convolution with gaps is a plain product and a sum over patches, and the sum is what is new in it.
    let position = position.or(whole.calls.len().checked_sub(1))?;
    let call = &whole.calls[position];
    let task = &whole.tasks[call.task];
    let guard = whole.guards.get(&position);

    let mut kept = [&call.inputs[..], &call.outputs].concat();
    kept.extend(guard.iter().flat_map(|guard| &guard.inputs));
    kept.sort();
    kept.dedup();
    let renumber = |id: &TensorId| TensorId(kept.partition_point(|other| other < id));
    let renumber_all = |ids: &[TensorId]| ids.iter().map(renumber).collect();
    let port = |name: String, id: &TensorId, stage: &Stage| Port {
        name,
        dtype: stage.dtype,
        shape: stage.shape.clone(),
        tensor: renumber(id),
    };

    let mut inputs: Vec<Port> = Vec::new();
    for (id, stage) in call.inputs.iter().zip(task.inputs()) {
        // A call may read one tensor under two shapes.
        if !stage.is_constant() && inputs.iter().all(|port| port.tensor != renumber(id)) {
            inputs.push(port(format!("input_{}", inputs.len()), id, stage));
        }
    }
    let outputs = call.outputs.iter().zip(task.outputs()).map(|(id, stage)| port("output".to_owned(), id, stage));
    let guard = guard.map(|guard| Guard { task: guard.task.clone(), inputs: renumber_all(&guard.inputs) });
    Some(Network {
        name: whole.name.clone(),
        inputs,
        outputs: outputs.collect(),
        tensors: kept.iter().map(|id| whole.tensors[id.0].clone()).collect(),
        tasks: vec![task.clone()],
        calls: vec![Call {
            task: 0,
            inputs: renumber_all(&call.inputs),
            outputs: renumber_all(&call.outputs),
            nodes: Vec::new(),
        }],
        guards: guard.map(|guard| (0, guard)).into_iter().collect(),
        graph_hash: whole.graph_hash.clone(),
        ..Network::default()
    })
}

/// Brings the weights up to `bytes` with a constant that nothing reads. It stands for the other layers, whose weights
/// push this one's out of the caches between runs.
pub(super) fn pad_weights(network: &mut Network, bytes: i64) {
    let elements = (bytes - network.weight_bytes() as i64) / DType::F32.bytes() as i64;
    if elements > 0 {
        let constant = Some(Constant::seeded(&[elements]));
        network.tensors.push(TensorInfo { dtype: DType::F32, elements, constant, window: None });
    }
}
