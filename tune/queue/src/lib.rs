//! Measures candidates on other machines, through NATS JetStream.
//!
//! A worker [`serve`]s one [`JobRunner`], and a [`Fleet`] is a `Measurer` over all the workers of one [`WorkerKind`].
//! Each kind has one consumer of the stream of jobs, so the server shares the jobs out and delivers again those of a
//! worker that dies.
//!
//! `endpoint` has the address and the login, which `secrets` keeps out of messages. `link` has the connection,
//! `streams` what is kept on the server, and `error` how the server fails. `messages` has what is sent, and `limits`
//! what a worker accepts. `presence` finds the workers. `transport` moves a fleet's jobs and answers, `watchdog` sends
//! lost ones again, and `cutoff` ends the last wait of a run. `docs/reference/queue.md` describes the protocol.
//!
//! ```no_run
//! use foresee_queue::{Endpoint, Fleet, workers};
//!
//! let endpoint = Endpoint::new("nats://localhost:4222")?;
//! for worker in workers(&endpoint)? {
//!     let Some(kind) = &worker.kind else { continue };
//!     let fleet = Fleet::open(&endpoint, kind)?;
//!     println!("{} is a {}", worker.name, foresee_measure::Measurer::machine(&fleet));
//! }
//! # Ok::<(), foresee_measure::MeasureError>(())
//! ```

mod cutoff;
mod endpoint;
mod error;
mod fleet;
mod limits;
mod link;
mod messages;
mod presence;
mod secrets;
mod streams;
mod transport;
mod watchdog;
mod worker;

pub use cutoff::Cutoff;
pub use endpoint::Endpoint;
pub use fleet::Fleet;
pub use messages::{NetworkSchedules, NetworkTiming, Refusal};
pub use presence::{WorkerInfo, WorkerKind, version, workers};
pub use secrets::{holds_secret, redact};
pub use worker::{JobRunner, Served, serve};
