use zarr_meta::{ArrayMetadata, ChunkGrid, ChunkLayout, DataType, GridAxis, Region};

use super::layout::{target_layout, target_layouts};
use super::*;

fn spec(text: &str) -> Option<ChunkSpec> {
    (!text.is_empty()).then(|| text.parse().unwrap())
}

fn array(names: &str, layout: impl Into<ChunkLayout>) -> ArrayMetadata {
    let array = ArrayMetadata::new(layout, DataType::Float32).unwrap();
    let names: Vec<_> = names.split_whitespace().map(|name| Some(name.to_owned())).collect();
    if names.is_empty() { array } else { array.with_dimension_names(names).unwrap() }
}

fn regular(names: &str, shape: &[u64], chunks: &[u64]) -> ArrayMetadata {
    array(names, ChunkGrid::regular(shape, chunks).unwrap())
}

fn weather() -> ArrayMetadata {
    regular("time lat lon", &[90, 180, 360], &[1, 180, 360])
}

fn months() -> ArrayMetadata {
    array("time", ChunkGrid::rectilinear([GridAxis::from_edges(&[31, 28, 31]).unwrap()]).unwrap())
}

/// `chunks` or `chunks in shards`.
fn show(layout: &ChunkLayout) -> String {
    let axis =
        |axis: &GridAxis| axis.uniform_edge().map_or(AxisChunks::Edges(axis.declared_sizes()), Into::into);
    let grid = |grid: &ChunkGrid| ChunkSpec::positional(grid.axes().iter().map(axis)).to_string();
    let shards = layout.is_sharded().then(|| format!(" in {}", grid(layout.write_grid())));
    grid(layout.read_grid()) + &shards.unwrap_or_default()
}

fn one(source: &ArrayMetadata, chunks: &str, shards: &str) -> String {
    target_layout(source, &Region::whole(source.shape()), spec(chunks).as_ref(), spec(shards).as_ref())
        .map_or_else(|error| error.to_string(), |layout| show(&layout))
}

fn group(sources: &[ArrayMetadata], chunks: &str, shards: &str) -> String {
    let regions: Vec<_> = sources.iter().map(|source| Region::whole(source.shape())).collect();
    let members: Vec<_> =
        sources.iter().zip(&regions).map(|(source, region)| ("a", source, region)).collect();
    target_layouts(&members, spec(chunks).as_ref(), spec(shards).as_ref(), None)
        .map_or_else(|error| error.to_string(), |all| all.iter().map(show).collect::<Vec<_>>().join("; "))
}

