//! TVM's tensor expressions as a task. Stages keep TVM's order, since steps name them by position.

use std::collections::{HashMap, HashSet};

use foresee_program::{
    BinaryOp, DType, Dag, DagBuilder, DagError, Expr, ReduceOp, Scalar, Source, StageId, Task, UnaryOp,
};

use crate::fold;
use crate::nodes::{Node, NodeError, Nodes};

/// The deepest chain of stages and operations, which also ends a cycle.
const MAX_NESTING: usize = 256;
/// The most operations in a task when it is written out, since shared nodes could multiply them without bound.
const MAX_OPERATIONS: usize = 50_000;
const MAX_AXES: usize = 32;

/// Why TVM's tensors are no task.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ComputeError {
    #[error(transparent)]
    Node(#[from] NodeError),
    #[error(transparent)]
    Dag(#[from] DagError),
    #[error("it uses the type {name}")]
    ElementType { name: String },
    #[error("a stage has {count} results, not one")]
    Results { count: usize },
    #[error("a tensor has more than {MAX_AXES} axes")]
    TooManyAxes,
    #[error("it is more than {MAX_NESTING} levels deep, or has more than {MAX_OPERATIONS} operations")]
    TooLarge,
    #[error("it has an operation of the kind {node_type:?}")]
    Operation { node_type: String },
    #[error("it has an expression of the kind {node_type:?}")]
    Expression { node_type: String },
    #[error("it calls {name:?}")]
    Function { name: String },
    #[error("it reduces by {node_type:?}")]
    Combiner { node_type: String },
    #[error("a reduction has an initial value of its own")]
    InitialValue,
    #[error("the extent of an axis is not fixed")]
    VariableExtent,
    #[error("it has a size that is not fixed")]
    VariableSize,
}

/// Each variable of a stage, by its node.
type Scope = HashMap<usize, Expr>;

#[derive(Default)]
struct Translator {
    dag: DagBuilder,
    /// The stage of each operation's node.
    stages: HashMap<usize, StageId>,
    /// The nodes of the inputs that TVM may lay out as it likes, which are the weights.
    weights: HashSet<usize>,
    /// The tag and name of each computed stage.
    labels: Vec<String>,
    nesting: usize,
    operations: usize,
}

/// The task that `tensors`, a saved array of its inputs and outputs, define.
pub(crate) fn task(tensors: &str) -> Result<Task, ComputeError> {
    let nodes = Nodes::parse(tensors)?;
    let mut translator = Translator::default();
    let mut outputs = Vec::new();
    for tensor in nodes.root()?.items()? {
        if tensor.child("op")?.kind() != "PlaceholderOp" {
            outputs.push(translator.stage(tensor)?);
        }
    }
    outputs.dedup();
    outputs.retain(|&id| !translator.dag.stages().iter().any(|stage| stage.reads(id)));

    // A weight may be met before the stage that says it is one.
    let weights: HashSet<_> = translator.weights.iter().filter_map(|node| translator.stages.get(node)).collect();
    let mut dag = DagBuilder::default();
    for (position, mut stage) in translator.dag.stages().iter().cloned().enumerate() {
        if let Source::Input { constant } = &mut stage.source {
            *constant = weights.contains(&StageId(position));
        }
        dag.push(stage);
    }
    let dag = dag.finish(&outputs)?;
    let ops = dag.stages().iter().filter(|stage| stage.body().is_some()).map(|stage| stage.name.clone()).collect();
    Ok(Task::new(core(&translator.labels, &dag), ops, dag))
}

/// The core operator by TVM's tags and names, or failing those by the form of the stages.
fn core(labels: &[String], dag: &Dag) -> &'static str {
    let known: [(&[&str], &str); 9] = [
        (&["depthwise"], "depthwise_conv"),
        (&["group", "conv"], "grouped_conv"),
        (&["conv", "transpose"], "conv_transpose"),
        (&["conv"], "conv"),
        (&["batch_matmul"], "batch_matmul"),
        (&["dense"], "dense"),
        (&["matmul"], "dense"),
        (&["pool"], "pool"),
        (&["softmax"], "softmax"),
    ];
    let named = |words: &[&str]| labels.iter().any(|label| words.iter().all(|word| label.contains(word)));
    let is_load = |expr: &Expr| matches!(expr, Expr::Load(..));
    let reductions = || dag.stages().iter().filter(|stage| stage.reduction().is_some());
    match known.into_iter().find(|(words, _)| named(words)) {
        Some((_, core)) => core,
        None if reductions().any(
            |it| matches!(it.body(), Some(Expr::Binary(BinaryOp::Mul, a, b)) if a != b && is_load(a) && is_load(b)),
        ) =>
        {
            "dense"
        }
        None if reductions().next().is_some() => "reduce",
        None => "elementwise",
    }
}

