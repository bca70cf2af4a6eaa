//! Networks defined in Rust, with seeded weights, so that Foresee can be tried and trained without any file.
//!
//! They are written as ONNX operators and take the same path as a file, which is why their tasks have the same keys.

pub(crate) mod builder;
mod convolutional;
mod map;
mod searched;
pub(crate) mod transformer;

use foresee_program::{Dimension, Size};

use self::builder::Builder;
use self::convolutional::{
    Block, dcgan, efficientnet_b0, mobilenet_v1, mobilenet_v2, pointnet, regnet_x, resnet, resnet_v2, resnet3d,
    squeezenet, unet,
};
use self::searched::{nasnet_a, nasrnn};
use self::transformer::{BASE, HUGE, LARGE, MINI, bert, erf_gelu, gpt2, vit};
use crate::GraphError;
use crate::bindings::{Bindings, check_dims};
use crate::error::{Fault, Lowered, require};
use crate::model::Model;
use crate::shapes::volume;

/// Keeps the sizes that the definitions work out far from overflow.
const MAX_LENGTH: i64 = 1 << 15;

pub(crate) struct Builtin {
    name: &'static str,
    /// The dimension besides `batch`, and its default.
    length: (&'static str, i64),
    /// Takes that dimension's size.
    define: fn(&mut Builder, i64),
}

const IMAGE: (&str, i64) = ("size", 224);
const TEXT: (&str, i64) = ("sequence", 128);

const BUILTINS: &[Builtin] = &[
    Builtin { name: "bert_base", length: TEXT, define: |b, n| bert(b, n, BASE, 30522) },
    Builtin { name: "bert_large", length: TEXT, define: |b, n| bert(b, n, LARGE, 30522) },
    Builtin { name: "dcgan", length: ("size", 64), define: dcgan },
    Builtin { name: "efficientnet_b0", length: IMAGE, define: efficientnet_b0 },
    Builtin { name: "gpt2", length: TEXT, define: gpt2 },
    Builtin { name: "minilm", length: TEXT, define: |b, n| bert(b, n, MINI, 30522) },
    Builtin { name: "mobilenet_v1", length: IMAGE, define: mobilenet_v1 },
    Builtin { name: "mobilenet_v2", length: IMAGE, define: mobilenet_v2 },
    Builtin { name: "nasnet_a", length: IMAGE, define: nasnet_a },
    Builtin { name: "nasrnn", length: ("steps", 5), define: nasrnn },
    Builtin { name: "pointnet", length: ("points", 1024), define: pointnet },
    Builtin { name: "regnet_x_400mf", length: IMAGE, define: regnet_x },
    Builtin { name: "resnet152_v2", length: IMAGE, define: |b, n| resnet_v2(b, n, [3, 8, 36, 3]) },
    Builtin { name: "resnet18", length: IMAGE, define: |b, n| resnet(b, n, Block::Basic, [2, 2, 2, 2]) },
    Builtin { name: "resnet3d_18", length: ("size", 112), define: resnet3d },
    Builtin { name: "resnet50", length: IMAGE, define: |b, n| resnet(b, n, Block::Bottleneck, [3, 4, 6, 3]) },
    Builtin { name: "resnext50", length: IMAGE, define: |b, n| resnet(b, n, Block::Grouped, [3, 4, 6, 3]) },
    Builtin { name: "roberta_large", length: TEXT, define: |b, n| bert(b, n, LARGE, 50265) },
    Builtin { name: "squeezenet", length: IMAGE, define: squeezenet },
    Builtin { name: "unet", length: ("size", 128), define: unet },
    Builtin { name: "vit_base", length: IMAGE, define: |b, n| vit(b, n, BASE, 16, |b, x| b.op("Gelu", &[x])) },
    Builtin { name: "vit_huge", length: IMAGE, define: |b, n| vit(b, n, HUGE, 14, erf_gelu) },
];

/// The names that [`Network::open`](crate::Network::open) takes in place of a file.
pub fn builtin_names() -> Vec<&'static str> {
    BUILTINS.iter().map(|builtin| builtin.name).collect()
}

pub(crate) fn find(name: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|builtin| builtin.name == name)
}

impl Builtin {
    pub fn model(&self, bindings: &Bindings) -> Result<Model, GraphError> {
        let names = ["batch", self.length.0];
        check_dims(self.name, &bindings.least_sizes(), |name| names.contains(&name), &names, 1)?;
        self.define(bindings).map_err(|Fault(cause)| GraphError::Dimension { network: self.name.to_owned(), cause })
    }

    fn define(&self, bindings: &Bindings) -> Lowered<Model> {
        let (label, default) = self.length;
        let mut dimensions = Vec::new();
        let mut size = |name: &str, default: i64| match (bindings.single(name), bindings.ranges.get(name)) {
            (None, Some(range)) => {
                let (min, max) = range.clone().into_inner();
                dimensions.push(Dimension { position: dimensions.len(), name: name.into(), min, max });
                Size::from(dimensions[dimensions.len() - 1].clone())
            }
            (single, _) => single.unwrap_or(default).into(),
        };
        let batch = size("batch", 1);
        let length = size(label, default);
        require!(batch.max(length) <= MAX_LENGTH, "batch and {label} must be at most {MAX_LENGTH}");
        let mut builder = Builder::new(self.name, batch);
        builder.range = Some(length).filter(|length| length.varies());
        (self.define)(&mut builder, length.most());
        let follows = builder.model.varying.values().any(|shape| shape.contains(&length));
        require!(follows || !length.varies(), "its layers depend on {label}, which can therefore have no range");
        builder.model.inputs.iter().try_for_each(|input| volume(&input.shape).map(drop))?;
        Ok(Model { dimensions, ..builder.model })
    }
}
