//! Tensor expressions, schedules and their lowering to loop nests.
