//! Adding nodes to a graph. One that reads only constants becomes a constant as it is added.

use foresee_program::{DType, ReduceOp, Scalar, Size, Tensor};

use super::blocks::{self, Blocks};
use super::formula::{Formula, Index, NodeId};
use super::graph::{Compute, Definition, Graph, Reduction, Role};
use super::value::Value;
use super::{emit, fold};
use crate::constant::{Constant, Recipe};
use crate::error::{Lowered, refuse, require};
use crate::routine::Routine;
use crate::shapes::{all_fixed, broadcast_shape, permuted, shape, sized, volume};

impl Graph {
    /// Adds a constant. One that is quick to load is loaded now, so that scalars can become literals.
    pub fn constant(&mut self, constant: Constant) -> Lowered<Value> {
        let constant = fold::settle(constant)?;
        Ok(self.push(&sized(constant.shape()), constant.dtype(), Definition::Constant(constant.clone())))
    }

    pub fn known(&mut self, tensor: Tensor) -> Lowered<Value> {
        volume(&tensor.shape)?;
        self.constant(Constant::known(tensor))
    }

    /// A value of no elements.
    fn empty(&mut self, shape: &[Size], dtype: DType) -> Lowered<Value> {
        let most: Vec<i64> = shape.iter().map(|extent| extent.most()).collect();
        self.known(Tensor::from_bytes(&most, dtype, &[]))?.reshape(shape)
    }

    /// `value` as all of a node, in order; it is copied only if need be.
    pub fn whole(&mut self, value: &Value) -> Lowered<Value> {
        if self.is_whole(value) { Ok(value.clone()) } else { self.copy("copy", Role::Light, value) }
    }

    /// The elements of a constant, for shapes, axes and the like.
    pub fn read(&mut self, value: &Value) -> Lowered<Tensor> {
        if value.elements() == 0 {
            return Ok(Tensor::from_bytes(&all_fixed(&value.shape)?, value.dtype, &[]));
        }
        let whole = self.whole(value)?;
        let Some(constant) = self[whole.node].constant() else {
            require!(
                self.reads_inputs(whole.node),
                "it changes with the sizes, but must be the same over their ranges"
            );
            refuse!("it depends on the network's inputs, but must be known when the network is compiled (see --const)");
        };
        require!(constant.cost().work <= fold::MAX_READ_WORK, "it is too large to be a shape or a parameter");
        Ok(Tensor { shape: all_fixed(&value.shape)?, ..constant.load()? })
    }

    /// Adds a node with exactly these axes. `body` takes the spatial axes and those of the reduction.
    pub fn stage(
        &mut self,
        name: &'static str,
        role: Role,
        shape: &[Size],
        reduction: Option<(ReduceOp, &[Size])>,
        body: impl FnOnce(&[Index], &[Index]) -> Formula,
    ) -> Lowered<Value> {
        let extents = reduction.map_or(&[][..], |(_, extents)| extents);
        require!(volume(extents)? > 0, "cannot reduce over an empty axis");
        let elements = volume(shape)?;
        require!(elements > 0 || elements.most() == 0, "its result {shape:?} is empty at some sizes and not at others");
        let body = self.with_typed_numbers(&body(&Index::axes(0, shape), &Index::axes(shape.len(), extents)));
        if let Some(known) = extents.is_empty().then(|| self.of_sizes(shape, &body)).flatten() {
            return self.known_sizes(shape, self.type_of(&body), known);
        }
        let body = self.expanded(&body);
        let reduction = reduction.filter(|_| !extents.is_empty());
        let role = if reduction.is_none() && matches!(role, Role::Sweep(_)) { Role::Light } else { role };
        let reduction = reduction.map(|(op, extents)| Reduction { op, extents: extents.to_vec() });
        let compute = Compute { name, role, body, reduction };
        if elements == 0 {
            return self.empty(shape, self.type_of(&compute.body));
        }
        // Emitting the node alone checks its types while the operator at fault is still known.
        let (dag, inputs) = emit::alone(self, shape, &compute)?;
        let dtype = dag[dag.outputs()[0]].dtype;
        let folded = fold::constant(self, &compute, dag, &inputs);
        match folded.filter(|constant| !fold::is_tangled(constant)) {
            Some(constant) => self.constant(constant),
            None if blocks::is_long(&compute, dtype, shape) => self.sum_in_blocks(shape, &compute),
            None => Ok(self.push(shape, dtype, Definition::Compute(compute))),
        }
    }

