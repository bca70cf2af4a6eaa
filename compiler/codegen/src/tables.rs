//! The tables that a library's public functions walk: the calls in order, where each argument lies, and sizes.

use crate::arena::{self, Request};
use crate::names::quoted;
use crate::narrow::macro_name;
use crate::phase::{ALIGNMENT, Helper};
use crate::sequence::{Condition, Invocation, Operand, Sequence};
use crate::text::size_text;
use crate::weights::Weights;
use crate::{Kernel, sized};
use foresee_graph::{Network, Port, Ranges, TensorId, Window};
use foresee_program::{Extension, Machine, Size};
use std::collections::{BTreeSet, HashMap};

const TYPES: &str = include_str!("../c/tables.h");

/// Where everything lies that is no weight.
pub(crate) struct Memory {
    ports: HashMap<TensorId, (&'static str, usize)>,
    /// Where in the arena each invocation's own buffers start.
    working: Vec<usize>,
    activations: HashMap<TensorId, usize>,
    /// The flags lie side by side after all those, so that a GPU fetches them in one copy.
    flags_at: usize,
    formulas: Ranges,
    /// The whole arena, and what each thread needs beside it.
    pub arena_bytes: usize,
    pub local_bytes: usize,
}

impl Memory {
    pub fn plan(network: &Network, sequence: &Sequence<'_>, kernels: &[Vec<Kernel>]) -> Self {
        let invocations = &sequence.invocations;
        let mut ports = HashMap::new();
        for (space, listed) in [("FS_INPUT", &network.inputs), ("FS_OUTPUT", &network.outputs)] {
            ports.extend(listed.iter().enumerate().map(|(position, port)| (port.tensor, (space, position))));
        }
        let formulas = network.formulas();
        let own = |(n, call): (usize, &Invocation)| {
            let bytes = kernels[call.kernel].iter().map(|kernel| kernel.shared_bytes.most() as usize).max();
            Request { bytes: bytes.unwrap_or(0), alive: n..=n }
        };
        let mut requests: Vec<Request> = invocations.iter().enumerate().map(own).collect();
        let mut request_of: HashMap<TensorId, usize> = HashMap::new();
        for (n, call) in invocations.iter().enumerate() {
            for &operand in &call.operands {
                let Operand::Tensor(tensor) = operand else { continue };
                let tensor = network.place(tensor).whole;
                let info = &network.tensors[tensor.0];
                if info.constant.is_none() && !ports.contains_key(&tensor) {
                    let request = *request_of.entry(tensor).or_insert_with(|| {
                        let bytes = formulas.elements[tensor.0].most() as usize * info.dtype.bytes();
                        requests.push(Request { bytes, alive: n..=n });
                        requests.len() - 1
                    });
                    let start = *requests[request].alive.start();
                    // What comes from before a repeat is read again at its next step.
                    let repeat = sequence.repeat_of(n).filter(|(repeated, _)| start < repeated.start);
                    requests[request].alive = start..=repeat.map_or(n, |(repeated, _)| repeated.end - 1);
                }
            }
        }
        let (offsets, flags_at) = arena::plan(&requests);
        let activations = request_of.into_iter().map(|(tensor, request)| (tensor, offsets[request])).collect();
        let arena_bytes = flags_at + sequence.flags.next_multiple_of(ALIGNMENT);
        let local_bytes = kernels.iter().flatten().map(|kernel| kernel.local_bytes).max().unwrap_or(0);
        let working = offsets[..invocations.len()].to_vec();
        Self { ports, working, activations, flags_at, formulas, arena_bytes, local_bytes }
    }

