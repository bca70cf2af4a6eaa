//! The shapes in a workload key: those of the inputs, then that of the output.

use foresee_program::checked_elements;
use serde::Deserialize;
use serde_json::Value;

pub(super) type Shape = Vec<i64>;

/// The digits of an MD5 hash. Other keys name a Python function, whose arguments may mean anything.
const HASH_DIGITS: usize = 32;
const MAX_RANK: usize = 4;
/// Bounds the ways to cut a flat list.
const MAX_TENSORS: usize = 8;

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Sizes {
    /// A list for each tensor.
    Nested(Vec<Shape>),
    /// Older versions, and TenSet, join the lists.
    Flat(Vec<i64>),
}

impl Sizes {
    pub fn parse(key: &str) -> Option<Self> {
        let fields: Vec<Value> = serde_json::from_str(key).ok()?;
        let (name, sizes) = fields.split_first()?;
        let name = name.as_str()?;
        let is_hash = name.len() == HASH_DIGITS && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !is_hash || sizes.is_empty() {
            return None;
        }
        serde_json::from_value(sizes.into()).ok()
    }

    /// Every way to read them as the shapes of so many tensors.
    pub fn readings(self, tensors: usize) -> Vec<Vec<Shape>> {
        let mut readings = match self {
            Self::Nested(shapes) if shapes.len() == tensors => vec![shapes],
            Self::Flat(sizes) if tensors <= MAX_TENSORS => cuts(&sizes, tensors),
            _ => Vec::new(),
        };
        let is_sound = |shape: &Shape| checked_elements(shape).is_some_and(|elements| elements > 0);
        readings.retain(|shapes| shapes.iter().all(is_sound));
        readings
    }
}

fn cuts(sizes: &[i64], tensors: usize) -> Vec<Vec<Shape>> {
    if sizes.len() > tensors * MAX_RANK {
        return Vec::new();
    }
    if tensors == 0 {
        return vec![Vec::new()];
    }
    let mut readings = Vec::new();
    for rank in (1..=MAX_RANK.min(sizes.len())).rev() {
        let (first, rest) = sizes.split_at(rank);
        for mut shapes in cuts(rest, tensors - 1) {
            shapes.insert(0, first.to_vec());
            readings.push(shapes);
        }
    }
    readings
}
