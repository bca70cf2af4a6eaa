//! Between ONNX's element types and the four of a library's ports, which hold the narrow ones widened.

use foresee_program::{DType, Scalar, Tensor};
use half::{bf16, f16};

/// How one of ONNX's types is stored.
struct Form {
    port: DType,
    bytes: usize,
    read: fn(&[u8]) -> Scalar,
    write: fn(Scalar, &mut [u8]),
}

macro_rules! form {
    ($type:ty, $port:ident, $read:expr, $write:expr) => {
        Form {
            port: DType::$port,
            bytes: size_of::<$type>(),
            read: |bytes| $read(<$type>::from_ne_bytes(bytes.try_into().expect("an element has its type's size"))),
            write: |value, bytes| bytes.copy_from_slice(&<$type>::to_ne_bytes($write(value))),
        }
    };
    ($integer:ty) => {
        form!($integer, I64, |it| Scalar::I64(it as i64), |it: Scalar| it.to_i64() as $integer)
    };
}

fn form(code: i32) -> Option<Form> {
    Some(match code {
        1 => form!(f32, F32, Scalar::F32, Scalar::to_f32),
        2 => form!(u8),
        3 => form!(i8),
        4 => form!(u16),
        5 => form!(i16),
        6 => form!(i32),
        7 => form!(i64),
        9 => form!(u8, Bool, |it| Scalar::Bool(it != 0), |it: Scalar| u8::from(it.to_bool())),
        10 => form!(f16, F32, |it: f16| Scalar::F32(it.to_f32()), |it: Scalar| f16::from_f32(it.to_f32())),
        11 => form!(f64, F64, Scalar::F64, Scalar::to_f64),
        12 => form!(u32),
        13 => form!(u64),
        16 => form!(bf16, F32, |it: bf16| Scalar::F32(it.to_f32()), |it: Scalar| bf16::from_f32(it.to_f32())),
        _ => return None,
    })
}

/// The type of a port for elements of ONNX's type `code`.
pub fn port_type(code: i32) -> Option<DType> {
    form(code).map(|it| it.port)
}

/// Whether a port stores such elements otherwise than ONNX does.
pub fn is_narrow(code: i32) -> bool {
    form(code).is_some_and(|it| it.bytes != it.port.bytes())
}

/// The tensor for a port, if its elements must be widened.
pub fn widened(code: i32, shape: &[i64], bytes: &[u8]) -> Option<Tensor> {
    let form = form(code).filter(|_| is_narrow(code))?;
    Some(Tensor::collect(shape, form.port, bytes.chunks_exact(form.bytes).map(form.read)))
}

/// Writes a port's `tensor` as elements of the type `code`.
pub fn narrow(tensor: &Tensor, code: i32, target: &mut [u8]) {
    if let Some(form) = form(code) {
        tensor.scalars().zip(target.chunks_exact_mut(form.bytes)).for_each(|(value, bytes)| (form.write)(value, bytes));
    }
}
