//! Routines as kernels. Each phase is a piece of C that handles one `item`, with the arguments as `b0`, `b1` and so on.
//! A CPU loops over the items, and a GPU has a thread for each.

use crate::kernel::Kernel;
use crate::phase::{Argument, Phase};
use crate::text::{Operand, c_type, size_text, sizes_declaration};
use foresee_graph::Routine;
use foresee_program::{DType, Machine, ReduceOp, Scalar, Size};

const SCAN: &str = include_str!("../c/routines/scan.c");
const TOP_K: &str = include_str!("../c/routines/top_k.c");
const APPEND: &str = include_str!("../c/routines/append.c");
const SCATTER: &str = include_str!("../c/routines/scatter.c");

/// A CPU's chunk touches about this many elements, since fewer are not worth sharing out.
const CHUNK_ELEMENTS: i64 = 8192;
/// The float32s of a cache line.
const SCAN_LANES: i64 = 16;
/// The threads of a GPU's block, which every device allows.
const BLOCK_THREADS: i64 = 64;

/// Work that falls into independent items.
struct Pass {
    items: Size,
    /// How many elements one item touches.
    item_elements: Size,
    code: String,
}

/// The kernel of `routine`, which takes the routine's inputs and then its output.
pub(crate) fn kernel(routine: &Routine<Size>, machine: &Machine) -> Kernel {
    let on_gpu = machine.gpu.is_some();
    let arguments = routine.inputs().into_iter().chain([routine.output()]);
    let types: Vec<&str> = arguments.map(|(dtype, _)| c_type(dtype)).collect();
    let phase = |pass: &Pass| if on_gpu { gpu_phase(pass, &types) } else { cpu_phase(pass, &types, routine.varies()) };
    Kernel::of_phases(passes(routine, on_gpu).iter().map(phase).collect(), machine)
}

fn passes(routine: &Routine<Size>, on_gpu: bool) -> Vec<Pass> {
    match *routine {
        Routine::Scan { op, dtype, outer, length, inner, exclusive, reverse } => {
            let lanes = if on_gpu { 1 } else { inner.most().min(SCAN_LANES) };
            let numbers = [
                ("length", length),
                ("inner", inner),
                ("lanes", lanes.into()),
                ("exclusive", i64::from(exclusive).into()),
                ("reverse", i64::from(reverse).into()),
            ];
            let code = with_numbers(SCAN, &numbers)
                .replace("@total@", if dtype.is_float() { "fs_widest_float" } else { "fs_int" })
                .replace("@identity@", &Operand::literal(Scalar::identity(op, dtype)).text)
                .replace("@combined@", combined(op, dtype));
            vec![Pass { items: outer * inner.div_ceil(lanes), item_elements: length * lanes, code }]
        }
        Routine::TopK { dtype, rows, length, count, largest } => {
            let code = with_numbers(TOP_K, &[("length", length), ("count", count)])
                .replace("@element@", c_type(dtype))
                .replace("@beats@", if largest { "FS_ABOVE" } else { "FS_BELOW" });
            vec![Pass { items: rows, item_elements: length, code }]
        }
        Routine::Scatter { op, dtype, places, groups, count, width } => {
            let code = with_numbers(SCATTER, &[("places", places), ("count", count), ("width", width)])
                .replace("@row@", &row_update(op, dtype, width, on_gpu));
            vec![copy_of_data(places * width, on_gpu), Pass { items: groups, item_elements: count * width, code }]
        }
        Routine::OutOfRange { count, ref ranges } => {
            let clear = Pass { items: 1.into(), item_elements: 1.into(), code: "b1[0] = 0;\n".into() };
            let test = |(part, &(low, high)): (usize, &(Size, Size))| {
                let [low, high] = [low, high].map(size_text);
                let index = format!("b0[item * {} + {part}]", ranges.len());
                format!("if ({index} < {low} || {index} > {high}) b1[0] = 1;\n")
            };
            let code = ranges.iter().enumerate().map(test).collect();
            vec![clear, Pass { items: count, item_elements: (ranges.len() as i64).into(), code }]
        }
        Routine::Append { outer, past, new, inner, pitches: [from, to], .. } => {
            let code =
                with_numbers(APPEND, &[("past", past), ("new", new), ("inner", inner), ("from", from), ("to", to)]);
            vec![Pass { items: outer, item_elements: new * inner, code }]
        }
    }
}

