//! From a group of nodes to a task.

use std::collections::HashMap;

use foresee_program::{
    BinaryOp, Dag, DagBuilder, Expr, ReduceOp, Size, Source, Stage, StageId, Task, Variant, WeightTransform,
};

use super::formula::{Atom, Formula, Index, NodeId};
use super::fuse::{Feeder, Group, operands};
use super::graph::{Alternative, Compute, Core, Definition, Graph, Rewrite, Role};
use crate::error::{Lowered, refuse};

/// Leaves room, within the depth that a task allows, for indices to grow as they are cut into axes.
const MAX_MERGED_DEPTH: usize = 22;

/// A node on its way to being a stage.
#[derive(Clone)]
struct Draft {
    id: NodeId,
    shape: Vec<Size>,
    compute: Compute,
}

impl Draft {
    fn of(graph: &Graph, id: NodeId) -> Option<Draft> {
        Some(Draft { id, shape: graph[id].shape.clone(), compute: graph[id].compute()?.clone() })
    }

    /// How often the body is evaluated.
    fn points(&self) -> i64 {
        self.shape.iter().chain(self.compute.reduced()).product::<Size>().most()
    }

    /// The body at a flat position.
    fn at(&self, position: &Index) -> Formula {
        self.compute.body.substitute(&position.digits(&self.shape))
    }

    /// Gives the same elements other axes.
    fn reshape(&mut self, shape: &[Size]) {
        let axes =
            [Index::identity(shape).digits(&self.shape), Index::axes(shape.len(), self.compute.reduced())].concat();
        self.compute.body = self.compute.body.substitute(&axes);
        self.shape = shape.to_vec();
    }
}

impl Group {
    /// The task, and the node for each of its inputs.
    pub fn task(&self, graph: &Graph) -> Lowered<(Task, Vec<NodeId>)> {
        let mut drafts: Vec<Draft> = self.members.iter().filter_map(|&id| Draft::of(graph, id)).collect();
        if let Some(anchor) = self.anchor {
            // The epilogue takes the anchor's axes, so that a schedule can compute both in one tile.
            for draft in drafts.iter_mut().filter(|draft| draft.id > anchor) {
                draft.reshape(&graph[anchor].shape);
                draft.compute.body = members_first(draft.compute.body.clone(), &self.members);
            }
        }
        if let Some(Feeder { anchor, result, shape }) = &self.feeder {
            let fed =
                |draft: &&mut Draft| (anchor..=result).contains(&&draft.id) && draft.compute.role != Role::Operand;
            drafts.iter_mut().filter(fed).for_each(|draft| draft.reshape(shape));
        }
        merge_single_uses(&mut drafts);
        let (dag, inputs) = Emitter::new(graph).finish(&drafts)?;
        let op_types = self.operators(graph).map(|operator| operator.op_type.clone()).collect();
        let mut task = Task::new(self.core(graph).name(), op_types, dag);
        for alternative in graph.alternatives.iter().filter(|alternative| Some(alternative.anchor) == self.anchor) {
            task = variant(graph, alternative, &drafts, &inputs)?.into_iter().try_fold(task, Task::with_variant)?;
        }
        if self.core(graph) == Core::Attention {
            task = attention_variants(graph, &drafts, &inputs)?.into_iter().try_fold(task, Task::with_variant)?;
        }
        Ok((task, inputs.into_iter().map(|input| input.node).collect()))
    }

    /// The task that says when the variants of this group's must not run, and the node for each of its inputs.
    pub fn guard(&self, graph: &Graph) -> Lowered<Option<(Task, Vec<NodeId>)>> {
        let mut alternatives = graph.alternatives.iter().filter(|alternative| Some(alternative.anchor) == self.anchor);
        let guard = alternatives.find_map(|alternative| match alternative.rewrite {
            Rewrite::Winograd { guard, .. } => Some(guard),
            Rewrite::Pairs { .. } => None,
        });
        let group =
            |guard| Group { members: [operands(graph, guard), vec![guard]].concat(), anchor: None, feeder: None };
        guard.map(|guard| group(guard).task(graph)).transpose()
    }
}

/// One node as a computation of its own, and the node for each of its inputs.
pub(super) fn alone(graph: &Graph, shape: &[Size], compute: &Compute) -> Lowered<(Dag, Vec<NodeId>)> {
    let draft = Draft { id: NodeId(graph.nodes.len()), shape: shape.to_vec(), compute: compute.clone() };
    let (dag, inputs) = Emitter::new(graph).finish(&[draft])?;
    Ok((dag, inputs.into_iter().map(|input| input.node).collect()))
}

/// Turns `outside + member` around, so that a residual layer has one key whichever branch came first.
fn members_first(body: Formula, members: &[NodeId]) -> Formula {
    let is_member = |operand: &Formula| matches!(operand, Formula::Load(node, _) if members.contains(node));
    match body {
        Formula::Binary(op @ (BinaryOp::Add | BinaryOp::Mul), a, b) if is_member(&b) && !is_member(&a) => {
            Formula::Binary(op, b, a)
        }
        body => body,
    }
}

