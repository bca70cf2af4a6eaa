//! What ONNX Runtime calls. Each of its objects starts with its table of functions, so one pointer is to both.

use crate::abi::{Computation, Ep, EpApi, Factory, FusionOptions, Opaque, VERSION};
use crate::cache::{Entry, Plan};
use crate::graph::{Graph, has_node_of, name_of, owner};
use crate::options::Options;
use crate::ort::{RUNTIME, api, ask, call, checked, list, text};
use crate::part::Part;
use crate::report::{Origin, Report};
use crate::{Outcome, planning};
use ort_sys::{
    OrtApiBase, OrtEpDevice, OrtErrorCode, OrtGraph, OrtHardwareDevice, OrtHardwareDeviceType, OrtKernelContext,
    OrtLogger, OrtLoggingLevel, OrtNode, OrtSessionOptions, OrtStatusPtr,
};
use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

const NAME: &CStr = c"ForeseeExecutionProvider";
const SUCCESS: OrtStatusPtr = OrtStatusPtr(null_mut());

/// The provider of one session.
#[repr(C)]
struct Provider {
    table: Ep,
    options: Options,
    logger: *const OrtLogger,
    /// The parts that have been claimed and not yet compiled.
    claimed: Vec<Part>,
    /// What branches have not used of the time for tuning. ONNX Runtime asks about them before their graph.
    seconds_left: f64,
    report: Report,
}

/// What a graph gets.
struct Found {
    plan: Plan,
    parts: Vec<Part>,
    origin: Origin,
}

/// The node that stands for a part.
#[repr(C)]
struct Fused {
    table: Computation,
    /// Where the node has each of the part's inputs and outputs.
    inputs: Vec<usize>,
    outputs: Vec<usize>,
    /// Concurrent runs take turns, since each uses all the threads.
    part: Mutex<Part>,
}

/// The status of `work`. No panic may unwind into ONNX Runtime.
unsafe fn status(work: impl FnOnce() -> Outcome<()>) -> OrtStatusPtr {
    match catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err("Foresee's provider panicked".into())) {
        Ok(()) => SUCCESS,
        Err(cause) => (api().CreateStatus)(OrtErrorCode::ORT_EP_FAIL, c_text(&cause.to_string()).as_ptr()),
    }
}

fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

unsafe fn ep_api() -> &'static EpApi {
    &*(api().GetEpApi)().cast()
}

#[unsafe(export_name = "CreateEpFactories")]
unsafe extern "system" fn create_factories(
    _name: *const c_char,
    base: *const OrtApiBase,
    _logger: *const OrtLogger,
    factories: *mut *mut Factory,
    room: usize,
    count: *mut usize,
) -> OrtStatusPtr {
    let Some(table) = ((*base).GetApi)(VERSION).as_ref() else {
        let oldest = &*((*base).GetApi)(1);
        return (oldest.CreateStatus)(OrtErrorCode::ORT_EP_FAIL, c"Foresee needs ONNX Runtime 1.23 or later".as_ptr());
    };
    RUNTIME.get_or_init(|| (table, text(((*base).GetVersionString)())));
    let factory = || Factory {
        version: VERSION,
        name,
        vendor,
        devices,
        create,
        release,
        vendor_id,
        own_version,
        validate_compiled: None,
        create_allocator,
        release_allocator: release_nothing,
        create_data_transfer,
        has_streams,
        create_stream: None,
    };
    *count = room.min(1);
    from_raw_parts_mut(factories, *count).fill_with(|| Box::into_raw(Box::new(factory())));
    SUCCESS
}

#[unsafe(export_name = "ReleaseEpFactory")]
unsafe extern "system" fn release_factory(factory: *mut Factory) -> OrtStatusPtr {
    drop(Box::from_raw(factory));
    SUCCESS
}

extern "system" fn name(_: Opaque) -> *const c_char {
    NAME.as_ptr()
}

extern "system" fn vendor(_: Opaque) -> *const c_char {
    c"Foresee".as_ptr()
}

extern "system" fn vendor_id(_: Opaque) -> u32 {
    0
}

extern "system" fn own_version(_: Opaque) -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

extern "system" fn has_streams(_: Opaque) -> bool {
    false
}

extern "system" fn release_nothing(_: Opaque, _: Opaque) {}

