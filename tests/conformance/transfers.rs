//! Rechunking between kinds of store, with a real S3 server.

use std::sync::Arc;

use grid_introspect::rechunk::{ChunkSpec, IfExists, Job, Options, Report, Strategy};
use grid_introspect::repo::Repository;
use grid_introspect::store::{self, MemoryStore, Store, StoreExt, StoreOptions};
use grid_introspect::{Array, DataType, Node, Place, Rechunk};
use zgrid_testkit::{Mishap, S3Place, Server, s3_place};

use crate::corpus::{Outcome, hash};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn open(location: &str) -> Outcome<Arc<dyn Store>> {
    Ok(store::open(location, &StoreOptions::new())?)
}

/// A new prefix in the bucket, reached at `endpoint`.
fn bucket(place: &S3Place, endpoint: &str, path: &str, more: &[(&str, &str)]) -> Outcome<Arc<dyn Store>> {
    let mut options: StoreOptions = place.options().into_iter().collect();
    // Hashing megabytes for a signature is slow in a debug build.
    for (key, value) in
        [("endpoint", endpoint), ("unsigned_payload", "true"), ("part_size", "5MiB")].iter().chain(more)
    {
        options.set(key, *value);
    }
    Ok(store::open(&format!("{}/{path}", place.location), &options)?)
}

fn copy(source: &Arc<dyn Store>, target: &Arc<dyn Store>, options: Options) -> Outcome<Report> {
    Ok(Job::new(&Node::open(source.clone(), "")?, target.clone(), "", options)?.run()?)
}

fn chunks(spec: &str) -> Options {
    Options::default().chunks(spec.parse::<ChunkSpec>().unwrap())
}

/// The hash of each array in a store.
pub(crate) fn hashes(store: &Arc<dyn Store>) -> Outcome<Vec<(String, String)>> {
    let nodes = match Node::open(store.clone(), "")? {
        Node::Group(group) => group.descendants()?,
        array => vec![(String::new(), array)],
    };
    nodes.into_iter().map(|(path, node)| Ok((path, hash(&node.into_array()?)?))).collect()
}

/// 32 MiB of maps that don't compress.
fn maps() -> Outcome<Arc<dyn Store>> {
    let store = Arc::new(MemoryStore::new());
    let array =
        Array::builder([64, 256, 256], DataType::UInt64).chunks([1, 256, 256]).create(store.clone(), "")?;
    let mut rng = fastrand::Rng::with_seed(0);
    array.write(.., &std::iter::repeat_with(|| rng.u64(..)).take(64 << 16).collect::<Vec<_>>())?;
    Ok(store)
}

#[test]
fn a_dataset_goes_from_the_web_through_a_bucket_to_a_folder() -> Outcome<()> {
    let Some(place) = s3_place() else { return Ok(()) };
    let (web, folder) = (Server::folder(format!("{ROOT}/data")), tempfile::tempdir()?);
    let expected = hashes(&open(&format!("{ROOT}/data/weather.zarr"))?)?;
    let mut source = open(&format!("{}/weather.zarr", web.url()))?;
    for (target, options) in [
        (bucket(&place, &place.endpoint, "séries 1", &[])?, chunks("time=-1,lat=12,lon=24")),
        (
            bucket(&place, &place.endpoint, "shards", &[])?,
            chunks("time=7").shards("time=14,lat=36".parse::<ChunkSpec>()?),
        ),
        (open(folder.path().join("months").to_str().unwrap())?, chunks("time=10+18")),
    ] {
        copy(&source, &target, options)?;
        assert_eq!(hashes(&target)?, expected);
        source = target;
    }
    Ok(())
}

#[test]
fn an_archive_in_a_bucket_replaces_an_array_beside_it() -> Outcome<()> {
    let Some(place) = s3_place() else { return Ok(()) };
    let at = |path| bucket(&place, &place.endpoint, path, &[]);
    let archive = format!("{ROOT}/tests/fixtures/deflated64.zip");
    at("")?.put("in.zip", &std::fs::read(&archive)?, store::PutMode::Create)?;
    copy(&at("in.zip")?, &at("a")?, chunks("1,10"))?;
    assert!(copy(&at("in.zip")?, &at("a")?, chunks("7,5")).is_err());
    assert!(copy(&at("a")?, &at("a/inside")?, chunks("7,5")).is_err());
    copy(&at("in.zip")?, &at("a")?, chunks("7,5").if_exists(IfExists::Overwrite))?;
    assert_eq!(hashes(&at("a")?)?, hashes(&open(&archive)?)?);
    assert_eq!(at("")?.keys("")?, ["a/c/0/0", "a/c/0/1", "a/zarr.json", "in.zip"]);
    Ok(())
}

