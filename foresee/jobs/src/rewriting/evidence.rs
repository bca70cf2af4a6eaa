//! What the price model knows of a task before anything is measured.

use foresee_models::Bundle;
use foresee_program::{Machine, Task, Variant, lower_for};
use foresee_space::Space;
use foresee_tune::fitted_suggestions;

/// The number of [`Columns`].
pub(super) const WIDTH: usize = 14;

// Typical rates, per second. They need only be of the right size, since the regression weighs what they give.
const CALLS: f64 = 2e5;
const WEIGHT_BYTES_PER_THREAD: f64 = 1e10;
const ACTIVATION_BYTES_PER_THREAD: f64 = 2e10;
const FLOPS_PER_LANE: f64 = 1.2e10;
/// Weights of about this many bytes no longer stay in a core's own caches.
const LARGE_WEIGHTS: f64 = 4e6;

/// The regression's inputs, all of about unit size. "The program" is the first guess that the bundle scores best.
pub(super) struct Columns {
    /// Always 1.
    intercept: f64,
    /// The logarithm of the program's estimate, which is 0 at a third of a millisecond.
    duration: f64,
    /// The logarithm of the program's estimated efficiency.
    efficiency: f64,
    /// The bundle's score for the program.
    score: f64,
    /// The share of the estimate that a call alone takes.
    call_share: f64,
    /// The share of the estimate that reading the weights takes.
    weight_share: f64,
    /// The share of the estimate that reading the inputs and writing the outputs takes.
    activation_share: f64,
    /// The share of the estimate that the arithmetic takes.
    arithmetic_share: f64,
    /// How much of a thread's L2 cache the activations fill, which levels off near 1.
    cache_pressure: f64,
    /// 1 if the program is a variant such as Winograd's.
    is_variant: f64,
    /// The logarithm of the vectors' width, which is 0 at 16 lanes.
    vector_width: f64,
    /// 1 on a machine with one thread.
    is_serial: f64,
    /// The logarithm of the least estimate of any first guess over the program's.
    headroom: f64,
    /// The size of the weights, which levels off near 1.
    weight_size: f64,
}

impl Columns {
    /// The columns in the order of the weights in `pretrained/prices.json`.
    pub fn in_order(&self) -> [f64; WIDTH] {
        [
            self.intercept,
            self.duration,
            self.efficiency,
            self.score,
            self.call_share,
            self.weight_share,
            self.activation_share,
            self.arithmetic_share,
            self.cache_pressure,
            self.is_variant,
            self.vector_width,
            self.is_serial,
            self.headroom,
            self.weight_size,
        ]
    }
}

/// What is known of a task before anything is measured.
pub(crate) struct Evidence {
    /// The core operator whose weights apply.
    pub(super) core: String,
    /// The logarithm of the analytic estimate, in seconds.
    pub(super) estimate: f64,
    pub(super) columns: Columns,
}

impl Evidence {
    /// Gives nothing if none of the task's first guesses can be lowered.
    pub fn of(task: &Task, machine: &Machine, bundle: &Bundle) -> Option<Self> {
        let space = Space::new(task, machine);
        let guesses = space.starters().iter().map(|genome| space.schedule(genome));
        let stored = fitted_suggestions(bundle, task, machine, &space).into_iter().map(|it| it.schedule);
        let lowered = |schedule| {
            let nest = lower_for(task, &schedule, machine).ok()?;
            Some((bundle.definition().featurize(task, &nest, machine), (schedule, nest)))
        };
        let (features, programs): (Vec<_>, Vec<_>) = guesses.chain(stored).filter_map(lowered).unzip();
        // The floors keep the logarithms finite.
        let efficiency = |n: usize| f64::from(features[n].efficiency().max(1e-6)).ln();
        let estimates: Vec<f64> =
            programs.iter().map(|(_, nest)| bundle.definition().roofline(nest, machine).max(1e-9).ln()).collect();
        let scores = bundle.score(task, &features);
        let score = |n: usize| scores.as_ref().map_or_else(|| efficiency(n), |scores| scores[n].into());
        let best = (0..features.len()).max_by(|&a, &b| score(a).total_cmp(&score(b)))?;
        let estimate = estimates[best];

        let bytes = |constant: bool| {
            let ports = task.inputs().chain(task.outputs()).filter(|stage| stage.is_constant() == constant);
            ports.map(|stage| stage.bytes() as f64).sum::<f64>()
        };
        let weight_bytes = bytes(true);
        let activation_bytes = bytes(false);
        // The share of the estimate that `amount` would take at a typical `rate`, which levels off near 1.
        let share = |amount: f64, rate: f64| (amount / rate / estimate.exp()).tanh();
        let threads = machine.threads as f64;
        let lanes = machine.isa.lanes() as f64;
        let columns = Columns {
            intercept: 1.0,
            duration: (estimate + 8.0) / 3.0,
            efficiency: efficiency(best),
            score: score(best),
            call_share: share(1.0, CALLS),
            weight_share: share(weight_bytes, WEIGHT_BYTES_PER_THREAD * threads),
            activation_share: share(activation_bytes, ACTIVATION_BYTES_PER_THREAD * threads),
            arithmetic_share: share(task.flops(), FLOPS_PER_LANE * lanes * threads),
            cache_pressure: (activation_bytes / threads / machine.l2_bytes.max(1) as f64).tanh(),
            is_variant: f64::from(programs[best].0.variant != Variant::DIRECT),
            vector_width: (lanes / 16.0).log2() / 2.0,
            is_serial: f64::from(machine.threads == 1),
            headroom: estimates.iter().copied().fold(estimate, f64::min) - estimate,
            weight_size: (weight_bytes / LARGE_WEIGHTS).tanh(),
        };
        // A dense layer in its other layout is called a batch product, and must not be priced as attention is.
        let is_dense = task.core() == "batch_matmul" && weight_bytes > activation_bytes / 8.0;
        Some(Self { core: if is_dense { "dense" } else { task.core() }.into(), estimate, columns })
    }
}
