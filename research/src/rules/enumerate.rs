//! Every small graph, grouped by what it computes.

use super::form::Form;
use super::tensor::{Element, Tensor};
use foresee_rewrite::rules::{Op, Sort, Term};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use std::hash::{Hash, Hasher};
use std::num::Wrapping;

/// Four operators make 11 million graphs, and each further one multiplies that.
pub(super) const MAX_OPERATORS: usize = 4;
/// Two outputs are enough to merge a pair of siblings, and a search repeats that for more.
const MAX_OUTPUTS: usize = 2;

/// Inputs, and the operators that may meet them. No operator joins a matrix with an image, so each has its own.
pub(super) struct Domain {
    inputs: Vec<(u8, Form)>,
    ops: Vec<Op>,
    /// The extent of the inputs and constants. A tensor may have twice that.
    size: usize,
}

/// An operator, by its position in the domain's, on earlier tensors, by theirs. A split is its `First`, and adds two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Node {
    /// The later of its operands. Nodes sort by it first, so a node sorts after those that it reads.
    latest: u8,
    op: u8,
    operands: [u8; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Graph {
    pub operators: u8,
    nodes: [Node; MAX_OPERATORS],
    /// Sorted by their hashes, so that equal graphs list their outputs alike. Those past the last are `u8::MAX`.
    outputs: [u8; MAX_OUTPUTS],
}

impl Domain {
    /// The domain of matrices, and that of images.
    pub fn both() -> [Self; 2] {
        let of = |letters: &[u8], shape| {
            letters
                .iter()
                .map(move |&it| (it, Form::new(Sort::of(it).unwrap_or(Sort::Number), shape)))
                .collect::<Vec<_>>()
        };
        let for_images = |op: &Op| op.is_for_images();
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

    fn results(&self, node: Node) -> impl Iterator<Item = Op> + use<> {
        let op = self.ops[usize::from(node.op)];
        std::iter::once(op).chain(if let Op::First(axis) = op { Some(Op::Second(axis)) } else { None })
    }

    fn operands<'a>(&self, node: &'a Node) -> &'a [u8] {
        &node.operands[..self.ops[usize::from(node.op)].arity()]
    }

    fn form<E>(&self, op: Op, node: &Node, tensors: &[Tensor<E>]) -> Option<Form> {
        let forms = node.operands.map(|it| tensors[usize::from(it)].form);
        let size = self.size;
        let form = Form::of(op, &forms[..op.arity()], [size; 2])?;
        let is_small =
            form.shape[0] <= 2 * if form.sort == Sort::Image { 1 } else { size } && form.shape[1] <= 2 * size;
        let is_weight = matches!(form.sort, Sort::Kernel | Sort::GroupedKernel);
        (is_small && !(is_weight && (form.shape[2] > 3 || op == Op::Relu))).then_some(form)
    }

    /// Adds the results of `node`, if it fits.
    fn run<E: Element>(&self, node: Node, tensors: &mut Vec<Tensor<E>>) -> Option<()> {
        for op in self.results(node) {
            let form = self.form(op, &node, tensors)?;
            let operands = node.operands.map(|it| &tensors[usize::from(it)]);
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
        graph.nodes[..graph.operators.into()].iter().for_each(|&node| self.run(node, &mut tensors).unwrap_or_default());
        graph.outputs.iter().filter_map(|&output| tensors.get(usize::from(output)).cloned()).collect()
    }

    pub fn terms(&self, graph: &Graph) -> Vec<Term> {
        let mut terms: Vec<Term> = self.inputs.iter().map(|input| Term::Variable(input.0)).collect();
        for node in &graph.nodes[..graph.operators.into()] {
            let operands: Vec<Term> = self.operands(node).iter().map(|&it| terms[usize::from(it)].clone()).collect();
            terms.extend(self.results(*node).map(|op| Term::sorted(op, operands.clone())));
        }
        graph.outputs.iter().filter_map(|&output| terms.get(usize::from(output)).cloned()).collect()
    }

    /// The nodes that may follow `graph`, on distinct operands. They come in one order only, so each graph is made
    /// once.
    fn nodes_after(&self, graph: &Graph, tensors: u8) -> impl Iterator<Item = Node> + use<'_> {
        let last = graph.nodes[..graph.operators.into()].last().copied();
        let nodes = (0..).zip(&self.ops).flat_map(move |(number, op)| {
            let choices = move |position: usize| 0..if position < op.arity() { tensors } else { 1 };
            let pairs = choices(0).flat_map(move |a| choices(1).map(move |b| [a, b]));
            let pairs = pairs.filter(|[a, b]| op.arity() < 2 || a < b || (a > b && !op.commutes()));
            pairs.map(move |operands| Node { latest: operands[0].max(operands[1]), op: number, operands })
        });
        nodes.filter(move |&node| Some(node) > last)
    }

    /// Each graph of up to `limit` operators with its fingerprint, sorted by that and then by size.
    pub fn enumerate(&self, limit: usize) -> Vec<(u64, Graph)> {
        // Both signs are needed, or a ReLU would change nothing.
        let tensors = self.draw(|rng| Wrapping(rng.random_range(-40..=40)), 1);
        let start = Walk {
            domain: self,
            limit,
            hashes: tensors.iter().map(hash).collect(),
            constants: 0,
            tensors,
            found: Vec::new(),
        };
        let firsts: Vec<Node> = self.nodes_after(&Graph::default(), self.inputs.len() as u8).collect();
        let below = |&node: &Node| {
            let mut walk = start.clone();
            walk.extend(Graph::default(), 0, node);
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

/// A depth-first walk over graphs. A set of tensors is a `u32`, with a bit for each position.
#[derive(Clone)]
struct Walk<'a> {
    domain: &'a Domain,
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
        // The rotation keeps two equal hashes from cancelling.
        (graph.outputs.iter().map(hash_of).fold(0, |all: u64, it| all.rotate_left(23) ^ it), graph)
    }

    /// Notes `graph` with one more node, and all that can follow. `open` is the set of its tensors that nothing reads.
    fn extend(&mut self, mut graph: Graph, open: u32, node: Node) {
        let domain = self.domain;
        let held = self.tensors.len();
        let read = domain.operands(&node).iter().fold(0, |set, operand| set | 1 << operand);
        // Constants serve as factors and terms. Any other use only restates a property.
        let op = domain.ops[usize::from(node.op)];
        if read & self.constants != 0 && !matches!(op, Op::Add | Op::Mul | Op::MatMul | Op::Grouped(_)) {
            return;
        }
        let is_constant = read & !self.constants == 0;
        // Bits from `held` up are left over from a branch that the walk has finished.
        let earlier_constants = self.constants & ((1 << held) - 1);
        self.constants = earlier_constants | u32::from(is_constant) << held;
        let results = ((1 << domain.results(node).count()) - 1) << held;
        let open = open & !read | results;
        graph.nodes[usize::from(graph.operators)] = node;
        graph.operators += 1;
        let left = self.limit - usize::from(graph.operators);
        // Each further operator closes at most one more tensor than it opens.
        if open.count_ones() as usize > MAX_OUTPUTS + left || domain.run(node, &mut self.tensors).is_none() {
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
                domain.nodes_after(&graph, self.tensors.len() as u8).for_each(|next| self.extend(graph, open, next));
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
