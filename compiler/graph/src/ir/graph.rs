//! The nodes of the unfused graph, and their roles in fusion.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use foresee_program::{DType, ReduceOp, Size};

use super::encoding::Encoding;
use super::formula::{Formula, Index, NodeId};
use super::value::Value;
use crate::constant::Constant;
use crate::network::Window;
use crate::routine::Routine;

/// A row-major buffer and where its elements come from.
pub(crate) struct Node {
    pub shape: Vec<Size>,
    pub dtype: DType,
    pub definition: Definition,
    /// The position in [`Graph::operators`] of the operator that made it.
    pub origin: usize,
}

/// Where a node's elements come from.
pub(crate) enum Definition {
    Input,
    Constant(Constant),
    /// A few floats that become part of the code.
    Table(&'static str, Vec<f32>),
    Compute(Compute),
    /// A routine, and the nodes that it reads whole.
    Routine(Routine<Size>, Vec<NodeId>),
    /// Memory that other nodes are [placed](Graph::placed) in.
    Space,
    /// A part of another node, and the nodes that must have been computed before it is read.
    Window(Window<NodeId, Size>, Vec<NodeId>),
}

/// The axes that a node's body is reduced over.
#[derive(Clone)]
pub(crate) struct Reduction {
    pub op: ReduceOp,
    pub extents: Vec<Size>,
}

#[derive(Clone)]
pub(crate) struct Compute {
    pub name: &'static str,
    pub role: Role,
    pub body: Formula,
    pub reduction: Option<Reduction>,
}

/// The core operator of a task, by which tasks fall into families.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Core {
    Conv,
    DepthwiseConv,
    GroupedConv,
    ConvTranspose,
    Dense,
    BatchMatmul,
    Attention,
    Pool,
    Softmax,
    Norm,
    Reduce,
    Elementwise,
}

impl Core {
    /// The name that a task stores.
    pub fn name(self) -> &'static str {
        match self {
            Self::Conv => "conv",
            Self::DepthwiseConv => "depthwise_conv",
            Self::GroupedConv => "grouped_conv",
            Self::ConvTranspose => "conv_transpose",
            Self::Dense => "dense",
            Self::BatchMatmul => "batch_matmul",
            Self::Attention => "attention",
            Self::Pool => "pool",
            Self::Softmax => "softmax",
            Self::Norm => "norm",
            Self::Reduce => "reduce",
            Self::Elementwise => "elementwise",
        }
    }
}

/// How fusion treats a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Cheap and without a reduction: joins its producer or its consumers.
    Light,
    /// A reduction that passes over its input about once, with its core operator: joins its consumers.
    Sweep(Core),
    /// The heavy reduction of a task, with its core operator.
    Anchor(Core),
    /// A stage that only one anchor or alternative reads, such as its padding.
    Operand,
}

/// Another way to compute an anchor, which becomes a variant of its task.
pub(crate) struct Alternative {
    pub name: &'static str,
    pub anchor: NodeId,
    /// Has the anchor's shape and values.
    pub result: NodeId,
    /// The constant that it takes in another form.
    pub weight: NodeId,
    pub rewrite: Rewrite,
}

/// What is particular to each kind of [`Alternative`].
pub(crate) enum Rewrite {
    Winograd {
        /// It multiplies the first two axes of the weights.
        matrix: Vec<Vec<f32>>,
        /// One boolean: whether the data is such that the anchor must be computed plainly after all.
        guard: NodeId,
        /// What takes its place if noise in a quiet region would show.
        strict_guard: NodeId,
    },
    /// The channels of the weights become pairs of bfloat16, for which a constant of words stands in.
    Pairs { stand_in: NodeId },
}

/// An operator that has been lowered.
pub(crate) struct Operator {
    pub op_type: String,
    /// The names of the model's nodes that it stands for.
    pub names: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub alternatives: Vec<Alternative>,
    /// Each operator so far; new nodes belong to the last.
    pub operators: Vec<Operator>,
    /// The nodes that are written into a part of another.
    pub placed: HashMap<NodeId, Window<NodeId, Size>>,
    /// Runs of nodes that are computed several times, and how often.
    pub repeats: Vec<(Range<NodeId>, Size)>,
    /// Nodes whose comparisons and roundings make no step that a user could notice.
    pub(super) seamless: HashSet<NodeId>,
    pub(super) inlined: HashSet<NodeId>,
    /// The bytes behind each decoded node, by the axes that it is stored under.
    pub(super) encodings: HashMap<NodeId, Encoding>,
    /// The elements of each small node of integers that follows from sizes which vary, as a shape does.
    pub(super) sizes: HashMap<NodeId, Vec<Size>>,
    /// Whether the user lets products round their operands to bfloat16.
    pub allows_bfloat: bool,
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl Compute {
    /// The extents of its reduction, if it has one.
    pub fn reduced(&self) -> &[Size] {
        self.reduction.as_ref().map_or(&[], |reduction| &reduction.extents)
    }
}

impl Node {
    pub fn elements(&self) -> Size {
        self.shape.iter().product()
    }

    pub fn compute(&self) -> Option<&Compute> {
        if let Definition::Compute(compute) = &self.definition { Some(compute) } else { None }
    }

    pub fn constant(&self) -> Option<&Constant> {
        if let Definition::Constant(constant) = &self.definition { Some(constant) } else { None }
    }

    pub fn role(&self) -> Option<Role> {
        self.compute().map(|compute| compute.role)
    }

    pub fn loads(&self) -> Vec<(NodeId, &Index)> {
        self.compute().map_or_else(Vec::new, |compute| compute.body.loads())
    }
}

impl Graph {
    /// Starts an operator, which stands for the model's nodes of these `names`.
    pub fn begin_operator(&mut self, op_type: &str, names: Vec<String>) {
        self.operators.push(Operator { op_type: op_type.to_owned(), names });
    }

    pub(super) fn push(&mut self, shape: &[Size], dtype: DType, definition: Definition) -> Value {
        let node = Node { shape: shape.to_vec(), dtype, definition, origin: self.operators.len().saturating_sub(1) };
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

    pub fn input(&mut self, shape: &[Size], dtype: DType) -> Value {
        self.push(shape, dtype, Definition::Input)
    }

    pub fn table(&mut self, name: &'static str, shape: &[Size], values: Vec<f32>) -> Value {
        self.push(shape, DType::F32, Definition::Table(name, values))
    }

    /// Whether `value` is known whole. The first rows of a table are not, if their number varies.
    pub fn is_constant(&self, value: &Value) -> bool {
        self[value.node].constant().is_some() && !value.varies()
    }

    /// Whether `value` is all of its node, in order.
    pub fn is_whole(&self, value: &Value) -> bool {
        value.is_contiguous() && value.elements() == self[value.node].elements()
    }

    /// Declares that the newest node, `value`, is continuous in spite of its comparisons, as a leaky ReLU is.
    pub fn seamless(&mut self, value: Value) -> Value {
        self.seamless.insert(value.node);
        value
    }

    /// The type of a formula, if it is well typed.
    pub(super) fn type_of(&self, formula: &Formula) -> DType {
        match formula {
            Formula::Literal(value) => value.dtype(),
            Formula::Number(_) => DType::F32,
            Formula::Index(_) => DType::I64,
            Formula::Binary(op, a, _) => {
                let operands = self.type_of(a);
                op.result(operands).unwrap_or(operands)
            }
            Formula::Load(node, _) => self[*node].dtype,
            Formula::Unary(_, a) | Formula::Select(_, a, _) => self.type_of(a),
            Formula::Cast(dtype, _) => *dtype,
        }
    }
}
