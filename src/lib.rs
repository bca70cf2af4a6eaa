//! Foresee.
