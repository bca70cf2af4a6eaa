//! A plug-in provider for ONNX Runtime 1.23 and later. It links no ONNX Runtime, and leaves tuning to the `foresee`
//! command.
//!
//! | modules | their job |
//! |---|---|
//! | `abi`, `ort` | ONNX Runtime's tables of functions, and the few calls that are made through them |
//! | `provider`, `options`, `guesses` | what ONNX Runtime calls, what a session asks for, and the sizes that it left open |
//! | `graph`, `files` | a session's graph, and parts of it as ONNX files |
//! | `partition`, `planning`, `cache` | which nodes are taken, their libraries, and where those are kept |
//! | `report` | what the session is told of that |
//! | `part`, `elements` | running one library, or ONNX Runtime in its place |
#![allow(unsafe_code, reason = "it is called from C, and calls back")]
#![allow(unsafe_op_in_unsafe_fn, reason = "such a function only hands ONNX Runtime's own pointers back to it")]

mod abi;
mod cache;
mod elements;
mod files;
mod graph;
mod guesses;
mod options;
mod ort;
mod part;
mod partition;
mod planning;
mod provider;
mod report;

/// A failure ends as a message to ONNX Runtime, or as the reason why a node was left to it.
type Outcome<T> = Result<T, Box<dyn std::error::Error>>;
