//! A task: one fused subgraph, and the variants that compute it.

use crate::error::DagRule;
use crate::{BinaryOp, Dag, DagError, Instance, Size, Source, Stage, Tensor, WeightTransform};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// A hash that identifies a task, written as 16 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TaskKey(u64);

impl TaskKey {
    pub(crate) fn of(value: &impl Serialize) -> Self {
        Self(xxh3_64(&serde_json::to_vec(value).expect("tasks hold only JSON-safe types")))
    }

    /// The hash as a number, for seeding.
    pub fn bits(self) -> u64 {
        self.0
    }
}

impl std::fmt::Display for TaskKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl std::str::FromStr for TaskKey {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

impl From<TaskKey> for String {
    fn from(key: TaskKey) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for TaskKey {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// A named way to compute a task. It takes the task's inputs in the same order, after its transforms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variant {
    /// The name that schedules refer to.
    pub name: String,
    /// The stages.
    pub dag: Dag,
    /// Applied in order to the constant inputs.
    pub transforms: Vec<WeightTransform>,
}

impl Variant {
    /// The name of the plain form, which every task has.
    pub const DIRECT: &str = "direct";
    /// The name of the form of attention that stores all its scores.
    pub const UNFUSED: &str = "unfused";

    /// Whether it rounds the factors of its products to bfloat16, and so keeps only two or three digits.
    pub fn is_coarse(&self) -> bool {
        self.dag.applies(BinaryOp::PairDot)
    }
}

#[derive(Deserialize)]
struct Unchecked {
    core: String,
    ops: Vec<String>,
    variants: Vec<Variant>,
    #[serde(default)]
    exact: bool,
    instance: Option<Instance>,
}

/// One fused subgraph. Its shapes are fixed, unless it is [open](Dag::is_open).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Task {
    #[serde(skip_serializing)]
    key: TaskKey,
    core: String,
    ops: Vec<String>,
    variants: Vec<Variant>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    exact: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    instance: Option<Instance>,
    /// Worked out once, since every lowering asks.
    #[serde(skip_serializing)]
    pub(crate) may_flush_denormals: bool,
}

impl TryFrom<Unchecked> for Task {
    type Error = DagError;

    fn try_from(Unchecked { core, ops, variants, exact, instance }: Unchecked) -> Result<Self, DagError> {
        if let Some(Instance { open, values }) = instance {
            return open.instantiated(&values);
        }
        let mut variants = variants.into_iter();
        let missing = || DagError { place: "the task".into(), rule: DagRule::NoVariant };
        let task = Self::new(&core, ops, variants.next().ok_or_else(missing)?.dag);
        variants.try_fold(if exact { task.exact() } else { task }, Self::with_variant)
    }
}

impl Task {
    /// A task with core operator `core`, fused from `ops`, whose plain form is `dag`.
    pub fn new(core: &str, ops: Vec<String>, dag: Dag) -> Self {
        let nameless: Vec<_> = dag.stages().iter().map(|stage| (&stage.shape, stage.dtype, &stage.source)).collect();
        let mut key = TaskKey::of(&(nameless, dag.outputs()));
        if dag.is_open() {
            key = TaskKey::of(&(key, Vec::from_iter(dag.stages().iter().map(|stage| &stage.varying))));
        }
        let may_flush_denormals = dag.may_flush_denormals();
        let direct = Variant { name: Variant::DIRECT.into(), dag, transforms: Vec::new() };
        Self {
            key,
            core: core.to_owned(),
            ops,
            variants: vec![direct],
            exact: false,
            instance: None,
            may_flush_denormals,
        }
    }

    /// Marks a task that goes without its usual variants, because their rounding would show. It gets a key of its
    /// own, so that it inherits no schedule of theirs.
    pub fn exact(self) -> Self {
        let mut variants = self.variants.into_iter();
        let plain = Self::new(&self.core, self.ops, variants.next().expect("every task has its plain form").dag);
        let marked = Self { key: TaskKey::of(&(plain.key, "exact")), exact: true, ..plain };
        variants.try_fold(marked, Self::with_variant).expect("they were its variants before")
    }