    /// Adds a long sum as two nodes: the sum of each block, and the sum of those.
    fn sum_in_blocks(&mut self, shape: &[Size], sum: &Compute) -> Lowered<Value> {
        let all_terms = sum.reduced();
        let Blocks { counts, extents } = Blocks::of(all_terms);
        let cut = counts.len() - 1;

        // If the results run along memory, their last axis must stay last to be vectorized. Otherwise the terms do,
        // and a row's blocks are best kept together.
        let runs_along = |index: &Index| index.terms.last().is_some_and(|(atom, _)| atom.uses(shape.len().max(1) - 1));
        let blocks_at = if sum.body.loads().iter().any(|load| runs_along(load.1)) { 0 } else { shape.len() };
        let partial_shape = [&shape[..blocks_at], &counts, &shape[blocks_at..]].concat();

        let role = if matches!(sum.role, Role::Anchor(_)) { Role::Operand } else { sum.role };
        let partial = self.stage("blocks", role, &partial_shape, Some((ReduceOp::Sum, &extents)), |axes, terms| {
            let (before, rest) = axes.split_at(blocks_at);
            let (block, after) = rest.split_at(counts.len());
            let position = block[cut].clone() * extents[0] + terms[0].clone();
            let whole = [before, after, &block[..cut], &[position.guarded(all_terms[cut])], &terms[1..]].concat();
            Formula::inside(&position, all_terms[cut]).select(sum.body.substitute(&whole), 0.0)
        })?;
        self.stage(sum.name, sum.role, shape, Some((ReduceOp::Sum, &counts)), |axes, block| {
            partial.at(&[&axes[..blocks_at], block, &axes[blocks_at..]].concat())
        })
    }

    /// `body` with each untyped number as a float64 if anything else in it is one, and otherwise as a float32.
    fn with_typed_numbers(&self, body: &Formula) -> Formula {
        let mut dtype = DType::F32;
        body.walk(&mut |part| {
            let states_its_type = matches!(part, Formula::Literal(_) | Formula::Load(..) | Formula::Cast(..));
            if states_its_type && self.type_of(part) == DType::F64 {
                dtype = DType::F64;
            }
        });
        body.map_leaves(&|leaf| match leaf {
            Formula::Number(value) => Formula::Literal(Scalar::F64(*value).cast(dtype)),
            other => other.clone(),
        })
    }

    /// Adds a routine's result, under this shape. Its `inputs` are taken in row-major order.
    pub fn routine(&mut self, routine: Routine<Size>, inputs: &[&Value], shape: &[Size]) -> Lowered<Value> {
        let dtype = routine.output().0;
        if volume(shape)? == 0 {
            return self.empty(shape, dtype);
        }
        let nodes = inputs.iter().map(|input| Ok(self.whole(input)?.node)).collect::<Lowered<Vec<_>>>()?;
        let constants = nodes.iter().map(|&id| self[id].constant().cloned()).collect::<Option<_>>();
        match constants.filter(|_| !routine.varies()) {
            Some(constants) => {
                self.constant(Constant::new(&all_fixed(shape)?, Recipe::Routine(routine.at(&[]), constants)))
            }
            None => Ok(self.push(shape, dtype, Definition::Routine(routine, nodes))),
        }
    }

    /// Adds a node for a value of this shape, with its axes in memory in `order`, less those of extent 1.
    pub fn laid_out(
        &mut self,
        name: &'static str,
        role: Role,
        (shape, order): (&[Size], &[usize]),
        reduction: Option<(ReduceOp, &[Size])>,
        body: impl FnOnce(&[Index], &[Index]) -> Formula,
    ) -> Lowered<Value> {
        let kept: Vec<usize> = order.iter().copied().filter(|&axis| shape[axis] != 1).collect();
        let stored = if kept.is_empty() { shape![1].to_vec() } else { permuted(shape, &kept) };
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
        shape: &[Size],
        order: &[usize],
        body: impl FnOnce(&[Index]) -> Formula,
    ) -> Lowered<Value> {
        self.laid_out(name, Role::Light, (shape, order), None, |axes, _| body(axes))
    }

    /// Adds a light node in row-major order.
    pub fn generate(
        &mut self,
        name: &'static str,
        shape: &[Size],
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
        Ok(self.push(&shape, copy.dtype, Definition::Compute(compute)).node)
    }

    /// `value` in row-major order for an anchor to read, copied only if it is not so already.
    pub fn operand(&mut self, name: &'static str, value: &Value) -> Lowered<Value> {
        let ready = if self.is_constant(value) { self.is_whole(value) } else { value.is_contiguous() };
        if ready && !self.is_inlined(value) { Ok(value.clone()) } else { self.copy(name, Role::Operand, value) }
    }

    /// The layout for a result of this rank: that of the largest operand, and among equals the newest, whose
    /// task the result is likeliest to join.
    pub fn layout(&self, operands: &[&Value], rank: usize) -> Vec<usize> {
        let candidates = operands.iter().filter(|value| value.rank() == rank);
        let leader = candidates.max_by_key(|value| (value.elements().most(), !self.is_constant(value), value.node));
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
