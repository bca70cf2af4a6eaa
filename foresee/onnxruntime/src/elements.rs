//! Between ONNX's element types and the four of a library's ports, which hold the narrow ones widened.

use foresee_program::{DType, Data, Tensor};
use half::{bf16, f16};

/// How one of ONNX's narrow types becomes a port's, and back.
struct Conversion {
    port: DType,
    widen: fn(&[u8]) -> Data,
    narrow: fn(&Data, &mut [u8]),
}

/// Each type gets loops of its own, which the compiler vectorizes.
macro_rules! conversion {
    ($type:ty, $port:ident, $widen:expr, $narrow:expr) => {
        Conversion {
            port: DType::$port,
            widen: |bytes| {
                Data::$port(bytes.as_chunks().0.iter().map(|&it| $widen(<$type>::from_ne_bytes(it))).collect())
            },
            narrow: |data, target| {
                if let Data::$port(values) = data {
                    let elements = target.as_chunks_mut().0.iter_mut().zip(values);
                    elements.for_each(|(element, &value)| *element = <$type>::to_ne_bytes($narrow(value)));
                }
            },
        }
    };
    ($integer:ty) => {
        conversion!($integer, I64, i64::from, |it| it as $integer)
    };
}

fn conversion(code: i32) -> Option<Conversion> {
    Some(match code {
        2 => conversion!(u8),
        3 => conversion!(i8),
        4 => conversion!(u16),
        5 => conversion!(i16),
        6 => conversion!(i32),
        10 => conversion!(f16, F32, f16::to_f32, f16::from_f32),
        12 => conversion!(u32),
        16 => conversion!(bf16, F32, bf16::to_f32, bf16::from_f32),
        _ => return None,
    })
}

/// The type of a port for elements of ONNX's type `code`.
pub fn port_type(code: i32) -> Option<DType> {
    match code {
        1 => Some(DType::F32),
        // A uint64 keeps its bits.
        7 | 13 => Some(DType::I64),
        9 => Some(DType::Bool),
        11 => Some(DType::F64),
        _ => conversion(code).map(|it| it.port),
    }
}

/// Whether a port stores such elements otherwise than ONNX does.
pub fn is_narrow(code: i32) -> bool {
    conversion(code).is_some()
}

/// The tensor for a port, if its elements must be widened.
pub fn widened(code: i32, shape: &[i64], bytes: &[u8]) -> Option<Tensor> {
    conversion(code).map(|it| Tensor { shape: shape.to_vec(), data: (it.widen)(bytes) })
}

/// Writes a port's `tensor` at the start of `target`, as elements of the type `code`.
pub fn store(tensor: &Tensor, code: i32, target: &mut [u8]) {
    match conversion(code) {
        Some(it) => (it.narrow)(&tensor.data, target),
        None => target[..tensor.bytes().len()].copy_from_slice(tensor.bytes()),
    }
}
