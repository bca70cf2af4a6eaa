//! The workers of one kind, as one measurer.

use crate::courier::{Courier, News};
use crate::link::connect;
use crate::messages::{Answer, Job, decode, encode};
use crate::{Endpoint, Kind, NetworkTiming};
use foresee_graph::{Network, Outline};
use foresee_measure::{Batch, FailureKind, MeasureError, Measurement, Measurer, Spent, Started, Toolchain};
use foresee_program::{Machine, Schedule};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;

/// Sends batches to whichever worker of one kind is free. Each gets one result, however often its job is delivered.
///
/// It blocks, so do not use it inside an asynchronous runtime.
pub struct Fleet {
    endpoint: Endpoint,
    kind: Kind,
    courier: Arc<Courier>,
    news: Receiver<News>,
    tickets: u64,
    /// The number of candidates in each batch that is out.
    sizes: HashMap<u64, usize>,
    answers: Vec<(u64, Answer)>,
    notices: Vec<String>,
    /// The workers' own times, and how long this side has waited for them.
    worked: Spent,
    waited: Duration,
    runtime: Runtime,
}

fn lost(tries: u32) -> String {
    format!("{tries} workers in a row took this job, and each died or fell silent")
}

impl Fleet {
    /// Fails if no worker of `kind` is connected.
    pub fn open(endpoint: &Endpoint, kind: &Kind) -> Result<Self, MeasureError> {
        let ((runtime, link), (tell, news)) = (connect(endpoint)?, channel());
        let courier = runtime.block_on(Courier::start(link, kind, endpoint.patience, tell));
        Ok(Self {
            courier: courier.map_err(|detail| endpoint.error(detail))?,
            endpoint: endpoint.clone(),
            kind: kind.clone(),
            news,
            tickets: 0,
            sizes: HashMap::new(),
            answers: Vec::new(),
            notices: Vec::new(),
            worked: Spent::default(),
            waited: Duration::ZERO,
            runtime,
        })
    }

    /// What its workers are.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    fn send(&mut self, job: &Job) -> Result<u64, MeasureError> {
        let body = encode(job).and_then(|body| self.courier.link.check_size(body.len()).map(|()| body));
        let body = body.map_err(|cause| self.endpoint.error(format!("cannot send a job: {cause}")))?;
        let _inside = self.runtime.enter();
        self.tickets += 1;
        self.courier.send(self.tickets, body.into());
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
    fn listen(&mut self, wait: Duration) -> Result<(), MeasureError> {
        let started = Instant::now();
        let first = self.news.recv_timeout(wait);
        self.waited += started.elapsed();
        for news in first.into_iter().chain(self.news.try_iter()) {
            match news {
                News::Answer(ticket, body) => {
                    let unreadable = |cause| self.endpoint.error(format!("a worker's answer is damaged: {cause}"));
                    self.answers.push((ticket, decode(&body).map_err(unreadable)?));
                }
                News::Notice(notice) => self.notices.push(notice),
                News::Fatal(cause) => return Err(self.endpoint.error(cause)),
            }
        }
        Ok(())
    }

    fn wait_for(&mut self, ticket: u64) -> Result<Answer, MeasureError> {
        loop {
            if let Some(position) = self.answers.iter().position(|answer| answer.0 == ticket) {
                return Ok(self.answers.remove(position).1);
            }
            self.listen(Duration::from_secs(1))?;
        }
    }

    fn unusable(&self, answer: Answer) -> MeasureError {
        self.endpoint.error(match answer {
            Answer::Refused(cause) => format!("a worker refused a job: {cause}"),
            Answer::Lost(tries) => lost(tries),
            _ => "a worker's answer does not fit its job".into(),
        })
    }

    fn measurements(&mut self, ticket: u64, answer: Answer) -> Result<Vec<Measurement>, MeasureError> {
        let size = self.sizes.remove(&ticket).unwrap_or(0);
        match answer {
            Answer::Measured(measurements, Spent { compiling, running }) if measurements.len() == size => {
                self.worked.compiling = self.worked.compiling.saturating_add(compiling);
                self.worked.running = self.worked.running.saturating_add(running);
                Ok(measurements)
            }
            Answer::Lost(tries) => {
                self.notices.push(format!("{}; its {size} candidates are recorded as failed", lost(tries)));
                Ok(vec![Measurement::failed(FailureKind::Lost, lost(tries)); size])
            }
            other => Err(self.unusable(other)),
        }
    }

    /// Has a worker build, check and time `network` with stand-in weights, in turns with a library of the `earlier`
    /// schedules. Each list has one for each task.
    pub fn time_network(
        &mut self,
        network: &Network,
        schedules: Vec<Schedule>,
        earlier: Option<Vec<Schedule>>,
    ) -> Result<NetworkTiming, MeasureError> {
        let ticket = self.send(&Job::TimeNetwork { outline: Outline::of(network)?, schedules, earlier })?;
        match self.wait_for(ticket)? {
            Answer::Timed(it) if [it.schedules.len(), it.kernels.len()] == [network.tasks.len(); 2] => Ok(it),
            other => Err(self.unusable(other)),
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
        self.wait_for(ticket).and_then(|answer| self.measurements(ticket, answer))
    }

    fn workers(&self) -> usize {
        self.courier.workers.load(Ordering::Relaxed)
    }

    fn start(&mut self, batch: &Batch<'_>) -> Result<Started, MeasureError> {
        self.send_batch(batch).map(Started::Ticket)
    }

    fn ended(&mut self, wait: Duration) -> Result<Vec<(u64, Vec<Measurement>)>, MeasureError> {
        self.listen(if self.answers.is_empty() { wait } else { Duration::ZERO })?;
        let answers = std::mem::take(&mut self.answers).into_iter();
        answers.map(|(ticket, answer)| Ok((ticket, self.measurements(ticket, answer)?))).collect()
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
        self.runtime.block_on(self.courier.link.forget(&self.courier.kind, &self.courier.run));
    }
}