/// Puts one row of a scatter's updates, at `from`, into its output at `to`.
fn row_update(op: Option<ReduceOp>, dtype: DType, width: Size, on_gpu: bool) -> String {
    let width = size_text(width);
    let each_column = format!("for (fs_int n = 0; n < {width}; n++)");
    match op {
        Some(op) => {
            let operands = format!("const {} a = b3[to + n], b = b2[from + n];", c_type(dtype));
            format!("{each_column} {{ {operands} b3[to + n] = {}; }}", combined(op, dtype))
        }
        None if on_gpu => format!("{each_column} b3[to + n] = b2[from + n];"),
        None => format!("__builtin_memcpy(b3 + to, b2 + from, {width} * sizeof *b2);"),
    }
}

/// Copies a scatter's data to its output.
fn copy_of_data(elements: Size, on_gpu: bool) -> Pass {
    if on_gpu {
        return Pass { items: elements, item_elements: 1.into(), code: "b3[item] = b0[item];\n".into() };
    }
    let code = format!(
        "const fs_int at = item * {CHUNK_ELEMENTS}, left = {} - at;\n\
         __builtin_memcpy(b3 + at, b0 + at, (left < {CHUNK_ELEMENTS} ? left : {CHUNK_ELEMENTS}) * sizeof *b0);\n",
        size_text(elements)
    );
    Pass { items: elements.div_ceil(CHUNK_ELEMENTS), item_elements: CHUNK_ELEMENTS.into(), code }
}

/// `op` of the variables `a` and `b`.
fn combined(op: ReduceOp, dtype: DType) -> &'static str {
    match (op, dtype) {
        (ReduceOp::Sum, DType::Bool) => "a | b",
        (ReduceOp::Sum, DType::I64) => "FS_WRAP(a, +, b)",
        (ReduceOp::Sum, _) => "a + b",
        (ReduceOp::Product, DType::I64) => "FS_WRAP(a, *, b)",
        (ReduceOp::Product, _) => "a * b",
        (ReduceOp::Max, _) => "a > b || a != a ? a : b",
        (ReduceOp::Min, _) => "a < b || a != a ? a : b",
    }
}

fn with_numbers(template: &str, numbers: &[(&str, Size)]) -> String {
    numbers
        .iter()
        .fold(template.into(), |text: String, (name, value)| text.replace(&format!("@{name}@"), &size_text(*value)))
}

fn indented(code: &str) -> String {
    code.lines().map(|line| format!("  {line}\n")).collect()
}

fn cpu_phase(Pass { items, item_elements, code }: &Pass, types: &[&str], varies: bool) -> Phase {
    let declare = |(n, element)| format!(" {element} *b{n} __attribute__((unused)) = args[{n}];\n");
    let declarations: String = types.iter().enumerate().map(declare).collect();
    let declarations =
        if varies { format!("{declarations} {}\n", sizes_declaration(types.len())) } else { declarations };
    let per_chunk = (Size::from(CHUNK_ELEMENTS) / *item_elements).max(1);
    let chunks = (*items + per_chunk - 1) / per_chunk;
    let [items, per_chunk] = [*items, per_chunk].map(size_text);
    let body = format!(
        "{{\n (void)shared, (void)local;\n{declarations} fs_unsigned mode = fs_keep_denormals();\n \
         for (fs_int item = begin * {per_chunk}; item < end * {per_chunk} && item < {items}; item++) {{\n{} }}\n \
         fs_set_float_mode(mode);\n}}\n",
        indented(code)
    );
    Phase::of_body(body, chunks)
}

fn gpu_phase(Pass { items, code, .. }: &Pass, types: &[&str]) -> Phase {
    let parameter = |(n, element)| format!("FS_GLOBAL {element} *b{n}, fs_unsigned at{n}");
    let parameters: Vec<String> = types.iter().enumerate().map(parameter).collect();
    let offsets: String = (0..types.len()).map(|n| format!(" b{n} += at{n} / sizeof *b{n};\n")).collect();
    let body = format!(
        "({}) {{\n{offsets} const fs_int item = (fs_int)FS_BLOCK * {BLOCK_THREADS} + FS_THREAD;\n \
         if (item < {items}) {{\n{} }}\n}}\n",
        parameters.join(", "),
        indented(code)
    );
    let arguments = (0..types.len()).map(Argument::Given).collect();
    Phase { threads: BLOCK_THREADS, arguments, ..Phase::of_body(body, items.div_ceil(BLOCK_THREADS)) }
}
