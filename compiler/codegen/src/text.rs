//! Integers, operands and types as C text.

use foresee_program::{DType, Float, Scalar, Size};

/// An integer as C text plus a constant. Keeping them apart lets the statements of a tile share one pointer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Linear {
    pub variable: String,
    pub constant: i64,
}

impl Linear {
    pub fn named(name: String) -> Self {
        Self { variable: name, constant: 0 }
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.variable.is_empty().then_some(self.constant)
    }

    pub fn add_scaled(&mut self, Self { variable, constant }: &Self, factor: i64) {
        self.constant += constant * factor;
        if !variable.is_empty() {
            let plus = if self.variable.is_empty() { "" } else { " + " };
            let scale = if factor == 1 { String::new() } else { format!("{factor} * ") };
            self.variable += &format!("{plus}{scale}{variable}");
        }
    }
}

impl From<i64> for Linear {
    fn from(constant: i64) -> Self {
        Self { variable: String::new(), constant }
    }
}

impl std::fmt::Display for Linear {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.variable.as_str(), self.constant) {
            ("", constant) => write!(f, "{constant}"),
            (variable, 0) => write!(f, "({variable})"),
            (variable, constant) => write!(f, "({variable} + {constant})"),
        }
    }
}

/// The type of an element in memory. Words are unsigned, so that their sums wrap.
pub(crate) fn c_type(dtype: DType) -> &'static str {
    match dtype {
        DType::F32 => "float",
        DType::F64 => "double",
        DType::I64 => "fs_int",
        DType::Bool => "fs_bool",
        DType::U8 => "unsigned char",
        DType::F16 | DType::BF16 => "unsigned short",
        DType::I32 => "unsigned",
    }
}

/// The type of so many values in a register.
pub(crate) fn type_at(dtype: DType, width: i64) -> String {
    match dtype {
        _ if dtype.is_narrow() => type_at(DType::F32, width),
        _ if width == 1 => c_type(dtype).into(),
        DType::Bool => format!("m{width}"),
        DType::I32 => format!("w{width}"),
        _ => format!("v{width}"),
    }
}

/// What is known of an operand when the code is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Known {
    Nothing,
    /// A literal other than NaN.
    Number,
    /// A table's zero, or a product with it. Transforms such as Winograd's mean it as an absent term.
    Absent,
}

/// A C name or literal.
#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub text: String,
    pub width: i64,
    pub known: Known,
    is_word: bool,
}

impl Operand {
    pub fn new(text: String, dtype: DType, width: i64) -> Self {
        Self { text, width, known: Known::Nothing, is_word: dtype == DType::I32 }
    }

    pub fn known_as(self, known: Known) -> Self {
        Self { known, ..self }
    }

    pub fn literal(value: Scalar) -> Self {
        let text = match value {
            Scalar::F32(value) if value.is_nan() => return Self::new("FS_NAN".into(), DType::F32, 1),
            Scalar::F32(value) if value.is_infinite() => if value > 0.0 { "FS_INF" } else { "(-FS_INF)" }.into(),
            Scalar::F32(value) if value.is_sign_negative() => format!("({value:?}f)"),
            Scalar::F32(value) => format!("{value:?}f"),
            Scalar::F64(value) if !value.is_finite() => {
                let narrow = Self::literal(Scalar::F32(value as f32));
                return Self { text: format!("((double){})", narrow.text), ..narrow };
            }
            Scalar::F64(value) => format!("({value:?})"),
            Scalar::I64(i64::MIN) => "(-FS_INT_MAX - 1)".into(),
            Scalar::I64(value) => format!("((fs_int){value})"),
            Scalar::Bool(value) => u8::from(value).to_string(),
            Scalar::I32(word) => format!("{}u", word.cast_unsigned()),
            Scalar::U8(_) | Scalar::F16(_) | Scalar::BF16(_) => return Self::literal(value.cast(DType::F32)),
        };
        Self::new(text, value.dtype(), 1).known_as(Known::Number)
    }

    /// The text at `width`, with a scalar repeated if need be.
    pub fn widened(&self, width: i64) -> String {
        let splat = if self.is_word { "FS_SPLAT_WORD" } else { "FS_SPLAT" };
        if self.width == width { self.text.clone() } else { format!("{splat}({width}, {})", self.text) }
    }
}

pub(crate) fn table_entries(values: &[Float]) -> String {
    values.iter().map(|value| Operand::literal(Scalar::F32(value.get())).text).collect::<Vec<_>>().join(", ")
}

/// `size` as an expression that needs no brackets. It reads the values of the dimensions from the array `sizes`.
pub(crate) fn size_text(size: Size) -> String {
    let text = size.text(&|it| format!("sizes[{}]", it.position), ["fs_least", "fs_most", "fs_quotient"]);
    if size.varies() { format!("({text})") } else { text }
}

/// The declaration of that array in a kernel with so many other arguments.
pub(crate) fn sizes_declaration(arguments: usize) -> String {
    format!("const fs_int *sizes __attribute__((unused)) = args[{arguments}];")
}
