//! One connection to a server, and the streams that Foresee keeps there.

use crate::Endpoint;
use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::context::ConsumerInfoErrorKind;
use async_nats::jetstream::stream::{self, RetentionPolicy};
use async_nats::{Client, ConnectErrorKind, HeaderMap, jetstream};
use foresee_measure::MeasureError;
use futures_util::{Stream, StreamExt};
use std::time::Duration;
use tokio::runtime::Runtime;

/// A job goes to another worker when its own has been silent for so long.
pub(crate) const LEASE: Duration = Duration::from_secs(8);
/// The pause before something that failed is tried again.
pub(crate) const PAUSE: Duration = Duration::from_millis(300);
/// The header with a job's number, which its answer repeats.
pub(crate) const TICKET: &str = "Foresee-Ticket";
const TIMEOUT: Duration = Duration::from_secs(4);
/// How long one request for messages stays open.
const PULL: Duration = Duration::from_secs(2);
/// What a run that was killed leaves on the server goes after so long.
const ABANDONED: Duration = Duration::from_secs(3600);

const JOBS: &str = "FORESEE_JOBS";
const ANSWERS: &str = "FORESEE_ANSWERS";

pub(crate) fn job_subject(kind: &str, run: &str) -> String {
    format!("foresee.jobs.{kind}.{run}")
}

pub(crate) fn answer_subject(run: &str) -> String {
    format!("foresee.answers.{run}")
}

#[derive(Clone)]
pub(crate) struct Link {
    pub client: Client,
    context: jetstream::Context,
}

/// The runtime has one thread, which sleeps unless a message comes, so it does not disturb a timing.
pub(crate) fn connect(endpoint: &Endpoint) -> Result<(Runtime, Link), MeasureError> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.map_err(|error| endpoint.error(error))?;
    let options = (endpoint.options()?.name("foresee").connection_timeout(TIMEOUT).request_timeout(Some(TIMEOUT)))
        .ping_interval(LEASE)
        .reconnect_delay_callback(|tries| PAUSE * (tries.saturating_sub(1).min(5) as u32));
    let link = runtime.block_on(async {
        let connected = tokio::time::timeout(2 * TIMEOUT, options.connect(endpoint.address.clone())).await;
        let client =
            connected.map_err(|_| "no NATS server answers there".to_owned())?.map_err(|it| match it.kind() {
                ConnectErrorKind::AuthorizationViolation => "the server refused the credential, or needs one".into(),
                ConnectErrorKind::Authentication => "the credential is damaged".into(),
                ConnectErrorKind::Tls => format!("cannot set up TLS: {it}"),
                _ if it.to_string().to_lowercase().contains("certificate") => format!("cannot set up TLS: {it}"),
                _ => format!("cannot reach a NATS server there ({it}); start one with `nats-server -js`"),
            })?;
        let mut context = jetstream::new(client.clone());
        context.set_timeout(TIMEOUT);
        // The client's own type for this answer does not fit a server of version 2.9.
        let account = context.request::<_, _, serde_json::Value>("INFO", &()).await;
        if !account.is_ok_and(|account| account["error"].is_null()) {
            return Err("JetStream is off, or closed to this account; start the server with `nats-server -js`".into());
        }
        Ok::<_, String>(Link { client, context })
    });
    match link {
        Ok(link) => Ok((runtime, link)),
        Err(detail) => {
            // Looking a name up cannot be cancelled, and must not be waited for.
            runtime.shutdown_background();
            Err(endpoint.error(detail))
        }
    }
}

impl Link {
    /// A stream that exists already stays as it is, so an administrator may give it replicas or limits.
    async fn stream(&self, name: &str, subjects: String, max_age: Duration) -> Result<stream::Stream, String> {
        let (subjects, retention) = (vec![subjects], RetentionPolicy::WorkQueue);
        let config = stream::Config { name: name.into(), subjects, retention, max_age, ..Default::default() };
        self.context
            .get_or_create_stream(config)
            .await
            .map_err(|error| format!("cannot open the stream {name}: {error}"))
    }

