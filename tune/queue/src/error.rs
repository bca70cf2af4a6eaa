//! What can go wrong between this process, its server and the workers. `Endpoint::error` adds the server's address.

use crate::messages::{MessageError, Refusal};
use async_nats::ConnectErrorKind;
use std::time::Duration;

/// Why there is no connection to begin with.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ConnectError {
    #[error("no NATS server answers there")]
    Silent,
    #[error("the server refused the credential, or needs one")]
    Unauthorized,
    #[error("the credential is damaged")]
    DamagedCredential,
    #[error("cannot set up TLS: {0}")]
    Tls(async_nats::ConnectError),
    #[error("cannot reach a NATS server there ({0}); start one with `nats-server -js`")]
    Unreachable(async_nats::ConnectError),
    #[error("JetStream is off, or closed to this account; start the server with `nats-server -js`")]
    NoJetStream,
}

impl From<async_nats::ConnectError> for ConnectError {
    fn from(error: async_nats::ConnectError) -> Self {
        match error.kind() {
            ConnectErrorKind::AuthorizationViolation => Self::Unauthorized,
            ConnectErrorKind::Authentication => Self::DamagedCredential,
            ConnectErrorKind::Tls => Self::Tls(error),
            // The client reports a certificate that fails the handshake as an error of input or output.
            _ if error.to_string().to_lowercase().contains("certificate") => Self::Tls(error),
            _ => Self::Unreachable(error),
        }
    }
}

/// A server's own words are kept as text, since the client has an error type for each request.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum ServerError {
    #[error("the server is not answering")]
    Silent,
    #[error("no worker of kind {kind} is connected")]
    NoWorker { kind: String },
    #[error("cannot open the stream {name}: {cause}")]
    Stream { name: &'static str, cause: String },
    #[error("the server has no room for the stream {name}: {cause}")]
    NoRoom { name: &'static str, cause: String },
    #[error("cannot open the consumer {name}: {cause}")]
    Consumer { name: String, cause: String },
    #[error("cannot look a job up on the server: {0}")]
    Lookup(String),
    #[error("the server does not hand out messages: {0}")]
    Pull(String),
    #[error("the server does not store messages: {0}")]
    Store(String),
    /// Trying again will not help.
    #[error("{bytes} bytes are past {limit}")]
    TooLarge { bytes: usize, limit: String },
    /// What the server refuses a worker, in the words of that worker.
    #[error("a worker says: {0}")]
    AtWorker(String),
}

/// Why a run on a fleet cannot go on.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RunError {
    #[error("cannot send a job: {0}")]
    Unwritable(MessageError),
    #[error("cannot send a job: {0}")]
    Unsendable(ServerError),
    #[error("a worker refused a job: {0}")]
    Refused(Refusal),
    #[error("{tries} workers in a row took this job, and each died or fell silent")]
    Lost { tries: u32 },
    #[error("a worker's answer is damaged: {0}")]
    DamagedAnswer(MessageError),
    #[error("a worker's answer does not fit its job")]
    UnfitAnswer,
    #[error("{0}, and the same command resumes")]
    Stalled(Stall),
    #[error("{reason}; the library was not built, but the search is saved and the same command resumes")]
    CutOff { reason: String },
}

/// What makes the watchdog give a run up.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Stall {
    #[error("workers took one job {times} times, and the server kept no answer; gave up")]
    AnswersLost { times: u32 },
    #[error("{cause}; gave up after {patience:?}")]
    Trouble { cause: ServerError, patience: Duration },
    #[error("the server delivers no job or no answer; gave up after {0:.0?}")]
    Silence(Duration),
}
