//! Convolutions, and their transposes.

use crate::row::Attribute::{Int, Ints, Text};
use crate::row::{Row, row};

pub const ROWS: &[Row] = &[
    row("Conv")
        .of(&[
            "f32[1,2,3,3] 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18",
            "f32[2,2,2,2] -1 -1 3 -2 -2 3 -1 -2 3 3 -1 1 3 2 0 3",
            "f32[2] 100 200",
        ])
        .gives(&["f32[1,2,2,2] 71 68 62 59 304 318 346 360"]),
    row("Conv")
        .with(&[Ints("pads", &[1, 0, 0, 1]), Ints("strides", &[2, 1])])
        .of(&["f32[1,1,3,3] 1 2 3 4 5 6 7 8 9", "const f32[1,1,2,2] 1 -0.5 0.5 -2"])
        .gives(&["f32[1,1,2,3] -3.5 -5 1.5 -11 -12 10.5"]),
    row("Conv")
        .with(&[Int("group", 2)])
        .of(&["f32[1,4,2] 1 2 3 4 5 6 7 8", "f32[2,2,2] 0 -0.5 -3 -2 1 3 1.5 -1.5"])
        .gives(&["f32[1,2,1] -18 21.5"]),
    row("Conv")
        .with(&[Int("group", 2), Ints("pads", &[1, 1])])
        .of(&["f32[2,2,2] 1 2 3 4 5 6 7 8", "f32[4,1,3] -1 4 -0.5 1.5 2 -2 0.5 -3 1 -1.5 3 0"])
        .gives(&["f32[2,4,2] 3 7 -2 5.5 -5 -10.5 9 7.5 17 19 -2 19.5 -13 -20.5 21 13.5"]),
    row("Conv")
        .with(&[Text("auto_pad", "SAME_UPPER")])
        .of(&["f32[1,1,4] 1 2 3 4", "f32[1,1,2] 1 10"])
        .gives(&["f32[1,1,4] 21 32 43 4"]),
    row("Conv")
        .with(&[Text("auto_pad", "SAME_LOWER"), Ints("strides", &[2])])
        .of(&["f32[1,1,5] 1 2 3 4 5", "f32[1,1,2] 1 10"])
        .gives(&["f32[1,1,3] 10 32 54"]),
    row("Conv")
        .of(&["f32[1,1,2,2,3] 1 2 3 4 5 6 7 8 9 10 11 12", "f32[1,1,2,1,2] 0 -1.5 -3 -0.5"])
        .gives(&["f32[1,1,1,2,2] -28 -33 -43 -48"]),
    row("Conv")
        .with(&[Ints("dilations", &[2])])
        .of(&["f32[1,1,5] 1 2 3 4 5", "f32[1,1,2] 1 10"])
        .gives(&["f32[1,1,3] 31 42 53"]),
    // Only one tap ever meets the input, and padding lies before it.
    row("Conv")
        .with(&[Ints("dilations", &[3]), Ints("pads", &[1, 2])])
        .of(&["f32[1,1,2] 1 2", "f32[1,1,2] 1 10"])
        .gives(&["f32[1,1,2] 0 1"]),
    row("Conv")
        .with(&[Ints("dilations", &[4]), Ints("pads", &[5, 0])])
        .of(&["f32[1,1,2] 1 2", "f32[1,1,2] 1 10"])
        .gives(&["f32[1,1,3] 0 10 20"]),
    row("Conv")
        .with(&[Ints("dilations", &[4, 1]), Ints("pads", &[1, 0, 4, 0])])
        .of(&["f32[1,1,2,2] 1 2 3 4", "const f32[1,1,2,1] 1 10"])
        .gives(&["f32[1,1,3,2] 0 0 1 2 3 4"]),
    // A NaN reaches only the windows that hold it.
    row("Conv")
        .with(&[Ints("pads", &[1, 1])])
        .of(&["f32[1,1,6] NaN 1 2 3 4 inf", "f32[1,1,3] 1"])
        .gives(&["f32[1,1,6] NaN NaN 6 9 inf inf"]),
    row("ConvTranspose")
        .of(&["f32[1,1,2,2] 1 2 3 4", "f32[1,2,2,1] -2 -1.5 0.5 -3", "f32[2] 100 200"])
        .gives(&["f32[1,2,3,2] 98 96 92.5 89 95.5 94 200.5 201 198.5 196 191 188"]),
    row("ConvTranspose")
        .with(&[Ints("strides", &[2]), Ints("pads", &[1, 0]), Ints("output_padding", &[1])])
        .of(&["f32[1,1,3] 1 2 3", "f32[1,1,3] 1 10 100"])
        .gives(&["f32[1,1,7] 10 102 20 203 30 300 0"]),
    row("ConvTranspose")
        .with(&[Ints("dilations", &[2]), Int("group", 2)])
        .of(&["f32[1,2,2] 1 2 3 4", "f32[2,1,2] 4 -1 -1.5 1.5"])
        .gives(&["f32[1,2,4] 4 8 -1 -2 -4.5 -6 4.5 6"]),
    row("ConvTranspose")
        .with(&[Ints("strides", &[2]), Text("auto_pad", "SAME_UPPER")])
        .of(&["f32[1,1,3] 1 2 3", "f32[1,1,3] 1 10 100"])
        .gives(&["f32[1,1,6] 1 10 102 20 203 30"]),
    row("ConvTranspose")
        .with(&[Ints("strides", &[2]), Text("auto_pad", "SAME_LOWER")])
        .of(&["f32[1,1,3] 1 2 3", "f32[1,1,3] 1 10 100"])
        .gives(&["f32[1,1,6] 10 102 20 203 30 300"]),
    row("ConvTranspose")
        .with(&[Ints("strides", &[3]), Text("auto_pad", "SAME_LOWER"), Ints("output_padding", &[1])])
        .of(&["f32[1,1,2] 1 2", "f32[1,1,1] 10"])
        .gives(&["f32[1,1,5] 10 0 0 20 0"]),
    row("ConvTranspose")
        .with(&[Ints("strides", &[2]), Ints("output_shape", &[6])])
        .of(&["f32[1,1,3] 1 2 3", "f32[1,1,3] 1 10 100"])
        .gives(&["f32[1,1,6] 10 102 20 203 30 300"]),
];
