//! AWS profiles that log in, against a server that stands in for STS, SSO and the bucket.
//!
//! Each test runs again in a process with a home of its own, where the metadata service is switched off and the
//! endpoint of every service is that server.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use rayon::prelude::*;
use zarr_array::store::{PutMode, Store, StoreErrorKind, StoreExt};
use zgrid_testkit::{Mishap, Request, Response, Server};

use super::{assert_passes, child, child_input, open};

const PAST: &str = "2001-01-01T00:00:00Z";
const FUTURE: &str = "2200-01-01T00:00:00Z";

const PROFILES: &str = "
[profile keys]
aws_access_key_id = fixed-id
aws_secret_access_key = fixed-hunter2

[profile role]
role_arn = arn:aws:iam::1:role/reader
source_profile = keys
external_id = ours
region = eu-west-2

[profile second-role]
role_arn = arn:aws:iam::2:role/writer
source_profile = role

[sso-session work]
sso_start_url = https://work.invalid/start
sso_region = eu-west-1

[profile sso]
sso_session = work
sso_account_id = 1
sso_role_name = Reader

[profile old-sso]
sso_start_url = work
sso_region = eu-west-1
sso_account_id = 1
sso_role_name = Reader

[profile role-after-sso]
role_arn = arn:aws:iam::1:role/reader
source_profile = sso

[profile process]
credential_process = cat ~/given.json

[profile role-after-process]
role_arn = arn:aws:iam::1:role/reader
source_profile = process

[profile role-of-machine]
role_arn = arn:aws:iam::1:role/reader
credential_source = Ec2InstanceMetadata

[profile failing-process]
credential_process = echo hunter2; echo the vault is locked >&2; exit 3

[profile loop]
role_arn = arn:aws:iam::1:role/reader
source_profile = loop-back

[profile loop-back]
role_arn = arn:aws:iam::1:role/reader
source_profile = loop
";

struct Amazon {
    server: Server,
    home: PathBuf,
    /// So many of the next credentials that STS and SSO give have expired already.
    stale: Arc<AtomicU32>,
}

impl Amazon {
    /// `None` in the test's first process, once the second has passed.
    fn in_child(variables: &[(&str, &str)]) -> Option<Self> {
        let Some(home) = child_input() else {
            let home = tempfile::tempdir().unwrap();
            let text = home.path().to_str().unwrap();
            let own = [("ZGRID_TEST_CHILD", text), ("HOME", text), ("AWS_EC2_METADATA_DISABLED", "true")];
            assert_passes(child(text).env_clear().envs(own).envs(variables.iter().copied()));
            return None;
        };
        let (stale, issued) = (Arc::new(AtomicU32::new(0)), AtomicU32::new(0));
        let stale_left = stale.clone();
        let server = Server::new(move |request| {
            answer(request, || {
                let is_stale =
                    stale_left.try_update(Ordering::SeqCst, Ordering::SeqCst, |n| n.checked_sub(1));
                (issued.fetch_add(1, Ordering::SeqCst), is_stale.is_ok())
            })
        });
        for name in ["AWS_ENDPOINT_URL", "AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"] {
            // SAFETY: this process runs one test, and its only other threads wait.
            unsafe { std::env::set_var(name, server.url()) };
        }
        let amazon = Self { server, home: home.into(), stale };
        fs::create_dir_all(amazon.home.join(".aws/sso/cache")).unwrap();
        amazon.write(".aws/config", PROFILES);
        amazon.log_in("first", FUTURE);
        amazon.let_process_give("process-id", FUTURE);
        Some(amazon)
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.home.join(file), text).unwrap();
    }

    /// Leaves what `aws sso login` does, in the file named by the SHA-1 of "work".
    fn log_in(&self, token: &str, expiry: &str) {
        let text = format!(
            r#"{{"accessToken": "{token}-hunter2", "expiresAt": "{expiry}", "refreshToken": "{token}-refresh",
            "clientId": "client", "clientSecret": "hunter2", "registrationExpiresAt": "{FUTURE}"}}"#
        );
        self.write(".aws/sso/cache/e274eeff768c6396088ec6eb091f4bf4d47ab1e0.json", &text);
    }

    fn let_process_give(&self, id: &str, expiry: &str) {
        let text = format!(
            r#"{{"Version": 1, "AccessKeyId": "{id}", "SecretAccessKey": "hunter2",
            "SessionToken": "hunter2-of-{id}", "Expiration": "{expiry}"}}"#
        );
        self.write("given.json", &text);
    }

    fn bucket(&self, profile: &str) -> Arc<dyn Store> {
        open("s3://bucket", &[("profile", profile), ("forbidden_is_absent", "true"), ("retries", "1")])
            .unwrap()
    }

    /// Reads an object, and tells of each request since the last time: to whom, and in whose name.
    #[track_caller]
    fn read(&self, store: &dyn Store) -> Vec<String> {
        assert_eq!(store.get("k", 9).unwrap().unwrap(), b"bytes");
        self.server.take_requests().iter().map(describe).collect()
    }

    /// Checks that every kind of call fails, and that none reaches the bucket.
    #[track_caller]
    fn assert_refused(&self, store: &dyn Store, words: &[&str]) {
        let put = store.put("k", b"", PutMode::Create).unwrap_err();
        let reads =
            [store.get("k", 9).unwrap_err(), store.stat("k").unwrap_err(), store.keys("").unwrap_err()];
        for error in reads.into_iter().chain([put]) {
            assert!(words.iter().all(|word| error.message().contains(word)), "{error}");
            assert!(!format!("{error} {error:?} {store:?}").contains("hunter2"), "{error:?}");
            // Callers do without a place that is denied to them, such as a group above their own.
            assert_eq!(error.kind(), StoreErrorKind::Io);
        }
        assert!(!self.server.take_requests().iter().any(|sent| sent.target.starts_with("/bucket")));
    }
}

