//! The shapes that a file declares for its inputs, and how each axis gets its size.

use std::collections::{BTreeMap, BTreeSet};

use crate::bindings::{Bindings, check_dims};
use crate::error::{Fault, GraphError, Lowered, refuse, require};
use crate::onnx::Format;
use crate::onnx::proto::{Dimension, ValueInfo};

#[derive(Clone, PartialEq)]
enum Extent {
    Fixed(i64),
    Named(String),
}

/// An input as its file declares it.
pub(super) struct Declared {
    pub name: String,
    pub format: Format,
    extents: Vec<Extent>,
}

/// The name that every axis has, beside any that its file gives it.
fn axis_name(input: &str, axis: usize) -> String {
    format!("{input}:{axis}")
}

impl Declared {
    /// An input with no shape has as many axes as `bindings` name.
    pub fn of(input: &ValueInfo, bindings: &Bindings) -> Lowered<Self> {
        let name = &input.name;
        let Some(tensor) = input.r#type.as_ref().and_then(|kind| kind.tensor_type.as_ref()) else {
            refuse!("input {name:?} is not a tensor; sequences, maps and optionals cannot be inputs");
        };
        let format =
            Format::of(tensor.elem_type.into()).map_err(|Fault(cause)| Fault(format!("input {name:?}: {cause}")))?;
        let dims = match (&tensor.shape, bindings.constants.get(name)) {
            (Some(shape), _) => shape.dim.clone(),
            (None, Some(value)) => vec![Dimension::default(); value.shape.len()],
            (None, None) => {
                let rank = (0..).take_while(|&axis| bindings.dims.contains_key(&axis_name(name, axis))).count();
                require!(rank > 0, "input {name:?} has no declared shape; give each axis with --dim {name}:AXIS=SIZE");
                vec![Dimension::default(); rank]
            }
        };
        let extent = |(axis, dim): (usize, Dimension)| match (dim.dim_value, dim.dim_param) {
            (Some(size @ 0..), _) => Extent::Fixed(size),
            (_, Some(label)) if !label.is_empty() => Extent::Named(label),
            _ => Extent::Named(axis_name(name, axis)),
        };
        Ok(Self { name: name.clone(), format, extents: dims.into_iter().enumerate().map(extent).collect() })
    }

    /// The size that `bindings` give to this one axis.
    fn own_size(&self, axis: usize, bindings: &Bindings) -> Option<i64> {
        let value = bindings.constants.get(&self.name).filter(|value| value.shape.len() == self.extents.len());
        let of_value = value.filter(|_| matches!(self.extents[axis], Extent::Named(_))).map(|value| value.shape[axis]);
        bindings.dims.get(&axis_name(&self.name, axis)).copied().or(of_value)
    }

    fn named_axes(&self) -> impl Iterator<Item = (usize, &str)> {
        self.extents.iter().enumerate().filter_map(|(axis, extent)| match extent {
            Extent::Named(name) => Some((axis, name.as_str())),
            Extent::Fixed(_) => None,
        })
    }
}

/// Whether `--dim` takes this name.
pub(super) fn has_dimension(inputs: &[Declared], name: &str) -> bool {
    let has = |input: &Declared| {
        input.named_axes().any(|(_, own)| own == name)
            || (0..input.extents.len()).any(|axis| axis_name(&input.name, axis) == name)
    };
    inputs.iter().any(has)
}

/// Whether one input has the name twice, as it has a placeholder such as `?`.
fn is_repeated(inputs: &[Declared], name: &str) -> bool {
    inputs.iter().any(|input| input.named_axes().filter(|(_, own)| *own == name).count() > 1)
}

/// The terms of a name such as `past + new`, if each is another of the file's names. A number is no term: Optimum has
/// written `past_sequence_length + 1` for a mask that covers any number of new tokens.
fn terms<'a>(inputs: &[Declared], name: &'a str) -> Option<Vec<&'a str>> {
    let terms: Vec<&str> = name.split('+').map(str::trim).collect();
    let is_name = |term: &&str| inputs.iter().flat_map(Declared::named_axes).any(|(_, own)| own == *term);
    (terms.len() > 1 && terms.iter().all(is_name)).then_some(terms)
}

