//! Constants as recipes, followed only when the values are wanted.

use std::collections::HashSet;
use std::sync::Arc;

use foresee_program::{DType, Dag, Data, Scalar, Tensor, interpret};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::error::{GraphError, Lowered};
use crate::narrowing::{self, Narrowing};
use crate::onnx::proto::TensorProto;
use crate::onnx::{Folder, Format, Stored};
use crate::routine::Routine;
use crate::strided::{self, Walk};

/// A tensor that is known before the network runs. It is cheap to clone, and holds no large values.
#[derive(Clone)]
pub struct Constant(Arc<Inner>);

struct Inner {
    shape: Vec<i64>,
    recipe: Recipe,
    cost: Cost,
}

/// What loading a constant takes, its ingredients included.
#[derive(Clone, Copy)]
pub(crate) struct Cost {
    /// Elements visited.
    pub work: i64,
    /// The most that any one recipe visits.
    pub largest: i64,
    /// The longest chain of recipes.
    pub depth: usize,
    pub reads_files: bool,
}

pub(crate) enum Recipe {
    Known(Tensor),
    Stored(Stored),
    /// Floats drawn evenly from `mean - reach .. mean + reach`.
    Seeded {
        seed: u64,
        mean: f32,
        reach: f32,
    },
    Fill(Scalar),
    /// A rearrangement of floats, bytes or words, or the product of two of floats: weights changing layout or absorbing a scale.
    /// The interpreter would do the same some fifty times slower.
    Strided(Strided, Option<Strided>),
    /// The sum of this many products of two walks, whose last strides are those of the sum.
    Products(Strided, Strided, i64),
    Computed(Dag, Vec<Constant>),
    Routine(Routine, Vec<Constant>),
    /// A constant's elements under another shape.
    Reshaped(Constant),
    /// Floats in so many rows, each of which is one row of every part in turn.
    Joined(Vec<Constant>, usize),
    Narrowed(Narrowing, Constant),
}

/// An affine walk over a constant.
pub(crate) struct Strided {
    pub source: Constant,
    pub walk: Walk,
}

impl Strided {
    fn load_source(&self) -> Result<Vec<f32>, GraphError> {
        let Data::F32(values) = self.source.load()?.data else { unreachable!("only floats are multiplied") };
        Ok(values)
    }
}

impl Recipe {
    fn ingredients(&self) -> Vec<&Constant> {
        match self {
            Recipe::Strided(first, second) => [first].into_iter().chain(second).map(|it| &it.source).collect(),
            Recipe::Products(first, second, _) => vec![&first.source, &second.source],
            Recipe::Computed(_, inputs) | Recipe::Routine(_, inputs) | Recipe::Joined(inputs, _) => {
                inputs.iter().collect()
            }
            Recipe::Reshaped(source) | Recipe::Narrowed(_, source) => vec![source],
            _ => Vec::new(),
        }
    }
}

impl Constant {
    /// The shape's product must have been checked.
    pub(crate) fn new(shape: &[i64], recipe: Recipe) -> Constant {
        let terms = match &recipe {
            Recipe::Computed(dag, _) => dag[dag.outputs()[0]].reduce_extents().iter().product(),
            Recipe::Products(.., terms) => *terms,
            _ => 1,
        };
        let work = shape.iter().product::<i64>().saturating_mul(terms);
        let own = Cost {
            work,
            largest: work,
            depth: 0,
            reads_files: matches!(&recipe, Recipe::Stored(stored) if stored.is_external()),
        };
        let cost = recipe.ingredients().iter().map(|part| part.cost()).fold(own, |sum, part| Cost {
            work: sum.work.saturating_add(part.work),
            largest: sum.largest.max(part.largest),
            depth: sum.depth.max(part.depth + 1),
            reads_files: sum.reads_files || part.reads_files,
        });
        Constant(Arc::new(Inner { shape: shape.to_vec(), recipe, cost }))
    }

