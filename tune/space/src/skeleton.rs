//! A sketch made concrete: its stages after any were added, and the order of each one's loops.

use crate::rules::{is_scores, reduces_rows, table_axes};
use crate::sketch::{Form, Sketch, direct_reads, shared_rows};
use foresee_program::{BinaryOp, Dag, Expr, StageId, Step, Task};

/// How a stage's loops are laid out.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Layout {
    /// An input, a table or an inlined stage.
    NoLoops,
    /// Outer tiles, the reduction, inner tiles.
    Plain,
    /// Outer tiles, inner tiles, and the reduction in vectors.
    Rows,
    /// As `Plain`, with these axes unrolled innermost but for the vector.
    Unrolled(Vec<usize>),
    /// Four spatial and two reduction levels; if there is a `host`, its loops stand in for the outer two.
    Tiled {
        host: Option<usize>,
    },
    /// Three levels that follow those of this tiled stage.
    Host(usize),
    Custom(Vec<Step>),
}

/// One of a stage's loops: which axis it walks, and at which level of its split, 0 being the outermost.
pub(crate) type Level = (usize, usize);

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub layout: Layout,
    pub shape: Vec<i64>,
    pub reduce: Vec<i64>,
    pub is_output: bool,
    /// Whether it is the scores of an attention.
    pub is_scores: bool,
    /// The stages with loops that read this one.
    pub readers: Vec<usize>,
    /// For each spatial axis, what the length of its inner tile must be a multiple of.
    pub blocks: Vec<i64>,
    /// The constants that this stage alone reads, by plain indices.
    pub constants: Vec<usize>,
    /// Whether one element serves a whole row of a tile, as in a convolution, so that wide tiles save loads.
    pub shares_operands: bool,
    /// The axes that the rows of a register tile should lie along, innermost first.
    pub row_axes: Vec<usize>,
    /// The loops, outermost first.
    pub order: Vec<Level>,
}

impl Node {
    fn new(layout: Layout, shape: Vec<i64>, reduce: Vec<i64>) -> Self {
        let blocks = vec![1; shape.len()];
        let readers = Vec::new();
        let constants = Vec::new();
        let order = Vec::new();
        Self {
            layout,
            shape,
            reduce,
            is_output: false,
            is_scores: false,
            readers,
            blocks,
            constants,
            shares_operands: false,
            row_axes: Vec::new(),
            order,
        }
    }

    pub fn is_tiled(&self) -> bool {
        matches!(self.layout, Layout::Tiled { .. })
    }

    pub fn has_genes(&self) -> bool {
        !matches!(self.layout, Layout::NoLoops | Layout::Custom(_))
    }

    /// The extent of a spatial or reduction axis.
    pub fn extent(&self, axis: usize) -> i64 {
        self.shape.get(axis).copied().unwrap_or_else(|| self.reduce[axis - self.shape.len()])
    }

    pub fn axes(&self) -> std::ops::Range<usize> {
        0..self.shape.len() + self.reduce.len()
    }

    /// How many loops an axis is split into.
    pub fn levels(&self, axis: usize) -> usize {
        match (&self.layout, axis < self.shape.len()) {
            (Layout::Tiled { .. }, true) => 4,
            (Layout::Host(_), _) => 3,
            (Layout::Tiled { .. }, false) | (_, true) => 2,
            (_, false) => 1,
        }
    }

    /// How many of the first loops may run in parallel.
    pub fn outer_loops(&self) -> usize {
        self.shape.len() * if self.is_tiled() || matches!(self.layout, Layout::Host(_)) { 2 } else { 1 }
    }

    /// How many of the first loops another stage may be computed in.
    pub fn hosting_loops(&self) -> usize {
        self.outer_loops() + if self.is_tiled() { self.axes().len() } else { 0 }
    }

    /// The axis that vectors run along.
    pub fn vector_axis(&self) -> usize {
        self.shape.iter().rposition(|&extent| extent > 1).unwrap_or(0)
    }

