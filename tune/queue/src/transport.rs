//! Sends a run's jobs and fetches its answers. It tries for ever, and `watchdog` decides when that is of no use.

use crate::error::{RunError, ServerError};
use crate::link::{Link, PAUSE, pull, ticket_of};
use crate::streams::job_subject;
use async_nats::jetstream::consumer::PullConsumer;
use futures_util::StreamExt;
use std::collections::BTreeMap;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// The most answers that one request asks for.
const ANSWERS_AT_ONCE: usize = 1024;

/// What the transport and the watchdog tell their fleet.
pub(crate) enum RunEvent {
    /// The first answer to the job of this number.
    Answer(u64, Vec<u8>),
    Notice(String),
    /// The run cannot go on.
    Fatal(RunError),
}

/// A job that has no answer yet.
pub(crate) struct PendingJob {
    body: Arc<[u8]>,
    /// How often it has been sent again.
    pub resends: u32,
    pub storage: Storage,
    /// Whether a worker was seen with it since it was last sent.
    pub was_taken: bool,
    /// How often it was lost although a worker had taken it.
    pub wasted: u32,
}

/// What the server has made of a job.
pub(crate) enum Storage {
    Awaited,
    Refused(ServerError),
    /// Its sequence number in the stream.
    At(u64),
}

/// What is known of a run just now.
pub(crate) struct RunState {
    pub pending: BTreeMap<u64, PendingJob>,
    /// When the last answer came, or else the run began.
    pub last_answer: Instant,
    /// Why answers cannot be fetched.
    pub fetch_refusal: Option<ServerError>,
    /// The workers of the run's kind.
    pub workers: usize,
    /// When one of them was last known to work, for any run.
    pub last_work: Instant,
    /// What keeps the run from going on.
    pub trouble: Option<ServerError>,
}

pub(crate) struct Transport {
    pub link: Link,
    pub kind: String,
    pub run: String,
    events: Sender<RunEvent>,
    state: Mutex<RunState>,
}

impl Transport {
    pub async fn start(link: Link, kind: String, events: Sender<RunEvent>) -> Result<Arc<Self>, ServerError> {
        let run: String = link.client.new_inbox().chars().filter(char::is_ascii_alphanumeric).collect();
        let answers = link.streams.answers(&run).await?;
        let state = Mutex::new(RunState {
            pending: BTreeMap::new(),
            last_answer: Instant::now(),
            fetch_refusal: None,
            workers: 0,
            last_work: Instant::now(),
            trouble: None,
        });
        let transport = Arc::new(Self { link, kind, run, events, state });
        tokio::spawn(Arc::clone(&transport).fetch_answers(answers));
        Ok(transport)
    }

    pub fn state(&self) -> MutexGuard<'_, RunState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn tell(&self, event: RunEvent) {
        // Nobody listens once the run has ended.
        let _ = self.events.send(event);
    }

    /// The server drops a message whose identity it has seen, even if it has lost the first. So each resend has its
    /// own.
    pub fn identity(&self, ticket: u64, resends: u32) -> String {
        format!("{}-{ticket}-{resends}", self.run)
    }

    /// Must be called inside the runtime.
    pub fn send(self: &Arc<Self>, ticket: u64, body: Arc<[u8]>) {
        let job = PendingJob { body, resends: 0, storage: Storage::Awaited, was_taken: false, wasted: 0 };
        self.state().pending.insert(ticket, job);
        tokio::spawn(Arc::clone(self).store(ticket));
    }

    /// Sends a lost job again. `job` is the entry of `ticket` in the state.
    pub fn resend(self: &Arc<Self>, ticket: u64, job: &mut PendingJob) {
        job.resends += 1;
        job.storage = Storage::Awaited;
        job.wasted += u32::from(std::mem::take(&mut job.was_taken));
        tokio::spawn(Arc::clone(self).store(ticket));
    }

    async fn store(self: Arc<Self>, ticket: u64) {
        let subject = job_subject(&self.kind, &self.run);
        let message = || {
            let state = self.state();
            state.pending.get(&ticket).map(|job| (self.identity(ticket, job.resends), Arc::clone(&job.body)))
        };
        let note = |storage: Storage| {
            if let Some(job) = self.state().pending.get_mut(&ticket) {
                job.storage = storage;
            }
        };
        while let Some((identity, body)) = message() {
            match self.link.store(&subject, ticket, Some(&identity), &body).await {
                Ok(sequence) => return note(Storage::At(sequence)),
                Err(error @ ServerError::TooLarge { .. }) => {
                    return self.tell(RunEvent::Fatal(RunError::Unsendable(error)));
                }
                Err(error) => note(Storage::Refused(error)),
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn fetch_answers(self: Arc<Self>, mut answers: PullConsumer) {
        loop {
            let asked = tokio::time::Instant::now();
            let mut refusal = match self.fetch_some(&answers).await {
                Ok(0) => None,
                Ok(_) => continue,
                Err(cause) => Some(cause),
            };
            tokio::time::sleep_until(asked + PAUSE).await;
            // The server may have lost the consumer, or changed its limits.
            match self.link.streams.answers(&self.run).await {
                Ok(consumer) => answers = consumer,
                Err(cause) => refusal = Some(cause),
            }
            self.state().fetch_refusal = refusal;
        }
    }

    /// Passes on the answers of one request, and counts them.
    async fn fetch_some(&self, answers: &PullConsumer) -> Result<usize, ServerError> {
        let mut messages = pull(answers, ANSWERS_AT_ONCE).await?;
        let mut count = 0;
        while let Some(message) = messages.next().await.transpose()? {
            if let Some(ticket) = ticket_of(&message) {
                self.accept(ticket, &message.payload);
            }
            let _ = message.ack().await;
            count += 1;
        }
        Ok(count)
    }

    fn accept(&self, ticket: u64, answer: &[u8]) {
        let mut state = self.state();
        state.fetch_refusal = None;
        // A job that was delivered twice is answered twice.
        if state.pending.remove(&ticket).is_some() {
            state.last_answer = Instant::now();
            state.last_work = Instant::now();
            state.trouble = None;
            self.tell(RunEvent::Answer(ticket, answer.to_vec()));
        }
    }
}
