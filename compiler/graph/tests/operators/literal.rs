//! Tensors as text: `i8[2,2] 1 -2 3 4`, or `f32[] 0.5` for a scalar. A single value fills the whole shape.

use std::fmt::Debug;
use std::str::FromStr;

use foresee_program::{Data, Tensor};
use half::{bf16, f16};

use crate::common::{Message, header};

/// The name of each element type, its `TensorProto.DataType`, and its bytes in a file.
const TYPES: [(&str, i64, usize); 13] = [
    ("f32", 1, 4),
    ("u8", 2, 1),
    ("i8", 3, 1),
    ("u16", 4, 2),
    ("i16", 5, 2),
    ("i32", 6, 4),
    ("i64", 7, 8),
    ("bool", 9, 1),
    ("f16", 10, 2),
    ("f64", 11, 8),
    ("u32", 12, 4),
    ("u64", 13, 8),
    ("bf16", 16, 2),
];

pub struct Literal {
    /// The values as a port holds them: widened, and a uint64 by its bits.
    pub tensor: Tensor,
    /// The `TensorProto.DataType`.
    pub code: i64,
    element: &'static str,
    width: usize,
}

fn parse_all<'a, T: FromStr<Err: Debug>>(words: impl Iterator<Item = &'a str>) -> Vec<T> {
    words.map(|word| word.parse().expect(word)).collect()
}

impl Literal {
    pub fn parse(text: &str) -> Literal {
        let (name, rest) = text.split_once('[').expect(text);
        let (extents, values) = rest.split_once(']').expect(text);
        let (element, code, width) = TYPES.into_iter().find(|entry| entry.0 == name).expect(text);
        let shape: Vec<i64> = parse_all(extents.split_terminator(','));

        let count = shape.iter().product::<i64>() as usize;
        let words: Vec<&str> = values.split_whitespace().collect();
        assert!(words.len() == count || words.len() == 1, "{text} needs {count} values");
        let words = words.into_iter().cycle().take(count);
        let data = match element {
            "f16" | "bf16" | "f32" => Data::F32(parse_all(words)),
            "f64" => Data::F64(parse_all(words)),
            "bool" => Data::Bool(parse_all(words)),
            "u64" => Data::I64(parse_all(words).into_iter().map(u64::cast_signed).collect()),
            _ => Data::I64(parse_all(words)),
        };
        Literal { tensor: Tensor { shape, data }, code, element, width }
    }

    /// A `TensorProto` of the element type that the text names.
    pub fn encode(&self, name: &str) -> Message {
        let bytes: Vec<u8> = match (&self.tensor.data, self.element) {
            (Data::F32(values), "f16") => values.iter().flat_map(|&x| f16::from_f32(x).to_le_bytes()).collect(),
            (Data::F32(values), "bf16") => values.iter().flat_map(|&x| bf16::from_f32(x).to_le_bytes()).collect(),
            (Data::I64(values), _) => values.iter().flat_map(|x| x.to_le_bytes()[..self.width].to_vec()).collect(),
            _ => self.tensor.bytes().to_vec(),
        };
        header(name, self.code, &self.tensor.shape).bytes(9, bytes)
    }
}
