//! Single tasks, drawn from the ranges that real networks span.
//!
//! A number chooses a family and an amount of work. Layers of that family are drawn until one has about that much.
//! It is written as ONNX operators and lowered as any network is, so its task is one that a real network could have.
//!
//! Datasets grow and resume by number, so any change to a range or to the order of the draws orphans their tasks.

mod attention;
mod convolution;
mod dense;
mod elementwise;
mod epilogue;
mod extents;
mod isolate;
mod layer;
mod norm;
mod pool;
mod random;
mod reduce;
mod shape;
mod softmax;
#[cfg(test)]
mod tests;
mod transposed;
mod window;

use self::layer::{Layer, MICROSECOND, MILLISECOND};
use self::random::Random;
use crate::builtin::builder::Builder;
use crate::identity::id_of_name;
use crate::ir::Core;
use crate::{GraphError, Network};

/// The name of every network that [`generated`] gives.
pub const GENERATED: &str = "generated";

/// The most layers drawn in search of one amount of work. The nearest is kept if none is near enough.
const MAX_DRAWS: usize = 20_000;

/// The factor by which a layer's work may miss the amount that was drawn.
const NEAR_ENOUGH: f64 = 1.2;

/// Draws a layer, or nothing if the parts that it drew do not fit together.
type Draw = fn(&mut Random) -> Option<Box<dyn Layer>>;

#[derive(Clone, Copy)]
struct Family {
    core: Core,
    /// Whether real networks have tasks of this family that take tens of milliseconds.
    can_be_huge: bool,
    draw: Draw,
}

/// The families and their shares in percent: roughly where networks spend time, with enough of each to learn from.
const FAMILIES: &[(Family, i64)] = &[
    (Family { core: Core::Conv, can_be_huge: true, draw: convolution::plain }, 26),
    (Family { core: Core::Dense, can_be_huge: true, draw: dense::draw }, 20),
    (Family { core: Core::DepthwiseConv, can_be_huge: false, draw: convolution::depthwise }, 12),
    (Family { core: Core::BatchMatmul, can_be_huge: true, draw: attention::draw }, 9),
    (Family { core: Core::GroupedConv, can_be_huge: true, draw: convolution::grouped }, 5),
    (Family { core: Core::ConvTranspose, can_be_huge: true, draw: transposed::draw }, 5),
    (Family { core: Core::Elementwise, can_be_huge: false, draw: elementwise::draw }, 6),
    (Family { core: Core::Norm, can_be_huge: false, draw: norm::draw }, 5),
    (Family { core: Core::Pool, can_be_huge: false, draw: pool::draw }, 4),
    (Family { core: Core::Softmax, can_be_huge: false, draw: softmax::draw }, 4),
    (Family { core: Core::Reduce, can_be_huge: false, draw: reduce::draw }, 4),
];

/// The network named `generated` that holds the one task with this number, which is the same on every machine.
///
/// The [`weight_bytes`](Network::weight_bytes) are those of a whole network, most of them in a constant that no call
/// reads. No weights are made until they are loaded.
///
/// ```
/// let network = foresee_graph::generated(7)?;
/// assert_eq!((network.name.as_str(), network.tasks.len()), ("generated", 1));
/// # Ok::<(), foresee_graph::GraphError>(())
/// ```
pub fn generated(number: u64) -> Result<Network, GraphError> {
    let mut random = Random::new(number);
    let family = random.weighted(FAMILIES);
    // From a MobileNet's weights to more than any cache holds.
    let weight_bytes = random.log_uniform(4_000_000, 256_000_000);
    let work = draw_work(&mut random, family);
    let layer = nearest_layer(&mut random, family, work).ok_or_else(|| invalid("no layer fits"))?;
    let mut network = lowered(&*layer, family.core.name())?;
    isolate::pad_weights(&mut network, weight_bytes);
    network.graph_id = Some(id_of_name(GENERATED));
    Ok(network)
}

fn invalid(cause: &str) -> GraphError {
    GraphError::Invalid { network: GENERATED.to_owned(), cause: cause.to_owned() }
}

fn draw_work(random: &mut Random, family: Family) -> i64 {
    // Two thirds of the tasks can be huge, so 2% of all are.
    if family.can_be_huge && random.percent(3) {
        // Any layer that is near enough then takes 10 to 40 ms.
        return random.log_uniform(12 * MILLISECOND, 33 * MILLISECOND);
    }
    // The upper end sets the mean, and with it the cost of measuring. The lighter families are bound by memory, and
    // checking their large tensors costs far more than running them.
    let most = if family.can_be_huge { 4 * MILLISECOND } else { MILLISECOND };
    random.log_uniform(5 * MICROSECOND / 4, most)
}

/// The first layer drawn that is near enough to `work`, or else the nearest.
fn nearest_layer(random: &mut Random, family: Family, work: i64) -> Option<Box<dyn Layer>> {
    let mut nearest = None;
    let mut least_factor = f64::INFINITY;
    for _ in 0..MAX_DRAWS {
        let Some(layer) = (family.draw)(random) else { continue };
        let Some(drawn) = layer.cost().work() else { continue };
        // Division is rounded alike on every machine, which a logarithm is not.
        let factor = drawn.max(work) as f64 / drawn.min(work) as f64;
        if factor < least_factor {
            least_factor = factor;
            nearest = Some(layer);
        }
        if least_factor < NEAR_ENOUGH {
            break;
        }
    }
    nearest
}

/// The network of the one task of `layer` that has this core operator.
fn lowered(layer: &dyn Layer, core: &str) -> Result<Network, GraphError> {
    let mut builder = Builder::new(GENERATED, 1);
    layer.write(&mut builder);
    let network = builder.model.into_network()?;
    isolate::first_call(&network, core).ok_or_else(|| invalid("the layer has no task"))
}
