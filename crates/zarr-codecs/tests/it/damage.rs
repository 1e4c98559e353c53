//! Damaged chunks give errors, never panics or wrong sizes.

use zarr_codecs::{Context, Error};
use zarr_meta::json::{Value, json};

use crate::support::*;
use crate::vectors;

#[test]
fn no_damage_to_a_reference_chunk_panics() {
    let (mut rng, mut cx) = (fastrand::Rng::with_seed(1), Context::default());
    cx.set_limit(1 << 20);
    for vector in vectors::all() {
        for _ in 0..60 {
            let (mut stored, at) = (vector.stored.clone(), rng.usize(..vector.stored.len()));
            match rng.u8(0..4) {
                0 => stored[at] ^= 1 << rng.u8(0..8),
                1 => stored[at..].iter_mut().take(4).for_each(|byte| *byte = 0xff),
                2 => stored[at % 24] = rng.u8(..),
                _ => drop(stored.drain(at..rng.usize(at..=stored.len()))),
            }
            let checked = vector.chain.check_chunk(&stored, &vector.shape);
            let decoded = decode_in(&vector.chain, &stored, &vector.shape, &mut cx);
            assert!(checked.is_ok() || decoded.is_err(), "{}: {checked:?}", vector.name);
        }
    }
}

#[test]
fn a_chunk_that_is_cut_short_is_always_refused() {
    let mut cx = Context::default();
    for vector in vectors::all().filter(|vector| vector.name != "plain-index") {
        let len = vector.stored.len();
        for kept in [0, 1, 4, 15, 16, 17, len / 2, len.saturating_sub(4), len - 1]
            .into_iter()
            .filter(|&kept| kept < len)
        {
            let decoded = decode_in(&vector.chain, &vector.stored[..kept], &vector.shape, &mut cx);
            assert!(
                matches!(decoded, Err(Error::Corrupt(_) | Error::Checksum { .. })),
                "{} {kept}",
                vector.name
            );
        }
    }
}

#[test]
fn a_checksum_catches_every_flipped_bit() {
    for name in ["crc32c", "numcodecs.crc32", "numcodecs.adler32", "numcodecs.fletcher32"] {
        let chain = chain("uint8", 1, json!(["bytes", "zstd", name]));
        let stored = encode(&chain, &random(9, 1), &[9]);
        for bit in 0..stored.len() * 8 {
            let mut stored = stored.clone();
            stored[bit / 8] ^= 1 << (bit % 8);
            assert!(matches!(chain.check_chunk(&stored, &[9]), Err(Error::Checksum { .. })), "{name}");
            assert!(matches!(decode(&chain, &stored, &[9]), Err(Error::Checksum { .. })), "{name}");
        }
    }
}

#[test]
fn a_chunk_of_another_size_is_refused() {
    for compressor in compressors() {
        let chain = chain("uint8", 1, json!(["bytes", compressor]));
        let stored = encode(&chain, &wandering(3000, 2, 1), &[3000]);
        for len in [10, 2999, 3001] {
            assert!(matches!(decode(&chain, &stored, &[len]), Err(Error::Corrupt(_))), "{compressor} {len}");
        }
    }
}

#[test]
fn sound_chunks_pass_the_check_and_empty_ones_never_do() {
    for vector in vectors::all() {
        assert_eq!(vector.chain.check_chunk(&vector.stored, &vector.shape), Ok(()), "{}", vector.name);
        assert!(vector.chain.check_chunk(&[], &vector.shape).is_err(), "{}", vector.name);
    }
}

#[test]
fn a_length_that_the_codecs_fix_or_state_is_checked_without_decoding() {
    let narrowed = codec("numcodecs.astype", json!({"encode_dtype": "i2"}));
    for codecs in [
        json!(["bytes"]),
        json!(["bytes", "crc32c"]),
        json!([narrowed, "bytes", "numcodecs.shuffle"]),
        json!(["bytes", "zstd"]),
        json!(["bytes", "blosc"]),
        json!(["bytes", "numcodecs.lz4"]),
        json!(["numcodecs.zfpy"]),
        json!([shard(&[4], json!(["bytes"]))]),
    ] {
        let chain = chain("int32", 1, codecs.clone());
        let stored = encode(&chain, &[1, 0, 0, 0].repeat(8), &[8]);
        assert_eq!(chain.check_chunk(&stored, &[8]), Ok(()), "{codecs}");
        assert!(
            chain.check_chunk(&stored, &[4]).is_err() && chain.check_chunk(&stored, &[12]).is_err(),
            "{codecs}"
        );
    }
    let (chain, (elements, heap)) = (chain("string", 1, json!(["vlen-utf8"])), handles(["a", "bc"]));
    let stored = try_encode(&chain, &elements, &heap, &[2]).unwrap();
    assert!((0..stored.len()).all(|len| chain.check_chunk(&stored[..len], &[2]).is_err()));
}

