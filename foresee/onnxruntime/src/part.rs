//! One part of a session: its library, and ONNX Runtime for the sizes that that was not built for.

use crate::Outcome;
use crate::cache::Taken;
use crate::elements::{is_narrow, port_type, store, widened};
use crate::files::WEIGHTS;
use crate::graph::Graph;
use crate::ort::{Borrowed, Owned, Session, bytes_mut};
use foresee_codegen::{PortInfo, Ports};
use foresee_measure::{Library, Scratch, random_tensor};
use foresee_program::{Scalar, Tensor, View};
use ort_sys::OrtValue;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use std::fs::File;
use std::io::Seek;
use std::path::Path;
use std::time::{Duration, Instant};

/// In a race, each side has so many turns of about this long.
const TURNS: usize = 5;
const TURN: Duration = Duration::from_millis(40);
/// What it costs to wake one pool's threads after the other's have run.
const HANDOVER_SECONDS: f64 = 3e-5;

/// Gives the tensor for an output, by its position and its shape.
pub type Outputs<'a> = &'a mut dyn FnMut(usize, &[i64]) -> Outcome<*mut OrtValue>;

pub struct Part {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// ONNX's type of each input, and then of each output.
    codes: Vec<i32>,
    ports: Ports,
    library: Library,
    /// Its ONNX file and the weights, by name. They are held open, since the cache may change while a session lives.
    files: Vec<(String, File)>,
    threads: usize,
    /// Opened when it is first needed, since it holds the weights a second time.
    stand_in: Option<(Session, Scratch)>,
}

impl Part {
    pub fn load(folder: &Path, taken: &Taken, graph: &Graph<'_>, threads: usize) -> Outcome<Self> {
        let Taken { name, ports, .. } = taken;
        let [inputs, outputs] =
            [&ports.inputs, &ports.outputs].map(|it| Vec::from_iter(it.iter().map(|port| port.name.clone())));
        let code = |name| graph.values.get(name).map(|it| it.code).ok_or("a port is not in the graph");
        let open = |name: String| File::open(folder.join(&name)).map(|file| (name, file));
        Ok(Self {
            codes: inputs.iter().chain(&outputs).map(code).collect::<Result<_, _>>()?,
            inputs,
            outputs,
            ports: ports.clone(),
            library: Library::load(folder, name, ports, threads as i32)?,
            files: [format!("{name}.onnx"), WEIGHTS.into()].into_iter().map(open).collect::<std::io::Result<_>>()?,
            threads,
            stand_in: None,
        })
    }

    /// Runs on ONNX Runtime's tensors, which are in the order of `inputs`.
    pub unsafe fn run(&mut self, values: &[*const OrtValue], outputs: Outputs<'_>) -> Outcome<()> {
        let given = values.iter().map(|&value| Borrowed::of(value)).collect::<Outcome<Vec<_>>>()?;
        let wide = Vec::from_iter(given.iter().map(|it| widened(it.code, &it.shape, it.bytes)));
        let views = given.iter().zip(&wide).map(|(it, wide)| {
            Some(View {
                shape: &it.shape,
                dtype: port_type(it.code)?,
                bytes: wide.as_ref().map_or(it.bytes, Tensor::bytes),
            })
        });
        let views: Vec<View<'_>> = views.collect::<Option<_>>().ok_or("an input has a type that no library takes")?;
        let Some(ports) = self.ports.fitted(&views) else { return self.run_stand_in(values, outputs) };
        let targets = ports.outputs.iter().enumerate().map(|(n, port)| bytes_mut(outputs(n, &port.shape)?));
        let mut targets = targets.collect::<Outcome<Vec<_>>>()?;
        let codes = &self.codes[self.inputs.len()..];
        if !codes.iter().any(|&code| is_narrow(code)) {
            return Ok(self.library.run_into(&views, &mut targets)?);
        }
        for ((result, &code), target) in self.library.run_on(&views)?.iter().zip(codes).zip(targets) {
            store(result, code, target);
        }
        Ok(())
    }

