//! Short ways to build and run a chain.

use zarr_codecs::{Chain, Context, Handle, Result};
use zarr_meta::json::{Value, json};
use zarr_meta::{CodecSpec, DataType, FillValue};

pub(crate) fn codec(name: &str, configuration: Value) -> Value {
    json!({"name": name, "configuration": configuration})
}

pub(crate) fn shard(chunk_shape: &[u64], codecs: Value) -> Value {
    let configuration =
        json!({"chunk_shape": chunk_shape, "codecs": codecs, "index_codecs": ["bytes", "crc32c"]});
    codec("sharding_indexed", configuration)
}

pub(crate) fn try_chain(data_type: &str, rank: usize, codecs: Value) -> Result<Chain> {
    let data_type: DataType = data_type.parse()?;
    Chain::new(&CodecSpec::list_from_json(&codecs)?, &data_type, &FillValue::default_for(&data_type), rank)
}

pub(crate) fn chain(data_type: &str, rank: usize, codecs: Value) -> Chain {
    try_chain(data_type, rank, codecs).unwrap()
}

pub(crate) fn try_encode(chain: &Chain, elements: &[u8], heap: &[u8], shape: &[u64]) -> Result<Vec<u8>> {
    let mut stored = Vec::new();
    chain.encode(elements, heap, shape, &mut stored, &mut Context::default()).map(|()| stored)
}

pub(crate) fn encode(chain: &Chain, elements: &[u8], shape: &[u64]) -> Vec<u8> {
    try_encode(chain, elements, &[], shape).unwrap()
}

/// The elements, and the heap.
pub(crate) fn decode_in(
    chain: &Chain,
    stored: &[u8],
    shape: &[u64],
    cx: &mut Context,
) -> Result<(Vec<u8>, Vec<u8>)> {
    let (mut out, mut heap) =
        (vec![0xaa; shape.iter().product::<u64>() as usize * chain.item_size()], Vec::new());
    chain.decode(stored, shape, &mut out, &mut heap, cx).map(|()| (out, heap))
}

pub(crate) fn decode(chain: &Chain, stored: &[u8], shape: &[u64]) -> Result<Vec<u8>> {
    decode_in(chain, stored, shape, &mut Context::default()).map(|decoded| decoded.0)
}

/// Handles, and their heap.
pub(crate) fn handles(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> (Vec<u8>, Vec<u8>) {
    let mut heap = Vec::new();
    (values.into_iter().flat_map(|value| Handle::push(&mut heap, value.as_ref())).collect(), heap)
}

pub(crate) fn random(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Little-endian numbers of `size` bytes that wander, so that their bytes range from constant to random.
pub(crate) fn wandering(len: usize, size: usize, step: u64) -> Vec<u8> {
    let (mut rng, mut value, mut bytes) =
        (fastrand::Rng::with_seed(step), 0x4142_4344_4546_4748_u128, Vec::new());
    while bytes.len() < len {
        value = value + u128::from(rng.u64(0..=2 * step)) - u128::from(step);
        bytes.extend_from_slice(&value.to_le_bytes()[..size.min(16)]);
    }
    bytes.truncate(len);
    bytes
}

/// Each compressor of this build.
pub(crate) fn compressors() -> Vec<Value> {
    let blosc =
        |name: &str, shuffle: &str| codec("blosc", json!({"cname": name, "shuffle": shuffle, "typesize": 2}));
    let mut all = vec![json!("zstd"), json!("gzip"), json!("numcodecs.zlib"), json!("numcodecs.lz4")];
    all.extend([blosc("lz4", "shuffle"), blosc("lz4hc", "noshuffle"), blosc("blosclz", "shuffle")]);
    all.extend([blosc("zstd", "bitshuffle"), blosc("zlib", "shuffle")]);
    all.extend(cfg!(feature = "snappy").then(|| blosc("snappy", "shuffle")));
    all.extend(cfg!(feature = "bz2").then(|| json!("numcodecs.bz2")));
    for format in [1, 2] {
        all.extend(
            cfg!(feature = "lzma").then(|| codec("numcodecs.lzma", json!({"format": format, "preset": 0}))),
        );
    }
    all
}
