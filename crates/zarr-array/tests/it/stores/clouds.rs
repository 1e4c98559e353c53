//! The three clouds' clients and options, against servers that stand in for them.

use std::sync::Arc;

use zarr_array::store::{LocalStore, PutMode, Store, StoreErrorKind, StoreExt, StoreOptions};
use zgrid_testkit::{Mishap, Response, Server};

use super::{assert_passes, child, child_input, open, suite};

const SECRET: &str = "c2VjcmV0LXNlY3JldA==";

fn signed(location: &str, server: &Server, more: &[(&str, &str)]) -> Arc<dyn Store> {
    let url = server.url();
    let keys = [
        ("endpoint", &*url),
        ("access_key_id", "the-key-id"),
        ("secret_access_key", SECRET),
        ("google_bearer_token", SECRET),
        ("account_name", "account"),
        ("account_key", SECRET),
    ];
    open(location, &[&keys, more].concat()).unwrap()
}

fn fault(status: u16, code: &str, rest: &str) -> Response {
    Response::new(status, format!("<?xml version=\"1.0\"?><Error><Code>{code}</Code>{rest}</Error>"))
}

#[test]
fn each_cloud_reads_like_any_store() {
    let folder = tempfile::tempdir().unwrap();
    suite::fill(&LocalStore::new(folder.path().join("bucket/data")));
    let server = Server::folder(folder.path());
    for (scheme, signature) in [("s3", "AWS4-HMAC-SHA256 "), ("gs", "Bearer "), ("az", "SharedKey account:")]
    {
        let location = format!("{scheme}://bucket/data/");
        suite::reads(&*signed(&location, &server, &[]));
        assert!(
            server
                .take_requests()
                .iter()
                .all(|sent| sent.header("authorization").unwrap().starts_with(signature))
        );

        assert_eq!(signed(&location, &server, &[("anon", "true")]).get("byte", 1).unwrap(), Some(vec![7]));
        assert_eq!(server.take_requests()[0].header("authorization"), None);
    }
}

#[test]
fn only_a_denied_folder_above_counts_as_no_group() {
    for (status, is_made) in [(403, true), (401, true), (500, false)] {
        let server = Server::new(move |request| match &*request.method {
            _ if !request.target.contains("mine") => Response::new(status, ""),
            "PUT" => Response::new(200, "").with_header("etag", "\"1\""),
            _ => Response::new(404, ""),
        });
        let made = zarr_array::Group::create(signed("s3://bucket/mine", &server, &[("retries", "0")]), "");
        let is_written = server.take_requests().iter().any(|request| request.method == "PUT");
        assert_eq!((made.is_ok(), is_written), (is_made, is_made), "{status}: {made:?}");
    }
}

#[test]
fn a_bucket_that_ignores_a_range_is_an_error() {
    let server = Server::new(|request| Response::object(request, b"0123456789"));
    server.misbehave(|_| Some(Mishap::IgnoreRange));
    let error = signed("s3://bucket", &server, &[]).read_into("k", 4, &mut [0; 2]).unwrap_err();
    assert!(error.message().contains("non-partial"), "{error}");
}

#[test]
fn a_409_on_create_is_tried_again() {
    let server = Server::new(|request| match &*request.method {
        "PUT" => Response::new(200, "").with_header("etag", "\"1\""),
        _ => Response::new(404, ""),
    });
    let mut collisions = 0..2;
    server.misbehave(move |request| {
        (request.method == "PUT" && collisions.next().is_some()).then_some(Mishap::Status(409))
    });
    signed("s3://bucket", &server, &[]).put("log/1", b"entry", PutMode::Create).unwrap();
    let puts =
        server.take_requests().into_iter().filter(|request| request.header("if-none-match") == Some("*"));
    assert_eq!(puts.count(), 3);

    server.misbehave(|request| (request.method == "PUT").then_some(Mishap::Status(409)));
    let error = signed("s3://bucket", &server, &[("retries", "1")])
        .put("log/1", b"entry", PutMode::Create)
        .unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::Io);
}

