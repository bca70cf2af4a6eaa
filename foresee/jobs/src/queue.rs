//! Choosing among the workers of a queue.

use crate::{Error, Target};
use foresee_queue::{Endpoint, Fleet, WorkerInfo, WorkerKind, version, workers};

/// Workers to measure on, in place of this machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Queue {
    /// Their server.
    pub endpoint: Endpoint,
    /// Which of several kinds: its id, its machine's key, or part of its description.
    pub machine: Option<String>,
}

/// The distinct kinds among `workers`, each with its count.
fn kinds_of(workers: &[WorkerInfo]) -> Vec<(&WorkerKind, usize)> {
    let mut kinds: Vec<(&WorkerKind, usize)> = Vec::new();
    for kind in workers.iter().filter_map(|worker| worker.kind.as_ref()) {
        match kinds.iter_mut().find(|known| known.0 == kind) {
            Some(known) => known.1 += 1,
            None => kinds.push((kind, 1)),
        }
    }
    kinds
}

fn listed(workers: &[WorkerInfo]) -> String {
    let line = |(kind, count): (&WorkerKind, usize)| format!("\n  {}  {count} of {kind}", kind.id());
    let others = workers.iter().filter(|worker| worker.kind.is_none());
    let others =
        others.take(8).map(|it| format!("\n  {} is version {}, and this is {}", it.name, it.version, version()));
    kinds_of(workers).into_iter().map(line).chain(others).collect()
}

impl Queue {
    /// The server at `url`, with the credentials that the URL or [the environment](Endpoint::with_environment) has.
    pub fn new(url: &str) -> Result<Self, Error> {
        Ok(Self { endpoint: Endpoint::new(url)?.with_environment(), machine: None })
    }

    /// Every worker that is connected. It is an error if none is of this version.
    pub fn workers(&self) -> Result<Vec<WorkerInfo>, Error> {
        let workers = workers(&self.endpoint)?;
        let fault = match workers.iter().any(|worker| worker.kind.is_some()) {
            true => return Ok(workers),
            false if workers.is_empty() => "no worker is connected; start one with `foresee worker --queue URL`".into(),
            false => format!("version mismatch; run the same Foresee here and on the workers:{}", listed(&workers)),
        };
        Err(self.endpoint.error(fault).into())
    }

    /// Unless a machine is named, a `target` without an API means CPUs.
    fn admits(&self, target: Target, kind: &WorkerKind) -> bool {
        let WorkerKind { machine, .. } = kind;
        let is_named = |name: &String| {
            [kind.id(), machine.key().0].contains(name)
                || kind.to_string().to_lowercase().contains(&name.to_lowercase())
        };
        let api = machine.gpu.as_ref().map(|gpu| gpu.api);
        self.machine.as_ref().is_none_or(is_named)
            && (api == target.api || (target.api.is_none() && self.machine.is_some()))
            && target.threads.is_none_or(|threads| api.is_some() || threads == machine.threads)
            && target.isa.is_none_or(|isa| isa == machine.isa)
    }

    fn matching(&self, target: Target) -> Result<Vec<WorkerInfo>, Error> {
        if target.gpus != 0 {
            return Err(Error::Request("with a queue, GPUs are chosen by `foresee worker --gpu`".into()));
        }
        let admitted = |worker: &WorkerInfo| worker.kind.as_ref().is_some_and(|kind| self.admits(target, kind));
        let (matching, others): (Vec<_>, Vec<_>) = self.workers()?.into_iter().partition(admitted);
        if matching.is_empty() {
            let fault = "no worker matches --machine, --target, --threads and --isa; these are connected:";
            return Err(self.endpoint.error(format!("{fault}{}", listed(&others))).into());
        }
        Ok(matching)
    }

    /// The kinds of worker that fit `target` and [`machine`](Self::machine), of which there is at least one.
    pub fn kinds(&self, target: Target) -> Result<Vec<WorkerKind>, Error> {
        Ok(kinds_of(&self.matching(target)?).into_iter().map(|(kind, _)| kind.clone()).collect())
    }

    pub(crate) fn fleet(&self, target: Target) -> Result<Fleet, Error> {
        let matching = self.matching(target)?;
        let [(kind, _)] = kinds_of(&matching)[..] else {
            let fault =
                "workers of several kinds are connected; pick one with --machine, by its id or part of its name:";
            return Err(self.endpoint.error(format!("{fault}{}", listed(&matching))).into());
        };
        Ok(Fleet::open(&self.endpoint, kind)?)
    }
}
