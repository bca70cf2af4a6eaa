//! `worker`, and `doctor` for a queue.

use crate::arguments::Worker;
use crate::output::{Outcome, say, table};
use foresee_jobs::{Error, Queue};
use foresee_queue::WorkerInfo;
use serde_json::json;
use std::sync::atomic::AtomicBool;

pub fn worker(Worker { server, name, machine }: &Worker, stop: &AtomicBool) -> Result<Outcome, Error> {
    let queue = server.queue()?.ok_or_else(|| Error::Request("a worker needs --queue".into()))?;
    let served = foresee_jobs::serve(&queue.endpoint, machine.into(), name.as_deref(), stop, &say)?;
    let (jobs, candidates) = served.iter().fold((0, 0), |sum, it| (sum.0 + it.jobs, sum.1 + it.candidates));
    let text = format!("measured {candidates} candidates in {jobs} jobs");
    Ok(Outcome { json: json!({"jobs": jobs, "candidates": candidates}), text })
}

pub fn doctor(queue: &Queue) -> Result<Outcome, Error> {
    let workers = queue.workers()?;
    let row = |WorkerInfo { name, version, kind, .. }: &WorkerInfo| match kind {
        Some(kind) => [name.clone(), kind.id(), kind.to_string()],
        None => [name.clone(), "-".into(), format!("cannot be used: it is version {version}")],
    };
    let entry = |WorkerInfo { name, version, kind, .. }: &WorkerInfo| {
        let id = kind.as_ref().map(|it| it.id());
        let machine = kind.as_ref().map(|it| &it.machine);
        let toolchain = kind.as_ref().map(|it| &it.toolchain);
        json!({"name": name, "version": version, "kind": id, "machine": machine, "toolchain": toolchain})
    };
    let json = json!({"server": queue.endpoint.to_string(), "workers": workers.iter().map(entry).collect::<Vec<_>>()});
    Ok(Outcome { json, text: table(["worker", "kind", "machine"], workers.iter().map(row)) })
}
