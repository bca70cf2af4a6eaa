//! The search space of schedules.
//!
//! [`SketchRule`]s give each stage a [`Form`], from the output backwards. A [`Genome`] completes one such sketch
//! with tile sizes, locations and unrolling, and a [`Space`] draws, mutates and crosses genomes, and
//! adapts those of other tasks. A GPU has rules and choices of its own, in `gpu`.
//!
//! ```
//! use foresee_program::{DType, DagBuilder, Isa, Machine, StageId, Step, Task, lower};
//! use foresee_space::{Form, Sketch, Space, Verdict};
//!
//! let mut dag = DagBuilder::default();
//! let x = dag.input("x", &[4, 100], DType::F32);
//! let y = dag.compute("y", &[4, 100], |i| x.at(i.to_vec()) * 2.0);
//! let task = Task::new("elementwise", vec![], dag.finish(&[y])?);
//!
//! // A rule of one's own: also try every matrix with its loops swapped.
//! fn swap(sketch: &Sketch<'_>, stage: StageId, _: &Machine) -> Verdict {
//!     match (sketch.dag()[stage].shape.len(), sketch.dag()[stage].reduction()) {
//!         (2, None) => Verdict::Offer(Form::Custom(vec![Step::Reorder { stage: 0, order: vec![1, 0] }])),
//!         _ => Verdict::Pass,
//!     }
//! }
//! let space = Space::with_rules(&task, &Machine::generic(Isa::Avx2, 2), &[&swap]);
//! let swapped = lower(&task, &space.schedule(&space.starters()[1]))?;
//! assert!(swapped.to_string().starts_with("for i0 < 100"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod adapt;
mod annotate;
mod default;
mod genome;
mod gpu;
mod lengths;
mod rules;
mod skeleton;
mod sketch;
mod space;

pub use genome::Genome;
pub use sketch::{Form, Sketch, SketchRule, Verdict};
pub use space::Space;
