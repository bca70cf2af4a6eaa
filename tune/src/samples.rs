//! The measured programs that models learn from, in memory that does not grow with a run.

use foresee_featurize::Features;
use foresee_models::{Group, Sample};
use foresee_program::{Machine, Schedule, Task};

/// A family's tasks keep about this many samples between them, which is more than a fit looks at.
const FAMILY_ROOM: usize = 720;
const LEAST_ROOM: usize = 24;

#[derive(Clone)]
struct Kept {
    schedule: Schedule,
    features: Features,
    cost: Option<f64>,
}

/// One task's programs on one machine with their costs, oldest first.
#[derive(Clone)]
pub(crate) struct Samples {
    machine: Machine,
    kept: Vec<Kept>,
    room: usize,
}

impl Samples {
    /// For a task whose family has `siblings` tasks in all.
    pub fn new(machine: &Machine, siblings: usize) -> Self {
        Self { machine: machine.clone(), kept: Vec::new(), room: (FAMILY_ROOM / siblings.max(1)).max(LEAST_ROOM) }
    }

    /// From now on none is dropped.
    pub fn keep_all(&mut self) {
        self.room = usize::MAX / 4;
    }

    pub fn push(&mut self, schedule: &Schedule, features: Features, cost: Option<f64>) {
        self.kept.push(Kept { schedule: schedule.clone(), features, cost });
        if self.kept.len() > self.room * 3 / 2 {
            let mut chosen = Group::most_telling(&self.samples(), self.room);
            chosen.sort_unstable();
            let mut positions = 0..;
            self.kept.retain(|_| positions.next().is_some_and(|position| chosen.binary_search(&position).is_ok()));
        }
    }

    fn samples(&self) -> Vec<Sample<'_>> {
        self.kept
            .iter()
            .map(|Kept { schedule, features, cost }| Sample { schedule, features, seconds: *cost })
            .collect()
    }

    pub fn group<'a>(&'a self, task: &'a Task) -> Group<'a> {
        Group { task, machine: &self.machine, samples: self.samples() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use foresee_featurize::Definition;
    use foresee_graph::Network;
    use foresee_program::Isa;

    #[test]
    fn a_long_run_keeps_its_best_and_its_newest_in_bounded_room() {
        let task = &Network::open("dcgan", &Default::default()).unwrap().tasks[0];
        let machine = Machine::generic(Isa::Avx2, 1);
        let schedule = Schedule::direct(Vec::new());
        let features = Definition::default().featurize_schedule(task, &schedule, &machine).unwrap();
        let mut samples = Samples::new(&machine, 4);
        (1..=5000).for_each(|n| samples.push(&schedule, features.clone(), Some(n.into())));
        let costs: Vec<f64> = samples.kept.iter().filter_map(|kept| kept.cost).collect();
        assert!(costs.len() <= FAMILY_ROOM / 4 * 3 / 2 && costs.is_sorted());
        assert_eq!((costs[0], costs[costs.len() - 1]), (1.0, 5000.0));
    }
}
