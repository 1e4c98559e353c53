use grid_introspect::store::StoreExt;
use grid_introspect::{Array, CodecSpec, DataType, Group};
use insta::assert_snapshot;

use crate::harness::Dir;

pub(crate) fn weather() -> &'static str {
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../data/weather.zarr")
}

fn with_maps() -> Dir {
    let dir = Dir::new();
    let builder =
        Array::builder([40, 30, 20], DataType::Int32).chunks([1, 30, 20]).codecs([CodecSpec::zstd(1)]);
    builder.create(dir.store("maps"), "").unwrap().write(.., &(1..=24_000).collect::<Vec<i32>>()).unwrap();
    dir
}

#[test]
fn the_included_dataset_becomes_time_series() {
    let dir = Dir::new();
    let ran = dir.run_args(["rechunk", weather(), "series.zarr", "--chunks", "time=-1,lat=6,lon=12"]);
    insta::with_settings!({filters => [(r"in [\d.]+ s \(.*/s\)", "in [time]"), (r"[\d.]+ KiB stored", "[size] stored")]}, {
        assert_snapshot!(ran, @r"Rechunked 571 KiB in 6 arrays in [time]: one-pass, 60 reads, 105 writes, [size] stored");
    });
    dir.run_args(["verify", weather(), "series.zarr"]).ok();
    let copy = Group::open(dir.store("series.zarr"), "").unwrap();
    let summary = copy.metadata().consolidated().unwrap().remove("t2m").unwrap().unwrap();
    assert_eq!(summary, copy.node("t2m").unwrap().metadata());
    assert_eq!(copy.array("t2m").unwrap().layout().chunks().unwrap(), [28, 6, 12]);
}

#[test]
fn a_selection_by_name_cuts_every_array_that_has_the_dimension() {
    let dir = Dir::new();
    dir.run_args(["rechunk", weather(), "part.zarr", "--select", "time=3:9,lon=-10:"]).ok();
    let (source, copy) =
        (Group::open(dir.store(weather()), "").unwrap(), Group::open(dir.store("part.zarr"), "").unwrap());
    let bits = |values: Vec<f32>| values.into_iter().map(f32::to_bits).collect::<Vec<_>>();
    let expected = source.array("sst").unwrap().read((3..9, .., -10..)).unwrap();
    assert_eq!(bits(copy.array("sst").unwrap().read(..).unwrap()), bits(expected));
    assert_eq!([copy.array("time").unwrap().shape(), copy.array("lat").unwrap().shape()], [[6], [36]]);
    let refusal = dir.run_args(["rechunk", weather(), "other.zarr", "--select", "tmie=3:9"]);
    assert!(refusal.stderr.contains("did you mean \"time\""), "{refusal}");
}

#[test]
fn the_run_counts_what_the_plan_said() {
    let dir = with_maps();
    let options = "maps out --chunks -1,3,4 --codec none --max-mem 300000 --json";
    let (plan, run) =
        (dir.run(&format!("plan {options}")).json(), dir.run(&format!("rechunk {options}")).json());
    for field in ["strategy", "source_reads", "target_writes", "peak_bytes", "scratch_bytes"] {
        assert!(!plan[field].is_null() && plan[field] == run[field], "{field}");
    }
}

