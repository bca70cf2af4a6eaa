//! What a library with ranges of sizes has beside its tables: the plan that a context fills in for each size.

use crate::Kernel;
use crate::sequence::{Sequence, Source};
use crate::text::size_text;
use foresee_graph::{Limit, Signature};

/// The statements that choose kernel number `n` among those of its regions. Its phases go from `first` on.
fn choice(n: usize, source: &Source<'_>, kernels: &[Kernel], first: usize) -> String {
    let mut text = String::new();
    for (region, kernel) in kernels.iter().enumerate().rev() {
        text += &match source {
            Source::Task(regions, _) if region > 0 => {
                format!(" if ({} >= {}) {{\n", size_text(regions.by), regions.later[region - 1].0)
            }
            _ => " {\n".into(),
        };
        for (position, phase) in (first..).zip(&kernel.phases) {
            text +=
                &format!("  plan->phases[{position}] = (fs_phase){{{}, {}}};\n", phase.name, size_text(phase.chunks));
        }
        text +=
            &format!("  plan->kernels[{n}] = (fs_kernel){{plan->phases + {first}, {}, 0, 0}};\n", kernel.phases.len());
        text += if region > 0 { " } else" } else { " }\n" };
    }
    text
}

/// The test that the values in `sizes` must pass.
fn allowed(signature: &Signature) -> String {
    let test = |Limit { size, min, max }| format!("{min} <= {0} && {0} <= {max}", size_text(size));
    Vec::from_iter(signature.conditions().map(test)).join(" && ")
}

/// Defines `fs_plan` and the functions that `c/sizes.c` needs. `fitting` completes its calls and slots.
pub(crate) fn plan(signature: &Signature, sequence: &Sequence<'_>, kernels: &[Vec<Kernel>], fitting: &str) -> String {
    let mut choices = String::new();
    let mut phases = 0;
    for (n, (source, kernels)) in sequence.sources.iter().zip(kernels).enumerate() {
        choices += &choice(n, source, kernels, phases);
        phases += kernels.iter().map(|kernel| kernel.phases.len()).max().unwrap_or(0);
    }
    let mut starts = vec![0];
    let mut extents = String::new();
    for shape in signature.inputs.iter().chain(&signature.outputs) {
        let start = starts[starts.len() - 1];
        extents.extend((start..).zip(shape).map(|(n, &it)| format!(" plan->extents[{n}] = {};\n", size_text(it))));
        starts.push(start + shape.len());
    }
    let rows =
        signature.caches.first().map(|it| [signature.inputs[it.input][it.axis], signature.outputs[it.output][it.axis]]);
    let [past, present] = rows.unwrap_or_default();
    format!(
        "typedef struct {{\n fs_int sizes[{} + 2];\n fs_call calls[sizeof fs_calls / sizeof *fs_calls];\n \
         fs_slot slots[sizeof fs_slots / sizeof *fs_slots];\n fs_kernel kernels[{}];\n fs_phase phases[{phases}];\n \
         int64_t extents[{}];\n char is_empty[{}];\n}} fs_plan;\n\
         static const int fs_shape_starts[] = {{{}}};\n\
         #define FS_ALLOWS(sizes) ({})\n#define FS_PAST_ROWS(sizes) {}\n#define FS_PRESENT_ROWS(sizes) {}\n\
         #define FS_MAX_ROOM {}\n\
         static void fs_fit(fs_plan *plan) {{\n const fs_int *sizes = plan->sizes;\n{choices}{fitting}{extents}}}\n",
        signature.dimensions.len(),
        kernels.len(),
        starts[starts.len() - 1],
        starts.len() - 1,
        Vec::from_iter(starts.iter().map(usize::to_string)).join(", "),
        allowed(signature),
        size_text(past),
        size_text(present),
        present.most(),
    )
}