fn dtype(node: Node<'_>) -> Result<DType, ComputeError> {
    match node.text("dtype")? {
        "float32" => Ok(DType::F32),
        "int32" | "int64" => Ok(DType::I64),
        "bool" | "uint1" => Ok(DType::Bool),
        other => Err(ComputeError::ElementType { name: other.into() }),
    }
}

fn only<'a>(nodes: Vec<Node<'a>>) -> Result<Node<'a>, ComputeError> {
    if let [only] = nodes[..] { Ok(only) } else { Err(ComputeError::Results { count: nodes.len() }) }
}

impl Translator {
    /// Adds the stage of `tensor`, after those that it reads.
    fn stage(&mut self, tensor: Node<'_>) -> Result<StageId, ComputeError> {
        let op = tensor.child("op")?;
        if let Some(&id) = self.stages.get(&op.id) {
            return Ok(id);
        }
        let extents = tensor.children("shape")?;
        if extents.len() > MAX_AXES {
            return Err(ComputeError::TooManyAxes);
        }
        let shape =
            extents.into_iter().map(|it| self.integer(it, &Scope::new(), &[])).collect::<Result<Vec<_>, _>>()?;
        let id = match op.kind() {
            "PlaceholderOp" => self.dag.input(op.text("name")?, &shape, dtype(tensor)?),
            "ComputeOp" => self.computed(op, &shape)?,
            other => return Err(ComputeError::Operation { node_type: other.into() }),
        };
        self.stages.insert(op.id, id);
        Ok(id)
    }

    fn computed(&mut self, op: Node<'_>, shape: &[i64]) -> Result<StageId, ComputeError> {
        let name = op.text("name")?;
        let attributes = op.child("attrs")?;
        let body = only(op.children("body")?)?;
        for weight in attributes.entry("layout_free_placeholders").map_or(Ok(Vec::new()), Node::items)? {
            self.weights.insert(weight.child("op")?.id);
        }
        self.labels.extend([op.text("tag")?, name].map(str::to_lowercase));
        let mut scope = Scope::new();
        for (position, axis) in op.children("axis")?.into_iter().enumerate() {
            scope.insert(axis.child("var")?.id, Expr::Axis(position));
        }
        if body.kind() == "Reduce" {
            return self.reduction(name, shape, body, scope);
        }
        let body = self.expr(body, &scope)?;
        let table = attributes.entry("const_matrix").and_then(|_| fold::values(&body, shape));
        Ok(match table.filter(|values| matches!(values.first(), Some(Scalar::F32(_)))) {
            Some(values) => self.dag.table(name, shape, &values.into_iter().map(Scalar::to_f32).collect::<Vec<_>>()),
            None => self.dag.compute(name, shape, |_| body),
        })
    }

    fn reduction(
        &mut self,
        name: &str,
        shape: &[i64],
        reduce: Node<'_>,
        mut scope: Scope,
    ) -> Result<StageId, ComputeError> {
        let op = match only(reduce.child("combiner")?.children("result")?)?.kind() {
            "Add" => ReduceOp::Sum,
            "Mul" => ReduceOp::Product,
            "Max" => ReduceOp::Max,
            "Min" => ReduceOp::Min,
            other => return Err(ComputeError::Combiner { node_type: other.into() }),
        };
        if reduce.children("init").is_ok_and(|initial| !initial.is_empty()) {
            return Err(ComputeError::InitialValue);
        }
        let mut extents = Vec::new();
        for axis in reduce.children("axis")? {
            let range = axis.child("dom")?;
            let counter = Expr::Axis(shape.len() + extents.len());
            extents.push(self.integer(range.child("extent")?, &scope, shape)?);
            let start = self.integer(range.child("min")?, &scope, shape)?;
            scope.insert(axis.child("var")?.id, if start == 0 { counter } else { counter + start });
        }
        let term = self.expr(only(reduce.children("source")?)?, &scope)?;
        let term = match (self.expr(reduce.child("condition")?, &scope)?, Scalar::identity(op, dtype(reduce)?)) {
            (Expr::Bool(true), _) => term,
            (condition, Scalar::F32(identity)) => condition.select(term, identity),
            (condition, identity) => condition.select(term, identity.to_i64()),
        };
        Ok(self.dag.reduce(name, shape, op, &extents, |_, _| term))
    }

