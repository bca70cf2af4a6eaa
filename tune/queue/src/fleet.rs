//! The workers of one kind, as one measurer.

use crate::cutoff::BuildWait;
use crate::error::RunError;
use crate::link::connect;
use crate::messages::{Answer, Job, decode, encode};
use crate::transport::{RunEvent, Transport};
use crate::watchdog::Watchdog;
use crate::{Cutoff, Endpoint, NetworkSchedules, NetworkTiming, WorkerKind};
use foresee_dataset::{FailureKind, Measurement, Toolchain};
use foresee_graph::{Network, Outline};
use foresee_measure::{Batch, MeasureError, Measurer, Spent, Started};
use foresee_program::Machine;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;

/// How long a wait goes without a look at its cutoff.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Sends batches to whichever worker of one kind is free. Each gets one result, however often its job is delivered.
///
/// It blocks, so do not use it inside an asynchronous runtime.
pub struct Fleet {
    endpoint: Endpoint,
    kind: WorkerKind,
    transport: Arc<Transport>,
    events: Receiver<RunEvent>,
    tickets: u64,
    /// The number of candidates in each batch that is out.
    sizes: HashMap<u64, usize>,
    answers: Vec<(u64, Answer)>,
    notices: Vec<String>,
    /// Why the run gave up. The answers that had come are still handed out, and every wait after that fails.
    failure: Option<RunError>,
    /// The workers' own times, and how long this side has waited for them.
    worked: Spent,
    waited: Duration,
    runtime: Runtime,
}

fn unusable(answer: Answer) -> RunError {
    match answer {
        Answer::Refused(cause) => RunError::Refused(cause),
        Answer::Lost(tries) => RunError::Lost { tries },
        _ => RunError::UnfitAnswer,
    }
}

impl Fleet {
    /// Fails if no worker of `kind` is connected.
    pub fn open(endpoint: &Endpoint, kind: &WorkerKind) -> Result<Self, MeasureError> {
        let (runtime, link) = connect(endpoint)?;
        let (sender, events) = channel();
        let transport = runtime.block_on(async {
            let transport = Transport::start(link, kind.id(), sender).await?;
            Watchdog::start(Arc::clone(&transport), endpoint.patience).await.map(|()| transport)
        });
        Ok(Self {
            transport: transport.map_err(|detail| endpoint.error(detail))?,
            endpoint: endpoint.clone(),
            kind: kind.clone(),
            events,
            tickets: 0,
            sizes: HashMap::new(),
            answers: Vec::new(),
            notices: Vec::new(),
            failure: None,
            worked: Spent::default(),
            waited: Duration::ZERO,
            runtime,
        })
    }

    /// What its workers are.
    pub fn kind(&self) -> &WorkerKind {
        &self.kind
    }

    fn send(&mut self, job: &Job) -> Result<u64, MeasureError> {
        let body = encode(job).map_err(|cause| self.endpoint.error(RunError::Unwritable(cause)))?;
        let _inside = self.runtime.enter();
        self.tickets += 1;
        self.transport.send(self.tickets, body.into());
        Ok(self.tickets)
    }

    fn send_batch(&mut self, &Batch { task, candidates, best, weight_bytes }: &Batch<'_>) -> Result<u64, MeasureError> {
        let job =
            Job::Measure { task: task.clone(), candidates: candidates.to_vec(), best: best.cloned(), weight_bytes };
        let ticket = self.send(&job)?;
        self.sizes.insert(ticket, candidates.len());
        Ok(ticket)
    }

    /// Takes in all that has come, after waiting at most `wait` for the first.
    fn listen(&mut self, wait: Duration) {
        let started = Instant::now();
        let first = self.events.recv_timeout(wait);
        self.waited += started.elapsed();
        for event in first.into_iter().chain(self.events.try_iter()) {
            match event {
                RunEvent::Answer(ticket, body) => match decode(&body) {
                    Ok(answer) => self.answers.push((ticket, answer)),
                    Err(cause) => self.failure = Some(RunError::DamagedAnswer(cause)),
                },
                RunEvent::Notice(notice) => self.notices.push(notice),
                RunEvent::Fatal(cause) => self.failure = Some(cause),
            }
        }
    }

