//! The vector IR as readable text.

use super::{InstructionId, Operation, Type, VectorNest};
use crate::BlockId;
use std::fmt::{Display, Formatter, Result};

impl Display for InstructionId {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "%{}", self.0)
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if self.is_vector() { write!(f, "{}x{}", self.element, self.lanes) } else { write!(f, "{}", self.element) }
    }
}

/// Lists the widest form of each statement, producers first.
impl Display for VectorNest<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        for block in (0..self.nest.blocks.len()).rev().map(BlockId) {
            for (id, _) in self.executed(block) {
                writeln!(f, "{id}: {} = {}", self[id].ty, self.describe(self[id].operation))?;
            }
            let statement = self[block];
            let element = self.nest.element(&self.nest[block].store);
            let scattered = if statement.scatters { ", scattered" } else { "" };
            writeln!(f, "{:?} {} into {element}{scattered}", statement.effect, statement.widest())?;
        }
        Ok(())
    }
}

impl VectorNest<'_> {
    fn describe(&self, operation: Operation<'_>) -> String {
        let nest = self.nest;
        match operation {
            Operation::Literal(value) => format!("{value:?}"),
            Operation::Index(sum) => nest.sum(sum),
            Operation::NonNegative(slack) => format!("{} >= 0", nest.sum(slack)),
            Operation::Load(access) => format!("load {}", nest.element(access)),
            Operation::Lookup(access, _) => format!("lookup {}", nest.element(access)),
            Operation::Gather(access) => format!("gather {}", nest.element(access)),
            Operation::Broadcast(a) => format!("broadcast {a}"),
            Operation::Unary(op, a) => format!("{op:?} {a}").to_lowercase(),
            Operation::Binary(op, a, b) => format!("{a} {} {b}", op.symbol()),
            Operation::Rounded(a) => format!("rounded {a}"),
            Operation::Convert(a) => format!("convert {a}"),
            Operation::Branch(condition, [a, b]) => format!("branch {condition} ? {a} : {b}"),
            Operation::Blend(mask, [a, b]) => format!("blend {mask} ? {a} : {b}"),
            Operation::Boundary(it) => {
                format!("boundary {} >= 0 ? {} : {}", nest.sum(it.slack), it.sides[0], it.sides[1])
            }
            Operation::LaneLoop(a) => format!("lane loop {a}"),
        }
    }
}