#[test]
fn a_refusal_names_its_cause_and_no_credential() {
    let echo = format!(
        "<Message>Bad {SECRET}\u{9b}2J.</Message><CanonicalRequest>x-amz-security-token:abc</CanonicalRequest>"
    );
    for (reply, cause) in [
        (fault(403, "SignatureDoesNotMatch", &echo), "403 Forbidden (SignatureDoesNotMatch: Bad ***"),
        (fault(404, "NoSuchBucket", ""), "404 Not Found (NoSuchBucket)"),
        (Response::new(404, "").with_header("x-ms-error-code", "ContainerNotFound"), "(ContainerNotFound)"),
        (Response::new(301, "").with_header("x-amz-bucket-region", "eu-west-2"), "option region=eu-west-2"),
    ] {
        let server = Server::new(move |_| reply.clone());
        for location in ["s3://bucket/a", "gs://bucket/a", "az://bucket/a"] {
            let store = signed(location, &server, &[("forbidden_is_absent", "true")]);
            let put = store.put("k", b"", PutMode::Create).unwrap_err();
            for error in [store.get("k", 9).unwrap_err(), store.keys("k").unwrap_err(), put] {
                assert!(
                    error.place() == format!("{location}/k") && error.message().contains(cause),
                    "{error}"
                );
                let shown = format!("{error} {error:?} {store:?}");
                assert!(
                    ![SECRET, "the-key-id", "abc", "\u{9b}"].iter().any(|text| shown.contains(text)),
                    "{shown}"
                );
            }
        }
    }
    assert_eq!(format!("{:?}", StoreOptions::from_iter([("secret", SECRET)])), r#"StoreOptions(["secret"])"#);
}

#[test]
fn a_bad_option_is_refused_by_name() {
    let server = Server::new(|_| Response::new(404, ""));
    let url = server.url();
    for (key, value, fault) in [
        ("regoin", "x", "no storage option `regoin`; did you mean `region`?"),
        ("aws_endpoint", "127.0.0.1:9", "aws_endpoint must be an http:// or https:// URL"),
        ("aws_endpoint", "http://me:hunter2@127.0.0.1:9", "with no password"),
        ("region", "us east", "aws_region must be made of letters"),
        ("session_token", "hunter2\nhunter2", "must be one line"),
        ("anon", "maybe", "anon must be true or false"),
        ("part_size", "1MiB", "from 5MiB"),
        ("requests", "0", "from 1 to 1024"),
        ("stall_timeout", "soon", "such as 30s"),
        ("connect_timeout", "soon", "\"soon\" as Duration"),
    ] {
        let error = open("s3://bucket/a", &[("endpoint", &url), ("skip_signature", "true"), (key, value)])
            .unwrap_err();
        assert!(error.kind() == StoreErrorKind::Invalid && error.message().contains(fault), "{error}");
        assert!(!error.to_string().contains("hunter2"));
    }
    for location in
        ["s3://", "s3://my bucket/a", "s3://id:hunter2@bucket/a", "s3://bucket/a/../b", "s3://bucket/a//b"]
    {
        let error = open(location, &[("endpoint", &url), ("anon", "true")]).unwrap_err();
        assert!(error.kind() == StoreErrorKind::Invalid && !error.to_string().contains("hunter2"), "{error}");
    }
    assert!(open("local", &[("regoin", "x")]).is_err() && open("local", &[("region", "x")]).is_ok());
    assert!(server.take_requests().is_empty());
}

#[test]
fn variables_configure_a_store_and_options_replace_them() {
    if let Some(url) = child_input() {
        let explicit = [("endpoint", &*format!("{url}/given")), ("key", "given-id"), ("secret", "given")];
        for (location, options) in
            [("s3://b", &[][..]), ("s3://b", &explicit), ("gs://b", &[]), ("az://b", &[])]
        {
            assert_eq!(open(location, options).unwrap().get("k", 9).unwrap(), None);
        }
        return;
    }
    let server = Server::new(|_| Response::new(404, ""));
    let url = &*server.url();
    assert_passes(child(url).envs([
        ("AWS_ENDPOINT_URL_S3", url),
        ("AWS_ACCESS_KEY_ID", "variable-id"),
        ("AWS_SECRET_ACCESS_KEY", "variable"),
        ("AWS_SESSION_TOKEN", "session"),
        ("AWS_REGION", "eu-west-2"),
        ("GOOGLE_BASE_URL", url),
        ("GOOGLE_BEARER_TOKEN", "bearer"),
        ("AZURE_STORAGE_ENDPOINT", url),
        ("AZURE_STORAGE_ACCOUNT", "account"),
        ("AZURE_STORAGE_KEY", SECRET),
    ]));
    let sent = server.take_requests();
    let signature = |nth: usize| sent[nth].header("authorization").unwrap();
    assert!(signature(0).contains("Credential=variable-id/") && signature(0).contains("/eu-west-2/"));
    assert_eq!(sent[0].header("x-amz-security-token"), Some("session"));
    assert!(signature(1).contains("Credential=given-id/") && signature(1).contains("/eu-west-2/"));
    assert_eq!((&*sent[1].target, sent[1].header("x-amz-security-token")), ("/given/b/k", None));
    assert!(signature(2) == "Bearer bearer" && signature(3).starts_with("SharedKey account:"));
}

#[test]
fn a_profile_gives_what_variables_and_options_leave_open() {
    if let Some(url) = child_input() {
        // Were no keys found, they would be asked for here, and not at a real metadata service.
        let open =
            |options: &[(&str, &str)]| open("s3://b", &[options, &[("metadata_endpoint", &url)]].concat());
        assert!(open(&[]).unwrap().canonical("").unwrap().ends_with("/work/b"));
        for options in [
            &[][..],
            &[("profile", "other")],
            &[("key", "given-id"), ("secret", "given")],
            &[("anon", "true")],
        ] {
            assert_eq!(open(&[options, &[("endpoint", &url)]].concat()).unwrap().get("k", 9).unwrap(), None);
        }
        let error = open(&[("profile", "wrok"), ("endpoint", &url)]).unwrap_err();
        assert!(error.message().contains("no profile \"wrok\""), "{error}");
        return;
    }
    let (server, home) = (Server::new(|_| Response::new(404, "")), tempfile::tempdir().unwrap());
    let (url, folder) = (&*server.url(), LocalStore::new(home.path().join(".aws")));
    let config = format!(
        "[default]\nregion = us-west-2\n[profile work]\r\n# region = old\nregion=eu-west-2\ns3 =\n  region = inner\n\
         endpoint_url = {url}/work\n[profile login]\nsso_session = ours\n"
    );
    let credentials = "[default]\naws_access_key_id = default-id\naws_secret_access_key = a\n\n\
        [work]\naws_access_key_id = work-id\naws_secret_access_key = b/c=\naws_session_token = session\n\
        [ other ] ; a comment\n  AWS_ACCESS_KEY_ID = other-id\n  aws_secret_access_key = d\n";
    folder.put("config", config.as_bytes(), PutMode::Replace).unwrap();
    folder.put("credentials", credentials.as_bytes(), PutMode::Replace).unwrap();
    assert_passes(
        child(url)
            .env_clear()
            .envs([("ZGRID_TEST_CHILD", url), ("AWS_PROFILE", "work"), ("AWS_EC2_METADATA_DISABLED", "true")])
            .envs([("HOME", home.path()), ("USERPROFILE", home.path())]),
    );
    let scope = |request: &zgrid_testkit::Request| {
        let parts: Vec<_> = request.header("authorization")?.split(['=', '/']).collect();
        Some(format!("{} {} {:?}", parts[1], parts[3], request.header("x-amz-security-token")))
    };
    let expected =
        ["work-id eu-west-2 Some(\"session\")", "other-id us-east-1 None", "given-id eu-west-2 None"];
    let expected: Vec<_> = expected.iter().map(|&text| Some(text.to_owned())).chain([None]).collect();
    assert_eq!(server.take_requests().iter().map(scope).collect::<Vec<_>>(), expected);
}

#[test]
fn markers_of_folders_are_not_listed_as_objects() {
    let keys =
        [("a/", 0), ("a/c/", 0), ("a/c/0/", 0), ("a/c/0/0", 5), ("a/c/1", 0), ("a/c/10", 0), ("a/z", 0)];
    let entry = |(key, size)| {
        format!(
            "<Contents><Key>{key}</Key><Size>{size}</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
        )
    };
    let page = format!("<ListBucketResult>{}</ListBucketResult>", keys.map(entry).concat());
    let server = Server::new(move |_| Response::new(200, &*page));
    assert_eq!(signed("s3://bucket/a", &server, &[]).keys("").unwrap(), ["c/0/0", "c/1", "c/10", "z"]);
}

#[test]
fn what_s3_says_to_send_again_is_sent_again() {
    for (status, code) in
        [(409, "OperationAborted"), (400, "RequestTimeout"), (400, "IncompleteBody"), (503, "SlowDown")]
    {
        let server = Server::new(move |_| fault(status, code, ""));
        let error =
            signed("s3://bucket", &server, &[("retries", "1")]).put("k", b"", PutMode::Replace).unwrap_err();
        assert!(error.message().contains(code) && server.take_requests().len() == 2, "{error}");
    }
    for (code, tries) in [("InternalError", 2), ("SlowDown", 2), ("AccessDenied", 1)] {
        let entry = format!("<Error><Key>k</Key><Code>{code}</Code><Message>No.</Message></Error>");
        let server =
            Server::new(move |_| Response::new(200, format!("<DeleteResult>{entry}</DeleteResult>")));
        let error = signed("s3://bucket", &server, &[("retries", "1")]).delete("k").unwrap_err();
        assert!(error.message().contains(code) && server.take_requests().len() == tries, "{error}");
    }
}

#[test]
fn a_listing_that_is_cut_short_or_is_none_is_an_error() {
    let page = |rest| format!("<ListBucketResult><IsTruncated>true</IsTruncated>{rest}</ListBucketResult>");
    for (reply, cause) in [
        (Response::new(200, page("<NextMarker>c/999</NextMarker>")), "ListObjectsV2"),
        (Response::new(200, page("<NextContinuationToken></NextContinuationToken>")), "ListObjectsV2"),
        (Response::new(200, "<html><body>Welcome</body></html>"), "not a listing"),
        (fault(200, "InternalError", ""), "InternalError"),
    ] {
        let server = Server::new(move |_| reply.clone());
        for location in ["s3://bucket/a", "gs://bucket/a"] {
            let store = signed(location, &server, &[("retries", "0")]);
            for error in [store.keys("").unwrap_err(), store.list_dir("").unwrap_err()] {
                assert!(error.message().contains(cause), "{error}");
            }
        }
    }
}

#[test]
fn one_place_has_one_canonical_name() {
    let server = Server::new(|_| Response::new(404, ""));
    let store = signed("s3://bucket/a b/c", &server, &[]);
    let (parent, name) = store.parent().unwrap();
    assert_eq!((parent.describe(""), &*name), ("s3://bucket/a b".to_owned(), "c"));
    let page = open(&format!("{}/bucket/a%20b/", server.url()), &[]).unwrap();
    for same in [
        parent.canonical("c/0"),
        signed("S3A://bucket", &server, &[]).canonical("a b/c/0"),
        page.canonical("c/0"),
    ] {
        assert_eq!(same, store.canonical("0"));
    }
    let elsewhere = Server::new(|_| Response::new(404, ""));
    assert_ne!(signed("s3://bucket/a b/c", &elsewhere, &[]).canonical("0"), store.canonical("0"));
    assert!(parent.parent().unwrap().0.parent().is_none());
}

#[test]
fn an_upload_that_stalls_for_longer_than_the_retry_timeout_is_tried_again() {
    let server = Server::new(|_| Response::new(200, "").with_header("etag", "\"1\""));
    server.misbehave_next(1, Mishap::Stall);
    let store = signed("s3://bucket", &server, &[("stall_timeout", "0.5s"), ("retry_timeout", "0.6s")]);
    store.put("k", &[7; 32_768], PutMode::Replace).unwrap();
    assert_eq!(server.take_requests().len(), 2);
}

#[test]
fn a_refusal_of_credentials_is_never_absence() {
    let token = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&token, "token").unwrap();
    for status in [403, 404] {
        let (bucket, service) = (
            Server::new(|request| Response::object(request, b"1")),
            Server::new(move |_| Response::new(status, "")),
        );
        let (endpoint, credentials) = (bucket.url(), service.url());
        let options = [
            ("endpoint", &*endpoint),
            ("forbidden_is_absent", "true"),
            ("aws_metadata_endpoint", &credentials),
            ("aws_container_credentials_full_uri", &credentials),
            ("aws_container_authorization_token_file", token.path().to_str().unwrap()),
            ("azure_storage_account_name", "account"),
            ("azure_msi_endpoint", &credentials),
            ("azure_authority_host", &credentials),
            ("azure_client_id", "client"),
            ("azure_client_secret", SECRET),
            ("azure_tenant_id", "tenant"),
        ];
        for location in ["s3://bucket", "az://bucket"] {
            let store = open(location, &options).unwrap();
            assert!(store.get("k", 9).is_err() && store.stat("k").is_err(), "{location} after {status}");
            assert!(!service.take_requests().is_empty() && bucket.take_requests().is_empty());
        }
    }
}
