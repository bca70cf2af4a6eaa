//! A task file and a log for one dense layer, in TVM's forms.

use foresee_dataset::Dataset;
use foresee_tenset::{ImportError, ImportOptions, ImportSummary, import};
use serde_json::{Value, json};
use std::path::PathBuf;

pub const KEY: &str = r#"["dense", 16, 24, 32]"#;

#[derive(Default)]
struct Nodes(Vec<Value>);

impl Nodes {
    fn add(&mut self, kind: &str, attributes: &[(&str, &dyn ToString)]) -> usize {
        let attributes: serde_json::Map<_, _> =
            attributes.iter().map(|(k, v)| (k.to_string(), v.to_string().into())).collect();
        self.0.push(json!({"type_key": kind, "attrs": attributes}));
        self.0.len() - 1
    }

    fn array(&mut self, items: &[usize]) -> usize {
        self.0.push(json!({"type_key": "Array", "data": items}));
        self.0.len() - 1
    }

    fn integer(&mut self, value: i64) -> usize {
        self.add("IntImm", &[("dtype", &"int32"), ("value", &value)])
    }

    fn tensor(&mut self, op: usize, shape: [i64; 2]) -> usize {
        let shape = shape.map(|extent| self.integer(extent));
        let shape = self.array(&shape);
        self.add("Tensor", &[("op", &op), ("shape", &shape), ("dtype", &"float32")])
    }

    /// Its variable and itself.
    fn axis(&mut self, extent: i64) -> (usize, usize) {
        let var = self.add("tir.Var", &[]);
        let min = self.integer(0);
        let extent = self.integer(extent);
        let range = self.add("Range", &[("min", &min), ("extent", &extent)]);
        (var, self.add("tir.IterVar", &[("var", &var), ("dom", &range)]))
    }

    /// A new input and a load of it.
    fn input(&mut self, shape: [i64; 2], indices: &[usize]) -> (usize, usize) {
        let op = self.add("PlaceholderOp", &[("name", &"placeholder")]);
        let tensor = self.tensor(op, shape);
        let indices = self.array(indices);
        (tensor, self.add("tir.ProducerLoad", &[("producer", &tensor), ("indices", &indices)]))
    }
}

/// The nodes of `y[i, j] = sum(x[i, k] * w[j, k])`.
pub fn tensors() -> Value {
    let mut n = Nodes::default();
    let none = n.add("", &[]);
    let i = n.axis(16);
    let j = n.axis(24);
    let k = n.axis(32);
    let x = n.input([16, 32], &[i.0, k.0]);
    let w = n.input([24, 32], &[j.0, k.0]);
    let product = n.add("tir.Mul", &[("a", &x.1), ("b", &w.1)]);
    let sum = n.add("tir.Add", &[]);
    let source = n.array(&[product]);
    let result = n.array(&[sum]);
    let over = n.array(&[k.1]);
    let combiner = n.add("tir.CommReducer", &[("result", &result)]);
    let always = n.add("IntImm", &[("dtype", &"bool"), ("value", &1)]);
    let reduce = n.add(
        "tir.Reduce",
        &[("combiner", &combiner), ("source", &source), ("axis", &over), ("condition", &always), ("dtype", &"float32")],
    );
    let body = n.array(&[reduce]);
    let axes = n.array(&[i.1, j.1]);
    let op = n.add(
        "ComputeOp",
        &[("name", &"T_dense"), ("tag", &"dense"), ("attrs", &none), ("body", &body), ("axis", &axes)],
    );
    let y = n.tensor(op, [16, 24]);
    json!({"root": n.array(&[x.0, w.0, y]), "nodes": n.0})
}

fn text(text: &str) -> Vec<u8> {
    [b"X", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat()
}

/// An object of `class` whose state has these fields.
fn object(class: &str, fields: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let fields: Vec<u8> = fields.iter().flat_map(|(name, value)| [text(name), value.clone()].concat()).collect();
    [b"c", class.as_bytes(), b"\n)\x81}(", &fields, b"ub"].concat()
}

/// A network that runs the task three times, on a CPU.
pub fn task_file(tensors: &Value) -> Vec<u8> {
    let dag = object("tvm\nComputeDAG", &[("tensors", text(&tensors.to_string()))]);
    let task =
        object("tvm\nSearchTask", &[("workload_key", text(KEY)), ("target", text("llvm")), ("compute_dag", dag)]);
    [b"\x80\x02]", &task[..], b"a]K\x03a\x86."].concat()
}

/// The n-th record, which has a schedule of its own and takes n + 1 microseconds.
pub fn record(n: usize) -> Value {
    let unroll = format!("auto_unroll_max_step${n}");
    let steps = json!([
        ["CHW", 2, "local"],
        ["SP", 3, 0, 16, [n % 7 + 1], 1],
        ["CA", 2, 3, 0],
        ["AN", 3, 0, 3],
        ["PR", 2, 0, unroll]
    ]);
    let heading = json!([KEY, "llvm -keys=cpu -mcpu=core-avx2", [4, 64, 64, 0, 0, 0, 0, 0], "", 2, []]);
    json!({"i": [heading, [[], steps]], "r": [[(n + 1) as f64 * 1e-6], 0, 0.3, 1_600_000_000], "v": "v0.6"})
}

pub fn log(records: std::ops::Range<usize>) -> String {
    records.map(|n| format!("{}\n", record(n))).collect()
}

/// A folder `source` to import into `data`.
pub struct Place(tempfile::TempDir);

impl Place {
    pub fn new() -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        place.write("network_info/((tiny,[(1,16)]),llvm).task.pkl", task_file(&tensors()));
        place
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path("source").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn import_from(&self, source: &str, options: &ImportOptions) -> Result<ImportSummary, ImportError> {
        import(&self.path(source), &self.path("data"), options, &false.into(), &mut |_| {})
    }

    pub fn import(&self) -> Result<ImportSummary, ImportError> {
        self.import_from("source", &ImportOptions::default())
    }

    pub fn dataset(&self) -> Dataset {
        Dataset::open(self.path("data")).unwrap()
    }
}
