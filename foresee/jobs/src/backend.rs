//! Where a command measures: here, or on the workers of a queue.

use crate::{Error, Queue, Target};
use foresee_measure::{Compiler, LocalMeasurer, Measurer, Nvrtc};
use foresee_program::Api;
use foresee_queue::{Fleet, WorkerKind};

pub(crate) enum MeasureBackend {
    Here(Box<LocalMeasurer>),
    Fleet(Box<Fleet>),
}

impl MeasureBackend {
    pub fn open(target: Target, queue: Option<&Queue>, seed: u64) -> Result<Self, Error> {
        Ok(match queue {
            Some(queue) => Self::Fleet(Box::new(queue.fleet(target)?)),
            None => Self::Here(Box::new(target.measurer(seed)?)),
        })
    }

    pub fn measurer(&mut self) -> &mut dyn Measurer {
        match self {
            Self::Here(measurer) => &mut **measurer,
            Self::Fleet(fleet) => &mut **fleet,
        }
    }
}

/// What builds a library here for workers of `kind`.
pub(crate) fn compiler_for(kind: &WorkerKind) -> Result<Compiler, Error> {
    if kind.system != std::env::consts::OS {
        let theirs = &kind.system;
        let ours = std::env::consts::OS;
        return Err(Error::Request(format!("a library for the workers' system, {theirs}, cannot be built on {ours}")));
    }
    let cuda = kind.machine.gpu.as_ref().filter(|gpu| gpu.api == Api::Cuda);
    let nvrtc = cuda.map(|gpu| Nvrtc::find(gpu.capability)).transpose()?;
    let compiler = Compiler::for_architecture(&kind.architecture)?;
    Ok(match nvrtc {
        Some(nvrtc) => compiler.with_nvrtc(nvrtc.into()),
        None => compiler,
    })
}
