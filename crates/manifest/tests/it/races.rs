//! Processes that commit at once. Each worker is this test binary, running `worker` alone.

use std::process::{Command, Stdio};

use zarr_array::store::StoreOptions;
use zarr_manifest::{CommitOptions, Repository};

use crate::{ints, main_of, open, values_at};

const WORKERS: i32 = 8;
const COMMITS: i32 = 5;

fn repository(location: &str, options: &[(String, String)]) -> Repository {
    let options: StoreOptions = options.iter().cloned().collect();
    Repository::open_or_create(zarr_array::store::open(location, &options).unwrap()).unwrap()
}

#[test]
#[ignore = "the racing tests start it"]
fn worker() {
    let Ok(job) = std::env::var("ZGRID_RACE") else {
        return zgrid_testkit::skip("only a racing test starts it");
    };
    let mut lines = job.lines();
    let (worker, location): (i32, _) = (lines.next().unwrap().parse().unwrap(), lines.next().unwrap());
    let options =
        lines.filter_map(|line| line.split_once('=')).map(|(key, value)| (key.into(), value.into()));
    let repo = repository(location, &Vec::from_iter(options));
    // All start together, when the parent closes their input.
    std::io::read_to_string(std::io::stdin()).unwrap();
    for place in worker * COMMITS..(worker + 1) * COMMITS {
        let session = main_of(&repo);
        open(&session, "a").fill(place, place).unwrap();
        session.commit(CommitOptions::new(place.to_string()).rebase(true)).unwrap();
    }
}

fn race(location: &str, options: &[(String, String)]) {
    let (repo, total) = (repository(location, options), WORKERS * COMMITS);
    let session = main_of(&repo);
    ints(&[total as u64, 50]).chunks([1, 50]).codecs([]).create(session.store(), "a").unwrap();
    session.commit("empty").unwrap();
    let start = |worker| {
        let options: Vec<_> = options.iter().map(|(key, value)| format!("{key}={value}")).collect();
        (Command::new(std::env::current_exe().unwrap()).args(["--exact", "races::worker", "--ignored"]))
            .env("ZGRID_RACE", format!("{worker}\n{location}\n{}", options.join("\n")))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let mut workers: Vec<_> = (0..WORKERS).map(start).collect();
    workers.iter_mut().for_each(|worker| drop(worker.stdin.take()));
    for output in workers.into_iter().map(|worker| worker.wait_with_output().unwrap()) {
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
    assert_eq!(values_at(&repo, "main", "a"), Vec::from_iter((0..total).flat_map(|place| [place; 50])));
    assert_eq!(repo.ancestry("main").unwrap().count(), total as usize + 2);
    repo.garbage_collect(&crate::keep_tips()).unwrap();
    assert_eq!(repo.verify().unwrap().problems, [].into());
}

#[test]
fn eight_processes_that_commit_to_a_local_disk_lose_nothing() {
    race(tempfile::tempdir().unwrap().path().to_str().unwrap(), &[]);
}

#[test]
#[cfg(feature = "cloud")]
fn eight_processes_that_commit_to_s3_lose_nothing() {
    let Some(place) = zgrid_testkit::s3_place() else { return };
    race(
        &place.location,
        &Vec::from_iter(place.options().into_iter().map(|(key, value)| (key.into(), value))),
    );
}
