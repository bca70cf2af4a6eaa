//! Finding where a rule fits a graph, and building its other side there.

use super::arena::Arena;
use super::node::{Filling, Geometry, Id, Operator, Pool};
use crate::rules::{Op, Rule, Term, Window, operators, variables};

/// The side of the largest identity matrix that a rule may bring in. It is stored whole, in 64 MiB.
const MAX_IDENTITY: i64 = 4096;

/// One direction of a rule.
pub(super) struct Substitution<'a> {
    pub from: &'a [Term],
    pub to: &'a [Term],
    /// The axes that 0 and 1 stand for. A rule with no operator that tells axes apart holds along any.
    axes: [Option<usize>; 2],
}

impl<'a> Substitution<'a> {
    pub fn all(rules: &'a [Rule]) -> Vec<Self> {
        let substitution = |(from, to)| {
            let uses = |wanted: &dyn Fn(Op) -> bool| operators(from).chain(operators(to)).any(wanted);
            // Axes count from the last: rows and columns are 1 and 0, and batch and channels are 3 and 2.
            let axes = if uses(&|op| matches!(op, Op::MatMul | Op::Transpose | Op::Identity)) {
                [Some(1), Some(0)]
            } else if uses(&Op::is_for_images) {
                [Some(3), Some(2)]
            } else {
                [None; 2]
            };
            Self { from, to, axes }
        };
        rules.iter().flat_map(Rule::directions).map(substitution).collect()
    }
}

/// What a rule's variables, axes and windows stand for at one place in a graph.
#[derive(Clone, Default)]
struct Match {
    variables: Vec<(u8, Id)>,
    axes: [Option<usize>; 2],
    /// What "any window" stands for, in a convolution and in a pool.
    geometry: Option<Geometry>,
    pool: Option<Pool>,
    roots: Vec<Id>,
}

/// Fills an empty `slot`, and says whether it holds `value`.
fn bind<T: PartialEq + Copy>(slot: &mut Option<T>, value: T) -> bool {
    *slot.get_or_insert(value) == value
}

fn centred_pool(is_maximum: bool) -> Option<Pool> {
    Some(Pool { is_maximum, kernel: [3; 2], counts_padding: !is_maximum, geometry: Geometry::centred(&[3; 2])? })
}

fn filling(op: Op) -> Option<Filling> {
    let all = [
        (Op::Ones, Filling::Ones),
        (Op::Identity, Filling::Identity),
        (Op::PoolKernel, Filling::Ninths),
        (Op::UnitKernel, Filling::Centre),
    ];
    all.into_iter().find(|pair| pair.0 == op).map(|pair| pair.1)
}

impl Match {
    fn bind_axis(&mut self, label: u8, axis: usize) -> bool {
        self.axes[usize::from(1 - label)] != Some(axis) && bind(&mut self.axes[usize::from(label)], axis)
    }

    /// Whether the node `id` is an `op`.
    fn admits(&mut self, arena: &Arena, op: Op, id: Id) -> bool {
        let node = &arena[id];
        match (op, node.operator) {
            (Op::Conv(window) | Op::Grouped(window), Operator::Conv { geometry, .. }) => {
                let image = &arena[node.inputs[0]].shape;
                let kernel = &arena[node.inputs[1]].shape;
                (image[1] == kernel[1]) == matches!(op, Op::Conv(_))
                    && match window {
                        Window::Any => bind(&mut self.geometry, geometry),
                        Window::Same => Geometry::centred(&kernel[2..]) == Some(geometry),
                    }
            }
            (Op::Average(window) | Op::Maximum(window), Operator::Pool(pool)) => {
                pool.is_maximum == matches!(op, Op::Maximum(_))
                    && match window {
                        Window::Any => bind(&mut self.pool, pool),
                        Window::Same => centred_pool(pool.is_maximum) == Some(pool),
                    }
            }
            (Op::Concat(label), Operator::Concat(axis))
            | (Op::First(label) | Op::Second(label), Operator::Slice { axis, .. }) => self.bind_axis(label, axis),
            (_, Operator::Constant(own)) => filling(op) == Some(own),
            (Op::Add, Operator::Add)
            | (Op::Mul, Operator::Mul)
            | (Op::Scale, Operator::Scale)
            | (Op::Relu, Operator::Relu)
            | (Op::Transpose, Operator::Transpose)
            | (Op::MatMul, Operator::MatMul { .. })
            | (Op::Enlarge, Operator::Enlarge)
            | (Op::Widen, Operator::Widen) => true,
            _ => false,
        }
    }