/// Writes each light node that is read once into its reader, unless that would compute it more often.
/// Besides saving stages, this gives one key to a Gemm and to a MatMul with an Add, and so on.
fn merge_single_uses(drafts: &mut Vec<Draft>) {
    let mut position = 0;
    while position + 1 < drafts.len() {
        let source = &drafts[position];
        let reads = |draft: &Draft| draft.compute.body.loads().iter().filter(|load| load.0 == source.id).count();
        let readers: Vec<usize> = (position + 1..drafts.len()).filter(|&k| reads(&drafts[k]) > 0).collect();
        if let [reader] = readers[..]
            && source.compute.role == Role::Light
            && reads(&drafts[reader]) == 1
            && drafts[reader].points() <= source.points()
        {
            let merged = drafts[reader].compute.body.map_leaves(&|leaf| match leaf {
                Formula::Load(node, index) if *node == source.id => source.at(index),
                other => other.clone(),
            });
            // A read inside an index is not a leaf, and stays.
            if merged.depth() <= MAX_MERGED_DEPTH && merged.loads().iter().all(|load| load.0 != source.id) {
                drafts[reader].compute.body = merged;
                drafts.remove(position);
                continue;
            }
        }
        position += 1;
    }
}

/// The forms of attention beside the plain one, which computes its scores a few rows at a time.
fn attention_variants(graph: &Graph, direct: &[Draft], inputs: &[Input]) -> Lowered<[Variant; 2]> {
    let variant = |name: &str, drafts: &[Draft]| {
        let mut emitter = Emitter::new(graph);
        for input in inputs {
            emitter.declare(input.node, input.shape.clone());
        }
        emitter.inputs_fixed = true;
        Lowered::Ok(Variant { name: name.into(), dag: emitter.finish(drafts)?.0, transforms: Vec::new() })
    };
    // A few queries do not repay laying the keys and the values out, so this form reads them where they lie.
    let (copies, mut in_place): (Vec<_>, Vec<_>) = direct.iter().cloned().partition(|it| it.compute.name == "right");
    for draft in &mut in_place {
        draft.compute.body = draft.compute.body.map_leaves(&|leaf| {
            let Formula::Load(node, index) = leaf else { return leaf.clone() };
            copies.iter().find(|copy| copy.id == *node).map_or_else(|| leaf.clone(), |copy| copy.at(index))
        });
    }
    Ok([variant(Variant::UNFUSED, direct)?, variant("in_place", &in_place)?])
}

fn variant(graph: &Graph, alternative: &Alternative, direct: &[Draft], inputs: &[Input]) -> Lowered<Option<Variant>> {
    let Some(weight) = inputs.iter().position(|input| input.node == alternative.weight) else {
        refuse!("the {} form transforms a constant that the task does not read", alternative.name);
    };
    let mut node = alternative.weight;
    let mut shape = inputs[weight].shape.clone();
    let transforms = match &alternative.rewrite {
        Rewrite::Winograd { matrix, .. } => {
            shape.iter_mut().take(2).for_each(|extent| *extent = (matrix.len() as i64).into());
            let matrix: Vec<Vec<_>> = matrix.iter().map(|row| row.iter().map(|&x| x.into()).collect()).collect();
            [0, 1].map(|axis| WeightTransform::Matrix { input: weight, axis, matrix: matrix.clone() }).to_vec()
        }
        Rewrite::Pairs { stand_in } => {
            // A long sum reads its channels in blocks, under several axes.
            let paired_axis = shape.len().saturating_sub(2);
            let [.., pairs, outputs] = graph[*stand_in].shape[..] else { unreachable!("weights have two axes") };
            if shape[paired_axis..] != [pairs * 2, outputs] {
                return Ok(None);
            }
            node = *stand_in;
            shape[paired_axis] = pairs;
            vec![WeightTransform::Pairs { input: weight, paired_axis }]
        }
    };
    let mut emitter = Emitter::new(graph);
    for (position, input) in inputs.iter().enumerate() {
        match position == weight {
            true => emitter.declare(node, shape.clone()),
            false => emitter.declare(input.node, input.shape.clone()),
        };
    }
    emitter.inputs_fixed = true;
    let mut drafts: Vec<Draft> =
        operands(graph, alternative.result).iter().filter_map(|&id| Draft::of(graph, id)).collect();
    drafts.extend(Draft::of(graph, alternative.result).map(|result| Draft { id: alternative.anchor, ..result }));
    drafts.extend(direct.iter().filter(|draft| draft.id > alternative.anchor).cloned());
    Ok(Some(Variant { name: alternative.name.to_owned(), dag: emitter.finish(&drafts)?.0, transforms }))
}

/// A node outside the task, under one shape.
struct Input {
    node: NodeId,
    shape: Vec<Size>,
    stage: StageId,
}

