//! A real S3 server, also behind a proxy that breaks requests.

use std::sync::Arc;

use rayon::prelude::*;
use zarr_array::store::{ByteRange, PutMode, Store, StoreExt};
use zgrid_testkit::{Mishap, Request, S3Place, Server, s3_place};

use super::{noise, open, read, suite};

const PART: usize = 5 << 20;

pub(super) fn open_at(place: &S3Place, path: &str, more: &[(&str, &str)]) -> Arc<dyn Store> {
    let keys = place.options();
    let keys = keys.iter().map(|(key, value)| (*key, value.as_str()));
    open(&format!("{}/{path}", place.location), &keys.chain(more.iter().copied()).collect::<Vec<_>>())
        .unwrap()
}

fn proxied(place: &S3Place) -> (Server, Arc<dyn Store>) {
    let proxy = Server::proxy(&place.endpoint);
    // Hashing megabytes for a signature is slow in a debug build.
    let options = [("endpoint", &*proxy.url()), ("part_size", "5MiB"), ("unsigned_payload", "true")];
    let store = open_at(place, "", &options);
    (proxy, store)
}

fn of_upload(request: &Request, method: &str) -> bool {
    request.method == method && request.target.contains("uploadId=")
}

fn count(proxy: &Server, method: &str) -> usize {
    proxy.take_requests().iter().filter(|request| of_upload(request, method)).count()
}

#[test]
fn a_large_object_goes_up_part_by_part() {
    let Some(place) = s3_place() else { return };
    let ((proxy, store), bytes) = (proxied(&place), noise(2 * PART + 5, 0));
    assert_eq!(store.profile().writer_buffer, PART as u64);
    let mut writer = store.writer("shard", PutMode::Replace).unwrap();
    bytes.chunks(3 << 20).for_each(|piece| writer.append(piece).unwrap());
    assert_eq!((count(&proxy, "PUT"), store.stat("shard").unwrap()), (2, None));
    writer.finish().unwrap();
    assert!(store.get("shard", u64::MAX).unwrap().unwrap() == bytes);

    proxy.take_requests();
    store.put("exact", &bytes[..2 * PART], PutMode::Replace).unwrap();
    assert_eq!(count(&proxy, "PUT"), 2);
    assert_eq!(read(&*store, "exact", ByteRange::Suffix(9)).unwrap().unwrap(), bytes[2 * PART - 9..2 * PART]);
}

#[test]
fn allowed_parts_go_up_side_by_side_and_a_failed_one_fails_the_object() {
    let Some(place) = s3_place() else { return };
    let ((proxy, store), bytes) = (proxied(&place), noise(3 * PART + 5, 0));
    let start = |key| {
        let mut writer = store.writer(key, PutMode::Replace).unwrap();
        writer.allow(2 * PART as u64);
        writer
    };
    // No part is taken until two have been handed over, so a writer that waited for each would fail.
    let handed = Arc::new(std::sync::OnceLock::new());
    let awaited = handed.clone();
    proxy.misbehave(move |request| {
        of_upload(request, "PUT").then(|| awaited.wait());
        None
    });
    let mut writer = start("shard");
    writer.append(&bytes[..2 * PART + 1]).unwrap();
    handed.set(()).unwrap();
    writer.append(&bytes[2 * PART + 1..]).unwrap();
    writer.finish().unwrap();
    assert!(store.get("shard", u64::MAX).unwrap().unwrap() == bytes);

    proxy.misbehave(|request| request.target.contains("partNumber=2").then_some(Mishap::Status(400)));
    let mut writer = start("failed");
    assert!(writer.append(&bytes).and_then(|()| writer.finish()).is_err());
    assert_eq!((count(&proxy, "DELETE"), store.stat("failed").unwrap()), (1, None));
}

#[test]
fn unfinished_uploads_are_aborted() {
    let Some(place) = s3_place() else { return };
    let ((proxy, store), bytes) = (proxied(&place), vec![1; PART + 1]);
    let start = |key| {
        let mut writer = store.writer(key, PutMode::Replace).unwrap();
        writer.append(&bytes).unwrap();
        writer
    };
    drop(start("a/dropped"));
    assert_eq!(count(&proxy, "DELETE"), 1);

    let (killed, neighbour) = (start("a/c/killed"), start("aa/running"));
    store.delete_prefix("a").unwrap();
    assert_eq!(count(&proxy, "DELETE"), 1);
    assert!(killed.finish().is_err());
    neighbour.finish().unwrap();
    assert_eq!(store.keys("").unwrap(), ["aa/running"]);
}

#[test]
fn an_upload_whose_last_reply_is_lost_succeeds_and_one_that_is_refused_does_not() {
    let Some(place) = s3_place() else { return };
    let (proxy, store) = proxied(&place);
    let mut losses = 0..1;
    proxy.misbehave(move |request| {
        (of_upload(request, "POST") && losses.next().is_some()).then_some(Mishap::LoseReply)
    });
    store.put("shard", &vec![1; PART + 1], PutMode::Replace).unwrap();
    assert_eq!(count(&proxy, "POST"), 2);

    proxy.misbehave(|request| of_upload(request, "POST").then_some(Mishap::Status(400)));
    assert!(store.put("shard", &vec![2; PART + 1], PutMode::Replace).is_err());
    assert_eq!(count(&proxy, "DELETE"), 1);
    assert_eq!(read(&*store, "shard", ByteRange::Suffix(1)).unwrap().unwrap(), [1]);
}

#[test]
fn every_call_outlasts_a_flaky_server() {
    let Some(place) = s3_place() else { return };
    let (proxy, store) = proxied(&place);
    let mishaps =
        [Mishap::Status(500), Mishap::Status(503), Mishap::Drop, Mishap::LoseReply, Mishap::ShortBody];
    let mut rng = fastrand::Rng::with_seed(1);
    proxy.misbehave(move |_| rng.choice(mishaps).filter(|_| rng.u8(..10) == 0));
    suite::fill(&*store);
    suite::reads(&*store);
    for mishap in mishaps {
        proxy.misbehave_next(1, mishap);
        suite::listings(&*store);
    }
}

#[test]
fn a_listing_runs_past_one_page() {
    let Some(place) = s3_place() else { return };
    let store = open_at(&place, "", &[]);
    let keys: Vec<_> = (0..1010).map(|n| format!("c/{n:04}")).collect();
    keys.par_iter().for_each(|key| store.put(key, b"", PutMode::Unpublished).unwrap());
    assert_eq!(store.keys("c").unwrap(), keys);
    store.delete_prefix("c").unwrap();
    assert!(store.keys("").unwrap().is_empty());
}

#[test]
fn wrong_keys_and_a_missing_bucket_are_not_absence() {
    let Some(place) = s3_place() else { return };
    let wrong = open_at(&place, "", &[("secret_access_key", "wrong"), ("forbidden_is_absent", "true")]);
    let missing = open_at(&S3Place { location: "s3://no-such-bucket".to_owned(), ..place }, "", &[]);
    for (store, cause) in [(wrong, "SignatureDoesNotMatch"), (missing, "NoSuchBucket")] {
        for error in [store.get("k", 9).unwrap_err(), store.stat("k").unwrap_err()] {
            assert!(error.message().contains(cause), "{error}");
        }
    }
}
