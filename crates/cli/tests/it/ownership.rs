//! A job owns its target. tests/simulation has the orders of events that no transcript can stage.

use std::fs;
use std::time::{Duration, SystemTime};

use grid_introspect::store::{Lock, LockMode, StoreExt};
use grid_introspect::{Array, Group};
use zgrid_testkit::{Mishap, Server, s3_place};

use crate::accounting::with_rows;
use crate::harness::Dir;

const JOB: &str = "rechunk in/t out --chunks 1,2 --max-mem 12";

fn values(dir: &Dir, name: &str) -> Vec<u8> {
    Array::open(dir.store(name), "").unwrap().read(..).unwrap()
}

#[test]
fn a_second_run_is_refused_with_the_holders_name_and_parts_share() {
    let dir = with_rows("t");
    for (mode, part_code) in [(LockMode::Exclusive, 1), (LockMode::Shared, 0)] {
        let lock = dir.store("out").lock("", "job", mode).unwrap();
        assert!(matches!(lock, Lock::Held(_)));
        for flag in ["--resume", "--overwrite"] {
            let ran = dir.run(&format!("{JOB} {flag}"));
            assert!(ran.stderr.contains(&format!("process {} on ", std::process::id())), "{ran}");
        }
        assert_eq!(dir.run(&format!("{JOB} --stage 0 --part 0/2")).code, Some(part_code));
    }
    dir.run(&format!("{JOB} --resume")).ok();
    let names = fs::read_dir(dir.path("out")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.count(), 2, "only `c` and zarr.json");
}

#[test]
fn an_old_target_whose_chunks_have_all_been_deleted_is_replaced() {
    let dir = with_rows("t");
    dir.run(JOB).ok();
    let store = dir.store("out");
    store.keys("c").unwrap().iter().for_each(|key| fs::remove_file(dir.path("out").join(key)).unwrap());
    dir.run(&format!("{JOB} --overwrite")).ok();
    assert_eq!(values(&dir, "out"), values(&dir, "in/t"));
}

#[test]
fn the_drafts_and_empty_folders_of_a_killed_run_go_with_the_next() {
    let dir = with_rows("t");
    // The first run finds no target, and the others a finished one.
    for flag in ["--resume", "--resume", "--overwrite"] {
        fs::create_dir_all(dir.path("out/__zgrid-job-0000000000000001/runs/parts")).unwrap();
        dir.write("out/__zgrid-job-0000000000000002/runs/parts/.zgrid-draft-fence", "");
        dir.write("out/.zgrid-draft-record", "{");
        dir.run(&format!("{JOB} {flag}")).ok();
        let names = fs::read_dir(dir.path("out")).unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(names.count(), 2, "{flag}: only `c` and zarr.json");
    }
}

#[test]
fn a_look_at_an_unfinished_target_does_not_finish_it() {
    for format in [2, 3] {
        let (dir, job) = (with_rows("t"), format!("{JOB} --zarr-format {format}"));
        dir.run(&format!("{job} --stage 0 --part 0/2")).ok();
        dir.write("out/zarr.json", r#"{"zarr_format": 3, "node_type": "group"}"#);
        dir.run(&format!("{job} --resume")).ok();
        assert_eq!(values(&dir, "out"), values(&dir, "in/t"));
    }
}

#[test]
fn chunks_that_are_lost_or_added_before_the_finish_are_put_right() {
    let dir = with_rows("t");
    for part in 0..4 {
        dir.run(&format!("{JOB} --stage 0 --part {part}/4")).ok();
    }
    fs::remove_file(dir.path("out/c/0/1")).unwrap();
    dir.write("out/c/1/0", "too long");
    dir.write("out/c/3/0", [9, 9]);
    dir.write("out/c/2/0", [9, 9]);
    let same_size = fs::File::options().write(true).open(dir.path("out/c/2/0")).unwrap();
    same_size.set_modified(SystemTime::now() + Duration::from_secs(2)).unwrap();
    dir.run(&format!("{JOB} --finish")).ok();
    assert_eq!(values(&dir, "out"), values(&dir, "in/t"));
}

#[test]
fn an_old_target_stays_until_its_replacement_is_complete() {
    let dir = with_rows("t");
    dir.run("rechunk in/t out").ok();
    let old = values(&dir, "out");
    dir.write("in/t/c/2/0", "bad");
    assert_eq!(dir.run(&format!("{JOB} --overwrite")).code, Some(1));
    assert_eq!(values(&dir, "out"), old);

    dir.write("in/t/c/2/0", [7; 4]);
    dir.run(&format!("{JOB} --resume")).ok();
    assert_eq!(values(&dir, "out"), values(&dir, "in/t"));
    assert_eq!(dir.store("out").keys("").unwrap().len(), 7);
}

#[cfg(unix)]
#[test]
fn a_source_whose_chunks_are_a_link_into_the_target_is_refused() {
    let dir = with_rows("t");
    dir.write("view/zarr.json", fs::read(dir.path("in/t/zarr.json")).unwrap());
    std::os::unix::fs::symlink(dir.path("in/t/c"), dir.path("view/c")).unwrap();
    assert!(dir.run("rechunk view in/t --chunks 4,1 --overwrite").stderr.contains("lies inside the target"));
}

#[test]
fn a_stopped_export_is_run_again() {
    let dir = with_rows("t");
    dir.run("repo import in repo").ok();
    let folder = dir.store("out");
    let session =
        grid_introspect::repo::Repository::open(dir.store("repo")).unwrap().readonly_session("main").unwrap();
    let failing = zgrid_testkit::FaultyStore::new(folder.clone());
    failing.fail_when(|call| call.key == "t/c/2/0");
    let source = grid_introspect::Node::open(session.store(), "").unwrap();
    assert!(grid_introspect::repo::export(&source, failing.shared()).is_err());
    assert!(Group::open(folder, "").is_err());

    dir.run("repo export repo out").ok();
    dir.run("verify in out").ok();
    assert!(dir.run("repo export repo out").stderr.contains("is not empty"));
}

pub(crate) fn bucket_options(place: &zgrid_testkit::S3Place, endpoint: &str) -> String {
    place.arguments().join(" ").replace(&place.endpoint, endpoint)
}

#[test]
fn a_bucket_without_conditional_writes_is_written_and_replaced() {
    let Some(place) = s3_place() else { return };
    let (dir, proxy) = (with_rows("t"), Server::proxy(&place.endpoint));
    proxy.misbehave(|request| {
        let is_conditional = request.header("if-none-match").or(request.header("if-match")).is_some();
        (request.method == "PUT" && is_conditional).then_some(Mishap::Status(501))
    });
    let rest = format!("{} {}", place.location, bucket_options(&place, &proxy.url()));
    dir.run(&format!("rechunk in {rest} --chunks 2,2")).ok();
    let ran = dir.run(&format!("rechunk in {rest} --chunks 4,1 --overwrite"));
    assert!(
        ran.code == Some(0) && ran.stderr.contains("is deleted before its replacement is written"),
        "{ran}"
    );
    dir.run(&format!("verify in {rest}")).ok();

    // The old target goes only once the source has been sampled.
    dir.write("in/t/c/0/0", "bad");
    assert_eq!(dir.run(&format!("rechunk in {rest} --chunks 2,2 --overwrite")).code, Some(1));
    assert!(dir.run(&format!("verify {rest}")).ok().contains("4 stored chunks"));
}

#[test]
fn a_part_that_is_refused_records_no_job() {
    let dir = with_rows("t");
    assert_eq!(dir.run(&format!("{JOB} --stage 1 --part 0/2")).code, Some(1));
    assert!(!dir.path("out").exists());
}
