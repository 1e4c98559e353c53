//! Real processes that run one job at the same time, as when a scheduler starts it twice.

use std::process::Stdio;

use grid_introspect::{Array, DataType};
use zgrid_testkit::{cases, s3_place};

use crate::harness::Dir;
use crate::ownership::bucket_options;

/// Each pair's target is `place` and a number.
fn pairs_leave_no_damage(place: &str, options: &str) {
    let dir = Dir::new();
    let builder = Array::builder([16, 96, 96], DataType::UInt32).chunks([1, 96, 96]).codecs([]);
    builder.create(dir.store("in"), "").unwrap().write(.., &Vec::from_iter(1..=16 * 96 * 96_u32)).unwrap();
    for nth in cases(8) {
        let shards = ["", "--shards 4,96,96"][nth as usize % 2];
        let flags =
            [["--resume"; 2], ["--overwrite"; 2], ["--resume", "--overwrite"], ["--stage 0 --part 0/1"; 2]];
        let (both, flags) = (format!("in {place}{nth} {options}"), flags[nth as usize / 2 % 4]);
        let job = format!("rechunk {both} --chunks 2,48,48 {shards} --codec gzip:1");
        let start = |flag| {
            let line = format!("{job} {flag}");
            dir.command()
                .args(line.split_whitespace())
                .stdout(Stdio::null())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap()
        };
        let ended = flags.map(start).map(|child| child.wait_with_output().unwrap());
        let told = ended.each_ref().map(|output| String::from_utf8_lossy(&output.stderr).into_owned());
        let succeeded = ended.iter().filter(|output| output.status.success()).count();
        if flags[0].contains("--part") {
            assert_eq!(succeeded, 2, "{told:?}");
            dir.run(&format!("{job} --finish")).ok();
        } else if succeeded == 0 {
            // Without a lock, each can shut the other out.
            assert!(!options.is_empty(), "{told:?}");
            dir.run(&format!("{job} {}", flags[1])).ok();
        } else if !options.is_empty() && flags[1] == "--overwrite" && told.concat().contains("run again") {
            // It may have begun to clear the result of the other run, whose last step then removed its record.
            dir.run(&format!("{job} --overwrite")).ok();
        }
        assert_eq!(dir.run(&format!("verify {both}")).code, Some(0), "{job} {flags:?}: {told:?}");
    }
}

#[test]
fn two_runs_at_once_leave_a_right_folder() {
    pairs_leave_no_damage("out", "");
}

#[test]
fn two_runs_at_once_leave_a_right_bucket() {
    let Some(place) = s3_place() else { return };
    pairs_leave_no_damage(&format!("{}/out", place.location), &bucket_options(&place, &place.endpoint));
}