    /// Every way in which this can go on so that `term` is the node `id`.
    fn extend(mut self, arena: &Arena, term: &Term, id: Id) -> Vec<Self> {
        let (op, operands) = match term {
            Term::Apply(op, operands) if self.admits(arena, *op, id) => (*op, operands),
            Term::Apply(..) => return Vec::new(),
            Term::Variable(letter) => {
                let bound = self.variable(*letter);
                self.variables.extend(bound.is_none().then_some((*letter, id)));
                return Vec::from_iter(bound.is_none_or(|bound| bound == id).then_some(self));
            }
        };
        let inputs = &arena[id].inputs;
        // With `swapped` at 1, `at ^ swapped` takes the two inputs in the other order.
        let in_order = |swapped: usize| {
            operands.iter().enumerate().fold(vec![self.clone()], |ways, (at, operand)| {
                ways.into_iter().flat_map(|way| way.extend(arena, operand, inputs[at ^ swapped])).collect()
            })
        };
        (0..=usize::from(op.commutes() && inputs[0] != inputs[1])).flat_map(in_order).collect()
    }

    fn variable(&self, letter: u8) -> Option<Id> {
        self.variables.iter().find(|bound| bound.0 == letter).map(|bound| bound.1)
    }

    /// Where along `label` a concatenation inside `term` joins it.
    fn cut(&self, arena: &mut Arena, term: &Term, label: u8, like: &[i64]) -> Option<i64> {
        let Term::Apply(op, operands) = term else { return None };
        if *op == Op::Concat(label) {
            let first = self.build(arena, &operands[0], like)?;
            return Some(extent_of(arena, first, self.axes[usize::from(label)]?));
        }
        cut_sources(*op, label)
            .into_iter()
            .find_map(|(operand, label)| self.cut(arena, &operands[operand], label, like))
    }

    /// `term` as a node. A constant takes its extents from `like`.
    fn build(&self, arena: &mut Arena, term: &Term, like: &[i64]) -> Option<Id> {
        let (op, operands) = match term {
            Term::Variable(letter) => return self.variable(*letter),
            Term::Apply(op, operands) => (*op, operands),
        };
        if let Some(filling) = filling(op) {
            let shape = match filling {
                Filling::Ones => like.to_vec(),
                Filling::Identity => vec![*like.last().filter(|&&size| size <= MAX_IDENTITY)?; 2],
                _ => vec![*like.get(1)?, 1, 3, 3],
            };
            return Some(arena.constant(filling, shape));
        }
        let inputs: Vec<Id> = operands.iter().map(|operand| self.build(arena, operand, like)).collect::<Option<_>>()?;
        let axis = |label: u8| self.axes[usize::from(label)];
        let operator = match op {
            Op::Conv(window) | Op::Grouped(window) => {
                let image = &arena[inputs[0]].shape;
                let kernel = &arena[inputs[1]].shape;
                let geometry = if window == Window::Any { self.geometry } else { Geometry::centred(kernel.get(2..)?) };
                let fits = if matches!(op, Op::Conv(_)) { kernel.get(1) } else { kernel.first() } == image.get(1);
                Operator::Conv { geometry: geometry.filter(|_| fits)?, flipped: false }
            }
            Op::Average(Window::Same) | Op::Maximum(Window::Same) => {
                Operator::Pool(centred_pool(matches!(op, Op::Maximum(_)))?)
            }
            Op::Average(_) | Op::Maximum(_) => {
                Operator::Pool(self.pool.filter(|it| it.is_maximum == matches!(op, Op::Maximum(_)))?)
            }
            Op::Concat(label) => Operator::Concat(axis(label)?),
            Op::First(label) | Op::Second(label) => {
                let axis = axis(label)?;
                let cut = self.cut(arena, &operands[0], label, like)?;
                let (start, end) =
                    if matches!(op, Op::First(_)) { (0, cut) } else { (cut, extent_of(arena, inputs[0], axis)) };
                Operator::Slice { axis, start, end }
            }
            Op::Add => Operator::Add,
            Op::Mul => Operator::Mul,
            Op::Scale => Operator::Scale,
            Op::Relu => Operator::Relu,
            Op::Transpose => Operator::Transpose,
            Op::MatMul => Operator::MatMul { flipped: false },
            Op::Enlarge => Operator::Enlarge,
            Op::Widen => Operator::Widen,
            Op::Ones | Op::Identity | Op::PoolKernel | Op::UnitKernel => return None,
        };
        arena.make(operator, &inputs)
    }
}

