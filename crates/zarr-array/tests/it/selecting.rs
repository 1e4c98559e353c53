//! Selections, in Rust and as text.

use zarr_array::{Array, Error, Index, Region, Selection};

use crate::support::*;

/// 1 to 24 in four rows.
fn table() -> Array {
    let array = made(ints([4, 6]).chunks([2, 3]).dimension_names(["y", "x"]));
    count_up(&array);
    array
}

#[test]
fn every_kind_of_index_reads_what_it_says() {
    let array = table();
    let read = |selection: Selection| array.read::<i32>(selection).unwrap();
    assert_eq!(read((1..3, 3..).into()), [10, 11, 12, 16, 17, 18]);
    assert_eq!(read((-1, -1).into()), [24]);
    assert_eq!(read((vec![0, 3], vec![1, 4]).into()), [2, 5, 20, 23]);
    assert_eq!(read((vec![true, false, true, false], ..=0).into()), [1, 13]);
    assert_eq!(read((0, -3..=-1).into()), [4, 5, 6]);
    assert_eq!(read((Index::stepped(.., -2), Index::stepped(1..5, -3)).into()), [23, 20, 11, 8]);
    assert_eq!(read((Index::ELLIPSIS, 2usize).into()), [3, 9, 15, 21]);
    assert_eq!(read(Region::from([3..4, 0..2]).into()), [19, 20]);
    assert_eq!(read(Selection::all().along("x", 0).along("y", 2..)), [13, 19]);
    assert_eq!(read((..).into()), Vec::from_iter(1..=24));
}

#[test]
fn text_reads_what_numpy_does() {
    let array = table();
    for (text, shape, values) in [
        ("0:2,5", &[2][..], &[6, 12][..]),
        (" [0:2, 5] ", &[2], &[6, 12]),
        ("(1, 2,)", &[], &[9]),
        ("[3, 0], -1", &[2], &[24, 6]),
        ("[1],[0,0]", &[1, 2], &[7, 7]),
        ("[[1],[0,0]]", &[1, 2], &[7, 7]),
        ("[True,false,false,false],−1", &[1], &[6]),
        ("...,::-4", &[4, 2], &[6, 2, 12, 8, 18, 14, 24, 20]),
        ("0,4:1:-1", &[3], &[5, 4, 3]),
        ("0,-2:-7:-2", &[3], &[5, 3, 1]),
        ("0,:3:-1", &[2], &[6, 5]),
        ("3:1", &[0, 6], &[]),
        ("[]", &[0, 6], &[]),
        ("x=1:3, y = -1", &[2], &[20, 21]),
        ("2,x=0", &[], &[13]),
    ] {
        let read = array.read_raw(text.parse::<Selection>().unwrap()).unwrap();
        assert_eq!((read.shape(), &read.to_vec::<i32>().unwrap()[..]), (shape, values), "{text}");
    }
    assert_eq!("".parse(), Ok(Selection::all()));
}

#[test]
fn clipped_slices_are_pythons() {
    let array = made(ints([5]).chunks([2]));
    let values = count_up(&array);
    let ends = || (-7..=7).map(Some).chain([None]);
    for (start, stop, step) in
        ends().flat_map(|a| ends().flat_map(move |b| [-3, -1, 1, 2].map(|c| (a, b, c))))
    {
        // CPython's `PySlice_AdjustIndices`.
        let (low, high) = if step < 0 { (-1, 4) } else { (0, 5) };
        let adjust = |end: i64| (if end < 0 { end + 5 } else { end }).clamp(low, high);
        let from = start.map_or(if step < 0 { high } else { low }, adjust);
        let to = stop.map_or(if step < 0 { low } else { high }, adjust);
        let picked = (0..).map(|nth| from + nth * step).take_while(|at| (to - at) * step > 0);
        let read = array.read::<i32>(Selection::from(Index::slice(start, stop, step)).clipped()).unwrap();
        assert_eq!(
            read,
            picked.map(|at| values[at as usize]).collect::<Vec<_>>(),
            "{start:?}:{stop:?}:{step}"
        );
    }
}

#[test]
fn malformed_text_names_the_part_at_fault() {
    for (text, part) in
        [("0:a", "0:a"), ("1,,2", ""), ("1.5", "1.5"), ("[1,2", "[1,2"), ("1:2:3:4", "1:2:3:4"), ("]", "]")]
    {
        let message = text.parse::<Selection>().unwrap_err().to_string();
        assert!(message.starts_with(&format!("{part:?} is not an index")), "{message}");
    }
    assert!("x=1,2".parse::<Selection>().unwrap_err().to_string().contains("follows a named axis"));
}

#[test]
fn a_selection_that_does_not_fit_is_an_error_and_writes_nothing() {
    let array = table();
    let before = contents(array.store());
    for (text, expected) in [
        ("4,0", r#"on axis 0 ("y") of length 4, the index 4 is out of bounds"#),
        ("-5", "the index -5 is out of bounds"),
        ("0,2:7", "reaches 7 is out of bounds"),
        ("[0,9223372036854775807]", "out of bounds"),
        ("[true]", "the mask has 1 entries"),
        ("::0", "the step can't be 0"),
        ("0,0,0", "3 indices, but the array has 2 axes"),
        ("...,...", "only once"),
        ("z=0", r#"no dimension "z"; it has ["y", "x"]"#),
        ("0,y=1", "selected twice"),
    ] {
        let outcome = array.fill(text.parse::<Selection>().unwrap(), 7);
        assert!(matches!(outcome, Err(Error::Selection { .. })), "{text}");
        fails_with(outcome, expected);
    }
    fails_with(array.read::<i32>(u64::MAX), "out of bounds");
    assert_eq!(contents(array.store()), before);
}

#[test]
fn a_box_is_known_as_one() {
    let metadata = table().metadata();
    let region = |text: &str| text.parse::<Selection>().unwrap().resolve(&metadata).unwrap().as_region();
    assert_eq!(region("1,[2,3,4]"), Some([1..2, 2..5].into()));
    assert_eq!((region("::2"), region("::-1")), (None, None));
    let dataset_wide =
        Selection::all().along("time", 3).along("x", 1..).restricted_to(&metadata.dimension_names());
    assert_eq!(dataset_wide.resolve(&metadata).unwrap().as_region(), Some([0..4, 1..6].into()));
}

#[test]
fn far_apart_elements_of_a_vast_grid_cost_only_their_chunks() {
    let array = made(ints([1 << 62, 1 << 62]).chunks([2, 2]));
    let corners = (Index::stepped(.., (1 << 62) - 1), vec![-1, 0]);
    array.write(corners.clone(), &[1, 2, 3, 4]).unwrap();
    assert_eq!(array.read::<i32>(corners).unwrap(), [1, 2, 3, 4]);
    assert_eq!(array.get::<i32>((Index::stepped(.., i64::MIN), 0)).unwrap(), 4);
    assert!(matches!(array.read::<i32>(..), Err(Error::OutOfMemory { .. })));
    array.fill(.., 0).unwrap();
    assert_eq!(chunk_keys(&array), [""; 0]);
}
