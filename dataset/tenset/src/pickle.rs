//! Python's pickle format, protocols 2 to 5, read as data. A call is only noted, and nothing is looked up or run.
//!
//! Values lie in one list and refer to each other by position, so neither deep nesting nor much sharing costs more than
//! the file's size.

use std::collections::HashMap;

/// A position among a pickle's values.
pub(crate) type Id = usize;

/// Why bytes are no pickle.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PickleError {
    #[error("it is not a pickle of protocol 2 or later")]
    Protocol,
    #[error("the pickle {cause}, at byte {at}")]
    Instruction { cause: InstructionError, at: usize },
}

/// Why an instruction cannot be followed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum InstructionError {
    #[error("is cut off")]
    CutOff,
    #[error("is damaged: an operand is missing")]
    MissingOperand,
    #[error("is damaged: a mark is missing")]
    MissingMark,
    #[error("is damaged: it refers to a value that it lacks")]
    MissingValue,
    #[error("has the unknown instruction {code:#04x}")]
    Unknown { code: u8 },
}

#[derive(Debug)]
pub(crate) enum Value<'a> {
    Integer(i64),
    Text(&'a str),
    /// A list, a tuple or a set.
    Sequence(Vec<Id>),
    /// Keys and values in turns.
    Dict(Vec<Id>),
    /// What a call with `arguments` would have made.
    Object {
        arguments: Id,
        state: Option<Id>,
    },
    /// Something that no task needs.
    Other,
}

pub(crate) struct Pickle<'a> {
    values: Vec<Value<'a>>,
    pub root: Id,
}

impl<'a> Pickle<'a> {
    pub fn read(content: &'a [u8]) -> Result<Self, PickleError> {
        // From protocol 2 on, the first instruction states the protocol.
        if content.first() != Some(&0x80) {
            return Err(PickleError::Protocol);
        }
        let mut reader = Reader { rest: content, ..Reader::default() };
        loop {
            let at = content.len() - reader.rest.len();
            if let Some(root) = reader.step().map_err(|cause| PickleError::Instruction { cause, at })? {
                return Ok(Self { values: reader.values, root });
            }
        }
    }

    pub fn sequence(&self, id: Id) -> Option<&[Id]> {
        if let Value::Sequence(items) = &self.values[id] { Some(items) } else { None }
    }

    pub fn integer(&self, id: Id) -> Option<i64> {
        if let Value::Integer(value) = self.values[id] { Some(value) } else { None }
    }

