//! Telling Foresee's own files from a user's files of the same names.

use crate::error::{At, Error};
use foresee_dataset::is_taken;
use serde_json::Value;
use std::path::Path;

/// The refusal to replace a user's file.
pub(crate) fn foreign(path: &Path) -> Error {
    Error::Foreign { path: path.into() }
}

/// Fails if something is at `path` other than a JSON file of Foresee's, whole or cut short. Such a file starts with an
/// object that has a version and then `fields`, the first of them at once.
pub(crate) fn check_json(path: &Path, fields: &[&str]) -> Result<(), Error> {
    if !is_taken(path) || (path.is_file() && starts_with_fields(&std::fs::read(path).at(path)?, fields)) {
        return Ok(());
    }
    Err(foreign(path))
}

fn starts_with_fields(content: &[u8], fields: &[&str]) -> bool {
    if let Some(Ok(first)) = serde_json::Deserializer::from_slice(content).into_iter::<Value>().next() {
        return first["version"].is_u64() && fields.iter().all(|field| first.get(field).is_some());
    }
    // Damaged text is judged by how it opens, as far as it goes, whatever its layout and its version's number.
    let opening = format!("{{\"version\":,\"{}\":", fields[0]);
    let letters = content.iter().filter(|byte| !byte.is_ascii_whitespace() && !byte.is_ascii_digit());
    (content.is_empty() || content.starts_with(b"{")) && letters.zip(opening.as_bytes()).all(|(a, b)| a == b)
}

#[cfg(test)]
mod tests {
    use super::starts_with_fields;

    #[test]
    fn our_files_are_known_when_cut_short_and_others_are_not_taken_for_them() {
        let ours = "{\n  \"version\": 1,\n  \"network\": \"a\",\n  \"fingerprint\": \"b\"\n}\n";
        let is_ours = |text: &str| starts_with_fields(text.as_bytes(), &["network", "fingerprint"]);
        for length in 0..=ours.len() {
            assert!(is_ours(&ours[..length]), "{length}");
        }
        for text in ["mine", "42 ", "{}", "{\"version\": 1, \"network\": \"a\"}", "{\"version\": 1, \"rate\": 0."] {
            assert!(!is_ours(text), "{text}");
        }
    }
}
