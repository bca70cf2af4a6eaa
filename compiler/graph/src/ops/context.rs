//! What a lowering sees of its node. Whatever it leaves unread is an error, so nothing is silently ignored.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use foresee_program::{DType, Data, Scalar, Size, Tensor};

use super::cache::Growing;
use super::element;
use super::slide::Convolution;
use crate::constant::Constant;
use crate::error::{Fault, Lowered, refuse, require};
use crate::ir::{Formula, Graph, NodeId, Role, Value};
use crate::onnx::proto::{Attribute, NodeProto, attribute_kind as kind};
use crate::onnx::{Folder, Format};
use crate::shapes::{axis_in, sized};

/// A view whose index nests divisions more deeply than this is copied before the next operator reads it.
const MAX_NESTING: usize = 2;
/// A view whose index is a deeper expression than this is copied too, which leaves its readers room in a task's depth.
const MAX_INDEX_DEPTH: usize = 14;
/// So many views of one value are taken for the steps of an unrolled loop. Each gets a window, so that they share tasks.
const MANY_VIEWS: usize = 16;

/// The operators that need not know whether an input is empty, since all that they do with one is to join it to another.
const TAKE_ANY_SIZE: [&str; 6] = ["Attention", "Concat", "Identity", "MultiHeadAttention", "Shape", "Size"];

/// Makes a node's first output. Any others go to [`Op::extra_outputs`].
pub(super) type Lowering = fn(&mut Op) -> Lowered<Value>;

/// The state of a model's lowering between nodes.
pub(crate) struct Context<'m> {
    pub graph: Graph,
    pub values: HashMap<String, Value>,
    /// ONNX's element type for each of `values`.
    pub formats: HashMap<String, Format>,
    /// Booleans that say that an index is out of range, each with its message.
    pub checks: Vec<(NodeId, String)>,
    pub notices: BTreeSet<String>,
    pub caches: Vec<Growing>,
    /// The names of the network's inputs.
    pub inputs: BTreeSet<String>,
    /// How many dimensions have ranges.
    pub dimensions: usize,
    opset: i64,
    folder: Arc<Folder>,
    /// Who uses each name; `None` stands for the network's outputs.
    users: HashMap<&'m str, Vec<Option<&'m NodeProto>>>,
    convolutions: HashMap<String, Convolution>,
}

/// One node being lowered.
pub(super) struct Op<'a> {
    pub graph: &'a mut Graph,
    pub opset: i64,
    /// The only node that uses the first output, if there is just one.
    pub follower: Option<&'a NodeProto>,
    /// The convolution that made the first input for this node alone, if one did.
    pub producer: Option<Convolution>,
    /// Set by a convolution, for its follower to absorb itself into.
    pub convolution: Option<Convolution>,
    /// The outputs after the first.
    pub extra_outputs: Vec<Value>,
    /// The element types of outputs, by position. By default it is that of the first input which is held the same way.
    pub output_formats: HashMap<usize, Format>,
    pub node: &'a NodeProto,
    inputs: Vec<Option<Value>>,
    input_formats: Vec<Option<Format>>,
    /// Whether the uint64 inputs have been [shifted](Op::shift_unsigned).
    is_shifted: bool,
    checks: &'a mut Vec<(NodeId, String)>,
    folder: &'a Arc<Folder>,
    notices: &'a mut BTreeSet<String>,
    unread_attributes: RefCell<BTreeSet<&'a str>>,
    unread_inputs: RefCell<BTreeSet<usize>>,
}

