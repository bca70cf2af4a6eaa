//! Where a server is, and how to be let in.

use crate::{holds_secret, redact};
use async_nats::rustls::pki_types::CertificateDer;
use async_nats::rustls::pki_types::pem::PemObject;
use async_nats::{ConnectOptions, ServerAddr};
use foresee_measure::MeasureError;
use percent_encoding::percent_decode_str;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A name with one of these is a file's, even if there is no such file.
const USUAL_ENDINGS: [&str; 8] = ["creds", "nk", "nkey", "seed", "pem", "crt", "key", "txt"];

#[derive(Clone)]
enum Login {
    Token(String),
    Password(String, String),
}

/// A NATS server. It displays as its address, and neither that nor its `Debug` form shows a secret.
#[derive(Clone)]
#[non_exhaustive]
pub struct Endpoint {
    pub(crate) address: ServerAddr,
    login: Option<Login>,
    /// A `.creds` file or a file with an NKey's seed, or what such a file holds.
    pub credentials: Option<PathBuf>,
    /// The certificates, as PEM, that are trusted in place of the system's. This asks for TLS.
    pub authority: Option<PathBuf>,
    /// This client's certificate and its key, as PEM. This asks for TLS.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// How long a run waits for a server, or for any worker, to come back.
    pub patience: Duration,
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let scheme = self.address.scheme();
        let host = self.address.host();
        let port = self.address.port();
        if host.contains(':') { write!(f, "{scheme}://[{host}]:{port}") } else { write!(f, "{scheme}://{host}:{port}") }
    }
}

impl std::fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Endpoint({self})")
    }
}

impl Endpoint {
    /// `[nats|tls://][USER:PASSWORD@|TOKEN@]HOST[:PORT]`.
    pub fn new(url: &str) -> Result<Self, MeasureError> {
        // A password may hold any character, so it is cut off before a URL parser can take part of it for the host. For
        // the same reason no message repeats a text that did not parse.
        let url = url.trim();
        let known = |(scheme, _): &(&str, &str)| scheme.bytes().all(|byte| byte.is_ascii_alphabetic());
        let (scheme, rest) = url.split_once("://").filter(known).unwrap_or(("nats", url));
        let (secret, host) = rest.rsplit_once('@').map_or((None, rest), |(secret, host)| (Some(secret), host));
        let scheme = scheme.to_ascii_lowercase();
        let host = host.trim_end_matches('/');
        // A seed in place of the host would be shown, and sent to a name server.
        let is_host = !host.contains(['/', '?', '#', ',']) && redact(host) == host;
        let sound = ["nats", "tls"].contains(&scheme.as_str()) && is_host;
        let address =
            format!("{scheme}://{host}").parse::<ServerAddr>().ok().filter(|it| sound && !it.host().is_empty());
        let address = address.ok_or_else(|| MeasureError::Queue {
            server: "address".into(),
            detail: "expected one server as nats://HOST:PORT or tls://HOST:PORT, with USER:PASSWORD@ or TOKEN@ before \
                     the host if it needs them"
                .into(),
        })?;
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = secret.map(|secret| match secret.split_once(':') {
            Some((user, password)) => Login::Password(decode(user), decode(password)),
            None => Login::Token(decode(secret)),
        });
        let patience = Duration::from_secs(120);
        Ok(Self { address, login, credentials: None, authority: None, identity: None, patience })
    }

    /// Takes what is not set yet from the variables that NATS's own tools read: `NATS_USER` and `NATS_PASSWORD`,
    /// `NATS_TOKEN`, `NATS_CREDS`, `NATS_NKEY`, `NATS_CA`, and `NATS_CERT` and `NATS_KEY`.
    #[must_use]
    pub fn with_environment(mut self) -> Self {
        let text = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let path = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        self.login = match (self.login, text("NATS_USER"), text("NATS_PASSWORD")) {
            (Some(Login::Token(user)), _, Some(password)) | (None, Some(user), Some(password)) => {
                Some(Login::Password(user, password))
            }
            (None, user, _) => text("NATS_TOKEN").or(user).map(Login::Token),
            (given, ..) => given,
        };
        self.credentials = self.credentials.or_else(|| path("NATS_CREDS")).or_else(|| path("NATS_NKEY"));
        self.authority = self.authority.or_else(|| path("NATS_CA"));
        self.identity = self.identity.or_else(|| path("NATS_CERT").zip(path("NATS_KEY")));
        self
    }

    /// An error about this server.
    pub fn error(&self, detail: impl ToString) -> MeasureError {
        MeasureError::Queue { server: self.to_string(), detail: detail.to_string() }
    }

