//! A network as the rest of Foresee sees it: tasks, and the calls that wire them together.

use std::collections::BTreeMap;
use std::ops::Range;

use foresee_program::{DType, Task};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::{Constant, GraphError, Ranges, Routine};

/// The most times that calls are repeated. A library is checked step by step.
pub(crate) const MAX_STEPS: i64 = 1 << 17;
/// A window starts at a multiple of so many elements, since a GPU loads four floats at once from such a place alone.
pub(crate) const WINDOW_ALIGNMENT: i64 = 4;

/// A tensor's position in [`Network::tensors`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TensorId(pub usize);

/// An input or output of a network, in ONNX's own layout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    /// The name in the model, which may hold any characters.
    pub name: String,
    /// The element type, after widening.
    pub dtype: DType,
    /// The extent of each axis.
    pub shape: Vec<i64>,
    /// The buffer.
    pub tensor: TensorId,
}

/// A flat row-major buffer, which a task may view under any shape with as many elements.
#[derive(Clone, Debug)]
pub struct TensorInfo {
    /// The element type.
    pub dtype: DType,
    /// The number of elements.
    pub elements: i64,
    /// The values, for a weight.
    pub constant: Option<Constant>,
    /// Where it lies, if that is inside another tensor.
    pub window: Option<Window>,
}

/// A part of a tensor, which may move on at each step of a [`Repeat`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window<Id = TensorId, Number = i64> {
    /// The tensor, which is no weight and no window.
    pub whole: Id,
    /// The first element, at the first step.
    pub offset: Number,
    /// How many elements further it lies at each next step.
    pub stride: Number,
}

/// Calls that run several times in turn, as the steps of an LSTM do. No routine lies between them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repeat {
    /// Their positions in [`Network::calls`].
    pub calls: Range<usize>,
    /// How often they run.
    pub times: i64,
}

/// One use of a task.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Call {
    /// The position in [`Network::tasks`].
    pub task: usize,
    /// A tensor for each of the task's input stages. One tensor may appear twice, under two shapes.
    pub inputs: Vec<TensorId>,
    /// A tensor for each of the task's outputs.
    pub outputs: Vec<TensorId>,
    /// The model's nodes that it computes, each by its name, or by its outputs if it has none.
    pub nodes: Vec<String>,
}

/// One use of a routine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoutineCall {
    /// How many of [`Network::calls`] run before it.
    pub after: usize,
    /// What it does.
    pub routine: Routine,
    /// A tensor for each of its inputs.
    pub inputs: Vec<TensorId>,
    /// The tensor that it writes.
    pub output: TensorId,
}

/// One thing that a network does.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    /// A call, with its position in [`Network::calls`].
    Task(usize, &'a Call),
    /// A routine.
    Routine(&'a RoutineCall),
}

impl<'a> Step<'a> {
    /// The tensors that it reads.
    pub fn inputs(self) -> &'a [TensorId] {
        match self {
            Self::Task(_, call) => &call.inputs,
            Self::Routine(call) => &call.inputs,
        }
    }

    /// The tensors that it writes.
    pub fn outputs(self) -> &'a [TensorId] {
        match self {
            Self::Task(_, call) => &call.outputs,
            Self::Routine(call) => std::slice::from_ref(&call.output),
        }
    }
}

/// The steps of a [`Repeat`], or one step that runs once.
#[derive(Clone, Debug)]
pub struct Stretch<'a> {
    /// In execution order.
    pub steps: Vec<Step<'a>>,
    /// How often they run.
    pub times: i64,
}

/// A test that a run must pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    /// One boolean, which a routine sets if an index is out of range.
    pub flag: TensorId,
    /// What to tell the user then.
    pub message: String,
}

/// A task that looks at a call's data, and says whether the call must use its task's plain form.
#[derive(Clone, Debug)]
pub struct Guard {
    /// The task, whose output is one boolean.
    pub task: Task,
    /// A tensor for each of the task's inputs.
    pub inputs: Vec<TensorId>,
}

/// A network at one size, fused into tasks. If it has [`ranges`](Self::ranges), its library serves all of those.
#[derive(Clone, Debug, Default)]
pub struct Network {
    /// The name that it was given, or else the built-in name or the file's stem.
    pub name: String,
    /// What the caller supplies.
    pub inputs: Vec<Port>,
    /// The results. Each is a tensor of its own, written by one call unless it is empty. Later calls may read it.
    pub outputs: Vec<Port>,
    /// Every buffer: ports, weights and activations.
    pub tensors: Vec<TensorInfo>,
    /// The tasks, distinct by key, in order of first use.
    pub tasks: Vec<Task>,
    /// The calls, in execution order.
    pub calls: Vec<Call>,
    /// The calls that run more than once, in execution order.
    pub repeats: Vec<Repeat>,
    /// The routines between the calls, in execution order.
    pub routines: Vec<RoutineCall>,
    /// The tests of indices, in execution order.
    pub checks: Vec<Check>,
    /// The guard of each call whose task has variants, by the call's position.
    pub guards: BTreeMap<usize, Guard>,
    /// A hash of the operators, their attributes and their shapes. Unlike the [`fingerprint`](Self::fingerprint), it
    /// stays the same when a new version of Foresee lowers them in another way.
    pub graph_hash: String,
    /// A hash that is the same for one graph at every batch, length and image size, and under every name. Only a
    /// network that was [opened](Self::open) has one.
    pub graph_id: Option<String>,
    /// The sizes that its named dimensions were given.
    pub dims: BTreeMap<String, i64>,
    /// How it changes with its dimensions, if any was given a range.
    pub ranges: Option<Ranges>,
    /// Whether its file has floats of 16 bits, which are computed as float32.
    pub has_half_floats: bool,
    /// What was assumed or converted on the way in, for the user to see.
    pub notices: Vec<String>,
}

