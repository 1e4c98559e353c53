//! Web servers, well and badly behaved.

use std::sync::Arc;

use rayon::prelude::*;
use zarr_array::store::{ByteRange, Store, StoreErrorKind, StoreExt};
use zgrid_testkit::{Mishap, Response, Server};

#[cfg(unix)]
use super::{assert_passes, child, child_input};
use super::{noise, open, read, suite};

/// Serves the suite's objects under `/data`.
fn serve_suite() -> (Server, Arc<dyn Store>, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    suite::fill(&zarr_array::store::LocalStore::new(folder.path().join("my data")));
    let server = Server::folder(folder.path());
    let store = open(&format!("{}/my%20data/", server.url()), &[]).unwrap();
    (server, store, folder)
}

fn serve_one(options: &[(&str, &str)]) -> (Server, Arc<dyn Store>) {
    let server = Server::new(|request| match &*request.target {
        "/c/0" => Response::object(request, &noise(5000, 0)),
        _ => Response::new(404, ""),
    });
    let store = open(&server.url(), options).unwrap();
    (server, store)
}

#[test]
fn a_web_server_reads_like_any_store() {
    let (_server, store, _folder) = serve_suite();
    suite::reads(&*store);
    suite::refuses_writes(&*store);
    assert_eq!(store.keys("").unwrap_err().kind(), StoreErrorKind::Unsupported);
}

#[test]
fn an_ignored_range_is_cut_out() {
    let (server, store, _folder) = serve_suite();
    server.misbehave(|_| Some(Mishap::IgnoreRange));
    suite::reads(&*store);
}

#[test]
fn an_ignored_range_is_cut_out_of_a_reply_with_no_length() {
    let server = Server::new(|request| {
        let key = percent_encoding::percent_decode_str(&request.target[1..]).decode_utf8_lossy();
        let object = suite::objects().into_iter().find(|(name, _)| *name == key);
        object.map_or(Response::new(404, ""), |(_, bytes)| Response::new(200, bytes))
    });
    server.misbehave(|_| Some(Mishap::NoLength));
    suite::reads(&*open(&server.url(), &[]).unwrap());
}

#[test]
fn the_wrong_range_is_an_error() {
    for sent in ["bytes 20-29/100", "bytes 0-9/100", "nonsense"] {
        let server = Server::new(move |_| Response::new(206, [0; 10]).with_header("content-range", sent));
        let store = open(&server.url(), &[("retries", "0")]).unwrap();
        assert_eq!(read(&*store, "k", ByteRange::Span(10..20)).unwrap_err().kind(), StoreErrorKind::Io);
    }
}

#[test]
fn a_failure_is_retried_and_then_an_error() {
    use Mishap::{Drop, ShortBody, Stall, StallBody, Status};
    let mishaps = [
        (Status(500), "500 Internal Server Error"),
        (Status(503), "503 Service Unavailable"),
        (Status(429), "429 Too Many Requests"),
        (Drop, "the connection failed"),
        (ShortBody, "the connection failed"),
        (Stall, "timed out"),
        (StallBody, "timed out"),
    ];
    std::thread::scope(|scope| {
        for (mishap, cause) in mishaps {
            scope.spawn(move || {
                let stall = if cause == "timed out" { "0.5" } else { "30s" };
                let (server, store) = serve_one(&[("retries", "5"), ("stall_timeout", stall)]);
                server.misbehave_next(2, mishap);
                assert_eq!(
                    read(&*store, "c/0", ByteRange::Span(10..4000)).unwrap().unwrap(),
                    noise(5000, 0)[10..4000]
                );

                let store = open(&server.url(), &[("retries", "1"), ("stall_timeout", stall)]).unwrap();
                server.misbehave(move |_| Some(mishap));
                let mut out = b"kept".to_vec();
                let error =
                    store.read("c/0", ByteRange::Whole { limit: 5000 }, &mut out).unwrap_err().to_string();
                assert!(error.starts_with(&format!("{}/c/0: ", server.url())), "{error}");
                assert!(error.contains(cause) && error.ends_with("(tried 2 times)"), "{error}");
                assert_eq!(out, b"kept");
            });
        }
    });
}

#[test]
fn a_lasting_refusal_is_an_error_at_once() {
    let (server, store) = serve_one(&[]);
    for status in [204, 400, 401, 405, 409, 410, 501] {
        server.misbehave(move |_| Some(Mishap::Status(status)));
        assert!(store.get("c/0", 5000).unwrap_err().to_string().contains(&format!("answered {status}")));
        assert_eq!(server.take_requests().len(), 1);
    }
}

#[test]
fn forbidden_is_absence_only_if_the_user_says_so() {
    let (server, strict) = serve_one(&[]);
    server.misbehave(|_| Some(Mishap::ForbidAbsent));
    let error = strict.get("c/1", 9).unwrap_err().to_string();
    assert!(error.contains("403 Forbidden") && error.contains("forbidden_is_absent=true"), "{error}");

    let lenient = open(&server.url(), &[("Forbidden-Is-Absent", " True")]).unwrap();
    assert_eq!((lenient.get("c/1", 9).unwrap(), lenient.stat("c/1").unwrap()), (None, None));
    assert_eq!(lenient.get("c/0", 5000).unwrap(), Some(noise(5000, 0)));
}

