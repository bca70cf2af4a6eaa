//! One row of a table: a node, its inputs, and what it must give.

use crate::common::{self, Message, Model};
use crate::literal::Literal;

const DEFAULT_OPSET: i64 = 24;

#[derive(Clone, Copy, Debug)]
pub enum Attribute {
    Int(&'static str, i64),
    Ints(&'static str, &'static [i64]),
    Float(&'static str, f32),
    Floats(&'static str, &'static [f32]),
    Text(&'static str, &'static str),
    Texts(&'static str, &'static [&'static str]),
    /// The value is a [`Literal`].
    Tensor(&'static str, &'static str),
}

impl Attribute {
    fn encode(self) -> Message {
        let named = |name: &str, kind: i64| Message::default().bytes(1, name).int(20, kind);
        match self {
            Self::Int(name, value) => common::int(name, value),
            Self::Ints(name, values) => common::ints(name, values),
            Self::Float(name, value) => named(name, 1).float(2, value),
            Self::Floats(name, values) => values.iter().fold(named(name, 6), |list, &value| list.float(7, value)),
            Self::Text(name, value) => common::text(name, value),
            Self::Texts(name, values) => values.iter().fold(named(name, 8), |list, value| list.bytes(9, value)),
            Self::Tensor(name, value) => common::tensor_attribute(name, Literal::parse(value).encode("")),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Expected {
    /// Floats may differ by a few roundings.
    Near(&'static [&'static str]),
    Exactly(&'static [&'static str]),
    /// An error that holds these words. If all inputs are constants, it must come when the model is opened.
    Error(&'static str),
}

/// How a model gets the inputs that are not marked `const`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feed {
    Ports,
    Constants,
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub operator: &'static str,
    opset: i64,
    attributes: &'static [Attribute],
    inputs: &'static [&'static str],
    pub expected: Expected,
    /// Where the row is written.
    pub place: &'static std::panic::Location<'static>,
}

#[track_caller]
pub const fn row(operator: &'static str) -> Row {
    Row {
        operator,
        opset: DEFAULT_OPSET,
        attributes: &[],
        inputs: &[],
        // A model without outputs is refused, so a row that expects nothing fails.
        expected: Expected::Near(&[]),
        place: std::panic::Location::caller(),
    }
}

impl Row {
    pub const fn opset(self, opset: i64) -> Row {
        Row { opset, ..self }
    }

    pub const fn with(self, attributes: &'static [Attribute]) -> Row {
        Row { attributes, ..self }
    }

    /// Each is a [`Literal`], after `const` if it is always an initializer. One that is left out is empty.
    pub const fn of(self, inputs: &'static [&'static str]) -> Row {
        Row { inputs, ..self }
    }

    pub const fn gives(self, outputs: &'static [&'static str]) -> Row {
        Row { expected: Expected::Near(outputs), ..self }
    }

    pub const fn gives_exactly(self, outputs: &'static [&'static str]) -> Row {
        Row { expected: Expected::Exactly(outputs), ..self }
    }

    pub const fn fails(self, words: &'static str) -> Row {
        Row { expected: Expected::Error(words), ..self }
    }

    /// The model of this one node, and the values of its input ports.
    pub fn model(&self, feed: Feed) -> (Model, Vec<foresee_program::Tensor>) {
        self.model_with_name(feed, None)
    }

    /// The same, with each axis of a port that has the extent `named` as the dimension `n`.
    pub fn model_with_name(&self, feed: Feed, named: Option<i64>) -> (Model, Vec<foresee_program::Tensor>) {
        let word = |&extent: &i64| if Some(extent) == named { "n".into() } else { extent.to_string() };
        let mut model = Model::new(self.opset);
        let mut ports = Vec::new();
        let mut inputs = Vec::new();
        for (position, text) in self.inputs.iter().enumerate() {
            if text.is_empty() {
                inputs.push(String::new());
                continue;
            }
            let name = format!("x{position}");
            let constant = text.strip_prefix("const ");
            let literal = Literal::parse(constant.unwrap_or(text));
            if constant.is_some() || feed == Feed::Constants {
                model = model.initializer(literal.encode(&name));
            } else {
                let extents: Vec<String> = literal.tensor.shape.iter().map(word).collect();
                model = model.typed_input(&name, literal.code, &extents.join(" "));
                ports.push(literal.tensor);
            }
            inputs.push(name);
        }

        let count = match self.expected {
            Expected::Near(outputs) | Expected::Exactly(outputs) => outputs.len(),
            Expected::Error(_) => 1,
        };
        let outputs: Vec<String> = (0..count).map(|position| format!("y{position}")).collect();
        let attributes: Vec<Message> = self.attributes.iter().map(|attribute| attribute.encode()).collect();
        model = model.node(self.operator, &inputs.join(","), &outputs.join(","), &attributes);
        (outputs.iter().fold(model, |model, name| model.output(name)), ports)
    }
}
