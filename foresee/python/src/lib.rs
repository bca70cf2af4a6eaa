//! The native part of the Python package. The typed interface is in `foresee/python/foresee`, and hands options and
//! reports over as JSON.
//!
//! `caller` runs a long job while the calling thread serves its calls into Python, which is how `plugin` reaches a
//! model written there. `arrays` and `programs` convert the library's data, and the other modules wrap its jobs.

mod adapting;
mod arrays;
mod caller;
mod datasets;
mod evaluating;
mod learning;
mod looking;
mod options;
mod plugin;
mod programs;
mod rows;
mod running;
mod tuning;

use pyo3::prelude::*;

// Lowering makes many small allocations on every thread at once.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pyo3::create_exception!(foresee, Error, pyo3::exceptions::PyException, "A failure whose message names the cause.");

fn raised(cause: impl ToString) -> PyErr {
    // A message may quote a queue's URL that was passed as another argument.
    Error::new_err(foresee_queue::redact(&cause.to_string()))
}

fn to_json(value: &impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(raised)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("Error", module.py().get_type::<Error>())?;
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("COLUMNS", foresee_featurize::Schema::current().columns)?;
    module.add_class::<datasets::Dataset>()?;
    module.add_class::<learning::Bundle>()?;
    module.add_class::<rows::RowModels>()?;
    module.add_class::<running::Caches>()?;
    module.add_class::<running::TunedNetwork>()?;
    module.add_function(wrap_pyfunction!(datasets::table_files, module)?)?;
    module.add_function(wrap_pyfunction!(datasets::build_dataset, module)?)?;
    module.add_function(wrap_pyfunction!(learning::train, module)?)?;
    module.add_function(wrap_pyfunction!(adapting::adapt, module)?)?;
    module.add_function(wrap_pyfunction!(datasets::select, module)?)?;
    module.add_function(wrap_pyfunction!(evaluating::evaluate, module)?)?;
    module.add_function(wrap_pyfunction!(looking::tasks, module)?)?;
    module.add_function(wrap_pyfunction!(looking::report, module)?)?;
    module.add_function(wrap_pyfunction!(tuning::tune, module)?)
}