impl Network {
    /// The calls and the routines, in execution order.
    pub fn stretches(&self) -> Vec<Stretch<'_>> {
        let routine = |call| Stretch { steps: vec![Step::Routine(call)], times: 1 };
        let mut stretches: Vec<_> = self.routines.iter().map(|call| (call.after, routine(call))).collect();
        let mut position = 0;
        while position < self.calls.len() {
            let alone = Repeat { calls: position..position + 1, times: 1 };
            let Repeat { calls, times } = self.repeat_of(position).cloned().unwrap_or(alone);
            let steps = calls.clone().map(|position| Step::Task(position, &self.calls[position])).collect();
            stretches.push((position, Stretch { steps, times }));
            position = calls.end;
        }
        // The sort is stable, so a routine stays ahead of the call that has its number.
        stretches.sort_by_key(|(position, _)| *position);
        stretches.into_iter().map(|(_, stretch)| stretch).collect()
    }

    fn repeat_of(&self, position: usize) -> Option<&Repeat> {
        let later = self.repeats.partition_point(|repeat| repeat.calls.end <= position);
        self.repeats.get(later).filter(|repeat| repeat.calls.contains(&position))
    }

    /// The task of each call, and how often one run makes that call.
    fn uses(&self) -> impl Iterator<Item = (usize, i64)> {
        let times = |position: usize| self.repeat_of(position).map_or(1, |repeat| repeat.times);
        self.calls.iter().enumerate().map(move |(position, call)| (call.task, times(position)))
    }

    /// How often one run calls task number `task`.
    pub fn weight(&self, task: usize) -> u32 {
        let times: i64 = self.uses().filter(|(used, _)| *used == task).map(|(_, times)| times).sum();
        times.try_into().unwrap_or(u32::MAX)
    }

    /// The sum over one run of a quantity that each task has, such as its time. `of_task` takes the task's number.
    pub fn total(&self, of_task: impl Fn(usize) -> f64) -> f64 {
        self.uses().map(|(task, times)| of_task(task) * times as f64).sum()
    }

    /// Where a tensor lies, which is in itself unless it is a window.
    pub fn place(&self, tensor: TensorId) -> Window {
        self.tensors[tensor.0].window.unwrap_or(Window { whole: tensor, offset: 0, stride: 0 })
    }

    /// The [nodes](Call::nodes) of each call of task number `task`.
    pub fn nodes_of(&self, task: usize) -> Vec<Vec<String>> {
        self.calls.iter().filter(|call| call.task == task).map(|call| call.nodes.clone()).collect()
    }

    /// The size of all constants, as the plain variants take them.
    pub fn weight_bytes(&self) -> u64 {
        let constants = self.tensors.iter().filter(|tensor| tensor.constant.is_some());
        constants.map(|tensor| tensor.elements as u64 * tensor.dtype.bytes() as u64).sum()
    }

    /// Whether its file has floats of another width than float32.
    pub fn has_other_floats(&self) -> bool {
        self.has_half_floats || self.tensors.iter().any(|it| it.dtype == DType::F64)
    }

    /// Says which file of external weights is absent or short, without loading any.
    pub fn check_weights(&self) -> Result<(), GraphError> {
        Constant::check_files(self.tensors.iter().filter_map(|tensor| tensor.constant.as_ref()))
    }

    /// A hash of the structure: task keys, wiring and port shapes, but no names and no weight values.
    pub fn fingerprint(&self) -> String {
        let mut hash = Xxh3::new();
        let mut add = |numbers: Vec<u64>| {
            [numbers.len() as u64].iter().chain(&numbers).for_each(|number| hash.update(&number.to_le_bytes()));
        };
        add(vec![self.inputs.len() as u64, self.outputs.len() as u64]);
        for port in self.inputs.iter().chain(&self.outputs) {
            add(port.shape.iter().map(|&extent| extent as u64).chain([port.tensor.0 as u64]).collect());
        }
        for call in &self.calls {
            let tensors = call.inputs.iter().chain(&call.outputs).map(|tensor| tensor.0 as u64);
            add(tensors.chain([self.tasks[call.task].key().bits()]).collect());
        }
        for call in &self.routines {
            let tensors = call.inputs.iter().chain([&call.output]).map(|tensor| tensor.0 as u64);
            add(tensors.chain([xxh3_64(format!("{:?}", call.routine).as_bytes())]).collect());
        }
        for Repeat { calls, times } in &self.repeats {
            add(vec![calls.start as u64, calls.end as u64, *times as u64]);
        }
        for Window { whole, offset, stride } in self.tensors.iter().filter_map(|tensor| tensor.window) {
            add(vec![whole.0 as u64, offset as u64, stride as u64]);
        }
        self.ranges
            .iter()
            .flat_map(|it| &it.signature.dimensions)
            .for_each(|it| add(vec![it.min as u64, it.max as u64]));
        format!("{:016x}", hash.digest())
    }
}

/// One network serves wherever several do.
impl AsRef<[Network]> for Network {
    fn as_ref(&self) -> &[Network] {
        std::slice::from_ref(self)
    }
}
