//! What a fleet and its workers say to each other: JSON, compressed with Zstandard.

use foresee_dataset::Measurement;
use foresee_graph::Outline;
use foresee_measure::Spent;
use foresee_program::{Schedule, Task};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::Read;
use std::time::Duration;

/// Goes up with any change to these messages, or to the streams.
pub(crate) const PROTOCOL: u32 = 2;
/// The most that a message may unpack to.
const MAX_BYTES: u64 = 32 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Job {
    Measure { task: Task, candidates: Vec<Schedule>, best: Option<Schedule>, weight_bytes: u64 },
    TimeNetwork { outline: Outline, schedules: NetworkSchedules },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Measured(Vec<Measurement>, Spent),
    Timed(NetworkTiming),
    /// No worker of this kind could do the job.
    Refused(Refusal),
    /// So many workers took the job, and none finished it.
    Lost(u32),
}

/// Why a worker cannot do a job. It crosses the queue as text, and the run shows it to its user.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[serde(transparent)]
#[error("{0}")]
pub struct Refusal(String);

impl Refusal {
    /// A refusal in the words of `cause`.
    pub fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// Why a message cannot be written or read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum MessageError {
    #[error(transparent)]
    Serialize(serde_json::Error),
    #[error(transparent)]
    Compress(std::io::Error),
    #[error("it is not Zstandard: {0}")]
    NotZstandard(std::io::Error),
    #[error("it unpacks to more than {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    /// The reason may quote the message, and must itself fit in one.
    #[error("{:.500}", .0.to_string())]
    Malformed(serde_json::Error),
}

/// What a network's final timing compares. Each list has a schedule for each task.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NetworkSchedules {
    /// Those of the library to build.
    pub best: Vec<Schedule>,
    /// Those of an earlier library, to time in turns with it.
    pub earlier: Option<Vec<Schedule>>,
    /// Those that the search started from.
    pub initial: Option<Vec<Schedule>>,
}

/// A network's library, built, checked and timed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NetworkTiming {
    /// One for each task: the one asked for, unless that failed its check.
    pub schedules: Vec<Schedule>,
    /// The whole library.
    pub latency: Duration,
    /// An earlier library, timed in turns with it.
    pub earlier: Option<Duration>,
    /// Each task's kernel alone.
    pub kernels: Vec<Duration>,
    /// The library with the default kernels in place of its own.
    pub with_defaults: Option<Duration>,
    /// The library with the initial kernels in place of its own.
    pub with_initial: Option<Duration>,
    /// The machine's peak rate in turns with those.
    pub peak_flops: Option<f64>,
    /// What the user should know.
    pub notices: Vec<String>,
}

pub(crate) fn encode(message: &impl Serialize) -> Result<Vec<u8>, MessageError> {
    let json = serde_json::to_vec(message).map_err(MessageError::Serialize)?;
    zstd::bulk::compress(&json, 1).map_err(MessageError::Compress)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, MessageError> {
    let mut json = Vec::new();
    let unpacked = zstd::Decoder::with_buffer(bytes).and_then(|it| it.take(MAX_BYTES + 1).read_to_end(&mut json));
    if unpacked.map_err(MessageError::NotZstandard)? as u64 > MAX_BYTES {
        return Err(MessageError::TooLarge);
    }
    serde_json::from_slice(&json).map_err(MessageError::Malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_job_reads_as_one() {
        let refusal = |bytes: &[u8]| decode::<Job>(bytes).unwrap_err().to_string();
        assert!(refusal(b"int main() {}").contains("not Zstandard"));
        assert!(refusal(&encode(&serde_json::json!({"measure": {"source": "int x;"}})).unwrap()).contains("source"));
        assert!(refusal(&zstd::bulk::compress(&vec![b' '; 40 << 20], 1).unwrap()).contains("32 MiB"));
        assert_eq!(refusal(&encode(&"x".repeat(2000)).unwrap()).len(), 500);
    }

    #[test]
    fn a_refusal_is_plain_text_on_the_wire() {
        let answer = Answer::Refused(Refusal::new("too large"));
        assert_eq!(serde_json::to_string(&answer).unwrap(), r#"{"refused":"too large"}"#);
    }
}
