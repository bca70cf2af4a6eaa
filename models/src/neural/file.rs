//! A network as a safetensors file.

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::architecture::Parameter;
use super::batch::Scaling;
use super::{Architecture, Matrix, Network};
use crate::Model;
use crate::error::ContentError;

const SHIFT: &str = "input.shift";
const SCALE: &str = "input.scale";
/// Its length tells the network's width.
const FIRST_BIAS: &str = "layer0.bias";

impl Network {
    pub fn to_safetensors(&self) -> Result<Vec<u8>, SafeTensorError> {
        let parameters = self.architecture.parameters(self.width(), self.families.len());
        let names = parameters.into_iter().map(|parameter| parameter.name);
        let scaling = [(SHIFT.into(), &self.scaling.shift), (SCALE.into(), &self.scaling.scale)];
        let encode = |(name, matrix): (String, &Matrix)| {
            (name, matrix.shape, matrix.values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>())
        };
        let tensors: Vec<_> = names.zip(&self.parameters).chain(scaling).map(encode).collect();
        let views =
            tensors.iter().map(|(name, shape, bytes)| Ok((name, TensorView::new(Dtype::F32, shape.into(), bytes)?)));
        safetensors::serialize(views.collect::<Result<Vec<_>, SafeTensorError>>()?, None)
    }

    /// Reads what [`Network::to_safetensors`] wrote, for rows whose n-th column now lies at `positions[n]`.
    pub fn from_safetensors(
        content: &[u8],
        model: Model,
        families: Vec<String>,
        positions: &[usize],
    ) -> Result<Self, ContentError> {
        let architecture = Architecture::of(model).ok_or(ContentError::NoNetwork(model))?;
        let file = SafeTensors::deserialize(content)?;
        let read = |name: &str, shape: [usize; 2]| {
            let tensor = file.tensor(name)?;
            let dtype = tensor.dtype();
            if dtype != Dtype::F32 || tensor.shape() != shape {
                return Err(ContentError::Shape {
                    name: name.into(),
                    dtype,
                    found: tensor.shape().into(),
                    model,
                    expected: shape,
                });
            }
            let values: Vec<f32> = tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
            match values.iter().all(|value| value.is_finite()) {
                true => Ok(Matrix { shape, values }),
                false => Err(ContentError::NotFinite(name.into())),
            }
        };
        // An input that the stored network lacks gets zeros, and so changes no score.
        let width = architecture.inputs();
        let inputs: Vec<usize> = positions.iter().copied().filter(|&position| position < width).collect();
        let for_each_input = |name: &str| {
            let column = read(name, [1, inputs.len()])?.reshaped([inputs.len(), 1]);
            Ok::<_, ContentError>(column.rows_summed_at(&inputs, width).reshaped([1, width]))
        };
        let scaling = Scaling { shift: for_each_input(SHIFT)?, scale: for_each_input(SCALE)? };
        let mut parameters = Vec::new();
        let wide = file.tensor(FIRST_BIAS)?.shape().last().map_or(1, |&outputs| outputs.max(1));
        for Parameter { name, shape, .. } in architecture.parameters(wide, families.len()) {
            parameters.push(match parameters.is_empty() {
                true => read(&name, [inputs.len(), shape[1]])?.rows_summed_at(&inputs, width),
                false => read(&name, shape)?,
            });
        }
        Ok(Self { architecture, scaling, families, parameters })
    }
}