struct Emitter<'a> {
    graph: &'a Graph,
    builder: DagBuilder,
    stages: HashMap<NodeId, StageId>,
    name_uses: HashMap<&'static str, usize>,
    inputs: Vec<Input>,
    /// A variant must make do with the inputs of the plain form.
    inputs_fixed: bool,
}

impl<'a> Emitter<'a> {
    fn new(graph: &'a Graph) -> Self {
        Emitter {
            graph,
            builder: DagBuilder::default(),
            stages: HashMap::new(),
            name_uses: HashMap::new(),
            inputs: Vec::new(),
            inputs_fixed: false,
        }
    }

    fn finish(mut self, drafts: &[Draft]) -> Lowered<(Dag, Vec<Input>)> {
        let mut last = Vec::new();
        for Draft { id, shape, compute } in drafts {
            let body = self.expr(&compute.body, shape);
            let op = compute.reduction.as_ref().map_or(ReduceOp::Sum, |reduction| reduction.op);
            let name = self.unique(compute.name);
            last = vec![self.builder.sized(&name, shape, (op, compute.reduced()), body)];
            self.stages.insert(*id, last[0]);
        }
        match self.builder.finish(&last) {
            Ok(dag) => Ok((dag, self.inputs)),
            Err(error) => refuse!("{}", error.rule),
        }
    }

    fn unique(&mut self, name: &'static str) -> String {
        match *self.name_uses.entry(name).and_modify(|uses| *uses += 1).or_insert(1) {
            1 => name.to_owned(),
            number => format!("{name}_{number}"),
        }
    }

    fn declare(&mut self, node: NodeId, shape: Vec<Size>) -> StageId {
        let dtype = self.graph[node].dtype;
        let constant = self.graph[node].constant().is_some();
        let name = self.unique(if constant { "weight" } else { "data" });
        let stage = self.builder.push(Stage::new(&name, &shape, &[], dtype, Source::Input { constant }));
        self.inputs.push(Input { node, shape, stage });
        stage
    }

    /// The stage through which a stage of shape `reader` reads `node` at `index`.
    fn source(&mut self, node: NodeId, index: &Index, reader: &[Size]) -> StageId {
        let source = &self.graph[node];
        if let Some(&stage) = self.stages.get(&node) {
            return stage;
        }
        if let Definition::Table(name, values) = &source.definition {
            let stage = self.builder.table(name, &Vec::from_iter(source.shape.iter().map(|it| it.most())), values);
            self.stages.insert(node, stage);
            return stage;
        }
        let elementwise = source.elements() == reader.iter().product::<Size>() && *index == Index::identity(reader);
        let shape = if elementwise { reader.to_vec() } else { index.natural_shape(source.elements()) };
        let mut known = self.inputs.iter().filter(|input| input.node == node);
        let fallback = known.clone().next().filter(|_| self.inputs_fixed);
        match known.find(|input| input.shape == shape).or(fallback) {
            Some(input) => input.stage,
            None => self.declare(node, shape),
        }
    }

    fn expr(&mut self, formula: &Formula, reader: &[Size]) -> Expr {
        match formula {
            Formula::Literal(value) => Expr::from(*value),
            Formula::Number(value) => Expr::from(*value as f32),
            Formula::Index(index) => self.index(index, reader),
            Formula::Load(node, index) => {
                let stage = self.source(*node, index, reader);
                let shape = self.builder.stages()[stage.0].sizes();
                // Axes of extent 1 are named too, so that an elementwise read is plain to see.
                if shape == reader && *index == Index::identity(reader) {
                    return stage.at((0..shape.len()).map(Expr::Axis));
                }
                stage.at(index.digits(&shape).iter().map(|digit| self.index(digit, reader)).collect::<Vec<_>>())
            }
            Formula::Unary(op, a) => self.expr(a, reader).unary(*op),
            Formula::Binary(op, a, b) => self.expr(a, reader).binary(*op, self.expr(b, reader)),
            Formula::Select(c, a, b) => self.expr(c, reader).select(self.expr(a, reader), self.expr(b, reader)),
            Formula::Cast(dtype, a) => self.expr(a, reader).cast(*dtype),
        }
    }

    fn index(&mut self, index: &Index, reader: &[Size]) -> Expr {
        let mut sum = None;
        for (atom, scale) in &index.terms {
            let atom = match atom {
                Atom::Axis { id, .. } => Expr::Axis(*id),
                Atom::Div(inner, divisor) => self.index(inner, reader) / *divisor,
                Atom::Mod(inner, divisor) => self.index(inner, reader) % *divisor,
                Atom::Within(formula, _) => self.expr(formula, reader),
            };
            let term = if *scale == 1 { atom } else { atom * *scale };
            sum = Some(sum.map_or(term.clone(), |sum| sum + term));
        }
        match (sum, index.offset) {
            (None, offset) => offset.into(),
            (Some(sum), Size::Fixed(0)) => sum,
            (Some(sum), offset) => sum + offset,
        }
    }
}
