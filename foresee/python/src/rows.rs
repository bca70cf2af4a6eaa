//! Family models over the feature rows of another compiler.

use crate::raised;
use foresee_models::RowGroup;
use numpy::{PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use std::path::PathBuf;

type ProgramRows<'py> = PyReadonlyArray2<'py, f32>;
/// A family's name, and each program with its time.
type Measured<'py> = (String, Vec<(ProgramRows<'py>, Option<f64>)>);

#[pyclass]
pub struct RowModels(foresee_models::RowModels);

impl RowModels {
    fn rows<'a>(&self, program: &'a ProgramRows<'_>) -> PyResult<&'a [f32]> {
        if program.shape()[1] != self.0.width() || !program.is_c_contiguous() {
            return Err(raised(format!(
                "expected contiguous rows of {} columns, not {:?}",
                self.0.width(),
                program.shape()
            )));
        }
        program.as_slice().map_err(raised)
    }

    fn groups<'a>(&self, groups: &'a [Measured<'_>]) -> PyResult<Vec<RowGroup<'a>>> {
        let group = |(family, programs): &'a Measured<'_>| {
            let programs = programs.iter().map(|(rows, seconds)| Ok((self.rows(rows)?, *seconds)));
            Ok(RowGroup { family, programs: programs.collect::<PyResult<_>>()? })
        };
        groups.iter().map(group).collect()
    }
}

#[pymethods]
impl RowModels {
    #[new]
    fn new(schema: &str, width: usize) -> PyResult<Self> {
        foresee_models::RowModels::new(schema, width).map(Self).map_err(raised)
    }

    #[staticmethod]
    fn load(path: PathBuf, schema: &str, width: usize) -> PyResult<Self> {
        foresee_models::RowModels::load(path, schema, width).map(Self).map_err(raised)
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.save(path).map_err(raised)
    }

    fn pretrain(&mut self, groups: Vec<Measured<'_>>, seed: u64) -> PyResult<()> {
        let groups = self.groups(&groups)?;
        self.0.pretrain(&groups, seed).map_err(raised)
    }

    fn fine_tune(&mut self, family: &str, groups: Vec<Measured<'_>>) -> PyResult<()> {
        let groups = self.groups(&groups)?;
        self.0.fine_tune(family, &groups).map_err(raised)
    }

    fn score(&self, family: &str, programs: Vec<ProgramRows<'_>>) -> PyResult<Option<Vec<f32>>> {
        let programs: Vec<_> = programs.iter().map(|program| self.rows(program)).collect::<PyResult<_>>()?;
        self.0.score(family, &programs).map_err(raised)
    }
}
