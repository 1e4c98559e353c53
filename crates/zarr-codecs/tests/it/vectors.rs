//! Chunks that zarr-python wrote; see `vectors.py`.

use base64::prelude::*;
use zarr_codecs::{Chain, Context};
use zarr_meta::json::{self, Value};
use zarr_meta::{ArrayMetadata, Attributes};

use crate::support::{decode_in, handles, try_encode};

pub(crate) struct Vector {
    pub(crate) name: String,
    pub(crate) chain: Chain,
    pub(crate) shape: Vec<u64>,
    pub(crate) stored: Vec<u8>,
    line: Value,
}

fn bytes(value: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()
}

/// Those whose codecs are in this build.
pub(crate) fn all() -> impl Iterator<Item = Vector> {
    include_str!("../vectors.jsonl").lines().filter_map(|line| {
        let line = json::parse(line.as_bytes()).unwrap();
        let (name, document) = (line["name"].as_str().unwrap().to_owned(), line["metadata"].clone());
        let array = match document["zarr_format"] == 2 {
            true => ArrayMetadata::from_v2_json(document, Attributes::new()),
            false => ArrayMetadata::from_v3_json(document),
        };
        let array = array.unwrap();
        let is_left_out =
            name.starts_with("bz2") && !cfg!(feature = "bz2") || name == "lzma" && !cfg!(feature = "lzma");
        if is_left_out {
            let feature = name.split(' ').next().unwrap();
            assert!(
                Chain::for_array(&array).unwrap_err().to_string().contains(&format!("feature `{feature}`"))
            );
            return None;
        }
        let chain = Chain::for_array(&array).unwrap_or_else(|error| panic!("{name}: {error}"));
        Some(Vector { name, chain, shape: array.shape().to_vec(), stored: bytes(&line["stored"]), line })
    })
}

impl Vector {
    fn read(&self, stored: &[u8]) -> Value {
        let decoded = decode_in(&self.chain, stored, &self.shape, &mut Context::default());
        let (elements, heap) = decoded.unwrap_or_else(|error| panic!("{}: {error}", self.name));
        match self.chain.is_variable() {
            true => elements
                .chunks(16)
                .map(|handle| BASE64_STANDARD.encode(self.chain.value(handle, &heap)))
                .collect(),
            false => BASE64_STANDARD.encode(elements).into(),
        }
    }

    fn check(&self) {
        let what = format!("{}: {}", self.name, self.line["metadata"]);
        self.chain.check_chunk(&self.stored, &self.shape).unwrap();
        assert_eq!(self.read(&self.stored), self.line["read"], "{what}");
        let (elements, heap) = match self.line.get("written").unwrap_or(&self.line["read"]) {
            Value::Array(values) => handles(values.iter().map(bytes)),
            packed => (bytes(packed), Vec::new()),
        };
        let ours = try_encode(&self.chain, &elements, &heap, &self.shape).unwrap();
        assert_eq!(self.read(&ours), self.line["read"], "{what}");
        assert!(
            self.line["same_bytes"] == false || ours == self.stored,
            "{what}\n{ours:?}\n{:?}",
            self.stored
        );
        assert!(!self.chain.is_lossless() || self.line.get("written").is_none(), "{what}");
    }
}

fn check(is_chosen: impl Fn(&str) -> bool) {
    assert_ne!(all().filter(|vector| is_chosen(&vector.name)).inspect(Vector::check).count(), 0);
}

#[test]
fn column_major_v2_agrees_with_zarr_python() {
    check(|name| name.starts_with("column-major"));
}

#[test]
fn either_byte_order_agrees_with_zarr_python() {
    check(|name| name.starts_with("byte-order"));
}

#[test]
fn a_transpose_need_not_be_its_own_inverse() {
    check(|name| name.starts_with("transpose-cycle"));
}

#[test]
fn a_shard_index_may_lack_a_checksum() {
    check(|name| name.starts_with("plain-index"));
}

#[test]
fn a_transpose_may_come_before_sharding() {
    check(|name| name.starts_with("transposed-shard"));
}

#[test]
fn shards_may_be_nested() {
    check(|name| name.starts_with("nested-shards"));
}

#[test]
fn every_other_codec_agrees_with_zarr_python() {
    let covered =
        ["column-major", "byte-order", "transpose-cycle", "plain-index", "transposed-shard", "nested-shards"];
    check(|name| !covered.iter().any(|start| name.starts_with(start)));
}
