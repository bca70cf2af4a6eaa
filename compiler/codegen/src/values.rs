//! Prints the instructions of the vector IR. What is vectorized has been decided there.
//!
//! An instruction is printed when it is first needed, so the side of a branch that is not taken reads no memory. The
//! printer only folds what unrolling has made constant.

use crate::emitter::{Emitter, Lanes};
use crate::text::{Known, Linear, Operand, type_at};
use foresee_program::{Access, BinaryOp, DType, Float, Instruction, InstructionId, Operation, Scalar, VectorStatement};

impl Emitter<'_> {
    /// A statement's value for `lanes`, or for one iteration.
    pub fn statement_value(&mut self, statement: &VectorStatement, lanes: Option<Lanes>) -> Operand {
        self.value(if lanes.is_some() { statement.widest() } else { statement.scalar }, lanes)
    }

    /// The result of an instruction. A vector has the width of `lanes`, but comes as a scalar if all its lanes agree,
    /// since C repeats a scalar operand by itself.
    pub fn value(&mut self, id: InstructionId, lanes: Option<Lanes>) -> Operand {
        let instruction = self.code[id];
        let lanes = lanes.filter(|_| instruction.ty.is_vector());
        let key = (id, Lanes::width(lanes));
        if let Some(known) = self.computed.get(&key) {
            return known.clone();
        }
        let operand = self.print(instruction, lanes);
        self.computed.insert(key, operand.clone());
        operand
    }

    fn print(&mut self, instruction: Instruction<'_>, lanes: Option<Lanes>) -> Operand {
        let dtype = instruction.ty.element;
        let mut width = Lanes::width(lanes);
        let vector = || lanes.expect("only vector instructions have this operation");
        let expression = match instruction.operation {
            Operation::Literal(value) => return Operand::literal(value),
            Operation::Index(index) => format!("(fs_int){}", self.linear(index)),
            Operation::NonNegative(slack) => format!("{} >= 0", self.linear(slack)),
            Operation::Load(access) => self.read(access, width),
            Operation::Lookup(access, table) => match self.fixed_entry(access, table) {
                Some(literal) => return literal,
                None => self.elements(access, 1),
            },
            Operation::Gather(access) => self.gather(access, vector()),
            Operation::Broadcast(scalar) => return self.value(scalar, None),
            Operation::Unary(op, a) => {
                let a = self.value(a, lanes).widened(width);
                self.unary(op, &a, dtype, width)
            }
            Operation::Binary(op, a, b) => {
                let operands = self.code[a].ty.element;
                let a = self.value(a, lanes);
                if op == BinaryOp::Mul && a.known == Known::Absent {
                    return a;
                }
                let b = self.value(b, lanes);
                if op == BinaryOp::Mul && b.known == Known::Absent {
                    return b;
                }
                width = a.width.max(b.width);
                self.binary(op, &a, &b, operands)
            }
            Operation::Rounded(product) => {
                let product = self.value(product, lanes);
                if product.known != Known::Nothing {
                    return product;
                }
                width = product.width;
                // Adding zero uses up the compiler's fusion, and costs no instruction.
                format!("{} + 0.0f", product.text)
            }
            Operation::Convert(a) => {
                let value = self.value(a, lanes);
                width = value.width;
                self.convert(&value, self.code[a].ty.element, dtype)
            }
            Operation::Branch(condition, sides) | Operation::Blend(condition, sides) => {
                let condition = self.value(condition, lanes);
                // Folding may have left a blend's mask the same in all lanes.
                if condition.width == 1 {
                    return self.branch(&condition.text, sides, lanes);
                }
                let [a, b] = sides.map(|side| self.value(side, lanes).widened(width));
                let as_words = if dtype == DType::I32 { format!("(w{width})") } else { String::new() };
                format!("{as_words}FS_BLEND({width}, {}, {a}, {b})", condition.text)
            }
            Operation::Boundary(boundary) => return self.either_side(boundary, vector()),
            Operation::LaneLoop(scalar) => return self.lane_loop(scalar, vector()),
        };
        Operand::new(self.out.temporary(&type_at(dtype, width), expression), dtype, width)
    }

    /// A table's entry as a literal, if its position is known here.
    fn fixed_entry(&mut self, access: &Access, table: &[Float]) -> Option<Operand> {
        let position = self.linear(&access.offset).as_constant()?;
        let entry = table.get(position as usize)?.get();
        let literal = Operand::literal(Scalar::F32(entry));
        Some(if entry == 0.0 { literal.known_as(Known::Absent) } else { literal })
    }

    fn lane_loop(&mut self, scalar: InstructionId, Lanes { counter, width }: Lanes) -> Operand {
        let vector = self.out.fresh('t');
        let lane = self.out.fresh('l');
        let computed = self.computed.clone();
        let first = self.linear(&counter.into());
        let dtype = self.code[scalar].ty.element;
        self.out.line(format!("{} {vector} = {{0}};", type_at(dtype, width)));
        self.scoped(format!("for (int {lane} = 0; {lane} < {width}; {lane}++)"), |this| {
            let at = this.out.temporary("fs_int", format!("{first} + {lane}"));
            let before = this.bind(counter, Linear::named(at));
            let element = this.value(scalar, None).text;
            this.out.line(format!("{vector}[{lane}] = {element};"));
            this.bind(counter, before);
        });
        self.computed = computed;
        Operand::new(vector, dtype, width)
    }
}
