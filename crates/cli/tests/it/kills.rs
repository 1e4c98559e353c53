//! Rechunks that are killed or stopped at any moment.

use std::process::{Child, Command, Stdio};
use std::time::Instant;

use grid_introspect::store::StoreExt;
use grid_introspect::{Array, CodecSpec, DataType, Group};
use zgrid_testkit::cases;

use crate::harness::Dir;

const JOBS: [&str; 4] = [
    "--chunks t=-1,y=8,x=16 --max-mem 1MiB --codec none",
    "--chunks t=-1,y=8,x=16 --max-mem 1MiB --codec none --max-scratch 2MB",
    "--chunks t=5,y=20,x=20 --shards t=10,y=60,x=60",
    "--shards t=4",
];

fn with_dataset() -> Dir {
    let dir = Dir::new();
    let group = Group::create(dir.store("in"), "").unwrap();
    for (name, days) in [("a", 60), ("b", 30)] {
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

#[test]
fn a_killed_job_is_complete_or_does_not_open_and_resumes() {
    let (dir, mut rng) = (with_dataset(), fastrand::Rng::with_seed(5));
    let read = |root: &str, name: &str| {
        Array::open(dir.store(root), name).ok().map(|array| array.read::<u32>(..).unwrap())
    };
    let expected = ["a", "b"].map(|name| (name, read("in", name)));
    for job in JOBS {
        let started = Instant::now();
        dir.run(&format!("rechunk in out {job} --overwrite")).ok();
        let (duration, keys) = (started.elapsed(), dir.store("out").keys("").unwrap());
        for _ in cases(3) {
            // The first kill may fall while the old target is being deleted.
            for flag in ["--overwrite", "--resume"] {
                let mut child = start(&dir, &format!("rechunk in out {job} {flag}"));
                std::thread::sleep(duration.mul_f64(rng.f64()));
                child.kill().and_then(|()| child.wait()).unwrap();
                let is_open = Group::open(dir.store("out"), "").is_ok();
                for (name, values) in &expected {
                    let found = read("out", name);
                    assert!(
                        found == *values || (found.is_none() && !is_open),
                        "{job}: {name} opens with holes"
                    );
                }
            }
            dir.run(&format!("rechunk in out {job} --resume")).ok();
            assert!(expected.iter().all(|(name, values)| read("out", name) == *values), "{job}");
            assert_eq!(dir.store("out").keys("").unwrap(), keys, "{job}");
            let drafts =
                Command::new("find").arg(dir.path("out")).args(["-name", "*zgrid*"]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&drafts.stdout), "", "{job}");
        }
    }
}

#[test]
fn a_signal_stops_the_job_and_says_how_to_go_on() {
    for signal in ["-INT", "-TERM"] {
        let dir = with_dataset();
        // The server holds every chunk back until the signal is sent, so the job can't finish first.
        let (server, sent) =
            (zgrid_testkit::Server::folder(dir.path("in")), std::sync::Arc::new(std::sync::OnceLock::new()));
        let (asked, first_request) = std::sync::mpsc::channel();
        let gate = sent.clone();
        server.misbehave(move |request| {
            if request.target.contains("/c/") {
                let _ = asked.send(());
                gate.wait();
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            None
        });
        let line = format!("rechunk {}/a out --chunks 2,64,64", server.url());
        let child = start(&dir, &line);
        first_request.recv().unwrap();
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill {signal} {}", child.id())])
                .status()
                .unwrap()
                .success()
        );
        sent.set(()).unwrap();
        let output = child.wait_with_output().unwrap();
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