impl<'m> Context<'m> {
    pub fn new(opset: i64, folder: Arc<Folder>, nodes: &[&'m NodeProto], outputs: &'m [String]) -> Self {
        let mut users: HashMap<_, Vec<_>> = HashMap::new();
        let uses = nodes.iter().flat_map(|&node| node.input.iter().map(move |name| (name, Some(node))));
        for (name, user) in uses.chain(outputs.iter().map(|name| (name, None))).filter(|(name, _)| !name.is_empty()) {
            users.entry(name.as_str()).or_default().push(user);
        }
        let (graph, values, formats, checks, notices, caches, convolutions) = Default::default();
        Context {
            graph,
            values,
            formats,
            checks,
            notices,
            caches,
            inputs: BTreeSet::new(),
            dimensions: 0,
            opset,
            folder,
            users,
            convolutions,
        }
    }

    pub fn add_constant(&mut self, name: &str, constant: &Constant) -> Lowered<()> {
        self.values.insert(name.into(), self.graph.constant(constant.clone())?);
        self.formats.insert(name.into(), constant.format());
        Ok(())
    }

    pub(super) fn apply(&mut self, node: &NodeProto, lowering: Lowering) -> Lowered<()> {
        let inputs = node.input.iter().map(|name| self.input(name)).collect::<Lowered<Vec<_>>>()?;
        self.graph.begin_operator(&node.op_type, vec![node.label()]);
        if self.grows_cache(node, &inputs)? {
            return Ok(());
        }
        // Most lowerings take one way for an empty tensor and another for any other.
        let is_unsure = |value: &&Value| value.elements() != 0 && value.elements().least() <= 0;
        if let Some(value) =
            inputs.iter().flatten().find(is_unsure).filter(|_| !TAKE_ANY_SIZE.contains(&&*node.op_type))
        {
            refuse!("an input of {:?} is empty at some sizes; start its range higher", value.shape);
        }
        let first = node.output.first().map_or("", String::as_str);
        let first_new_node = NodeId(self.graph.nodes.len());
        let readers = node.input.first().and_then(|name| self.users.get(name.as_str())).map_or(0, Vec::len);
        let is_one_of_many = readers.max(node.output.len()) >= MANY_VIEWS;
        // ONNX leaves the attributes that start so to each tool's own use.
        let attributes = node.attribute.iter().map(|it| it.name.as_str()).filter(|name| !name.starts_with("__"));
        let mut op = Op {
            graph: &mut self.graph,
            opset: self.opset,
            follower: self.users.get(first).filter(|users| users.len() == 1).and_then(|users| users[0]),
            producer: node.input.first().and_then(|name| self.convolutions.remove(name.as_str())),
            convolution: None,
            extra_outputs: Vec::new(),
            output_formats: HashMap::new(),
            node,
            input_formats: node.input.iter().map(|name| self.formats.get(name.as_str()).copied()).collect(),
            is_shifted: false,
            checks: &mut self.checks,
            folder: &self.folder,
            notices: &mut self.notices,
            unread_attributes: RefCell::new(attributes.collect()),
            unread_inputs: RefCell::new((0..inputs.len()).filter(|&k| inputs[k].is_some()).collect()),
            inputs,
        };
        let result = lowering(&mut op)?;
        if let Some(name) = op.unread_attributes.borrow().first() {
            refuse!("the attribute {name:?} is not supported");
        }
        if let Some(position) = op.unread_inputs.borrow().first() {
            refuse!("input {position} is not supported");
        }
        if let (Some(convolution), Some(_)) = (op.convolution.take(), op.follower) {
            self.convolutions.insert(first.into(), convolution);
        }
        let mut results = [result].into_iter().chain(std::mem::take(&mut op.extra_outputs));
        for (position, name) in node.output.iter().enumerate() {
            match results.next() {
                Some(mut value) if !name.is_empty() => {
                    let format = op.output_format(position, value.dtype);
                    if op.is_shifted && format.is_wide_unsigned() {
                        value = element::shifted(op.graph, &value)?;
                    }
                    // A view of an input is in range already, and so is what the file itself holds.
                    // So are bytes and words that were only widened.
                    let is_widened = op.graph.is_inlined(&value) || op.graph.encoding(&value).is_some();
                    if value.node >= first_new_node && !node.input.is_empty() && !is_widened {
                        value = element::wrapped(op.graph, &value, format)?;
                    }
                    if value.node < first_new_node && is_one_of_many {
                        value = op.graph.window_around(&value);
                    }
                    self.values.insert(name.clone(), op.graph.settled(value)?);
                    self.formats.insert(name.clone(), format);
                }
                None if self.users.contains_key(name.as_str()) => refuse!("output {position} is not supported"),
                _ => {}
            }
        }
        Ok(())
    }

    /// Adds `node` as the step of a cache, if it joins an input that nothing else reads to new rows, for an output.
    fn grows_cache(&mut self, node: &NodeProto, inputs: &[Option<Value>]) -> Lowered<bool> {
        let ("Concat", [Some(past), Some(new)], [output]) = (&*node.op_type, inputs, &node.output[..]) else {
            return Ok(false);
        };
        let users = |name: &String| self.users.get(name.as_str()).into_iter().flatten();
        let readers = users(&node.input[0]).filter(|user| user.is_none_or(|user| user.op_type != "Shape")).count();
        let format = self.formats[&node.input[0]];
        let is_private = readers == 1 && self.graph.is_whole(past) && format.rounding().is_none();
        let axis = node.find("axis").and_then(|axis| axis_in(axis.i, past.rank()).ok());
        let axis = axis.filter(|&axis| is_private && Growing::fits(&self.graph, [past, new], axis, &self.caches));
        let is_port = self.inputs.contains(&node.input[0]) && users(output).filter(|user| user.is_none()).count() == 1;
        let Some(axis) = axis.filter(|_| is_port) else { return Ok(false) };
        let rows = [past.shape[axis], past.shape[axis] + new.shape[axis]];
        let cache = Growing { input: node.input[0].clone(), output: output.clone(), axis, rows };
        self.values.insert(output.clone(), cache.append(&mut self.graph, [past, new], self.dimensions)?);
        self.formats.insert(output.clone(), format);
        self.caches.push(cache);
        Ok(true)
    }

    fn input(&mut self, name: &str) -> Lowered<Option<Value>> {
        let Some(value) = self.values.get_mut(name) else { return Ok(None) };
        // Reshapes that cut across transposes nest their divisions, and each level multiplies the index's size.
        if value.index.nesting() > MAX_NESTING || value.index.depth() > MAX_INDEX_DEPTH {
            *value = self.graph.copy("copy", Role::Light, value)?;
        }
        Ok(Some(value.clone()))
    }
}

impl<'a> Op<'a> {
    pub fn optional(&self, position: usize) -> Option<Value> {
        self.unread_inputs.borrow_mut().remove(&position);
        self.inputs.get(position).cloned().flatten()
    }

