//! What can go wrong between this process and its server. `Endpoint::error` adds the server's address.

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
    /// What the server refuses a worker, as the worker put it when asked for its presence.
    #[error("a worker says: {0}")]
    AtWorker(String),
}
