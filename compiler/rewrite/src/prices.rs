//! The one thing that the search asks of its caller.

/// What the search minimizes.
pub trait Prices: Sync {
    /// The seconds that `network` takes once it is tuned.
    fn of_network(&self, network: &foresee_graph::Network) -> f64;
}
