//! Runs a network with the plain interpreter, to test the importer apart from any compiler.
//!
//! `interpret NETWORK FOLDER` reads `FOLDER/input_K.bin` and writes `FOLDER/output_K.bin`, all raw elements, and
//! prints each output's type and shape. `interpret --operators` lists the supported operators.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use foresee_graph::{Network, operator_names, structure_names};
use foresee_program::Tensor;

fn run(network: &str, folder: &Path) -> Result<(), Box<dyn Error>> {
    let network = Network::open(network, &BTreeMap::new())?;
    let mut inputs = Vec::new();
    for (k, port) in network.inputs.iter().enumerate() {
        inputs.push(Tensor::from_bytes(
            &port.shape,
            port.dtype,
            &std::fs::read(folder.join(format!("input_{k}.bin")))?,
        ));
    }
    for (k, output) in network.interpret(&inputs)?.iter().enumerate() {
        std::fs::write(folder.join(format!("output_{k}.bin")), output.bytes())?;
        println!("{} {:?}", output.dtype(), output.shape);
    }
    Ok(())
}

fn main() -> ExitCode {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [flag] if flag == "--operators" => println!("{}", [operator_names(), structure_names()].concat().join("\n")),
        [network, folder] => {
            if let Err(error) = run(network, Path::new(folder)) {
                eprintln!("{error}");
                return ExitCode::FAILURE;
            }
        }
        _ => {
            eprintln!("usage: interpret NETWORK FOLDER | interpret --operators");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}
