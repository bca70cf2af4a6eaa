//! Stages, and the checked graph of them that defines a computation.

use crate::error::DagRule;
use crate::{BinaryOp, DType, Expr, Float, Scalar, Size, StageId, UnaryOp};
use serde::{Deserialize, Serialize};

/// The most elements in a stage, and the most terms in one element's reduction.
pub const MAX_ELEMENTS: i64 = 1 << 34;
/// The deepest expression. A stored task nests three levels of JSON for each, and readers stop at 128.
pub const MAX_DEPTH: usize = 38;

/// How a reduction combines its terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it")]
pub enum ReduceOp {
    Sum,
    Product,
    Max,
    Min,
}

impl ReduceOp {
    /// The operation that adds one term.
    pub fn combiner(self) -> BinaryOp {
        match self {
            Self::Sum => BinaryOp::Add,
            Self::Product => BinaryOp::Mul,
            Self::Max => BinaryOp::Max,
            Self::Min => BinaryOp::Min,
        }
    }
}

/// The reduction axes of a stage.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reduction {
    /// How terms combine.
    pub op: ReduceOp,
    /// The extent of each reduction axis.
    pub extents: Vec<i64>,
}

/// Where a stage's elements come from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    /// An argument of the kernel.
    Input {
        /// Known when the library is built, and so free to repack.
        constant: bool,
    },
    /// A small table of floats that folds into the code once its indices are unrolled.
    Table(Vec<Float>),
    /// Computed from earlier stages.
    Compute {
        /// One element, or one term of it.
        body: Expr,
        /// The axes that `body` is reduced over, if any.
        reduction: Option<Reduction>,
    },
}

/// One row-major tensor of a computation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    /// A label for printing; no part of a task's key.
    pub name: String,
    /// The extent of each spatial axis; empty for a scalar.
    pub shape: Vec<i64>,
    /// The element type.
    pub dtype: DType,
    /// Where the elements come from.
    pub source: Source,
    /// If any extent varies, each of them: spatial axes first, then reduction axes. The numbers are then their most.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub varying: Vec<Size>,
}

impl Stage {
    /// A stage of this shape. A reduction in `source` gets the extents `reduced`.
    pub fn new(name: &str, shape: &[Size], reduced: &[Size], dtype: DType, mut source: Source) -> Self {
        let most = |sizes: &[Size]| sizes.iter().map(|size| size.most()).collect();
        if let Source::Compute { reduction: Some(reduction), .. } = &mut source {
            reduction.extents = most(reduced);
        }
        let varies = shape.iter().chain(reduced).any(|size| size.varies());
        let varying = if varies { [shape, reduced].concat() } else { Vec::new() };
        Self { name: name.to_owned(), shape: most(shape), dtype, source, varying }
    }

    /// The extent of a spatial or a reduction axis.
    #[inline]
    pub fn extent(&self, axis: usize) -> Size {
        let number = || self.shape.get(axis).copied().unwrap_or_else(|| self.reduce_extents()[axis - self.shape.len()]);
        self.varying.get(axis).copied().unwrap_or_else(|| number().into())
    }

    /// The extent of each spatial axis.
    pub fn sizes(&self) -> Vec<Size> {
        (0..self.shape.len()).map(|axis| self.extent(axis)).collect()
    }

    /// The extent of each reduction axis.
    pub fn reduce_sizes(&self) -> Vec<Size> {
        (0..self.reduce_extents().len()).map(|axis| self.extent(self.shape.len() + axis)).collect()
    }

    /// The number of elements.
    pub fn elements(&self) -> i64 {
        self.shape.iter().product()
    }

    /// The size in bytes.
    pub fn bytes(&self) -> usize {
        self.elements() as usize * self.dtype.bytes()
    }

    /// The expression, if the stage is computed.
    pub fn body(&self) -> Option<&Expr> {
        match &self.source {
            Source::Compute { body, .. } => Some(body),
            _ => None,
        }
    }

    /// The reduction, if there is one.
    pub fn reduction(&self) -> Option<&Reduction> {
        match &self.source {
            Source::Compute { reduction, .. } => reduction.as_ref(),
            _ => None,
        }
    }

    /// The extents of the reduction axes; empty without a reduction.
    pub fn reduce_extents(&self) -> &[i64] {
        self.reduction().map_or(&[], |reduction| &reduction.extents)
    }

    /// Whether this is a constant input.
    pub fn is_constant(&self) -> bool {
        self.source == Source::Input { constant: true }
    }

    /// Whether the expression loads from `stage`.
    pub fn reads(&self, stage: StageId) -> bool {
        self.body().is_some_and(|body| body.any(&|node| matches!(node, Expr::Load(from, _) if *from == stage)))
    }
}

