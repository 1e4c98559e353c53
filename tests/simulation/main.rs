//! Commands that share one target, in random orders of their requests.
//!
//! Each history runs two or three commands on a folder, with or without locks, or on a bucket. Between their turns
//! it kills them, loses requests and replies, cuts the power, and changes or removes the source and the target.
//! Three things must hold:
//!
//! - Whenever the target opens, it holds the values of a source.
//! - When a command succeeds, the target has held the values of its source.
//! - The last command, run once more, ends well, and what it wrote survives a power cut.
//!
//! A history is excused if the target opens with damage that came after the job's last look: from a stranger, or
//! in a bucket from a run that was shut out.
//!
//! The seed fixes the commands, the faults and the turns. Within one command, threads and checkpoints keep their own
//! pace, so a failure prints all that happened. `ZGRID_TEST_SEED` names the first seed.

mod bucket;
mod command;
mod data;
mod history;
mod medium;
mod stores;
mod world;

use std::collections::BTreeMap;

use history::History;
use zgrid_testkit::cases;

#[test]
fn a_target_that_opens_is_right_and_success_means_that_it_is() {
    let first: u64 = std::env::var("ZGRID_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let (seeds, mut counts) = (cases(300), BTreeMap::<_, u64>::new());
    let mut failed = Vec::new();
    for seed in seeds.clone().map(|seed| first + seed) {
        let mut history = History::new(seed);
        if let Err(fault) = history.run() {
            println!("{}\nseed {seed}: {fault}\n", history.world.story());
            failed.push(seed);
        }
        history.counts.into_iter().for_each(|(what, count)| *counts.entry(what).or_default() += count);
    }
    println!("{counts:?}");
    assert!(failed.is_empty(), "the seeds {failed:?} failed");
    if seeds.end >= 300 {
        let kinds = ["succeeded", "two passes", "locked out", "taken over", "source changed", "failed"];
        assert!(kinds.iter().all(|kind| counts.contains_key(kind)), "{counts:?}");
        assert!(counts.get("excused") < Some(&(seeds.end / 8)), "{counts:?}");
    }
}
