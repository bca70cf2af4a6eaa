//! Offering one device to a queue.

use crate::error::ServerError;
use crate::link::{Link, PAUSE, bounded, connect, pull, ticket_of};
use crate::messages::{Answer, Job, decode, encode};
use crate::presence::Activity;
use crate::streams::{LEASE, answer_subject};
use crate::{Endpoint, NetworkSchedules, NetworkTiming, Refusal, WorkerInfo, WorkerKind, limits, presence};
use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::{AckKind, Message};
use foresee_graph::Network;
use foresee_measure::{Batch, MeasureError, Measurer, Spent};
use futures_util::StreamExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use tokio::sync::watch;

/// A job that has been delivered so often is answered as lost, and not run again.
pub(crate) const MAX_TRIES: u32 = 3;
/// A measurer keeps something of every task that it has met, so a fresh one takes over after so many jobs.
const RENEWAL: usize = 1000;

/// A device that does jobs, one at a time.
pub trait JobRunner {
    /// What measures its batches.
    fn measurer(&mut self) -> &mut dyn Measurer;

    /// Builds, checks and times `network`.
    fn time_network(&mut self, network: &Network, schedules: NetworkSchedules) -> Result<NetworkTiming, Refusal>;

    /// The processor that its libraries are for.
    fn architecture(&self) -> &str {
        std::env::consts::ARCH
    }
}

/// What a worker has done.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Served {
    /// The jobs that it answered.
    pub jobs: usize,
    /// The candidates that it measured in them.
    pub candidates: usize,
}

fn kind_of(runner: &mut impl JobRunner) -> WorkerKind {
    let architecture = runner.architecture().into();
    let measurer = runner.measurer();
    let machine = measurer.machine().clone();
    let toolchain = measurer.toolchain().clone();
    WorkerKind { machine, toolchain, architecture, system: std::env::consts::OS.into() }
}

/// Does the jobs for the kind of runner that `open` makes, until `stop` is set and the job in hand is done. It outlasts
/// any outage of the server. If the runner breaks, its job goes back to the queue and this fails.
pub fn serve<R: JobRunner>(
    endpoint: &Endpoint,
    name: &str,
    open: impl Fn() -> Result<R, MeasureError>,
    stop: &AtomicBool,
    say: &dyn Fn(&str),
) -> Result<Served, MeasureError> {
    let (runtime, link) = connect(endpoint)?;
    let _inside = runtime.enter();
    let mut runner = open()?;
    let kind = kind_of(&mut runner);
    let mut served = Served::default();
    let jobs = runtime.block_on(link.streams.jobs(&kind.id())).map_err(|detail| endpoint.error(detail))?;
    let (info, current) = watch::channel(WorkerInfo {
        name: name.into(),
        version: presence::version(),
        kind: Some(kind.clone()),
        activity: Activity::default(),
    });
    runtime.block_on(bounded(answer_presence_requests(&link, current))).map_err(|detail| endpoint.error(detail))?;
    say(&format!("{name} waits for jobs on {endpoint} as kind {}: {kind}", kind.id()));

    let mut channel = JobChannel { link: &link, kind: kind.id(), jobs, info, patience: endpoint.patience, stop, say };
    while let Some(message) = runtime.block_on(channel.next_job()) {
        channel.info.send_modify(|info| info.activity.job = sender_of(&message));
        let message = Arc::new(message);
        let lease = runtime.spawn(keep_lease(Arc::clone(&message)));
        let tries = message.info().map_or(1, |info| info.delivered);
        let done = match tries > MAX_TRIES.into() {
            true => Ok(Ok(Answer::Lost(MAX_TRIES))),
            false => catch_unwind(AssertUnwindSafe(|| work(&mut runner, &message.payload))),
        };
        let panicked = done.is_err();
        let answer = match done.unwrap_or(Ok(Answer::Refused(Refusal::new("it met a bug; see the worker's log")))) {
            Ok(answer) => answer,
            Err(broken) => {
                lease.abort();
                runtime.block_on(acknowledge(&message, AckKind::Nak(None)));
                return Err(broken);
            }
        };
        match &answer {
            Answer::Measured(measurements, _) => served.candidates += measurements.len(),
            Answer::Refused(cause) => say(&format!("{name} refused a job: {cause}")),
            Answer::Lost(tries) => say(&format!("{name} gave up a job that {tries} workers took and did not finish")),
            Answer::Timed(_) => {}
        }
        runtime.block_on(channel.reply(&message, &answer));
        lease.abort();
        channel.info.send_modify(|info| info.activity.job = None);
        served.jobs += 1;
        if panicked || served.jobs.is_multiple_of(RENEWAL) {
            drop(runner);
            runner = open()?;
            if kind_of(&mut runner) != kind {
                return Err(endpoint.error("this machine or its compiler has changed; start the worker again"));
            }
        }
    }
    Ok(served)
}

