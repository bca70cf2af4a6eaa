//! Open tasks at one size.
//!
//! The space, the features, the interpreter and the records know only fixed shapes. They get an instance: a fixed task
//! that remembers the open one. What is compiled and timed for it is the open task's kernel, as a library will run it.

use crate::{Dag, DagBuilder, DagError, Expr, Size, Source, Stage, Task, Variant};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// An open task, and a value for each dimension.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    /// The task whose extents vary.
    pub open: Arc<Task>,
    /// By the dimensions' positions.
    pub values: Vec<i64>,
}

impl Stage {
    fn at(&self, values: &[i64]) -> Self {
        // An input may be empty, as a cache is at first. Nothing reads the element that it gets here.
        let at = |sizes: Vec<Size>| Vec::from_iter(sizes.iter().map(|size| Size::from(size.at(values).max(1))));
        let mut source = self.source.clone();
        if let Source::Compute { body, .. } = &mut source {
            *body = body.rewrite(&mut |part| if let Expr::Size(size) = part { size.at(values).into() } else { part });
        }
        Self::new(&self.name, &at(self.sizes()), &at(self.reduce_sizes()), self.dtype, source)
    }
}

impl Dag {
    /// Every size in it that varies, with repeats.
    pub fn varying_sizes(&self) -> Vec<Size> {
        let mut sizes = Vec::new();
        for stage in self.stages() {
            sizes.extend(stage.varying.iter().filter(|size| size.varies()));
            if let Some(body) = stage.body() {
                body.walk(&mut |part| sizes.extend(if let Expr::Size(size) = part { Some(*size) } else { None }));
            }
        }
        sizes
    }

    /// Whether it depends on a size that each run chooses.
    pub fn is_open(&self) -> bool {
        !self.varying_sizes().is_empty()
    }

    fn at(&self, values: &[i64]) -> Result<Self, DagError> {
        let mut builder = DagBuilder::default();
        for stage in self.stages() {
            builder.push(stage.at(values));
        }
        builder.finish(self.outputs())
    }
}

impl Task {
    /// The task whose kernels serve this one: the open task of an instance, and otherwise itself.
    pub fn compiled(&self) -> &Self {
        self.instance().map_or(self, |instance| &instance.open)
    }

    /// What its kernels take for the dimensions.
    pub fn values(&self) -> &[i64] {
        self.instance().map_or(&[], |instance| &instance.values)
    }

    /// This open task or instance when the dimensions have these `values`. Any other task stays as it is.
    ///
    /// # Panics
    /// If a value is so far above its range that a stage gets too large.
    #[must_use]
    pub fn at(&self, values: &[i64]) -> Self {
        if !self.compiled().dag().is_open() {
            return self.clone();
        }
        let open = self.instance().map_or_else(|| Arc::new(self.clone()), |instance| Arc::clone(&instance.open));
        open.instantiated(values).expect("no stage is larger than at its most")
    }

    pub(crate) fn instantiated(self: Arc<Self>, values: &[i64]) -> Result<Self, DagError> {
        let at = |it: &Variant| {
            Ok(Variant { name: it.name.clone(), dag: it.dag.at(values)?, transforms: it.transforms.clone() })
        };
        let variants = self.variants().iter().map(at).collect::<Result<_, DagError>>()?;
        Ok(Self::of_instance(Instance { open: self, values: values.to_vec() }, variants))
    }
}
