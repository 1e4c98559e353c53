//! Rechunks whose target fails, and what it costs to go on.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use grid_introspect::rechunk::{IfExists, Job, Options, Strategy};
use grid_introspect::repo::Repository;
use grid_introspect::store::{LocalStore, MemoryStore, Profile, PutMode, ReadOnly, Store, StoreExt};
use grid_introspect::{Array, CodecSpec, DataType, Group, Node, Place, Rechunk};
use zgrid_testkit::{Call, FaultyStore, Op};

use crate::corpus::Outcome;
use crate::transfers::hashes;

/// A store in memory that the planner takes for a disk.
fn disk() -> FaultyStore {
    let (store, mut profile) = (FaultyStore::in_memory(), Profile::default());
    profile.writer_buffer = 0;
    store.set_profile(profile);
    store
}

/// A group of arrays of maps, with these numbers of steps.
fn maps(steps: &[u64]) -> Outcome<Node> {
    let group = Group::create(Arc::new(MemoryStore::new()), "")?;
    for (nth, &steps) in steps.iter().enumerate() {
        let builder = Array::builder([steps, 40, 40], DataType::UInt32).chunks([1, 40, 40]).codecs([]);
        group
            .create_array(&format!("a{nth}"), builder)?
            .write(.., &Vec::from_iter(1..=steps as u32 * 1600))?;
    }
    Ok(Node::Group(group))
}

fn options(chunks: [u64; 3], scratch: &Arc<dyn Store>) -> Options {
    Options::default().chunks(chunks).max_mem(80_000).scratch(scratch.clone()).if_exists(IfExists::Resume)
}

fn writes_chunk(call: &Call) -> bool {
    matches!(call.op, Op::Put(_)) && call.key.contains("/c/")
}

/// What a kill would leave of a store now.
fn left_by_a_kill(store: &FaultyStore) -> Outcome<Arc<dyn Store>> {
    let (store, copy) = (store.inner(), disk().shared());
    let mut keys = store.keys("")?;
    // A marker vouches only for objects that are no newer than itself.
    keys.sort_by_key(|key| key.contains("/done/"));
    for key in keys {
        if let Some(bytes) = store.get(&key, u64::MAX)? {
            copy.put(&key, &bytes, PutMode::Replace)?;
        }
    }
    Ok(copy)
}

/// Checkpoints are taken beside the work, which in memory outruns them. So the test holds writes back, one early on
/// and all from 90% on, until a kill would cost no more than is allowed.
#[test]
fn a_job_killed_at_ninety_percent_redoes_at_most_a_quarter() -> Outcome<()> {
    for (steps, chunks, strategy) in [
        (&[200][..], [3, 20, 20], Strategy::OnePass),
        (&[200], [200, 2, 4], Strategy::TwoPass),
        (&[200], [1, 40, 40], Strategy::Copy),
        (&[30, 200, 10], [3, 20, 20], Strategy::OnePass),
        (&[200, 200, 200], [200, 2, 4], Strategy::TwoPass),
    ] {
        let (source, target, scratch) = (maps(steps)?, disk(), disk());
        let job = Job::new(&source, target.shared(), "", options(chunks, &scratch.shared()))?;
        assert_eq!(job.plan().strategy(), strategy);
        let (reads, writes) = (job.plan().source_reads() as u64, job.plan().target_writes() as u64);
        let gates = Arc::new([OnceLock::new(), OnceLock::new()]);
        let (held, seen) = (gates.clone(), AtomicU64::new(0));
        target.before_each(move |call| {
            match writes_chunk(call).then(|| seen.fetch_add(1, Ordering::Relaxed)) {
                Some(nth) if nth == writes * 45 / 100 => *held[0].wait(),
                Some(nth) if nth >= writes * 9 / 10 => *held[1].wait(),
                _ => {}
            }
        });
        let expected = hashes(source.store())?;
        let comes_to_redo_at_most = |quarters: u64| -> Outcome<()> {
            // The clock only ends the wait for a checkpoint that never comes.
            let deadline = Instant::now() + Duration::from_secs(120);
            loop {
                let (target, scratch) = (left_by_a_kill(&target)?, left_by_a_kill(&scratch)?);
                let report = Job::new(&source, target.clone(), "", options(chunks, &scratch))?.run()?;
                if hashes(&target)? != expected || !scratch.keys("")?.is_empty() {
                    return Err("the resumed job left wrong values, or scratch".into());
                }
                let redone = (report.source_reads, report.target_writes);
                if redone.0 <= reads * quarters / 4 && redone.1 <= writes * quarters / 4 {
                    return Ok(());
                }
                if Instant::now() > deadline {
                    return Err(format!("{redone:?} of {reads} reads and {writes} writes were redone").into());
                }
            }
        };
        std::thread::scope(|scope| {
            let running = scope.spawn(|| job.run());
            let outcomes = [(0, 3), (1, 1)].map(|(gate, quarters)| {
                let outcome = comes_to_redo_at_most(quarters);
                gates[gate].get_or_init(|| ());
                outcome
            });
            running.join().unwrap().unwrap();
            assert!(outcomes.iter().all(Result::is_ok), "{steps:?} {strategy}: {outcomes:?}");
        });
    }
    Ok(())
}