/// A computation that breaks a rule of tensor expressions.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid tensor expression in {place}: {rule}")]
pub struct DagError {
    /// The stage or variant at fault.
    pub place: String,
    /// The broken rule and its values.
    pub rule: DagRule,
}

/// Collects stages in order; [`finish`](Self::finish) checks them.
#[derive(Clone, Debug, Default)]
pub struct DagBuilder {
    stages: Vec<Stage>,
}

impl DagBuilder {
    /// The stages so far.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// Adds a stage as it is.
    pub fn push(&mut self, stage: Stage) -> StageId {
        self.stages.push(stage);
        StageId(self.stages.len() - 1)
    }

    fn add(&mut self, name: &str, shape: &[i64], dtype: DType, source: Source) -> StageId {
        self.push(Stage { name: name.to_owned(), shape: shape.to_vec(), dtype, source, varying: Vec::new() })
    }

    /// Adds an input that changes from run to run.
    pub fn input(&mut self, name: &str, shape: &[i64], dtype: DType) -> StageId {
        self.add(name, shape, dtype, Source::Input { constant: false })
    }

    /// Adds an input that is known when the library is built.
    pub fn constant(&mut self, name: &str, shape: &[i64], dtype: DType) -> StageId {
        self.add(name, shape, dtype, Source::Input { constant: true })
    }

    /// Adds a table of floats.
    pub fn table(&mut self, name: &str, shape: &[i64], values: &[f32]) -> StageId {
        self.add(name, shape, DType::F32, Source::Table(values.iter().map(|&value| value.into()).collect()))
    }

    /// Adds a stage whose element is `body` of its axes.
    pub fn compute(&mut self, name: &str, shape: &[i64], body: impl FnOnce(&[Expr]) -> Expr) -> StageId {
        self.reduce(name, shape, ReduceOp::Sum, &[], |axes, _| body(axes))
    }

    /// Adds a stage that reduces `body` of its spatial and reduction axes.
    pub fn reduce(
        &mut self,
        name: &str,
        shape: &[i64],
        op: ReduceOp,
        extents: &[i64],
        body: impl FnOnce(&[Expr], &[Expr]) -> Expr,
    ) -> StageId {
        let axes: Vec<Expr> = (0..shape.len() + extents.len()).map(Expr::Axis).collect();
        let (spatial, reduced) = axes.split_at(shape.len());
        let sizes = |numbers: &[i64]| Vec::from_iter(numbers.iter().copied().map(Size::from));
        self.sized(name, &sizes(shape), (op, &sizes(extents)), body(spatial, reduced))
    }

    /// Adds a stage whose extents may vary. It reduces `body` by `op` over any axes that are `reduced`.
    pub fn sized(&mut self, name: &str, shape: &[Size], (op, reduced): (ReduceOp, &[Size]), body: Expr) -> StageId {
        // An ill-typed body gets any type here and is reported by `finish`.
        let dtype = type_of(&body, &self.stages, usize::MAX, 0).unwrap_or(DType::F32);
        let reduction = (!reduced.is_empty()).then(|| Reduction { op, extents: Vec::new() });
        self.push(Stage::new(name, shape, reduced, dtype, Source::Compute { body, reduction }))
    }

    /// Checks the stages, of which `outputs` are the results.
    pub fn finish(self, outputs: &[StageId]) -> Result<Dag, DagError> {
        Dag::try_from(Unchecked { stages: self.stages, outputs: outputs.to_vec() })
    }
}

#[derive(Deserialize)]
struct Unchecked {
    stages: Vec<Stage>,
    outputs: Vec<StageId>,
}

/// Well-typed stages, each of which reads only earlier ones.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Dag {
    stages: Vec<Stage>,
    outputs: Vec<StageId>,
}

impl TryFrom<Unchecked> for Dag {
    type Error = DagError;

    fn try_from(Unchecked { stages, outputs }: Unchecked) -> Result<Self, DagError> {
        for (position, stage) in stages.iter().enumerate() {
            check_stage(stage, &stages[..position])
                .map_err(|rule| DagError { place: format!("stage {:?}", stage.name), rule })?;
        }
        let sound = |(position, id): (usize, &StageId)| {
            stages.get(id.0).is_some_and(|stage| stage.body().is_some()) && !outputs[..position].contains(id)
        };
        if outputs.is_empty() || !outputs.iter().enumerate().all(sound) {
            let rule = DagRule::BadOutputs(outputs.to_vec());
            return Err(DagError { place: "the outputs".into(), rule });
        }
        Ok(Self { stages, outputs })
    }
}

impl std::ops::Index<StageId> for Dag {
    type Output = Stage;

    fn index(&self, id: StageId) -> &Stage {
        &self.stages[id.0]
    }
}

