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

#[test]
fn a_glob_that_the_shell_expanded_is_to_be_quoted() {
    let dir = Dir::new();
    ["d/1.nc", "d/2.nc", "d/3.nc"].iter().for_each(|file| dir.write(file, "CDF"));
    let tip = "as one glob in quotes, such as 'd/*.nc'";
    for line in [
        "verify d/1.nc d/2.nc out",
        "verify d/1.nc d/2.nc d/3.nc out",
        "read d/1.nc d/2.nc",
        "repo roll r --dim time --from d/1.nc d/2.nc",
    ] {
        let ran = dir.run(line);
        assert!(ran.code == Some(2) && ran.stderr.replace('\\', "/").contains(tip), "{ran}");
    }
    for line in ["verify a b c", "verify d/1.nc d/2.nc --wrong"] {
        let ran = dir.run(line);
        assert!(ran.code == Some(2) && !ran.stderr.contains("glob"), "{ran}");
    }
}