// All tensors are in the host's memory, so ONNX Runtime's own allocator serves, and nothing is transferred.
unsafe extern "system" fn create_allocator(_: Opaque, _: Opaque, _: Opaque, allocator: *mut Opaque) -> OrtStatusPtr {
    *allocator = null_mut();
    SUCCESS
}

unsafe extern "system" fn create_data_transfer(_: Opaque, transfer: *mut Opaque) -> OrtStatusPtr {
    *transfer = null_mut();
    SUCCESS
}

unsafe extern "system" fn devices(
    factory: *mut Factory,
    hardware: *const *const OrtHardwareDevice,
    known: usize,
    devices: *mut *mut OrtEpDevice,
    room: usize,
    count: *mut usize,
) -> OrtStatusPtr {
    let is_cpu =
        |device: &&*const _| (api().HardwareDevice_Type)(**device) == OrtHardwareDeviceType::OrtHardwareDeviceType_CPU;
    let cpu = from_raw_parts(hardware, known).iter().find(is_cpu).filter(|_| room > 0);
    *count = usize::from(cpu.is_some());
    cpu.map_or(SUCCESS, |&cpu| (ep_api().create_device)(factory, cpu, null(), null(), devices))
}

unsafe extern "system" fn create(
    _: *mut Factory,
    _devices: Opaque,
    _metadata: Opaque,
    _count: usize,
    options: *const OrtSessionOptions,
    logger: *const OrtLogger,
    created: *mut *mut Ep,
) -> OrtStatusPtr {
    status(|| {
        let table = Ep { version: VERSION, name, claim, compile, release_computations, others: [None; 8] };
        let options = Options::read(options)?;
        let seconds_left = options.time;
        let provider =
            Provider { table, options, logger, claimed: Vec::new(), seconds_left, report: Report::default() };
        *created = Box::into_raw(Box::new(provider)).cast();
        Ok(())
    })
}

unsafe extern "system" fn release(_: *mut Factory, provider: *mut Ep) {
    drop(Box::from_raw(provider.cast::<Provider>()));
}

impl Provider {
    fn find(&self, graph: &Graph<'_>, seconds: f64) -> Outcome<Found> {
        let entry = Entry::lock(graph, &self.options)?;
        let load = |plan: Plan, origin: fn(PathBuf) -> Origin| {
            let parts = plan.parts.iter().map(|taken| Part::load(&entry.folder, taken, graph, self.options.threads));
            let parts = parts.collect::<Outcome<Vec<_>>>()?;
            Ok(Found { plan, parts, origin: origin(entry.folder.clone()) })
        };
        // Without the command nothing could be built, so whichever built the entry will do.
        let is_fresh = |plan: &Plan| {
            plan.time >= self.options.time && self.options.builder().is_none_or(|it| plan.builder == Some(it))
        };
        match entry.read().filter(is_fresh).map(|plan| load(plan, Origin::Cached)) {
            Some(Ok(found)) => Ok(found),
            _ => load(planning::plan(graph, &self.options, seconds, &entry)?, Origin::Built),
        }
    }

    unsafe fn log(&self, level: OrtLoggingLevel, message: &str) -> Outcome<()> {
        call!(Logger_LogMessage(
            self.logger,
            level,
            c_text(message).as_ptr(),
            c"foresee".as_ptr(),
            0,
            c"provider".as_ptr()
        ))
    }