#[test]
fn a_reader_notices_a_new_version() {
    let (_server, store, folder) = serve_suite();
    let (reader, mut seen) = (store.reader("one").unwrap(), Vec::new());
    reader.read(ByteRange::Suffix(4), &mut seen).unwrap();
    std::fs::write(folder.path().join("my data/one"), noise(7000, 99)).unwrap();
    assert_eq!(reader.read(ByteRange::Span(0..4), &mut seen).unwrap_err().kind(), StoreErrorKind::Changed);
    assert_eq!(seen.len(), 4);
}

#[test]
fn a_password_and_a_token_are_sent_and_never_shown() {
    let server = Server::new(|request| Response::new(400, format!("{request:?}")));
    let url = server.url().replace("://", "://me:hunter%402@") + "/data?sig=t0ken";
    let store = open(&url, &[]).unwrap();
    let error = store.get("c/0", 9).unwrap_err();
    let sent = server.take_requests().remove(0);
    assert_eq!(
        (&*sent.target, sent.header("authorization")),
        ("/data/c/0?sig=t0ken", Some("Basic bWU6aHVudGVyQDI="))
    );
    assert_eq!(error.place(), format!("{}/data/c/0", server.url()));
    let invalid = open(&url.replace("127.0.0.1", "["), &[]).unwrap_err();
    let shown = format!("{error:?} {store:?} {:?} {invalid:?}", store.canonical(""));
    assert!(!["hunter", "t0ken", "bWU6"].iter().any(|secret| shown.contains(secret)), "{shown}");
}

#[test]
fn calls_work_inside_tokio_and_rayon() {
    let (_server, store) = serve_one(&[]);
    let check = move || assert_eq!(store.get("c/0", 5000).unwrap(), Some(noise(5000, 0)));
    (0..8).into_par_iter().for_each(|_| check());
    for mut builder in
        [tokio::runtime::Builder::new_current_thread(), tokio::runtime::Builder::new_multi_thread()]
    {
        let (runtime, check) = (builder.build().unwrap(), check.clone());
        runtime.block_on(async {
            check();
            tokio::spawn(async move { check() }).await.unwrap();
        });
    }
}

#[cfg(unix)]
#[test]
fn a_forked_child_reads_or_fails_at_once() {
    use zarr_array::store::{RemoteStore, object_store};
    let Some(url) = child_input() else {
        return assert_passes(&mut child(&serve_one(&[]).0.url()));
    };
    let signed = [("endpoint", &*url), ("access_key_id", "id"), ("secret_access_key", "secret")];
    let stores = [(open(&url, &[]).unwrap(), "c/0"), (open("s3://c", &signed).unwrap(), "0")];
    let handed_in = RemoteStore::new(Arc::new(object_store::memory::InMemory::new()));
    let all_read = || {
        stores.iter().all(|(store, key)| store.get(key, 5000).is_ok_and(|got| got == Some(noise(5000, 0))))
    };
    assert!(all_read() && handed_in.get("k", 9).is_ok());

    let mut status = -1;
    // SAFETY: this process runs no other test, and the child leaves without returning into the harness.
    unsafe {
        match libc::fork() {
            0 => {
                libc::alarm(60);
                let passed =
                    all_read() && handed_in.get("k", 9).is_err_and(|error| error.message().contains("fork"));
                drop(stores);
                libc::_exit(i32::from(!passed));
            }
            forked => assert_eq!(libc::waitpid(forked, &mut status, 0), forked),
        }
    }
    assert_eq!(status, 0);
    assert!(all_read());
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_server_that_always_sends_gzip_reads_like_any_store() {
    let server = Server::new(|request| {
        let key = percent_encoding::percent_decode_str(&request.target[1..]).decode_utf8_lossy();
        match suite::objects().into_iter().find(|(name, _)| *name == key) {
            // As in a bucket behind a website, its ranges are of the compressed bytes.
            Some((_, bytes)) => {
                Response::object(request, &gzip(&bytes)).with_header("content-encoding", "GZIP")
            }
            None => Response::new(404, ""),
        }
    });
    suite::reads(&*open(&server.url(), &[]).unwrap());
}

#[test]
fn a_content_encoding_is_decoded_whole_or_refused_by_name() {
    let get = |encoding: &'static str, body: Vec<u8>| {
        let server =
            Server::new(move |_| Response::new(200, &*body).with_header("content-encoding", encoding));
        open(&server.url(), &[("retries", "0")]).unwrap().get("k", 5000)
    };
    let (plain, packed) = (noise(5000, 0), gzip(&noise(5000, 0)));
    assert_eq!(get("aws-chunked", plain.clone()).unwrap().unwrap(), plain);
    assert_eq!(get("gzip, aws-chunked", packed.clone()).unwrap().unwrap(), plain);
    assert_eq!(get("gzip", [gzip(b"a"), gzip(b"b")].concat()).unwrap().unwrap(), b"ab");
    for (encoding, body) in [("br", plain.clone()), ("gzip", plain), ("gzip", packed[..4000].to_vec())] {
        let error = get(encoding, body).unwrap_err().to_string();
        assert!(error.contains(&format!("Content-Encoding: {encoding}")), "{error}");
    }
    assert!(get("gzip", gzip(&[0; 5001])).is_err());
}