#[test]
fn strings_stop_at_the_limit() {
    let (elements, heap) = handles([vec![b'a'; 100_000], vec![b'b'; 100_000]]);
    let mut chains: Vec<_> =
        compressors().into_iter().map(|codec| (json!(["vlen-utf8", codec]), 200_012)).collect();
    chains.extend([
        (json!(["vlen-utf8"]), 200_012),
        (json!([shard(&[1], json!(["vlen-utf8", "gzip"]))]), 200_016),
    ]);
    for (codecs, needed) in chains {
        let (chain, mut cx) = (chain("string", 1, codecs.clone()), Context::default());
        let stored = try_encode(&chain, &elements, &heap, &[2]).unwrap();
        for limit in [1000, needed - 1] {
            let mut heap = Vec::new();
            cx.set_limit(limit);
            let refused = chain.decode(&stored, &[2], &mut [0; 32], &mut heap, &mut cx);
            assert!(matches!(refused, Err(Error::Limit(_))), "{codecs}: {refused:?}");
            assert!(heap.is_empty() && heap.capacity() as u64 <= limit, "{codecs}");
        }
        cx.set_limit(needed);
        let (out, back) = decode_in(&chain, &stored, &[2], &mut cx).unwrap();
        assert!(chain.value(&out[16..], &back) == &heap[100_000..], "{codecs}");
    }
}

#[test]
fn a_false_length_in_a_header_allocates_little() {
    let gib = (1u32 << 30).to_le_bytes();
    let zstd = [&[0x28, 0xb5, 0x2f, 0xfd, 0xa0][..], &gib, &[0x63, 0x09, 0, 7]].concat();
    let blosc = [[2, 1, 0x30, 1], gib, gib, [28, 0, 0, 0], [20, 0, 0, 0], [4, 0, 0, 0], [0; 4]].concat();
    let cases = [
        (json!(["vlen-utf8", "zstd"]), zstd),
        (json!(["vlen-utf8", "blosc"]), blosc),
        (json!(["vlen-utf8", "numcodecs.lz4"]), [gib, [0; 4]].concat()),
        (json!(["vlen-utf8"]), [[1, 0, 0, 0], gib].concat()),
    ];
    for (codecs, stored) in cases {
        let mut heap = Vec::new();
        let result = chain("string", 1, codecs.clone()).decode(
            &stored,
            &[1],
            &mut [0; 16],
            &mut heap,
            &mut Context::default(),
        );
        assert!(matches!(result, Err(Error::Corrupt(_))) && heap.capacity() < 10_000, "{codecs}: {result:?}");
    }
}

/// The bytes as a chunk of strings would hold them under `compressor`.
fn compressed(compressor: &Value, plain: &[u8]) -> Vec<u8> {
    encode(&chain("uint8", 1, json!(["bytes", compressor])), plain, &[plain.len() as u64])
}

#[test]
fn a_bomb_in_a_chunk_of_strings_is_refused_by_its_first_bytes() {
    const LEN: usize = 24 << 20;
    let starts: [(&[u32], &str); 3] =
        [(&[], "holds 0 strings"), (&[2], "follow its last string"), (&[2, u32::MAX], "bytes")];
    // The others' formats can't expand enough to be bombs.
    let expands =
        |codec: &Value| !["lz4", "blosclz", "snappy"].iter().any(|name| codec.to_string().contains(name));
    for compressor in compressors().into_iter().filter(expands) {
        for (numbers, expected) in starts {
            let mut plain = vec![0; LEN];
            plain.splice(..4 * numbers.len(), numbers.iter().flat_map(|number| number.to_le_bytes()));
            let stored = match compressor["name"].as_str().or(compressor.as_str()) {
                // These take long, but their streams may follow one another.
                Some("numcodecs.bz2" | "numcodecs.lzma") if compressor["configuration"]["format"] == 2 => {
                    continue;
                }
                Some("numcodecs.bz2" | "numcodecs.lzma") => {
                    compressed(&compressor, &plain[..LEN / 24]).repeat(24)
                }
                Some("blosc") if compressor["configuration"]["cname"] == "zlib" => continue,
                _ => compressed(&compressor, &plain),
            };
            let (chain, mut heap) = (chain("string", 1, json!(["vlen-utf8", compressor])), Vec::new());
            let error =
                chain.decode(&stored, &[2], &mut [0; 32], &mut heap, &mut Context::default()).unwrap_err();
            assert!(error.to_string().contains(expected), "{compressor}: {error}");
            assert!(heap.capacity() < LEN / 8, "{compressor}: {} bytes", heap.capacity());
        }
    }
}

/// Sound chunks are judged by their first bytes too, so a decoder must really have written those that it claims.
#[test]
fn strings_that_compress_well_decode_in_little_more_than_their_size() {
    let mut rng = fastrand::Rng::with_seed(2);
    for compressor in compressors() {
        for (count, longest) in [(1, 1_500_000), (9, 300_000), (30_000, 100)] {
            // Noise gives stored blocks among the coded ones.
            let value = |at: usize| match at % 30_000 {
                4 | 20_000 => random(70_000, 1),
                _ => {
                    vec![b'a' + at as u8 % 2; longest - longest / 4 * (rng.usize(..count) / (count / 2 + 1))]
                }
            };
            let values: Vec<_> = (0..count).map(value).collect();
            let ((elements, heap), shape) = (handles(&values), [count as u64]);
            let chain = chain("bytes", 1, json!(["vlen-bytes", compressor]));
            let stored = try_encode(&chain, &elements, &heap, &shape).unwrap();
            let (out, back) = decode_in(&chain, &stored, &shape, &mut Context::default()).unwrap();
            assert!(out.chunks(16).map(|handle| chain.value(handle, &back)).eq(&values), "{compressor}");
            assert!(back.capacity() <= 2 * back.len(), "{compressor} {count}: {}", back.capacity());
        }
    }
}
