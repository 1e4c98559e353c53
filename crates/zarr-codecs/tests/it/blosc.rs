//! Our Blosc framing against c-blosc, in both directions.

use std::ffi::CString;

use zarr_codecs::{Chain, Context, Result};
use zarr_meta::json::json;

use crate::support::{chain, codec, decode, encode, random, wandering};

fn c_compress(plain: &[u8], name: &str, level: i32, shuffle: i32, size: usize, block: usize) -> Vec<u8> {
    let (mut out, name) = (vec![0; plain.len() + 16], CString::new(name).unwrap());
    let (from, to) = (plain.as_ptr().cast(), out.as_mut_ptr().cast());
    // SAFETY: each pointer goes with its length.
    let len = unsafe {
        blosc_src::blosc_compress_ctx(
            level,
            shuffle,
            size,
            plain.len(),
            from,
            to,
            out.len(),
            name.as_ptr(),
            block,
            1,
        )
    };
    out.truncate(len.try_into().unwrap());
    out
}

fn c_decompress(stored: &[u8], len: usize) -> Vec<u8> {
    let (mut out, mut stated) = (vec![0; len], 0);
    // SAFETY: the frame is validated against its length first, and `out` goes with its own.
    unsafe {
        assert_eq!(blosc_src::blosc_cbuffer_validate(stored.as_ptr().cast(), stored.len(), &mut stated), 0);
        assert_eq!(
            blosc_src::blosc_decompress_ctx(stored.as_ptr().cast(), out.as_mut_ptr().cast(), len, 1),
            len as i32
        );
    }
    out
}

fn read_part(chain: &Chain, stored: &[u8], shape: &[u64], wanted: std::ops::Range<usize>) -> Result<Vec<u8>> {
    let (mut out, wanted) = (vec![0; wanted.len()], wanted.start as u64..wanted.end as u64);
    let head = &stored[..stored.len().min(chain.part_head_len(shape) as usize)];
    let range = chain.locate_part(head, stored.len() as u64, shape, wanted.clone())?.unwrap();
    let body = &stored[range.start as usize..range.end as usize];
    chain.decode_part(head, body, range.start, shape, wanted, &mut out, &mut Context::default()).map(|()| out)
}

/// Checks that each reads the other's frame, and returns our length and theirs.
fn exchange(plain: &[u8], name: &str, level: i32, shuffle: i32, size: usize, block: usize) -> (usize, usize) {
    let settings =
        json!({"cname": name, "clevel": level, "shuffle": shuffle, "typesize": size, "blocksize": block});
    let what = format!("{} bytes, {settings}", plain.len());
    let (chain, shape) =
        (chain("uint8", 1, json!(["bytes", codec("blosc", settings)])), [plain.len() as u64]);
    let (ours, theirs) =
        (encode(&chain, plain, &shape), c_compress(plain, name, level, shuffle, size, block));
    assert!(c_decompress(&ours, plain.len()) == plain, "{what}");
    assert!(decode(&chain, &theirs, &shape).unwrap() == plain, "{what}");
    assert!(decode(&chain, &ours, &shape).unwrap() == plain, "{what}");
    assert_eq!(ours[3..12], theirs[3..12], "the type size, length and block size of {what}");
    let mut rng = fastrand::Rng::with_seed(ours.len() as u64);
    for round in 0..4 {
        let start = rng.usize(..=plain.len());
        let wanted =
            start..rng.usize(start..=if round == 0 { plain.len().min(start + 9) } else { plain.len() });
        assert!(
            read_part(&chain, &theirs, &shape, wanted.clone()).unwrap() == plain[wanted.clone()],
            "{wanted:?} of {what}"
        );
    }
    (ours.len(), theirs.len())
}

#[test]
fn random_settings_agree_with_c_blosc() {
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..240 {
        let size = rng.choice([1, 2, 3, 4, 4, 8, 12, 16, 17, 255, 300]).unwrap();
        let len = match round % 40 {
            0 => rng.usize(100_000..300_000),
            1..10 => rng.usize(1..300),
            10..20 => size * 8 * rng.usize(1..30),
            _ => rng.usize(300..9000),
        };
        let plain =
            if round % 7 == 0 { random(len, round) } else { wandering(len, size, 1 << rng.u32(0..12)) };
        let name = rng.choice(["lz4", "lz4", "lz4hc", "blosclz"]).unwrap();
        exchange(
            &plain,
            name,
            rng.i32(0..=9),
            rng.i32(0..=2),
            size,
            rng.choice([0, 0, 1, 200, 4096]).unwrap(),
        );
    }
}

