//! Checking chunks, and comparing arrays.

use zarr_array::verify::{Report, Verifier};
use zarr_array::{Array, ArrayBuilder, CodecSpec, DataType, Group, Node, ZarrFormat};
use zgrid_testkit::{FaultyStore, Op};

use crate::support::*;

fn checked(node: Node) -> (Vec<String>, Report) {
    let mut findings = Vec::new();
    let tally = Verifier::new().check(&node, |finding| findings.push(finding.to_string())).unwrap();
    assert_eq!(tally.findings, findings.len() as u64);
    (findings, tally)
}

fn differences(a: &Array, b: &Array, max_bytes: u64) -> Vec<String> {
    let (mut findings, [a, b]) = (Vec::new(), [a, b].map(|array| Node::Array(array.clone())));
    Verifier::new().max_mem(max_bytes).compare(&a, &b, |finding| findings.push(finding.to_string())).unwrap();
    findings
}

#[test]
fn a_check_names_every_bad_chunk_and_goes_on() {
    let root = Group::create(memory(), "").unwrap();
    let checksummed = |builder: ArrayBuilder| builder.chunks([1]).codecs([CodecSpec::crc32c()]);
    count_up(&root.create_array("chunks", checksummed(ints([40]))).unwrap());
    count_up(&root.create_array("shards", checksummed(ints([8]).shards([4]))).unwrap());
    let (findings, tally) = checked(Node::Group(root.clone()));
    assert_eq!((findings.len(), tally.arrays, tally.chunks, tally.bytes), (0, 2, 48, 48 * 8));

    for (key, at) in
        [("chunks/c/9", 0), ("chunks/c/10", 7), ("shards/c/0", 8), ("shards/c/0", 24), ("shards/c/1", 40)]
    {
        let mut bytes = object(root.store(), key);
        bytes[at] ^= 1;
        put(root.store(), key, bytes);
    }
    put(root.store(), "broken/zarr.json", "[]");
    let (findings, _) = checked(Node::Group(root));
    let places = [
        "broken/zarr.json:",
        "c/9:",
        "c/10:",
        "c/0, inner chunk [1]:",
        "c/0, inner chunk [3]:",
        "shards/c/1:",
    ];
    assert_eq!(findings.len(), places.len(), "{findings:#?}");
    findings.iter().zip(places).for_each(|(finding, place)| assert!(finding.contains(place), "{finding}"));
}

#[test]
fn one_unreadable_object_is_a_finding_but_an_outage_is_an_error() {
    let store = FaultyStore::in_memory();
    let array = ints([100]).chunks([1]).create(store.shared(), "").unwrap();
    count_up(&array);
    store.fail_when(|call| call.key == "c/5");
    assert_eq!(checked(Node::Array(array.clone())).0.len(), 1);
    store.fail_when(|call| call.op == Op::Read);
    fails_with(Verifier::new().check(&Node::Array(array), |_| {}), "injected fault");
}

#[test]
fn any_one_difference_is_found_whatever_the_chunks_and_the_memory() {
    let rng = &mut fastrand::Rng::with_seed(3);
    for round in 0..120 {
        let data_type =
            if round % 3 == 0 { DataType::String } else { DataType::NullTerminatedBytes(rng.usize(1..10)) };
        let [a, b] = [0, 1].map(|_| {
            let chunks = [rng.u64(1..10), rng.u64(1..14)];
            let builder = Array::builder([9, 13], data_type.clone())
                .chunks(chunks)
                .fill_value(["", "x"][rng.usize(..2)]);
            made(if rng.bool() {
                builder.shards(chunks.map(|edge| edge * 2))
            } else {
                builder.format(ZarrFormat::V2)
            })
        });
        let values: Vec<_> =
            (0..9 * 13).map(|_| ["", "", "", "x", "y"][rng.usize(..[3, 5][round % 2])]).collect();
        [&a, &b].into_iter().for_each(|array| array.write(.., &values).unwrap());
        let max_bytes = 1 << rng.u32(4..16);
        assert_eq!(differences(&a, &b, max_bytes), [""; 0], "round {round}");

        let (y, x) = (rng.usize(..9), rng.usize(..13));
        b.fill((y, x), if values[y * 13 + x].is_empty() { "x" } else { "" }).unwrap();
        let found = differences(&a, &b, max_bytes);
        assert!(found.len() == 1 && found[0].contains(&format!("at [{y}, {x}]")), "round {round}: {found:?}");
    }
}

#[test]
fn crossing_chunks_are_each_read_once_and_swapped_values_differ() {
    let store = FaultyStore::in_memory();
    let create = |path, chunks| ints([64, 64]).chunks(chunks).create(store.shared(), path).unwrap();
    let (maps, series) = (create("maps", [1, 64]), create("series", [64, 1]));
    assert_eq!(count_up(&maps), count_up(&series));
    store.reset();
    assert_eq!(differences(&maps, &series, 512), [""; 0]);
    assert_eq!(store.counts().reads, 128);
    series.write((0, ..2), &[2, 1]).unwrap();
    assert_eq!(differences(&maps, &series, 512), ["the values differ at [0, 0]: 1 and 2"]);
}

