//! Appends against a formula: their values, their requests, and what a kill or a rival leaves.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rechunk::{ChunkSpec, Error, Job, Options, Part, Report, Result, Strategy};
use zarr_array::store::{LocalStore, MemoryStore, PutMode, Store, StoreExt};
use zarr_array::{Array, DataType, Group, Node};
use zarr_meta::{IndexLocation, NodeMetadata, ZarrFormat};
use zgrid_testkit::{FaultyStore, Op};

const WIDTH: u64 = 6;

/// Some runs of steps hold only the fill value.
fn value(step: u64, place: u64) -> i32 {
    if step / 3 % 4 == 2 { 0 } else { (step * 100 + place + 1) as i32 }
}

/// The values of each array for some steps: `a` is time by x, and `b` x by time.
fn values(name: &str, steps: Range<u64>) -> Vec<i32> {
    match name {
        "a" => steps.flat_map(|step| (0..WIDTH).map(move |x| value(step, x))).collect(),
        "b" => (0..WIDTH).flat_map(|x| steps.clone().map(move |step| -value(step, x))).collect(),
        _ => steps.map(|step| 10 + step as i32).collect(),
    }
}

fn memory() -> Arc<dyn Store> {
    Arc::new(MemoryStore::new())
}

fn source_with(steps: Range<u64>, (along, across): (u64, u64), names: &[&str]) -> Node {
    let (group, length) = (Group::create(memory(), "").unwrap(), steps.end - steps.start);
    for &name in names {
        let (shape, chunks, dimensions) = match name {
            "a" => (vec![length, WIDTH], vec![along, across], vec!["time", "x"]),
            "b" => (vec![WIDTH, length], vec![across, along], vec!["x", "time"]),
            _ => (vec![length], vec![along], vec!["time"]),
        };
        let array = Array::builder(shape, DataType::Int32).chunks(chunks).dimension_names(dimensions);
        group.create_array(name, array).unwrap().write(.., &values(name, steps.clone())).unwrap();
    }
    group.consolidate().unwrap();
    Node::open(group.store().clone(), "").unwrap()
}

const ALL: [&str; 3] = ["a", "b", "time"];

fn source(steps: Range<u64>) -> Node {
    source_with(steps, (2, 4), &ALL)
}

fn spec(text: &str) -> ChunkSpec {
    text.parse().unwrap()
}

fn options() -> Options {
    Options::default().append("time").threads(1)
}

fn append(source: &Node, target: &Arc<dyn Store>) -> Result<Report> {
    Job::new(source, target.clone(), "", options())?.run()
}

fn make(target: &Arc<dyn Store>, source: &Node, options: Options) {
    Job::new(source, target.clone(), "", options).unwrap().run().unwrap();
}

fn layouts() -> [Options; 4] {
    let chunked = options().chunks(spec("time=4,x=3"));
    [
        chunked.clone(),
        chunked.format(ZarrFormat::V2),
        options().chunks(spec("time=2,x=3")).shards(spec("time=8,x=6")),
        options().chunks(spec("time=3+4,x=3")),
    ]
}

fn objects(store: &dyn Store) -> BTreeMap<String, Vec<u8>> {
    let keys = store.keys("").unwrap().into_iter();
    // A job that is under way may delete one meanwhile.
    keys.filter_map(|key| Some((key.clone(), store.get(&key, u64::MAX).unwrap()?))).collect()
}

fn copy_of(store: &dyn Store) -> Arc<dyn Store> {
    let copy = memory();
    objects(store).iter().for_each(|(key, bytes)| copy.put(key, bytes, PutMode::Replace).unwrap());
    copy
}

