//! From structs with named fields to columns of floats, so that a name and its position cannot drift apart.

/// A way to store a value as one or more columns.
pub(crate) trait Columns {
    type Value;
    const WIDTH: usize;

    fn names(name: &str, names: &mut Vec<String>);

    fn write(value: &Self::Value, row: &mut Vec<f32>);
}

/// A share, a flag or a small count, stored as it is.
pub(crate) struct Raw;

impl Columns for Raw {
    type Value = f32;
    const WIDTH: usize = 1;

    fn names(name: &str, names: &mut Vec<String>) {
        names.push(name.into());
    }

    #[inline]
    fn write(value: &f32, row: &mut Vec<f32>) {
        row.push(*value);
    }
}

/// A magnitude, stored as sign(x)·log2(1+|x|).
pub(crate) struct Log;

impl Columns for Log {
    type Value = f32;
    const WIDTH: usize = 1;

    fn names(name: &str, names: &mut Vec<String>) {
        names.push(name.into());
    }

    #[inline]
    fn write(value: &f32, row: &mut Vec<f32>) {
        row.push(if *value == 0.0 { 0.0 } else { log2(1.0 + value.abs()).copysign(*value) });
    }
}

/// Several values of one kind. Each one's index takes the place of `#` in the name.
impl<C: Columns, const N: usize> Columns for [C; N] {
    type Value = [C::Value; N];
    const WIDTH: usize = N * C::WIDTH;

    fn names(name: &str, names: &mut Vec<String>) {
        (0..N).for_each(|index| C::names(&name.replace('#', &index.to_string()), names));
    }

    fn write(values: &Self::Value, row: &mut Vec<f32>) {
        values.iter().for_each(|value| C::write(value, row));
    }
}

/// Declares a struct whose fields are columns. A field is named after itself unless `as` gives a name, and the name
/// of a nested struct is a prefix to those of its fields.
macro_rules! columns {
    ($(#[$doc:meta])* struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $kind:ty $(as $label:literal)?,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub(crate) struct $name {
            $($(#[$field_doc])* pub $field: <$kind as $crate::columns::Columns>::Value,)*
        }

        impl $crate::columns::Columns for $name {
            type Value = Self;
            const WIDTH: usize = 0 $(+ <$kind>::WIDTH)*;

            fn names(prefix: &str, names: &mut Vec<String>) {
                $(<$kind>::names(&[prefix, [$($label,)? stringify!($field)][0]].concat(), names);)*
            }

            fn write(value: &Self, row: &mut Vec<f32>) {
                $(<$kind>::write(&value.$field, row);)*
            }
        }
    };
}

/// Declares an enum that is stored as a column for each variant. `None` stores zeros.
macro_rules! one_hot {
    ($(#[$doc:meta])* enum $name:ident { $($variant:ident as $label:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name {
            $($variant,)*
        }

        impl $crate::columns::Columns for $name {
            type Value = Option<Self>;
            const WIDTH: usize = [$($label),*].len();

            fn names(prefix: &str, names: &mut Vec<String>) {
                $(names.push([prefix, $label].join("."));)*
            }

            fn write(value: &Option<Self>, row: &mut Vec<f32>) {
                row.extend_from_slice(&[$(f32::from(*value == Some(Self::$variant))),*]);
            }
        }
    };
}

pub(crate) use {columns, one_hot};

/// The logarithm of a positive number to within 1e-5. It is several times faster than the C library's, and gives
/// the same bits on every platform, so that a feature falls on the same side of a tree's threshold everywhere.
#[inline]
pub(crate) fn log2(x: f32) -> f32 {
    let exponent = (x.to_bits() as i32).wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa = f32::from_bits(x.to_bits().wrapping_sub((exponent << 23) as u32));
    // The series of 2·atanh(t) = ln(mantissa), for a mantissa between the square roots of 1/2 and 2.
    let t = (mantissa - 1.0) / (mantissa + 1.0);
    exponent as f32 + 2.0 * std::f32::consts::LOG2_E * t * (1.0 + t * t * (1.0 / 3.0 + t * t * 0.2))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_fast_logarithm_is_close_and_exact_at_powers_of_two() {
        for x in (-500..6000).map(|step| 1.0137_f32.powi(step)) {
            assert!((super::log2(x) - x.log2()).abs() < 1e-5, "{x}");
        }
        assert_eq!([1.0, 2.0, 4096.0].map(super::log2), [0.0, 1.0, 12.0]);
    }
}