    /// The space and the port of an `fs_slot`, and where it lies and how far it moves.
    fn slot(&self, network: &Network, operand: Operand) -> (String, [Size; 2]) {
        let id = match operand {
            Operand::Flag(flag) => return ("FS_ARENA, 0".into(), [(self.flags_at + flag) as i64, 0].map(Size::from)),
            Operand::Tensor(id) => id,
        };
        let Window { whole, offset, stride } =
            self.formulas.windows[id.0].unwrap_or(Window { whole: id, offset: 0.into(), stride: 0.into() });
        let (space, port, start) = match self.ports.get(&whole) {
            Some(&(space, port)) => (space, port, 0),
            None => ("FS_ARENA", 0, self.activations[&whole]),
        };
        let bytes = network.tensors[id.0].dtype.bytes() as i64;
        (format!("{space}, {port}"), [offset * bytes + start as i64, stride * bytes])
    }
}

/// The rows of `fs_calls`, those of `fs_slots`, and the statements that complete a context's copies for its sizes.
fn rows(
    network: &Network,
    sequence: &Sequence<'_>,
    kernels: &[Vec<Kernel>],
    weights: &Weights,
    memory: &Memory,
) -> [String; 3] {
    let mut calls = String::new();
    let mut slots = String::new();
    let mut fitting = String::new();
    let mut first_slot = 0;
    let mut first_phase = 0;
    for (n, Invocation { kernel, operands, condition }) in sequence.invocations.iter().enumerate() {
        let condition = match *condition {
            Condition::Always => "FS_ALWAYS, 0".into(),
            Condition::IfClear(flag) => format!("FS_IF_CLEAR, {flag}"),
            Condition::IfSet(flag) => format!("FS_IF_SET, {flag}"),
        };
        let (back, steps) = match sequence.repeat_of(n) {
            Some((repeated, times)) if repeated.end == n + 1 => (n - repeated.start, *times),
            _ => (0, 0.into()),
        };
        let mut fitted = |field: String, size: Size| {
            fitting.extend(size.varies().then(|| format!(" plan->{field} = {};\n", size_text(size))));
            size.most()
        };
        let steps = fitted(format!("calls[{n}].steps"), steps);
        let own = if network.ranges.is_some() { "NULL".into() } else { format!("&fs_task{kernel}") };
        let arguments = operands.len();
        let shared = memory.working[n];
        calls +=
            &format!(" {{{own}, {first_slot}, {arguments}, {first_phase}, {shared}, {condition}, {back}, {steps}}},\n");
        first_phase += kernels[*kernel][0].phases.len();
        for (position, &operand) in operands.iter().enumerate() {
            let weight = weights.offsets.get(&(n, position)).map(|offset| format!("FS_WEIGHTS, 0, {offset}, 0"));
            let fields = weight.unwrap_or_else(|| {
                let (space, [at, stride]) = memory.slot(network, operand);
                let slot = format!("slots[{}]", first_slot + position);
                format!("{space}, {}, {}", fitted(format!("{slot}.at"), at), fitted(format!("{slot}.stride"), stride))
            });
            slots += &format!(" {{{fields}}},");
        }
        fitting += &format!(" plan->calls[{n}].kernel = &plan->kernels[{kernel}];\n");
        first_slot += arguments;
        slots += "\n";
    }
    [calls, slots, fitting]
}

pub(crate) fn tables(
    network: &Network,
    sequence: &Sequence<'_>,
    kernels: &[Vec<Kernel>],
    weights: &Weights,
    machine: &Machine,
) -> String {
    let Sequence { invocations, messages, flags, .. } = sequence;
    let memory = Memory::plan(network, sequence, kernels);
    let [calls, slots, fitting] = rows(network, sequence, kernels, weights, &memory);
    let listed_messages: String = messages.iter().map(|message| format!(" {},\n", quoted(message))).collect();
    let ports = network.inputs.iter().chain(&network.outputs);
    let are_empty: String = ports.map(|port| if port.shape.contains(&0) { " 1," } else { " 0," }).collect();
    let header = weights.header.map(|word| format!("{word:#x}u")).join(", ");
    let most_arguments = invocations.iter().map(|call| call.operands.len()).max().unwrap_or(1);
    let plan = network.ranges.as_ref().map(|ranges| sized::plan(&ranges.signature, sequence, kernels, &fitting));
    let plan = plan.unwrap_or_else(|| format!("static const char fs_is_empty[] = {{{are_empty}}};\n"));
    let sizes = if machine.gpu.is_some() {
        let launches = invocations.iter().map(|call| kernels[call.kernel][0].phases.len()).sum();
        gpu_sizes(network, launches, machine, memory.arena_bytes)
    } else {
        cpu_sizes(kernels, machine, &memory)
    };
    format!(
        "{TYPES}static const fs_call fs_calls[] = {{\n{calls} {{NULL, 0, 0, 0, 0, 0, 0, 0, 0}}\n}};\n\
         static const fs_slot fs_slots[] = {{\n{slots}}};\n\
         static const char *const fs_index_errors[] = {{\n{listed_messages} NULL\n}};\n\
         {plan}\
         static const uint64_t fs_weights_header[8] = {{{header}}};\n\
         #define FS_WEIGHT_BYTES ((size_t){})\n#define FS_MAX_ARGUMENTS {most_arguments}\n\
         #define FS_FLAGS_AT ((size_t){})\n#define FS_FLAGS {flags}\n#define FS_CHECKS {}\n{sizes}\n",
        weights.header[2],
        memory.flags_at,
        messages.len(),
    )
}

fn cpu_sizes(kernels: &[Vec<Kernel>], machine: &Machine, memory: &Memory) -> String {
    let Machine { isa, threads, .. } = machine;
    let described = quoted(&machine.to_string());
    let Memory { arena_bytes, local_bytes, .. } = memory;
    let supported: String = isa.x86_features().iter().map(|f| format!(" && __builtin_cpu_supports(\"{f}\")")).collect();
    let helpers = kernels.iter().flatten().flat_map(|kernel| &kernel.phases).flat_map(|phase| &phase.helpers);
    let used: BTreeSet<&Extension> = helpers.filter_map(Helper::extension).collect();
    let extended: String = used.iter().map(|it| format!(" && FS_HAS_{}", macro_name(**it))).collect();
    let names: String = used.iter().map(|extension| format!(", {extension}")).collect();
    format!(
        "#define FS_ARENA_BYTES ((size_t){arena_bytes})\n#define FS_LOCAL_BYTES ((size_t){local_bytes})\n\
         #define FS_MACHINE {described}\n#define FS_THREADS {threads}\n#define FS_ISA \"{isa}{names}\"\n\
         #ifdef __x86_64__\n#define FS_CPU_SUPPORTED 1{supported}{extended}\n\
         #else\n#define FS_CPU_SUPPORTED 1{extended}\n#endif\n"
    )
}

/// A GPU's copies of the inputs and outputs lie at the end of its arena.
fn gpu_sizes(network: &Network, launches: usize, machine: &Machine, mut arena_bytes: usize) -> String {
    let mut ports = String::new();
    for Port { dtype, shape, .. } in network.inputs.iter().chain(&network.outputs) {
        let bytes = shape.iter().product::<i64>() as usize * dtype.bytes();
        ports += &format!("{{{arena_bytes}, {bytes}}}, ");
        arena_bytes += bytes.next_multiple_of(ALIGNMENT);
    }
    format!(
        "typedef struct {{ size_t at, bytes; }} fs_port;\nstatic const fs_port fs_ports[] = {{{ports}}};\n\
         #define FS_ARENA_BYTES ((size_t){arena_bytes})\n#define FS_LAUNCHES {}\n#define FS_GPU_NAME {}\n",
        launches.max(1),
        quoted(&machine.cpu)
    )
}