/// `issue` gives the number of the next credentials, and whether they have expired.
fn answer(request: &Request, issue: impl Fn() -> (u32, bool)) -> Response {
    let body = String::from_utf8_lossy(&request.body);
    match request.target.split('?').next().unwrap() {
        "/" if body.contains("role%2Freader") || body.contains("role%2Fwriter") => {
            let (n, is_stale) = issue();
            let expiry = if is_stale { PAST } else { FUTURE };
            let reply = format!(
                "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>id{n}</AccessKeyId>\
                 <SecretAccessKey>hunter2</SecretAccessKey><SessionToken>hunter2-of-id{n}</SessionToken>\
                 <Expiration>{expiry}</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"
            );
            Response::new(200, reply)
        }
        "/federation/credentials" => {
            let (n, is_stale) = issue();
            let expiry: u64 = if is_stale { 1_000_000_000_000 } else { 7_000_000_000_000 };
            let reply = format!(
                r#"{{"roleCredentials": {{"accessKeyId": "id{n}", "secretAccessKey": "hunter2",
                "sessionToken": "hunter2-of-id{n}", "expiration": {expiry}}}}}"#
            );
            Response::new(200, reply)
        }
        "/token" if body.contains("lapsed-refresh") => {
            Response::new(200, r#"{"accessToken": "renewed-hunter2", "expiresIn": 3600}"#)
        }
        "/bucket/k" => Response::object(request, b"bytes"),
        "/bucket/echo" => {
            let token = request.header("x-amz-security-token").unwrap();
            Response::new(400, format!("<Error><Code>InvalidToken</Code><Message>{token}?</Message></Error>"))
        }
        _ => Response::new(400, ""),
    }
}

fn describe(request: &Request) -> String {
    if let Some(token) = request.header("x-amz-sso_bearer_token") {
        assert!(request.target.contains("role_name=Reader") && request.target.contains("account_id=1"));
        return format!("sso {}", token.trim_end_matches("-hunter2"));
    }
    let Some(signature) = request.header("authorization") else { return request.target.clone() };
    let [_, id, _, region, service, ..] = Vec::from_iter(signature.split(['=', '/']))[..] else {
        panic!("{signature}")
    };
    let token = (id != "fixed-id").then(|| format!("hunter2-of-{id}"));
    assert_eq!(request.header("x-amz-security-token"), token.as_deref());
    format!("{service} {id} {region}")
}

