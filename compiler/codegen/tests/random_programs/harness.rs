//! Runs kernels in a plain C program, with every buffer in an allocation of exactly its size.

use foresee_codegen::{COMPILER_FLAGS, GCC_FLAGS, Kernel, Scheduled, phases_source};
use foresee_program::{Machine, Stage, Tensor};
use std::process::Command;

/// Chunks run from the last to the first, which shows any that depends on another.
const RUN: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static void *poisoned(size_t bytes) { return memset(malloc(bytes + !bytes), 0xff, bytes); }
static void run(const fs_kernel *kernel, int inputs, int count, const size_t *bytes) {
  void *args[16], *shared = poisoned(kernel->shared_bytes);
  for (int n = 0; n < count; n++) {
    args[n] = poisoned(bytes[n]);
    if (n < inputs && fread(args[n], 1, bytes[n], stdin) != bytes[n]) abort();
  }
  for (int n = 0; n < kernel->count; n++)
    for (fs_int chunk = kernel->phases[n].chunks; chunk > 0; chunk--) {
      void *local = poisoned(kernel->local_bytes);
      kernel->phases[n].run(args, shared, local, chunk - 1, chunk);
      free(local);
    }
  for (int n = 0; n < count; n++) {
    if (n >= inputs) fwrite(args[n], 1, bytes[n], stdout);
    free(args[n]);
  }
  free(shared);
}
"#;

/// A compiler with its flags, and what runs its programs.
pub struct Platform {
    pub machine: Machine,
    pub compiler: &'static [&'static str],
    pub emulator: Option<&'static str>,
}

pub trait Runner {
    fn machine(&self) -> &Machine;

    /// The outputs of each program on `inputs`. The error is what the compiler or the program printed.
    fn run(&self, programs: &[Scheduled<'_>], inputs: &[Tensor]) -> Result<Vec<Vec<Tensor>>, String>;
}

/// The kernels, the C statements that `run` each, and the bytes that those read.
pub fn calls(programs: &[Scheduled<'_>], inputs: &[Tensor], machine: &Machine) -> (Vec<Kernel>, String, Vec<u8>) {
    let mut kernels = Vec::new();
    let mut calls = String::new();
    let mut data = Vec::new();
    for (n, program) in programs.iter().enumerate() {
        kernels.push(Kernel::emit(&program.nest, machine));
        calls += &kernels[n].definition(&format!("k{n}"));
        let count = inputs.len() + program.task.outputs().count();
        let bytes: String = (0..count).map(|position| format!("{}, ", program.argument_bytes(position))).collect();
        calls += &format!("run(&k{n}, {}, {count}, (size_t[]){{{bytes}}});\n", inputs.len());
        data.extend(inputs.iter().enumerate().flat_map(|(position, input)| program.argument(position, input.clone())));
    }
    (kernels, calls, data)
}

pub fn outputs_of(programs: &[Scheduled<'_>], mut printed: &[u8]) -> Vec<Vec<Tensor>> {
    let mut take =
        |stage: &Stage| Tensor::from_bytes(&stage.shape, stage.dtype, printed.split_off(..stage.bytes()).unwrap());
    programs.iter().map(|program| program.task.outputs().map(&mut take).collect()).collect()
}

impl Runner for Platform {
    fn machine(&self) -> &Machine {
        &self.machine
    }

    fn run(&self, programs: &[Scheduled<'_>], inputs: &[Tensor]) -> Result<Vec<Vec<Tensor>>, String> {
        let (kernels, calls, data) = calls(programs, inputs, &self.machine);
        let folder = tempfile::tempdir().unwrap();
        let [source, program, input] = ["main.c", "main", "input"].map(|name| folder.path().join(name));
        let text =
            phases_source(&kernels.iter().flat_map(|kernel| &kernel.phases).collect::<Vec<_>>(), self.machine.isa);
        std::fs::write(&source, format!("{text}{RUN}int main(void) {{\n{calls}}}\n")).unwrap();
        std::fs::write(&input, data).unwrap();

        let mut compile = Command::new(self.compiler[0]);
        compile.args(GCC_FLAGS.split_whitespace().filter(|_| self.compiler[0].ends_with("gcc")));
        succeed(
            compile.args(COMPILER_FLAGS).args(&self.compiler[1..]).arg(&source).arg("-o").arg(&program).arg("-lm"),
        )?;
        let mut run = Command::new(self.emulator.map_or(program.as_os_str(), AsRef::as_ref));
        let printed = succeed(run.arg(&program).stdin(std::fs::File::open(input).unwrap()))?;
        Ok(outputs_of(programs, &printed))
    }
}

pub fn succeed(command: &mut Command) -> Result<Vec<u8>, String> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    let said = String::from_utf8_lossy(&output.stderr).chars().take(1500).collect::<String>();
    if output.status.success() { Ok(output.stdout) } else { Err(format!("{}: {said}", output.status)) }
}
