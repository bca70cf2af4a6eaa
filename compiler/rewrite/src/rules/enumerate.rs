//! Every small graph, grouped by what it computes.

use super::tensor::{Element, Form, Tensor};
use super::term::{Op, Sort, Term};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use std::hash::{Hash, Hasher};
use std::num::Wrapping;

pub(super) const MAX_OPERATORS: usize = 4;
const MAX_OUTPUTS: usize = 2;

/// Inputs, and the operators that may meet them. No operator joins a matrix with an image, so each has its own.
pub(super) struct World {
    inputs: Vec<(u8, Form)>,
    ops: Vec<Op>,
    /// The extent of the inputs and constants. A tensor may have twice that.
    size: usize,
}

/// An operator, by its position in the world's, on earlier tensors, by theirs. A split is its `First`, and adds two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Step {
    latest: u8,
    op: u8,
    operands: [u8; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Graph {
    pub operators: u8,
    steps: [Step; MAX_OPERATORS],
    /// In the order of their hashes, so that equal graphs list theirs alike. Those past the last are `u8::MAX`.
    outputs: [u8; MAX_OUTPUTS],
}

impl World {
    pub fn both() -> [Self; 2] {
        let of = |letters: &[u8], shape| {
            letters
                .iter()
                .map(move |&it| (it, Form::new(Sort::of(it).unwrap_or(Sort::Number), shape)))
                .collect::<Vec<_>>()
        };
        let for_images =
            |op: &Op| op.window().is_some() || matches!(op, Op::Enlarge | Op::Widen | Op::PoolKernel | Op::UnitKernel);
        let for_matrices = |op: &Op| matches!(op, Op::Transpose | Op::MatMul | Op::Ones | Op::Identity | Op::Mul);
        let ops = |others: &dyn Fn(&Op) -> bool| {
            Op::all().into_iter().filter(|op| !others(op) && !matches!(op, Op::Second(_))).collect()
        };
        let kernels = [of(b"kl", [4, 4, 3, 3]), of(b"mn", [4, 4, 1, 1]), of(b"gh", [4, 1, 3, 3])].concat();
        [
            Self { inputs: [of(b"abcd", [3, 3, 1, 1]), of(b"s", [1; 4])].concat(), ops: ops(&for_images), size: 3 },
            Self {
                inputs: [of(b"xy", [1, 4, 4, 4]), kernels, of(b"s", [1; 4])].concat(),
                ops: ops(&for_matrices),
                size: 4,
            },
        ]
    }

    fn results(&self, step: Step) -> impl Iterator<Item = Op> + use<> {
        let op = self.ops[usize::from(step.op)];
        std::iter::once(op).chain(if let Op::First(axis) = op { Some(Op::Second(axis)) } else { None })
    }

    fn operands<'a>(&self, step: &'a Step) -> &'a [u8] {
        &step.operands[..self.ops[usize::from(step.op)].arity()]
    }

    fn form<E>(&self, op: Op, step: &Step, tensors: &[Tensor<E>]) -> Option<Form> {
        let forms = step.operands.map(|it| tensors[usize::from(it)].form);
        let size = self.size;
        let form = Form::of(op, &forms[..op.arity()], [size; 2])?;
        let is_small =
            form.shape[0] <= 2 * if form.sort == Sort::Image { 1 } else { size } && form.shape[1] <= 2 * size;
        let is_weight = matches!(form.sort, Sort::Kernel | Sort::GroupedKernel);
        (is_small && !(is_weight && (form.shape[2] > 3 || op == Op::Relu))).then_some(form)
    }

    /// Adds the results of `step`, if it fits.
    fn run<E: Element>(&self, step: Step, tensors: &mut Vec<Tensor<E>>) -> Option<()> {
        for op in self.results(step) {
            let form = self.form(op, &step, tensors)?;
            let operands = step.operands.map(|it| &tensors[usize::from(it)]);
            tensors.push(Tensor::apply(op, form, &operands[..op.arity()]));
        }
        Some(())
    }

    pub fn draw<E: Element>(&self, element: impl Fn(&mut Pcg64Mcg) -> E, seed: u64) -> Vec<Tensor<E>> {
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        self.inputs.iter().map(|&(_, form)| Tensor::new(form, |_| element(&mut rng))).collect()
    }

    pub fn outputs<E: Element>(&self, graph: &Graph, inputs: &[Tensor<E>]) -> Vec<Tensor<E>> {
        let mut tensors = inputs.to_vec();
        graph.steps[..graph.operators.into()].iter().for_each(|&step| self.run(step, &mut tensors).unwrap_or_default());
        graph.outputs.iter().filter_map(|&output| tensors.get(usize::from(output)).cloned()).collect()
    }

    pub fn terms(&self, graph: &Graph) -> Vec<Term> {
        let mut terms: Vec<Term> = self.inputs.iter().map(|input| Term::Variable(input.0)).collect();
        for step in &graph.steps[..graph.operators.into()] {
            let operands: Vec<Term> = self.operands(step).iter().map(|&it| terms[usize::from(it)].clone()).collect();
            terms.extend(self.results(*step).map(|op| Term::sorted(op, operands.clone())));
        }
        graph.outputs.iter().filter_map(|&output| terms.get(usize::from(output)).cloned()).collect()
    }

    /// The steps that may follow `graph`, on distinct operands. They come in one order only, so each graph is made once.
    fn steps_after(&self, graph: &Graph, tensors: u8) -> impl Iterator<Item = Step> + use<'_> {
        let last = graph.steps[..graph.operators.into()].last().copied();
        let steps = (0..).zip(&self.ops).flat_map(move |(number, op)| {
            let choices = move |position: usize| 0..if position < op.arity() { tensors } else { 1 };
            let pairs = choices(0).flat_map(move |a| choices(1).map(move |b| [a, b]));
            let pairs = pairs.filter(|[a, b]| op.arity() < 2 || a < b || (a > b && !op.commutes()));
            pairs.map(move |operands| Step { latest: operands[0].max(operands[1]), op: number, operands })
        });
        steps.filter(move |&step| Some(step) > last)
    }

    /// Each graph of up to `limit` operators with its fingerprint, sorted by that and then by size.
    pub fn enumerate(&self, limit: usize) -> Vec<(u64, Graph)> {
        let tensors = self.draw(|rng| Wrapping(rng.random_range(-40..=40)), 1);
        let start = Walk {
            world: self,
            limit,
            hashes: tensors.iter().map(hash).collect(),
            constants: 0,
            tensors,
            found: Vec::new(),
        };
        let firsts: Vec<Step> = self.steps_after(&Graph::default(), self.inputs.len() as u8).collect();
        let below = |&step: &Step| {
            let mut walk = start.clone();
            walk.extend(Graph::default(), 0, step);
            walk.found
        };
        let mut found: Vec<_> = firsts.par_iter().flat_map_iter(below).collect();
        found.extend((0..self.inputs.len()).map(|input| start.finish(Graph::default(), 1 << input)));
        found.par_sort_unstable();
        found
    }
}

