//! The shapes that a file declares for its inputs, and how each axis gets its size.

use std::collections::{BTreeMap, BTreeSet};

use foresee_program::Size;

use crate::bindings::{Bindings, check_dims};
use crate::error::{Fault, GraphError, Lowered, refuse, require};
use crate::onnx::Format;
use crate::onnx::proto::{Dimension, ValueInfo};
use crate::ranges::Limit;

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
                let rank =
                    (0..).take_while(|&axis| bindings.least_sizes().contains_key(&axis_name(name, axis))).count();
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

    /// The size that is `given` to this one axis.
    fn own_size(&self, axis: usize, given: &Given<'_>) -> Option<Size> {
        let value = given.bindings.constants.get(&self.name).filter(|value| value.shape.len() == self.extents.len());
        let of_value = value.filter(|_| matches!(self.extents[axis], Extent::Named(_))).map(|value| value.shape[axis]);
        given.sizes.get(&axis_name(&self.name, axis)).copied().or(of_value.map(Size::from))
    }

    fn named_axes(&self) -> impl Iterator<Item = (usize, &str)> {
        self.extents.iter().enumerate().filter_map(|(axis, extent)| match extent {
            Extent::Named(name) => Some((axis, name.as_str())),
            Extent::Fixed(_) => None,
        })
    }
}

/// The sizes and ranges of some bindings, as the sizes of a file's axes.
pub(super) struct Given<'a> {
    bindings: &'a Bindings,
    sizes: BTreeMap<String, Size>,
    /// In the order in which the inputs first have them.
    pub dimensions: Vec<foresee_program::Dimension>,
    pub limits: Vec<Limit>,
}

impl<'a> Given<'a> {
    pub fn new(inputs: &[Declared], bindings: &'a Bindings) -> Self {
        let singles = bindings.least_sizes().into_keys().filter_map(|name| Some((bindings.single(&name)?, name)));
        let sizes = singles.map(|(size, name)| (name, size.into())).collect();
        let mut given = Self { bindings, sizes, dimensions: Vec::new(), limits: Vec::new() };
        // Axes that the file names alike, and that got the same range one by one, are one dimension.
        let mut by_label: Vec<(&Extent, Size)> = Vec::new();
        for input in inputs {
            for (axis, extent) in input.extents.iter().enumerate() {
                let label = if let Extent::Named(label) = extent { Some(label) } else { None };
                let is_sum = |name: &&String| terms(inputs, name).is_some();
                let own = axis_name(&input.name, axis);
                let name =
                    Some(&own).filter(|own| bindings.ranges.contains_key(*own)).or(label.filter(|it| !is_sum(it)));
                let Some((name, range)) = name.and_then(|name| bindings.ranges.get_key_value(name)) else { continue };
                if given.sizes.contains_key(name) {
                    continue;
                }
                let is_shared = label.is_some_and(|label| !is_repeated(inputs, label));
                let twin = by_label
                    .iter()
                    .find(|(other, size)| is_shared && *other == extent && (size.least()..=size.most()) == *range);
                let size = twin.map_or_else(|| given.add_dimension(name), |twin| twin.1);
                by_label.push((extent, size));
                given.sizes.insert(name.clone(), size);
            }
        }
        given
    }

    fn add_dimension(&mut self, name: &str) -> Size {
        let (min, max) = self.bindings.ranges[name].clone().into_inner();
        let dimension = foresee_program::Dimension { position: self.dimensions.len(), name: name.into(), min, max };
        self.dimensions.push(dimension.clone());
        dimension.into()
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

/// The names that some axis is left to, each with whether all those axes are an input's first.
fn open_names<'a>(inputs: &'a [Declared], given: &Given<'_>) -> BTreeMap<&'a str, bool> {
    let mut leads = BTreeMap::new();
    for input in inputs {
        for (axis, name) in input.named_axes().filter(|&(axis, _)| input.own_size(axis, given).is_none()) {
            *leads.entry(name).or_insert(true) &= axis == 0;
        }
    }
    leads
}

/// The names that need a size and follow from no others, each with whether it only ever leads.
pub(super) fn free_names(inputs: &[Declared]) -> BTreeMap<String, bool> {
    let free = open_names(inputs, &Given::new(inputs, &Bindings::default()))
        .into_iter()
        .filter(|(name, _)| terms(inputs, name).is_none());
    free.map(|(name, only_leads)| (name.to_owned(), only_leads)).collect()
}

/// The size that the axes of this name were given one by one, if they agree and it is no placeholder.
fn inherited(inputs: &[Declared], name: &str, given: &Given<'_>) -> Option<Size> {
    let mut sizes = Vec::new();
    for input in inputs {
        let axes = input.named_axes().filter(|(_, own)| *own == name);
        sizes.extend(axes.filter_map(|(axis, _)| input.own_size(axis, given)));
    }
    sizes.first().copied().filter(|first| sizes.iter().all(|size| size == first) && !is_repeated(inputs, name))
}

/// The shape of each input.
pub(super) fn bind(
    network: &str,
    inputs: &[Declared],
    given: &mut Given<'_>,
    notices: &mut BTreeSet<String>,
) -> Result<Vec<Vec<Size>>, GraphError> {
    let names: BTreeSet<&str> = inputs.iter().flat_map(Declared::named_axes).map(|(_, name)| name).collect();
    let listed: Vec<&str> = names.iter().copied().chain(["INPUT:AXIS"]).collect();
    check_dims(network, &given.bindings.least_sizes(), |name| has_dimension(inputs, name), &listed, 0)?;

    let size_of = |name: &str| given.sizes.get(name).copied().or_else(|| inherited(inputs, name, given));
    let mut sizes: BTreeMap<&str, Size> = names.iter().filter_map(|&name| Some((name, size_of(name)?))).collect();
    let mut open = open_names(inputs, given);
    open.retain(|name, _| !sizes.contains_key(name));
    let (sums, free): (Vec<_>, Vec<_>) = open.into_iter().partition(|(name, _)| terms(inputs, name).is_some());
    let mut unbound = Vec::new();
    for (name, only_leads) in free {
        if only_leads {
            let flag = if is_repeated(inputs, name) { "INPUT:0" } else { name };
            notices.insert(format!("the dimension {name:?} is taken as 1; set it with --dim {flag}=SIZE"));
            sizes.insert(name, 1.into());
        } else {
            unbound.push(name);
        }
    }
    for (name, _) in sums {
        let terms = terms(inputs, name).unwrap_or_default();
        match terms.iter().try_fold(Size::from(0), |sum, term| Some(sum + *sizes.get(term)?)) {
            Some(size) => {
                // A range for a sum limits its terms together.
                let range = given.bindings.ranges.get(name);
                given.limits.extend(range.map(|it| Limit { size, min: *it.start(), max: *it.end() }));
                sizes.insert(name, size);
            }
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
            input.own_size(axis, given).unwrap_or_else(|| match extent {
                Extent::Fixed(size) => (*size).into(),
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