#[test]
fn a_job_killed_once_an_arrays_scratch_is_gone_does_not_read_that_array_again() -> Outcome<()> {
    let (source, target, scratch) = (maps(&[200, 25])?, disk(), disk());
    let job = Job::new(&source, target.shared(), "", options([200, 2, 4], &scratch.shared()))?;
    let doomed = target.clone();
    scratch.before_each(move |call| {
        if call.op == Op::Delete && call.key.ends_with("/0-0") {
            doomed.fail_when(|_| true);
        }
    });
    assert!(job.run().is_err());
    scratch.before_each(|_| {});
    target.heal();
    assert!(job.run()?.source_reads <= 25);
    assert_eq!(hashes(&target.shared())?, hashes(source.store())?);
    Ok(())
}

#[test]
fn a_full_or_read_only_disk_stops_the_job_and_it_resumes() -> Outcome<()> {
    let source = maps(&[100, 20])?;
    for (chunks, is_scratch_full) in [([3, 20, 20], false), ([100, 2, 4], false), ([100, 2, 4], true)] {
        let (target, scratch) = (disk(), disk());
        let job = |target| Job::new(&source, target, "", options(chunks, &scratch.shared()));
        let writable = job(target.shared())?;
        (if is_scratch_full { &scratch } else { &target }).limit_space(300_000);
        let error = writable.run().unwrap_err().to_string();
        assert!(error.contains("space") && writable.can_resume(), "{error}");
        assert!(Node::open(target.shared(), "").is_err());
        target.heal();
        scratch.heal();

        let error = job(Arc::new(ReadOnly::new(target.shared()))).and_then(|job| job.run()).unwrap_err();
        assert!(error.to_string().contains("read-only"), "{error}");
        assert!(writable.run()?.resumed);
        assert_eq!((hashes(&target.shared())?, scratch.inner().keys("")?), (hashes(source.store())?, vec![]));
    }
    Ok(())
}

