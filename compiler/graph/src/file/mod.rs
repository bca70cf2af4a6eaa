//! Between an ONNX file and a [`Model`](crate::model::Model).

mod read;
mod sizes;
mod storage;
mod write;

pub(crate) use self::read::{completed_dims, read};