#[test]
fn specs_read_as_people_type_them_and_print_as_they_read() {
    for (typed, clean) in [
        ("720,16,32", "720,16,32"),
        (" ( 720, 16 , 32, ) ", "720,16,32"),
        ("[1_000, -1, None]", "1000,-1,keep"),
        ("time = -1, lat=16,", "time=-1,lat=16"),
        ("{'time': -1, \"lat\": 'auto'}", "time=-1,lat=auto"),
        ("time=31 + 28+31", "time=31+28+31"),
        ("10X3+5,7x1", "10x3+5,7x1"),
        ("((31, 28, 31), (5,))", "31+28+31,5x1"),
        ("(1,2),(3,4)", "1+2,3+4"),
        ("'a,b'=1,x y=2", r#""a,b"=1,"x y"=2"#),
        ("AUTO", "auto"),
        ("keep", "{}"),
        ("(keep)", "keep,"),
        ("(auto)", "auto,"),
        ("auto:1 KiB", "auto:1024"),
        ("1x1000000000000", "1x1000000000000"),
        ("()", "()"),
        ("{}", "{}"),
    ] {
        assert_eq!(spec(typed).unwrap().to_string(), clean);
        assert_eq!(spec(typed), spec(clean));
    }
    assert_eq!(AxisChunks::from_edges(&[10, 10, 10, 5]), "10x3+5".parse().unwrap());
}

#[test]
fn malformed_specs_name_their_fault() {
    for (typed, fault) in [
        (" ", "no chunks are given"),
        ("1,0", "\"0\" is not a whole number from 1 up"),
        ("-2", "\"-2\" is not"),
        ("1.5", "\"1.5\" is not"),
        ("99999999999999999999", "is not a whole number"),
        ("1,,2", "a number is missing"),
        ("3+", "a number is missing"),
        ("720x16x32", "commas separate the axes"),
        ("time=1,5", "some entries have a name"),
        ("time=1 lat=5", "a comma is missing"),
        ("=1", "a name is missing"),
        ("(1,2", "no partner"),
        ("((),)", "lists no edges"),
    ] {
        let error = typed.parse::<ChunkSpec>().unwrap_err().to_string();
        assert!(error.contains(fault), "{typed}: {error}");
    }
}

#[test]
fn one_array_gets_what_is_asked_for() {
    assert_eq!(one(&weather(), "", ""), "1,180,360");
    assert_eq!(one(&weather(), "720,16,32", ""), "720,16,32");
    assert_eq!(one(&weather(), "time=-1,lat=16", ""), "90,16,360");
    assert_eq!(one(&weather(), "time=31+28+31+30", ""), "31+28+31+30,180,360");
    assert_eq!(one(&weather(), "auto", ""), "60,60,120");
    assert_eq!(one(&weather(), "auto:1KiB", ""), "6,6,6");
    assert_eq!(one(&weather(), "time=1,lat=auto,lon=auto", ""), "1,180,360");
    assert_eq!(one(&months(), "", ""), "31+28+31");
    assert_eq!(one(&months(), "10", ""), "10");
    assert_eq!(one(&regular("", &[], &[]), "auto", "auto"), "()");
}

#[test]
fn m9_a_whole_empty_axis_has_an_edge_of_one() {
    assert_eq!(one(&regular("", &[0, 2], &[5, 1]), "-1,-1", "-1,-1"), "1,2 in 1,2");
}

#[test]
fn m10_equal_looking_edges_stay_listed() {
    assert_eq!(one(&regular("", &[24], &[24]), "10+10+4", ""), "10x2+4");
}

#[test]
fn kept_edges_follow_the_selection() {
    assert_eq!(show(&target_layout(&months(), &[40..70].into(), None, None).unwrap()), "19+11");
    assert_eq!(show(&target_layout(&months(), &[40..40].into(), None, None).unwrap()), "31");
}

#[test]
fn shards_hold_whole_chunks() {
    assert_eq!(one(&weather(), "7,16,32", "time=-1,lat=64"), "7,16,32 in 91,64,32");
    assert_eq!(one(&weather(), "1,90,90", "time=31+28+31"), "1,90,90 in 31+28+31,90,90");
    assert_eq!(one(&weather(), "10,16,32", "auto:200KiB"), "10,16,32 in 20,32,64");
    let shards = ChunkGrid::regular(&[100, 100], &[60, 60]).unwrap();
    let sharded = array("y x", ChunkLayout::sharded(shards, &[10, 10]).unwrap());
    assert_eq!(one(&sharded, "", ""), "10,10");
    assert_eq!(one(&sharded, "20,7", "{}"), "20,7 in 60,7");
}

#[test]
fn refusals_say_what_would_work() {
    for (source, chunks, shards, message) in [
        (weather(), "tmie=5", "", "\"tmie\", which the array doesn't have; did you mean \"time\"?"),
        (weather(), "", "depth=5", "the shards name the dimension \"depth\""),
        (weather(), "depth=5", "", r#"the dimensions are ["lat", "lon", "time"]"#),
        (weather(), "lat=5,lat=6", "", "twice"),
        (weather(), "512x512", "", "for 1-dimensional arrays, but the array is 3-dimensional"),
        (weather(), "time=31+28", "", "on the axis \"time\", the chunk edges add up to 59"),
        (weather(), "lat=16", "lat=100", "not a multiple of the chunk edge 16; use 96 or 112"),
        (weather(), "lat=16", "lat=10", "use 16"),
        (months(), "", "90", "list the edges of the shards instead"),
        (regular("", &[4], &[2]), "x=1", "", "no axis has a name"),
    ] {
        assert!(one(&source, chunks, shards).contains(message), "{}", one(&source, chunks, shards));
    }
}

#[test]
fn one_request_serves_a_dataset() {
    let dataset = [
        weather(),
        regular("lon lat", &[360, 180], &[360, 180]),
        regular("time", &[90], &[90]),
        regular("level", &[5], &[2]),
        regular("", &[], &[]),
    ];
    assert_eq!(group(&dataset, "720,16,32", ""), "90,16,32; 32,16; 90; 2; ()");
    assert_eq!(group(&dataset, "time=720,lat=16", ""), "90,16,360; 360,16; 90; 2; ()");
    assert_eq!(group(&dataset, "", "time=30"), "1,180,360 in 30,180,360; 360,180; 90 in 90; 2; ()");
    assert!(group(&dataset, "levle=1", "").ends_with("which no array has; did you mean \"level\"?"));
    assert!(group(&dataset, "1,1,1,1", "").contains("the largest array is 3-dimensional"));
    assert!(group(&dataset, "lat=16", "lat=40").starts_with("array \"a\": on the axis \"lat\""));
}

#[test]
fn small_pyramid_levels_get_clipped_chunks_and_shards() {
    let levels = [1000, 500, 100, 25].map(|side| regular("", &[3, side], &[1, 10]));
    assert_eq!(group(&levels, "1,64", "3,512"), "1,64 in 3,512; 1,64 in 3,512; 1,64 in 3,128; 1,25 in 3,25");
}
