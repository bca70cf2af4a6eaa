//! Recognizes the lines that TVM's other two tuners write, so that a rejection can name them.

use serde_json::Value;

use crate::error::{Fault, Reason};

pub(crate) fn recognize(text: &str) -> Option<Fault> {
    let line: Value = serde_json::from_str(text).ok()?;
    // AutoTVM's first format has Ansor's field names, but starts with a target and a template's name.
    let is_early_autotvm = line["i"][0].is_string() && line["i"][1].is_string() && line["r"].is_array();
    if is_early_autotvm || (line["input"].is_array() && line["config"].is_object()) {
        return Some((Reason::AutoTvm, "an AutoTVM log holds a template's settings, and not Ansor's steps".into()));
    }
    let is_metaschedule = match line.as_array()?.as_slice() {
        // A workload: its hash, and its encoded module.
        [Value::String(hash), Value::String(_)] => hash.parse::<i128>().is_ok(),
        // A record: its workload's number, then a trace, times, a target and arguments.
        [Value::Number(_), Value::Array(record)] => record.len() == 4 && record[0].is_array(),
        _ => false,
    };
    let detail = "a MetaSchedule database holds TensorIR and its traces, and not Ansor's steps";
    is_metaschedule.then(|| (Reason::MetaSchedule, detail.into()))
}