fn hash(tensor: &Tensor<Wrapping<i64>>) -> u64 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    (tensor.form.shape, &tensor.elements).hash(&mut hasher);
    hasher.finish()
}

#[derive(Clone)]
struct Walk<'a> {
    world: &'a World,
    limit: usize,
    tensors: Vec<Tensor<Wrapping<i64>>>,
    hashes: Vec<u64>,
    /// The set of the tensors that no input changes.
    constants: u32,
    found: Vec<(u64, Graph)>,
}

impl Walk<'_> {
    /// `graph` with the tensors of the set `open` as its outputs.
    fn finish(&self, mut graph: Graph, open: u32) -> (u64, Graph) {
        let mut outputs = (0..32u8).filter(|at| open >> at & 1 == 1);
        graph.outputs = std::array::from_fn(|_| outputs.next().unwrap_or(u8::MAX));
        let hash_of = |output: &u8| self.hashes.get(usize::from(*output)).copied().unwrap_or(u64::MAX);
        graph.outputs.sort_by_key(hash_of);
        (graph.outputs.iter().map(hash_of).fold(0, |all: u64, it| all.rotate_left(23) ^ it), graph)
    }

    /// Notes `graph` with one more step, and all that can follow. `open` is the set of its tensors that nothing reads.
    fn extend(&mut self, mut graph: Graph, open: u32, step: Step) {
        let world = self.world;
        let held = self.tensors.len();
        let read = world.operands(&step).iter().fold(0, |set, operand| set | 1 << operand);
        // Constants serve as factors and terms. Any other use only restates a property.
        let op = world.ops[usize::from(step.op)];
        if read & self.constants != 0 && !matches!(op, Op::Add | Op::Mul | Op::MatMul | Op::Grouped(_)) {
            return;
        }
        self.constants = self.constants & ((1 << held) - 1) | u32::from(read & !self.constants == 0) << held;
        let open = open & !read | ((1 << world.results(step).count()) - 1) << held;
        graph.steps[usize::from(graph.operators)] = step;
        graph.operators += 1;
        let left = self.limit - usize::from(graph.operators);
        if open.count_ones() as usize > MAX_OUTPUTS + left || world.run(step, &mut self.tensors).is_none() {
            return;
        }
        self.hashes.extend(self.tensors[held..].iter().map(hash));
        // A graph that computes something twice is of interest only as a simplification of that one tensor.
        let is_repeat = |at: &usize| self.hashes[..*at].contains(&self.hashes[*at]);
        let repeats: Vec<usize> = (held..self.tensors.len()).filter(is_repeat).collect();
        if repeats.is_empty() {
            if open.count_ones() as usize <= MAX_OUTPUTS && open & self.constants == 0 {
                self.found.push(self.finish(graph, open));
            }
            if left > 0 {
                world.steps_after(&graph, self.tensors.len() as u8).for_each(|next| self.extend(graph, open, next));
            }
        } else if open.trailing_zeros() as usize >= held && open & self.constants == 0 {
            for repeat in repeats {
                self.found.push(self.finish(graph, 1 << repeat));
            }
        }
        self.tensors.truncate(held);
        self.hashes.truncate(held);
    }
}
