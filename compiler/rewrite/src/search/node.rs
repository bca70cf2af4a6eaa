//! The nodes of the graphs that are searched: an operator, with its shape and its layout.

/// A node's position. Its inputs have lower ones.
pub(super) type Id = usize;
pub(super) type Shape = Vec<i64>;

/// How a window slides over the height and the width of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Geometry {
    pub strides: [i64; 2],
    pub dilations: [i64; 2],
    pub pads: [i64; 4],
}

impl Geometry {
    /// Centred on every position, if the kernel is an odd square.
    pub fn centred(kernel: &[i64]) -> Option<Self> {
        let &[height, width] = kernel else { return None };
        (height == width && width % 2 == 1).then_some(Self { strides: [1; 2], dilations: [1; 2], pads: [width / 2; 4] })
    }

    /// The shape of the result, if the kernel fits the padded image.
    pub fn slide(&self, image: &[i64], kernel: &[i64], channels: i64) -> Option<Shape> {
        let &[batch, _, height, width] = image else { return None };
        let along = |axis: usize, extent: i64| {
            let room = extent + self.pads[axis] + self.pads[axis + 2] - (kernel[axis] - 1) * self.dilations[axis] - 1;
            (room >= 0).then(|| room / self.strides[axis] + 1)
        };
        Some(vec![batch, channels, along(0, height)?, along(1, width)?])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pool {
    pub is_maximum: bool,
    pub kernel: [i64; 2],
    pub counts_padding: bool,
    pub geometry: Geometry,
}

/// The values of a constant that a rule brings in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Filling {
    Ones,
    Identity,
    /// A 3 by 3 kernel that averages.
    Ninths,
    /// A 3 by 3 kernel that copies.
    Centre,
}

/// What a node computes. A product or a convolution that is `flipped` writes the other layout: columns first, or
/// channels first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operator {
    /// A value from outside, by its number there.
    Leaf(usize),
    /// An output of an operator that no rule knows: its number in the model, and the output's.
    Foreign(usize, usize),
    /// The input, repeated along the axes where that has one element or none.
    Broadcast,
    /// A vector, along the channels of an image.
    Channels,
    Add,
    Mul,
    Scale,
    Relu,
    /// The input with its last two axes swapped.
    Transpose,
    MatMul {
        flipped: bool,
    },
    /// A convolution in one group, or in several with as many outputs as inputs.
    Conv {
        geometry: Geometry,
        flipped: bool,
    },
    Pool(Pool),
    /// Axes count from the last, which is 0.
    Concat(usize),
    Slice {
        axis: usize,
        start: i64,
        end: i64,
    },
    Enlarge,
    Widen,
    Constant(Filling),
}

impl Operator {
    /// Whether it starts a task, which the elementwise operators after it join.
    pub fn is_anchor(self) -> bool {
        matches!(self, Self::MatMul { .. } | Self::Conv { .. } | Self::Pool(_))
    }

    pub fn is_elementwise(self) -> bool {
        matches!(self, Self::Add | Self::Mul | Self::Scale | Self::Relu)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub operator: Operator,
    pub inputs: Vec<Id>,
    pub shape: Shape,
    /// The shape with 1 along each axis where it only repeats.
    pub stored: Shape,
    pub is_constant: bool,
    pub layout: Layout,
}

/// The order of a tensor's axes in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Layout {
    Rows,
    /// With its last two axes swapped.
    Columns,
    ChannelsLast,
}

pub(super) fn volume(shape: &[i64]) -> i64 {
    shape.iter().fold(1, |product, &extent| product.saturating_mul(extent))
}
