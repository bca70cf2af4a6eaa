//! Nodes that cannot be compiled, and the one message that names them all.

use std::collections::{BTreeMap, HashSet};

use crate::error::{Fault, GraphError};
use crate::onnx::proto::NodeProto;

const NO_SUCH_OPERATOR: &str = "unsupported operator";

/// Parts of operators' names, and what to tell a user whose file has such an operator.
const ADVICE: [(&[&str], &str); 2] = [
    (
        &["Quantize", "quantize", "QLinear", "QOrdered", "Integer", "NBits", "Bnb4", "FpQ4", "QMoE"],
        "Of quantized models, those run that are int8 (QDQ, QOperator or dynamic) or have 4-bit MatMulNBits",
    ),
    (
        &["com.microsoft.nchwc."],
        "ONNX Runtime saved this file for one kind of processor, so save it at ORT_ENABLE_EXTENDED instead",
    ),
];

/// A node that cannot be compiled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Refusal {
    /// Its name.
    pub node: String,
    operator: String,
    /// Why not.
    pub cause: String,
}

impl Refusal {
    pub(crate) fn new(node: &NodeProto, Fault(cause): Fault) -> Self {
        Self { node: node.label(), operator: node.operator(), cause }
    }

    pub(crate) fn of_operator(node: &NodeProto) -> Self {
        Self::new(node, Fault(NO_SUCH_OPERATOR.into()))
    }
}

/// Fails with a message that names all of `refusals`, so that a user learns of them in one try.
pub(crate) fn check(network: &str, refusals: &[Refusal]) -> Result<(), GraphError> {
    // Each pass of a loop meets the same nodes again.
    let mut seen = HashSet::new();
    let refusals: Vec<&Refusal> = refusals.iter().filter(|&refusal| seen.insert(refusal)).collect();
    let mut kinds: BTreeMap<(&str, &str), Vec<String>> = BTreeMap::new();
    for Refusal { node, operator, cause } in &refusals {
        kinds.entry((operator, cause)).or_default().push(format!("{node:?}"));
    }
    let applies = |marks: &[&str]| kinds.keys().any(|(operator, _)| marks.iter().any(|mark| operator.contains(mark)));
    let advice: String =
        ADVICE.iter().filter(|(marks, _)| applies(marks)).map(|(_, text)| format!("\n{text}")).collect();
    let network = network.to_owned();
    match refusals[..] {
        [] => Ok(()),
        [Refusal { node, operator, cause }] => Err(GraphError::Node {
            network,
            node: node.clone(),
            operator: operator.clone(),
            cause: cause.clone() + &advice,
        }),
        _ => {
            let line = |((operator, cause), nodes): (&(&str, &str), &Vec<String>)| {
                format!("{}: {cause}; at {}", operator.escape_debug(), nodes.join(", "))
            };
            Err(GraphError::Unsupported { network, operators: kinds.iter().map(line).collect(), advice })
        }
    }
}
