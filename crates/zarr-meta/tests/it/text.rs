//! Sizes, counts and names.

use zarr_meta::text::*;

#[test]
fn sizes_are_read_as_people_type_them() {
    for (typed, size) in [
        ("2000", 2000),
        ("2,000", 2000),
        ("2_000 bytes", 2000),
        ("256MiB", 256 << 20),
        ("256mi", 256 << 20),
        ("2GB", 2_000_000_000),
        ("2g", 2_000_000_000),
        (" 1.5 GiB ", 3 << 29),
        ("1.1kB", 1100),
        ("1e9", 1_000_000_000),
        ("0", 0),
        ("18446744073709551615B", u64::MAX),
    ] {
        assert_eq!(parse_bytes(typed), Ok(size), "{typed}");
    }
    for typed in ["", "GiB", "1,5 GiB", "-1", "2 GiG", "1iB", "16EiB", "1e30", "nan", "inf", "1 2"] {
        assert!(parse_bytes(typed).is_err(), "{typed}");
    }
}

#[test]
fn sizes_and_counts_are_printed_for_reading() {
    assert_eq!(
        [0u64, 576, 1536, 256 << 20, 10_368].map(bytes),
        ["0 B", "576 B", "1.5 KiB", "256 MiB", "10.1 KiB"]
    );
    assert_eq!([0u64, 999, 3952, 1_000_000].map(count), ["0", "999", "3,952", "1,000,000"]);
    assert_eq!([1u64, 2].map(|number| plural(number, "chunk")), ["1 chunk", "2 chunks"]);
}

#[test]
fn a_size_rounded_up_is_enough_when_typed_back() {
    let mut rng = fastrand::Rng::with_seed(1);
    for size in (0..2000).map(|_| rng.u64(..1 << 50) >> rng.u32(..50)) {
        assert!((size..=size + size / 90).contains(&parse_bytes(&bytes_up(size)).unwrap()), "{size}");
    }
}

#[test]
fn escaping_leaves_nothing_that_steers_a_terminal() {
    assert_eq!(escape("é 温度 \"a\\b\""), "é 温度 \"a\\b\"");
    assert_eq!(escape("\x1b[2J\r\n\u{9b}\u{202e}"), r"\u{1b}[2J\r\n\u{9b}\u{202e}");
}

#[test]
fn only_a_close_name_is_suggested() {
    let suggested =
        ["tmie", "TIME", "latitude", "depth", "x"].map(|typed| closest(typed, ["time", "lat", "y"]));
    assert_eq!(suggested, [Some("time"), Some("time"), Some("lat"), None, None]);
}
