//! Runs GPU kernels through the C that libraries have, with every buffer in an allocation of exactly its size.

use crate::harness::{Runner, outputs_of, succeed};
use foresee_codegen::{Kernel, Scheduled, gpu_runtime_source, gpu_source};
use foresee_program::{Api, Gpu, Machine, Tensor};
use std::process::Command;

#[path = "../../../../tests/cuda_on_cpu/mod.rs"]
mod cuda_on_cpu;

const RUN: &str = r#"
static fs_device device;
static void *module;
static void run(const fs_kernel *kernel, int inputs, int count, const size_t *bytes) {
  fs_pointer args[16], working = fs_reserve(&device, kernel->shared_bytes);
  char *host[16];
  void *functions[64];
  fs_fill(&device, working, 0xff, kernel->shared_bytes);
  for (int n = 0; n < count; n++) {
    args[n] = fs_reserve(&device, bytes[n]), host[n] = memset(malloc(bytes[n]), 0xff, bytes[n]);
    if (n < inputs && fread(host[n], 1, bytes[n], stdin) != bytes[n]) abort();
    fs_upload(&device, args[n], host[n], bytes[n]);
  }
  for (int n = 0; n < kernel->count; n++) functions[n] = fs_find(&device, module, kernel->phases[n].name);
  fs_run_kernel(&device, kernel, functions, args, working);
  for (int n = inputs; n < count; n++) fs_download(&device, host[n], args[n], bytes[n]);
  fs_wait(&device);
  if (device.error[0]) fputs(device.error, stderr), exit(1);
  for (int n = inputs; n < count; n++) fwrite(host[n], 1, bytes[n], stdout);
  for (int n = 0; n < count; n++) fs_release(&device, args[n]);
}
static void start(void) {
  static char source[1 << 24];
  size_t bytes = fread(source, 1, sizeof source - 1, fopen("kernels", "r"));
  if (fs_count_devices(&device) == 0) FS_FAIL(&device, "there is no device");
  fs_open(&device, 0);
  fs_enter(&device);
  module = fs_load(&device, source, bytes + 1);
}
"#;

pub struct OnGpu {
    machine: Machine,
    environment: Vec<(&'static str, &'static str)>,
    folder: tempfile::TempDir,
}

impl OnGpu {
    pub fn new(api: Api, environment: &[(&'static str, &'static str)]) -> Self {
        let mut gpu = Gpu::generic(api);
        let folder = tempfile::tempdir().unwrap();
        // With one unit, small tasks get the tiles that large ones get on a whole GPU.
        gpu.units = 1;
        gpu.block_shared_bytes = 32 << 10;
        cuda_on_cpu::install(folder.path());
        Self { machine: Machine::of_gpu("test", gpu), environment: environment.to_vec(), folder }
    }
}

impl Runner for OnGpu {
    fn machine(&self) -> &Machine {
        &self.machine
    }

    fn run(&self, programs: &[Scheduled<'_>], inputs: &[Tensor]) -> Result<Vec<Vec<Tensor>>, String> {
        let api = self.machine.gpu.as_ref().unwrap().api;
        let folder = self.folder.path();
        let (kernels, calls, data) = crate::harness::calls(programs, inputs, &self.machine);
        let phases: Vec<_> = kernels.iter().flat_map(|kernel: &Kernel| &kernel.phases).collect();
        let main = format!("{}{RUN}int main(void) {{\nstart();\n{calls}}}\n", gpu_runtime_source(api));
        for (name, content) in
            [("kernels", gpu_source(&phases, api).into_bytes()), ("main.c", main.into()), ("input", data)]
        {
            std::fs::write(folder.join(name), content).unwrap();
        }
        succeed(Command::new("gcc").args(["main.c", "-o", "main", "-ldl"]).current_dir(folder))?;
        let mut run = Command::new(folder.join("main"));
        run.envs(cuda_on_cpu::environment(folder)).current_dir(folder).envs(self.environment.iter().copied());
        run.env("POCL_CACHE_DIR", folder).env("OCLGRIND_LOG", "complaints");
        let printed = succeed(run.stdin(std::fs::File::open(folder.join("input")).unwrap()))?;
        match std::fs::read_to_string(folder.join("complaints")).unwrap_or_default() {
            complaints if complaints.is_empty() => Ok(outputs_of(programs, &printed)),
            complaints => Err(complaints.chars().take(1500).collect()),
        }
    }
}