    pub fn input(&self, position: usize) -> Lowered<Value> {
        self.optional(position).ok_or_else(|| Fault(format!("input {position} is missing")))
    }

    /// An input that must have at least `rank` axes.
    pub fn ranked(&self, position: usize, rank: usize) -> Lowered<Value> {
        let value = self.input(position)?;
        require!(value.rank() >= rank, "input {position} is {:?}, but needs at least {rank} axes", value.shape);
        Ok(value)
    }

    /// An optional input, which must have this shape.
    pub fn shaped(&self, position: usize, shape: &[Size]) -> Lowered<Option<Value>> {
        let Some(value) = self.optional(position) else { return Ok(None) };
        require!(value.shape == shape, "input {position} is {:?}, but must be {shape:?}", value.shape);
        Ok(Some(value))
    }

    /// Every input, of which there is at least one.
    pub fn all_inputs(&self) -> Lowered<Vec<Value>> {
        (0..self.inputs.len().max(1)).map(|position| self.input(position)).collect()
    }

    /// Applies another operator's `lowering`, with this node's attributes, to these `inputs`.
    pub fn with_inputs(&mut self, inputs: Vec<Option<Value>>, lowering: Lowering) -> Lowered<Value> {
        let formats = std::mem::replace(&mut self.input_formats, vec![None; inputs.len()]);
        let own = std::mem::replace(&mut self.inputs, inputs);
        let unread = self.unread_inputs.take();
        let result = lowering(self);
        // The next node sees this one's result, and not that of a convolution within it.
        self.convolution = None;
        self.input_formats = formats;
        self.inputs = own;
        self.unread_inputs.replace(unread);
        result
    }

    /// ONNX's element type of an input.
    pub fn format(&self, position: usize) -> Lowered<Format> {
        let dtype = self.input(position)?.dtype;
        Ok(self.input_formats[position].unwrap_or(Format::plain(dtype)))
    }

    fn output_format(&self, position: usize, dtype: DType) -> Format {
        let mut candidates = self.output_formats.get(&position).into_iter().chain(self.input_formats.iter().flatten());
        candidates.find(|format| format.dtype == dtype).copied().unwrap_or(Format::plain(dtype))
    }

    /// Says that an output holds positions or sizes, which are int64 whatever the inputs are.
    pub fn gives_positions(&mut self, output: usize) {
        self.output_formats.insert(output, Format::plain(DType::I64));
    }