    /// The consumer called `name` of `stream`, and whether it had to be made.
    async fn consumer(
        stream: stream::Stream,
        name: &str,
        filter_subject: String,
        inactive_threshold: Duration,
    ) -> Result<(PullConsumer, bool), String> {
        let failed = |error: &dyn std::fmt::Display| format!("cannot open the consumer {name}: {error}");
        let is_new = match stream.consumer_info(name).await {
            Err(error) if error.kind() == ConsumerInfoErrorKind::NotFound => true,
            info => info.map(|_| false).map_err(|error| failed(&error))?,
        };
        let config = pull::Config {
            durable_name: Some(name.into()),
            filter_subject,
            inactive_threshold,
            ack_policy: AckPolicy::Explicit,
            ack_wait: LEASE,
            max_waiting: 1 << 16,
            max_ack_pending: 1 << 16,
            ..Default::default()
        };
        Ok((stream.get_or_create_consumer(name, config).await.map_err(|error| failed(&error))?, is_new))
    }

    async fn streams(&self) -> Result<[stream::Stream; 2], String> {
        let jobs = self.stream(JOBS, job_subject("*", "*"), Duration::ZERO).await?;
        Ok([jobs, self.stream(ANSWERS, answer_subject("*"), ABANDONED).await?])
    }

    /// The jobs that all workers of one kind share.
    pub async fn jobs(&self, kind: &str) -> Result<PullConsumer, String> {
        let [jobs, _] = self.streams().await?;
        Ok(Self::consumer(jobs, kind, job_subject(kind, "*"), Duration::ZERO).await?.0)
    }

    /// The answers for one run, and whether the server knew nothing of that run.
    pub async fn answers(&self, run: &str) -> Result<(PullConsumer, bool), String> {
        let [_, answers] = self.streams().await?;
        Self::consumer(answers, run, answer_subject(run), ABANDONED).await
    }

    /// Returns once the server has stored the message. It drops a second one with the same `identity`.
    pub async fn store(&self, subject: &str, ticket: &str, identity: Option<&str>, body: &[u8]) -> Result<(), String> {
        let mut headers = HeaderMap::new();
        headers.insert(TICKET, ticket);
        identity.into_iter().for_each(|identity| headers.insert(async_nats::header::NATS_MESSAGE_ID, identity));
        let sent = self.context.publish_with_headers(subject.to_owned(), headers, body.to_vec().into()).await;
        let stored = async { sent?.await }.await;
        stored.map(drop).map_err(|error| format!("the server does not store messages: {error}"))
    }

    /// Fails if the server would not take a message of `bytes`.
    pub fn check_size(&self, bytes: usize) -> Result<(), String> {
        let limit = self.client.max_payload().saturating_sub(256);
        if bytes > limit { Err(format!("{bytes} bytes are past the server's max_payload of {limit}")) } else { Ok(()) }
    }

    /// Removes a run's waiting jobs and its answers. If that fails, workers and time remove them.
    pub async fn forget(&self, kind: &str, run: &str) {
        let forget = async {
            self.context.get_stream_no_info(JOBS).await.ok()?.purge().filter(job_subject(kind, run)).await.ok()?;
            self.context.delete_consumer_from_stream(run, ANSWERS).await.ok()
        };
        let _ = tokio::time::timeout(Duration::from_secs(1), forget).await;
    }
}

/// Up to `count` messages, as they come in the next seconds. It also ends if the server has lost the request.
pub(crate) async fn pull(consumer: &PullConsumer, count: usize) -> impl Stream<Item = jetstream::Message> + Unpin {
    let asked = tokio::time::timeout(TIMEOUT, consumer.batch().max_messages(count).expires(PULL).messages()).await;
    let messages = futures_util::stream::iter(asked.ok().and_then(Result::ok)).flatten();
    Box::pin(messages.filter_map(async |message| message.ok()).take_until(tokio::time::sleep(PULL * 2)))
}
