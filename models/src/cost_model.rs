//! What a search asks of a model.

use foresee_featurize::{Definition, Features};
use foresee_program::{Machine, Schedule, Task};

use crate::ModelError;

/// One measured program.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    /// Its steps.
    pub schedule: &'a Schedule,
    /// Its feature rows.
    pub features: &'a Features,
    /// Its time, or `None` if it failed. Only ratios within a group mean anything: a tuner gives each time as a
    /// multiple of the default kernel's, which does not change with the machine's speed.
    pub seconds: Option<f64>,
}

/// Programs whose times compare: those of one task on one machine.
#[derive(Clone, Debug)]
pub struct Group<'a> {
    /// The task.
    pub task: &'a Task,
    /// The machine.
    pub machine: &'a Machine,
    /// Its programs, oldest first.
    pub samples: Vec<Sample<'a>>,
}

/// A schedule that has served some task, and is worth trying before any search. The tuner fits it to the task at hand.
#[derive(Clone, Debug, PartialEq)]
pub struct Suggestion {
    /// The task that it served.
    pub task: Task,
    /// The machine that it ran on.
    pub machine: Machine,
    /// The schedule.
    pub schedule: Schedule,
}

/// Ranks the programs of a task, and learns from measurements as they arrive.
pub trait CostModel: Send + Sync {
    /// A finite score for each program, higher for faster. Scores compare only within a task. `None` means that nothing
    /// has been learnt that could serve this task. A tuner asks that by calling this with no programs, and explores
    /// less at random if it gets `Some`.
    fn score(&self, task: &Task, schedules: &[Schedule], features: &[Features]) -> Option<Vec<f32>>;

    /// Learns from what this run has measured in one family, and not only from the last round. In a long run that is a
    /// few hundred samples: the best, the newest and a spread of the rest.
    fn fine_tune(&mut self, family: &str, groups: &[Group]);

    /// Schedules that served tasks like this one, the most promising first. The first that served this very task on
    /// this machine is taken for its best so far.
    fn suggest(&self, _task: &Task, _machine: &Machine) -> Vec<Suggestion> {
        Vec::new()
    }

    /// Tells it which machine the programs that it is about to score are for. A tuning or an evaluation has only one.
    fn note_machine(&self, _machine: &Machine) {}

    /// How the features that it is given are computed.
    fn definition(&self) -> Definition {
        Definition::default()
    }

    /// What has gone wrong since this was last asked, which ends the search.
    fn take_error(&mut self) -> Option<ModelError> {
        None
    }
}

impl std::fmt::Debug for dyn CostModel + '_ {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("CostModel")
    }
}
