//! Archives made here, so that they can be odd. The `tests` package reads some that Python wrote.

use std::io::Write;
use std::sync::Arc;

use flate2::write::DeflateEncoder;
use zarr_array::store::{
    ByteRange, MemoryStore, PutMode, Store, StoreErrorKind, StoreExt, StoreResult, ZipStore,
};
use zgrid_testkit::FaultyStore;

use super::{noise, open, read, suite};

#[derive(Clone, Copy, Default)]
struct Style {
    deflate: bool,
    zip64: bool,
}

/// Little-endian numbers, each with its width.
fn record(signature: &[u8], fields: &[(usize, usize)]) -> Vec<u8> {
    let fields =
        fields.iter().flat_map(|&(value, width)| (value as u64).to_le_bytes().into_iter().take(width));
    signature.iter().copied().chain(fields).collect()
}

fn archive(members: &[(&str, Vec<u8>)], style: Style) -> Vec<u8> {
    let (mut file, mut directory) = (Vec::new(), Vec::new());
    let narrow = |value| (if style.zip64 { usize::MAX } else { value }, 4);
    for (name, bytes) in members {
        let mut deflater = DeflateEncoder::new(Vec::new(), flate2::Compression::fast());
        deflater.write_all(bytes).unwrap();
        let (method, stored) =
            if style.deflate { (8, deflater.finish().unwrap()) } else { (0, bytes.clone()) };
        let mut crc = flate2::Crc::new();
        crc.update(bytes);
        let wide = record(b"\x01\0\x18\0", &[(bytes.len(), 8), (stored.len(), 8), (file.len(), 8)]);
        let extra = if style.zip64 { wide } else { Vec::new() };
        let start = [(45, 2), (0x800, 2), (method, 2), (0, 4), (crc.sum() as usize, 4)];
        let common = [&start[..], &[narrow(stored.len()), narrow(bytes.len()), (name.len(), 2)]].concat();
        let rest = [(extra.len(), 2), (0, 6), (0, 4), narrow(file.len())];
        directory.extend(
            [record(b"PK\x01\x02\x2d\x03", &common), record(b"", &rest), name.as_bytes().into(), extra]
                .concat(),
        );
        // The local header's extra field differs from the directory's, as it often does.
        file.extend(
            [&record(b"PK\x03\x04", &common), &b"\x04\0"[..], name.as_bytes(), b"UT\0\0", &stored].concat(),
        );
    }
    let (start, len, count) = (file.len(), directory.len(), members.len());
    file.extend(directory);
    if style.zip64 {
        file.extend(record(
            b"PK\x06\x06",
            &[(44, 8), (0, 4), (0, 8), (count, 8), (count, 8), (len, 8), (start, 8)],
        ));
        file.extend(record(b"PK\x06\x07", &[(0, 4), (start + len, 8), (1, 4)]));
    }
    let comment = b"a comment that holds PK\x05\x06 and goes on for a record's length";
    file.extend(record(
        b"PK\x05\x06",
        &[(0, 4), (count, 2), (count, 2), narrow(len), narrow(start), (comment.len(), 2)],
    ));
    [&file, &comment[..]].concat()
}

fn store_of(archive: &[u8]) -> StoreResult<ZipStore> {
    let outer = MemoryStore::new();
    outer.put("x.zip", archive, PutMode::Replace)?;
    ZipStore::open(Arc::new(outer), "x.zip")
}

const STYLES: [Style; 4] = [
    Style { deflate: false, zip64: false },
    Style { deflate: true, zip64: false },
    Style { deflate: false, zip64: true },
    Style { deflate: true, zip64: true },
];

#[test]
fn an_archive_reads_like_any_store() {
    for style in STYLES {
        let store = store_of(&archive(&suite::objects(), style)).unwrap();
        suite::reads(&store);
        suite::listings(&store);
        suite::refuses_writes(&store);
    }
}

