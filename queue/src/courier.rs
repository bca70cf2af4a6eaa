//! The tasks that send a run's jobs, fetch its answers and count its workers, through any outage that ends in time.

use crate::Kind;
use crate::link::{Link, PAUSE, TICKET, job_subject, pull};
use crate::presence::call_roll;
use async_nats::jetstream::consumer::PullConsumer;
use futures_util::StreamExt;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const ROLL_INTERVAL: Duration = Duration::from_secs(4);

pub(crate) enum News {
    /// The first answer to the job of this number.
    Answer(u64, Vec<u8>),
    Notice(String),
    /// The run cannot go on.
    Fatal(String),
}

pub(crate) struct Courier {
    pub link: Link,
    pub kind: String,
    pub run: String,
    pub workers: AtomicUsize,
    patience: Duration,
    news: Sender<News>,
    /// The jobs that have no answer yet.
    unanswered: Mutex<BTreeMap<u64, Arc<[u8]>>>,
    /// How often the server has forgotten this run.
    losses: AtomicU32,
}

impl Courier {
    pub async fn start(link: Link, kind: &Kind, patience: Duration, news: Sender<News>) -> Result<Arc<Self>, String> {
        let run = link.client.new_inbox().chars().filter(char::is_ascii_alphanumeric).collect();
        let (kind, workers, unanswered, losses) = (kind.id(), AtomicUsize::new(0), Mutex::default(), AtomicU32::new(0));
        let courier = Arc::new(Self { link, kind, run, workers, patience, news, unanswered, losses });
        courier.count_workers().await?;
        let (answers, _) = courier.link.answers(&courier.run).await?;
        tokio::spawn(Arc::clone(&courier).fetch_answers(answers));
        tokio::spawn(Arc::clone(&courier).watch_workers());
        Ok(courier)
    }

    fn unanswered(&self) -> MutexGuard<'_, BTreeMap<u64, Arc<[u8]>>> {
        self.unanswered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn tell(&self, news: News) {
        // Nobody listens once the run has ended.
        let _ = self.news.send(news);
    }

    /// Tries until `attempt` works. If it never does, the run is told to give up.
    async fn persist<T, F: Future<Output = Result<T, String>>>(&self, attempt: impl Fn() -> F) -> Option<T> {
        let started = Instant::now();
        loop {
            match attempt().await {
                Ok(value) => return Some(value),
                Err(_) if started.elapsed() < self.patience => tokio::time::sleep(PAUSE).await,
                Err(cause) => {
                    let waited = self.patience;
                    self.tell(News::Fatal(format!("{cause}; gave up after {waited:?}, and the same command resumes")));
                    return None;
                }
            }
        }
    }

    /// Must be called inside the runtime.
    pub fn send(self: &Arc<Self>, ticket: u64, job: Arc<[u8]>) {
        self.unanswered().insert(ticket, Arc::clone(&job));
        tokio::spawn(Arc::clone(self).store(ticket, job));
    }

    async fn store(self: Arc<Self>, ticket: u64, job: Arc<[u8]>) {
        let identity = format!("{}-{ticket}-{}", self.run, self.losses.load(Ordering::Relaxed));
        let (subject, ticket) = (job_subject(&self.kind, &self.run), ticket.to_string());
        self.persist(|| self.link.store(&subject, &ticket, Some(&identity), &job)).await;
    }

    async fn fetch_answers(self: Arc<Self>, mut answers: PullConsumer) {
        loop {
            let (mut messages, mut idle) = (pull(&answers, 1024).await, true);
            while let Some(message) = messages.next().await {
                let ticket = message.headers.as_ref().and_then(|it| it.get(TICKET)?.as_str().parse().ok());
                // A job that was delivered twice is answered twice.
                if let Some(ticket) = ticket.filter(|ticket| self.unanswered().remove(ticket).is_some()) {
                    self.tell(News::Answer(ticket, message.payload.to_vec()));
                }
                let _ = message.ack().await;
                idle = false;
            }
            drop(messages);
            if !idle {
                continue;
            }
            tokio::time::sleep(PAUSE).await;
            let Some((consumer, forgotten)) = self.persist(|| self.link.answers(&self.run)).await else { return };
            answers = consumer;
            if forgotten {
                self.tell(News::Notice("the server has lost this run's jobs, so they are sent again".into()));
                self.losses.fetch_add(1, Ordering::Relaxed);
                for (&ticket, job) in self.unanswered().iter() {
                    tokio::spawn(Arc::clone(&self).store(ticket, Arc::clone(job)));
                }
            }
        }
    }

    async fn count_workers(&self) -> Result<(), String> {
        let present = call_roll(&self.link).await?;
        let count = present.iter().filter_map(|it| it.kind.as_ref()).filter(|kind| kind.id() == self.kind).count();
        if count == 0 {
            return Err(format!("no worker of kind {} is connected", self.kind));
        }
        self.workers.store(count, Ordering::Relaxed);
        Ok(())
    }

    async fn watch_workers(self: Arc<Self>) {
        loop {
            tokio::time::sleep(ROLL_INTERVAL).await;
            if let Err(cause) = self.count_workers().await {
                self.tell(News::Notice(format!("{cause}; waiting up to {:?}", self.patience)));
                if self.persist(|| self.count_workers()).await.is_none() {
                    return;
                }
                self.tell(News::Notice("workers are connected again".into()));
            }
        }
    }
}