    unsafe fn claim(&mut self, graph: *const OrtGraph, support: Opaque) -> Outcome<()> {
        let owner = owner(graph)?;
        self.report.asked(owner.is_none());
        let is_loop_body = owner.as_ref().is_some_and(|(operator, _)| operator != "If");
        // ONNX Runtime asks again after it has expanded some of the nodes that were left. Those stay its own.
        if is_loop_body || has_node_of(graph, NAME.to_str()?)? {
            return Ok(());
        }
        let name = text(ask!(Graph_GetName(graph))?);
        let branch = owner.map(|(_, node)| format!("{node}/{name}"));
        let (graph, handles) = Graph::read(graph)?;
        let started = Instant::now();
        // How many graphs are still to come is not known, so a branch leaves them half.
        let seconds = self.seconds_left / if graph.is_branch { 2.0 } else { 1.0 };
        // ONNX Runtime can run the model alone, so a failure to build is only a warning.
        let found = self.find(&graph, seconds).unwrap_or_else(|cause| {
            let left = (0..handles.len()).map(|node| (node, cause.to_string())).collect();
            Found {
                plan: Plan { left, ..Plan::default() },
                parts: Vec::new(),
                origin: Origin::Failed(cause.to_string()),
            }
        });
        if graph.is_branch {
            self.seconds_left -= started.elapsed().as_secs_f64().min(seconds);
        }
        if let Origin::Failed(cause) = &found.origin {
            self.log(
                OrtLoggingLevel::ORT_LOGGING_LEVEL_WARNING,
                &format!("Foresee takes no node of a graph: {cause}"),
            )?;
        }
        self.report.note(branch.as_deref(), &graph, &found.plan, found.origin);
        let report = self.report.json();
        self.log(OrtLoggingLevel::ORT_LOGGING_LEVEL_INFO, &report)?;
        self.options.report.iter().try_for_each(|path| std::fs::write(path, &report))?;
        for part in &found.plan.parts {
            let nodes = Vec::from_iter(part.nodes.iter().map(|&node| handles[node]));
            let options = FusionOptions { version: VERSION, drops_constants: true };
            checked((ep_api().fuse)(support, nodes.as_ptr(), nodes.len(), &options))?;
        }
        self.claimed = found.parts;
        Ok(())
    }

    unsafe fn compile(&mut self, node: *const OrtNode) -> Outcome<Fused> {
        self.report.compiled();
        let names = |values: Vec<_>| values.into_iter().map(|it| name_of(it)).collect::<Outcome<Vec<_>>>();
        let inputs = names(list!(Node_GetNumInputs, Node_GetInputs, node)?)?;
        let outputs = names(list!(Node_GetNumOutputs, Node_GetOutputs, node)?)?;
        let is_it = |part: &Part| outputs.iter().all(|name| part.outputs.contains(name));
        let part = self
            .claimed
            .swap_remove(self.claimed.iter().position(is_it).ok_or("a fused node is no part of Foresee's")?);
        let positions = |own: &[String], all: &[String]| {
            let position = |name| all.iter().position(|it| it == name).ok_or(format!("the fused node lacks {name}"));
            own.iter().map(position).collect::<Result<Vec<_>, _>>()
        };
        Ok(Fused {
            table: Computation { version: VERSION, create_state, compute, release_state: release_nothing },
            inputs: positions(&part.inputs, &inputs)?,
            outputs: positions(&part.outputs, &outputs)?,
            part: part.into(),
        })
    }
}

unsafe extern "system" fn claim(provider: *mut Ep, graph: *const OrtGraph, support: Opaque) -> OrtStatusPtr {
    status(|| (*provider.cast::<Provider>()).claim(graph, support))
}

unsafe extern "system" fn compile(
    provider: *mut Ep,
    _graphs: *const *const OrtGraph,
    nodes: *const *const OrtNode,
    count: usize,
    computations: *mut *mut Computation,
    _context_nodes: Opaque,
) -> OrtStatusPtr {
    status(|| {
        for (&node, computation) in from_raw_parts(nodes, count).iter().zip(from_raw_parts_mut(computations, count)) {
            *computation = Box::into_raw(Box::new((*provider.cast::<Provider>()).compile(node)?)).cast();
        }
        Ok(())
    })
}

unsafe extern "system" fn release_computations(_: *mut Ep, computations: *mut *mut Computation, count: usize) {
    for n in (0..count).filter(|&n| !(*computations.add(n)).is_null()) {
        drop(Box::from_raw((*computations.add(n)).cast::<Fused>()));
    }
}

unsafe extern "system" fn create_state(_: *mut Computation, _: Opaque, state: *mut Opaque) -> OrtStatusPtr {
    *state = null_mut();
    SUCCESS
}

unsafe extern "system" fn compute(fused: *mut Computation, _: Opaque, context: *mut OrtKernelContext) -> OrtStatusPtr {
    status(|| {
        let Fused { inputs, outputs, part, .. } = &*fused.cast::<Fused>();
        let values = inputs.iter().map(|&n| ask!(KernelContext_GetInput(context, n))).collect::<Outcome<Vec<_>>>()?;
        let output = &mut |n: usize, shape: &[i64]| {
            ask!(KernelContext_GetOutput(context, outputs[n], shape.as_ptr(), shape.len()))
        };
        part.lock().unwrap_or_else(PoisonError::into_inner).run(&values, output)
    })
}
