//! Whole jobs in the clouds other than Amazon's.

use grid_introspect::{Array, DataType, Group};
use zgrid_testkit::{CloudPlace, Mishap, Request};

use crate::harness::{Dir, Ran};

#[test]
fn jobs_run_on_a_stand_in_for_google() {
    jobs_run(&CloudPlace::google());
}

#[test]
#[ignore = "`cargo xtask azurite` runs it"]
fn jobs_run_on_azurite() {
    jobs_run(&CloudPlace::azurite());
}

fn jobs_run(place: &CloudPlace) {
    let dir = Dir::new();
    let group = Group::create(dir.store("in"), "").unwrap();
    for name in ["a", "b"] {
        let builder = Array::builder([6, 4], DataType::Int32).chunks([1, 4]).dimension_names(["time", "x"]);
        group.create_array(name, builder).unwrap().write(.., &Vec::from_iter(1..25)).unwrap();
    }
    let run = |line: &str| {
        let options = place.options.iter().map(|(key, value)| format!("--storage-option={key}={value}"));
        dir.run_args(line.split(' ').map(|word| word.replace('@', &place.location)).chain(options))
    };
    a_stopped_rechunk_resumes(place, run);
    a_repository_takes_commits(run);
}

fn a_stopped_rechunk_resumes(place: &CloudPlace, run: impl Fn(&str) -> Ran) {
    let writes = |request: &Request, part: &str| {
        request.method == "PUT" && request.target.replace("%2F", "/").contains(part)
    };
    let job = "rechunk in @/out --chunks time=-1,x=1 --resume";
    place.server.misbehave(move |request| writes(request, "/b/c/0/3").then_some(Mishap::Status(400)));
    assert_eq!(run(job).code, Some(1));
    assert_ne!(run("info @/out").code, Some(0));

    place.server.misbehave(|_| None);
    place.server.take_requests();
    run(job).ok();
    assert!(place.server.take_requests().iter().any(|request| writes(request, "/b/c/0/3")));
    run("verify in @/out").ok();

    run("rechunk in @/out --chunks time=2,x=2 --shards time=6,x=4 --overwrite").ok();
    run("rechunk @/out back --chunks time=3").ok();
    run("verify in back").ok();
}

fn a_repository_takes_commits(run: impl Fn(&str) -> Ran) {
    run("repo import in @/repo").ok();
    run("repo tag @/repo v1").ok();
    run("rechunk @/repo @/repo --chunks time=2,x=1 --overwrite").ok();
    run("verify in @/repo").ok();
    run("repo roll @/repo --dim time --by -2").ok();
    assert_eq!(run("verify in @/repo").code, Some(1));
    assert_eq!(run("repo log @/repo --json").ok().matches("\"parent_id\"").count(), 4);
    run("repo gc @/repo").ok();
    run("repo verify @/repo").ok();
    run("repo export @/repo first --ref v1").ok();
    run("verify in first").ok();
}