impl Dag {
    /// Every stage, producers first.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// The ids of every stage, producers first.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = StageId> + use<> {
        (0..self.stages.len()).map(StageId)
    }

    /// The input stages, in the order of the kernel's arguments.
    pub fn inputs(&self) -> impl Iterator<Item = StageId> {
        self.ids().filter(|&id| matches!(self[id].source, Source::Input { .. }))
    }

    /// The result stages, in the order of the kernel's arguments.
    pub fn outputs(&self) -> &[StageId] {
        &self.outputs
    }

    /// Operations on floats and words in one evaluation, with each product that is added up counted as two.
    pub fn flops(&self) -> f64 {
        Self::flops_of(self.stages.iter(), |dot| 2 * dot.products() - 1)
    }

    /// Those operations with a dot product as one multiply-add, which takes as long. They compare with float32's peak.
    pub fn lane_flops(&self) -> f64 {
        Self::flops_of(self.stages.iter(), |_| 1)
    }

    /// Whether any stage applies `op`.
    pub fn applies(&self, op: BinaryOp) -> bool {
        let is_it = |part: &Expr| matches!(part, Expr::Binary(own, ..) if *own == op);
        self.stages.iter().filter_map(Stage::body).any(|body| body.any(&is_it))
    }

    /// The [`lane_flops`](Self::lane_flops) without the stages that read a table, most of whose operations fold away.
    /// Any kernel does this many.
    pub fn least_flops(&self) -> f64 {
        let tables = || self.ids().filter(|&id| matches!(self[id].source, Source::Table(_)));
        Self::flops_of(self.stages.iter().filter(|stage| !tables().any(|table| stage.reads(table))), |_| 1)
    }

    /// Whether its kernels may take denormal floats for zero. Products such as convolutions do: trained weights hold
    /// denormals, on which some processors are a hundred times slower, and which change nothing in a sum of others.
    /// A denormal literal is an epsilon that someone meant, a logarithm blows one up, and an exponential makes them.
    pub(crate) fn may_flush_denormals(&self) -> bool {
        let is_product = |stage: &Stage| {
            let terms = stage.elements().saturating_mul(stage.reduce_extents().iter().product());
            let is_reused = |factor: &Expr| matches!(factor, Expr::Load(from, _) if self[*from].elements() < terms);
            let multiplies = |part: &Expr| match part {
                Expr::Binary(BinaryOp::Mul, a, b) => a != b && (is_reused(a) || is_reused(b)),
                _ => false,
            };
            stage.dtype == DType::F32
                && stage.reduction().is_some()
                && stage.body().is_some_and(|it| it.any(&multiplies))
        };
        let is_denormal = |part: &Expr| matches!(part, Expr::Float(value) if Scalar::F32(value.get()).is_denormal());
        let is_exp = |part: &Expr| matches!(part, Expr::Unary(UnaryOp::Exp, _));
        // The `1 + exp(x)` of a sigmoid swallows them.
        let passes_exp_on =
            |part: &Expr| !matches!(part, Expr::Binary(BinaryOp::Add, ..)) && part.operands().any(is_exp);
        let needs_them =
            |part: &Expr| is_denormal(part) || matches!(part, Expr::Unary(UnaryOp::Log, _)) || passes_exp_on(part);
        self.stages.iter().any(is_product)
            && !self.stages.iter().filter_map(Stage::body).any(|body| is_exp(body) || body.any(&needs_them))
    }

    /// `of_product` counts the operations of a product or a dot product.
    fn flops_of<'a>(stages: impl Iterator<Item = &'a Stage>, of_product: fn(BinaryOp) -> usize) -> f64 {
        let of_stage = |stage: &Stage| {
            let Some(body) = stage.body().filter(|_| stage.dtype.is_float() || stage.dtype == DType::I32) else {
                return 0.0;
            };
            let operations = value_operations(body, of_product) + usize::from(stage.reduction().is_some());
            stage.elements() as f64 * stage.reduce_extents().iter().product::<i64>() as f64 * operations as f64
        };
        stages.map(of_stage).sum()
    }
}

/// Operations that make the value, without those that choose indices or branches.
fn value_operations(expr: &Expr, of_product: fn(BinaryOp) -> usize) -> usize {
    let of = |operand: &Expr| value_operations(operand, of_product);
    match expr {
        Expr::Unary(_, a) => 1 + of(a),
        // Unpacking a weight is no part of the work that it stands for.
        Expr::Binary(BinaryOp::Mul, a, _) if matches!(**a, Expr::Binary(BinaryOp::Nibble, ..)) => 0,
        Expr::Binary(op, a, b) if op.products() > 0 => of_product(*op) + of(a) + of(b),
        Expr::Binary(_, a, b) => 1 + of(a) + of(b),
        Expr::Select(_, a, b) => of(a).max(of(b)),
        _ => 0,
    }
}

