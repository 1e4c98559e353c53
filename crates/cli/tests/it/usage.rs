//! What every command has in common.

use insta::assert_snapshot;

use crate::harness::Dir;

#[test]
fn wrong_usage_exits_with_2() {
    assert_snapshot!(Dir::new().run("completions cmd"), @r"
    error: invalid value 'cmd' for '<SHELL>'
      [possible values: bash, elvish, fish, powershell, zsh]

    For more information, try '--help'.
    [exit 2]
    ");
}

#[test]
fn completions_name_the_commands() {
    assert!(Dir::new().run("completions bash").ok().contains("completions"));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Dir::new().command().args(["completions", "zsh"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn a_file_in_place_of_a_store_is_named() {
    let dir = Dir::new();
    dir.write("era5.nc", "CDF");
    dir.write("a/zarr.json", r#"{"zarr_format": 3, "node_type": "group"}"#);
    assert_snapshot!(format!("{}{}", dir.run("info era5.nc").stderr, dir.run("info a/zarr.json").stderr), @r"
    error: era5.nc: not a netCDF, HDF5 or kerchunk file: it has the signature of none; check the path, or download it again
    error: a/zarr.json: no array or group here; name the folder, without zarr.json
    ");
}