/// The length of each array, and then of each in the consolidated metadata. All values in view must be right.
fn lengths(target: &Arc<dyn Store>, names: &[&str]) -> Vec<u64> {
    let summary = Group::open(target.clone(), "").unwrap().metadata().consolidated().unwrap();
    let (mut own, mut summarised) = (Vec::new(), Vec::new());
    for &name in names {
        let (array, axis) = (Array::open(target.clone(), name).unwrap(), usize::from(name == "b"));
        own.push(array.shape()[axis]);
        assert_eq!(array.read::<i32>(..).unwrap(), values(name, 0..array.shape()[axis]), "{name}");
        let Ok(NodeMetadata::Array(entry)) = &summary[name] else { panic!("{name} has no summary") };
        summarised.push(entry.shape()[axis]);
    }
    assert!(summarised.iter().all(|length| *length == summarised[0] && own.iter().all(|own| own >= length)));
    [own, summarised].concat()
}

fn assert_complete(target: &Arc<dyn Store>, names: &[&str], length: u64) {
    assert_eq!(lengths(target, names), vec![length; 2 * names.len()]);
    assert!(!target.keys("").unwrap().iter().any(|key| key.contains("zgrid")));
}

#[test]
fn random_appends_give_every_step_once() {
    let mut rng = fastrand::Rng::with_seed(16);
    for round in 0..20 {
        let (target, mut length) = (memory(), rng.u64(1..8));
        let (along, across) = (rng.u64(1..6), rng.u64(1..7));
        let chunks = options().chunks(spec(&format!("time={along},x={across}")));
        let layout = match round % 5 {
            0 => chunks,
            1 => chunks.format(ZarrFormat::V2),
            2 => chunks.shards(spec(&format!("time={},x={}", along * rng.u64(1..5), across * rng.u64(1..3)))),
            3 => chunks.shards(spec(&format!("time={}+{}", along * 2, along * 6))),
            _ => options().chunks(spec(&format!("time={along}+7,x={across}"))),
        };
        make(&target, &source(0..length), layout);
        for _ in 0..4 {
            let first = if rng.bool() { length } else { rng.u64(..=length) };
            let (end, skipped) = (first + rng.u64(1..25), rng.u64(..=first.min(3)));
            let source = source_with(first - skipped..end + 1, (rng.u64(1..6), rng.u64(1..7)), &ALL);
            let selection = format!("time={skipped}:-1").parse::<zarr_array::Selection>().unwrap();
            let planned = |limit| {
                Job::new(&source, target.clone(), "", options().select(selection.clone()).max_mem(limit))
            };
            let job = match planned(if rng.bool() { 1 } else { 1 << 30 }) {
                Err(Error::TooLittleMemory { needed, .. }) => planned(needed).unwrap(),
                job => job.unwrap(),
            };
            let appended = job.run().unwrap().plan.appended().unwrap().clone();
            let expected = (length, end.saturating_sub(length), end.min(length) - first);
            assert_eq!((appended.stored, appended.added, appended.repeated), expected);
            length = length.max(end);
            assert_complete(&target, &ALL, length);
        }
    }
}

#[test]
fn an_append_through_scratch_keeps_the_border() {
    let (shape, target) = ([90, 64, 64], memory());
    let all = Vec::from_iter(1..=90 * 64 * 64);
    let maps = Array::builder(shape, DataType::Int32).chunks([1, 64, 64]).create(memory(), "").unwrap();
    maps.write(.., &all).unwrap();
    let job = |steps: &str, limit| {
        let options = Options::default().append("0").chunks([64, 4, 4]).shards([128, 8, 8]).max_mem(limit);
        let options = options.select(steps.parse::<zarr_array::Selection>().unwrap()).scratch(memory());
        Job::new(&Node::Array(maps.clone()), target.clone(), "", options)
    };
    job(":70", 1 << 30).unwrap().run().unwrap();
    let limits = (1..200).map(|nth| nth << 14);
    let mut jobs = limits.filter_map(|limit| job("70:", limit).ok());
    let two_pass = jobs.find(|job| job.plan().strategy() == Strategy::TwoPass).unwrap();
    assert!(two_pass.plan().warnings()[0].contains("adds them again"));
    two_pass.run().unwrap();
    assert_eq!(Array::open(target, "").unwrap().read::<i32>(..).unwrap(), all);
}