    unsafe fn ask_stand_in(&mut self, values: &[*const OrtValue]) -> Outcome<Vec<Owned>> {
        let (session, _) = match &mut self.stand_in {
            Some(opened) => opened,
            empty => {
                let scratch = Scratch::new()?;
                for (name, file) in &mut self.files {
                    file.rewind()?;
                    std::io::copy(file, &mut File::create(scratch.path().join(name))?)?;
                }
                empty.insert((Session::open(&scratch.path().join(&self.files[0].0), self.threads)?, scratch))
            }
        };
        session.run(&self.inputs, values, &self.outputs)
    }

    unsafe fn run_stand_in(&mut self, values: &[*const OrtValue], outputs: Outputs<'_>) -> Outcome<()> {
        for (position, value) in self.ask_stand_in(values)?.iter().enumerate() {
            let result = Borrowed::of(value.0)?;
            bytes_mut(outputs(position, &result.shape)?)?.copy_from_slice(result.bytes);
        }
        Ok(())
    }

    /// The library's time over ONNX Runtime's. With ranges, it is raced at a small size and at the typical one.
    pub fn race(&mut self) -> Outcome<Vec<f64>> {
        let sizes = match &self.ports.ranges {
            Some(it) => [it.along(0.02), it.typical()].into_iter().filter(|values| it.allows(values)).collect(),
            None => vec![Vec::new()],
        };
        sizes.iter().map(|values| self.race_at(&self.ports.at(values)?)).collect()
    }

    fn race_at(&mut self, ports: &Ports) -> Outcome<f64> {
        let mut rng = Pcg64Mcg::seed_from_u64(0);
        // A one serves as a token, a mask and a length alike.
        let mut made_up = |port: &PortInfo| match port.dtype.is_float() {
            true => random_tensor(&port.shape, port.dtype, 1.0, &mut rng),
            false => Tensor::collect(
                &port.shape,
                port.dtype,
                std::iter::repeat_n(Scalar::I64(1).cast(port.dtype), port.elements()),
            ),
        };
        let all = Vec::from_iter(ports.inputs.iter().chain(&ports.outputs));
        let mut memory = Vec::from_iter(all.iter().map(|port| vec![0_u64; port.bytes() / 8 + 1]));
        for ((port, words), &code) in ports.inputs.iter().zip(&mut memory).zip(&self.codes) {
            store(&made_up(port), code, bytemuck::cast_slice_mut(words));
        }
        let mut owned = Vec::new();
        for ((port, words), &code) in all.iter().zip(&mut memory).zip(&self.codes) {
            // SAFETY: `memory` is dropped after `owned`.
            owned.push(unsafe { Owned::over(words, code, &port.shape) }?);
        }
        let (inputs, outputs) = owned.split_at(ports.inputs.len());
        let inputs = Vec::from_iter(inputs.iter().map(|value| value.0.cast_const()));
        let mut ratios = Vec::new();
        for _ in 0..TURNS {
            // SAFETY: the values are those just made.
            let theirs = turn(|| unsafe { self.ask_stand_in(&inputs) }.map(drop))?;
            // SAFETY: as above.
            let ours = turn(|| unsafe { self.run(&inputs, &mut |n, _| Ok(outputs[n].0)) })?;
            ratios.push((ours.as_secs_f64() + HANDOVER_SECONDS) / theirs.as_secs_f64());
        }
        ratios.sort_by(f64::total_cmp);
        Ok(ratios[TURNS / 2])
    }
}

/// The least time of some runs, after one that warms the caches.
fn turn(mut run: impl FnMut() -> Outcome<()>) -> Outcome<Duration> {
    run()?;
    let started = Instant::now();
    let mut least = Duration::MAX;
    while least == Duration::MAX || started.elapsed() < TURN {
        let before = Instant::now();
        run()?;
        least = least.min(before.elapsed());
    }
    Ok(least)
}