    fn arrange(&mut self) {
        let rank = self.shape.len();
        let spatial = |level| (0..rank).map(move |axis| (axis, level));
        let reduce = |level| (rank..self.axes().end).map(move |axis| (axis, level));
        self.order = match &self.layout {
            Layout::NoLoops | Layout::Custom(_) => Vec::new(),
            Layout::Plain => spatial(0).chain(reduce(0)).chain(spatial(1)).collect(),
            Layout::Rows => spatial(0).chain(spatial(1)).chain(reduce(0)).collect(),
            Layout::Unrolled(axes) => {
                let (inner, outer): (Vec<_>, Vec<_>) = spatial(1).partition(|l| axes.contains(&l.0) || l.0 + 1 == rank);
                spatial(0).chain(outer).chain(reduce(0)).chain(inner).collect()
            }
            Layout::Tiled { .. } => spatial(0)
                .chain(spatial(1))
                .chain(reduce(0))
                .chain(spatial(2))
                .chain(reduce(1))
                .chain(spatial(3))
                .collect(),
            Layout::Host(_) => spatial(0).chain(spatial(1)).chain(spatial(2)).collect(),
        };
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Skeleton {
    pub variant: String,
    /// The steps that add and inline stages.
    pub prefix: Vec<Step>,
    /// One for each stage after `prefix`.
    pub nodes: Vec<Node>,
}

impl Skeleton {
    pub fn new(sketch: &Sketch<'_>, task: &Task) -> Self {
        let dag = sketch.dag();
        let compiled = task.compiled().variant(&sketch.variant.name).map_or(dag, |variant| &variant.dag);
        let adds = |id: StageId| matches!(sketch.form(id), Form::CacheWrite | Form::Factored(_));
        // Where a stage's computing happens; a stage that was added to comes out one later.
        let position = |id: StageId| id.0 + dag.ids().take(id.0).filter(|&earlier| adds(earlier)).count();
        let mut prefix = Vec::new();
        let mut nodes = Vec::new();
        for id in dag.ids() {
            let def = &dag[id];
            let stage = nodes.len();
            let plain = if reduces_rows(dag, id) { Layout::Rows } else { Layout::Plain };
            let layout = match sketch.form(id) {
                _ if def.body().is_none() => Layout::NoLoops,
                Form::Inline => {
                    prefix.push(Step::Inline { stage });
                    Layout::NoLoops
                }
                Form::Plain => match sketch.forms.iter().position(|form| *form == Form::Fused(id)) {
                    Some(tiled) => Layout::Host(position(StageId(tiled))),
                    None => plain,
                },
                Form::Factored(_) | Form::PerThread(_) | Form::AcrossThreads(_) => plain,
                Form::Tiled => Layout::Tiled { host: None },
                Form::Fused(reader) => Layout::Tiled { host: Some(position(*reader)) },
                Form::CacheWrite => Layout::Tiled { host: Some(stage + 1) },
                Form::Unrolled => Layout::Unrolled(table_axes(dag, id)),
                Form::Custom(steps) => Layout::Custom(steps.clone()),
            };
            // Tiles along vectors and sums are chosen for the most that those can be. One that just spanned this
            // instance would leave a scrap at the next size.
            let mut shape = def.shape.clone();
            shape.last_mut().into_iter().zip(compiled[id].shape.last()).for_each(|(own, &most)| *own = most);
            let mut node = Node::new(layout, shape.clone(), compiled[id].reduce_extents().to_vec());
            node.is_scores = is_scores(dag, id);
            if node.is_tiled() {
                node.constants = packable(dag, id).map(position).collect();
                (node.shares_operands, node.row_axes) = shared_rows(&shape, &direct_reads(dag, id));
            } else if node.has_genes() {
                node.blocks = blocks(sketch, id);
            }
            let result = match *sketch.form(id) {
                Form::CacheWrite => {
                    prefix.push(Step::CacheWrite { stage, scope: "local".into() });
                    Some(Node::new(Layout::Host(stage), shape, Vec::new()))
                }
                Form::Factored(parts) if !node.reduce.is_empty() => {
                    let iter = def.shape.len();
                    prefix.push(Step::Split { stage, iter, lengths: vec![parts], inner_first: false });
                    prefix.push(Step::Rfactor { stage, iter, position: 0 });
                    node.shape.insert(0, parts);
                    node.blocks.insert(0, 1);
                    node.reduce[0] = (node.reduce[0] + parts - 1) / parts.max(1);
                    Some(Node::new(Layout::Plain, shape, vec![parts]))
                }
                _ => None,
            };
            let mut last = match result {
                Some(result) => {
                    nodes.push(Node { readers: vec![stage + 1], ..node });
                    result
                }
                None => node,
            };
            last.readers = sketch.readers(id).into_iter().map(position).collect();
            last.is_output = dag.outputs().contains(&id);
            nodes.push(last);
        }
        nodes.iter_mut().for_each(Node::arrange);
        Self { variant: sketch.variant.name.clone(), prefix, nodes }
    }
}

fn packable(dag: &Dag, stage: StageId) -> impl Iterator<Item = StageId> {
    let all: Vec<_> = dag.ids().flat_map(|id| direct_reads(dag, id)).collect();
    let linear = |index: &Expr| {
        !index.any(&|node| {
            !matches!(
                node,
                Expr::Axis(_) | Expr::Int(_) | Expr::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul, ..)
            )
        })
    };
    direct_reads(dag, stage).into_iter().filter_map(move |(from, indices)| {
        let read_once = all.iter().filter(|read| read.0 == from).count() == 1;
        (dag[from].is_constant() && read_once && indices.iter().all(linear)).then_some(from)
    })
}

/// Tiles that line up with what a stage reads: an axis taken modulo n is best walked n at a time, and an axis
/// that a table-driven producer unrolls is best walked whole.
fn blocks(sketch: &Sketch<'_>, stage: StageId) -> Vec<i64> {
    let dag = sketch.dag();
    let shape = &sketch.dag()[stage].shape;
    let mut blocks = vec![1; shape.len()];
    let mut set = |axis: usize, length: i64| {
        if axis + 1 < shape.len() && (1..=16).contains(&length) {
            blocks[axis] = length.min(shape[axis]);
        }
    };
    if *sketch.form(stage) == Form::Unrolled {
        table_axes(dag, stage).into_iter().filter(|&axis| axis < shape.len()).for_each(|axis| set(axis, shape[axis]));
    }
    for (from, indices) in sketch.reads(stage) {
        let unrolled = if *sketch.form(from) == Form::Unrolled { table_axes(dag, from) } else { Vec::new() };
        for (position, index) in indices.iter().enumerate() {
            match index {
                Expr::Axis(axis) if unrolled.contains(&position) && *axis < shape.len() => set(*axis, shape[*axis]),
                Expr::Binary(BinaryOp::Mod, a, b) => {
                    if let (Expr::Axis(axis), Expr::Int(length)) = (&**a, &**b) {
                        set(*axis, *length);
                    }
                }
                _ => {}
            }
        }
    }
    blocks
}
