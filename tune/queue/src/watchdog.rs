//! Watches a run: counts its workers, sends lost jobs again, and ends a run that has come to a stop.
//!
//! A job without an answer must be in a worker's hands, or on the server and due for delivery. Otherwise it or its
//! answer is lost, whether by a crash, by a stream's limits or by a purge. So the server is trusted to keep nothing.

use crate::error::{RunError, ServerError, Stall};
use crate::presence::{Activity, list_workers};
use crate::streams::LEASE;
use crate::transport::{RunEvent, Storage, Transport};
use crate::worker::MAX_TRIES;
use futures_util::future::try_join_all;
use std::sync::Arc;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(2);
/// A job leaves the server when its answer is stored, which then takes a moment to come.
const IN_TRANSIT: Duration = Duration::from_millis(600);
/// A job that kills each of its workers shows no sign of life until it is answered as lost.
const LONGEST_SILENCE: Duration = LEASE.saturating_mul(MAX_TRIES + 2);
/// If workers did a job so often in vain, its answer will never come.
const MAX_WASTED: u32 = 4;

pub(crate) struct Watchdog {
    transport: Arc<Transport>,
    patience: Duration,
    /// The jobs that were sent again, and how many of them the user was told of.
    resent: usize,
    reported: usize,
    /// Whether the last inspection found a worker busy with a job of this run.
    is_served: bool,
}

impl Watchdog {
    /// Fails if no worker of the transport's kind is connected.
    pub async fn start(transport: Arc<Transport>, patience: Duration) -> Result<(), ServerError> {
        let mut watchdog = Self { transport, patience, resent: 0, reported: 0, is_served: false };
        watchdog.survey_workers().await?;
        tokio::spawn(async move {
            let cause = watchdog.watch().await;
            watchdog.transport.tell(RunEvent::Fatal(RunError::Stalled(cause)));
        });
        Ok(())
    }

    /// Returns only when the run must give up, with the reason.
    async fn watch(&mut self) -> Stall {
        let patience = self.patience;
        let mut last_answer = self.transport.state().last_answer;
        let mut troubled_since = None;
        let mut waiting_since = Instant::now();
        loop {
            tokio::time::sleep(INTERVAL).await;
            self.is_served = false;
            let fault = self.inspect().await.err();

            let mut state = self.transport.state();
            if state.pending.values().any(|job| job.wasted >= MAX_WASTED) {
                return Stall::AnswersLost { times: MAX_WASTED };
            }
            // A full stream refuses jobs, for one, and still serves a run that is getting its answers.
            let was_answered = std::mem::replace(&mut last_answer, state.last_answer) != state.last_answer;
            state.trouble = fault.filter(|_| !was_answered && !self.is_served);
            match &state.trouble {
                Some(cause) => {
                    let since = troubled_since.get_or_insert_with(|| {
                        self.transport.tell(RunEvent::Notice(format!("{cause}; waiting up to {patience:?}")));
                        Instant::now()
                    });
                    if since.elapsed() >= patience {
                        return Stall::Trouble { cause: cause.clone(), patience };
                    }
                }
                None if troubled_since.take().is_some() => {
                    self.transport.tell(RunEvent::Notice("the run goes on".into()))
                }
                None => {}
            }

            // This catches what gives no error, such as a worker that is not permitted to ask for jobs.
            if state.pending.is_empty() {
                waiting_since = Instant::now();
            }
            let silence = waiting_since.max(state.last_work).elapsed();
            if silence >= patience.saturating_add(LONGEST_SILENCE) {
                return Stall::Silence(silence);
            }
        }
    }

    /// Mends what it can, and fails with what it cannot.
    async fn inspect(&mut self) -> Result<(), ServerError> {
        let mut workers = self.survey_workers().await?;
        let mut missing = self.missing_from_server().await?;
        self.retain_unaccounted(&mut missing, &workers);
        if !missing.is_empty() {
            // A worker may have taken or finished one since it was asked.
            workers = self.survey_workers().await?;
            tokio::time::sleep(IN_TRANSIT).await;
            self.retain_unaccounted(&mut missing, &workers);
            self.resend(&missing);
        }

        let state = self.transport.state();
        let store_refusal = state.pending.values().find_map(|job| match &job.storage {
            Storage::Refused(cause) => Some(cause.clone()),
            _ => None,
        });
        let complaint = workers.iter().find_map(|worker| worker.trouble.as_ref());
        let complaint = complaint.filter(|_| !workers.iter().any(Activity::is_working));
        let complaint = complaint.map(|cause| ServerError::AtWorker(cause.clone()));
        state.fetch_refusal.clone().or(store_refusal).or(complaint).map_or(Ok(()), Err)
    }

    /// What the workers of the run's kind are doing. It is an error if there is none.
    async fn survey_workers(&mut self) -> Result<Vec<Activity>, ServerError> {
        let Transport { link, kind, run, .. } = &*self.transport;
        let mut present = list_workers(link).await?;
        present.retain(|worker| worker.kind.as_ref().is_some_and(|it| it.id() == *kind));
        if present.is_empty() {
            return Err(ServerError::NoWorker { kind: kind.clone() });
        }
        let workers: Vec<Activity> = present.into_iter().map(|worker| worker.activity).collect();
        let mut state = self.transport.state();
        state.workers = workers.len();
        for worker in &workers {
            let ticket = worker.ticket_in(run);
            if let Some(job) = ticket.and_then(|ticket| state.pending.get_mut(&ticket)) {
                job.was_taken = true;
            }
            if worker.is_working() {
                state.last_work = Instant::now();
                self.is_served |= ticket.is_some();
            }
        }
        Ok(workers)
    }

    /// The jobs that the server once stored, and will not deliver.
    async fn missing_from_server(&self) -> Result<Vec<u64>, ServerError> {
        let transport = &self.transport;
        let stored: Vec<(u64, u64, String)> = (transport.state().pending.iter())
            .filter_map(|(&ticket, job)| match job.storage {
                Storage::At(sequence) => Some((ticket, sequence, transport.identity(ticket, job.resends))),
                _ => None,
            })
            .collect();
        let streams = &transport.link.streams;
        let jobs = streams.jobs(&transport.kind).await?;
        let mut lookups = Vec::new();
        for (_, sequence, identity) in &stored {
            lookups.push(streams.will_deliver(jobs.cached_info(), *sequence, identity));
        }
        let due = try_join_all(lookups).await?;
        Ok(stored.iter().zip(due).filter(|(_, is_due)| !is_due).map(|((ticket, ..), _)| *ticket).collect())
    }

    /// Keeps the `tickets` that are neither answered nor in the hands of `workers`.
    fn retain_unaccounted(&self, tickets: &mut Vec<u64>, workers: &[Activity]) {
        let state = self.transport.state();
        let is_in_hand = |ticket: u64| workers.iter().any(|it| it.ticket_in(&self.transport.run) == Some(ticket));
        tickets.retain(|&ticket| state.pending.contains_key(&ticket) && !is_in_hand(ticket));
    }

    fn resend(&mut self, tickets: &[u64]) {
        for ticket in tickets {
            if let Some(job) = self.transport.state().pending.get_mut(ticket) {
                self.transport.resend(*ticket, job);
                self.resent += 1;
            }
        }
        // A short `max_age` loses jobs all the time, so notices grow rarer.
        if self.resent > 2 * self.reported {
            self.reported = self.resent;
            let notice =
                format!("the server has lost jobs or their answers, {} so far; they are sent again", self.resent);
            self.transport.tell(RunEvent::Notice(notice));
        }
    }
}
