//! A pretrained bundle on a new network, before and after its first measurements there.

use std::collections::BTreeMap;

use foresee_dataset::{Dataset, NetworkOpener, RecordIndex};
use serde::Serialize;

use super::{StudyOptions, Subject, subjects};
use crate::error::{ModelError, Result};
use crate::examples::choose_machine;
use crate::{Bundle, Group, Scores};

/// What a bundle scores on the programs of one network that it has not learnt from.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Transfer {
    /// The network.
    pub network: String,
    /// The tasks of which pretraining had seen a twin.
    pub overlap: usize,
    /// As it was pretrained.
    pub frozen: Scores,
    /// After fine-tuning on the network's samples.
    pub fine_tuned: Scores,
    /// A bundle under the same rule that has only those samples.
    pub scratch: Scores,
}

/// For each network in turn, fine-tunes `bundle` on each task's oldest programs, as a tuner would have met them, and
/// scores it on the others.
pub fn transfer(
    bundle: &Bundle,
    dataset: &Dataset,
    options: &StudyOptions,
    opener: &dyn NetworkOpener,
) -> Result<Vec<Transfer>> {
    let networks = if options.networks.is_empty() { &bundle.training.held_out } else { &options.networks };
    if networks.is_empty() {
        return Err(ModelError::NothingHeldOut);
    }
    let machine = choose_machine(&RecordIndex::of(dataset)?, options.machine.as_deref(), Some(&bundle.machine))?;
    let machine = machine.ok_or(ModelError::TooFewToStudy)?;
    let study = |network: &String| {
        let subjects = subjects(
            dataset,
            opener,
            (std::slice::from_ref(network), options.tasks),
            machine,
            bundle.definition,
            |mut positions| {
                let test = positions.split_off(options.samples.unwrap_or(64).min(positions.len()));
                [positions, test]
            },
        )?;
        let mut families: BTreeMap<String, Vec<Group>> = BTreeMap::new();
        for Subject { pool, .. } in &subjects {
            families.entry(bundle.rule.family(pool.task)).or_default().push(pool.group());
        }
        let fine_tuned = |mut bundle: Bundle| {
            // A tuner's limit on samples would give a single model fewer than families get.
            families.iter().for_each(|(family, groups)| bundle.fine_tune_on(family, groups, usize::MAX));
            bundle
        };
        let score = |bundle: &Bundle| {
            let rank = |it: &Subject| it.rank(&bundle.score(it.test.task, &it.test.features)?);
            Scores::of(&subjects.iter().filter_map(rank).collect::<Vec<_>>()).ok_or(ModelError::TooFewToStudy)
        };
        Ok(Transfer {
            network: network.clone(),
            overlap: subjects.iter().filter(|it| bundle.training.has_seen_twin_of(it.pool.task)).count(),
            frozen: score(bundle)?,
            fine_tuned: score(&fine_tuned(bundle.clone()))?,
            scratch: score(&fine_tuned(Bundle {
                definition: bundle.definition,
                ..Bundle::scratch(bundle.rule, machine)
            }))?,
        })
    };
    networks.iter().map(study).collect()
}
