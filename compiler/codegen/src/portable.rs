//! What a library for other machines has beside the usual: a choice among several builds, and a program that checks it.

use crate::library::{filled, header};
use foresee_graph::Network;
use foresee_program::{DType, Machine, Tensor};

const CHOOSER: &str = include_str!("../c/chooser.c");
const CHECKER: &str = include_str!("../c/checker.c");

/// The prefix of one build inside the library `prefix`.
pub fn member_prefix(prefix: &str, position: usize) -> String {
    format!("{prefix}_for{position}")
}

/// The header and the source of a library that hands every call to one of its `members`. Each of those comes with the
/// size of its weights file, and the library's is theirs one after another. The earlier of two that fit is preferred.
pub fn chooser_sources(network: &Network, members: &[(&Machine, u64)], prefix: &str) -> [String; 2] {
    let mut includes = String::new();
    let mut rows = String::new();
    let mut calls = String::new();
    let mut at = 0;
    for (position, (machine, bytes)) in members.iter().enumerate() {
        let own = member_prefix(prefix, position);
        includes += &format!("#include \"{own}.h\"\n");
        let Machine { isa, l1_bytes, l2_bytes, threads, .. } = machine;
        rows += &format!(" {{{}, {l1_bytes}, {l2_bytes}, {threads}, {at}, {bytes}}},\n", isa.lanes());
        let call = format!("{own}_##name(__VA_ARGS__)");
        calls += &if position + 1 < members.len() { format!("(member) == {position} ? {call} : ") } else { call };
        at += bytes;
    }
    let source = filled(CHOOSER, network, members[0].0, prefix).replace("@includes@", &includes);
    let machines = Vec::from_iter(members.iter().map(|member| member.0));
    [header(network, &machines, prefix), source.replace("@members@", &rows).replace("@calls@", &calls)]
}

/// A program that runs the library `prefix` on the inputs of a file of [`checker_data`], and compares its outputs.
pub fn checker_source(network: &Network, machine: &Machine, prefix: &str) -> String {
    filled(CHECKER, network, machine, prefix)
}

/// The file that the checker reads. `tolerance` is the largest relative L2 error of an output.
pub fn checker_data(network: &Network, inputs: &[Tensor], expected: &[Tensor], tolerance: f64) -> Vec<u8> {
    let mut data = tolerance.to_ne_bytes().to_vec();
    data.extend(network.ranges.iter().flat_map(|ranges| &ranges.values).flat_map(|value| value.to_ne_bytes()));
    for tensor in inputs.iter().chain(expected) {
        let kind = [DType::F32, DType::F64, DType::I64].iter().position(|&it| it == tensor.dtype()).unwrap_or(3);
        data.extend([kind, tensor.elements()].map(|word| (word as u64).to_ne_bytes()).as_flattened());
        data.extend(tensor.bytes());
    }
    data
}