#[test]
fn a_rechunk_outlasts_one_failure_in_ten() -> Outcome<()> {
    let Some(place) = s3_place() else { return Ok(()) };
    let proxy = Server::proxy(&place.endpoint);
    let mishaps = [500, 503, 429].map(Mishap::Status);
    let mishaps = [&mishaps[..], &[Mishap::Drop, Mishap::LoseReply, Mishap::ShortBody]].concat();
    let (mut rng, mut is_first) = (fastrand::Rng::with_seed(0), true);
    proxy.misbehave(move |request| {
        // This opens an upload whose name the job never learns.
        let opens = request.method == "POST" && request.target.contains("/shards/c/0/0/0?uploads");
        if opens && std::mem::take(&mut is_first) {
            return Some(Mishap::LoseReply);
        }
        rng.choice(&mishaps).copied().filter(|_| rng.u8(..10) == 0)
    });
    let at = |path| bucket(&place, &proxy.url(), path, &[]);

    let source = maps()?;
    copy(&source, &at("maps")?, Options::default())?;
    let report =
        copy(&at("maps")?, &at("series")?, chunks("64,32,32").max_mem(16 << 20).scratch(at("scratch")?))?;
    assert_eq!(report.plan.strategy(), Strategy::TwoPass);
    copy(&at("series")?, &at("shards")?, chunks("16,64,64").shards([64, 128, 256]))?;
    assert!(proxy.take_requests().iter().any(|request| request.target.contains("partNumber=3")));

    assert_eq!(hashes(&at("shards")?)?, hashes(&source)?);
    assert!(at("scratch")?.keys("")?.is_empty());
    assert_eq!(at("shards")?.keys("")?, ["c/0/0/0", "c/0/1/0", "zarr.json"]);
    proxy.misbehave(|_| None);
    proxy.take_requests();
    at("shards")?.discard_unfinished("")?;
    assert!(proxy.take_requests().iter().all(|request| request.method == "GET"), "an upload was left");
    Ok(())
}

#[test]
fn a_rechunk_stops_when_the_bucket_stays_down_and_resumes_when_it_is_back() -> Outcome<()> {
    let Some(place) = s3_place() else { return Ok(()) };
    let (proxy, source) = (Server::proxy(&place.endpoint), open(&format!("{ROOT}/data/weather.zarr"))?);
    let target = bucket(&place, &proxy.url(), "", &[("retries", "1")])?;
    let mut puts = 0;
    proxy.misbehave(move |request| {
        puts += usize::from(request.method == "PUT");
        (puts > 10).then_some(Mishap::Status(503))
    });
    let error = copy(&source, &target, chunks("time=-1,lat=12,lon=12")).unwrap_err().to_string();
    assert!(error.contains(&place.location) && error.contains("503 Service Unavailable"), "{error}");

    proxy.misbehave(|_| None);
    assert!(Node::open(target.clone(), "").is_err());
    assert!(copy(&source, &target, chunks("time=-1,lat=12,lon=12").if_exists(IfExists::Resume))?.resumed);
    assert_eq!(hashes(&target)?, hashes(&source)?);
    Ok(())
}

#[test]
fn scratch_in_a_bucket_outlives_a_failed_second_pass() -> Outcome<()> {
    let Some(place) = s3_place() else { return Ok(()) };
    let (proxy, source) = (Server::proxy(&place.endpoint), bucket(&place, &place.endpoint, "maps", &[])?);
    copy(&maps()?, &source, Options::default())?;
    let (target, scratch) = (
        bucket(&place, &proxy.url(), "series", &[("retries", "0")])?,
        bucket(&place, &place.endpoint, "scratch", &[])?,
    );
    let options = chunks("64,32,32").max_mem(16 << 20).scratch(scratch.clone()).if_exists(IfExists::Resume);
    proxy.misbehave(|request| request.target.contains("/c/0/4/").then_some(Mishap::Status(503)));
    let error = copy(&source, &target, options.clone()).unwrap_err().to_string();
    assert!(error.contains("503") && scratch.has_keys("")?, "{error}");

    proxy.misbehave(|_| None);
    assert_eq!(copy(&source, &target, options)?.source_reads, 0);
    assert_eq!((hashes(&target)?, scratch.keys("")?), (hashes(&source)?, vec![]));
    Ok(())
}

#[test]
fn an_update_leaves_no_upload_open() -> Outcome<()> {
    let Some(place) = s3_place() else { return Ok(()) };
    let session = Repository::create(Arc::new(MemoryStore::new()))?.writable_session("main")?;
    Array::builder([4], DataType::UInt8).chunks([2]).create(session.store(), "")?;
    session.commit("An array")?;
    let target = bucket(&place, &place.endpoint, "copy", &[])?;
    let job =
        Rechunk::between(Place::in_session(session, ""), Place::new(target.clone(), ""), Options::default())?;
    job.run()?;
    let mut upload = target.writer("c/0", store::PutMode::Replace)?;
    upload.append(&vec![1; 6 << 20])?;
    job.update()?;
    assert!(upload.finish().is_err());
    Ok(())
}
