//! Running a tuned network from its output folder.

use crate::builds::retry_if_replaced;
use crate::folder::{MANIFEST, current_build};
use crate::manifest::{self, Manifest};
use crate::{Error, Target};
use foresee_codegen::{PortInfo, identifier};
use foresee_measure::{Library, library_file, random_tensor};
use foresee_program::{Api, Machine, Tensor, checked_elements};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The library of an output folder, ready to run. Opening one runs its code, so open only folders that you trust.
pub struct TunedNetwork {
    pub(crate) manifest: Manifest,
    pub(crate) library: Library,
}

pub(crate) fn api_of(machine: &Machine) -> Option<Api> {
    machine.gpu.as_ref().map(|gpu| gpu.api)
}

/// Random inputs that depend only on the ports.
pub(crate) fn seeded_inputs(ports: &[PortInfo]) -> Vec<Tensor> {
    let mut rng = Pcg64Mcg::seed_from_u64(0);
    ports.iter().map(|port| random_tensor(&port.shape, port.dtype, 1.0, &mut rng)).collect()
}

/// The build in use in the output folder `path`, and its manifest, if they agree.
pub(crate) fn intact_build(path: &Path) -> Result<(PathBuf, Manifest), Error> {
    let build = current_build(path)?;
    let manifest: Manifest = manifest::read(&build.join(MANIFEST))?;
    let function = &manifest.function;
    let mut ports = function.ports.inputs.iter().chain(&function.ports.outputs);
    if ports.any(|port| checked_elements(&port.shape).is_none()) || identifier(&function.prefix) != function.prefix {
        return Err(Error::file(&build.join(MANIFEST), "damaged: it holds an impossible shape or prefix"));
    }
    let code = build.join(library_file(&function.prefix));
    if manifest::hash_file(&code)? != manifest.library_hash {
        return Err(Error::file(
            &code,
            "truncated or altered: it does not match the manifest; run `foresee tune` again",
        ));
    }
    Ok((build, manifest))
}

impl TunedNetwork {
    /// Opens the output folder `path`. Without `threads`, it runs on as many as it was tuned for.
    pub fn open(path: &Path, threads: Option<usize>) -> Result<Self, Error> {
        Self::open_on(path, Target { threads, ..Target::default() })
    }

    /// Opens the output folder `path` to run on the threads of `target`, or on its first GPU if the folder is for GPUs.
    /// If `target` names an API, it must be the folder's.
    pub fn open_on(path: &Path, target: Target) -> Result<Self, Error> {
        retry_if_replaced(path, || Self::load(path, target))
    }

    fn load(path: &Path, target: Target) -> Result<Self, Error> {
        let (build, manifest) = intact_build(path)?;
        let function = &manifest.function;
        let api = api_of(&function.machine);
        if (target.api.is_some() && target.api != api) || (target.gpus != 0 && api.is_none()) {
            return Err(Error::file(path, format!("was tuned for another target: {}", function.machine)));
        }
        let placement = match api {
            Some(_) if target.gpus == 0 => -1,
            Some(_) => target.gpus.trailing_zeros() as i32,
            None => target.threads.unwrap_or(0).try_into().unwrap_or(-1),
        };
        let library = function.load(&build, placement)?;
        Ok(Self { manifest, library })
    }

    /// How its GPU is programmed, unless it runs on the CPU.
    pub fn api(&self) -> Option<Api> {
        api_of(&self.manifest.function.machine)
    }

    /// The inputs, in the order in which [`run`](Self::run) takes them.
    pub fn inputs(&self) -> &[PortInfo] {
        &self.manifest.function.ports.inputs
    }

    /// The outputs, in the order in which [`run`](Self::run) gives them.
    pub fn outputs(&self) -> &[PortInfo] {
        &self.manifest.function.ports.outputs
    }

    /// Runs the network once. Floats of the other width are converted.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, Error> {
        for (port, input) in self.inputs().iter().zip(inputs) {
            port.accepts(input)?;
        }
        let types = || self.inputs().iter().map(|port| port.dtype).zip(inputs);
        if types().any(|(dtype, input)| input.dtype() != dtype) && inputs.len() == self.inputs().len() {
            let converted: Vec<_> =
                types().map(|(dtype, input)| Tensor::collect(&input.shape, dtype, input.scalars())).collect();
            return Ok(self.library.run(&converted)?);
        }
        Ok(self.library.run(inputs)?)
    }

    /// Times `runs` runs on seeded inputs, after two that warm the caches.
    pub fn bench(&mut self, runs: usize) -> Result<Vec<Duration>, Error> {
        Ok(self.library.time(&seeded_inputs(self.inputs()), runs + 2)?.split_off(2))
    }
}
