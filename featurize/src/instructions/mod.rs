//! The instructions that a statement comes to, over the whole kernel.
//!
//! `counter` knows how often the loops run each part of a statement, and `operations` counts its vector IR with that.
//! `version4` takes the place of `operations` for bundles of that definition.

mod counter;
mod counts;
mod operations;
mod version4;

use foresee_program::{Machine, VectorNest};

use crate::definition::Definition;
use crate::statement::Statement;
use counter::Counter;
pub(crate) use counts::Instructions;

impl Instructions {
    pub fn new(statement: &Statement, code: &VectorNest, machine: &Machine, definition: Definition) -> Self {
        let mut counter = Counter::new(statement, code[statement.id]);
        match definition {
            Definition::Version4 => counter.guess_operations(),
            Definition::Version6 => counter.count_operations(code),
        }
        match &statement.plan.tile {
            Some(tile) => counter.accumulate_in_registers(tile, machine),
            None => counter.store_each_result(),
        }
        counter.control();
        counter.counts
    }
}