    /// A string, or an object of a subclass of Python's string.
    pub fn text(&self, id: Id) -> Option<&'a str> {
        let id = match self.values[id] {
            Value::Object { arguments, .. } => *self.sequence(arguments)?.first()?,
            _ => id,
        };
        if let Value::Text(text) = self.values[id] { Some(text) } else { None }
    }

    /// An entry of a dict, or of an object's state.
    pub fn field(&self, id: Id, name: &str) -> Option<Id> {
        let id = if let Value::Object { state, .. } = self.values[id] { state? } else { id };
        let Value::Dict(entries) = &self.values[id] else { return None };
        entries.chunks_exact(2).rfind(|entry| self.text(entry[0]) == Some(name)).map(|entry| entry[1])
    }
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a [u8],
    values: Vec<Value<'a>>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl<'a> Reader<'a> {
    fn take(&mut self, count: u64) -> Result<&'a [u8], InstructionError> {
        let split = usize::try_from(count).ok().and_then(|count| self.rest.split_at_checked(count));
        let (taken, rest) = split.ok_or(InstructionError::CutOff)?;
        self.rest = rest;
        Ok(taken)
    }

    fn number(&mut self, bytes: u64) -> Result<u64, InstructionError> {
        Ok(self.take(bytes)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Bytes that follow their count, which itself has `bytes` bytes.
    fn counted(&mut self, bytes: u64) -> Result<&'a [u8], InstructionError> {
        self.number(bytes).and_then(|count| self.take(count))
    }

    fn text(&mut self, bytes: u64) -> Result<Value<'a>, InstructionError> {
        Ok(std::str::from_utf8(self.counted(bytes)?).map_or(Value::Other, Value::Text))
    }

    fn skip_line(&mut self) -> Result<(), InstructionError> {
        let end = self.rest.iter().position(|&byte| byte == b'\n').ok_or(InstructionError::CutOff)?;
        self.take(end as u64 + 1).map(drop)
    }

    fn top(&self) -> Result<Id, InstructionError> {
        self.stack.last().copied().ok_or(InstructionError::MissingOperand)
    }

    fn pop(&mut self, count: usize) -> Result<Vec<Id>, InstructionError> {
        let first = self.stack.len().checked_sub(count).ok_or(InstructionError::MissingOperand)?;
        Ok(self.stack.split_off(first))
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Id>, InstructionError> {
        let mark = self.marks.pop().filter(|&mark| mark <= self.stack.len()).ok_or(InstructionError::MissingMark)?;
        Ok(self.stack.split_off(mark))
    }

    fn extend(&mut self, items: Vec<Id>) -> Result<(), InstructionError> {
        let top = self.top()?;
        if let Value::Sequence(all) | Value::Dict(all) = &mut self.values[top] {
            all.extend(items);
        }
        Ok(())
    }

    /// Follows one instruction, and gives the result if that was the last. Python's `pickletools` lists the codes.
    fn step(&mut self) -> Result<Option<Id>, InstructionError> {
        let code = self.take(1)?[0];
        if code == b'.' {
            return self.top().map(Some);
        }
        if let Some(value) = self.new_value(code)? {
            self.stack.push(self.values.len());
            self.values.push(value);
            return Ok(None);
        }
        match code {
            // The protocol, and the length of a frame.
            0x80 | 0x95 => drop(self.take(if code == 0x80 { 1 } else { 8 })?),
            // MARK, POP, POP_MARK and DUP.
            b'(' => self.marks.push(self.stack.len()),
            b'0' => drop(self.pop(1)?),
            b'1' => drop(self.pop_to_mark()?),
            b'2' => self.stack.push(self.top()?),
            // One item or many, added to a list, a dict or a set.
            b'a' | b's' => self.pop(if code == b'a' { 1 } else { 2 }).and_then(|items| self.extend(items))?,
            b'e' | b'u' | 0x90 => self.pop_to_mark().and_then(|items| self.extend(items))?,
            // BUILD gives an object its state.
            b'b' => {
                let new = self.pop(1)?[0];
                let top = self.top()?;
                if let Value::Object { state, .. } = &mut self.values[top] {
                    *state = Some(new);
                }
            }
            // Into the memo, and out of it.
            0x94 | b'q' | b'r' => {
                let key =
                    if code == 0x94 { self.memo.len() as u64 } else { self.number(if code == b'q' { 1 } else { 4 })? };
                self.memo.insert(key, self.top()?);
            }
            b'h' | b'j' => {
                let key = self.number(if code == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key).ok_or(InstructionError::MissingValue)?);
            }
            _ => return Err(InstructionError::Unknown { code }),
        }
        Ok(None)
    }

    /// The value that the instruction makes, if it makes one.
    fn new_value(&mut self, code: u8) -> Result<Option<Value<'a>>, InstructionError> {
        Ok(Some(match code {
            b'K' => Value::Integer(self.number(1)? as i64),
            b'M' => Value::Integer(self.number(2)? as i64),
            b'J' => Value::Integer((self.number(4)? as i32).into()),
            0x8c | b'U' => self.text(1)?,
            b'X' | b'T' => self.text(4)?,
            0x8d => self.text(8)?,
            b']' | b')' | 0x8f => Value::Sequence(Vec::new()),
            b'}' => Value::Dict(Vec::new()),
            // Tuples of one, two and three.
            0x85..=0x87 => Value::Sequence(self.pop(usize::from(code - 0x84))?),
            b't' | b'l' | 0x91 => Value::Sequence(self.pop_to_mark()?),
            b'd' => Value::Dict(self.pop_to_mark()?),
            // REDUCE, NEWOBJ and NEWOBJ_EX, the last with keywords.
            b'R' | 0x81 | 0x92 => {
                Value::Object { arguments: self.pop(if code == 0x92 { 3 } else { 2 })?[1], state: None }
            }
            // The names of classes and functions.
            0x93 => self.pop(2).map(|_| Value::Other)?,
            b'c' => self.skip_line().and_then(|()| self.skip_line()).map(|()| Value::Other)?,
            // None, booleans, floats, bytes and long integers.
            b'N' | 0x88 | 0x89 => Value::Other,
            b'G' => self.take(8).map(|_| Value::Other)?,
            b'C' | 0x8a => self.counted(1).map(|_| Value::Other)?,
            b'B' | 0x8b => self.counted(4).map(|_| Value::Other)?,
            0x8e | 0x96 => self.counted(8).map(|_| Value::Other)?,
            _ => return Ok(None),
        }))
    }
}
