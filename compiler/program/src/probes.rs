//! What small loops have measured of a machine.

use serde::{Deserialize, Serialize};

/// The rates of a CPU with all of its chosen threads at work. They are noisy, and so no part of what a machine is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probes {
    /// Multiply-adds of whole vectors, in GFLOP/s.
    pub arithmetic_gflops: f64,
    /// Vector loads from the first level of cache, in GB/s.
    pub l1_gbs: f64,
    /// Loads from the second level, in GB/s.
    pub l2_gbs: f64,
    /// Loads from the last level, in GB/s.
    pub l3_gbs: f64,
    /// Loads from memory, in GB/s.
    pub memory_gbs: f64,
    /// Loads of what another thread has just written, in GB/s. With one thread there are none.
    pub between_cores_gbs: Option<f64>,
    /// Sharing out a phase that does nothing, and waiting for its end, in nanoseconds.
    pub phase_ns: f64,
}
