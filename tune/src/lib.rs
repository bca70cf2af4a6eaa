//! Evolutionary search, task scheduling and foresee tuning.