    /// The answer to `ticket`, if it comes in a moment.
    fn poll(&mut self, ticket: u64) -> Result<Option<Answer>, MeasureError> {
        if let Some(position) = self.answers.iter().position(|answer| answer.0 == ticket) {
            return Ok(Some(self.answers.remove(position).1));
        }
        if let Some(cause) = &self.failure {
            return Err(self.endpoint.error(cause));
        }
        self.listen(POLL_INTERVAL);
        Ok(None)
    }

    fn measurements(&mut self, ticket: u64, answer: Answer) -> Result<Vec<Measurement>, RunError> {
        let size = self.sizes.remove(&ticket).unwrap_or(0);
        match answer {
            Answer::Measured(measurements, Spent { compiling, running }) if measurements.len() == size => {
                self.worked.compiling = self.worked.compiling.saturating_add(compiling);
                self.worked.running = self.worked.running.saturating_add(running);
                Ok(measurements)
            }
            Answer::Lost(tries) => {
                let lost = RunError::Lost { tries };
                self.notices.push(format!("{lost}; its {size} candidates are recorded as failed"));
                Ok(vec![Measurement::failed(FailureKind::Lost, lost.to_string()); size])
            }
            other => Err(unusable(other)),
        }
    }

    /// Has a worker build, check and time `network` with stand-in weights. `notify` is told of outages and lost jobs as
    /// they happen.
    pub fn time_network(
        &mut self,
        network: &Network,
        schedules: NetworkSchedules,
        cutoff: Cutoff<'_>,
        notify: &dyn Fn(String),
    ) -> Result<NetworkTiming, MeasureError> {
        let wait = BuildWait::new(cutoff, network);
        let ticket = self.send(&Job::TimeNetwork { outline: Outline::of(network)?, schedules })?;
        let answer = loop {
            if let Some(reason) = wait.reason_to_end(&self.transport.state()) {
                self.failure.get_or_insert(RunError::CutOff { reason });
            }
            let polled = self.poll(ticket);
            self.notices.drain(..).for_each(notify);
            if let Some(answer) = polled? {
                break answer;
            }
        };
        match answer {
            Answer::Timed(it) if [it.schedules.len(), it.kernels.len()] == [network.tasks.len(); 2] => Ok(it),
            other => Err(self.endpoint.error(unusable(other))),
        }
    }
}

impl Measurer for Fleet {
    fn machine(&self) -> &Machine {
        &self.kind.machine
    }

    fn toolchain(&self) -> &Toolchain {
        &self.kind.toolchain
    }

    fn measure(&mut self, batch: &Batch<'_>) -> Result<Vec<Measurement>, MeasureError> {
        let ticket = self.send_batch(batch)?;
        loop {
            if let Some(answer) = self.poll(ticket)? {
                return self.measurements(ticket, answer).map_err(|cause| self.endpoint.error(cause));
            }
        }
    }

    fn workers(&self) -> usize {
        self.transport.state().workers
    }

    fn start(&mut self, batch: &Batch<'_>) -> Result<Started, MeasureError> {
        self.send_batch(batch).map(Started::Ticket)
    }

    fn ended(&mut self, wait: Duration) -> Result<Vec<(u64, Vec<Measurement>)>, MeasureError> {
        match &self.failure {
            None => self.listen(if self.answers.is_empty() { wait } else { Duration::ZERO }),
            Some(cause) if self.answers.is_empty() => return Err(self.endpoint.error(cause)),
            Some(_) => {}
        }
        let mut ended = Vec::new();
        for (ticket, answer) in std::mem::take(&mut self.answers) {
            match self.measurements(ticket, answer) {
                Ok(measurements) => ended.push((ticket, measurements)),
                // The others are records worth keeping, so the next call fails.
                Err(cause) => self.failure = Some(cause),
            }
        }
        Ok(ended)
    }

    fn take_losses(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// The wait, shared as the workers' time was.
    fn spent(&self) -> Spent {
        let Spent { compiling, running } = self.worked;
        let share = compiling.as_secs_f64() / (compiling.as_secs_f64() + running.as_secs_f64()).max(1e-9);
        let compiling = self.waited.mul_f64(share);
        Spent { compiling, running: self.waited.saturating_sub(compiling) }
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.runtime.block_on(self.transport.link.streams.forget(&self.transport.kind, &self.transport.run));
    }
}
