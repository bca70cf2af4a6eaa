//! The graph that operators lower into: one node for each tensor expression, before any is fused.
//!
//! A node that reads only constants becomes a constant as it is added, which is all there is to constant folding.

mod emit;
mod fold;
mod formula;
mod fuse;
mod index;
mod rounding;
mod sums;
mod value;

use std::collections::HashSet;

use foresee_program::{DType, ReduceOp, Reduction, Scalar, Tensor};

pub(crate) use self::formula::Formula;
pub(crate) use self::fuse::{Group, MAX_LOADS, Part, fuse};
pub(crate) use self::index::{Atom, Index};
pub(crate) use self::sums::averages_exactly;
pub(crate) use self::value::{MAX_RANK, Value, broadcast_shape, inverse, permuted, replaced, volume};
use crate::constant::Recipe;
use crate::error::{Lowered, refuse, require};
use crate::{Constant, Routine};

/// A node's position in its graph. Nodes read only earlier nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(pub usize);

/// A row-major buffer and where its elements come from.
pub(crate) struct Node {
    pub shape: Vec<i64>,
    pub dtype: DType,
    pub kind: Kind,
    /// The position in [`Graph::operators`] of the operator that made it.
    pub origin: usize,
}

pub(crate) enum Kind {
    Input,
    Constant(Constant),
    /// A few floats that become part of the code.
    Table(&'static str, Vec<f32>),
    Compute(Compute),
    /// A routine, and the nodes that it reads whole.
    Routine(Routine, Vec<NodeId>),
}

#[derive(Clone)]
pub(crate) struct Compute {
    pub name: &'static str,
    pub role: Role,
    pub body: Formula,
    pub reduction: Option<Reduction>,
}

/// How fusion treats a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Cheap and without a reduction: joins its producer or its consumers.
    Light,
    /// A reduction that passes over its input about once, with its family: joins its consumers.
    Sweep(&'static str),
    /// The heavy reduction of a task, with its family.
    Anchor(&'static str),
    /// A stage that only one anchor or alternative reads, such as its padding.
    Operand,
}

/// Another way to compute an anchor, which becomes a variant of its task.
pub(crate) struct Alternative {
    pub name: &'static str,
    pub anchor: NodeId,
    /// Has the anchor's shape and values.
    pub result: NodeId,
    /// The constant whose first two axes are multiplied by `matrix`.
    pub weight: NodeId,
    pub matrix: Vec<Vec<f32>>,
    /// One boolean: whether the data is such that the anchor must be computed plainly after all.
    pub guard: NodeId,
    /// What takes its place if noise in a quiet region would show.
    pub strict_guard: NodeId,
}

#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub alternatives: Vec<Alternative>,
    /// The type of each operator so far; new nodes belong to the last.
    pub operators: Vec<String>,
    /// Nodes whose comparisons and roundings make no step that a user could notice.
    seamless: HashSet<NodeId>,
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl Node {
    pub fn elements(&self) -> i64 {
        self.shape.iter().product()
    }

    pub fn compute(&self) -> Option<&Compute> {
        if let Kind::Compute(compute) = &self.kind { Some(compute) } else { None }
    }

    pub fn constant(&self) -> Option<&Constant> {
        if let Kind::Constant(constant) = &self.kind { Some(constant) } else { None }
    }

    pub fn role(&self) -> Option<Role> {
        self.compute().map(|compute| compute.role)
    }

    pub fn loads(&self) -> Vec<(NodeId, &Index)> {
        self.compute().map_or_else(Vec::new, |compute| compute.body.loads())
    }
}

impl Graph {
    fn push(&mut self, shape: &[i64], dtype: DType, kind: Kind) -> Value {
        let node = Node { shape: shape.to_vec(), dtype, kind, origin: self.operators.len().saturating_sub(1) };
        let literal = node.constant().and_then(Constant::scalar);
        self.nodes.push(node);
        Value {
            node: NodeId(self.nodes.len() - 1),
            dtype,
            shape: shape.to_vec(),
            index: Index::identity(shape),
            literal,
        }
    }

    pub fn input(&mut self, shape: &[i64], dtype: DType) -> Value {
        self.push(shape, dtype, Kind::Input)
    }

    pub fn table(&mut self, name: &'static str, shape: &[i64], values: Vec<f32>) -> Value {
        self.push(shape, DType::F32, Kind::Table(name, values))
    }

    /// Adds a constant. One that is quick to load is loaded now, so that scalars can become literals.
    pub fn constant(&mut self, constant: Constant) -> Lowered<Value> {
        let constant = fold::settle(constant)?;
        Ok(self.push(constant.shape(), constant.dtype(), Kind::Constant(constant.clone())))
    }

    pub fn known(&mut self, tensor: Tensor) -> Lowered<Value> {
        volume(&tensor.shape)?;
        self.constant(Constant::known(tensor))
    }

    pub fn is_constant(&self, value: &Value) -> bool {
        self[value.node].constant().is_some()
    }

    /// Whether `value` is all of its node, in order.
    pub fn is_whole(&self, value: &Value) -> bool {
        value.is_contiguous() && value.elements() == self[value.node].elements()
    }

    /// `value` as all of a node, in order; it is copied only if need be.
    pub fn whole(&mut self, value: &Value) -> Lowered<Value> {
        if self.is_whole(value) { Ok(value.clone()) } else { self.copy("copy", Role::Light, value) }
    }

    /// Declares that the newest node, `value`, is continuous in spite of its comparisons, as a leaky ReLU is.
    pub fn seamless(&mut self, value: Value) -> Value {
        self.seamless.insert(value.node);
        value
    }

    /// The elements of a constant, for shapes, axes and the like.
    pub fn read(&mut self, value: &Value) -> Lowered<Tensor> {
        if value.elements() == 0 {
            return Ok(Tensor::from_bytes(&value.shape, value.dtype, &[]));
        }
        let whole = self.whole(value)?;
        let Some(constant) = self[whole.node].constant() else {
            refuse!("it depends on the network's inputs, but must be known when the network is compiled");
        };
        require!(constant.cost().work <= fold::MAX_READ_WORK, "it is too large to be a shape or a parameter");
        Ok(Tensor { shape: value.shape.clone(), ..constant.load()? })
    }

    /// Adds a node with exactly these axes. `body` takes the spatial axes and those of the reduction.
    pub fn stage(
        &mut self,
        name: &'static str,
        role: Role,
        shape: &[i64],
        reduction: Option<(ReduceOp, &[i64])>,
        body: impl FnOnce(&[Index], &[Index]) -> Formula,
    ) -> Lowered<Value> {
        let extents = reduction.map_or(&[][..], |(_, extents)| extents);
        require!(volume(extents)? > 0, "cannot reduce over an empty axis");
        let is_empty = volume(shape)? == 0;
        let body = self.with_typed_numbers(&body(&Index::axes(0, shape), &Index::axes(shape.len(), extents)));
        let reduction = reduction.filter(|_| !extents.is_empty());
        let role = if reduction.is_none() && matches!(role, Role::Sweep(_)) { Role::Light } else { role };
        let reduction = reduction.map(|(op, extents)| Reduction { op, extents: extents.to_vec() });
        let compute = Compute { name, role, body, reduction };
        if is_empty {
            let dtype = emit::type_of(self, &compute.body);
            return self.constant(Constant::new(shape, Recipe::Known(Tensor::from_bytes(shape, dtype, &[]))));
        }
        // Emitting the node alone checks its types while the operator at fault is still known.
        let (dag, inputs) = emit::alone(self, shape, &compute)?;
        let dtype = dag[dag.outputs()[0]].dtype;
        match fold::recipe(self, shape, &compute, dag, &inputs) {
            Some(recipe) => self.constant(Constant::new(shape, recipe)),
            None if sums::is_long(&compute, dtype, shape) => self.sum_in_blocks(shape, &compute),
            None => Ok(self.push(shape, dtype, Kind::Compute(compute))),
        }
    }

    /// `body` with each untyped number as a float64 if anything else in it is one, and otherwise as a float32.
    fn with_typed_numbers(&self, body: &Formula) -> Formula {
        let mut dtype = DType::F32;
        body.walk(&mut |part| {
            let states_its_type = matches!(part, Formula::Literal(_) | Formula::Load(..) | Formula::Cast(..));
            if states_its_type && emit::type_of(self, part) == DType::F64 {
                dtype = DType::F64;
            }
        });
        body.map_leaves(&|leaf| match leaf {
            Formula::Number(value) => Formula::Literal(Scalar::F64(*value).cast(dtype)),
            other => other.clone(),
        })
    }

    /// Adds a routine's result, under this shape. Its `inputs` are taken in row-major order.
    pub fn routine(&mut self, routine: Routine, inputs: &[&Value], shape: &[i64]) -> Lowered<Value> {
        let dtype = routine.output().0;
        if volume(shape)? == 0 {
            return self.known(Tensor::from_bytes(shape, dtype, &[]));
        }
        let nodes = inputs.iter().map(|input| Ok(self.whole(input)?.node)).collect::<Lowered<Vec<_>>>()?;
        match nodes.iter().map(|&id| self[id].constant().cloned()).collect() {
            Some(constants) => self.constant(Constant::new(shape, Recipe::Routine(routine, constants))),
            None => Ok(self.push(shape, dtype, Kind::Routine(routine, nodes))),
        }
    }

    /// Adds a node for a value of this shape, with its axes in memory in `order`, less those of extent 1.
    pub fn laid_out(
        &mut self,
        name: &'static str,
        role: Role,
        (shape, order): (&[i64], &[usize]),
        reduction: Option<(ReduceOp, &[i64])>,
        body: impl FnOnce(&[Index], &[Index]) -> Formula,
    ) -> Lowered<Value> {
        let kept: Vec<usize> = order.iter().copied().filter(|&axis| shape[axis] != 1).collect();
        let stored = if kept.is_empty() { vec![1] } else { permuted(shape, &kept) };
        let node = self.stage(name, role, &stored, reduction, |axes, reduced| {
            let mut logical = vec![Index::from(0); shape.len()];
            kept.iter().zip(axes).for_each(|(&axis, index)| logical[axis] = index.clone());
            body(&logical, reduced)
        })?;
        node.view(shape, |axes| permuted(axes, &kept))
    }

    /// Adds a light node, laid out in `order`.
    pub fn compute(
        &mut self,
        name: &'static str,
        shape: &[i64],
        order: &[usize],
        body: impl FnOnce(&[Index]) -> Formula,
    ) -> Lowered<Value> {
        self.laid_out(name, Role::Light, (shape, order), None, |axes, _| body(axes))
    }

    /// Adds a light node in row-major order.
    pub fn generate(
        &mut self,
        name: &'static str,
        shape: &[i64],
        body: impl FnOnce(&[Index]) -> Formula,
    ) -> Lowered<Value> {
        self.compute(name, shape, &(0..shape.len()).collect::<Vec<_>>(), body)
    }

    /// Adds a row-major copy.
    pub fn copy(&mut self, name: &'static str, role: Role, value: &Value) -> Lowered<Value> {
        let order: Vec<usize> = (0..value.rank()).collect();
        self.laid_out(name, role, (&value.shape, &order), None, |axes, _| value.at(axes))
    }

    /// Adds a row-major copy that a task writes, even of a constant, as a network's output needs.
    pub fn written_copy(&mut self, value: &Value) -> Lowered<NodeId> {
        let copy = self.copy("copy", Role::Light, value)?;
        if !self.is_constant(&copy) {
            return Ok(copy.node);
        }
        let shape = [copy.elements()];
        let body = Formula::Load(copy.node, Index::identity(&shape));
        let compute = Compute { name: "copy", role: Role::Light, body, reduction: None };
        Ok(self.push(&shape, copy.dtype, Kind::Compute(compute)).node)
    }

    /// `value` in row-major order for an anchor to read, copied only if it is not so already.
    pub fn operand(&mut self, name: &'static str, value: &Value) -> Lowered<Value> {
        let ready = if self.is_constant(value) { self.is_whole(value) } else { value.is_contiguous() };
        if ready { Ok(value.clone()) } else { self.copy(name, Role::Operand, value) }
    }

    /// The layout for a result of this rank: that of the largest operand, and among equals the newest, whose
    /// task the result is likeliest to join.
    pub fn layout(&self, operands: &[&Value], rank: usize) -> Vec<usize> {
        let candidates = operands.iter().filter(|value| value.rank() == rank);
        let leader = candidates.max_by_key(|value| (value.elements(), !self.is_constant(value), value.node));
        leader.map_or_else(|| (0..rank).collect(), |value| value.order())
    }

    /// Applies `body` to the elements of operands that broadcast together.
    pub fn map<const N: usize>(
        &mut self,
        name: &'static str,
        operands: [&Value; N],
        body: impl FnOnce([Formula; N]) -> Formula,
    ) -> Lowered<Value> {
        let shape = broadcast_shape(&operands.map(|value| &value.shape[..]))?;
        let order = self.layout(&operands, shape.len());
        self.compute(name, &shape, &order, |axes| body(operands.map(|value| value.broadcast_at(axes))))
    }
}
