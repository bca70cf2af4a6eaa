//! Which of a task's schedules serves which sizes.

use foresee_program::{Schedule, Size};
use serde::{Deserialize, Serialize};

/// A task's schedules, each for an interval of one size. All take their constants in the same form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Regions {
    /// The size that the borders are drawn along, such as the rows of a product.
    pub by: Size,
    /// The schedule below the first border.
    pub first: Schedule,
    /// Each border, in rising order, and the schedule from there on.
    pub later: Vec<(i64, Schedule)>,
}

impl From<Schedule> for Regions {
    fn from(first: Schedule) -> Self {
        Self { by: 0.into(), first, later: Vec::new() }
    }
}

impl Regions {
    /// The schedule that runs when the dimensions have these `values`.
    pub fn at(&self, values: &[i64]) -> &Schedule {
        let size = self.by.at(values);
        self.later.iter().rfind(|(border, _)| size >= *border).map_or(&self.first, |(_, schedule)| schedule)
    }

    /// Each schedule, from the smallest sizes up.
    pub fn schedules(&self) -> impl Iterator<Item = &Schedule> {
        std::iter::once(&self.first).chain(self.later.iter().map(|(_, schedule)| schedule))
    }
}
