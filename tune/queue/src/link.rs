//! One connection to a server, and the storing and fetching of messages through it.

use crate::Endpoint;
use crate::error::{ConnectError, ServerError};
use crate::streams::{LEASE, Streams};
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::{Client, HeaderMap, jetstream};
use foresee_measure::MeasureError;
use futures_util::{Stream, StreamExt};
use std::error::Error;
use std::time::Duration;
use tokio::runtime::Runtime;

/// The pause before something that failed is tried again.
pub(crate) const PAUSE: Duration = Duration::from_millis(300);
/// How long the server may take over a request.
const TIMEOUT: Duration = Duration::from_secs(4);
/// The header with a job's number, which its answer repeats.
const TICKET: &str = "Foresee-Ticket";
/// How long one request for messages stays open.
const PULL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Link {
    pub client: Client,
    pub streams: Streams,
    context: jetstream::Context,
}

/// Bounds an exchange with the server. The client's own limit starts only when a request has room in its queue, and
/// after a long outage none has.
pub(crate) async fn bounded<T>(exchange: impl Future<Output = Result<T, ServerError>>) -> Result<T, ServerError> {
    tokio::time::timeout(2 * TIMEOUT, exchange).await.unwrap_or(Err(ServerError::Silent))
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
        let client = connected.map_err(|_| ConnectError::Silent)??;
        let mut context = jetstream::new(client.clone());
        context.set_timeout(TIMEOUT);
        // The client's own type for this answer does not fit a server of version 2.9.
        let account = context.request::<_, _, serde_json::Value>("INFO", &()).await;
        let Some(account) = account.ok().filter(|account| account["error"].is_null()) else {
            return Err(ConnectError::NoJetStream);
        };
        Ok(Link { client, streams: Streams::new(context.clone(), &account), context })
    });
    match link {
        Ok(link) => Ok((runtime, link)),
        Err(error) => {
            // Looking a name up cannot be cancelled, and must not be waited for.
            runtime.shutdown_background();
            Err(endpoint.error(error))
        }
    }
}

impl Link {
    /// Gives the message's sequence number once the server has stored it. A second one with the same `identity` is
    /// dropped.
    pub async fn store(
        &self,
        subject: &str,
        ticket: u64,
        identity: Option<&str>,
        body: &[u8],
    ) -> Result<u64, ServerError> {
        let mut headers = HeaderMap::new();
        headers.insert(TICKET, ticket.to_string());
        identity.into_iter().for_each(|identity| headers.insert(async_nats::header::NATS_MESSAGE_ID, identity));
        let refusal = |error: PublishError| {
            let code = error.source().and_then(|it| it.downcast_ref()).map(jetstream::Error::error_code);
            let limit = if error.kind() == PublishErrorKind::MaxPayloadExceeded {
                format!("the server's max_payload of {}", self.client.max_payload())
            } else if code == Some(ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM) {
                "the stream's max_msg_size".into()
            } else {
                return ServerError::Store(error.to_string());
            };
            ServerError::TooLarge { bytes: body.len(), limit }
        };
        bounded(async {
            let sent = self.context.publish_with_headers(subject.to_owned(), headers, body.to_vec().into()).await;
            let receipt = sent.map_err(refusal)?.await.map_err(refusal)?;
            Ok(receipt.sequence)
        })
        .await
    }
}

/// The number of the job that `message` is, or answers.
pub(crate) fn ticket_of(message: &jetstream::Message) -> Option<u64> {
    message.headers.as_ref()?.get(TICKET)?.as_str().parse().ok()
}

/// Up to `count` messages, as they come in the next seconds. It also ends if the server has lost the request.
pub(crate) async fn pull(
    consumer: &PullConsumer,
    count: usize,
) -> Result<impl Stream<Item = Result<jetstream::Message, ServerError>> + Unpin, ServerError> {
    fn refused(error: impl std::fmt::Display) -> ServerError {
        ServerError::Pull(error.to_string())
    }
    // The server writes its own limits into a consumer's settings, where zero means none.
    let limits = &consumer.cached_info().config;
    let count = if limits.max_batch > 0 { count.min(limits.max_batch as usize) } else { count };
    let open_for = if limits.max_expires.is_zero() { PULL } else { PULL.min(limits.max_expires) };
    let asked = tokio::time::timeout(TIMEOUT, consumer.batch().max_messages(count).expires(open_for).messages()).await;
    let messages = asked.map_err(|_| ServerError::Silent)?.map_err(refused)?;
    Ok(Box::pin(messages.map(|message| message.map_err(refused)).take_until(tokio::time::sleep(PULL * 2))))
}
