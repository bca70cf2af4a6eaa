//! The graphs that are searched. Nodes never change and equal ones are stored once, so a graph is just its outputs, and a
//! substitution shares all that it leaves alone.

use std::collections::{HashMap, HashSet};

/// A node's position. Its inputs have lower ones.
pub(super) type Id = usize;
pub(super) type Shape = Vec<i64>;

/// The most multiplications that folding a product of constants may take.
const MAX_FOLDING: i64 = 1 << 30;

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

    fn slide(&self, image: &[i64], kernel: &[i64], channels: i64) -> Option<Shape> {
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Filling {
    Ones,
    Identity,
    Ninths,
    Centre,
}

/// A product or a convolution that is `flipped` writes the other layout: columns first, or channels first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// A value from outside, by its number there.
    Leaf(usize),
    /// An output of an operator that no rule knows: its number in the model, and the output's.
    Foreign(usize, usize),
    /// Its input, repeated along the axes where that has one element or none.
    Broadcast,
    /// A vector, along the channels of an image.
    Channels,
    Add,
    Mul,
    Scale,
    Relu,
    /// Of the last two axes.
    Transpose,
    MatMul {
        flipped: bool,
    },
    /// In one group, or in several with as many outputs as inputs.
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

impl Kind {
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
    pub kind: Kind,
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

fn padded(shape: &[i64], rank: usize) -> Shape {
    [&vec![1; rank.saturating_sub(shape.len())], shape].concat()
}

#[derive(Clone, Default)]
pub(super) struct Arena {
    nodes: Vec<Node>,
    ids: HashMap<Node, Id>,
}

impl std::ops::Index<Id> for Arena {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

impl Arena {
    pub fn intern(&mut self, node: Node) -> Id {
        *self.ids.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            self.nodes.len() - 1
        })
    }

    pub fn constant(&mut self, filling: Filling, shape: Shape) -> Id {
        let stored = if filling == Filling::Ones { vec![1; shape.len()] } else { shape.clone() };
        let kind = Kind::Constant(filling);
        self.intern(Node { kind, inputs: Vec::new(), shape, stored, is_constant: true, layout: Layout::Rows })
    }

    /// `id` under a shape that it broadcasts to.
    pub fn broadcast(&mut self, id: Id, shape: &[i64]) -> Id {
        if self[id].shape == shape {
            return id;
        }
        let id = if self[id].kind == Kind::Broadcast { self[id].inputs[0] } else { id };
        let stored = padded(&self[id].stored, shape.len());
        self.intern(Node { kind: Kind::Broadcast, inputs: vec![id], shape: shape.to_vec(), stored, ..self[id] })
    }

    /// Two neighbouring slices of one tensor, as one.
    fn rejoined(&mut self, axis: usize, a: Id, b: Id) -> Option<Id> {
        let (Kind::Slice { axis: one, start, end: middle }, Kind::Slice { axis: other, start: next, end }) =
            (self[a].kind, self[b].kind)
        else {
            return None;
        };
        let whole = self[a].inputs.clone();
        (one == axis && other == axis && middle == next && whole == self[b].inputs)
            .then(|| self.make(Kind::Slice { axis, start, end }, &whole))?
    }

    /// The node of `kind` on `inputs`, if their shapes fit.
    pub fn make(&mut self, kind: Kind, inputs: &[Id]) -> Option<Id> {
        let first = *inputs.first()?;
        let last = *inputs.last()?;
        let rank = self[first].shape.len();
        let place = |axis: usize| rank.checked_sub(axis + 1);
        match (kind, self[first].kind) {
            (Kind::Slice { axis, start: 0, end }, _) if end == self[first].shape[place(axis)?] => return Some(first),
            (Kind::Slice { axis, start, end }, Kind::Slice { axis: same, start: base, .. }) if axis == same => {
                return self.make(Kind::Slice { axis, start: base + start, end: base + end }, &[self[first].inputs[0]]);
            }
            (Kind::Concat(axis), _) => {
                if let Some(whole) = self.rejoined(axis, first, last) {
                    return Some(whole);
                }
            }
            _ => {}
        }
        let a = &self[first];
        let b = &self[last];
        let is_constant = a.is_constant && b.is_constant;
        let mut shape = a.shape.clone();
        let mut stored = None;
        let mut layout = if a.is_constant { b.layout } else { a.layout };
        let joint = || a.stored.iter().zip(&b.stored).map(|(a, b)| *a.max(b)).collect::<Shape>();
        match kind {
            Kind::Add | Kind::Mul if a.shape == b.shape => stored = Some(joint()),
            Kind::Scale if volume(&b.shape) == 1 && b.shape.len() <= rank => stored = Some(a.stored.clone()),
            Kind::Relu => stored = Some(a.stored.clone()),
            Kind::Channels if rank == 1 => shape.extend([1, 1]),
            Kind::Transpose => {
                shape.swap(place(1)?, rank - 1);
                layout = if layout == Layout::Columns { Layout::Rows } else { Layout::Columns };
            }
            Kind::MatMul { flipped } if rank >= 2 && b.shape.len() >= 2 => {
                let rank = rank.max(b.shape.len());
                let left = padded(&a.shape, rank);
                let right = padded(&b.shape, rank);
                let batch = left
                    .iter()
                    .zip(&right)
                    .take(rank - 2)
                    .map(|(&a, &b)| (a == b || a.min(b) == 1).then_some(a.max(b)));
                shape = batch.chain([Some(left[rank - 2]), Some(right[rank - 1])]).collect::<Option<_>>()?;
                let is_foldable = !is_constant || volume(&shape).saturating_mul(left[rank - 1]) <= MAX_FOLDING;
                let may_flip = !flipped || (!is_constant && shape[rank - 2].min(shape[rank - 1]) > 1);
                (left[rank - 1] == right[rank - 2] && is_foldable && may_flip).then_some(())?;
                layout = if flipped { Layout::Columns } else { Layout::Rows };
            }
            Kind::Conv { geometry, flipped } if (rank, b.shape.len()) == (4, 4) && !is_constant => {
                let channels = a.shape[1];
                let outputs = b.shape[0];
                let inputs = b.shape[1];
                let is_product =
                    channels == inputs && b.shape[2..] == [1, 1] && Some(geometry) == Geometry::centred(&[1, 1]);
                let fits = channels == inputs || (channels == outputs && channels % inputs == 0);
                shape =
                    geometry.slide(&a.shape, &b.shape[2..], outputs).filter(|_| fits && (is_product || !flipped))?;
                layout = if flipped { Layout::Rows } else { Layout::ChannelsLast };
            }
            Kind::Pool(pool) if rank == 4 && !is_constant => {
                shape = pool.geometry.slide(&a.shape, &pool.kernel, a.shape[1])?;
                layout = Layout::ChannelsLast;
            }
            Kind::Concat(axis) if b.shape.len() == rank => {
                let axis = place(axis)?;
                let mut joint = joint();
                (0..rank).all(|other| other == axis || a.shape[other] == b.shape[other]).then_some(())?;
                shape[axis] += b.shape[axis];
                if first == last && a.kind == Kind::Broadcast && a.stored[axis] == 1 && a.shape[axis] > 1 {
                    return Some(self.broadcast(first, &shape));
                }
                joint[axis] = shape[axis];
                stored = Some(joint);
            }
            Kind::Slice { axis, start, end } if 0 <= start && start < end && end <= a.shape[place(axis)?] => {
                shape[place(axis)?] = end - start;
            }
            Kind::Enlarge if rank == 4 && is_constant => (shape[2], shape[3]) = (shape[2] + 2, shape[3] + 2),
            Kind::Widen if rank == 4 && is_constant && shape[0] % (2 * shape[1]) == 0 => shape[1] *= 2,
            _ => return None,
        }
        let mut inputs = inputs.to_vec();
        if matches!(kind, Kind::Add | Kind::Mul) {
            inputs.sort_unstable();
        }
        let stored = stored.unwrap_or_else(|| shape.clone());
        (volume(&shape) <= 1 << 32).then(|| self.intern(Node { kind, inputs, shape, stored, is_constant, layout }))
    }

    /// The node `like`, which may be of another arena, on other inputs of the same shapes.
    pub fn remake(&mut self, like: &Node, inputs: Vec<Id>) -> Option<Id> {
        match like.kind {
            Kind::Broadcast => Some(self.broadcast(inputs[0], &like.shape)),
            Kind::Leaf(_) | Kind::Foreign(..) | Kind::Constant(_) => Some(self.intern(Node { inputs, ..like.clone() })),
            kind => self.make(kind, &inputs),
        }
    }

    /// All that `roots` need, inputs first.
    pub fn reach(&self, roots: &[Id]) -> Vec<Id> {
        let mut seen = HashSet::new();
        let mut pending = roots.to_vec();
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                pending.extend(&self[id].inputs);
            }
        }
        let mut nodes = Vec::from_iter(seen);
        nodes.sort_unstable();
        nodes
    }

    /// What each of `nodes`, which are in order, becomes when some are `replaced`. A replacement that reads a node which
    /// changes keeps the old one, which has the same value, so no cycle can form.
    pub fn substitute(&mut self, nodes: &[Id], replaced: &[(Id, Id)]) -> Option<HashMap<Id, Id>> {
        let mut changed: HashMap<Id, Id> = replaced.iter().copied().collect();
        for &id in nodes {
            if !changed.contains_key(&id) && self[id].inputs.iter().any(|input| changed.contains_key(input)) {
                let like = self[id].clone();
                let new = self.remake(&like, moved(&like.inputs, &changed))?;
                changed.insert(id, new);
            }
        }
        Some(changed)
    }
}

pub(super) fn moved(ids: &[Id], changed: &HashMap<Id, Id>) -> Vec<Id> {
    ids.iter().map(|id| *changed.get(id).unwrap_or(id)).collect()
}
