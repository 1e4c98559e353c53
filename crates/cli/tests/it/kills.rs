//! Commands that are killed or stopped at any moment.

use std::process::{Child, Command, Stdio};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use fastrand::Rng;
use grid_introspect::store::{self, Store, StoreExt};
use grid_introspect::{Array, CodecSpec, DataType, Group, Location};
use zgrid_testkit::{Mishap, S3Place, Server, cases, s3_place};

use crate::harness::Dir;

/// Each job, and whether it writes scratch.
const JOBS: [(&str, bool); 5] = [
    ("--chunks t=-1,y=8,x=16 --max-mem 1MiB --codec none --threads 1", true),
    ("--chunks t=-1,y=8,x=16 --max-mem 1MiB --codec none --threads 2", true),
    ("--chunks t=-1,y=8,x=16 --max-mem 1MiB --codec none --threads 2 --max-scratch 2MB", true),
    ("--chunks t=5,y=20,x=20 --shards t=10,y=60,x=60", false),
    ("--shards t=4", false),
];

const ARRAYS: [&str; 2] = ["a", "b"];

fn with_dataset() -> Dir {
    let dir = Dir::new();
    let group = Group::create(dir.store("in"), "").unwrap();
    for (name, days) in ARRAYS.into_iter().zip([60, 30]) {
        let builder = Array::builder([days, 128, 128], DataType::UInt32).chunks([1, 128, 128]);
        let builder = builder.dimension_names(["t", "y", "x"]).codecs([CodecSpec::crc32c()]);
        let values: Vec<u32> = (1..=days as u32 * 128 * 128).collect();
        group.create_array(name, builder).unwrap().write(.., &values).unwrap();
    }
    dir
}

