//! Running a tuned network from its output folder.

use crate::builds::retry_if_replaced;
use crate::folder::{MANIFEST, current_build};
use crate::manifest::{self, Manifest};
use crate::{Error, Target};
use foresee_codegen::{PortInfo, Ports, identifier};
use foresee_graph::{Cache, Signature};
use foresee_measure::{Caches, Library, library_file, random_tensor};
use foresee_program::{Api, Dimension, Machine, Tensor, View, checked_elements};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use std::borrow::Cow;
use std::collections::BTreeMap;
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
        retry_if_replaced(path, || Self::load(path, target, None))
    }

    /// As [`open_on`](Self::open_on), with the content of a weights file, such as one from [`repack`](crate::repack).
    pub fn open_with_weights(path: &Path, target: Target, weights: &[u8]) -> Result<Self, Error> {
        retry_if_replaced(path, || Self::load(path, target, Some(weights)))
    }

    fn load(path: &Path, target: Target, weights: Option<&[u8]>) -> Result<Self, Error> {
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
        let library = Library::load_with(&build, &function.prefix, &function.ports, placement, weights)?;
        Ok(Self { manifest, library })
    }

    /// How its GPU is programmed, unless it runs on the CPU.
    pub fn api(&self) -> Option<Api> {
        api_of(&self.manifest.function.machine)
    }

    /// The inputs, in the order in which [`run`](Self::run) takes them. An extent that varies is given at its most.
    pub fn inputs(&self) -> &[PortInfo] {
        &self.ports().inputs
    }

    /// The outputs, in the order in which [`run`](Self::run) gives them.
    pub fn outputs(&self) -> &[PortInfo] {
        &self.ports().outputs
    }

    fn ports(&self) -> &Ports {
        &self.manifest.function.ports
    }

    /// The dimensions that each run chooses, with their ranges.
    pub fn dimensions(&self) -> &[Dimension] {
        self.ports().ranges.as_ref().map_or(&[], |signature| &signature.dimensions)
    }

    /// The inputs and outputs that hold a decoder's keys and values, which [`step`](Self::step) keeps in place.
    pub fn caches(&self) -> &[Cache] {
        self.ports().ranges.as_ref().map_or(&[], |signature| &signature.caches)
    }

    /// The inputs that tensors of these `shapes` must fit, which give the sizes.
    pub fn inputs_for<'a>(&self, shapes: impl IntoIterator<Item = &'a [i64]>) -> Result<Vec<PortInfo>, Error> {
        Ok(self.ports().at(&self.ports().values_of(&Vec::from_iter(shapes.into_iter().map(Some))))?.inputs)
    }

    /// Runs the network once, at the sizes of `inputs`. Floats of the other width are converted.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, Error> {
        let converted = converted(inputs, self.inputs().iter());
        self.run_on(&Vec::from_iter(converted.iter().map(|input| View::from(&**input))))
    }

    /// Runs it on `inputs` where they lie. They must have the ports' own types.
    pub fn run_on(&mut self, inputs: &[View<'_>]) -> Result<Vec<Tensor>, Error> {
        let ports = self.inputs_for(inputs.iter().map(|input| input.shape))?;
        ports.iter().zip(inputs).try_for_each(|(port, &input)| port.accepts(input))?;
        Ok(self.library.run_on(inputs)?)
    }

    /// Runs a decoder on the `inputs` that are no caches, and gives the outputs that are none. `held` has the earlier
    /// steps, and gains this one's rows without being copied.
    pub fn step(&mut self, inputs: &[Tensor], held: &mut Caches) -> Result<Vec<Tensor>, Error> {
        let ports = self.inputs().iter().enumerate().filter(|(n, _)| !self.ports().is_cache(*n));
        let converted = converted(inputs, ports.map(|(_, port)| port));
        self.step_on(&Vec::from_iter(converted.iter().map(|input| View::from(&**input))), held)
    }

    /// [`step`](Self::step) on `inputs` where they lie. They must have the ports' own types.
    pub fn step_on(&mut self, inputs: &[View<'_>], held: &mut Caches) -> Result<Vec<Tensor>, Error> {
        let expected = self.inputs().len() - self.caches().len();
        if inputs.len() != expected {
            return Err(Error::Request(format!(
                "a step takes the {expected} inputs that are no caches, not {}",
                inputs.len()
            )));
        }
        let mut given = inputs.iter().copied();
        let placed = Vec::from_iter(
            (0..self.inputs().len()).map(|n| if self.ports().is_cache(n) { None } else { given.next() }),
        );
        let ports = self.ports().at(&held.values(self.ports(), &placed))?.inputs;
        ports.iter().zip(&placed).try_for_each(|(port, input)| input.map_or(Ok(()), |input| port.accepts(input)))?;
        Ok(self.library.step(&placed, held)?)
    }

    /// Times `runs` runs on seeded inputs, after two that warm the caches. With ranges, it takes the typical size.
    pub fn bench(&mut self, runs: usize) -> Result<Vec<Duration>, Error> {
        self.bench_at(&BTreeMap::new(), runs)
    }

    /// As [`bench`](Self::bench), with these sizes for some of the [`dimensions`](Self::dimensions).
    pub fn bench_at(&mut self, sizes: &BTreeMap<String, i64>, runs: usize) -> Result<Vec<Duration>, Error> {
        let inputs =
            seeded_inputs(&self.ports().at(&Vec::from_iter(self.completed(sizes)?.iter().map(|it| it.1)))?.inputs);
        Ok(self.library.time(&inputs, runs + 2)?.split_off(2))
    }

    /// Each dimension's name, with its value among `sizes` or else its typical one.
    pub fn completed(&self, sizes: &BTreeMap<String, i64>) -> Result<Vec<(String, i64)>, Error> {
        let names = Vec::from_iter(self.dimensions().iter().map(|it| it.name.clone()));
        if let Some(name) = sizes.keys().find(|name| !names.contains(name)) {
            let known = if names.is_empty() {
                "all its sizes are fixed".into()
            } else {
                format!("it has {}", names.join(", "))
            };
            return Err(Error::Request(format!("the library has no dimension {name:?} with a range; {known}")));
        }
        let typical = self.ports().ranges.iter().flat_map(Signature::typical);
        Ok(names
            .into_iter()
            .zip(typical)
            .map(|(name, typical)| (name.clone(), *sizes.get(&name).unwrap_or(&typical)))
            .collect())
    }
}

/// `inputs`, with each of floats in the width of its port.
fn converted<'a, 'p>(inputs: &'a [Tensor], mut ports: impl Iterator<Item = &'p PortInfo>) -> Vec<Cow<'a, Tensor>> {
    let convert = |input: &'a Tensor| match ports.next().map(|port| port.dtype) {
        Some(dtype) if dtype != input.dtype() && dtype.is_float() && input.dtype().is_float() => {
            Cow::Owned(Tensor::collect(&input.shape, dtype, input.scalars()))
        }
        _ => Cow::Borrowed(input),
    };
    inputs.iter().map(convert).collect()
}
