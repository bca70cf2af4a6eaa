//! Measures candidates on other machines, through NATS JetStream.
//!
//! A worker [`serve`]s one [`Station`], and a [`Fleet`] is a `Measurer` over all the workers of one [`Kind`]. Each kind has
//! one consumer of the stream of jobs, so the server shares the jobs out and delivers again those of a worker that dies.
//!
//! `endpoint` has the address and the secrets, `link` the connection and the streams, `messages` what is sent, and `limits`
//! what a worker accepts. `presence` finds the workers, and `courier` keeps a fleet's jobs and answers moving.
//! `docs/fleets.md` describes the protocol.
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

mod courier;
mod endpoint;
mod fleet;
mod limits;
mod link;
mod messages;
mod presence;
mod worker;

pub use endpoint::Endpoint;
pub use fleet::Fleet;
pub use messages::NetworkTiming;
pub use presence::{Kind, WorkerInfo, version, workers};
pub use worker::{Served, Station, serve};