    /// Random floats of this shape, for when only the shape matters.
    pub fn seeded(shape: &[i64]) -> Constant {
        Constant::new(shape, Recipe::Seeded { seed: 0, mean: 0.0, reach: 1.0 })
    }

    /// The values of `tensor`.
    pub fn known(tensor: Tensor) -> Constant {
        Constant::new(&tensor.shape.clone(), Recipe::Known(tensor))
    }

    /// A tensor of a file, whose external data must lie in `folder`.
    pub(crate) fn stored(tensor: &TensorProto, folder: &Arc<Folder>) -> Lowered<Constant> {
        Ok(Constant::new(&tensor.dims, Recipe::Stored(Stored::of(tensor, folder)?)))
    }

    pub(crate) fn cost(&self) -> Cost {
        self.0.cost
    }

    pub(crate) fn shape(&self) -> &[i64] {
        &self.0.shape
    }

    pub(crate) fn dtype(&self) -> DType {
        match &self.0.recipe {
            Recipe::Known(tensor) => tensor.dtype(),
            Recipe::Stored(stored) => stored.dtype(),
            Recipe::Seeded { .. } | Recipe::Products(..) | Recipe::Joined(..) => DType::F32,
            Recipe::Reshaped(source) | Recipe::Strided(Strided { source, .. }, _) => source.dtype(),
            Recipe::Narrowed(narrowing, _) => narrowing.dtype(),
            Recipe::Fill(value) => value.dtype(),
            Recipe::Computed(dag, _) => dag[dag.outputs()[0]].dtype,
            Recipe::Routine(routine, _) => routine.output().0,
        }
    }

    /// The element type that a file gave it, or else that of its values.
    pub(crate) fn format(&self) -> Format {
        match &self.0.recipe {
            Recipe::Stored(stored) => stored.format,
            _ => Format::plain(self.dtype()),
        }
    }

    /// The 16-bit type that holds its values exactly, if they are a file's and have only been moved.
    pub(crate) fn half_type(&self) -> Option<DType> {
        match &self.0.recipe {
            Recipe::Stored(stored) => stored.format.half_type(),
            Recipe::Reshaped(source) | Recipe::Strided(Strided { source, .. }, None) => source.half_type(),
            Recipe::Joined(parts, _) => {
                parts[0].half_type().filter(|&it| parts.iter().all(|part| part.half_type() == Some(it)))
            }
            _ => None,
        }
    }

    /// The values, if they are already in memory.
    pub(crate) fn in_memory(&self) -> Option<&Tensor> {
        if let Recipe::Known(tensor) = &self.0.recipe { Some(tensor) } else { None }
    }

    /// The value, if this is a single number that is already in memory.
    pub(crate) fn scalar(&self) -> Option<Scalar> {
        self.in_memory().filter(|tensor| tensor.elements() == 1).map(|tensor| tensor.at(0))
    }

    /// Whether it is known, without loading anything, to hold only denormal floats.
    pub(crate) fn is_denormal(&self) -> bool {
        match &self.0.recipe {
            Recipe::Known(tensor) => tensor.scalars().all(Scalar::is_denormal),
            Recipe::Fill(value) => value.is_denormal(),
            Recipe::Stored(stored) => stored.is_denormal(),
            _ => false,
        }
    }

