//! The search space of schedules.
