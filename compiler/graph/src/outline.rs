//! A network without its names and weights, from which another machine makes one that takes as long to run.

use std::collections::HashSet;

use foresee_program::{DType, Data, Scalar, Stage, Task, Tensor, checked_elements};
use serde::{Deserialize, Serialize};

use crate::constant::Recipe;
use crate::network::{MAX_STEPS, WINDOW_ALIGNMENT};
use crate::{
    Call, Constant, GraphError, Network, Port, Repeat, Routine, RoutineCall, Step, TensorId, TensorInfo, Window,
};

const NAME: &str = "outline";
/// About so many of a weight's values are looked at.
const SAMPLED_VALUES: usize = 4096;
/// A number this large is a mask's, and no part of the spread of a weight.
const MASK: f32 = 1e18;

/// Why an outline is no network.
#[derive(Debug, thiserror::Error)]
enum OutlineError {
    #[error("tensor {tensor} has {elements} elements")]
    Size { tensor: usize, elements: i64 },
    #[error("the values of tensor {tensor} are not {dtype}")]
    ValueType { tensor: usize, dtype: DType },
    #[error("tensor {tensor} is not {shape:?}")]
    PortShape { tensor: usize, shape: Vec<i64> },
    #[error("call {call} has no task")]
    NoTask { call: usize },
    #[error("the tensors of call {call} do not fit it")]
    Arguments { call: usize },
    #[error("call {call} reads a tensor before it is written, or writes one again")]
    Order { call: usize },
    #[error("repeat {repeat} is out of range, or overlaps another or a routine")]
    Repeat { repeat: usize },
    #[error("call {call} has a window that does not lie inside a tensor")]
    Window { call: usize },
    #[error("no call writes tensor {tensor}")]
    UnwrittenOutput { tensor: usize },
}

/// What stands in for a constant. It stays within the real one's range, so sums stay finite and indices valid.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StandIn {
    Floats {
        mean: f32,
        reach: f32,
    },
    Doubles(f64),
    Integers(i64),
    Truths,
    /// Bytes, words and halves, on whose values no kernel's time depends.
    Zeros(DType),
}

impl StandIn {
    fn of(tensor: &Tensor) -> Self {
        let values = match &tensor.data {
            Data::F32(values) => values,
            Data::F64(values) => return Self::Doubles(values.iter().copied().find(|it| it.is_finite()).unwrap_or(0.0)),
            Data::I64(values) => return Self::Integers(values.first().copied().unwrap_or(0)),
            Data::Bool(_) => return Self::Truths,
            Data::U8(_) | Data::I32(_) | Data::F16(_) | Data::BF16(_) => return Self::Zeros(tensor.dtype()),
        };
        // An odd step meets every column of most matrices.
        let sample = values.iter().step_by((values.len() / SAMPLED_VALUES) | 1).filter(|value| value.abs() < MASK);
        let sample: Vec<f64> = sample.map(|&value| value.into()).collect();
        let average =
            |of: &dyn Fn(f64) -> f64| sample.iter().map(|&it| of(it)).sum::<f64>() / sample.len().max(1) as f64;
        let mean = average(&|value| value);
        let room = [-1.0, 1.0].map(|side| sample.iter().map(|value| side * (value - mean)).fold(0.0, f64::max));
        // Values spread evenly over a reach of r have a variance of r² / 3.
        let reach = (3.0 * average(&|value| (value - mean).powi(2))).sqrt().min(room[0]).min(room[1]);
        Self::Floats { mean: mean as f32, reach: reach as f32 }
    }