#[test]
fn each_kind_of_profile_logs_in_once() {
    let Some(amazon) = Amazon::in_child(&[]) else { return };
    for (profile, requests) in [
        ("role", &["sts fixed-id eu-west-2", "s3 id0 eu-west-2"][..]),
        ("second-role", &["sts fixed-id us-east-1", "sts id1 us-east-1", "s3 id2 us-east-1"]),
        ("sso", &["sso first", "s3 id3 us-east-1"]),
        ("old-sso", &["sso first", "s3 id4 us-east-1"]),
        ("role-after-sso", &["sso first", "sts id5 us-east-1", "s3 id6 us-east-1"]),
        ("process", &["s3 process-id us-east-1"]),
        ("role-after-process", &["sts process-id us-east-1", "s3 id7 us-east-1"]),
    ] {
        let store = amazon.bucket(profile);
        assert_eq!(amazon.read(&*store), requests);
        assert_eq!(amazon.read(&*amazon.bucket(profile)), requests[requests.len() - 1..]);
        let echoed = store.get("echo", 9).unwrap_err();
        assert!(echoed.message().contains("InvalidToken: ***?"), "{echoed}");
        amazon.server.take_requests();
    }
    let store = amazon.bucket("role");
    (0..32).into_par_iter().for_each(|_| assert!(store.get("k", 9).unwrap().is_some()));
    assert_eq!(amazon.server.take_requests().len(), 33);
}

#[test]
fn credentials_are_renewed_while_a_store_is_open() {
    let Some(amazon) = Amazon::in_child(&[]) else { return };
    let role = amazon.bucket("role");
    amazon.stale.store(1, Ordering::SeqCst);
    assert_eq!(amazon.read(&*role), ["sts fixed-id eu-west-2", "s3 id0 eu-west-2"]);
    amazon.server.misbehave_next(1, Mishap::Status(503));
    assert_eq!(amazon.read(&*role), ["sts fixed-id eu-west-2", "sts fixed-id eu-west-2", "s3 id1 eu-west-2"]);
    assert_eq!(amazon.read(&*role), ["s3 id1 eu-west-2"]);

    // SSO's own token lapses too. It is renewed, or replaced when its user logs in again.
    let sso = amazon.bucket("sso");
    amazon.stale.store(2, Ordering::SeqCst);
    assert_eq!(amazon.read(&*sso), ["sso first", "s3 id2 us-east-1"]);
    amazon.log_in("lapsed", PAST);
    assert_eq!(amazon.read(&*sso), ["/token", "sso renewed", "s3 id3 us-east-1"]);
    amazon.log_in("revoked", PAST);
    amazon.assert_refused(&*sso, &["expired", "aws sso login --profile sso"]);
    amazon.log_in("second", FUTURE);
    assert_eq!(amazon.read(&*sso), ["sso second", "s3 id4 us-east-1"]);

    let process = amazon.bucket("process");
    for (given, expiry, used) in [("a", PAST, "a"), ("b", FUTURE, "b"), ("c", FUTURE, "b")] {
        amazon.let_process_give(given, expiry);
        assert_eq!(amazon.read(&*process), [format!("s3 {used} us-east-1")]);
    }
}

#[test]
fn a_login_that_fails_is_never_absence_and_shows_no_secret() {
    let Some(amazon) = Amazon::in_child(&[]) else { return };
    for (profile, words) in [
        ("failing-process", &["\"failing-process\" gave no credentials", "the vault is locked"][..]),
        ("loop", &["infinite loop"]),
        ("role-of-machine", &["AWS_EC2_METADATA_DISABLED"]),
    ] {
        amazon.assert_refused(&*amazon.bucket(profile), words);
    }
    for given in ["hunter2", r#"{"Version": 1, "SecretAccessKey": "hunter2"}"#, r#"["hunter2"]"#, ""] {
        amazon.write("given.json", given);
        amazon.assert_refused(&*amazon.bucket("process"), &["could not parse"]);
    }
    amazon.let_process_give("two\\nlines", FUTURE);
    amazon.assert_refused(&*amazon.bucket("process"), &["not one word"]);

    for status in [401, 403, 404, 500] {
        amazon.server.misbehave(move |_| Some(Mishap::Status(status)));
        for profile in ["role", "sso"] {
            amazon.assert_refused(&*amazon.bucket(profile), &[&format!("answered {status}")]);
        }
    }
    let refusal = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>Not you.\n\
        x-amz-security-token:hunter2</Message></Error></ErrorResponse>";
    let sts = Server::new(move |_| Response::new(403, refusal));
    // SAFETY: this process runs one test, and its only other threads wait.
    unsafe { std::env::set_var("AWS_ENDPOINT_URL_STS", sts.url()) };
    amazon.assert_refused(&*amazon.bucket("role"), &["AccessDenied", "Not you", "--profile role"]);
}

