//! The streams and consumers that Foresee keeps on a server, made within whatever limits it has.

use crate::error::ServerError;
use crate::link::bounded;
use async_nats::jetstream::consumer::{self, AckPolicy, PullConsumer, pull};
use async_nats::jetstream::context::{ConsumerInfoErrorKind, CreateStreamError, CreateStreamErrorKind};
use async_nats::jetstream::stream::{
    self, ConsumerErrorKind, RawMessageErrorKind, RetentionPolicy, StorageType, Stream,
};
use async_nats::jetstream::{Context, ErrorCode};
use futures_util::FutureExt;
use std::time::Duration;

/// A job goes to another worker when its own has been silent for so long.
pub(crate) const LEASE: Duration = Duration::from_secs(8);
/// The answers of a run that was killed go after so long.
const ABANDONED: Duration = Duration::from_secs(3600);
/// Its consumer goes sooner, since an account may allow few. A run that was only cut off makes it again.
const UNUSED: Duration = Duration::from_secs(30);
/// The most `max_bytes` that a stream asks for where one is required: thousands of jobs. The server reserves all of it,
/// and three times a power of two leaves room for the second stream under a limit that is a power of two.
const MOST_BYTES: i64 = 24 << 20;
const LEAST_BYTES: i64 = 16 << 10;
/// More workers than any fleet has.
const MANY: i64 = 1 << 16;

const JOBS: &str = "FORESEE_JOBS";
const ANSWERS: &str = "FORESEE_ANSWERS";

pub(crate) fn job_subject(kind: &str, run: &str) -> String {
    format!("foresee.jobs.{kind}.{run}")
}

pub(crate) fn answer_subject(run: &str) -> String {
    format!("foresee.answers.{run}")
}

#[derive(Clone)]
pub(crate) struct Streams {
    context: Context,
    /// The `max_bytes` to try first.
    most_bytes: i64,
}

/// Whether the server might take a stream of another size, or on other storage.
fn may_fit_otherwise(error: &CreateStreamError) -> bool {
    let CreateStreamErrorKind::JetStream(error) = error.kind() else { return false };
    let codes = [
        ErrorCode::STREAM_MAX_BYTES_REQUIRED,
        ErrorCode::STREAM_MAX_STREAM_BYTES_EXCEEDED,
        ErrorCode::STORAGE_RESOURCES_EXCEEDED,
        ErrorCode::MEMORY_RESOURCES_EXCEEDED,
        ErrorCode::ACCOUNT_RESOURCES_EXCEEDED,
        ErrorCode::INSUFFICIENT_RESOURCES,
        // Another process has just made it, and the next try finds it.
        ErrorCode::STREAM_NAME_EXIST,
    ];
    codes.contains(&error.error_code())
}

impl Streams {
    /// `account` is the server's description of this account.
    pub fn new(context: Context, account: &serde_json::Value) -> Self {
        let quotas = ["max_storage", "max_memory"].map(|quota| account["limits"][quota].as_i64());
        // The two streams leave half of a quota to the account's other uses.
        let share = quotas.into_iter().flatten().find(|&bytes| bytes > 0).map_or(MOST_BYTES, |bytes| bytes / 4);
        Self { context, most_bytes: share.clamp(LEAST_BYTES, MOST_BYTES) }
    }

    /// A stream that exists already stays as it is, so an administrator may give it replicas or limits.
    async fn stream(&self, name: &'static str, subject: String, max_age: Duration) -> Result<Stream, ServerError> {
        let plain = stream::Config {
            name: name.into(),
            subjects: vec![subject],
            retention: RetentionPolicy::WorkQueue,
            max_age,
            ..Default::default()
        };
        // A server does not tell a client all of its limits, so they are found by asking for less. Zero means no bound.
        let halves = (0..).map(|halvings| self.most_bytes >> halvings).take_while(|&bytes| bytes >= LEAST_BYTES);
        let sizes: Vec<i64> = std::iter::once(0).chain(halves).collect();
        let mut refusal = String::new();
        for storage in [StorageType::File, StorageType::Memory] {
            for &max_bytes in &sizes {
                let config = stream::Config { storage, max_bytes, ..plain.clone() };
                match bounded(self.context.get_or_create_stream(config).map(Ok)).await? {
                    Ok(stream) => return Ok(stream),
                    Err(error) if !may_fit_otherwise(&error) => {
                        return Err(ServerError::Stream { name, cause: error.to_string() });
                    }
                    Err(error) if storage == StorageType::File => refusal = error.to_string(),
                    Err(_) => {}
                }
            }
        }
        Err(ServerError::NoRoom { name, cause: refusal })
    }