#[test]
fn whole_chunks_move_undecoded_and_keep_another_fill_value() {
    let array = |steps, fill: i32| {
        let builder = Array::builder([steps, WIDTH], DataType::Int32).chunks([2, 3]).fill_value(fill);
        builder.dimension_names(["time", "x"]).create(memory(), "").unwrap()
    };
    let (stored, new) = (array(4, 0), array(5, -1));
    new.write(..2, &values("a", 0..2)).unwrap();
    assert_eq!(append(&Node::Array(new), stored.store()).unwrap().plan.strategy(), Strategy::Copy);
    stored.refresh().unwrap();
    assert_eq!(stored.read::<i32>(..).unwrap(), [vec![0; 24], values("a", 0..2), vec![-1; 18]].concat());
}

#[test]
fn a_shard_whose_index_comes_first_grows() {
    let builder = Array::builder([5, WIDTH], DataType::Int32).chunks([2, 3]).shards([8, 6]);
    let builder = builder.index_location(IndexLocation::Start).dimension_names(["time", "x"]);
    let stored = builder.create(memory(), "").unwrap();
    stored.write(.., &values("a", 0..5)).unwrap();
    append(&source(5..19).into_group().unwrap().node("a").unwrap(), stored.store()).unwrap();
    stored.refresh().unwrap();
    assert_eq!(stored.read::<i32>(..).unwrap(), values("a", 0..19));
}

fn is_document(key: &str) -> bool {
    ["zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata"].iter().any(|name| key.ends_with(name))
}

#[test]
fn only_the_border_is_touched_whatever_the_length() {
    for layout in &layouts()[..3] {
        let calls = [45, 45 + 24 * 40].map(|length| {
            let target = FaultyStore::in_memory();
            make(&target.inner(), &source(0..length), layout.clone());
            append(&source(length..length + 5), &target.shared()).unwrap();
            assert_complete(&target.inner(), &ALL, length + 5);

            let (stored, log) = (Array::open(target.inner(), "a").unwrap().metadata(), target.log());
            let border = length / stored.layout().write_grid().max_chunk_shape()[0];
            for call in &log {
                assert!(
                    call.op != Op::List || !ALL.iter().any(|name| call.key.starts_with(name)),
                    "{call:?}"
                );
                if let Some(object) =
                    call.key.strip_prefix("a/").and_then(|key| stored.key_encoding().parse(key, 2))
                {
                    assert!(
                        if call.op == Op::Read { object[0] == border } else { object[0] >= border },
                        "{call:?}"
                    );
                }
            }
            // Checkpoints go by the clock, and read only the job's own objects.
            log.iter().filter(|call| !call.key.contains("zgrid")).count()
        });
        assert_eq!(calls[0], calls[1]);
    }
}

#[test]
fn a_border_chunk_is_read_once_whatever_the_source_s_chunks() {
    let target = FaultyStore::in_memory();
    make(&target.inner(), &source(0..3), options().chunks(spec("time=16,x=6")));
    append(&source_with(3..9, (1, 1), &ALL), &target.shared()).unwrap();
    assert_eq!(target.log().iter().filter(|call| call.op == Op::Read && call.key == "a/c/0/0").count(), 1);
}

#[test]
fn data_goes_first_then_shapes_and_the_summary_last() {
    let target = FaultyStore::in_memory();
    make(&target.inner(), &source(0..5), layouts()[1].clone());
    append(&source(5..14), &target.shared()).unwrap();
    let mut order = Vec::new();
    for call in target.log().into_iter().filter(|call| !call.key.contains("zgrid")) {
        match call.op {
            Op::Sync => order.push("sync".to_owned()),
            Op::Put(PutMode::Replace) if is_document(&call.key) => order.push(call.key),
            Op::Put(PutMode::Replace) | Op::Delete => order.push("data".into()),
            Op::Put(_) => panic!("{call:?} isn't atomic"),
            _ => {}
        }
    }
    order.dedup();
    let expected = "sync data sync a/.zarray b/.zarray sync time/.zarray sync .zmetadata sync";
    assert_eq!(order.join(" "), expected);
}