#[test]
fn keys_and_unsigned_access_need_no_login() {
    let Some(amazon) = Amazon::in_child(&[("AWS_PROFILE", "role"), ("AWS_DEFAULT_PROFILE", "sso")]) else {
        return;
    };
    let read = |options| amazon.read(&*open("s3://bucket", options).unwrap());
    assert_eq!(read(&[("anon", "true")]), ["/bucket/k"]);
    assert_eq!(read(&[("key", "fixed-id"), ("secret", "given")]), ["s3 fixed-id eu-west-2"]);
    assert_eq!(read(&[]), ["sts fixed-id eu-west-2", "s3 id0 eu-west-2"]);
}

#[test]
fn the_older_variable_names_a_profile_too() {
    let Some(amazon) = Amazon::in_child(&[("AWS_DEFAULT_PROFILE", "sso")]) else { return };
    assert_eq!(amazon.read(&*open("s3://bucket", &[]).unwrap()), ["sso first", "s3 id0 us-east-1"]);
}

#[test]
fn a_metadata_service_that_is_switched_off_is_asked_only_if_an_option_names_it() {
    let Some(amazon) = Amazon::in_child(&[]) else { return };
    let error = open("s3://bucket", &[]).unwrap().get("k", 9).unwrap_err();
    assert!(error.message().contains("found no credentials"), "{error}");
    assert!(amazon.server.take_requests().is_empty());

    let named = open("s3://bucket", &[("metadata_endpoint", &amazon.server.url())]).unwrap();
    assert!(named.get("k", 9).is_err());
    assert_eq!(amazon.server.take_requests()[0].target, "/latest/api/token");
}

#[test]
fn a_profile_names_the_endpoints_of_its_services() {
    let Some(amazon) = Amazon::in_child(&[]) else { return };
    let (url, sts) = (amazon.server.url(), Server::new(|request| answer(request, || (9, false))));
    let more = format!(
        "[profile ours]\nservices = near\nendpoint_url = {url}/others\nrole_arn = arn:aws:iam::1:role/reader\n\
         source_profile = keys\n[services near]\ns3 =\n  endpoint_url = {url}\nsts =\n  endpoint_url = {}\n\
         [profile misspelt]\nservices = naer\nendpoint_url = {url}\n",
        sts.url()
    );
    amazon.write(".aws/config", &[PROFILES, &more].concat());
    // SAFETY: this process runs one test, and its only other threads wait.
    unsafe { std::env::remove_var("AWS_ENDPOINT_URL") };
    assert_eq!(amazon.read(&*amazon.bucket("ours")), ["s3 id9 us-east-1"]);
    assert_eq!(Vec::from_iter(sts.take_requests().iter().map(describe)), ["sts fixed-id us-east-1"]);
    let error = open("s3://bucket", &[("profile", "misspelt")]).unwrap_err();
    assert!(error.message().contains("no section [services naer]"), "{error}");
}

#[test]
fn profiles_are_read_as_people_write_them_and_a_broken_file_is_named() {
    let Some(amazon) = Amazon::in_child(&[]) else { return };
    amazon.write(".aws/config", "\u{feff}[profile 'my work']\n\tregion = eu-west-2\n  # a note\n");
    amazon.write(".aws/credentials", "[my work]\naws_access_key_id=fixed-id\naws_secret_access_key=a#b\n");
    assert_eq!(amazon.read(&*amazon.bucket("my work")), ["s3 fixed-id eu-west-2"]);

    amazon.write(".aws/credentials", "[default]\n\naws_secret_access_key hunter2\n");
    let error = open("s3://bucket", &[]).unwrap_err().to_string();
    assert!(error.contains(".aws/credentials") && error.contains("line 3"), "{error}");
    assert!(!error.contains("hunter2"));
    assert_eq!(amazon.read(&*open("s3://bucket", &[("anon", "true")]).unwrap()), ["/bucket/k"]);
}

#[test]
fn keys_in_the_file_of_credentials_outrank_a_process() {
    let Some(amazon) = Amazon::in_child(&[("AWS_SHARED_CREDENTIALS_FILE", "~/moved")]) else { return };
    let keys = "aws_access_key_id: stored-id\naws_secret_access_key = hunter2:x";
    amazon.write("moved", &format!("[process]\n{keys}\naws_session_token = hunter2-of-stored-id\n"));
    assert_eq!(amazon.read(&*amazon.bucket("process")), ["s3 stored-id us-east-1"]);
}