    fn constant(self, elements: i64, seed: u64) -> Constant {
        let recipe = match self {
            Self::Floats { mean, reach } => Recipe::Seeded { seed, mean, reach },
            Self::Doubles(value) => Recipe::Fill(Scalar::F64(value)),
            Self::Integers(value) => Recipe::Fill(Scalar::I64(value)),
            Self::Truths => Recipe::Fill(Scalar::Bool(true)),
            Self::Zeros(dtype) => Recipe::Fill(Scalar::I64(0).cast(dtype)),
        };
        Constant::new(&[elements], recipe)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct OutlinedTensor {
    dtype: DType,
    elements: i64,
    stand_in: Option<StandIn>,
    window: Option<Window>,
}

/// A network's tasks and their wiring, with two numbers in place of each weight.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    tasks: Vec<Task>,
    tensors: Vec<OutlinedTensor>,
    inputs: Vec<(usize, Vec<i64>)>,
    outputs: Vec<(usize, Vec<i64>)>,
    /// A task, its inputs and its outputs.
    calls: Vec<(usize, Vec<usize>, Vec<usize>)>,
    repeats: Vec<Repeat>,
    /// The number of calls before a routine, the routine, its inputs and its output.
    routines: Vec<(usize, Routine, Vec<usize>, usize)>,
}

impl Outline {
    /// Reads each of the network's weights once.
    pub fn of(network: &Network) -> Result<Self, GraphError> {
        let tensor = |TensorInfo { dtype, elements, constant, window }: &TensorInfo| {
            let stand_in = constant.as_ref().map(Constant::load).transpose()?.as_ref().map(StandIn::of);
            Ok(OutlinedTensor { dtype: *dtype, elements: *elements, stand_in, window: *window })
        };
        let ports = |ports: &[Port]| ports.iter().map(|port| (port.tensor.0, port.shape.clone())).collect();
        let numbers = |tensors: &[TensorId]| tensors.iter().map(|tensor| tensor.0).collect();
        let routine = |it: &RoutineCall| (it.after, it.routine.clone(), numbers(&it.inputs), it.output.0);
        Ok(Self {
            tasks: network.tasks.clone(),
            tensors: network.tensors.iter().map(tensor).collect::<Result<_, GraphError>>()?,
            inputs: ports(&network.inputs),
            outputs: ports(&network.outputs),
            calls: network.calls.iter().map(|it| (it.task, numbers(&it.inputs), numbers(&it.outputs))).collect(),
            repeats: network.repeats.clone(),
            routines: network.routines.iter().map(routine).collect(),
        })
    }

    /// The network with seeded weights. An outline may come from anywhere, so its wiring is checked.
    pub fn into_network(self) -> Result<Network, GraphError> {
        self.checked_network().map_err(|error| GraphError::Invalid { network: NAME.into(), cause: error.to_string() })
    }