/// The names that `bindings` leave some axis to, each with whether all those axes are an input's first.
fn open_names<'a>(inputs: &'a [Declared], bindings: &Bindings) -> BTreeMap<&'a str, bool> {
    let mut leads = BTreeMap::new();
    for input in inputs {
        for (axis, name) in input.named_axes().filter(|&(axis, _)| input.own_size(axis, bindings).is_none()) {
            *leads.entry(name).or_insert(true) &= axis == 0;
        }
    }
    leads
}

/// The names that need a size and follow from no others, each with whether it only ever leads.
pub(super) fn free_names(inputs: &[Declared]) -> BTreeMap<String, bool> {
    let free = open_names(inputs, &Bindings::default()).into_iter().filter(|(name, _)| terms(inputs, name).is_none());
    free.map(|(name, only_leads)| (name.to_owned(), only_leads)).collect()
}

/// The size that the axes of this name were given one by one, if they agree and it is no placeholder.
fn inherited(inputs: &[Declared], name: &str, bindings: &Bindings) -> Option<i64> {
    let mut sizes = BTreeSet::new();
    for input in inputs {
        let axes = input.named_axes().filter(|(_, own)| *own == name);
        sizes.extend(axes.filter_map(|(axis, _)| input.own_size(axis, bindings)));
    }
    sizes.first().copied().filter(|_| sizes.len() == 1 && !is_repeated(inputs, name))
}

/// The shape of each input.
pub(super) fn bind(
    network: &str,
    inputs: &[Declared],
    bindings: &Bindings,
    notices: &mut BTreeSet<String>,
) -> Result<Vec<Vec<i64>>, GraphError> {
    let names: BTreeSet<&str> = inputs.iter().flat_map(Declared::named_axes).map(|(_, name)| name).collect();
    let listed: Vec<&str> = names.iter().copied().chain(["INPUT:AXIS"]).collect();
    check_dims(network, &bindings.dims, |name| has_dimension(inputs, name), &listed, 0)?;

    let given = |name: &str| bindings.dims.get(name).copied().or_else(|| inherited(inputs, name, bindings));
    let mut sizes: BTreeMap<&str, i64> = names.iter().filter_map(|&name| Some((name, given(name)?))).collect();
    let mut open = open_names(inputs, bindings);
    open.retain(|name, _| !sizes.contains_key(name));
    let (sums, free): (Vec<_>, Vec<_>) = open.into_iter().partition(|(name, _)| terms(inputs, name).is_some());
    let mut unbound = Vec::new();
    for (name, only_leads) in free {
        if only_leads {
            let flag = if is_repeated(inputs, name) { "INPUT:0" } else { name };
            notices.insert(format!("the dimension {name:?} is taken as 1; set it with --dim {flag}=SIZE"));
            sizes.insert(name, 1);
        } else {
            unbound.push(name);
        }
    }
    for (name, _) in sums {
        let terms = terms(inputs, name).unwrap_or_default();
        match terms.iter().try_fold(0i64, |sum, term| Some(sum.saturating_add(*sizes.get(term)?))) {
            Some(sum) => drop(sizes.insert(name, sum)),
            // It will follow once its terms are bound.
            None if terms.iter().any(|term| unbound.contains(term)) => {}
            None => unbound.push(name),
        }
    }
    if !unbound.is_empty() {
        return Err(GraphError::Dimension { network: network.to_owned(), cause: request(inputs, &unbound) });
    }

    let shape = |input: &Declared| {
        let size = |(axis, extent): (usize, &Extent)| {
            input.own_size(axis, bindings).unwrap_or_else(|| match extent {
                Extent::Fixed(size) => *size,
                Extent::Named(name) => sizes[name.as_str()],
            })
        };
        input.extents.iter().enumerate().map(size).collect()
    };
    Ok(inputs.iter().map(shape).collect())
}

/// Asks for the `unbound` names, in flags that a shell takes as they stand.
fn request(inputs: &[Declared], unbound: &[&str]) -> String {
    let is_plain = |name: &str| name.chars().all(|it| it.is_alphanumeric() || "_:./-".contains(it));
    let flag = |name: &&str| match is_plain(name) {
        true => format!("--dim {name}=SIZE"),
        false => format!("--dim '{}=SIZE'", name.replace('\'', r"'\''")),
    };
    let flags: Vec<String> = unbound.iter().map(flag).collect();
    let is_shared = unbound.iter().any(|name| is_repeated(inputs, name));
    let apart = if is_shared { ", or each axis apart with --dim INPUT:AXIS=SIZE" } else { "" };
    format!("an input has a dimension without a size; bind it with {}{apart}", flags.join(" "))
}
