//! The tables, each of which is one test.

use crate::row::Row;

mod activations;
mod arithmetic;
mod bad_indices;
mod casts;
mod constants;
mod convolutions;
mod doubles;
mod flat_rows;
mod functions;
mod fused;
mod indexing;
mod integers;
mod movement;
mod normalizations;
mod pools;
mod products;
mod quantized;
mod recurrent;
mod reductions;
mod resampling;
mod shapes;
mod unsigned;

macro_rules! tables {
    ($($table:ident),+ $(,)?) => {
        pub const ALL: &[&[Row]] = &[$($table::ROWS),+];

        $(
            #[test]
            fn $table() {
                crate::check::assert_rows($table::ROWS);
            }
        )+
    };
}

tables!(
    activations,
    arithmetic,
    bad_indices,
    casts,
    constants,
    convolutions,
    doubles,
    flat_rows,
    functions,
    fused,
    indexing,
    integers,
    movement,
    normalizations,
    pools,
    products,
    quantized,
    recurrent,
    reductions,
    resampling,
    shapes,
    unsigned
);
