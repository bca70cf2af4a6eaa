//! Kernels and their definitions as one C translation unit.

use crate::Kernel;
use foresee_program::Isa;
use std::collections::BTreeSet;

const PRELUDE: &str = include_str!("../c/prelude.h");
const VECTORS: &str = include_str!("../c/vectors.h");
const SYSTEM: &str = include_str!("../c/system.c");
const POOL: &str = include_str!("../c/pool.c");

/// Must come before any system header, or Linux hides CPU masks and huge pages.
pub(crate) const FEATURE_MACROS: &str =
    "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n#ifndef _DARWIN_C_SOURCE\n#define _DARWIN_C_SOURCE\n#endif\n";

/// A definition that is left out unless a kernel needs it, since each costs compile time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Helper {
    Integers,
    /// A vector function's macro, and the width.
    Function(String, i64),
}

/// Flags for GCC or Clang. Kernels are already vectorized and unrolled, so more optimization mostly costs time.
pub const COMPILER_FLAGS: &[&str] =
    &["-O1", "-fexpensive-optimizations", "-ffp-contract=fast", "-fno-math-errno", "-w"];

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

pub(crate) fn kernels_text(kernels: &[&Kernel], isa: Isa, linkage: &str) -> String {
    let mut text = format!("{VECTORS}\n#define FS_LINKAGE {linkage}\n");
    for width in [4, 8, 16].into_iter().filter(|&width| width <= isa.lanes()) {
        text += &format!("FS_VECTOR({width})\n");
    }
    for helper in kernels.iter().flat_map(|kernel| &kernel.helpers).collect::<BTreeSet<_>>() {
        text += &match helper {
            Helper::Integers => "FS_INTEGERS\n".into(),
            Helper::Function(name, width) => format!("FS_{name}({width})\n"),
        };
    }
    kernels.iter().fold(text, |text, kernel| text + "\n" + &kernel.text)
}

/// A C file that exports each kernel under its name.
pub fn kernels_source(kernels: &[&Kernel], isa: Isa) -> String {
    prelude(isa) + &kernels_text(kernels, isa, "")
}

/// The start of a C file that runs kernels: their types, and the thread pool (`fs_pool_*`).
pub fn runtime_source(isa: Isa) -> String {
    format!("{FEATURE_MACROS}{}{SYSTEM}\n{POOL}\n", prelude(isa))
}