    pub(crate) fn options(&self) -> Result<ConnectOptions, MeasureError> {
        let mut options = match self.login.clone() {
            Some(Login::Token(token)) => ConnectOptions::with_token(token),
            Some(Login::Password(user, password)) => ConnectOptions::with_user_and_password(user, password),
            None => ConnectOptions::new(),
        };
        if let Some(given) = &self.credentials {
            options = self.with_credentials(options, given)?;
        }
        if let Some(path) = &self.authority {
            self.check_pem(path, "--tls-ca or NATS_CA")?;
            options = options.add_root_certificates(path.clone()).require_tls(true);
        }
        if let Some((certificate, key)) = &self.identity {
            self.check_pem(certificate, "--tls-cert or NATS_CERT")?;
            self.check_pem(key, "--tls-key or NATS_KEY")?;
            options = options.add_client_certificate(certificate.clone(), key.clone()).require_tls(true);
        }
        Ok(options)
    }

    fn with_credentials(&self, options: ConnectOptions, given: &Path) -> Result<ConnectOptions, MeasureError> {
        let source = "--creds, NATS_CREDS or NATS_NKEY";
        let text = match given.to_str() {
            // A store of secrets hands over a file's content, not its name.
            Some(content) if holds_secret(content) && !given.exists() => content.to_owned(),
            _ => String::from_utf8_lossy(&self.read(given, source)?).into_owned(),
        };
        let text = text.replace('\r', "");
        let text = text.trim_start_matches('\u{feff}').trim();
        match text.lines().next().filter(|line| line.starts_with("SU")) {
            Some(seed) => Ok(options.nkey(seed.trim().into())),
            None => options.credentials(&format!("{text}\n")).map_err(|_| {
                self.error(format!("{} is neither a .creds file nor an NKey's seed", shown(given, source)))
            }),
        }
    }

    /// The client would quote a line that it cannot parse, which is all of a key whose line breaks were lost.
    fn check_pem(&self, path: &Path, source: &str) -> Result<(), MeasureError> {
        // This parses sections of every kind, though it gives only the certificates.
        if CertificateDer::pem_slice_iter(&self.read(path, source)?).any(|section| section.is_err()) {
            return Err(self.error(format!("cannot set up TLS: {} is not in PEM's format", shown(path, source))));
        }
        Ok(())
    }

    fn read(&self, path: &Path, source: &str) -> Result<Vec<u8>, MeasureError> {
        std::fs::read(path).map_err(|error| self.error(format!("cannot read {}: {error}", shown(path, source))))
    }
}

/// How a message names the file that `source` gave. What is not plainly a file's name may be the secret itself.
fn shown(path: &Path, source: &str) -> String {
    let name = path.to_string_lossy();
    let has_usual_ending = path.extension().is_some_and(|ending| USUAL_ENDINGS.iter().any(|usual| ending == *usual));
    let is_in_a_folder = path.parent().is_some_and(|folder| folder.file_name().is_some() && folder.is_dir());
    if path.exists() || ((has_usual_ending || is_in_a_folder) && redact(&name) == name) {
        name.into_owned()
    } else {
        format!("what {source} gives")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_form_of_an_address_shows_its_secret() {
        for secret in ["u:hush", "hush", "u:12/hush", "u:hu@sh#hush?", "u:hush://hush", "hush:", "u:hush,hush"] {
            for (before, after) in [("nats://", "@box:7"), ("TLS://", "@box:7/"), ("", "@box:7")] {
                let endpoint = Endpoint::new(&format!("{before}{secret}{after}")).unwrap();
                assert!(endpoint.to_string().ends_with("://box:7"), "{endpoint}");
                assert!(!format!("{endpoint:?} {}", endpoint.error("")).contains("hush"));
            }
        }
        for bad in ["nats://u:hush", "http://u:hush@box", "nats://u:hush@", "nats://u:hush@box:99999", "a,hush", ""] {
            let refusal = Endpoint::new(bad).unwrap_err().to_string();
            assert!(refusal.contains("nats://HOST:PORT") && !refusal.contains("hush"), "{refusal}");
        }
    }

    #[test]
    fn a_password_may_be_written_plainly_or_escaped() {
        for url in ["me:a@b/c@[::1]", "nats://me:a%40b%2Fc@[::1]:4222"] {
            let endpoint = Endpoint::new(url).unwrap();
            assert!(matches!(&endpoint.login, Some(Login::Password(user, word)) if user == "me" && word == "a@b/c"));
            assert_eq!(endpoint.to_string(), "nats://[::1]:4222");
        }
    }
}
