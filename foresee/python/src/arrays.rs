//! Feature rows and tensors as NumPy arrays.

use crate::raised;
use bytemuck::NoUninit;
use foresee_featurize::Features;
use foresee_program::{DType, Data, Tensor};
use numpy::{Element, IntoPyArray, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// The rows of some programs, copied so that they can cross to Python's thread.
pub struct Rows {
    values: Vec<f32>,
    offsets: Vec<i64>,
    efficiency: Vec<f32>,
}

impl Rows {
    pub fn of<'a>(programs: impl IntoIterator<Item = &'a Features>) -> Self {
        let mut rows = Self { values: Vec::new(), offsets: vec![0], efficiency: Vec::new() };
        for features in programs {
            rows.values.extend_from_slice(features.values());
            rows.offsets.push((rows.values.len() / Features::WIDTH) as i64);
            rows.efficiency.push(features.efficiency());
        }
        rows
    }

    /// The fields of `foresee.Features`.
    pub fn into_tuple(self, py: Python<'_>) -> PyResult<Bound<'_, PyTuple>> {
        let shape = [self.values.len() / Features::WIDTH, Features::WIDTH];
        (self.values.into_pyarray(py).reshape(shape)?, self.offsets.into_pyarray(py), self.efficiency.into_pyarray(py))
            .into_pyobject(py)
    }
}

/// The programs whose `foresee.Features` have these fields, unless those do not fit together.
pub fn to_features(values: &[f32], offsets: &[i64], efficiency: &[f32]) -> Option<Vec<Features>> {
    let start = |row: i64| usize::try_from(row).ok()?.checked_mul(Features::WIDTH);
    let program = |(ends, &efficiency): (&[i64], &f32)| {
        Features::from_rows(values.get(start(ends[0])?..start(ends[1])?)?.to_vec(), efficiency)
    };
    (offsets.len() == efficiency.len() + 1).then(|| offsets.windows(2).zip(efficiency).map(program).collect())?
}

#[derive(FromPyObject)]
pub enum Array<'py> {
    F32(PyReadonlyArrayDyn<'py, f32>),
    F64(PyReadonlyArrayDyn<'py, f64>),
    I64(PyReadonlyArrayDyn<'py, i64>),
    Bool(PyReadonlyArrayDyn<'py, bool>),
}

impl Array<'_> {
    /// Its shape, its type and its own memory, which must be in row-major order.
    pub fn parts(&self) -> PyResult<(Vec<i64>, DType, &[u8])> {
        fn parts<'a, T: Element + NoUninit>(
            array: &'a PyReadonlyArrayDyn<'_, T>,
            dtype: DType,
        ) -> PyResult<(Vec<i64>, DType, &'a [u8])> {
            let elements = array.as_slice().ok().filter(|_| array.is_c_contiguous());
            let elements = elements.ok_or_else(|| raised("an array is not in row-major order"))?;
            Ok((array.shape().iter().map(|&extent| extent as i64).collect(), dtype, bytemuck::cast_slice(elements)))
        }
        match self {
            Self::F32(array) => parts(array, DType::F32),
            Self::F64(array) => parts(array, DType::F64),
            Self::I64(array) => parts(array, DType::I64),
            Self::Bool(array) => parts(array, DType::Bool),
        }
    }

    pub fn to_tensor(&self) -> Tensor {
        fn copy<T: Element + Copy>(array: &PyReadonlyArrayDyn<'_, T>, data: fn(Vec<T>) -> Data) -> Tensor {
            let view = array.as_array();
            let values = view.as_slice().map_or_else(|| view.iter().copied().collect(), <[T]>::to_vec);
            Tensor { shape: array.shape().iter().map(|&extent| extent as i64).collect(), data: data(values) }
        }
        match self {
            Self::F32(array) => copy(array, Data::F32),
            Self::F64(array) => copy(array, Data::F64),
            Self::I64(array) => copy(array, Data::I64),
            Self::Bool(array) => copy(array, Data::Bool),
        }
    }
}

pub fn to_array(py: Python<'_>, Tensor { shape, data }: Tensor) -> PyResult<Bound<'_, PyAny>> {
    let shape: Vec<usize> = shape.into_iter().map(|extent| extent as usize).collect();
    Ok(match data {
        Data::F32(values) => values.into_pyarray(py).reshape(shape)?.into_any(),
        Data::F64(values) => values.into_pyarray(py).reshape(shape)?.into_any(),
        Data::I64(values) => values.into_pyarray(py).reshape(shape)?.into_any(),
        Data::Bool(values) => values.into_pyarray(py).reshape(shape)?.into_any(),
        _ => unreachable!("no port has a narrow type"),
    })
}