#[test]
fn a_kill_at_any_write_shows_no_fill_and_the_same_command_goes_on() {
    for layout in layouts() {
        let (target, new, mut seen) = (FaultyStore::in_memory(), source(3..14), Vec::new());
        make(&target.inner(), &source(0..5), layout);
        // A kill leaves what the store holds at that moment, so one run gives every state.
        let states = Arc::new(Mutex::new(Vec::new()));
        let (store, kept) = (target.inner(), states.clone());
        target.before_each(move |call| {
            if call.op.is_write() {
                kept.lock().unwrap().push(copy_of(&*store));
            }
        });
        append(&new, &target.shared()).unwrap();
        assert_complete(&target.inner(), &ALL, 14);
        for left in states.lock().unwrap().iter() {
            let found = lengths(left, &ALL);
            assert!(found.iter().all(|length| [5, 14].contains(length)));
            seen.push(found);
            append(&new, left).unwrap();
            assert_complete(left, &ALL, 14);
        }
        seen.sort();
        seen.dedup();
        // Before any shape, between each two, before the summary, and after it.
        assert_eq!(seen.len(), 5, "{seen:?}");
    }
}

#[test]
fn a_store_that_fails_from_any_call_on_shows_no_fill() {
    let (names, first) = (["a", "time"], memory());
    let new = source_with(3..9, (4, 6), &names);
    make(&first, &source_with(0..5, (4, 6), &names), layouts()[2].clone());
    for nth in 0.. {
        let target = FaultyStore::new(copy_of(&*first));
        target.fail_call(nth).stay_down();
        if append(&new, &target.shared()).is_ok() {
            assert_complete(&target.inner(), &names, 9);
            break;
        }
        assert!(target.faults() > 0, "it failed by itself");
        assert!(lengths(&target.inner(), &names).iter().all(|length| [5, 9].contains(length)));
    }
}

#[test]
fn a_kill_while_the_target_is_made_is_gone_on_from() {
    let new = source(0..5);
    for nth in 0.. {
        let target = FaultyStore::in_memory();
        target.fail_write(nth).stay_down();
        let outcome = Job::new(&new, target.shared(), "", layouts()[0].clone()).unwrap().run();
        make(&target.inner(), &new, layouts()[0].clone());
        assert_complete(&target.inner(), &ALL, 5);
        if outcome.is_ok() {
            break;
        }
    }
}

#[test]
fn without_labels_the_record_keeps_a_killed_append_from_counting_twice() {
    let names = ["a", "b"];
    let (first, new) = (memory(), source_with(5..9, (2, 4), &names));
    make(&first, &source_with(0..5, (2, 4), &names), layouts()[0].clone());
    for nth in 0.. {
        let target = FaultyStore::new(copy_of(&*first));
        target.fail_write(nth).stay_down();
        assert!(append(&new, &target.shared()).is_err());
        // The append has ended once its record is gone.
        if lengths(&target.inner(), &names)[0] == 9
            && target.inner().stat("zgrid-job.json").unwrap().is_none()
        {
            break;
        }
        append(&new, &target.inner()).unwrap();
        assert_complete(&target.inner(), &names, 9);
    }
}

#[test]
fn what_a_killed_append_left_never_shows_in_another() {
    let target = FaultyStore::in_memory();
    make(&target.inner(), &source(0..5), options().chunks(spec("time=3,x=3")));
    let other = source(5..14);
    Array::open(other.store().clone(), "a").unwrap().fill(.., 77).unwrap();
    target.fail_when(|call| call.op.is_write() && is_document(&call.key)).stay_down();
    append(&other, &target.shared()).unwrap_err();
    // Steps 6 to 8 hold only fill, so their chunks have to go.
    append(&source(5..10), &target.inner()).unwrap();
    assert_complete(&target.inner(), &ALL, 10);
}

#[test]
fn the_next_steps_are_refused_while_arrays_differ_in_length() {
    let target = FaultyStore::in_memory();
    make(&target.inner(), &source(0..5), layouts()[0].clone());
    target.fail_when(|call| call.op.is_write() && call.key == "b/zarr.json").stay_down();
    append(&source(5..9), &target.shared()).unwrap_err();
    let refusal = |steps| append(&source(steps), &target.inner()).unwrap_err().to_string();
    assert!(refusal(9..11).contains("run it again first"));
    assert!(refusal(9..13).contains("other values"));
    append(&source(5..13), &target.inner()).unwrap();
    assert_complete(&target.inner(), &ALL, 13);
}