    /// For an operator that only orders its values: moves uint64 inputs to where int64's order is theirs. Its uint64
    /// outputs are moved back.
    pub fn shift_unsigned(&mut self) -> Lowered<()> {
        for (input, format) in self.inputs.iter_mut().zip(&self.input_formats) {
            if let Some(value) = input.as_mut().filter(|_| format.is_some_and(Format::is_wide_unsigned)) {
                *value = element::shifted(self.graph, value)?;
                self.is_shifted = true;
            }
        }
        Ok(())
    }

    /// Makes a run fail if the boolean `flag` is set, with a message that names this node and the cause.
    pub fn fail_if(&mut self, flag: &Value, cause: &str) {
        self.checks.push((flag.node, format!("node {:?} ({}): {cause}", self.node.label(), self.node.op_type)));
    }

    pub fn output_count(&self) -> usize {
        self.node.output.len()
    }

    /// Applies `body` to the elements of the first `N` inputs, broadcast together.
    pub fn map<const N: usize>(&mut self, body: impl FnOnce([Formula; N]) -> Formula) -> Lowered<Value> {
        let inputs = (0..N).map(|position| self.input(position)).collect::<Lowered<Vec<_>>>()?;
        self.graph.map("map", std::array::from_fn(|position| &inputs[position]), body)
    }

    fn known_input(&mut self, position: usize) -> Lowered<Option<Tensor>> {
        let Some(value) = self.optional(position) else { return Ok(None) };
        let tensor = self.graph.read(&value).map_err(|Fault(cause)| Fault(format!("input {position}: {cause}")))?;
        Ok(Some(tensor))
    }

    /// The integers of an optional input that must be a constant.
    pub fn known_ints(&mut self, position: usize) -> Lowered<Option<Vec<i64>>> {
        match self.known_input(position)?.map(|tensor| tensor.data) {
            None => Ok(None),
            Some(Data::I64(values)) => Ok(Some(values)),
            Some(_) => refuse!("input {position} must hold integers"),
        }
    }

    /// The integers of an optional input that may vary with the sizes, but not with the data.
    pub fn known_sizes(&mut self, position: usize) -> Lowered<Option<Vec<Size>>> {
        let Some(value) = self.optional(position) else { return Ok(None) };
        let sizes =
            self.graph.read_sizes(&value).map_err(|Fault(cause)| Fault(format!("input {position}: {cause}")))?;
        require!(value.dtype == DType::I64, "input {position} must hold integers");
        Ok(Some(sizes))
    }

    pub fn required_sizes(&mut self, position: usize) -> Lowered<Vec<Size>> {
        self.known_sizes(position)?.ok_or_else(|| Fault(format!("input {position} is missing")))
    }

    /// The one element of [`required_sizes`](Self::required_sizes).
    pub fn known_size(&mut self, position: usize) -> Lowered<Size> {
        let [size] = self.required_sizes(position)?[..] else { refuse!("input {position} must hold one integer") };
        Ok(size)
    }

    /// As [`moved_ints`](Self::moved_ints), for a list that may vary with the sizes.
    pub fn moved_sizes(&mut self, name: &str, position: usize, since: i64) -> Lowered<Option<Vec<Size>>> {
        if self.opset < since {
            Ok(self.ints(name)?.map(|numbers| sized(&numbers)))
        } else {
            self.known_sizes(position)
        }
    }

    pub fn required_ints(&mut self, position: usize) -> Lowered<Vec<i64>> {
        self.known_ints(position)?.ok_or_else(|| Fault(format!("input {position} is missing")))
    }

    /// The numbers of an optional input that must be a constant; none if it is absent.
    pub fn known_numbers(&mut self, position: usize) -> Lowered<Vec<f64>> {
        Ok(self.known_input(position)?.map_or_else(Vec::new, |tensor| tensor.scalars().map(Scalar::to_f64).collect()))
    }

    /// The one integer of an input that must be a constant.
    pub fn known_int(&mut self, position: usize) -> Lowered<i64> {
        let [value] = self.required_ints(position)?[..] else { refuse!("input {position} must hold one integer") };
        Ok(value)
    }

