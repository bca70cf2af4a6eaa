//! Scoring models on a dataset.

use crate::caller::{Caller, supervise};
use crate::datasets::Dataset;
use crate::learning::{AnyModel, Bundle};
use crate::options::{from_json, parsed};
use crate::plugin::Plugin;
use crate::{raised, to_json};
use foresee_dataset::{Origin, PredictionFile};
use foresee_jobs::{CommandFiles, Contender, Error, bundle_folder};
use foresee_models::{EvalOptions, Ranker};
use foresee_program::FamilyRule;
use foresee_tune::WithCompiler;
use pyo3::prelude::*;
use serde::Deserialize;
use std::path::PathBuf;

#[derive(Deserialize)]
struct Evaluating {
    networks: Vec<String>,
    origin: Option<String>,
    machine: Option<String>,
    families: Option<String>,
    predictions: Option<PathBuf>,
    seed: u64,
}

/// What can be evaluated: a path as the command takes it, or a model.
#[derive(FromPyObject)]
pub enum Entrant {
    Path(PathBuf),
    Model(AnyModel),
}

/// An [`Entrant`] that is ready to rank.
enum Opened {
    Stored(Contender),
    Bundle(Py<Bundle>),
    Plugin(Box<Plugin>),
}

impl Opened {
    fn new(entrant: Entrant, rule: FamilyRule, caller: &Caller) -> Result<Self, Error> {
        Ok(match entrant {
            Entrant::Path(path) => Self::Stored(Contender::open(&path)?),
            Entrant::Model(AnyModel::Bundle(bundle)) => Self::Bundle(bundle),
            Entrant::Model(AnyModel::Adapter(adapter)) => {
                Self::Plugin(Plugin::new(adapter, rule, caller.clone()).into())
            }
        })
    }

    fn ranker(&self, rule: FamilyRule) -> Ranker<'_> {
        match self {
            Self::Stored(contender) => contender.ranker(rule),
            Self::Bundle(bundle) => (&bundle.get().0).into(),
            Self::Plugin(plugin) => Ranker::new(&**plugin, rule),
        }
    }
}

#[pyfunction]
pub fn evaluate(
    py: Python<'_>,
    model: Entrant,
    rival: Option<Entrant>,
    dataset: &Dataset,
    options: &str,
) -> PyResult<String> {
    let given = from_json::<Evaluating>(options)?;
    let mut options = EvalOptions::default();
    let origin = |name: String| {
        let origin = [Origin::Random, Origin::Search].into_iter().find(|origin| origin.name() == name);
        origin.ok_or_else(|| raised(format!("unknown origin {name:?}; the origins are random and search")))
    };
    options.networks = given.networks;
    options.origin = given.origin.map(origin).transpose()?;
    options.machine = given.machine;
    options.seed = given.seed;
    let rule = parsed(given.families.as_deref())?.unwrap_or_default();
    if let Some(predictions) = &given.predictions {
        let path = |entrant: &'_ Entrant| {
            if let Entrant::Path(path) = entrant { bundle_folder(path).map(PathBuf::from) } else { None }
        };
        let files =
            CommandFiles::default().reads(&dataset.path).reads_all(rival.iter().chain([&model]).filter_map(path));
        files.writes_file(predictions).check().map_err(raised)?;
    }
    to_json(&supervise(py, |caller| {
        let model = Opened::new(model, rule, caller)?;
        let rival = rival.map(|rival| Opened::new(rival, rule, caller)).transpose()?;
        let rival = rival.as_ref().map(|rival| rival.ranker(rule));
        let mut file = given.predictions.map(PredictionFile::create).transpose()?;
        let sink = &mut |predictions: &[_]| {
            caller.leave_if_stopped();
            file.iter_mut().try_for_each(|file| file.write(predictions))
        };
        let result =
            foresee_models::evaluate(model.ranker(rule), rival, &dataset.reader, &options, &WithCompiler, sink)?;
        file.map(PredictionFile::finish).transpose()?;
        Ok(result)
    })?)
}