#[test]
fn a_job_that_cannot_start_writes_nothing() {
    let dir = with_maps();
    assert_snapshot!(dir.run("rechunk mpas out --chunks 40,3,4"), @r"
    error: mpas: no array or group here; check the path
    [exit 1]
    ");
    assert_snapshot!(dir.run("rechunk maps out --chunks 40,3,4 --max-mem 1KiB"), @r"
    error: maps: 1 KiB of memory is too little for these chunks; set --max-mem to 152KiB or more
    [exit 1]
    ");
    assert_snapshot!(dir.run("rechunk maps out --chunks 40,3"), @r"
    error: the chunks are for 2-dimensional arrays, but the array is 3-dimensional; give an entry for each axis, separated by commas, or name the dimensions as in time=720
    [exit 1]
    ");
    assert_snapshot!(dir.run("rechunk maps out --chunks 40,3,4 --shards 40,6,8 --zarr-format 2"), @r"
    error: maps: the target can't hold this array: Zarr v2 has no shards or rectilinear grids; use plain regular chunks, or Zarr v3
    [exit 1]
    ");
    assert_snapshot!(dir.run("rechunk maps out --select ::2"), @r"
    error: maps: a rechunk copies one box; select ranges without steps, lists or masks
    [exit 1]
    ");
    assert_eq!(dir.run("rechunk maps out --part 0/2 --stage 0 --overwrite").code, Some(2));
    assert_eq!(dir.run("rechunk maps out --part 2/2 --stage 0").code, Some(2));
    let document = std::fs::read_to_string(dir.path("maps/zarr.json")).unwrap();
    dir.write("maps/zarr.json", document.replace("zstd", "sz3"));
    assert_snapshot!(dir.run("rechunk maps out --chunks 40,3,4"), @r#"
    error: maps: the codec "sz3" is not supported; write the array again with another codec, or add it with zarr_codecs::register
    [exit 1]
    "#);
    assert!(!dir.path("out").exists());
}

#[test]
fn a_corrupt_chunk_leaves_a_target_that_resumes_but_does_not_open() {
    for chunks in ["40,3,4", "1,30,20"] {
        let dir = with_maps();
        let good = std::fs::read(dir.path("maps/c/17/0/0")).unwrap();
        dir.write("maps/c/17/0/0", &good[..good.len() / 2]);
        let failure = dir.run(&format!("rechunk maps out --chunks {chunks}"));
        assert!(
            failure.stderr.starts_with("error: maps/c/17/0/0: ") && failure.stderr.contains("--resume"),
            "{failure}"
        );
        assert_eq!((failure.code, dir.run("info out").code), (Some(1), Some(1)));
        dir.write("maps/c/17/0/0", good);
        dir.run(&format!("rechunk maps out --chunks {chunks} --resume")).ok();
        dir.run("verify maps out").ok();
    }
}

#[test]
fn what_is_at_the_target_is_kept_unless_it_is_zarr_and_may_go() {
    let dir = with_maps();
    dir.run("rechunk maps out --chunks 40,3,4").ok();
    assert_snapshot!(dir.run("rechunk maps out --chunks 40,5,5"), @r"
    error: out: the target exists; replace it with --overwrite, or choose another
    [exit 1]
    ");
    assert_snapshot!(dir.run("rechunk maps out --chunks 40,5,5 --resume"), @r"
    error: out: the target is complete, but not by this job or not of the source as it is now (its metadata differs); replace it with --overwrite, or choose another
    [exit 1]
    ");
    assert_snapshot!(dir.run("rechunk maps out --chunks 40,3,4 --select 0:40 --resume"), @"The target is complete: 93.8 KiB");
    assert_eq!(dir.run("rechunk maps out --chunks 40,3,4 --resume --json").json()["target_writes"], 0);
    dir.run("rechunk maps out --chunks 40,30,10 --overwrite").ok();
    assert_eq!(dir.store("out").keys("").unwrap(), ["c/0/0/0", "c/0/0/1", "zarr.json"]);

    dir.write("papers/thesis.tex", "irreplaceable");
    assert_snapshot!(dir.run("rechunk maps papers --overwrite"), @r#"
    error: papers: it holds files that are not Zarr, such as "thesis.tex", which are never deleted; choose another target
    [exit 1]
    "#);
    assert_eq!(dir.store("papers").keys("").unwrap(), ["thesis.tex"]);
}

#[test]
fn parts_run_in_stages_and_belong_to_one_job() {
    let dir = with_maps();
    dir.run("rechunk maps plain --codec none").ok();
    let job = "rechunk plain out --chunks -1,1,2 --max-mem 12000";
    assert_snapshot!(dir.run(&format!("{job} --finish")), @r"
    error: out: no job has been started here; run its parts first
    [exit 1]
    ");
    assert_snapshot!(dir.run(&format!("{job} --stage 0 --part 0/2")), @r"Ran part 0/2 of stage 0 (stages 0 to 2): 20 reads, 0 writes, 0 B stored");
    assert_snapshot!(dir.run(&format!("{job} --stage 1 --part 0/2")), @r"
    error: out: stage 0 lacks 2 of its 4 tasks; run all of its parts first
    This part is unfinished, and may be run again.
    [exit 1]
    ");
    assert_snapshot!(dir.run(&format!("{job} --stage 3 --part 0/2")), @r"
    error: there is no stage 3: the job has 3, numbered from 0
    [exit 1]
    ");
    assert_snapshot!(dir.run("rechunk plain out --chunks -1,2,2 --resume"), @r"
    error: out: it holds another unfinished job: it writes other chunks, codecs or attributes; start again with --overwrite, or choose another target
    [exit 1]
    ");
    let other = dir.run("rechunk plain out --chunks -1,2,2 --stage 0 --part 0/2");
    assert!(other.stderr.contains("--overwrite doesn't go with --part"), "{other}");
    assert_snapshot!(dir.run(job), @r"
    error: out: it holds an unfinished job; go on with --resume, or start again with --overwrite
    [exit 1]
    ");
    let parts = [(0, 1), (1, 1), (1, 0), (2, 0), (2, 1)]
        .map(|(stage, nth)| format!("--stage {stage} --part {nth}/2"));
    for part in parts.iter().map(String::as_str).chain(["--finish"]) {
        assert!(!dir.path("out/zarr.json").exists());
        dir.run(&format!("{job} {part}")).ok();
    }
    dir.run("verify maps out").ok();
    assert_eq!(dir.store("out").list_dir("").unwrap().folders, ["c"]);
}

#[test]
fn overlapping_places_are_refused_before_any_write() {
    let dir = with_maps();
    let before = dir.store("").keys("").unwrap();
    assert_snapshot!(dir.run("rechunk maps ./maps/ --overwrite"), @r"
    error: the source maps is also the target ./maps; give the target a place of its own
    [exit 1]
    ");
    assert_snapshot!(dir.run("rechunk maps maps/copy"), @r"
    error: the target maps/copy lies inside the source maps; give the target a place of its own
    [exit 1]
    ");
    assert_snapshot!(dir.run("rechunk maps . --overwrite"), @r"
    error: the source maps lies inside the target .; give the target a place of its own
    [exit 1]
    ");
    assert_snapshot!(dir.run("rechunk maps out --scratch maps/c"), @r"
    error: the scratch maps/c lies inside the source maps; give the scratch a place of its own
    [exit 1]
    ");
    assert_snapshot!(dir.run("rechunk maps out --scratch out/tmp"), @r"
    error: the scratch out/tmp lies inside the target out; give the scratch a place of its own
    [exit 1]
    ");
    assert_eq!(dir.store("").keys("").unwrap(), before);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("maps", dir.path("link")).unwrap();
        assert!(
            dir.run("rechunk maps link --overwrite")
                .stderr
                .contains("the source maps is also the target link")
        );
    }
}

#[cfg(unix)]
#[test]
fn overwriting_removes_a_link_and_not_what_it_leads_to() {
    let dir = with_maps();
    Group::create(dir.store("out"), "").unwrap();
    std::os::unix::fs::symlink("../maps", dir.path("out/linked")).unwrap();
    dir.run("rechunk maps out --overwrite").ok();
    dir.run("verify maps out").ok();
    assert!(!dir.path("out/linked").exists());
}