    /// A list that was the attribute `name` before opset `since`, and has been an input from then on.
    pub fn moved_ints(&mut self, name: &str, position: usize, since: i64) -> Lowered<Option<Vec<i64>>> {
        if self.opset < since { self.ints(name) } else { self.known_ints(position) }
    }

    fn attribute(&self, name: &str, expected: i32) -> Lowered<Option<&'a Attribute>> {
        self.unread_attributes.borrow_mut().remove(name);
        let found = self.node.attribute.iter().find(|attribute| attribute.name == name);
        require!(found.is_none_or(|found| found.kind == expected), "the attribute {name:?} has the wrong type");
        Ok(found)
    }

    /// Accepts an attribute that cannot change the result of inference.
    pub fn irrelevant(&self, name: &str) {
        self.unread_attributes.borrow_mut().remove(name);
    }

    pub fn optional_int(&self, name: &str) -> Lowered<Option<i64>> {
        Ok(self.attribute(name, kind::INT)?.map(|attribute| attribute.i))
    }

    pub fn int(&self, name: &str, default: i64) -> Lowered<i64> {
        Ok(self.optional_int(name)?.unwrap_or(default))
    }

    pub fn required_int(&self, name: &str) -> Lowered<i64> {
        self.optional_int(name)?.ok_or_else(|| Fault(format!("the attribute {name:?} is missing")))
    }

    pub fn flag(&self, name: &str, default: bool) -> Lowered<bool> {
        Ok(self.int(name, default.into())? != 0)
    }

    /// The attribute `axis`, for a tensor of this rank.
    pub fn axis(&self, default: i64, rank: usize) -> Lowered<usize> {
        axis_in(self.int("axis", default)?, rank)
    }

    pub fn ints(&self, name: &str) -> Lowered<Option<Vec<i64>>> {
        Ok(self.attribute(name, kind::INTS)?.map(|attribute| attribute.ints.clone()))
    }

    pub fn optional_float(&self, name: &str) -> Lowered<Option<f32>> {
        Ok(self.attribute(name, kind::FLOAT)?.map(|attribute| attribute.f))
    }

    pub fn float(&self, name: &str, default: f32) -> Lowered<f32> {
        Ok(self.optional_float(name)?.unwrap_or(default))
    }

    pub fn floats(&self, name: &str) -> Lowered<Option<Vec<f32>>> {
        Ok(self.attribute(name, kind::FLOATS)?.map(|attribute| attribute.floats.clone()))
    }

    pub fn text(&self, name: &str) -> Lowered<Option<String>> {
        Ok(self.attribute(name, kind::STRING)?.map(|attribute| String::from_utf8_lossy(&attribute.s).into_owned()))
    }

    pub fn texts(&self, name: &str) -> Lowered<Vec<String>> {
        let texts = self.attribute(name, kind::STRINGS)?.into_iter().flat_map(|attribute| &attribute.strings);
        Ok(texts.map(|text| String::from_utf8_lossy(text).into_owned()).collect())
    }

    /// Accepts an integer attribute only at its default, which ONNX Runtime writes into the files that it saves.
    pub fn only_default(&self, name: &str, default: i64) -> Lowered<()> {
        let value = self.int(name, default)?;
        require!(value == default, "{name} = {value} is not supported");
        Ok(())
    }

    /// What a text attribute stands for. It must name one of `choices`, the first of which is the default.
    /// Some exporters write an empty text for that.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Lowered<T> {
        let Some(text) = self.text(name)?.filter(|text| !text.is_empty()) else { return Ok(choices[0].1) };
        let Some(&(_, choice)) = choices.iter().find(|(known, _)| *known == text) else {
            let known: Vec<&str> = choices.iter().map(|(known, _)| *known).collect();
            refuse!("{name} is {text:?}, but must be one of {}", known.join(", "));
        };
        Ok(choice)
    }

    pub fn tensor(&mut self, name: &str) -> Lowered<Option<Value>> {
        let Some(tensor) = self.attribute(name, kind::TENSOR)?.and_then(|attribute| attribute.t.as_ref()) else {
            return Ok(None);
        };
        let constant = Constant::stored(tensor, self.folder)?;
        self.gives(constant.format());
        self.graph.constant(constant).map(Some)
    }

    /// Says that the first output has this element type.
    pub fn gives(&mut self, format: Format) {
        self.notices.extend(format.notice());
        self.output_formats.insert(0, format);
    }
}
