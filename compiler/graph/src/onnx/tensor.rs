//! Tensors as ONNX stores them: inline bytes, or a span of an external file.

use std::sync::Arc;

use bytes::Bytes;
use foresee_program::{DType, Data, Tensor};

use super::external::{Folder, Span};
use super::format::{DataType, Format};
use super::proto::{EXTERNAL, TensorProto};
use crate::error::{GraphError, Lowered, require};
use crate::shapes::volume;

/// The undecoded values of a tensor.
pub(crate) struct Stored {
    pub format: Format,
    place: Place,
}

enum Place {
    Inline(Bytes),
    External(Span),
}

impl Stored {
    /// Checks that `tensor` holds as many bytes as its shape needs, and reads none of them.
    pub fn of(tensor: &TensorProto, folder: &Arc<Folder>) -> Lowered<Stored> {
        let format = Format::of(tensor.data_type.into())?;
        let length = volume(&tensor.dims)?.most() as u64 * format.bytes as u64;
        let place = if tensor.data_location == EXTERNAL {
            Place::External(Span::of(tensor, length, folder)?)
        } else {
            let bytes = if tensor.raw_data.is_empty() { typed_bytes(tensor, format) } else { tensor.raw_data.clone() };
            let held = bytes.len() as u64;
            let shape = &tensor.dims;
            require!(held == length, "it holds {held} bytes, but {} {shape:?} needs {length}", format.name);
            Place::Inline(bytes)
        };
        Ok(Stored { format, place })
    }

    pub fn dtype(&self) -> DType {
        self.format.dtype
    }

    pub fn is_external(&self) -> bool {
        matches!(self.place, Place::External(_))
    }

    /// Whether it is inline, and holds only denormal float32 values.
    pub fn is_denormal(&self) -> bool {
        let Place::Inline(bytes) = &self.place else { return false };
        self.format.data_type == DataType::Float32
            && bytes.as_chunks().0.iter().all(|&it| f32::from_le_bytes(it).is_subnormal())
    }

    pub fn check(&self) -> Result<(), GraphError> {
        if let Place::External(span) = &self.place { span.check().map(drop) } else { Ok(()) }
    }

    /// The `TensorProto.DataType`, and the values as they are stored.
    pub fn encoded(&self) -> Result<(i32, Bytes), GraphError> {
        let bytes = match &self.place {
            Place::Inline(bytes) => bytes.clone(),
            Place::External(span) => span.bytes()?,
        };
        Ok((self.format.data_type as i32, bytes))
    }

    pub fn load(&self, shape: &[i64]) -> Result<Tensor, GraphError> {
        self.check()?;
        let count = shape.iter().product::<i64>() as usize;
        let mut data = match self.format.dtype {
            DType::F32 => Data::F32(Vec::with_capacity(count)),
            DType::F64 => Data::F64(Vec::with_capacity(count)),
            DType::Bool => Data::Bool(Vec::with_capacity(count)),
            _ => Data::I64(Vec::with_capacity(count)),
        };
        match &self.place {
            Place::Inline(bytes) => self.format.decode(bytes, &mut data),
            Place::External(span) => span.read(self.format, &mut data)?,
        }
        Ok(Tensor { shape: shape.to_vec(), data })
    }
}

/// The values of whichever typed field is in use, as `raw_data` would hold them.
fn typed_bytes(tensor: &TensorProto, format: Format) -> Bytes {
    let words = (tensor.float_data.iter().map(|value| u64::from(value.to_bits())))
        .chain(tensor.double_data.iter().map(|value| value.to_bits()))
        .chain(tensor.int32_data.iter().map(|&value| value as u64))
        .chain(tensor.int64_data.iter().map(|&value| value as u64))
        .chain(tensor.uint64_data.iter().copied());
    words.flat_map(|word| word.to_le_bytes().into_iter().take(format.bytes)).collect()
}