fn start(dir: &Dir, line: &str) -> Child {
    dir.command().args(line.split_whitespace()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

fn timed(dir: &Dir, line: &str) -> Duration {
    let started = Instant::now();
    dir.run(line).ok();
    started.elapsed()
}

/// Kills the command at a random moment of `span`. If it has ended by then, this shortens `span` and gives false.
fn kill(dir: &Dir, line: &str, span: &mut Duration, rng: &mut Rng) -> bool {
    let (mut child, moment) = (start(dir, line), span.mul_f64(rng.f64()));
    std::thread::sleep(moment);
    child.kill().unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(matches!(output.status.code(), None | Some(0)), "{}", String::from_utf8_lossy(&output.stderr));
    if output.status.success() {
        *span = span.mul_f64(0.9);
    }
    !output.status.success()
}

fn values(store: &Arc<dyn Store>, name: &str) -> Option<Vec<u8>> {
    Array::open(store.clone(), name).ok().map(|array| array.read_raw(..).unwrap().into_packed().unwrap())
}

#[track_caller]
fn assert_whole_or_closed(dir: &Dir, target: &Arc<dyn Store>, job: &str) {
    let is_open = Group::open(target.clone(), "").is_ok();
    for name in ARRAYS {
        let found = values(target, name);
        assert!(
            found == values(&dir.store("in"), name) || found.is_none() && !is_open,
            "{job}: {name} has holes"
        );
    }
}

/// Scratch, drafts and job records.
fn litter(dir: &Dir) -> String {
    let mut find = Command::new("find");
    String::from_utf8(find.args([".", "-name", "*zgrid*"]).current_dir(dir.path("")).output().unwrap().stdout)
        .unwrap()
}

#[test]
fn a_killed_rechunk_is_complete_or_does_not_open_and_resumes() {
    let (dir, mut rng, mut kills) = (with_dataset(), Rng::with_seed(5), 0);
    let (target, wanted) = (dir.store("out"), cases(15).end);
    for (nth, (job, has_scratch)) in (1..).zip(JOBS) {
        dir.run(&format!("rechunk in staged {job} --stage 0 --part 0/1")).ok();
        let left = dir.store("staged").keys("").unwrap().concat();
        assert_eq!(left.contains("scratch"), has_scratch, "{job}");
        std::fs::remove_dir_all(dir.path("staged")).unwrap();

        let mut span = timed(&dir, &format!("rechunk in out {job} --overwrite"));
        let keys = target.keys("").unwrap();
        while kills < wanted * nth / JOBS.len() as u64 {
            // The first kill may fall while the old target is being deleted.
            for flag in ["--overwrite", "--resume"] {
                let line = format!("rechunk in out {job} {flag}");
                kills += u64::from(kill(&dir, &line, &mut span, &mut rng));
                assert_whole_or_closed(&dir, &target, job);
            }
            let flag = if rng.u8(..4) == 0 { "--overwrite" } else { "--resume" };
            let took = timed(&dir, &format!("rechunk in out {job} {flag}"));
            span = if flag == "--overwrite" { took } else { span };
            assert_whole_or_closed(&dir, &target, job);
            assert_eq!((target.keys("").unwrap(), litter(&dir)), (keys.clone(), String::new()), "{job}");
        }
    }
    println!("{kills} kills");
}

#[test]
fn a_rechunk_to_a_bucket_that_is_killed_at_any_request_resumes() {
    let Some(place) = s3_place() else { return };
    let (dir, mut rng) = (with_dataset(), Rng::with_seed(6));
    let target = store::open(&place.location, &place.options().into_iter().collect()).unwrap();
    let mut kills = 0;
    for (job, strategy) in [
        ("--chunks t=-1,y=16,x=64 --max-mem 3.5MiB --codec none --threads 2", "two-pass"),
        ("--chunks t=10,y=64,x=64", "one-pass"),
    ] {
        let line = |endpoint: String, flag: &str| {
            let options = S3Place { endpoint, ..place.clone() }.arguments().join(" ");
            // Hashing megabytes for a signature is slow in a debug build.
            format!(
                "rechunk in {} {job} {flag} {options} --storage-option unsigned_payload=true",
                place.location
            )
        };
        let proxy = Server::proxy(&place.endpoint);
        assert_eq!(dir.run(&line(proxy.url(), "--overwrite --json")).json()["strategy"], strategy);
        let (requests, keys) = (proxy.take_requests().len(), target.keys("").unwrap());
        for _ in 0..cases(4).end.div_ceil(2) {
            // The request that is under way at the kill still takes effect.
            let ((reached, moment), (killed, release)) = (mpsc::channel(), mpsc::channel::<()>());
            let (proxy, mut until) = (Server::proxy(&place.endpoint), rng.usize(..requests));
            proxy.misbehave(move |_| {
                until = until.wrapping_sub(1);
                if until == usize::MAX && reached.send(()).is_ok() {
                    let _ = release.recv();
                }
                None
            });
            let mut child = start(&dir, &line(proxy.url(), "--overwrite"));
            while moment.recv_timeout(Duration::from_millis(20)).is_err()
                && child.try_wait().unwrap().is_none()
            {}
            kills += u64::from(child.kill().and_then(|()| child.wait()).unwrap().code().is_none());
            drop((killed, moment));
            proxy.settle();
            assert_whole_or_closed(&dir, &target, job);
            dir.run(&line(place.endpoint.clone(), "--resume")).ok();
            assert_whole_or_closed(&dir, &target, job);
            assert_eq!((target.keys("").unwrap(), litter(&dir)), (keys.clone(), String::new()), "{job}");
        }
    }
    println!("{kills} kills");
    assert!(kills > 0);
}

/// The arrays of the repository `r`, on its branch and at its tag. It must verify.
fn versions(dir: &Dir) -> Vec<Option<(String, Vec<u8>)>> {
    let (verified, mut found) = (dir.run("repo verify r"), Vec::new());
    assert!(verified.code == Some(0) || verified.stderr.contains("there is no repository"), "{verified}");
    for (name, version) in [("a", "main"), ("b", "main"), ("b", "first")] {
        let location = Location::new(dir.path("r").join(name).to_str().unwrap()).with_ref(version);
        found.push(location.open().ok().map(|node| {
            let array = node.into_array().unwrap();
            (array.metadata().to_json().to_string(), array.read_raw(..).unwrap().into_packed().unwrap())
        }));
    }
    found
}

#[test]
fn a_repository_verifies_after_any_kill_and_holds_the_old_state_or_the_new() {
    let lines = [
        "repo import in r",
        "repo import in/b r/a --overwrite",
        "rechunk r/a r/a --chunks t=-1,y=8,x=16 --max-mem 5.5MiB --codec none --overwrite",
        "repo shift r b --by t=-1",
        "repo roll r --dim y --by -5",
        "repo gc r --expire 0s --grace 0s",
    ];
    let (dir, mut rng, mut kills) = (with_dataset(), Rng::with_seed(7), 0);
    for line in [
        "repo import in old",
        "repo tag old first",
        "repo roll old --dim x --by -1",
        "repo roll old --dim x --by 1",
    ] {
        dir.run(line).ok();
    }
    let two_passes = lines[2].replace("r/a r/a", "old/a old/a") + " --json --to-ref spare";
    dir.run("repo branch old spare").ok();
    assert_eq!(dir.run(&two_passes).json()["strategy"], "two-pass");
    for (nth, line) in (1..).zip(lines) {
        let reset = || {
            dir.store("r").delete_prefix("").unwrap();
            let mut copy = Command::new("cp");
            assert!(
                nth == 1
                    || copy.args(["-R", "old", "r"]).current_dir(dir.path("")).status().unwrap().success()
            );
        };
        let size = || dir.run("repo gc r --grace 0s --json").json()["bytes_kept"].as_u64().unwrap();
        reset();
        let (before, mut span) = (versions(&dir), timed(&dir, line));
        let (after, clean_size, is_collection) = (versions(&dir), size(), line.contains("gc"));
        assert!(after[0].is_some() && (before == after) == is_collection, "{line}");
        while kills < cases(18).end * nth / lines.len() as u64 {
            reset();
            kills += u64::from(kill(&dir, line, &mut span, &mut rng));
            let found = versions(&dir);
            assert!(found == before || found == after, "`{line}` was left half done");
            if found == before {
                dir.run(line).ok();
                assert!(versions(&dir) == after, "{line}");
            }
            // What the killed run wrote can be collected. Indexes vary a little in size.
            assert!(size().abs_diff(clean_size) < 20_000 && !litter(&dir).contains("scratch"), "{line}");
        }
    }
    println!("{kills} kills");
}

#[test]
fn a_signal_stops_the_job_and_says_how_to_go_on() {
    for (signal, stays_silent) in [("-INT", false), ("-TERM", false), ("-INT", true)] {
        let dir = Dir::new();
        let source = Array::builder([400], DataType::UInt32).chunks([1]).create(dir.store("in"), "a");
        source.unwrap().write(.., &Vec::from_iter(1..=400_u32)).unwrap();
        // The server holds every chunk back until the signal is sent, and the last for good. So the job can't finish.
        let (server, sent) = (Server::folder(dir.path("in")), Arc::new(OnceLock::new()));
        let (asked, first_request) = mpsc::channel();
        let gate = sent.clone();
        server.misbehave(move |request| {
            if request.target.contains("/c/") {
                let _ = asked.send(());
                gate.wait();
            }
            request.target.ends_with("/c/399").then_some(Mishap::Stall)
        });
        let options = "--storage-option stall_timeout=1h --storage-option requests=1";
        let line = format!("rechunk {}/a out --chunks 2 {options}", server.url());
        let child = start(&dir, &line);
        first_request.recv().unwrap();
        let mut send = Command::new("sh");
        assert!(send.args(["-c", &format!("kill {signal} {}", child.id())]).status().unwrap().success());
        if !stays_silent {
            sent.set(()).unwrap();
        }
        let output = child.wait_with_output().unwrap();
        sent.get_or_init(|| ());
        assert_eq!(output.status.code(), Some(1));
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("--resume")
                && !dir.path("out/zarr.json").exists()
        );
        server.misbehave(|_| None);
        dir.run(&format!("{line} --resume")).ok();
        dir.run("verify in/a out").ok();
    }
}
