//! `zgrid rechunk --update` gives what a whole rechunk gives, and writes less.

use std::collections::HashSet;
use std::sync::Arc;

use fastrand::Rng;
use grid_introspect::rechunk::Error::TooLittleMemory;
use grid_introspect::rechunk::Options;
use grid_introspect::repo::Repository;
use grid_introspect::store::{MemoryStore, StoreExt};
use grid_introspect::{Array, DataType, Error, Group, Location, Place, Rechunk, Region};
use insta::assert_snapshot;
use zgrid_testkit::{FaultyStore, cases};

use crate::harness::Dir;

#[test]
fn a_day_added_to_a_year_rewrites_the_last_slab() {
    let dir = Dir::new();
    let session = Repository::create(dir.store("archive")).unwrap().writable_session("main").unwrap();
    let builder = Array::builder([365, 4, 6], DataType::Int32).chunks([1, 4, 6]);
    let days = builder.create(session.store(), "t").unwrap();
    days.write(.., &(1..=365 * 24).collect::<Vec<i32>>()).unwrap();
    session.commit("A year").unwrap();
    let update = || dir.run("rechunk archive copy --chunks 30,2,2 --update --json").json();
    dir.run("rechunk archive copy --chunks 30,2,2").ok();
    assert_eq!(update()["target_writes"], 0);

    days.append(0, &[-1; 24]).unwrap();
    session.commit("A day").unwrap();
    // It is never decoded, which would be outside the memory limit.
    dir.write("copy/t/c/12/0/0", "damaged");
    let report = update();
    assert_eq!((&report["source_reads"], &report["target_writes"]), (&6.into(), &6.into()));
    dir.run("verify archive copy").ok();

    dir.run("rechunk copy plain").ok();
    assert_snapshot!(dir.run("rechunk archive plain --chunks 30,2,2 --update"), @r"
    error: plain was not rechunked from this source, so it can't be updated; replace it with --overwrite
    --overwrite doesn't go with --update: leave --update out for that run, or remove the target.
    [exit 1]
    ");
    assert_snapshot!(dir.run("rechunk plain copy --chunks 30,2,2 --update"), @r"
    error: the source is not a snapshot of a repository, so nothing says what has changed; import it into one, or leave out --update
    [exit 1]
    ");
}

#[test]
fn an_aligned_shift_is_followed_by_a_shift_in_one_commit() {
    let dir = Dir::new();
    let session = Repository::create(dir.store("archive")).unwrap().writable_session("main").unwrap();
    let copies = Repository::create(dir.store("copy")).unwrap();
    let days = Array::builder([40, 6], DataType::Int32).chunks([1, 6]).create(session.store(), "t").unwrap();
    days.write(.., &(1..=240).collect::<Vec<i32>>()).unwrap();
    session.commit("Forty days").unwrap();
    dir.run("rechunk archive copy --chunks 10,2 --update").ok();
    let before = copies.ancestry("main").unwrap().count();

    session.shift_array("t", &[-10, 0]).unwrap();
    days.fill(30.., -1).unwrap();
    session.commit("Ten more").unwrap();
    assert_eq!(dir.run("rechunk archive copy --chunks 10,2 --update --json").json()["target_writes"], 3);
    assert!(dir.run("rechunk archive copy --chunks 10,2 --update --json").json()["snapshot_id"].is_null());
    assert_eq!(copies.ancestry("main").unwrap().count(), before + 1);
    dir.run("verify archive copy").ok();

    dir.run("rechunk archive plain --chunks 10,2").ok();
    let warning = |by: &str, copy: &str| {
        dir.run(&format!("repo shift archive t --by {by},0")).ok();
        let ran = dir.run(&format!("rechunk archive {copy} --chunks 10,2 --update"));
        dir.run(&format!("verify archive {copy}")).ok();
        ran.stderr
    };
    assert_snapshot!(warning("-10", "plain"), @"warning: plain/t is rewritten whole: its source has moved, and only a copy in a repository can follow; make one with `zgrid repo init`");
    assert_snapshot!(warning("-1", "copy"), @"warning: copy/t is rewritten whole: its source has moved by a part of one of its chunks or shards");
}

#[test]
fn a_shift_rewrites_the_border_whose_overhang_it_shows() {
    let dir = Dir::new();
    let session = Repository::create(dir.store("archive")).unwrap().writable_session("main").unwrap();
    dir.run("repo init copy").ok();
    let days = Array::builder([40, 2], DataType::Int32).chunks([1, 2]).create(session.store(), "t").unwrap();
    days.write(.., &(1..=80).collect::<Vec<i32>>()).unwrap();
    let update = |message: &str| {
        session.commit(message).unwrap();
        let report = dir.run("rechunk archive copy --chunks 10,2 --update --json").json();
        dir.run("verify archive copy").ok();
        [report["source_reads"].clone(), report["target_writes"].clone()]
    };
    update("Forty days");
    days.resize([35, 2]).unwrap();
    assert_eq!(update("Five fewer"), [0, 0]);
    session.shift_array("t", &[-10, 0]).unwrap();
    assert_eq!(update("Ten later"), [5, 1]);
}

#[test]
fn updates_after_random_edits_moves_and_resizes_equal_a_whole_rechunk() {
    let (mut spilled, mut bounded) = (0, 0);
    for seed in cases(9) {
        let (dir, mut rng) = (Dir::new(), Rng::with_seed(seed));
        let session = Repository::create(dir.store("archive")).unwrap().writable_session("main").unwrap();
        let root = Group::create(session.store(), "").unwrap();
        if rng.bool() {
            Repository::create(dir.store("copy")).unwrap();
        }
        let pair = |rng: &mut Rng, most: u64| [rng.u64(1..=most), rng.u64(1..=most)];
        let (from, to) =
            if seed % 3 == 0 { ([1, 40], [40, 1]) } else { (pair(&mut rng, 4), pair(&mut rng, 4)) };
        let builder = || Array::builder([24, 24], DataType::UInt32).chunks(from).codecs([]).fill_value(9_u32);
        root.create_array("a", builder()).unwrap();
        let mut options = Options::default().chunks(to);
        if seed % 3 != 0 && rng.bool() {
            options = options.shards(to.map(|edge| edge * 2));
        }
        let location = |name: &str| Location::new(dir.path(name).to_str().unwrap());
        for step in 1..6 {
            // The objects of the copy under the source chunks that were written, while nothing else happens.
            let mut touched = (step > 1).then(HashSet::new);
            for _ in 0..rng.u8(1..4) {
                let array = root.array("a").unwrap();
                let side = |&length: &u64| {
                    let start = rng.u64(..length);
                    start..rng.u64(start + 1..=length)
                };
                let region: Region = array.shape().iter().map(side).collect();
                let action = rng.u8(..9);
                touched = touched.filter(|_| action == 4 || action > 5);
                if let Some(touched) = &mut touched {
                    let (source, copy) =
                        (array.layout(), location("copy/a").open().unwrap().into_array().unwrap().layout());
                    for chunk in source.write_grid().chunks_in(&region) {
                        touched.extend(
                            copy.write_grid().chunks_in(&source.write_grid().chunk_region(&chunk).unwrap()),
                        );
                    }
                }
                match action {
                    0 | 1 => drop(session.shift_array("a", &[rng.i64(-2..3) * 2, rng.i64(-1..2)]).unwrap()),
                    2 | 3 => array.resize(pair(&mut rng, 30)).unwrap(),
                    4 => array.fill(region, 9_u32).unwrap(),
                    5 if root.array("b").is_ok() => root.delete("b").unwrap(),
                    5 => root.create_array("b", builder()).unwrap().fill(3, 4_u32).unwrap(),
                    _ => {
                        let values: Vec<_> = (0..region.element_count()).map(|_| rng.u32(..)).collect();
                        array.write(region, &values).unwrap();
                    }
                }
            }
            root.set_attribute("step", step).unwrap();
            session.commit("Edits").unwrap();
            // With little more than the least memory, maps need two passes to become series.
            let rechunk = |name: &str| {
                let within = |limit| {
                    Rechunk::new(&location("archive"), &location(name), options.clone().max_mem(limit))
                };
                let Err(Error::Rechunk(TooLittleMemory { needed, .. })) = within(0) else {
                    panic!("seed {seed}")
                };
                within(needed + 300).unwrap()
            };
            spilled += u32::from(rechunk("copy").job().plan().scratch_bytes() > 0);
            let report = rechunk("copy").update().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            if let Some(touched) = touched {
                assert!(report.target_writes <= touched.len() as u64, "seed {seed}, step {step}");
                bounded += 1;
            }
            rechunk(&format!("whole-{step}")).run().unwrap();

            let contents = |name: &str| {
                let group = location(name).open().unwrap().into_group().unwrap();
                let arrays = group.members().unwrap().into_iter().map(|(_, node)| node.into_array().unwrap());
                let arrays: Vec<_> =
                    arrays.map(|array| (array.metadata(), array.read::<u32>(..).unwrap())).collect();
                (group.metadata().attributes().clone(), arrays)
            };
            assert!(contents("copy") == contents(&format!("whole-{step}")), "seed {seed}, step {step}");
            assert!(dir.store("copy").keys("").unwrap().iter().all(|key| !key.contains("zgrid-job")));
        }
    }
    assert!(spilled > 0 && bounded > 0);
}

#[test]
fn an_update_touches_only_what_it_copied_and_survives_a_stop() {
    let dir = Dir::new();
    let [ours, _] = ["archive", "other"].map(|name| {
        let session = Repository::create(dir.store(name)).unwrap().writable_session("main").unwrap();
        Array::builder([6], DataType::Int32)
            .chunks([1])
            .create(session.store(), "t")
            .unwrap()
            .fill(.., 5)
            .unwrap();
        session.commit(name).unwrap();
        session
    });
    dir.run("rechunk archive copy --chunks 3").ok();
    dir.run("rechunk other/t copy/extra").ok();
    dir.run("rechunk archive copy --chunks 3 --update").ok();
    dir.run("verify other/t copy/extra").ok();
    assert!(
        dir.run("rechunk other copy --chunks 3 --update").stderr.contains("not rechunked from this source")
    );

    dir.write("copy/mask/land.tif", "irreplaceable");
    Array::builder([6], DataType::Int32).create(ours.store(), "mask").unwrap();
    ours.commit("A mask").unwrap();
    assert_eq!(dir.run("rechunk archive copy --chunks 3 --update").code, Some(1));
    assert!(dir.path("copy/mask/land.tif").exists());

    // What an update leaves if it is stopped while it rewrites an array.
    dir.write("stopped/zgrid-source.json", r#"{"zgrid_source": 1, "path": "t", "snapshot": null}"#);
    dir.write("stopped/c/0", "half");
    dir.run("rechunk archive/t stopped --chunks 3 --update").ok();
    dir.run("verify archive/t stopped").ok();

    // And what is left of a first run.
    dir.run("rechunk archive/t begun --chunks 3 --stage 0 --part 0/2").ok();
    dir.run("rechunk archive/t begun --chunks 3 --update").ok();
    dir.run("verify archive/t begun").ok();
}

#[test]
fn a_summary_is_written_as_often_for_many_changed_nodes_as_for_few() {
    let writes_of_the_root = |count: i32| {
        let repository = Repository::create(Arc::new(MemoryStore::new())).unwrap();
        let session = repository.writable_session("main").unwrap();
        let root = Group::create(session.store(), "").unwrap();
        for path in (0..count).flat_map(|nth| [format!("moved{nth}"), format!("lost{nth}/inner/a")]) {
            root.create_array(&path, Array::builder([4], DataType::Int32).chunks([2]))
                .unwrap()
                .fill(.., 7)
                .unwrap();
        }
        session.commit("First").unwrap();
        let copy = FaultyStore::in_memory();
        let update = || {
            let source = Place::in_session(repository.readonly_session("main").unwrap(), "");
            let job = Rechunk::between(source, Place::new(copy.shared(), ""), Options::default().chunks([2]));
            job.unwrap().update().unwrap();
        };
        update();
        for nth in 0..count {
            session.shift_array(&format!("moved{nth}"), &[-1]).unwrap();
            root.delete(&format!("lost{nth}")).unwrap();
        }
        session.commit("Second").unwrap();
        copy.reset();
        update();
        assert!(copy.inner().keys("").unwrap().iter().all(|key| !key.starts_with("lost")));
        assert_eq!(Array::open(copy.inner(), "moved0").unwrap().read::<i32>(..).unwrap(), [7, 7, 0, 0]);
        copy.log().iter().filter(|call| call.op.is_write() && call.key == "zarr.json").count()
    };
    assert_eq!(writes_of_the_root(12), writes_of_the_root(1));
}
