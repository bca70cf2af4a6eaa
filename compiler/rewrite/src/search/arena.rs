//! The graphs that are searched. Nodes never change and equal ones are stored once, so a graph is just its outputs, and
//! a substitution shares all that it leaves alone.

use super::node::{Filling, Geometry, Id, Layout, Node, Operator, Shape, volume};
use std::collections::{HashMap, HashSet};

/// The most multiplications that folding a product of constants may take.
const MAX_FOLDING: i64 = 1 << 30;
/// Rules can double a tensor again and again, so its size is bounded far below overflow.
const MAX_ELEMENTS: i64 = 1 << 32;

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
        let operator = Operator::Constant(filling);
        self.intern(Node { operator, inputs: Vec::new(), shape, stored, is_constant: true, layout: Layout::Rows })
    }

    /// `id` under a shape that it broadcasts to.
    pub fn broadcast(&mut self, id: Id, shape: &[i64]) -> Id {
        if self[id].shape == shape {
            return id;
        }
        let id = if self[id].operator == Operator::Broadcast { self[id].inputs[0] } else { id };
        let stored = padded(&self[id].stored, shape.len());
        self.intern(Node { operator: Operator::Broadcast, inputs: vec![id], shape: shape.to_vec(), stored, ..self[id] })
    }

    /// Two neighbouring slices of one tensor, as one.
    fn rejoined(&mut self, axis: usize, a: Id, b: Id) -> Option<Id> {
        let (Operator::Slice { axis: one, start, end: middle }, Operator::Slice { axis: other, start: next, end }) =
            (self[a].operator, self[b].operator)
        else {
            return None;
        };
        let whole = self[a].inputs.clone();
        (one == axis && other == axis && middle == next && whole == self[b].inputs)
            .then(|| self.make(Operator::Slice { axis, start, end }, &whole))?
    }

    /// The node of `operator` on `inputs`, if their shapes fit.
    pub fn make(&mut self, operator: Operator, inputs: &[Id]) -> Option<Id> {
        let first = *inputs.first()?;
        let last = *inputs.last()?;
        let rank = self[first].shape.len();
        let place = |axis: usize| rank.checked_sub(axis + 1);
        match (operator, self[first].operator) {
            (Operator::Slice { axis, start: 0, end }, _) if end == self[first].shape[place(axis)?] => {
                return Some(first);
            }
            (Operator::Slice { axis, start, end }, Operator::Slice { axis: same, start: base, .. }) if axis == same => {
                return self
                    .make(Operator::Slice { axis, start: base + start, end: base + end }, &[self[first].inputs[0]]);
            }
            (Operator::Concat(axis), _) => {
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
        match operator {
            Operator::Add | Operator::Mul if a.shape == b.shape => stored = Some(joint()),
            Operator::Scale if volume(&b.shape) == 1 && b.shape.len() <= rank => stored = Some(a.stored.clone()),
            Operator::Relu => stored = Some(a.stored.clone()),
            Operator::Channels if rank == 1 => shape.extend([1, 1]),
            Operator::Transpose => {
                shape.swap(place(1)?, rank - 1);
                layout = if layout == Layout::Columns { Layout::Rows } else { Layout::Columns };
            }
            Operator::MatMul { flipped } if rank >= 2 && b.shape.len() >= 2 => {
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
            Operator::Conv { geometry, flipped } if (rank, b.shape.len()) == (4, 4) && !is_constant => {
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
            Operator::Pool(pool) if rank == 4 && !is_constant => {
                shape = pool.geometry.slide(&a.shape, &pool.kernel, a.shape[1])?;
                layout = Layout::ChannelsLast;
            }
            Operator::Concat(axis) if b.shape.len() == rank => {
                let axis = place(axis)?;
                let mut joint = joint();
                (0..rank).all(|other| other == axis || a.shape[other] == b.shape[other]).then_some(())?;
                shape[axis] += b.shape[axis];
                if first == last && a.operator == Operator::Broadcast && a.stored[axis] == 1 && a.shape[axis] > 1 {
                    return Some(self.broadcast(first, &shape));
                }
                joint[axis] = shape[axis];
                stored = Some(joint);
            }
            Operator::Slice { axis, start, end } if 0 <= start && start < end && end <= a.shape[place(axis)?] => {
                shape[place(axis)?] = end - start;
            }
            Operator::Enlarge if rank == 4 && is_constant => (shape[2], shape[3]) = (shape[2] + 2, shape[3] + 2),
            Operator::Widen if rank == 4 && is_constant && shape[0] % (2 * shape[1]) == 0 => shape[1] *= 2,
            _ => return None,
        }
        let mut inputs = inputs.to_vec();
        if matches!(operator, Operator::Add | Operator::Mul) {
            // Both orders are then one node.
            inputs.sort_unstable();
        }
        let stored = stored.unwrap_or_else(|| shape.clone());
        (volume(&shape) <= MAX_ELEMENTS)
            .then(|| self.intern(Node { operator, inputs, shape, stored, is_constant, layout }))
    }

    /// The node `like`, which may be of another arena, on other inputs of the same shapes.
    pub fn remake(&mut self, like: &Node, inputs: Vec<Id>) -> Option<Id> {
        match like.operator {
            Operator::Broadcast => Some(self.broadcast(inputs[0], &like.shape)),
            Operator::Leaf(_) | Operator::Foreign(..) | Operator::Constant(_) => {
                Some(self.intern(Node { inputs, ..like.clone() }))
            }
            operator => self.make(operator, &inputs),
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

    /// What each of `nodes`, which are in order, becomes when some are `replaced`. A replacement that reads a node
    /// which changes keeps the old one, which has the same value, so no cycle can form.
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

/// `ids`, each replaced if `changed` has it.
pub(super) fn moved(ids: &[Id], changed: &HashMap<Id, Id>) -> Vec<Id> {
    ids.iter().map(|id| *changed.get(id).unwrap_or(id)).collect()
}
