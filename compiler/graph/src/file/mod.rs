//! Between an ONNX file and a [`Model`](crate::model::Model).

mod read;
mod storage;
mod write;

pub(crate) use self::read::{dimensions, read};