/// The operands, each with an axis, from which `op` takes its cut along `label`, in order.
fn cut_sources(op: Op, label: u8) -> Vec<(usize, u8)> {
    match (op, label) {
        (Op::First(own) | Op::Second(own), _) if own == label => vec![],
        (Op::Add | Op::Mul | Op::Concat(_), _) => vec![(0, label), (1, label)],
        (Op::Transpose, _) => vec![(0, 1 - label)],
        (Op::MatMul, 1) => vec![(1, 1)],
        (Op::Conv(_), 1) => vec![(1, 0)],
        (Op::Grouped(_), 1) => vec![(0, 1), (1, 0)],
        _ if op == Op::Widen || op.arity() == 0 => vec![],
        _ => vec![(0, label)],
    }
}

fn extent_of(arena: &Arena, id: Id, axis: usize) -> i64 {
    arena[id].shape.iter().rev().nth(axis).copied().unwrap_or(0)
}

/// For each place among `sites` where `substitution` fits, the nodes that it replaces, each with its replacement.
pub(super) fn apply(arena: &mut Arena, sites: &[Id], substitution: &Substitution<'_>) -> Vec<Vec<(Id, Id)>> {
    let mut ways = vec![Match { axes: substitution.axes, ..Match::default() }];
    for term in substitution.from {
        let Term::Apply(op, _) = term else { return Vec::new() };
        let arena = &*arena;
        let roots: Vec<Id> = sites.iter().copied().filter(|&id| Match::default().admits(arena, *op, id)).collect();
        let pairs =
            ways.iter().flat_map(|way| roots.iter().filter(|id| !way.roots.contains(id)).map(move |&id| (way, id)));
        let extended = pairs.flat_map(|(way, id)| {
            Match { roots: [&way.roots[..], &[id]].concat(), ..way.clone() }.extend(arena, term, id)
        });
        ways = extended.collect();
    }
    let mut found = Vec::new();
    let has_constants = operators(substitution.to).any(|op| op.arity() == 0);
    let has_splits = operators(substitution.from).any(|op| matches!(op, Op::First(_) | Op::Second(_)));
    for mut way in ways {
        // A slice is the rule's split only if it cuts where that would, so building the side again must give the same
        // nodes.
        let is_faithful = |(&root, term): (&Id, &Term)| way.build(arena, term, &[]) == Some(root);
        if has_splits && !way.roots.iter().zip(substitution.from).all(is_faithful) {
            continue;
        }
        // Joining along an axis that the rule leaves open pays only where it undoes a split.
        let mut bound = variables(substitution.from).into_iter().filter_map(|letter| way.variable(letter));
        let split =
            bound.find_map(|id| if let Operator::Slice { axis, .. } = arena[id].operator { Some(axis) } else { None });
        if let (Some(axis), [None, None], Some(Op::Concat(label))) =
            (split, way.axes, operators(substitution.to).find(|op| matches!(op, Op::Concat(_))))
        {
            way.bind_axis(label, axis);
        }
        let mut shapes: Vec<_> =
            way.roots.iter().chain(way.variables.iter().map(|it| &it.1)).map(|&id| arena[id].shape.clone()).collect();
        // A constant has no shape of its own, so it tries that of each node in the match.
        shapes.truncate(if has_constants { usize::MAX } else { 1 });
        found.extend(shapes.iter().find_map(|like| {
            let built = way.roots.iter().zip(substitution.to).map(|(&old, term)| {
                let new = way.build(arena, term, like)?;
                (arena[new].shape == arena[old].shape).then_some((old, new))
            });
            built.collect::<Option<Vec<_>>>()
        }));
    }
    found
}