    /// Adds another way to compute the same outputs. Only a [coarse](Variant::is_coarse) one changes the key.
    pub fn with_variant(mut self, variant: Variant) -> Result<Self, DagError> {
        let broken = |rule| DagError { place: format!("variant {:?}", variant.name), rule };
        let mut inputs: Vec<Stage> = self.inputs().cloned().collect();
        for transform in &variant.transforms {
            let stage = inputs.get_mut(transform.input());
            stage.and_then(|stage| transform.describe(stage)).ok_or_else(|| broken(DagRule::BadTransform))?;
        }
        let form = |stage: &Stage| (stage.sizes().iter().product::<Size>(), stage.dtype, stage.is_constant());
        let dag = &variant.dag;
        if !inputs.iter().map(form).eq(dag.inputs().map(|id| form(&dag[id]))) {
            return Err(broken(DagRule::OtherInputs));
        }
        if !self.outputs().map(form).eq(dag.outputs().iter().map(|&id| form(&dag[id]))) {
            return Err(broken(DagRule::OtherOutputs));
        }
        if self.variant(&variant.name).is_some() {
            return Err(broken(DagRule::NameTaken));
        }
        if variant.is_coarse() && !self.variants.iter().any(Variant::is_coarse) {
            // Whoever has not allowed such rounding must never meet its schedules.
            self.key = TaskKey::of(&(self.key, "coarse"));
        }
        self.variants.push(variant);
        Ok(self)
    }

    /// The task of `instance`, whose `variants` have been given their sizes.
    pub(crate) fn of_instance(instance: Instance, variants: Vec<Variant>) -> Self {
        let open = &instance.open;
        let plain = Self::new(&open.core, open.ops.clone(), variants[0].dag.clone());
        // Its kernels are not those of the fixed task of these shapes, so neither are its timings.
        let key = TaskKey::of(&(plain.key, open.key));
        Self { key, variants, exact: open.exact, instance: Some(instance), ..plain }
    }

    /// The open task that this one stands for, if any.
    pub fn instance(&self) -> Option<&Instance> {
        self.instance.as_ref()
    }

    /// A hash of the plain form: expressions, shapes, types and which inputs are constant, but no names.
    pub fn key(&self) -> TaskKey {
        self.key
    }

    /// A hash of the core operator and its shapes, shared by tasks that differ only in what is fused to it.
    pub fn core_key(&self) -> TaskKey {
        TaskKey::of(&(&self.core, self.core_stage().map(|stage| (&stage.shape, stage.reduce_extents()))))
    }

    /// The stage of the plain form that does most work, among the reductions if there are any.
    pub fn core_stage(&self) -> Option<&Stage> {
        let work = |stage: &&Stage| {
            let terms = stage.reduce_extents().iter().product::<i64>();
            (stage.reduction().is_some(), i128::from(stage.elements()) * i128::from(terms))
        };
        self.dag().stages().iter().filter(|stage| stage.body().is_some()).max_by_key(work)
    }

    /// The core operator, such as `conv` or `softmax`.
    pub fn core(&self) -> &str {
        &self.core
    }

    /// The operators that were fused, in order.
    pub fn ops(&self) -> &[String] {
        &self.ops
    }

    /// The plain form.
    pub fn dag(&self) -> &Dag {
        &self.variants[0].dag
    }

    /// Every variant, the plain form first.
    pub fn variants(&self) -> &[Variant] {
        &self.variants
    }

    /// The variant called `name`.
    pub fn variant(&self, name: &str) -> Option<&Variant> {
        self.variants.iter().find(|variant| variant.name == name)
    }

    /// The input stages of the plain form.
    pub fn inputs(&self) -> impl Iterator<Item = &Stage> {
        self.dag().stages().iter().filter(|stage| matches!(stage.source, Source::Input { .. }))
    }

    /// The output stages of the plain form.
    pub fn outputs(&self) -> impl Iterator<Item = &Stage> {
        self.dag().outputs().iter().map(|&id| &self.dag()[id])
    }

    /// Float operations of the plain form.
    pub fn flops(&self) -> f64 {
        self.dag().flops()
    }

    /// Input number `input` as `variant` takes it, or `None` if the variant takes it as it is.
    pub fn transform_input(&self, variant: &Variant, input: usize, tensor: &Tensor) -> Option<Tensor> {
        let shape = &self.inputs().nth(input)?.shape;
        let mut transforms = variant.transforms.iter().filter(|transform| transform.input() == input);
        let first = transforms.next()?.apply(tensor.as_f32()?, shape);
        transforms.try_fold(first, |last, transform| Some(transform.apply(last.as_f32()?, &last.shape)))
    }
}