/// An error is the runner's fault, and a refusal the job's.
fn work(runner: &mut impl JobRunner, job: &[u8]) -> Result<Answer, MeasureError> {
    let (task, candidates, best, weight_bytes) = match decode(job) {
        Ok(Job::Measure { task, candidates, best, weight_bytes }) => (task, candidates, best, weight_bytes),
        Ok(Job::TimeNetwork { outline, schedules }) => {
            let timed = outline.into_network().map_err(Refusal::new).and_then(|network| {
                for schedules in [&schedules.best].into_iter().chain(&schedules.earlier).chain(&schedules.initial) {
                    limits::check_network(&network, schedules).map_err(Refusal::new)?;
                }
                runner.time_network(&network, schedules)
            });
            return Ok(timed.map_or_else(Answer::Refused, Answer::Timed));
        }
        Err(cause) => return Ok(Answer::Refused(Refusal::new(format!("it is not a job: {cause}")))),
    };
    if let Err(cause) = limits::check_batch(&task, &candidates, best.as_ref()) {
        return Ok(Answer::Refused(Refusal::new(format!("task {}: {cause}", task.key()))));
    }
    let measurer = runner.measurer();
    let before = measurer.spent();
    match measurer.measure(&Batch { task: &task, candidates: &candidates, best: best.as_ref(), weight_bytes }) {
        Ok(measurements) => {
            let Spent { compiling, running } = measurer.spent();
            let spent = Spent { compiling: compiling - before.compiling, running: running - before.running };
            Ok(Answer::Measured(measurements, spent))
        }
        // A device that has died fails default kernels too, and then cannot even show its peak rate.
        Err(error @ (MeasureError::TooLarge { .. } | MeasureError::DefaultKernel { .. })) => {
            measurer.peak_flops().map(|_| Answer::Refused(Refusal::new(error)))
        }
        Err(error) => Err(error),
    }
}

async fn answer_presence_requests(link: &Link, info: watch::Receiver<WorkerInfo>) -> Result<(), ServerError> {
    let client = link.client.clone();
    let mut requests = client.subscribe(presence::SUBJECT).await.map_err(|_| ServerError::Silent)?;
    client.flush().await.map_err(|_| ServerError::Silent)?;
    tokio::spawn(async move {
        while let Some(request) = requests.next().await {
            let said = serde_json::to_vec(&*info.borrow());
            if let (Some(inbox), Ok(said)) = (request.reply, said) {
                let _ = client.publish(inbox, said.into()).await;
            }
        }
    });
    Ok(())
}

/// The run and the ticket of a job, if it can be answered.
fn sender_of(job: &Message) -> Option<(String, u64)> {
    let run = job.subject.rsplit('.').next().filter(|run| run.bytes().all(|byte| byte.is_ascii_alphanumeric()))?;
    Some((run.into(), ticket_of(job)?))
}

async fn keep_lease(message: Arc<Message>) {
    loop {
        tokio::time::sleep(LEASE / 5).await;
        let _ = message.ack_with(AckKind::Progress).await;
    }
}

/// If this is lost the job is delivered again, which costs time and nothing else.
async fn acknowledge(message: &Message, kind: AckKind) {
    let _ = tokio::time::timeout(Duration::from_secs(2), message.double_ack_with(kind)).await;
}

/// A worker's end of the queue, where it takes jobs and leaves answers.
struct JobChannel<'a> {
    link: &'a Link,
    kind: String,
    jobs: PullConsumer,
    /// What this worker answers a presence request with.
    info: watch::Sender<WorkerInfo>,
    /// How long it tries to store an answer.
    patience: Duration,
    stop: &'a AtomicBool,
    say: &'a dyn Fn(&str),
}

impl JobChannel<'_> {
    /// Tells the runs what the server refuses this worker, and the log when that begins and ends.
    fn note(&self, trouble: Option<ServerError>) {
        let was_troubled = self.info.borrow().activity.trouble.is_some();
        match &trouble {
            Some(cause) if !was_troubled => (self.say)(&format!("{cause}; trying again")),
            None if was_troubled => (self.say)("the server is back"),
            _ => {}
        }
        self.info.send_modify(|info| info.activity.trouble = trouble.map(|cause| cause.to_string()));
    }

    /// One at a time, so that no job waits behind a busy worker while another is free.
    async fn next_job(&mut self) -> Option<Message> {
        while !self.stop.load(Ordering::Relaxed) {
            let asked = tokio::time::Instant::now();
            let pulled = async { pull(&self.jobs, 1).await?.next().await.transpose() }.await;
            if let Ok(Some(message)) = pulled {
                self.note(None);
                return Some(message);
            }
            tokio::time::sleep_until(asked + PAUSE).await;
            // The server may have come back without its streams.
            let reopened = self.link.streams.jobs(&self.kind).await.map(|jobs| self.jobs = jobs);
            self.note(reopened.and(pulled).err());
        }
        None
    }

    /// A job leaves the queue once its answer is stored. An answer that the server keeps refusing is dropped, so that
    /// it does not hold this worker for ever: a run that still wants it sends the job again.
    async fn reply(&self, message: &Message, answer: &Answer) {
        let started = Instant::now();
        while let Err(cause) = self.store(message, answer).await {
            self.note(Some(cause));
            if self.stop.load(Ordering::Relaxed) {
                return;
            }
            if started.elapsed() >= self.patience {
                break;
            }
            tokio::time::sleep(PAUSE).await;
            // The server may have lost the stream. If it cannot be made, the next try says so.
            let _ = self.link.streams.jobs(&self.kind).await;
        }
        acknowledge(message, AckKind::Ack).await;
    }

    async fn store(&self, job: &Message, answer: &Answer) -> Result<(), ServerError> {
        let Some((run, ticket)) = sender_of(job) else { return Ok(()) };
        let subject = answer_subject(&run);
        let encoded = |answer: &Answer| encode(answer).map_err(|error| ServerError::Store(error.to_string()));
        let body = encoded(answer)?;
        let stored = match self.link.store(&subject, ticket, None, &body).await {
            Err(error @ ServerError::TooLarge { .. }) => {
                let refusal = Answer::Refused(Refusal::new(format!("cannot send the answer: {error}")));
                self.link.store(&subject, ticket, None, &encoded(&refusal)?).await
            }
            stored => stored,
        };
        stored.map(|_| self.note(None))
    }
}