    async fn both(&self) -> Result<[Stream; 2], ServerError> {
        let jobs = self.stream(JOBS, job_subject("*", "*"), Duration::ZERO).await?;
        Ok([jobs, self.stream(ANSWERS, answer_subject("*"), ABANDONED).await?])
    }

    /// The jobs that all workers of one kind share.
    pub async fn jobs(&self, kind: &str) -> Result<PullConsumer, ServerError> {
        let [jobs, _] = self.both().await?;
        bounded(open_consumer(&jobs, kind, job_subject(kind, "*"), Duration::ZERO)).await
    }

    /// The answers for one run.
    pub async fn answers(&self, run: &str) -> Result<PullConsumer, ServerError> {
        let [_, answers] = self.both().await?;
        bounded(open_consumer(&answers, run, answer_subject(run), UNUSED)).await
    }

    /// Whether the message at `sequence` is the job called `identity`, and the consumer `jobs` is not done with it.
    pub async fn will_deliver(
        &self,
        jobs: &consumer::Info,
        sequence: u64,
        identity: &str,
    ) -> Result<bool, ServerError> {
        let is_ahead = sequence > jobs.delivered.stream_sequence;
        let may_be_leased = jobs.num_ack_pending > 0 && sequence > jobs.ack_floor.stream_sequence;
        if !is_ahead && !may_be_leased {
            return Ok(false);
        }
        let failed = |error: &dyn std::fmt::Display| ServerError::Lookup(error.to_string());
        let stream = self.context.get_stream_no_info(JOBS).await.map_err(|error| failed(&error))?;
        match bounded(stream.get_raw_message(sequence).map(Ok)).await? {
            // A server that has lost the end of a stream gives the same numbers to other messages.
            Ok(job) => {
                Ok(job.headers.get(async_nats::header::NATS_MESSAGE_ID).is_some_and(|it| it.as_str() == identity))
            }
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(false),
            Err(error) => Err(failed(&error)),
        }
    }

    /// Removes a run's waiting jobs and its answers. If that fails, workers and time remove them.
    pub async fn forget(&self, kind: &str, run: &str) {
        let purge = async |stream: &str, subject: String| {
            self.context.get_stream_no_info(stream).await.ok()?.purge().filter(subject).await.ok()
        };
        let forget = async {
            purge(JOBS, job_subject(kind, run)).await;
            self.context.delete_consumer_from_stream(run, ANSWERS).await.ok();
            purge(ANSWERS, answer_subject(run)).await;
        };
        let _ = tokio::time::timeout(Duration::from_secs(1), forget).await;
    }
}

/// The consumer called `name`, which is made if the server lacks it or has it out of step with `stream`.
async fn open_consumer(
    stream: &Stream,
    name: &str,
    filter_subject: String,
    inactive_threshold: Duration,
) -> Result<PullConsumer, ServerError> {
    let failed = |error: &dyn std::fmt::Display| ServerError::Consumer { name: name.into(), cause: error.to_string() };
    let position = match stream.consumer_info(name).await {
        Err(error) if error.kind() == ConsumerInfoErrorKind::NotFound => 0,
        info => info.map_err(|error| failed(&error))?.delivered.stream_sequence,
    };
    // A crash can lose the end of a stream and keep its consumer, which would then skip as many new messages. The
    // second look tells that from messages that came between the other two.
    if position > stream.cached_info().state.last_sequence
        && position > stream.get_info().await.map_err(|error| failed(&error))?.state.last_sequence
    {
        stream.delete_consumer(name).await.map_err(|error| failed(&error))?;
    }
    let config = pull::Config {
        durable_name: Some(name.into()),
        filter_subject,
        inactive_threshold,
        ack_policy: AckPolicy::Explicit,
        ack_wait: LEASE,
        max_waiting: MANY,
        max_ack_pending: MANY,
        ..Default::default()
    };
    let is_excess = |kind: ConsumerErrorKind| match kind {
        ConsumerErrorKind::JetStream(error) => error.error_code() == ErrorCode::CONSUMER_MAX_PENDING_ACK_EXCESS,
        _ => false,
    };
    let opened = match stream.get_or_create_consumer(name, config.clone()).await {
        // For zero the server takes its own limit, or 1,000 if that is less.
        Err(error) if is_excess(error.kind()) => {
            stream.get_or_create_consumer(name, pull::Config { max_ack_pending: 0, ..config }).await
        }
        opened => opened,
    };
    opened.map_err(|error| failed(&error))
}
