//! The bundle that is compiled into Foresee.

use crate::Error;
use foresee_models::Bundle;
use include_dir::{Dir, include_dir};
use std::io::ErrorKind;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../pretrained/bundle");
/// Cargo does not watch an included folder. It watches this file, which changes whenever another does.
const _: &[u8] = include_bytes!("../../../pretrained/bundle/manifest.json");

/// The shipped bundle, which [`tune`](crate::tune) starts from by default.
pub fn pretrained() -> Result<Bundle, Error> {
    let read = |name: &str| FILES.get_file(name).map(|file| file.contents().to_vec()).ok_or(ErrorKind::NotFound.into());
    Ok(Bundle::from_files("pretrained".as_ref(), &read)?)
}
