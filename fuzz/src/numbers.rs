//! The codecs that use `unsafe`, on chunks large enough to reach it: the zstd encoder for noisy numbers, LZ4, and
//! blosc with its shuffles and partial reads.

use std::ops::Range;

use zarr_codecs::{Chain, Context};
use zarr_meta::{ArrayMetadata, ChunkGrid, CodecSpec};

/// Builds `len` bytes from steps of four bytes each, as the fuzzer's inputs are far shorter than a chunk.
fn generate(steps: &[u8], size: usize, len: usize) -> Vec<u8> {
    static NOISE: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(|| {
        let mut rng = fastrand::Rng::with_seed(1);
        (0..1 << 20).map(|_| rng.u8(..)).collect()
    });
    let (mut bytes, mut noise_at) = (Vec::with_capacity(len + (1 << 18)), 0);
    let mut steps = steps.as_chunks::<4>().0.iter().chain(&[[0, 200, 5, 0]]).cycle();
    while bytes.len() < len {
        let &[kind, scale, low, high] = steps.next().unwrap();
        let count = size * ((usize::from(scale % 8) + 8) << (scale / 8 % 13)).div_ceil(8);
        noise_at = (noise_at + count + 1) % (NOISE.len() - count);
        let (noise, number) = (&NOISE[noise_at..][..count], u16::from_le_bytes([low, high]));
        match kind % 6 {
            // Numbers whose low bits are noise.
            0..3 => {
                let mask = ((1u64 << (low % 32)) - 1) << (kind / 6 % 12);
                let (mask, base) = (mask.to_le_bytes(), (u64::from(high) * 0x0101_0101).to_le_bytes());
                let start = bytes.len();
                bytes.extend_from_slice(noise);
                for (at, byte) in bytes[start..].iter_mut().enumerate() {
                    *byte = base[at % size % 8] ^ *byte & mask[at % size % 8];
                }
            }
            3 => bytes.extend_from_slice(noise),
            4 => bytes.resize(bytes.len() + count, low),
            _ => {
                let start = bytes.len().saturating_sub(usize::from(number) << (kind / 6 % 4));
                bytes.extend_from_within(start..bytes.len().min(start + count));
            }
        }
    }
    bytes.truncate(len);
    // With no spare room, a read past the end is one past the allocation.
    bytes.into_boxed_slice().into()
}

/// Decodes some bytes of a blosc chunk from no more of it than they need.
fn part(chain: &Chain, stored: &[u8], shape: &[u64], wanted: Range<u64>) -> Option<Vec<u8>> {
    let head = stored[..stored.len().min(chain.part_head_len(shape) as usize)].to_vec();
    let place = chain.locate_part(&head, stored.len() as u64, shape, wanted.clone()).ok()??;
    let body = stored[place.start as usize..place.end as usize].to_vec();
    let mut out = vec![0; (wanted.end - wanted.start) as usize];
    chain.decode_part(&head, &body, place.start, shape, wanted, &mut out, &mut Context::default()).ok()?;
    Some(out)
}

pub(crate) fn run(input: &[u8]) {
    let Some((&[which, item, a, b, from, to, split], rest)) = input.split_first_chunk() else { return };
    let (steps, edits) = rest.split_at(rest.len().min(4 * usize::from(split)));
    let (extra, is_zstd) = (usize::from(u16::from_le_bytes([a, b])), which % 2 == 0);
    let shuffle = ["noshuffle", "shuffle", "bitshuffle"][usize::from(item / 8 % 3)];
    let (codec, size, len) = match which % 8 {
        _ if is_zstd => {
            ("zstd:3".into(), [2, 4][usize::from(item % 2)], (64 << 10) + (extra << (item / 128)))
        }
        1 => ("lz4".into(), 1, 1 + (extra << (item / 128))),
        kind => {
            let compressor = if kind < 7 { "lz4" } else { ["blosclz", "zstd"][usize::from(item / 64 % 2)] };
            let codec = format!("blosc:{compressor}:{}:{shuffle}", which / 8 % 6);
            (codec, [1, 2, 4, 8, 3, 16, 12, 20][usize::from(item % 8)], 20 + (extra << (item / 128)))
        }
    };
    let data_type =
        if size > 8 || size == 3 { format!("r{}", 8 * size) } else { format!("uint{}", 8 * size) };
    let (plain, shape) = (generate(steps, size, len / size * size), [(len / size) as u64]);
    let array = ArrayMetadata::new(ChunkGrid::regular(&shape, &shape).unwrap(), data_type.parse().unwrap());
    let array = array.unwrap().with_codecs(CodecSpec::parse_chain(&codec).unwrap()).unwrap();
    let (chain, mut stored) = (Chain::for_array(&array).unwrap(), Vec::new());
    chain.encode(&plain, &[], &shape, &mut stored, &mut Context::default()).unwrap();
    stored.shrink_to_fit();
    // zstd is decoded by its library in any case.
    assert!(zgrid_fuzz::decode(&chain, &stored, &shape).unwrap().0 == plain);
    if is_zstd {
        return;
    }
    let [from, to] = [from.min(to), from.max(to)].map(|share| plain.len() * usize::from(share) / 255);
    let wanted = from as u64..to as u64;
    if codec != "lz4" {
        assert!(part(&chain, &stored, &shape, wanted.clone()).unwrap() == plain[from..to]);
    }
    zgrid_fuzz::damage(&mut stored, edits);
    stored.shrink_to_fit();
    let whole = zgrid_fuzz::decode(&chain, &stored, &shape);
    if let (Some((whole, _)), Some(part)) = (whole, part(&chain, &stored, &shape, wanted)) {
        assert!(part == whole[from..to]);
    }
}