#[test]
fn steps_that_are_there_change_nothing_and_other_values_are_an_error() {
    for layout in layouts() {
        let target = FaultyStore::in_memory();
        make(&target.inner(), &source(0..5), layout);
        append(&source(5..41), &target.inner()).unwrap();
        let before = objects(&*target.inner());
        for steps in [0..41, 0..1, 3..7, 13..22, 37..41, 41..41] {
            let report = append(&source(steps.clone()), &target.shared()).unwrap();
            assert_eq!((report.plan.appended().unwrap().added, report.target_writes), (0, 0));
            for name in ["a", "b"].into_iter().filter(|_| !steps.is_empty()) {
                let changed = source(steps.clone());
                Array::open(changed.store().clone(), name).unwrap().fill((-1, -1), 7777).unwrap();
                let error = append(&changed, &target.shared()).unwrap_err().to_string();
                assert!(error.contains("other values") && error.contains("7777"), "{error}");
            }
        }
        assert!(target.log().iter().all(|call| !call.op.is_write() || call.key.contains("zgrid")));
        assert_eq!(objects(&*target.inner()), before);
    }
}

#[test]
fn a_missing_target_gets_the_chunks_that_were_asked_for() {
    let target = memory();
    make(&target, &source(0..2), options().chunks(spec("time=24,x=100")).shards(spec("time=96")));
    let layout = |name| Array::open(target.clone(), name).unwrap().layout();
    assert_eq!((layout("a").chunks(), layout("a").shards()), (Some(vec![24, WIDTH]), Some(vec![96, WIDTH])));
    assert_eq!(layout("time").chunks(), Some(vec![24]));

    let target = memory();
    make(&target, &source(0..2), options().chunks(spec("time=auto")));
    assert!(Array::open(target, "a").unwrap().layout().chunks().unwrap()[0] > 100);
}

#[test]
fn chunks_that_wait_for_more_steps_draw_no_advice() {
    let options =
        options().chunks(spec("time=100000")).select("x=:4".parse::<zarr_array::Selection>().unwrap());
    let job = Job::new(&source(0..2), memory(), "", options).unwrap();
    for plan in [job.plan().clone(), job.plan().with_max_mem(1 << 28).unwrap()] {
        assert!(plan.warnings().is_empty() && plan.appended().is_some(), "{:?}", plan.warnings());
    }
}

#[test]
fn a_source_that_changes_meanwhile_is_not_published() {
    for (name, is_while_running) in [("a", true), ("time", true), ("time", false)] {
        let (target, new) = (FaultyStore::in_memory(), source(5..9));
        make(&target.inner(), &source(0..5), layouts()[0].clone());
        let job = Job::new(&new, target.shared(), "", options()).unwrap();
        let array = Array::open(new.store().clone(), name).unwrap();
        if is_while_running {
            let last = format!("{name}/c/2");
            target.before_each(move |call| {
                if call.op.is_write() && call.key.starts_with(&last) {
                    array.fill(.., 0).unwrap();
                }
            });
        } else {
            array.fill(.., 0).unwrap();
        }
        let error = job.run().unwrap_err().to_string();
        assert!(error.contains("since the job began"), "{error}");
        assert_complete(&target.inner(), &ALL, 5);
    }
}

#[test]
fn a_plan_that_another_append_has_overtaken_is_refused() {
    let target = memory();
    make(&target, &source(0..5), layouts()[0].clone());
    let late = Job::new(&source(5..7), target.clone(), "", options()).unwrap();
    append(&source(5..9), &target).unwrap();
    assert!(matches!(late.run(), Err(Error::TargetLost { .. })));
    assert_complete(&target, &ALL, 9);
}