/// The elements of a tensor of this shape, which may be empty, if they are at most [`MAX_ELEMENTS`].
pub fn checked_elements(shape: &[i64]) -> Option<i64> {
    let filled: Vec<i64> = shape.iter().copied().filter(|&extent| extent != 0).collect();
    checked_volume(&filled).map(|volume| if filled.len() == shape.len() { volume } else { 0 })
}

/// The product of positive extents, if it is at most [`MAX_ELEMENTS`].
pub(crate) fn checked_volume(extents: &[i64]) -> Option<i64> {
    extents.iter().try_fold(1i64, |volume, &extent| {
        volume.checked_mul(extent).filter(|&volume| extent > 0 && volume <= MAX_ELEMENTS)
    })
}

fn check_stage(stage: &Stage, earlier: &[Stage]) -> Result<(), DagRule> {
    for extents in [&stage.shape[..], stage.reduce_extents()] {
        checked_volume(extents).ok_or_else(|| DagRule::BadExtents { extents: extents.into(), most: MAX_ELEMENTS })?;
    }
    let numbers = stage.shape.iter().chain(stage.reduce_extents()).copied();
    if !stage.varying.is_empty() && !stage.varying.iter().map(|size| size.most()).eq(numbers) {
        return Err(DagRule::OtherExtents(stage.varying.clone()));
    }
    match &stage.source {
        Source::Input { .. } => Ok(()),
        Source::Table(values) if values.len() as i64 == stage.elements() && stage.dtype == DType::F32 => Ok(()),
        Source::Table(values) => Err(DagRule::TableSize { shape: stage.shape.clone(), floats: values.len() }),
        Source::Compute { body, reduction } => {
            let dtype = type_of(body, earlier, stage.shape.len() + stage.reduce_extents().len(), 0)?;
            if dtype != stage.dtype {
                Err(DagRule::WrongType { declared: stage.dtype, computed: dtype })
            } else if reduction
                .as_ref()
                .is_some_and(|it| it.op.combiner().result(dtype).is_none() || it.extents.is_empty())
            {
                Err(DagRule::BadReduction)
            } else {
                Ok(())
            }
        }
    }
}

fn type_of(expr: &Expr, stages: &[Stage], axes: usize, depth: usize) -> Result<DType, DagRule> {
    if depth >= MAX_DEPTH {
        return Err(DagRule::TooDeep(MAX_DEPTH));
    }
    let of = |operand: &Expr| type_of(operand, stages, axes, depth + 1);
    match expr {
        Expr::Float(_) => Ok(DType::F32),
        Expr::Double(_) => Ok(DType::F64),
        Expr::Int(_) | Expr::Size(_) => Ok(DType::I64),
        Expr::Bool(_) => Ok(DType::Bool),
        Expr::Axis(axis) if *axis < axes => Ok(DType::I64),
        Expr::Axis(axis) => Err(DagRule::NoAxis { axis: *axis, axes }),
        Expr::Load(id, indices) => {
            let from = stages.get(id.0).ok_or(DagRule::NotEarlier(id.0))?;
            if indices.len() != from.shape.len() {
                return Err(DagRule::IndexCount {
                    indices: indices.len(),
                    stage: from.name.clone(),
                    shape: from.shape.clone(),
                });
            }
            for index in indices {
                if of(index)? != DType::I64 {
                    return Err(DagRule::IndexType(from.name.clone()));
                }
            }
            Ok(from.dtype)
        }
        Expr::Unary(op, a) => match (op, of(a)?) {
            (UnaryOp::Not, DType::Bool) => Ok(DType::Bool),
            (UnaryOp::Neg | UnaryOp::Abs, DType::I64) => Ok(DType::I64),
            (UnaryOp::ToHalf | UnaryOp::ToBfloat, DType::F64) => Err(DagRule::UnaryType(*op, DType::F64)),
            (_, dtype) if dtype.is_float() && *op != UnaryOp::Not => Ok(dtype),
            (_, dtype) => Err(DagRule::UnaryType(*op, dtype)),
        },
        Expr::Binary(op, a, b) => {
            let left = of(a)?;
            let right = of(b)?;
            op.result(left).filter(|_| left == right).ok_or(DagRule::BinaryTypes(*op, left, right))
        }
        Expr::Select(c, a, b) => match (of(c)?, of(a)?, of(b)?) {
            (DType::Bool, then, otherwise) if then == otherwise => Ok(then),
            (c, a, b) => Err(DagRule::SelectTypes(c, a, b)),
        },
        Expr::Cast(dtype, a) => of(a).map(|_| *dtype),
    }
}
