//! Rewriting and then tuning, in one output folder.

use super::confirm::compute_alike;
use super::{RewriteOptions, RewriteReport, choose};
use crate::error::At;
use crate::folder::Folder;
use crate::marker::OutputMarker;
use crate::ownership::{check_json, foreign};
use crate::search::check_files;
use crate::{CommandFiles, Error, Event, TuneOptions, TuneReport, manifest, tune};
use foresee_dataset::is_taken;
use foresee_graph::operators::Model;
use foresee_graph::{Bindings, Network};
use foresee_measure::Scratch;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Instant;
use xxhash_rust::xxh3::Xxh3;

const CHOICE: &str = "rewrite.json";
const REWRITTEN: &str = "rewritten.onnx";

/// What was decided for which network, so that a later call goes on with the same graph.
#[derive(Serialize, Deserialize)]
struct Choice {
    original: String,
    /// The original's graph hash, which no version of Foresee changes.
    graph_hash: Option<String>,
    #[serde(flatten)]
    report: RewriteReport,
}

/// A hash of the structure, the names of the ports and the weights, all of which the rewritten file repeats.
fn identity(network: &Network) -> Result<String, Error> {
    let mut hash = Xxh3::new();
    network.inputs.iter().chain(&network.outputs).for_each(|port| hash.update(port.name.as_bytes()));
    for constant in network.tensors.iter().filter_map(|tensor| tensor.constant.as_ref()) {
        hash.update(constant.load()?.bytes());
    }
    Ok(format!("{}-{:016x}", network.fingerprint(), hash.digest()))
}

/// What a folder's choice is to the network that is named now.
enum Verdict {
    Stands,
    /// It is the same network, but another version of Foresee chose. Nothing then proves that the rewritten file has
    /// today's weights, so the records stay and the choice is made again.
    Outdated,
    Foreign,
}

/// `choice` is that of the folder `out`, and `identity` that of `original`.
fn judge(
    choice: &Choice,
    original: &Network,
    identity: &str,
    out: &Path,
    options: &TuneOptions,
) -> Result<Verdict, Error> {
    if choice.original.starts_with(&original.fingerprint()) {
        return Ok(if choice.original == identity { Verdict::Stands } else { Verdict::Foreign });
    }
    // A choice to leave a network as it is has no file that could be stale.
    if choice.report.applied.is_empty() {
        let is_same = OutputMarker::read(out)?.is_some_and(|marker| marker.is_for(out, std::slice::from_ref(original)));
        return Ok(if is_same { Verdict::Stands } else { Verdict::Foreign });
    }
    let is_same = match &choice.graph_hash {
        Some(hash) => *hash == original.graph_hash,
        None => {
            let rewritten = Network::open(&out.join(REWRITTEN).to_string_lossy(), &BTreeMap::new())?;
            compute_alike(original, &rewritten, &mut options.target.measurer(options.seed)?)?
        }
    };
    Ok(if is_same { Verdict::Outdated } else { Verdict::Foreign })
}

/// Fails if keeping a new choice for `model` in `out` would replace the model's own files, or any of the user's.
fn check_choice_files(model: &Model, out: &Path) -> Result<(), Error> {
    let choice = out.join(CHOICE);
    let rewritten = out.join(REWRITTEN);
    check_json(&choice, &["original", "applied"])?;
    if !is_taken(&rewritten) {
        return Ok(());
    }
    CommandFiles::default().reads_all(model.files()?).writes_file(&rewritten).check()?;
    // Only a choice that applied a rule was saved with a file.
    let is_ours = manifest::read::<Choice>(&choice).is_ok_and(|choice| !choice.report.applied.is_empty());
    if is_ours { Ok(()) } else { Err(foreign(&rewritten)) }
}

/// [`rewrite`](super::rewrite), then [`tune`]. The rewritten network is kept in `out`, and a later call resumes with
/// it. Searching and confirming get a sixth of `options.time` each, if that is less than their usual time.
pub fn tune_rewritten(
    network: &str,
    bindings: &Bindings,
    out: &Path,
    options: &TuneOptions,
    stop: &AtomicBool,
    report: &mut dyn FnMut(Event),
) -> Result<(RewriteReport, TuneReport), Error> {
    if options.queue.is_some() {
        return Err(Error::Request("rewriting measures on this machine, so it cannot be used with a queue".into()));
    }
    let started = Instant::now();
    let model = Model::open(network, bindings)?;
    let records = Scratch::new()?;
    let mut options = options.clone();
    let original = model.clone().into_network()?;
    let file = out.join(REWRITTEN);
    let identity = identity(&original)?;
    let earlier = out.join(CHOICE).exists().then(|| manifest::read::<Choice>(&out.join(CHOICE)));
    let earlier = earlier.filter(|_| !options.overwrite).transpose()?;
    let verdict = earlier.as_ref().map(|choice| judge(choice, &original, &identity, out, &options)).transpose()?;
    let may_replace = options.overwrite || matches!(verdict, Some(Verdict::Outdated));
    let choice = match earlier.zip(verdict) {
        Some((choice, Verdict::Stands)) => choice,
        _ if !may_replace && OutputMarker::read(out)?.is_some() => {
            return Err(Error::file(
                out,
                "was not tuned with --rewrite for this network; pass --overwrite to replace it",
            ));
        }
        _ => {
            check_choice_files(&model, out)?;
            check_files(
                std::slice::from_ref(&original),
                out,
                &TuneOptions { overwrite: may_replace, ..options.clone() },
            )?;
            let mut rewriting =
                RewriteOptions { target: options.target, seed: options.seed, ..RewriteOptions::default() };
            rewriting.experience = options.experience.clone();
            if let Some(share) = options.time_limit().map(|limit| limit / 6) {
                rewriting.search.time = rewriting.search.time.min(share);
                rewriting.confirm_time = rewriting.confirm_time.min(share);
            }
            let (chosen, mut outcome) = choose(model, &rewriting, records.path(), false, stop, report)?;
            let folder = Folder::open(out, &[chosen.clone().into_network()?], may_replace)?;
            if !outcome.applied.is_empty() {
                chosen.save(&file)?;
            } else if file.exists() {
                std::fs::remove_file(&file).at(&file)?;
            }
            options.experience.extend((!outcome.proposed.is_empty()).then(|| records.path().into()));
            outcome.seconds = started.elapsed().as_secs_f64();
            let choice = Choice { original: identity, graph_hash: Some(original.graph_hash.clone()), report: outcome };
            folder.put(CHOICE, &choice).map(|()| choice)?
        }
    };
    let network = match choice.report.applied.is_empty() {
        true => original,
        false => Network { name: original.name, ..Network::open(&file.to_string_lossy(), &BTreeMap::new())? },
    };
    options.time = options.time_limit().map(|limit| limit.saturating_sub(started.elapsed()));
    let tuned = tune(&network, out, &options, stop, report)?;
    Ok((choice.report, TuneReport { seconds: started.elapsed().as_secs_f64(), ..tuned }))
}
