//! Every way of being let into a queue, with the right secret and a wrong one.

use crate::fleet::with_server;
use crate::nats::{Running, Server, free_port};
use crate::onnx::assert_mentions;
use crate::support::{Place, eventually, refusal_of, stdout_of};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use nkeys::KeyPair;
use serde_json::{Value, json};

/// With no worker connected, that is what a client that was let in hears.
fn assert_admitted(place: &Place, flags: &str) {
    assert_mentions(place.refusal(&format!("doctor --queue {flags}")), &["no worker is connected"]);
}

fn assert_refused(place: &Place, flags: &str, cause: &str) {
    for command in ["doctor", "worker", "dataset build one.onnx -o none"] {
        let refusal = place.refusal(&format!("{command} --queue {flags}"));
        assert_mentions(&refusal, &[cause]);
        assert!(!refusal.contains("hush") && !refusal.contains("SU"), "{refusal}");
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_wrong_password_is_refused_and_the_right_one_is_written_nowhere() {
    let (mut place, server) = with_server("authorization { user: me, password: \"hush/@1\" }");
    let url = |login: &str| format!("nats://{login}127.0.0.1:{}", server.port);
    for login in ["", "me:hush@", "hush@"] {
        assert_refused(&place, &url(login), "refused the credential");
    }
    let log = |name: &str| std::fs::File::create(place.path(name)).unwrap();
    let mut worker = place.command(&format!("worker --threads 1 --queue {}", url("me:hush/@1@")));
    let _worker = Running(worker.stderr(log("worker.log")).spawn().unwrap());
    eventually("the worker is ready", || !place.read("worker.log").is_empty());
    let mut tune = place.command(&format!("tune one.onnx --trials 3 --queue {} -o out", url("me:hush%2F%401@")));
    assert!(tune.stdout(log("tune.json")).stderr(log("tune.log")).status().unwrap().success());
    let search = place.program("grep", "-r hush out store worker.log tune.json tune.log").status().unwrap();
    assert_eq!(search.code(), Some(1));

    place.1.extend([("NATS_USER", "me".into()), ("NATS_PASSWORD", "hush/@1".into())]);
    assert_eq!(place.json(&format!("doctor --queue {}", url("")))["workers"].as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs nats-server"]
fn a_token_and_an_nkey_are_checked() {
    let (place, server) = with_server("authorization { token: hush }");
    assert_admitted(&place, &format!("hush@127.0.0.1:{}", server.port));
    assert_refused(&place, &format!("hush2@127.0.0.1:{}", server.port), "refused the credential");

    let user = KeyPair::new_user();
    let (mut place, server) = with_server(&format!("authorization {{ users: [{{ nkey: {} }}] }}", user.public_key()));
    place.write("right.nk", format!("\u{feff}{}\r\n", user.seed().unwrap()));
    place.write("wrong.nk", KeyPair::new_user().seed().unwrap());
    place.write("damaged.nk", "hush");
    let with = |file: &str| format!("{} --creds {file}", server.url());
    assert_admitted(&place, &with("right.nk"));
    assert_refused(&place, &with("wrong.nk"), "refused the credential");
    assert_refused(&place, &with("damaged.nk"), "damaged.nk is neither");
    assert_refused(&place, &with("absent.nk"), "cannot read absent.nk");

    place.1.push(("NATS_NKEY", user.seed().unwrap().into()));
    assert_admitted(&place, &server.url());
}

#[test]
fn a_secret_in_place_of_a_file_is_not_shown() {
    let place = Place::new();
    let doctor = format!("doctor --queue 127.0.0.1:{}", free_port());
    let seed = KeyPair::new_user().seed().unwrap();
    let jwt = token(&KeyPair::new_account(), &KeyPair::new_user(), json!({}));
    let creds = format!("-----BEGIN NATS USER JWT-----\n{jwt}\n------END NATS USER JWT------\n");
    let key = "-----BEGIN PRIVATE KEY-----\nhush\n-----END PRIVATE KEY-----";
    for secret in [&seed, &seed[..20], &format!("./{seed}.nk"), &jwt, &creds, key, "hush", "/hush+1=="] {
        let mut commands = Vec::new();
        for variable in ["NATS_NKEY", "NATS_CREDS", "NATS_CA", "NATS_KEY"] {
            let mut command = place.command(&doctor);
            command.env("NATS_CERT", "mlp.onnx").env(variable, secret);
            commands.push(command);
        }
        for flag in ["--creds", "--tls-ca"] {
            let mut command = place.command(&doctor);
            command.arg(format!("{flag}={secret}"));
            commands.push(command);
        }
        for mut command in commands {
            let refusal = refusal_of(command.output().unwrap());
            assert!(["hush", &seed[4..20], &jwt[60..80]].iter().all(|part| !refusal.contains(part)), "{refusal}");
        }
    }
}

#[test]
fn a_damaged_key_is_named_and_not_quoted() {
    let place = Place::new();
    place.write("one-line.key", "-----BEGIN PRIVATE KEY----- hush\n");
    place.write("empty.pem", "");
    for flags in ["--tls-ca one-line.key", "--tls-cert empty.pem --tls-key one-line.key"] {
        let refusal = place.refusal(&format!("doctor --queue 127.0.0.1:{} {flags}", free_port()));
        assert!(refusal.ends_with("one-line.key is not in PEM's format\n"), "{refusal}");
    }
}

#[test]
fn a_login_in_the_wrong_place_is_neither_shown_nor_stored() {
    let place = Place::new();
    let seed = KeyPair::new_user().seed().unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let assert_hidden = |usage: &str, login: &str| {
        let mut command = place.command("");
        let output = command.args(usage.split(' ').map(|word| word.replace("LOGIN", login))).output().unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(!output.status.success() && said.starts_with("error:"), "{usage}: {said}");
        assert!(!said.contains("hush") && !said.contains(&seed[4..20]), "{usage}: {said}");
    };
    let logins = ["nats://me:hush@", "tls://hush@", "nats://me:1 hush/'@hush@", "me:hush@", "hush@"];
    let mut logins = logins.map(|login| format!("{login}{address}")).to_vec();
    logins.extend([
        "nats://me:hush".into(),
        "TLS://me:hush".into(),
        format!("nats://{address}?token=hush"),
        seed.clone(),
    ]);
    for login in &logins {
        for usage in [
            "LOGIN",
            "worker LOGIN",
            "worker --queueLOGIN",
            "doctor --url=LOGIN",
            "doctor --threads=LOGIN",
            "doctor --queue LOGIN",
            "tune mlp.onnx --time LOGIN -o out",
            "tune mlp.onnx LOGIN -o out",
            "dataset info LOGIN",
        ] {
            assert_hidden(usage, login);
        }
    }
    assert_hidden("tune mlp.onnx --trials 0 -o LOGIN", &logins[0]);
    assert!(!place.path("nats:").exists());
    assert_mentions(place.refusal("tasks absent@2.onnx"), &["absent@2.onnx"]);
}

fn token(issuer: &KeyPair, subject: &KeyPair, nats: Value) -> String {
    let claims = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": nats});
    let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
#[ignore = "needs nats-server"]
fn a_creds_file_must_come_from_the_servers_account() {
    let operator = KeyPair::new_operator();
    let system = KeyPair::new_account();
    let account = KeyPair::new_account();
    let limits = |disk: i64| json!({"subs": -1, "data": -1, "payload": -1, "conn": -1, "disk_storage": disk});
    let preload = |key: &KeyPair, disk| {
        let claims = json!({"type": "account", "version": 2, "limits": limits(disk)});
        format!("{}: \"{}\"", key.public_key(), token(&operator, key, claims))
    };
    let (place, server) = with_server(&format!(
        "operator: \"{}\"\nsystem_account: {}\nresolver: MEMORY\nresolver_preload {{ {}, {} }}",
        token(&operator, &operator, json!({"type": "operator", "version": 2})),
        system.public_key(),
        preload(&system, 0),
        preload(&account, -1),
    ));
    for (file, issuer) in [("right.creds", &account), ("wrong.creds", &KeyPair::new_account())] {
        let user = KeyPair::new_user();
        let jwt = token(issuer, &user, json!({"type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1}));
        let block =
            |name: &str, text: &str| format!("-----BEGIN {name}-----\r\n{text}\r\n------END {name}------\r\n\r\n");
        place.write(file, block("NATS USER JWT", &jwt) + &block("USER NKEY SEED", &user.seed().unwrap()));
    }
    assert_admitted(&place, &format!("{} --creds right.creds", server.url()));
    assert_refused(&place, &format!("{} --creds wrong.creds", server.url()), "refused the credential");

    let content = String::from_utf8(place.read("right.creds")).unwrap();
    let doctor = place.command(&format!("doctor --queue {}", server.url())).env("NATS_CREDS", content).output();
    assert_mentions(refusal_of(doctor.unwrap()), &["no worker is connected"]);
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn tls_checks_both_ends() {
    let (place, plain) = with_server("");
    for (name, signer) in [("ca", ""), ("other", ""), ("server", "ca"), ("client", "ca"), ("stranger", "other")] {
        let signed = format!(
            "-CA {signer}.pem -CAkey {signer}.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        );
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem {}",
            if signer.is_empty() { "" } else { &signed }
        );
        stdout_of(place.program("openssl", &request).output().unwrap());
    }
    assert_refused(&place, &format!("tls://127.0.0.1:{}", plain.port), "TLS");
    drop(plain);

    let settings = "tls { cert_file: server.pem, key_file: server.key, ca_file: ca.pem, verify: true }";
    let server = Server::new(&place.path(""), settings);
    let with =
        |ca: &str, me: &str| format!("{} --tls-ca {ca}.pem --tls-cert {me}.pem --tls-key {me}.key", server.url());
    assert_admitted(&place, &with("ca", "client"));
    assert_refused(&place, &with("other", "client"), "TLS");
    assert_refused(&place, &with("ca", "stranger"), "TLS");
    assert_refused(&place, &format!("{} --tls-ca ca.pem", server.url()), "TLS");
}
