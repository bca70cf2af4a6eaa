//! Finding the workers. Each answers a request on one subject, so no list of them is kept that could go stale.

use crate::Endpoint;
use crate::error::ServerError;
use crate::link::{Link, connect};
use crate::messages::PROTOCOL;
use foresee_dataset::Toolchain;
use foresee_measure::MeasureError;
use foresee_program::{Machine, Schedule};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use std::pin::Pin;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

/// Every version uses this subject and the fields `name` and `version`, so that a mismatch can be told.
pub(crate) const SUBJECT: &str = "foresee.workers";
/// The list is complete when nobody has answered for so long.
const QUIET: Duration = Duration::from_millis(400);
const LONGEST: Duration = Duration::from_secs(3);

/// What a worker and a run must share.
pub fn version() -> String {
    let release = env!("CARGO_PKG_VERSION");
    let steps = Schedule::VERSION;
    let codegen = foresee_codegen::VERSION;
    format!("{release} (protocol {PROTOCOL}, schedules {steps}, code generator {codegen})")
}

/// The workers of one kind give timings that compare.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkerKind {
    /// The CPU and its threads, or the GPU.
    pub machine: Machine,
    /// What compiles kernels there.
    pub toolchain: Toolchain,
    /// The host's processor as Rust names it, such as `aarch64`.
    pub architecture: String,
    /// Its system as Rust names it, such as `linux`.
    pub system: String,
}

impl WorkerKind {
    /// A short hash of the kind and of this [`version`].
    pub fn id(&self) -> String {
        let text =
            format!("{}|{}|{}|{}|{}", self.machine.key(), self.toolchain, self.architecture, self.system, version());
        format!("{:08x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()) >> 32)
    }
}

impl std::fmt::Display for WorkerKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}; {}; {} {}", self.machine, self.toolchain.compiler, self.architecture, self.system)
    }
}

/// What a worker says of itself.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WorkerInfo {
    /// What it was called when it started.
    pub name: String,
    /// Its [`version`].
    pub version: String,
    /// What it offers, unless it is of another version.
    pub kind: Option<WorkerKind>,
    pub(crate) activity: Activity,
}

/// What a worker is doing just now.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Activity {
    /// The run and the ticket of the job in its hands.
    pub job: Option<(String, u64)>,
    /// What the server refuses it.
    pub trouble: Option<String>,
}

impl Activity {
    pub fn is_working(&self) -> bool {
        self.job.is_some() && self.trouble.is_none()
    }

    /// The ticket of the job in hand, if that belongs to `run`.
    pub fn ticket_in(&self, run: &str) -> Option<u64> {
        self.job.as_ref().filter(|(own, _)| own == run).map(|&(_, ticket)| ticket)
    }
}

impl WorkerInfo {
    fn read(bytes: &[u8]) -> Option<Self> {
        let said: serde_json::Value = serde_json::from_slice(bytes).ok()?;
        let [name, own] = ["name", "version"].map(|field| said[field].as_str().unwrap_or("unknown").to_owned());
        let sound = |kind: &WorkerKind| own == version() && (1..=Machine::MAX_THREADS).contains(&kind.machine.threads);
        let kind = WorkerKind::deserialize(&said["kind"]).ok().filter(sound);
        let activity = Activity::deserialize(&said["activity"]).unwrap_or_default();
        Some(Self { name, version: own, kind, activity })
    }
}

pub(crate) async fn list_workers(link: &Link) -> Result<Vec<WorkerInfo>, ServerError> {
    let client = &link.client;
    if client.connection_state() != async_nats::connection::State::Connected {
        return Err(ServerError::Silent);
    }
    let inbox = client.new_inbox();
    let ask = async {
        let replies = client.subscribe(inbox.clone()).await.ok()?;
        // This comes straight back, which tells silent workers from a silent server.
        client.publish(inbox.clone(), Default::default()).await.ok()?;
        client.publish_with_reply(SUBJECT, inbox, Default::default()).await.ok()?;
        let mut replies = replies.peekable();
        Pin::new(&mut replies).peek().await?;
        Some(replies)
    };
    let end = Instant::now() + LONGEST;
    let mut replies = timeout_at(end, ask).await.ok().flatten().ok_or(ServerError::Silent)?;
    let mut until = end;
    let mut present = Vec::new();
    // The server itself replies, with a status, if nobody listens.
    while let Some(reply) = timeout_at(until, replies.next()).await.ok().flatten().filter(|it| it.status.is_none()) {
        if let Some(worker) = WorkerInfo::read(&reply.payload) {
            present.push(worker);
            until = end.min(Instant::now() + QUIET);
        }
    }
    present.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(present)
}

/// The workers that are connected to `endpoint` now, busy or not.
pub fn workers(endpoint: &Endpoint) -> Result<Vec<WorkerInfo>, MeasureError> {
    let (runtime, link) = connect(endpoint)?;
    runtime.block_on(list_workers(&link)).map_err(|detail| endpoint.error(detail))
}
