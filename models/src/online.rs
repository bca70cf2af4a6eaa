//! Fitting a few trees between the rounds of a search, in bounded time.

use foresee_featurize::Features;

use crate::gbdt::{BoostParams, Packs};
use crate::loss::labels;
use crate::{Group, Sample};

/// The most samples that one fit sees.
pub(crate) const MAX_SAMPLES: usize = 540;
/// With fewer samples than this in a family, trees on top of a pretrained model would mostly learn their noise.
pub(crate) const LEAST_SAMPLES: usize = 8;

/// The sample's time, unless it failed or is no time at all.
fn seconds(sample: &Sample) -> Option<f64> {
    sample.seconds.filter(|seconds| seconds.is_finite() && *seconds > 0.0)
}

/// The groups that have something to teach, cut down to `room` samples between them.
pub(crate) fn select<'a>(groups: &[Group<'a>], mut room: usize) -> Vec<Group<'a>> {
    let teaches = |group: &&Group| group.samples.len() > 1 && group.samples.iter().any(|it| seconds(it).is_some());
    let mut groups: Vec<&Group> = groups.iter().filter(teaches).collect();
    // Small groups go first, and leave what they do not need to the large ones.
    groups.sort_by_key(|group| group.samples.len());
    let cut = |(position, group): (usize, &&Group<'a>)| {
        let kept = Group::most_telling(&group.samples, (room / (groups.len() - position)).max(2));
        let samples: Vec<Sample> = kept.into_iter().map(|position| group.samples[position]).collect();
        room = room.saturating_sub(samples.len());
        Group { samples, ..**group }
    };
    groups.iter().enumerate().map(cut).collect()
}

impl Group<'_> {
    /// The positions of the `count` samples that teach a search most, given the oldest first.
    ///
    /// The best samples are what it must tell apart, and the newest show where the model is wrong now. An even spread
    /// of the rest keeps it from returning to what was already found slow.
    pub fn most_telling(samples: &[Sample], count: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..samples.len()).collect();
        if samples.len() <= count {
            return order;
        }
        let best = (count * 2).div_ceil(5);
        let spread = count / 5;
        let time = |index: &usize| seconds(&samples[*index]).unwrap_or(f64::INFINITY);
        order.sort_by(|a, b| time(a).total_cmp(&time(b)));
        order[best..].sort_unstable_by(|a, b| b.cmp(a));
        let (kept, rest) = order.split_at(count - spread);
        kept.iter().copied().chain((0..spread).map(|step| rest[step * rest.len() / spread])).collect()
    }
}

/// Trees for what `frozen` gets wrong. They are fitted from nothing each time, because a new best time changes
/// every label of its task.
pub(crate) fn fit<T>(
    frozen: impl Fn(&[&Features]) -> Vec<f32>,
    pretrained: bool,
    groups: &[Group],
    boost: impl FnOnce(&[Packs], &BoostParams) -> T,
) -> T {
    let params = BoostParams {
        rounds: 32,
        depth: 5,
        // What a pretrained model gets wrong is in large part noise, which smaller steps follow less.
        learning_rate: if pretrained { 0.09 } else { 0.18 },
        l2: 3.0,
        min_leaf_weight: 1.0,
        program_share: 0.9,
        column_share: 0.25,
        bins: 24,
        ..BoostParams::default()
    };
    let times = |group: &Group| group.samples.iter().map(|sample| sample.seconds).collect::<Vec<_>>();
    let labelled: Vec<_> = groups.iter().filter_map(|group| Some((group, labels(&times(group))?))).collect();
    let programs: Vec<&Features> = labelled.iter().flat_map(|it| &it.0.samples).map(|it| it.features).collect();
    let mut scores = frozen(&programs).into_iter();
    let packs: Vec<Packs> = (labelled.iter())
        .map(|(group, labels)| Packs {
            programs: group.samples.iter().map(|sample| sample.features.values()).collect(),
            scores: scores.by_ref().take(labels.len()).collect(),
            labels,
        })
        .collect();
    boost(&packs, &params)
}

#[cfg(test)]
mod tests {
    use foresee_featurize::Definition;
    use foresee_program::{DType, DagBuilder, Isa, Machine, Schedule, Task};

    use super::*;

    #[test]
    fn the_cap_keeps_the_best_the_newest_and_small_groups_whole() {
        let mut dag = DagBuilder::default();
        let x = dag.input("x", &[8], DType::F32);
        let y = dag.compute("y", &[8], |i| x.at(i.to_vec()));
        let task = Task::new("copy", Vec::new(), dag.finish(&[y]).unwrap());
        let schedule = &Schedule::direct(Vec::new());
        let machine = &Machine::generic(Isa::Avx2, 1);
        let features = &Definition::default().featurize_schedule(&task, schedule, machine).unwrap();
        let sample = |age: u32| Sample { schedule, features, seconds: Some(f64::from(age + 1)) };
        let group = |count| Group { task: &task, machine, samples: (0..count).map(sample).collect() };

        let kept = select(&[group(5000), group(40), group(1)], MAX_SAMPLES);
        assert_eq!(kept.iter().map(|group| group.samples.len()).collect::<Vec<_>>(), [40, MAX_SAMPLES - 40]);
        let within =
            |low, high| kept[1].samples.iter().filter(|it| (low..=high).contains(&it.seconds.unwrap())).count();
        assert_eq!((within(1.0, 200.0), within(201.0, 4800.0), within(4801.0, 5000.0)), (200, 100, 200));
    }
}