#[test]
fn frames_are_at_most_two_percent_larger_than_those_of_c_blosc() {
    for (len, size, step) in
        [(16_384, 4, 40), (600_000, 4, 300), (140_000, 2, 2), (100_000, 8, 9000), (70_000, 1, 1)]
    {
        let plain = wandering(len, size, step);
        for (name, level, shuffle) in
            [("lz4", 5, 1), ("lz4", 9, 2), ("lz4", 1, 0), ("blosclz", 5, 1), ("blosclz", 9, 2)]
        {
            let (ours, theirs) = exchange(&plain, name, level, shuffle, size, 0);
            assert!(ours * 100 <= theirs * 102, "{ours} and {theirs}: {name} {level} {shuffle} on {len}");
        }
    }
}

#[test]
fn matches_of_every_reach_agree_with_c_blosc() {
    for distance in [1, 2, 3, 7, 15, 16, 17, 31, 33, 8190, 8191, 8192, 8193, 65_535, 65_536, 73_724, 73_726] {
        let mut plain = [random(distance.min(600), 1), vec![0; distance.saturating_sub(600)]].concat();
        (0..600).for_each(|at| plain.push(plain[at]));
        for name in ["blosclz", "lz4"] {
            exchange(&plain, name, 9, 0, 1, 0);
        }
    }
}

#[test]
fn a_part_needs_only_its_blocks_in_whatever_order_they_lie() {
    let blosc = codec("blosc", json!({"cname": "zstd", "blocksize": 1000}));
    let (chain, plain) = (chain("int32", 1, json!(["bytes", blosc])), wandering(3000, 4, 9));
    let stored = encode(&chain, &plain, &[750]);
    let locate = |stored: &[u8], wanted| {
        chain.locate_part(&stored[..28], stored.len() as u64, &[750], wanted).unwrap().unwrap()
    };
    let blocks = [0, 1000, 2000].map(|start| locate(&stored, start..start + 1000));
    assert_eq!(
        [blocks[0].start, blocks[0].end, blocks[1].end, blocks[2].end],
        [28, blocks[1].start, blocks[2].start, stored.len() as u64]
    );
    let mut moved = stored[..28].to_vec();
    for block in [2, 0, 1] {
        let offset = moved.len() as u32;
        moved[16 + 4 * block..][..4].copy_from_slice(&offset.to_le_bytes());
        moved.extend(&stored[blocks[block].start as usize..blocks[block].end as usize]);
    }
    assert_eq!(locate(&moved, 2400..2404), 28..28 + blocks[2].end - blocks[2].start);
    assert_eq!(read_part(&chain, &moved, &[750], 1500..2500).unwrap(), plain[1500..2500]);
    assert_eq!(chain.locate_part(&stored[..27], stored.len() as u64, &[750], 0..4), Ok(None));
    assert!(read_part(&chain, &stored, &[751], 0..4).is_err());
    assert!(read_part(&chain, &stored[..stored.len() - 1], &[750], 0..4).is_err());
    assert_eq!(chain.part_overhead(&[750]), Some(1000));
    assert_eq!(
        crate::support::chain("int32", 1, json!(["bytes", blosc, "crc32c"])).part_overhead(&[750]),
        None
    );
}

#[test]
fn no_damage_makes_a_part_panic() {
    let (mut rng, plain) = (fastrand::Rng::with_seed(2), wandering(2400, 4, 9));
    for round in 0..3000 {
        let chain = chain("int32", 1, json!(["bytes", codec("blosc", json!({"shuffle": round % 3}))]));
        let mut stored = encode(&chain, &plain, &[600]);
        let at = if rng.bool() { rng.usize(..28) } else { rng.usize(..stored.len()) };
        stored[at] = rng.u8(..);
        let (start, whole) = (rng.usize(..2400), decode(&chain, &stored, &[600]));
        let part = read_part(&chain, &stored, &[600], start..2400);
        assert!(whole.is_err() || part.is_err() || whole.unwrap()[start..] == part.unwrap());
    }
}
