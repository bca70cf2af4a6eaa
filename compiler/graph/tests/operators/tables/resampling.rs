//! Resizing, and sampling at given points.

use crate::row::Attribute::{Float, Floats, Int, Ints, Text};
use crate::row::{Row, row};

pub const ROWS: &[Row] = &[
    row("GridSample")
        .of(&["f32[1,1,2,3] 1 2 3 4 5 6", "f32[1,1,3,2] -1 -1 0.25 0.5 1.5 0"])
        .gives(&["f32[1,1,1,3] 0.25 5.375 0"]),
    row("GridSample")
        .with(&[Int("align_corners", 1), Text("padding_mode", "border")])
        .of(&["f32[1,1,2,3] 1 2 3 4 5 6", "f32[1,1,3,2] -1 -1 0.25 0.5 1.5 0"])
        .gives(&["f32[1,1,1,3] 1 4.5 4.5"]),
    row("GridSample")
        .with(&[Text("mode", "nearest"), Text("padding_mode", "reflection")])
        .of(&["f32[1,1,2,3] 1 2 3 4 5 6", "f32[1,1,3,2] -1.9 -1 0.25 0.5 1.5 0.2"])
        .gives(&["f32[1,1,1,3] 2 5 6"]),
    // A point halfway between two pixels is rounded first, and reflected then.
    row("GridSample")
        .with(&[Text("mode", "nearest"), Text("padding_mode", "reflection")])
        .of(&["f32[1,1,1,6] 1 2 3 4 5 6", "f32[1,1,1,2] -2 0"])
        .gives(&["f32[1,1,1,1] 4"]),
    row("GridSample")
        .with(&[Text("mode", "cubic")])
        .of(&["f32[1,1,2,3] 1 2 3 4 5 6", "f32[1,1,2,2] -0.5 -0.25 0.25 0.5"])
        .gives(&["f32[1,1,1,2] 2.3472137 5.8657227"]),
    row("Resize")
        .of(&["f32[1,1,2,2] 1 2 3 4", "", "const f32[4] 1 1 2 1.5"])
        .gives(&["f32[1,1,4,3] 1 1 2 1 1 2 3 3 4 3 3 4"]),
    row("Resize")
        .with(&[Ints("axes", &[1])])
        .of(&["f32[1,4] 1 2 3 4", "", "", "const i64[1] 3"])
        .gives(&["f32[1,3] 1 2 4"]),
    row("Resize")
        .with(&[Text("nearest_mode", "round_prefer_ceil")])
        .of(&["f32[4] 1 2 3 4", "", "const f32[1] 0.5"])
        .gives(&["f32[2] 2 4"]),
    row("Resize")
        .with(&[Text("nearest_mode", "ceil")])
        .of(&["f32[3] 1 2 3", "", "const f32[1] 2"])
        .gives(&["f32[6] 1 2 2 3 3 3"]),
    row("Resize")
        .with(&[Text("mode", "linear")])
        .of(&["f32[2,2] 1 2 3 4", "", "const f32[2] 2 1.5"])
        .gives(&["f32[4,3] 1 1.5 2 1.5 2 2.5 2.5 3 3.5 3 3.5 4"]),
    row("Resize")
        .with(&[Text("mode", "linear"), Text("coordinate_transformation_mode", "align_corners")])
        .of(&["f32[1,3] 1 2 8", "", "", "const i64[2] 1 5"])
        .gives(&["f32[1,5] 1 1.5 2 5 8"]),
    row("Resize")
        .with(&[Text("mode", "linear"), Text("coordinate_transformation_mode", "pytorch_half_pixel")])
        .of(&["f32[2,3] 1 2 3 4 5 6", "", "", "const i64[2] 1 2"])
        .gives(&["f32[1,2] 1.25 2.75"]),
    row("Resize")
        .with(&[Text("mode", "linear"), Text("coordinate_transformation_mode", "half_pixel_symmetric")])
        .of(&["f32[1,4] 1 2 3 4", "", "const f32[2] 1 0.6"])
        .gives(&["f32[1,2] 1.6666667 3.3333333"]),
    row("Resize")
        .with(&[
            Text("mode", "linear"),
            Text("coordinate_transformation_mode", "tf_crop_and_resize"),
            Float("extrapolation_value", 9.0),
        ])
        .of(&["f32[1,3] 1 2 3", "const f32[4] 0 0.25 1 1.25", "", "const i64[2] 1 5"])
        .gives(&["f32[1,5] 1.5 2 2.5 3 9"]),
    row("Resize")
        .with(&[Text("mode", "linear"), Int("antialias", 1)])
        .of(&["f32[1,6] 1 2 8 0 4 4", "", "const f32[2] 1 0.5"])
        .gives(&["f32[1,3] 2.25 3.75 3.5"]),
    row("Resize")
        .with(&[Text("mode", "cubic")])
        .of(&["f32[1,3] 1 2 8", "", "const f32[2] 1 2"])
        .gives(&["f32[1,6] 0.89453125 1.015625 1.140625 3.4648438 6.6757812 8.6328125"]),
    row("Resize")
        .with(&[Text("mode", "cubic"), Float("cubic_coeff_a", -0.5), Int("exclude_outside", 1)])
        .of(&["f32[1,3] 1 2 8", "", "const f32[2] 1 2"])
        .gives(&["f32[1,6] 0.9117647 1.0583942 1.3664122 3.3969464 6.8832116 8.529411"]),
    row("Resize")
        .with(&[Text("keep_aspect_ratio_policy", "not_larger")])
        .of(&["f32[2,4] 1 2 3 4 5 6 7 8", "", "", "const i64[2] 2 2"])
        .gives(&["f32[1,2] 1 3"]),
    row("Resize")
        .opset(10)
        .with(&[Text("mode", "linear")])
        .of(&["f32[1,1,1,2] 1 2", "const f32[4] 1 1 1 2"])
        .gives(&["f32[1,1,1,4] 1 1.5 2 2"]),
    // Scales are stored a little off, so sizes and coordinates must be rounded in float32.
    row("Resize")
        .with(&[Text("coordinate_transformation_mode", "asymmetric"), Text("nearest_mode", "floor")])
        .of(&["f32[9] 1 2 3 4 5 6 7 8 9", "", "const f32[1] 0.33333334"])
        .gives(&["f32[3] 1 4 7"]),
    row("Resize")
        .with(&[Text("coordinate_transformation_mode", "asymmetric"), Text("nearest_mode", "floor")])
        .of(&["f32[10] 1 2 3 4 5 6 7 8 9 10", "", "const f32[1] 0.8"])
        .gives(&["f32[8] 1 2 3 4 6 7 8 9"]),
    row("Resize").of(&["f32[10] 1 2 3 4 5 6 7 8 9 10", "", "const f32[1] 0.7"]).gives(&["f32[7] 1 3 4 5 7 8 10"]),
    row("Resize")
        .with(&[Text("coordinate_transformation_mode", "asymmetric"), Text("nearest_mode", "floor")])
        .of(&["f32[6] 1 2 3 4 5 6", "", "", "const i64[1] 14"])
        .gives(&["f32[14] 1 1 1 2 2 3 3 4 4 4 5 5 6 6"]),
    // A blend of integers is cut to a whole number.
    row("Resize")
        .with(&[Text("mode", "linear")])
        .of(&["u8[1,1,1,3] 0 255 10", "", "const f32[4] 1 1 1 2"])
        .gives(&["u8[1,1,1,6] 0 63 191 193 71 10"]),
    row("Resize")
        .with(&[Text("mode", "linear")])
        .of(&["i32[1,1,1,2] -5 2", "", "const f32[4] 1 1 1 2"])
        .gives(&["i32[1,1,1,4] -5 -3 0 2"]),
    row("Upsample")
        .opset(9)
        .of(&["f32[1,1,2,2] 1 2 3 4", "const f32[4] 1 1 1 2.5"])
        .gives(&["f32[1,1,2,5] 1 1 1 2 2 3 3 3 4 4"]),
    row("Upsample")
        .opset(7)
        .with(&[Text("mode", "linear"), Floats("scales", &[1.0, 1.0, 1.0, 2.0])])
        .of(&["f32[1,1,1,2] 1 2"])
        .gives(&["f32[1,1,1,4] 1 1.5 2 2"]),
];