#[test]
fn a_part_costs_no_more_than_it_must() {
    let bytes = noise(3 << 20, 0);
    for (style, most) in [(STYLES[0], 400), (STYLES[1], 7 << 19)] {
        let outer = FaultyStore::in_memory();
        outer.put("x.zip", &archive(&[("shard", bytes.clone())], style), PutMode::Replace).unwrap();
        let store = ZipStore::open(outer.shared(), "x.zip").unwrap();
        outer.reset();
        let reader = store.reader("shard").unwrap();
        for start in [1_500_000, 2_000_000, 3_000_000] {
            let mut part = Vec::new();
            reader.read(ByteRange::Span(start as u64..start as u64 + 100), &mut part).unwrap();
            assert_eq!(part, bytes[start..start + 100]);
        }
        assert!(outer.counts().bytes_read <= most, "{:?}", outer.counts());
    }
}

#[test]
fn names_are_tidied_and_the_last_of_a_name_counts() {
    let names = ["a/", "a\\c\\0", "./a/c/1", "/a/zarr.json", "a/c/1"];
    let members: Vec<_> = names.into_iter().zip(0..).map(|(name, n)| (name, vec![n])).collect();
    let store = store_of(&archive(&members, Style::default())).unwrap();
    assert_eq!(store.keys("").unwrap(), ["a/c/0", "a/c/1", "a/zarr.json"]);
    assert_eq!(store.get("a/c/1", 1).unwrap().unwrap(), [4]);

    for name in ["../evil", "a/../../evil", "a\\..\\..\\evil", "a\0b"] {
        let error = store_of(&archive(&[(name, vec![0])], Style::default())).unwrap_err();
        assert!(error.message().contains("leads outside it"), "{error}");
    }
}

#[test]
fn a_location_reaches_into_an_archive() {
    let folder = tempfile::tempdir().unwrap();
    let members =
        ["sst.zarr/zarr.json", "sst.zarr/temp/zarr.json", "__MACOSX/._sst.zarr"].map(|name| (name, vec![1]));
    std::fs::create_dir(folder.path().join("folder.zip")).unwrap();
    std::fs::write(folder.path().join("folder.zip/sst.ZIP"), archive(&members, STYLES[1])).unwrap();
    let path = format!("{}/folder.zip/sst.ZIP", folder.path().display());
    for (inside, keys) in [
        ("", &["temp/zarr.json", "zarr.json"][..]),
        ("/sst.zarr", &["temp/zarr.json", "zarr.json"]),
        ("/temp/", &["zarr.json"]),
        ("/sst.zarr/temp", &["zarr.json"]),
    ] {
        assert_eq!(open(&format!("{path}{inside}"), &[]).unwrap().keys("").unwrap(), keys);
    }
    #[cfg(feature = "cloud")]
    {
        let server = zgrid_testkit::Server::folder(folder.path().join("folder.zip"));
        let store = open(&format!("{}/sst.ZIP/temp?sig=1", server.url()), &[]).unwrap();
        assert_eq!(store.get("zarr.json", 1).unwrap().unwrap(), [1]);
    }

    let store = open(&path, &[]).unwrap();
    std::fs::write(&path, archive(&members[..2], STYLES[1])).unwrap();
    assert_eq!(store.get("zarr.json", 1).unwrap_err().kind(), StoreErrorKind::Changed);
}

#[test]
fn damage_never_gives_wrong_bytes() {
    let members = [("first", noise(40, 1)), ("other", vec![5; 300])];
    for style in STYLES {
        let whole = archive(&members, style);
        for at in 0..whole.len() {
            let flipped =
                [1, 0x80, 0xff].map(|bits| [&whole[..at], &[whole[at] ^ bits], &whole[at + 1..]].concat());
            for store in flipped.iter().map(|bytes| &bytes[..]).chain([&whole[..at]]).flat_map(store_of) {
                for (key, bytes) in &members {
                    // Damage to a name gives another name, which no checksum covers.
                    let renamed =
                        || store.keys("").unwrap().iter().any(|name| !["first", "other"].contains(&&**name));
                    match read(&store, key, ByteRange::Whole { limit: 1 << 20 }) {
                        Ok(None) => assert!(renamed(), "{key} vanishes with damage at {at}"),
                        Ok(Some(found)) => assert_eq!(&found, bytes, "damage at {at}"),
                        Err(error) => assert!(error.place().starts_with("memory://x.zip"), "{error}"),
                    }
                }
            }
        }
    }
}
