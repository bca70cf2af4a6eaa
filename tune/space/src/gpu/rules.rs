//! The built-in sketch rules for a GPU. A stage that none settles is a launch with a thread for each element.

use crate::rules::{has_reuse, reduces_rows, sole_reader, unroll_tables};
use crate::sketch::{Form, Sketch, SketchRule, Verdict, direct_reads, uses_axis};
use foresee_program::{Dag, Expr, Machine, StageId};

pub(crate) const BUILT_IN: [&dyn SketchRule; 6] =
    [&always_inline, &unroll_tables, &offer_tiles, &offer_threads, &offer_elements, &settle_reduction];

/// A stage that is read in more places than this is not computed again in each.
const MAX_READS: usize = 8;
/// A reduction of fewer terms is not worth the barriers of sharing it out.
const LEAST_TERMS: i64 = 32;

/// A launch and a trip through global memory cost far more than computing an element again.
fn always_inline(sketch: &Sketch<'_>, stage: StageId, _: &Machine) -> Verdict {
    let dag = sketch.dag();
    let reads =
        sketch.readers(stage).into_iter().flat_map(|reader| sketch.reads(reader)).filter(|read| read.0 == stage);
    let fits = dag[stage].reduction().is_none() && !dag.outputs().contains(&stage) && reads.count() <= MAX_READS;
    if fits { Verdict::Settle(Form::Inline) } else { Verdict::Pass }
}

fn terms(dag: &Dag, stage: StageId) -> i64 {
    dag[stage].reduce_extents().iter().product()
}

/// The stage inside whose loops this form is computed.
pub(super) fn host_of(form: &Form) -> Option<StageId> {
    match *form {
        Form::Fused(host) | Form::PerThread(host) | Form::AcrossThreads(Some(host)) => Some(host),
        _ => None,
    }
}

/// Whether `host` has plain loops, in which only stages of the same form as `guest` are computed.
fn can_host(sketch: &Sketch<'_>, host: StageId, guest: &Form) -> bool {
    *sketch.form(host) == Form::Plain
        && sketch.dag()[host].reduction().is_none()
        && sketch.forms.iter().all(|form| host_of(form) != Some(host) || form == guest)
}

fn tiles(sketch: &Sketch<'_>, stage: StageId) -> Option<Form> {
    let reader = sole_reader(sketch, stage).filter(|&reader| can_host(sketch, reader, &Form::Plain));
    has_reuse(sketch.dag(), stage).then(|| reader.map_or(Form::CacheWrite, Form::Fused))
}

/// The axes of `host` that choose among the elements of `stage`, if each is a row of the host's own.
pub(super) fn row_axes(sketch: &Sketch<'_>, host: StageId, stage: StageId) -> Option<Vec<usize>> {
    let dag = sketch.dag();
    let mut reads = sketch.reads(host);
    reads.retain(|read| read.0 == stage);
    let used = |&axis: &usize| reads.iter().any(|read| uses_axis(&read.1, axis));
    let axes: Vec<usize> = (0..dag[host].shape.len()).filter(used).collect();
    let rows: i64 = axes.iter().map(|&axis| dag[host].shape[axis]).product();
    (reads.len() == 1 && !axes.is_empty() && rows == dag[stage].elements()).then_some(axes)
}

/// As a softmax has it: a block for each row, which does the row's reductions and then writes it.
fn row_host(sketch: &Sketch<'_>, stage: StageId) -> Option<StageId> {
    let dag = sketch.dag();
    let readers = sketch.readers(stage);
    let last = *readers.last().filter(|_| !dag.outputs().contains(&stage))?;
    let host = if let Form::AcrossThreads(Some(host)) = *sketch.form(last) { host } else { last };
    let form = Form::AcrossThreads(Some(host));
    let same_rows = |&reader: &StageId| {
        let along_terms = |indices: &[Expr]| {
            (0..dag[reader].reduce_extents().len()).any(|n| uses_axis(indices, dag[reader].shape.len() + n))
        };
        *sketch.form(reader) == form
            && dag[reader].elements() == dag[stage].elements()
            && !sketch.reads(reader).iter().any(|read| read.0 == stage && along_terms(&read.1))
    };
    let fits =
        |reader: &StageId| if *reader == host { row_axes(sketch, host, stage).is_some() } else { same_rows(reader) };
    (can_host(sketch, host, &form) && readers.iter().all(fits)).then_some(host)
}

fn threads(sketch: &Sketch<'_>, stage: StageId) -> Option<Form> {
    let dag = sketch.dag();
    let terms = terms(sketch.dag(), stage);
    let few_elements = dag[stage].elements() <= 64 * terms.min(256);
    (terms >= LEAST_TERMS && (few_elements || reduces_rows(dag, stage)))
        .then(|| Form::AcrossThreads(row_host(sketch, stage)))
}

fn elements(sketch: &Sketch<'_>, stage: StageId) -> Form {
    let dag = sketch.dag();
    let [reader] = sketch.readers(stage)[..] else { return Form::Plain };
    let fits = !dag.outputs().contains(&stage)
        && can_host(sketch, reader, &Form::PerThread(reader))
        && dag[reader].elements() == dag[stage].elements()
        && sketch.reads(reader).iter().filter(|read| read.0 == stage).count() == 1;
    if fits { Form::PerThread(reader) } else { Form::Plain }
}

/// The form of a reduction that is most likely the fastest.
fn favourite(sketch: &Sketch<'_>, stage: StageId, machine: &Machine) -> Option<Form> {
    let dag = sketch.dag();
    let def = &sketch.dag()[stage];
    def.reduction()?;
    let last = def.shape.iter().rposition(|&extent| extent > 1).unwrap_or(0);
    let shares_operand = direct_reads(dag, stage).iter().any(|read| !uses_axis(&read.1, last));
    let idle = machine.gpu.as_ref().is_some_and(|gpu| def.elements() < 64 * i64::from(gpu.units));
    let across = threads(sketch, stage).filter(|_| idle || reduces_rows(dag, stage));
    across.or_else(|| tiles(sketch, stage).filter(|_| shares_operand)).or_else(|| Some(elements(sketch, stage)))
}

fn offer(form: Option<Form>, sketch: &Sketch<'_>, stage: StageId, machine: &Machine) -> Verdict {
    let other = form.zip(favourite(sketch, stage, machine)).filter(|(form, favourite)| form != favourite);
    other.map_or(Verdict::Pass, |(form, _)| Verdict::Offer(form))
}

fn offer_tiles(sketch: &Sketch<'_>, stage: StageId, machine: &Machine) -> Verdict {
    offer(tiles(sketch, stage), sketch, stage, machine)
}

fn offer_threads(sketch: &Sketch<'_>, stage: StageId, machine: &Machine) -> Verdict {
    offer(threads(sketch, stage), sketch, stage, machine)
}

/// A long sum over shared operands is always better off in tiles.
fn offer_elements(sketch: &Sketch<'_>, stage: StageId, machine: &Machine) -> Verdict {
    let is_hopeless = has_reuse(sketch.dag(), stage) && terms(sketch.dag(), stage) > 256;
    offer((!is_hopeless).then(|| elements(sketch, stage)), sketch, stage, machine)
}

fn settle_reduction(sketch: &Sketch<'_>, stage: StageId, machine: &Machine) -> Verdict {
    favourite(sketch, stage, machine).map_or(Verdict::Pass, Verdict::Settle)
}