/// A power cut leaves files short, or with pages of zeros.
#[test]
fn damaged_scratch_is_written_again_and_sound_scratch_is_kept() -> Outcome<()> {
    if zgrid_testkit::skips_slow() {
        return Ok(());
    }
    let source = maps(&[500])?;
    let expected = hashes(source.store())?;
    for max_mem in [1 << 20, 200_000] {
        let (target, scratch) = (disk(), disk().shared());
        let options = options([500, 2, 40], &scratch).max_mem(max_mem).threads(1);
        let job = Job::new(&source, target.shared(), "", options)?;
        let damages: [fn(&mut Vec<u8>); 5] = [
            |_| {},
            |bytes| bytes[100] ^= 1,
            |bytes| bytes[200..300].fill(0),
            |bytes| bytes.truncate(bytes.len() - 8),
            Vec::clear,
        ];
        for (nth, damage) in (0..2).flat_map(|nth| damages.map(|damage| (nth, damage))) {
            target.inner().delete_prefix("")?;
            target.fail_when(writes_chunk);
            assert!(job.run().is_err());
            target.heal();
            let keys = scratch.keys("")?;
            let sound = scratch.get(&keys[nth], u64::MAX)?.unwrap();
            let mut bytes = sound.clone();
            damage(&mut bytes);
            scratch.put(&keys[nth], &bytes, PutMode::Replace)?;
            let reads = job.run()?.source_reads;
            // What a merge pass wrote is made again from the pass before, with no read.
            assert!(reads <= if bytes == sound { 0 } else { 500 / 4 }, "{reads} reads for {}", keys[nth]);
            assert_eq!(hashes(&target.shared())?, expected);
        }
    }
    Ok(())
}

/// Such a job has no record and can't be resumed, so nothing would find its scratch later.
#[test]
fn a_failed_job_into_a_repository_leaves_no_scratch() -> Outcome<()> {
    let (folder, home) = (tempfile::tempdir()?, disk());
    let session = Repository::create(home.shared())?.writable_session("main")?;
    session.set_memory(1 << 16);
    let scratch: Arc<dyn Store> = Arc::new(LocalStore::new(folder.path()));
    let target = FaultyStore::new(session.store());
    let job =
        Job::new(&maps(&[2000])?, target.shared(), "", options([2000, 2, 4], &scratch).max_mem(5 << 20))?;
    assert_eq!(job.plan().strategy(), Strategy::TwoPass);
    target.fail_when(writes_chunk);
    assert!(job.run().is_err());
    assert_eq!(scratch.keys("")?, [""; 0]);
    Ok(())
}

/// Scratch is raw, so no codec's limit applies to it.
#[test]
fn no_chunk_of_a_blosc_job_passes_the_codecs_limit() -> Outcome<()> {
    let builder = Array::builder([176, 226, 55_115], DataType::Float32).chunks([20, 20, 55_115]);
    let source =
        builder.codecs([CodecSpec::blosc("lz4", 5, "shuffle")]).create(Arc::new(MemoryStore::new()), "")?;

    let (target, scratch) = (disk(), disk().shared());
    let options = options([80, 60, 365], &scratch).max_mem(3_000_000_000);
    let job = Job::new(&Node::Array(source.clone()), target.shared(), "", options)?;
    assert!(job.plan().peak_bytes() <= 3_000_000_000 && job.plan().target_writes() == 3 * 4 * 151);
    let whole = Options::default().chunks([176, 226, 55_115]).max_mem(1 << 40);
    let error = Job::new(&Node::Array(source), target.shared(), "", whole).unwrap_err().to_string();
    assert!(error.contains("blosc holds at most"), "{error}");
    Ok(())
}

#[test]
fn a_resumed_copy_of_a_snapshot_writes_its_note_again_so_that_its_sync_covers_it() -> Outcome<()> {
    let session = Repository::create(disk().shared())?.writable_session("main")?;
    Array::builder([4], DataType::UInt8).chunks([2]).create(session.store(), "")?.fill(.., 1_u8)?;
    session.commit("An array")?;
    let (target, options) = (disk(), Options::default().if_exists(IfExists::Resume));
    let job = Rechunk::between(Place::in_session(session, ""), Place::new(target.shared(), ""), options)?;
    target.fail_when(|call| call.op.is_write() && call.key == "zarr.json");
    assert!(job.run().is_err());
    assert!(target.inner().stat("zgrid-source.json")?.is_some());

    target.heal().reset();
    job.run()?;
    assert!(target.log().iter().any(|call| call.op.is_write() && call.key == "zgrid-source.json"));
    Ok(())
}