    /// An extent or a start, which must be the same for every element of a stage of this shape.
    fn integer(&mut self, node: Node<'_>, scope: &Scope, shape: &[i64]) -> Result<i64, ComputeError> {
        let value = fold::constant(&self.expr(node, scope)?, shape);
        value.map(Scalar::to_i64).ok_or(ComputeError::VariableExtent)
    }

    fn expr(&mut self, node: Node<'_>, scope: &Scope) -> Result<Expr, ComputeError> {
        self.nesting += 1;
        self.operations += 1;
        if self.nesting > MAX_NESTING || self.operations > MAX_OPERATIONS {
            return Err(ComputeError::TooLarge);
        }
        let expr = self.operation(node, scope)?;
        self.nesting -= 1;
        Ok(expr)
    }

    fn all(&mut self, nodes: Vec<Node<'_>>, scope: &Scope) -> Result<Vec<Expr>, ComputeError> {
        nodes.into_iter().map(|node| self.expr(node, scope)).collect()
    }

    fn operation(&mut self, node: Node<'_>, scope: &Scope) -> Result<Expr, ComputeError> {
        let mut operand = |name: &str| self.expr(node.child(name)?, scope);
        Ok(match node.kind() {
            "IntImm" if dtype(node)? == DType::Bool => Expr::Bool(node.number::<i64>("value")? != 0),
            "IntImm" => Expr::Int(node.number("value")?),
            "FloatImm" => {
                // Any other float than float32 is refused.
                dtype(node)?;
                node.number::<f32>("value")?.into()
            }
            "Var" | "SizeVar" => scope.get(&node.id).cloned().ok_or(ComputeError::VariableSize)?,
            "Cast" => operand("value")?.cast(dtype(node)?),
            "Not" => operand("a")?.unary(UnaryOp::Not),
            "Select" => operand("condition")?.select(operand("true_value")?, operand("false_value")?),
            "ProducerLoad" => {
                let indices = self.all(node.children("indices")?, scope)?;
                self.stage(node.child("producer")?)?.at(indices)
            }
            "Call" => call(node.child("op")?.content(), self.all(node.children("args")?, scope)?)?,
            kind => {
                let (op, swapped) = binary(kind).ok_or_else(|| ComputeError::Expression { node_type: kind.into() })?;
                let a = operand("a")?;
                let b = operand("b")?;
                if swapped { b.binary(op, a) } else { a.binary(op, b) }
            }
        })
    }
}

/// The operation, and whether its operands change places. TVM's two kinds of integer division agree on indices.
fn binary(kind: &str) -> Option<(BinaryOp, bool)> {
    let op = match kind {
        "Add" => BinaryOp::Add,
        "Sub" => BinaryOp::Sub,
        "Mul" => BinaryOp::Mul,
        "Div" | "FloorDiv" => BinaryOp::Div,
        "Mod" | "FloorMod" => BinaryOp::Mod,
        "Min" => BinaryOp::Min,
        "Max" => BinaryOp::Max,
        "LT" | "GT" => BinaryOp::Lt,
        "LE" | "GE" => BinaryOp::Le,
        "EQ" => BinaryOp::Eq,
        "NE" => BinaryOp::Ne,
        "And" => BinaryOp::And,
        "Or" => BinaryOp::Or,
        _ => return None,
    };
    Some((op, kind.starts_with('G')))
}

fn call(function: &str, arguments: Vec<Expr>) -> Result<Expr, ComputeError> {
    use UnaryOp::{Abs, Ceil, Cos, Erf, Exp, Floor, Log, Neg, Round, Sin, Sqrt, Tanh};
    let name = function.trim_start_matches("tir.");
    let names = ["fabs", "ceil", "cos", "erf", "exp", "floor", "log", "nearbyint", "round", "sin", "sqrt", "tanh"];
    let unary = names.into_iter().zip([Abs, Ceil, Cos, Erf, Exp, Floor, Log, Round, Round, Sin, Sqrt, Tanh]);
    let one = || Expr::from(1.0_f32);
    Ok(match (name, &arguments[..], unary.into_iter().find(|known| known.0 == name)) {
        (_, [x], Some((_, op))) => x.clone().unary(op),
        ("likely", [x], _) => x.clone(),
        ("rsqrt", [x], _) => one() / x.clone().unary(Sqrt),
        ("sigmoid", [x], _) => one() / (one() + x.clone().unary(Neg).unary(Exp)),
        ("pow", [x, y], _) => x.clone().binary(BinaryOp::Pow, y.clone()),
        ("fmod", [x, y], _) => x.clone() % y.clone(),
        ("if_then_else", [condition, a, b], _) => condition.clone().select(a.clone(), b.clone()),
        _ => return Err(ComputeError::Function { name: function.into() }),
    })
}