#[test]
fn on_a_disk_a_second_appender_is_refused_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Arc::new(LocalStore::new(folder.path())) as Arc<dyn Store>;
    make(&open(), &source(0..5), layouts()[0].clone());
    // The source is read while the first holds its claim.
    let (new, rival, refusals) =
        (FaultyStore::new(source(5..9).store().clone()), open(), Arc::new(Mutex::new(Vec::new())));
    let first = Job::new(&Node::open(new.shared(), "").unwrap(), open(), "", options()).unwrap();
    let noted = refusals.clone();
    new.before_each(move |call| {
        if call.key.starts_with("a/c/") {
            noted.lock().unwrap().push(append(&source(5..12), &rival).unwrap_err().to_string());
        }
    });
    first.run().unwrap();
    let refusals = refusals.lock().unwrap();
    assert!(
        !refusals.is_empty() && refusals.iter().all(|error| error.contains("is writing it")),
        "{refusals:?}"
    );
    assert_complete(&open(), &ALL, 9);
}

/// A bucket has no locks, so there the second appender takes over, and the first must find that out.
#[test]
fn in_a_bucket_the_appender_that_is_overtaken_fails_and_undoes_nothing() {
    use zarr_array::store::{RemoteStore, object_store::memory::InMemory};
    if zgrid_testkit::skips_slow() {
        return;
    }
    let mut overtaken = 0;
    for nth in 0.. {
        let target: Arc<dyn Store> = Arc::new(RemoteStore::new(Arc::new(InMemory::new())));
        make(&target, &source(0..5), layouts()[0].clone());
        let new = FaultyStore::new(source(5..7).store().clone());
        let first = Job::new(&Node::open(new.shared(), "").unwrap(), target.clone(), "", options()).unwrap();
        let (calls, rival) = (Arc::new(AtomicUsize::new(0)), target.clone());
        let counted = calls.clone();
        new.before_each(move |_| {
            if counted.fetch_add(1, Ordering::Relaxed) == nth {
                append(&source(5..12), &rival).unwrap();
            }
        });
        let outcome = first.run();
        if calls.load(Ordering::Relaxed) <= nth {
            outcome.unwrap();
            break;
        }
        assert!(matches!(outcome, Err(Error::TargetLost { .. })), "{outcome:?}");
        assert_complete(&target, &ALL, 12);
        overtaken += 1;
    }
    assert!(overtaken > 10);
}

#[test]
fn mistakes_are_refused_before_any_write() {
    let target = FaultyStore::in_memory();
    make(&target.inner(), &source(3..8), layouts()[0].clone());
    let refusal =
        |source: &Node, options| Job::new(source, target.shared(), "", options).unwrap_err().to_string();
    let lone = source(8..9).into_group().unwrap().node("a").unwrap();
    let skipping = source(6..9);
    Array::open(skipping.store().clone(), "time").unwrap().write(.., &[16, 18, 19]).unwrap();
    for (error, expected) in [
        (refusal(&source(8..9), options().append("tmie")), "did you mean \"time\""),
        (
            refusal(&source(8..9), options().if_exists(rechunk::IfExists::Overwrite)),
            "--append or --overwrite",
        ),
        (refusal(&source_with(8..9, (1, 1), &["a", "time"]), options()), "would fall behind"),
        (refusal(&source_with(8..9, (1, 1), &["a", "b", "c", "time"]), options()), "--drop-vars c"),
        (refusal(&lone, options()), "is an array, but"),
        (refusal(&source(0..9), options()), "only at the end"),
        (refusal(&skipping, options()), "has 18 where that has 17"),
    ] {
        assert!(error.contains(expected), "{error}");
    }
    let job = Job::new(&source(8..9), target.shared(), "", options()).unwrap();
    let part = job.run_part(Part::new(0, 0, 2).unwrap(), None, |_| std::ops::ControlFlow::Continue(()));
    for error in [job.start().unwrap_err(), part.unwrap_err(), job.finish(None).unwrap_err()] {
        assert!(error.to_string().contains("can't run in parts"));
    }
    assert!(target.log().iter().all(|call| !call.op.is_write()));
}
