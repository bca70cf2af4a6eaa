//! `--dim`, `--const` and `--precision`.

use clap::Args;
use foresee_graph::{Bindings, Precision};
use foresee_jobs::{Error, read_npy};
use foresee_program::{DType, Scalar, Tensor};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

#[derive(Args)]
pub struct Dims {
    /// The size of a named dimension or of INPUT:AXIS, such as batch=4; repeatable. `tune` also takes a range, such as
    /// length=1..512, and `dataset build` measures every size given
    #[arg(long = "dim", value_name = "NAME=SIZE", value_parser = Bindings::parse_dimension)]
    given: Vec<(String, RangeInclusive<i64>)>,
}

impl Dims {
    /// Every size, for a command that takes no range.
    pub fn sizes(&self) -> Result<Vec<(String, i64)>, Error> {
        let size = |(name, range): &(String, RangeInclusive<i64>)| match range.start() == range.end() {
            true => Ok((name.clone(), *range.start())),
            false => Err(Error::Request(format!(
                "--dim gives {name} a range, which only `tasks` and `tune` without --rewrite take"
            ))),
        };
        self.given.iter().map(size).collect()
    }

    /// The size or the range of each dimension, for a command that takes one.
    fn once(&self) -> Result<BTreeMap<String, RangeInclusive<i64>>, Error> {
        let text = |it: &RangeInclusive<i64>| {
            if it.start() == it.end() { it.start().to_string() } else { format!("{}..{}", it.start(), it.end()) }
        };
        let mut dims = BTreeMap::new();
        for (name, range) in &self.given {
            if let Some(other) = dims.insert(name.clone(), range.clone()).filter(|other| other != range) {
                let both = format!("both {} and {}", text(&other), text(range));
                return Err(Error::Request(format!(
                    "--dim gives {name} {both}; only `dataset build` takes several sizes"
                )));
            }
        }
        Ok(dims)
    }

    /// The sizes, for a command that takes one for each dimension.
    pub fn single(&self) -> Result<BTreeMap<String, i64>, Error> {
        self.once()?;
        Ok(self.sizes()?.into_iter().collect())
    }
}

/// What is fixed in a network.
#[derive(Args)]
pub struct Fixed {
    #[command(flatten)]
    pub dims: Dims,
    /// Make an input a constant: one value for all its elements, a list such as 1,3,224, or a .npy file; repeatable
    #[arg(long = "const", value_name = "INPUT=VALUE", value_parser = constant)]
    constants: Vec<(String, String)>,
    /// With bf16, products with weights may round to bfloat16 where that is faster; their sums stay float32
    #[arg(long, value_name = "f32|bf16", default_value = "f32")]
    precision: Precision,
}

impl Fixed {
    fn constants(&self) -> Result<BTreeMap<String, Tensor>, Error> {
        let mut constants = BTreeMap::new();
        for (name, text) in &self.constants {
            let value = literal(text).map_or_else(|| read_npy(Path::new(text)), Ok)?;
            if constants.insert(name.clone(), value).is_some() {
                return Err(Error::Request(format!("--const gives {name} twice")));
            }
        }
        Ok(constants)
    }

    /// The bindings without any sizes.
    pub fn without_sizes(&self) -> Result<Bindings, Error> {
        let mut bindings = Bindings::default();
        bindings.constants = self.constants()?;
        bindings.precision = self.precision;
        Ok(bindings)
    }

    /// The bindings with one size or range for each dimension.
    pub fn with_ranges(&self) -> Result<Bindings, Error> {
        let mut bindings = self.without_sizes()?;
        self.dims.once()?.into_iter().for_each(|(name, range)| bindings.set_range(name, range));
        Ok(bindings)
    }

    /// The bindings for rewriting, which takes one size for each dimension.
    pub fn for_rewriting(&self) -> Result<Bindings, Error> {
        if self.precision != Precision::default() {
            return Err(Error::Request(
                "rewriting takes no --precision; rewrite first, and tune that file with it".into(),
            ));
        }
        let mut bindings = self.without_sizes()?;
        bindings.dims = self.dims.single()?;
        Ok(bindings)
    }
}

/// Names and paths may both hold `=`, so the first cut that leaves a value or a file wins.
fn constant(text: &str) -> Result<(String, String), String> {
    let mut cuts = text.match_indices('=').map(|(at, _)| (&text[..at], &text[at + 1..]));
    let found = cuts.find(|(_, value)| literal(value).is_some() || Path::new(value).exists());
    let of_missing_file = || text.split_once('=').filter(|(_, value)| value.ends_with(".npy"));
    let (name, value) =
        found.or_else(of_missing_file).ok_or("expected INPUT=VALUE, with numbers, true, false or a .npy file")?;
    Ok((name.into(), value.into()))
}

/// One value, or a list of them with commas or in brackets.
fn literal(text: &str) -> Option<Tensor> {
    let scalar = |word: &str| {
        let word = word.trim().to_ascii_lowercase();
        let whole = word.parse::<bool>().map(i64::from).ok().or(word.parse().ok());
        whole.map(Scalar::I64).or(word.parse().ok().map(Scalar::F64))
    };
    let bracketed = text.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let values = bracketed.unwrap_or(text).split(',').map(scalar).collect::<Option<Vec<_>>>()?;
    let shape = if bracketed.is_some() || values.len() > 1 { vec![values.len() as i64] } else { Vec::new() };
    let dtype = if values.iter().all(|value| value.dtype() == DType::I64) { DType::I64 } else { DType::F64 };
    Some(Tensor::collect(&shape, dtype, values.into_iter()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_a_number_a_truth_or_a_list() {
        assert_eq!(literal("True"), Some(Tensor::i64(&[], vec![1])));
        assert_eq!(literal("9007199254740993"), Some(Tensor::i64(&[], vec![9_007_199_254_740_993])));
        assert_eq!(literal("[-2]"), Some(Tensor::i64(&[1], vec![-2])));
        assert_eq!(literal("1, 0.5"), Some(Tensor::f64(&[2], vec![1.0, 0.5])));
        assert_eq!(literal("yes"), None);
        assert_eq!(constant("a=b=3"), Ok(("a=b".into(), "3".into())));
        assert!(constant("a=yes").is_err());
    }
}
