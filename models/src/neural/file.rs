//! A network as a safetensors file.

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::batch::Scaling;
use super::{Architecture, Matrix, Network};
use crate::Model;

const SHIFT: &str = "input.shift";
const SCALE: &str = "input.scale";

impl Network {
    pub fn to_safetensors(&self) -> Result<Vec<u8>, SafeTensorError> {
        let names = self.architecture.parameters(self.families.len()).into_iter().map(|parameter| parameter.name);
        let scaling = [(SHIFT.into(), &self.scaling.shift), (SCALE.into(), &self.scaling.scale)];
        let encode = |(name, matrix): (String, &Matrix)| {
            (name, matrix.shape, matrix.values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>())
        };
        let tensors: Vec<_> = names.zip(&self.parameters).chain(scaling).map(encode).collect();
        let views =
            tensors.iter().map(|(name, shape, bytes)| Ok((name, TensorView::new(Dtype::F32, shape.into(), bytes)?)));
        safetensors::serialize(views.collect::<Result<Vec<_>, SafeTensorError>>()?, None)
    }

    /// Reads what [`Network::to_safetensors`] wrote, or says what is wrong with it.
    pub fn from_safetensors(content: &[u8], model: Model, families: Vec<String>) -> Result<Self, String> {
        let architecture = Architecture::of(model).ok_or(format!("a {model} bundle has no network"))?;
        let file = SafeTensors::deserialize(content).map_err(|error| error.to_string())?;
        let read = |name: &str, shape: [usize; 2]| {
            let tensor = file.tensor(name).map_err(|error| error.to_string())?;
            if tensor.dtype() != Dtype::F32 || tensor.shape() != shape {
                let (dtype, found) = (tensor.dtype(), tensor.shape());
                return Err(format!("`{name}` is {dtype} {found:?}, where a {model} network has F32 {shape:?}"));
            }
            let values: Vec<f32> = tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
            match values.iter().all(|value| value.is_finite()) {
                true => Ok(Matrix { shape, values }),
                false => Err(format!("`{name}` holds a value that is not finite")),
            }
        };
        let inputs = [1, architecture.inputs()];
        let scaling = Scaling { shift: read(SHIFT, inputs)?, scale: read(SCALE, inputs)? };
        let parameters = architecture.parameters(families.len());
        let parameters = parameters.iter().map(|it| read(&it.name, it.shape)).collect::<Result<_, _>>()?;
        Ok(Self { architecture, scaling, families, parameters })
    }
}
