//! JSON under zstd, for the parts of a bundle that are long lists of schedules.

use std::io::{self, Read};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::ContentError;

/// Several times what the most tasks that a bundle keeps come to.
const MAX_BYTES: u64 = 256 << 20;

pub(crate) fn pack(value: &impl Serialize) -> io::Result<Vec<u8>> {
    zstd::encode_all(&serde_json::to_vec(value)?[..], 6)
}

pub(crate) fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Result<T, ContentError> {
    let mut text = Vec::new();
    let read = zstd::Decoder::new(packed).and_then(|decoder| decoder.take(MAX_BYTES + 1).read_to_end(&mut text));
    if read? as u64 > MAX_BYTES {
        return Err(ContentError::TooLarge { mebibytes: MAX_BYTES >> 20 });
    }
    Ok(serde_json::from_slice(&text)?)
}
