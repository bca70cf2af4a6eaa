//! Recognizing passwords, tokens, seeds and keys in text that is about to be shown.

use regex::Regex;
use std::sync::LazyLock;

/// Forms that are a secret wherever they stand. `keep` and `end` are the parts that may be shown.
const CERTAIN: [&str; 5] = [
    // A `.creds` file or a PEM key.
    r"(?s)-{3,} ?BEGIN .*",
    // An NKey's seed.
    r"S[UAONCX][A-Z2-7]{56,}",
    // A JWT, which starts with `{"` in Base64. Repeating Unicode's `\w` would take long to compile at every start.
    r"\beyJ[[:word:]-]{12,}[\w.=-]*",
    // A URL's login. As a path, a URL may have lost a slash.
    r"(?<keep>://|(?i:nats|tls)://?)\S*(?<end>@)",
    // A URL's password with a space in it.
    r"(?<keep>://)[^\s/:\[]*:[^\d\s].*(?<end>@)\b",
];
/// Forms that other names can resemble, so they are hidden and never refused.
const LIKELY: [&str; 2] = [
    // `USER:PASSWORD@HOST` without a scheme.
    r#"(?<keep>^|[\s'"`])[^\s/'"`:]*:[^\s/]\S*(?<end>@[\w\[])"#,
    // A seed that is cut short.
    r"S[UAONCX][A-Z2-7]{24,}",
];

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are constants, and tested")
}

static CERTAIN_FORMS: LazyLock<[Regex; 5]> = LazyLock::new(|| CERTAIN.map(compile));
static LIKELY_FORMS: LazyLock<[Regex; 2]> = LazyLock::new(|| LIKELY.map(compile));

/// Whether `text` has a URL with a login, a seed, a JWT or a key in it.
pub fn holds_secret(text: &str) -> bool {
    CERTAIN_FORMS.iter().any(|form| form.is_match(text))
}

/// `text` with `***` in place of all that looks like a login, a seed, a JWT or a key.
pub fn redact(text: &str) -> String {
    let forms = CERTAIN_FORMS.iter().chain(LIKELY_FORMS.iter());
    forms.fold(text.into(), |text, form| form.replace_all(&text, "${keep}***${end}").into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_goes_and_its_surroundings_stay() {
        let cases = [
            ("cannot read nats://me:hu@sh/1@box:7: no such file", "cannot read nats://***@box:7: no such file"),
            ("'tls:/hush@box' is no folder", "'tls:/***@box' is no folder"),
            ("nats://me:hush hush@box is absent", "nats://***@box is absent"),
            ("unknown \"me:hu/sh@[::1]\"", "unknown \"***@[::1]\""),
            ("seed SUAHUSHHUSHHUSHHUSHHUSHHUSHHUSH234567.", "seed ***."),
            ("eyJ0eXAiOiJKV1QifQ.aHVzaA.a-_b: absent", "***: absent"),
            ("read -----BEGIN PRIVATE KEY-----\nhush\n", "read ***"),
        ];
        for (text, shown) in cases {
            assert_eq!(redact(text), shown);
        }
    }

    #[test]
    fn other_names_are_left_alone() {
        for text in ["queue nats://box:4222: cannot read /home/me@corp/a.nk", "model@2.onnx: x@GRAD", "Xeon @ 2 GHz"] {
            assert!(!holds_secret(text));
            assert_eq!(redact(text), text);
        }
        assert!(!holds_secret("SCALEDDOTPRODUCTATTENTIONMASK=mask.npy"));
    }
}
