//! Keeps a login that was typed in the wrong place out of messages and files.

use crate::arguments::Arguments;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use foresee_queue::{Endpoint, holds_secret, redact};
use std::path::Path;

/// The flags that may be given a secret, and never show it.
const LOGIN_FLAGS: [&str; 5] = ["--queue", "--creds", "--tls-ca", "--tls-cert", "--tls-key"];
/// After an `@`, these endings mean a file such as `model@2.onnx`, and not a host.
const FILE_ENDINGS: [&str; 8] = [".onnx", ".npy", ".parquet", ".json", ".html", ".pem", ".creds", ".nk"];

/// One argument of the command line.
struct Word {
    /// The start of `--flag=value`, up to the value, or nothing.
    flag: String,
    value: String,
}

fn words() -> Vec<Word> {
    let is_flag = |name: &str| name.starts_with("--") && name.bytes().all(|it| it.is_ascii_lowercase() || it == b'-');
    let split = |word: &str| match word.split_once('=') {
        Some((flag, value)) if is_flag(flag) => Word { flag: format!("{flag}="), value: value.into() },
        _ => Word { flag: String::new(), value: word.into() },
    };
    std::env::args_os().skip(1).map(|word| split(&word.to_string_lossy())).collect()
}

/// A flag may stick to the scheme, as in `--queuenats://`.
fn is_of_a_queue(scheme: &str) -> bool {
    let scheme = scheme.to_ascii_lowercase();
    scheme.ends_with("nats") || scheme.ends_with("tls")
}

/// What may be shown of an argument. Where it ends is known, so this finds more than `redact` can in a message.
fn masked(value: &str) -> String {
    let is_login = |variable: &str| std::env::var(variable).is_ok_and(|secret| !secret.is_empty() && secret == value);
    if is_login("NATS_PASSWORD") || is_login("NATS_TOKEN") {
        return "***".into();
    }
    let is_scheme = |name: &str| name.bytes().all(|it| it.is_ascii_alphabetic() || it == b'-');
    let scheme = value.split_once("://").map(|parts| parts.0).filter(|name| is_scheme(name));
    let host = value.rsplit_once('@').map(|parts| parts.1);
    let is_file =
        |name: &str| name.trim_end_matches('/').contains('/') || FILE_ENDINGS.iter().any(|it| name.ends_with(it));
    redact(&match (scheme, host) {
        (Some(scheme), Some(host)) => format!("{scheme}://***@{host}"),
        // A shell may have cut the host off, or a token may be in a query.
        (Some(scheme), None) if is_of_a_queue(scheme) && Endpoint::new(value).is_err() => format!("{scheme}://***"),
        (None, Some(host)) if !is_file(host) && !host.contains(' ') => format!("***@{host}"),
        _ => value.into(),
    })
}

/// Parses the command line, or exits with a usage error that shows no secret.
pub fn parse_arguments() -> Arguments {
    let words = words();
    let arguments = Arguments::try_parse().unwrap_or_else(|error| {
        if !error.use_stderr() {
            error.exit();
        }
        // clap quotes arguments, and parts of them, in several ways. So it makes the same error again from masked ones.
        let program = std::iter::once("foresee".to_owned());
        let shown = words.iter().map(|word| format!("{}{}", word.flag, masked(&word.value)));
        let again = Arguments::try_parse_from(program.chain(shown)).err().filter(clap::Error::use_stderr);
        again.unwrap_or_else(|| clap::Error::new(error.kind())).exit()
    });
    // It would become the name of a folder, a library or a worker.
    if let Some(word) = misplaced(&words) {
        let message = format!("'{}{}' holds a login, which only --queue takes", word.flag, masked(&word.value));
        Arguments::command().error(ErrorKind::InvalidValue, message).exit();
    }
    arguments
}

fn misplaced(words: &[Word]) -> Option<&Word> {
    let mut previous = "";
    words.iter().find(|&word| {
        let flag = word.flag.strip_suffix('=').unwrap_or(previous);
        previous = &word.value;
        !LOGIN_FLAGS.contains(&flag) && holds_secret(&word.value) && !Path::new(&word.value).exists()
    })
}

/// `message` without any argument that may be a login, such as `TOKEN@HOST` in place of a network.
pub fn without_secrets(message: &str) -> String {
    let suspects = words().into_iter().map(|word| word.value).filter(|value| !Path::new(value).exists());
    redact(&suspects.fold(message.to_owned(), |message, value| message.replace(&value, &masked(&value))))
}