    /// Reads, folds and lays out the values. Nothing is cached, so each call does the work again.
    ///
    /// The elements are in the order that the tasks expect; a task may view them under another shape.
    pub fn load(&self) -> Result<Tensor, GraphError> {
        let shape = self.shape();
        let count = shape.iter().product::<i64>() as usize;
        // A few bytes of a file can describe a constant that no machine holds, and a failed allocation aborts.
        let bytes = count.saturating_mul(self.dtype().bytes());
        Vec::<u8>::new().try_reserve_exact(bytes).map_err(|_| GraphError::OutOfMemory { bytes })?;
        let with_data = |data: Data| Tensor { shape: shape.to_vec(), data };
        Ok(match &self.0.recipe {
            Recipe::Known(tensor) => tensor.clone(),
            Recipe::Stored(stored) => stored.load(shape)?,
            Recipe::Seeded { seed, mean, reach } => {
                let mut rng = Pcg64Mcg::seed_from_u64(*seed);
                Tensor::f32(shape, (0..count).map(|_| mean + reach * (2.0 * rng.random::<f32>() - 1.0)).collect())
            }
            Recipe::Fill(value) => Tensor::collect(shape, value.dtype(), std::iter::repeat_n(*value, count)),
            Recipe::Strided(Strided { source, walk }, None) => with_data(match source.load()?.data {
                Data::F32(values) => Data::F32(walk.gather(&values, shape)),
                Data::U8(values) => Data::U8(walk.gather(&values, shape)),
                Data::I32(values) => Data::I32(walk.gather(&values, shape)),
                _ => unreachable!("no other type takes the strided path"),
            }),
            Recipe::Strided(first, Some(second)) => {
                let mut values = first.walk.gather(&first.load_source()?, shape);
                second.walk.merge_into(&second.load_source()?, shape, &mut values, |out, value| *out *= value);
                Tensor::f32(shape, values)
            }
            Recipe::Narrowed(narrowing, source) => with_data(match (narrowing, &source.0.recipe) {
                // As int64s they would take eight times the room.
                (&Narrowing::Bytes { is_signed }, Recipe::Stored(stored)) if stored.format.is_byte() => {
                    narrowing::bytes(stored.encoded()?.1.iter().copied(), is_signed)
                }
                _ => narrowing.apply(&source.load()?),
            }),
            Recipe::Products(first, second, terms) => {
                let x = first.load_source()?;
                let y = second.load_source()?;
                Tensor::f32(shape, strided::products([&first.walk, &second.walk], [&x, &y], shape, *terms))
            }
            Recipe::Reshaped(source) => Tensor { shape: shape.to_vec(), ..source.load()? },
            Recipe::Joined(parts, rows) => {
                let parts = parts.iter().map(Constant::load).collect::<Result<Vec<_>, _>>()?;
                let mut values = Vec::with_capacity(count);
                for row in 0..*rows {
                    for part in parts.iter().filter_map(Tensor::as_f32) {
                        values.extend_from_slice(&part[row * (part.len() / rows)..][..part.len() / rows]);
                    }
                }
                Tensor::f32(shape, values)
            }
            Recipe::Computed(dag, inputs) => {
                let inputs = inputs.iter().map(Constant::load).collect::<Result<Vec<_>, _>>()?;
                let outputs = interpret(dag, &inputs.iter().collect::<Vec<_>>());
                outputs.map_err(|error| GraphError::Interpret(error.to_string()))?.swap_remove(0)
            }
            Recipe::Routine(routine, inputs) => {
                let inputs = inputs.iter().map(Constant::load).collect::<Result<Vec<_>, _>>()?;
                Tensor { shape: shape.to_vec(), ..routine.run(&inputs.iter().collect::<Vec<_>>()) }
            }
        })
    }

    /// The `TensorProto.DataType`, and the values as ONNX stores them.
    pub(crate) fn encoded(&self) -> Result<(i32, bytes::Bytes), GraphError> {
        match &self.0.recipe {
            Recipe::Stored(stored) => stored.encoded(),
            _ => Ok((Format::code_of(self.dtype()), self.load()?.bytes().to_vec().into())),
        }
    }

    /// Checks that every file behind these constants is there and long enough.
    pub(crate) fn check_files<'a>(constants: impl Iterator<Item = &'a Constant>) -> Result<(), GraphError> {
        let mut pending: Vec<_> = constants.collect();
        let mut seen = HashSet::new();
        while let Some(constant) = pending.pop() {
            if constant.cost().reads_files && seen.insert(Arc::as_ptr(&constant.0)) {
                if let Recipe::Stored(stored) = &constant.0.recipe {
                    stored.check()?;
                }
                pending.extend(constant.0.recipe.ingredients());
            }
        }
        Ok(())
    }
}

impl std::fmt::Debug for Constant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Constant({} {:?})", self.dtype(), self.shape())
    }
}