    fn checked_network(self) -> Result<Network, OutlineError> {
        let mut tensors = Vec::new();
        for (n, OutlinedTensor { dtype, elements, stand_in, window }) in self.tensors.into_iter().enumerate() {
            checked_elements(&[elements]).ok_or(OutlineError::Size { tensor: n, elements })?;
            let constant = stand_in.map(|stand_in| stand_in.constant(elements, n as u64));
            if constant.as_ref().is_some_and(|constant| constant.dtype() != dtype) {
                return Err(OutlineError::ValueType { tensor: n, dtype });
            }
            tensors.push(TensorInfo { dtype, elements, constant, window });
        }
        let port = |(n, shape): (usize, Vec<i64>)| {
            let fits = |it: &&TensorInfo| is_plain(it) && checked_elements(&shape) == Some(it.elements);
            let Some(tensor) = tensors.get(n).filter(fits) else {
                return Err(OutlineError::PortShape { tensor: n, shape });
            };
            Ok(Port { name: n.to_string(), dtype: tensor.dtype, shape, tensor: TensorId(n) })
        };
        let ports = |ports: Vec<_>| ports.into_iter().map(port).collect::<Result<Vec<_>, _>>();
        let inputs = ports(self.inputs)?;
        let outputs = ports(self.outputs)?;
        let ids = |numbers: Vec<usize>| numbers.into_iter().map(TensorId).collect();
        let call =
            |(task, inputs, outputs)| Call { task, inputs: ids(inputs), outputs: ids(outputs), nodes: Vec::new() };
        let tasks = self.tasks;
        let calls = self.calls.into_iter().map(call).collect();
        let routine =
            |(after, routine, inputs, n)| RoutineCall { after, routine, inputs: ids(inputs), output: TensorId(n) };
        let routines = self.routines.into_iter().map(routine).collect();
        let repeats = self.repeats;
        let name = NAME.into();
        let network = Network { name, inputs, outputs, tensors, tasks, calls, repeats, routines, ..Network::default() };
        check_repeats(&network)?;
        check_wiring(&network).map(|()| network)
    }
}

fn is_plain(tensor: &TensorInfo) -> bool {
    tensor.constant.is_none() && tensor.window.is_none()
}

fn check_repeats(network: &Network) -> Result<(), OutlineError> {
    let mut free = 0;
    for (n, Repeat { calls, times }) in network.repeats.iter().enumerate() {
        let is_cut = network.routines.iter().any(|routine| calls.start < routine.after && routine.after < calls.end);
        let fits = free <= calls.start && calls.start < calls.end && calls.end <= network.calls.len();
        if is_cut || !fits || !(1..=MAX_STEPS).contains(times) {
            return Err(OutlineError::Repeat { repeat: n });
        }
        free = calls.end;
    }
    Ok(())
}

/// Whether a tensor is no window, or stays inside its whole over so many steps. Bytes may be read as words.
fn stays_inside(network: &Network, id: TensorId, times: i64) -> bool {
    let tensor = &network.tensors[id.0];
    let Some(Window { whole, offset, stride }) = tensor.window else { return true };
    let Some(whole) = network.tensors.get(whole.0).filter(|it| is_plain(it)) else { return false };
    if whole.dtype != tensor.dtype {
        return (whole.dtype, tensor.dtype, offset, stride) == (DType::U8, DType::I32, 0, 0)
            && whole.elements == 4 * tensor.elements
            && tensor.constant.is_none();
    }
    let last = offset.saturating_add(stride.saturating_mul(times - 1));
    let is_aligned = offset % WINDOW_ALIGNMENT == 0 && stride % WINDOW_ALIGNMENT == 0;
    let fits = |start: i64| (0..=whole.elements - tensor.elements).contains(&start);
    tensor.constant.is_none() && is_aligned && fits(offset) && fits(last) && stride.abs_diff(0) <= whole.elements as u64
}

/// Every kernel must get buffers of its own sizes, and read only what has been written.
fn check_wiring(network: &Network) -> Result<(), OutlineError> {
    let Network { inputs, outputs, tensors, tasks, .. } = network;
    let constants = (0..tensors.len()).filter(|&n| tensors[n].constant.is_some()).map(TensorId);
    let mut written: HashSet<TensorId> = inputs.iter().map(|port| port.tensor).chain(constants).collect();
    let fit = |ids: &[TensorId], stages: Vec<&Stage>| {
        let fits = |(id, stage): (&TensorId, &&Stage)| {
            tensors.get(id.0).is_some_and(|it| {
                (it.dtype, it.elements) == (stage.dtype, stage.elements())
                    && (it.constant.is_some() || !stage.is_constant())
            })
        };
        ids.len() == stages.len() && ids.iter().zip(&stages).all(fits)
    };
    let holds = |(id, (dtype, shape)): (&TensorId, (DType, Vec<i64>))| {
        tensors.get(id.0).is_some_and(|it| (it.dtype, Some(it.elements)) == (dtype, checked_elements(&shape)))
    };
    // The tensors that are written a window at a time.
    let mut pieced = HashSet::new();
    let stretches = network.stretches();
    let steps = stretches.iter().flat_map(|stretch| stretch.steps.iter().map(|&step| (step, stretch.times)));
    for (n, (step, times)) in steps.enumerate() {
        let fits = match step {
            Step::Task(_, call) => {
                let task = tasks.get(call.task).ok_or(OutlineError::NoTask { call: n })?;
                fit(&call.inputs, task.inputs().collect()) && fit(&call.outputs, task.outputs().collect())
            }
            Step::Routine(RoutineCall { routine, inputs, output, .. }) => {
                routine.is_sound()
                    && inputs.len() == routine.inputs().len()
                    && inputs.iter().zip(routine.inputs()).chain([(output, routine.output())]).all(holds)
            }
        };
        if !fits {
            return Err(OutlineError::Arguments { call: n });
        }
        if !step.inputs().iter().chain(step.outputs()).all(|&id| stays_inside(network, id, times)) {
            return Err(OutlineError::Window { call: n });
        }
        let is_ready = |id: &TensorId| match tensors[id.0].window {
            Some(Window { whole, .. }) => written.contains(&whole) || pieced.contains(&whole),
            None => written.contains(id),
        };
        let are_ready = step.inputs().iter().all(is_ready);
        let is_new = |&id: &TensorId| match tensors[id.0].window {
            Some(Window { whole, .. }) => {
                pieced.insert(whole);
                !written.contains(&whole)
            }
            None => !pieced.contains(&id) && written.insert(id),
        };
        if !are_ready || !step.outputs().iter().all(is_new) {
            return Err(OutlineError::Order { call: n });
        }
    }
    let unwritten = outputs.iter().find(|port| !written.contains(&port.tensor) && tensors[port.tensor.0].elements > 0);
    unwritten.map_or(Ok(()), |port| Err(OutlineError::UnwrittenOutput { tensor: port.tensor.0 }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(name: &str) -> (Network, Outline) {
        let network = Network::open(name, &[("size".to_owned(), 32)].into()).unwrap();
        let outline = Outline::of(&network).unwrap();
        (network, outline)
    }

    #[test]
    fn the_stand_in_has_the_same_structure_and_weights_in_the_same_range() {
        let (network, outline) = outline("mobilenet_v2");
        let copy = outline.into_network().unwrap();
        assert_eq!((copy.fingerprint(), copy.weight_bytes()), (network.fingerprint(), network.weight_bytes()));
        let variances = Tensor::f32(&[5], vec![0.01, 0.02, 0.03, 9.0, f32::NEG_INFINITY]);
        let drawn = StandIn::of(&variances).constant(1000, 0).load().unwrap();
        assert!(drawn.as_f32().unwrap().iter().all(|value| (0.009..9.0).contains(value)));
    }

    #[test]
    fn bad_wiring_is_refused() {
        type Edit = fn(&mut Outline);
        let edits: [(Edit, &str); 11] = [
            (|it| it.repeats.push(Repeat { calls: 1..1000, times: 2 }), "repeat 0"),
            (|it| it.repeats = vec![Repeat { calls: 1..3, times: 2 }; 2], "repeat 1"),
            (
                |it| it.tensors[it.calls[1].2[0]].window = Some(Window { whole: TensorId(0), offset: -4, stride: 0 }),
                "window",
            ),
            (
                |it| it.tensors[it.calls[1].2[0]].window = Some(Window { whole: TensorId(9999), offset: 0, stride: 0 }),
                "window",
            ),
            (|it| it.calls[0].0 = 1000, "has no task"),
            (|it| it.calls[1].1[0] = 100_000, "do not fit"),
            (|it| it.tensors[it.calls[1].2[0]].elements -= 1, "do not fit"),
            (|it| it.tensors[0].elements = -4, "-4 elements"),
            (|it| it.calls.reverse(), "before it is written"),
            (|it| drop(it.calls.pop()), "no call writes"),
            (|it| it.inputs[0].1.push(2), "is not"),
        ];
        let (_, sound) = outline("mobilenet_v1");
        for (edit, cause) in edits {
            let mut outline = sound.clone();
            edit(&mut outline);
            let refusal = outline.into_network().unwrap_err().to_string();
            assert!(refusal.contains(cause), "{refusal}");
        }
    }
}
