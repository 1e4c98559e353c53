//! Dates in `info` and `read`.

use grid_introspect::{Array, DataType, Group};

use crate::harness::Dir;

/// Three steps of twelve hours, from a day that only the 360-day calendar has.
fn model_run() -> Dir {
    let dir = Dir::new();
    let group = Group::create(dir.store("a.zarr"), "").unwrap();
    let time = Array::builder([3], DataType::Float64).dimension_names(["time"]);
    let time = time.attribute("units", "days since 2000-02-30").attribute("calendar", "360_day");
    group.create_array("time", time).unwrap().write(.., &[0.0, 0.5, 1.0]).unwrap();
    for (name, shape, names) in
        [("maps", [3, 2, 2], ["time", "y", "x"]), ("series", [2, 2, 3], ["y", "x", "time"])]
    {
        let array = group.create_array(name, Array::builder(shape, DataType::Int32).dimension_names(names));
        array.unwrap().write(.., &Vec::from_iter(0..12)).unwrap();
    }
    dir
}

#[test]
fn info_shows_the_first_and_last_date() {
    let (dir, span) = (model_run(), "2000-02-30 to 2000-03-01");
    assert!(dir.run("info a.zarr").ok().contains(span));
    assert!(
        dir.run("info a.zarr/series").ok().contains(&format!("time 0:3 is {span}, in the 360_day calendar"))
    );
    assert!(dir.run("info a.zarr/series --json").ok().contains(r#""last": "2000-03-01""#));
}

#[test]
fn read_shows_dates_wherever_time_lies() {
    let dir = model_run();
    let read = |arguments: &str| dir.run(&format!("read a.zarr/{arguments}")).ok().to_owned();
    assert_eq!(read("time"), "0.0\n0.5\n1.0\n");
    assert_eq!(read("time --select ::-2 --dates"), "time 2  2000-03-01  1.0\ntime 0  2000-02-30  0.0\n");
    assert_eq!(
        read("maps --select :2,0 --dates"),
        "time 0  2000-02-30T00:00  0 1\ntime 1  2000-02-30T12:00  4 5\n"
    );
    assert_eq!(read("maps --select -1 --dates"), "time 2  2000-03-01\n8 9\n10 11\n");
    assert_eq!(read("maps --select ::2,:1 --dates"), "time 0  2000-02-30\n0 1\n\ntime 2  2000-03-01\n8 9\n");
    assert_eq!(
        read("series --select 0,:,::2 --dates"),
        "columns: time 0  2000-02-30, time 2  2000-03-01\n0 2\n3 5\n"
    );
    assert!(dir.run("read a.zarr/maps --dates --format json").stderr.contains("text only"));
}

#[test]
fn info_dates_a_variable_of_files() {
    let (dir, daily) = (Dir::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../../data/daily"));
    for (files, dates) in [
        ("2024-01-02.nc", "time 0:4 is 2024-01-02T00:00 to 2024-01-02T18:00"),
        ("*.nc", "time 0:28 is 2024-01-01T00:00 to 2024-01-07T18:00"),
    ] {
        let ran = dir.run_args(["info", &format!("{daily}/{files}/t2m")]);
        assert!(ran.ok().contains(dates), "{ran}");
    }
}
