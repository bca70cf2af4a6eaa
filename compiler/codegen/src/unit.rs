//! Kernels and their definitions as one C translation unit.

use crate::phase::{Helper, Phase};
use foresee_program::Isa;
use std::collections::BTreeSet;

const PRELUDE: &str = include_str!("../c/prelude.h");
pub(crate) const INTEGERS: &str = include_str!("../c/integers.h");
const VECTORS: &str = include_str!("../c/vectors.h");
pub(crate) const WORDS: &str = include_str!("../c/words.h");
const NARROW: &str = include_str!("../c/narrow.h");
const SYSTEM: &str = include_str!("../c/system.c");
const POOL: &str = include_str!("../c/pool.c");

const PARAMETERS: &str = "void *const *args, char *shared, char *local, fs_int begin, fs_int end";

/// Must come before any system header, or Linux hides CPU masks and huge pages.
pub(crate) const FEATURE_MACROS: &str =
    "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n#ifndef _DARWIN_C_SOURCE\n#define _DARWIN_C_SOURCE\n#endif\n";

/// Flags for GCC or Clang. Kernels are already vectorized and unrolled, so more optimization mostly costs time.
pub const COMPILER_FLAGS: &[&str] =
    &["-O1", "-fexpensive-optimizations", "-ffp-contract=fast", "-fno-math-errno", "-w"];

/// More flags for a compiler that takes them. They turn off passes that find nothing in our kernels, which saves
/// over a third of the time.
pub const GCC_FLAGS: &str = "-fira-region=one -fno-tree-ccp -fno-tree-dominator-opts -fno-tree-pta -fno-tree-dse \
    -fno-dse -fno-thread-jumps -fno-tree-sra -fno-tree-reassoc -fno-tree-sink -fno-tree-slsr -fno-ipa-pure-const \
    -fno-cprop-registers -fno-tree-loop-ivcanon -fno-shrink-wrap -fno-tree-scev-cprop -fno-tree-copy-prop \
    -fno-ssa-backprop -fno-forward-propagate --param=iv-consider-all-candidates-bound=1 \
    --param=iv-always-prune-cand-set-bound=1";

/// The flags that turn `isa` on for a whole file, which compiles faster than function by function.
pub fn isa_flags(isa: Isa) -> impl Iterator<Item = String> {
    isa.x86_features().iter().map(|feature| format!("-m{feature}"))
}

/// Kernels name their instructions themselves, so that a library needs no flags and can check the CPU first.
fn prelude(isa: Isa) -> String {
    let features = isa.x86_features();
    let enabled: String = features.iter().map(|f| format!(" && defined(__{}__)", f.to_uppercase())).collect();
    let features = features.join(",");
    format!(
        "#if !defined(__x86_64__) || (1{enabled})\n#define FS_TARGET\n#else\n\
         #define FS_TARGET __attribute__((target(\"{features}\")))\n#endif\n{PRELUDE}\n"
    )
}

fn widths(isa: Isa) -> impl Iterator<Item = i64> {
    [4, 8, 16].into_iter().filter(move |&width| width <= isa.lanes())
}

fn narrow_definitions(isa: Isa) -> String {
    let bits = if isa.x86_features().is_empty() { 0 } else { 32 * isa.lanes() };
    let types: String = widths(isa).map(|width| format!("FS_WORDS({width})\n")).collect();
    format!(
        "#ifdef __x86_64__\n#define FS_X86_BITS {bits}\n#else\n#define FS_X86_BITS 0\n#endif\n{WORDS}\n{NARROW}\n{types}"
    )
}

pub(crate) fn phases_text(phases: &[&Phase], isa: Isa, linkage: &str) -> String {
    let mut text = format!("{INTEGERS}\n{VECTORS}\n");
    for width in widths(isa) {
        text += &format!("FS_VECTOR({width})\n");
    }
    for helper in phases.iter().flat_map(|phase| &phase.helpers).collect::<BTreeSet<_>>() {
        text += &match helper {
            Helper::Integers => "FS_INTEGERS\n".into(),
            Helper::Narrow => narrow_definitions(isa),
            Helper::Function(name, width) => format!("FS_{name}({width})\n"),
            Helper::Extension(_) => continue,
        };
    }
    let mut written = BTreeSet::new();
    for Phase { name, body, .. } in phases.iter().filter(|phase| written.insert(&phase.name)) {
        text += &format!("\n{linkage}FS_TARGET void {name}({PARAMETERS}) {body}");
    }
    text
}

/// A C file that exports the function of each phase.
pub fn phases_source(phases: &[&Phase], isa: Isa) -> String {
    prelude(isa) + &phases_text(phases, isa, "")
}

/// The start of a C file that runs kernels: their types, and the thread pool (`fs_pool_*`).
pub fn runtime_source(isa: Isa) -> String {
    format!("{FEATURE_MACROS}{}{SYSTEM}\n{POOL}\n", prelude(isa))
}