#[test]
fn vast_sparse_arrays_are_checked_and_compared_by_what_they_store() {
    let [a, b] = [[2, 3], [5, 1]].map(|chunks| made(ints([1 << 40, 1 << 40]).chunks(chunks)));
    [&a, &b].into_iter().for_each(|array| array.fill((-1, 1u64 << 39), 7).unwrap());
    assert_eq!(checked(Node::Array(a.clone())).1.chunks, 1);
    assert_eq!(differences(&a, &b, 4096), [""; 0]);
    b.fill((5, 5), 1).unwrap();
    assert_eq!(differences(&a, &b, 4096), ["the values differ at [5, 5]: 0 and 1"]);
}

#[test]
fn groups_are_compared_member_by_member() {
    let [a, b] = [0, 1].map(|_| Group::create(memory(), "").unwrap());
    let float = |fill: f32| Array::builder([1], DataType::Float32).fill_value(fill);
    for (path, first, second) in [
        ("bits", Some(float(0.0)), Some(float(-0.0))),
        ("first/below", Some(ints([1])), None),
        ("kind", Some(ints([1])), None),
        ("kind/below", None, Some(ints([1]))),
        ("nan", Some(float(f32::NAN)), Some(float(f32::NAN))),
        ("second", None, Some(ints([1]))),
        ("shape", Some(ints([1])), Some(ints([1, 1]))),
        ("type", Some(ints([1])), Some(float(0.0))),
        ("unreadable", Some(ints([2]).chunks([1])), Some(ints([2]))),
    ] {
        for (group, builder) in [(&a, first), (&b, second)] {
            builder.map(|builder| group.create_array(path, builder).unwrap());
        }
    }
    ["unreadable/c/0", "unreadable/c/1"].into_iter().for_each(|key| put(a.store(), key, "short"));
    let mut found = Vec::new();
    Verifier::new()
        .compare(&Node::Group(a), &Node::Group(b), |finding| found.push(finding.to_string()))
        .unwrap();
    let expected = [
        "bits: the values differ at [0]: 0.0 and -0.0",
        "first: only in the first",
        "kind: one is an array, and the other a group",
        "second: only in the second",
        "shape: the shapes differ: 1 and 1 × 1",
        "type: the data types differ: int32 and float32",
    ];
    assert_eq!(found[..6], expected);
    assert!(found.len() == 8 && found[6].contains("unreadable/c/0") && found[7].contains("unreadable/c/1"));
}

#[test]
fn blocks_of_strings_keep_to_their_bytes_and_miss_no_element() {
    let rng = &mut fastrand::Rng::with_seed(5);
    let builder = || Array::builder([7, 40], DataType::String);
    let [a, b] = [builder().chunks([2, 9]), builder().shards([7, 20]).chunks([1, 5])].map(made);
    // Long ones come in a stretch, and one passes the limit alone.
    let mut texts =
        Vec::from_iter((0..280).map(|nth| "x".repeat(rng.usize(..if nth / 70 == 1 { 3000 } else { 9 }))));
    texts[200] = "y".repeat(30_000);
    a.write(.., &texts).unwrap();
    let mut read = Vec::new();
    for block in a.read_raw_blocks(.., 20_000).unwrap() {
        let block = block.unwrap().to_vec::<String>().unwrap();
        assert!(block.len() == 1 || block.concat().len() <= 20_000);
        read.extend(block);
    }
    assert!(read == texts);

    texts[133].push('z');
    b.write(.., &texts).unwrap();
    for limit in [100, 40_000, 400_000] {
        let found = differences(&a, &b, limit);
        assert!(found.len() == 1 && found[0].starts_with("the values differ at [3, 13]"), "{found:?}");
    }
}

#[test]
fn a_listing_that_is_kept_as_bits_names_the_same_chunks() {
    let array = made(ints([30, 7, 11]).chunks([1, 1, 2]).codecs([CodecSpec::crc32c()]));
    count_up(&array);
    for key in ["c/0/0/0", "c/13/6/5", "c/20/0/1"] {
        array.store().delete(key).unwrap();
    }
    put(array.store(), "c/29/6/5", "damaged");
    let (findings, tally) = checked(Node::Array(array));
    assert!(findings.len() == 1 && findings[0].contains("c/29/6/5:"), "{findings:?}");
    assert_eq!(tally.chunks, 30 * 7 * 6 - 3);
}

#[test]
fn a_chunk_that_passes_the_limit_is_checked_with_a_warning() {
    let array = made(ints([1 << 23]).chunks([1 << 23]));
    for (limit, is_warned) in [(1 << 20, true), (1 << 28, false)] {
        let (sender, warnings) = std::sync::mpsc::channel();
        let verifier =
            Verifier::new().max_mem(limit).warnings(move |text| sender.send(text.to_owned()).unwrap());
        assert_eq!(verifier.check(&Node::Array(array.clone()), drop).unwrap().findings, 0);
        assert_eq!(warnings.try_iter().any(|text| text.contains("over the memory limit")), is_warned);
    }
}
