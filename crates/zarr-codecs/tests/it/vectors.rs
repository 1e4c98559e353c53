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
        self.chain.check(&self.stored).unwrap();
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
fn w7_column_major_v2() {
    check(|name| name.starts_with("w7"));
}

#[test]
fn w8_byte_order() {
    check(|name| name.starts_with("w8"));
}

#[test]
fn w9_transpose_that_is_not_its_own_inverse() {
    check(|name| name.starts_with("w9"));
}

#[test]
fn s2_index_without_a_checksum() {
    check(|name| name.starts_with("s2"));
}

#[test]
fn s3_transpose_before_sharding() {
    check(|name| name.starts_with("s3"));
}

#[test]
fn s4_nested_shards() {
    check(|name| name.starts_with("s4"));
}

#[test]
fn every_other_codec_agrees_with_zarr_python() {
    check(|name| !name.as_bytes()[1].is_ascii_digit());
}
