//! numcodecs' `pcodec`: a flat list of numbers in Pco's standalone format.

use std::marker::PhantomData;

use bytemuck::Pod;
use half::f16;
use pco::data_types::Number;
use pco::standalone::{FileDecompressor, guarantee, simple_compress_into, simple_decompress_into};
use pco::{ChunkConfig, DeltaSpec, ModeSpec, PagingSpec};

use crate::context::reserve;
use crate::error::{corrupt, invalid, whole_elements};
use crate::input::Input;
use crate::settings::Settings;
use crate::{Codec, Context, EncodedLen, Error, Result, aligned};

/// The format's limit on the numbers in a page.
const MAX_PAGE: i64 = 1 << 24;
/// Above the tables and the window of any page that the library writes.
const TABLE_BYTES: u64 = 2 << 20;
/// Above what the encoder holds for each number of a page, while it tries modes and deltas.
const ENCODING_BYTES_PER_NUMBER: u64 = 128;

#[derive(Debug)]
struct Pcodec<N> {
    config: ChunkConfig,
    /// The most numbers in a page.
    page: u64,
    number: PhantomData<N>,
}

pub(crate) fn create(settings: Settings<'_>, input: &mut Input) -> Result<Box<dyn Codec>> {
    let create = match (input.data_type.kind(), input.data_type.size()) {
        ('f', Some(2)) => Pcodec::<f16>::create,
        ('f', Some(4)) => Pcodec::<f32>::create,
        ('f', Some(8)) => Pcodec::<f64>::create,
        ('i', Some(1)) => Pcodec::<i8>::create,
        ('i', Some(2)) => Pcodec::<i16>::create,
        ('i', Some(4)) => Pcodec::<i32>::create,
        ('i' | 'M' | 'm', Some(8)) => Pcodec::<i64>::create,
        ('u', Some(1)) => Pcodec::<u8>::create,
        ('u', Some(2)) => Pcodec::<u16>::create,
        ('u', Some(4)) => Pcodec::<u32>::create,
        ('u', Some(8)) => Pcodec::<u64>::create,
        _ => return Err(settings.not_for_type(&input.data_type)),
    };
    create(settings)
}

fn delta_spec(settings: Settings<'_>) -> Result<DeltaSpec> {
    let names = ["auto", "no_op", "none", "try_consecutive", "try_lookback"].map(|name| (name, name));
    let has_order = settings.get("delta_encoding_order").is_some();
    Ok(match settings.choice("delta_spec", "auto", &names)? {
        "auto" if !has_order => DeltaSpec::Auto,
        // An order alone is how numcodecs asked for deltas before it had `delta_spec`.
        "auto" | "try_consecutive" => {
            DeltaSpec::TryConsecutive(settings.integer("delta_encoding_order", Some(1), 0..=7)? as usize)
        }
        "try_lookback" => DeltaSpec::TryLookback,
        _ => DeltaSpec::NoOp,
    })
}

impl<N: Number + Pod> Pcodec<N> {
    const SIZE: u64 = size_of::<N>() as u64;

    fn create(settings: Settings<'_>) -> Result<Box<dyn Codec>> {
        let is_classic = settings.choice("mode_spec", false, &[("auto", false), ("classic", true)])?;
        let page =
            settings.integer("equal_pages_up_to", Some(pco::DEFAULT_MAX_PAGE_N as i64), 1..=i64::MAX)?;
        let page = page.min(MAX_PAGE);
        let config = ChunkConfig::default()
            .with_compression_level(settings.integer("level", Some(8), 0..=12)? as usize)
            .with_mode_spec(if is_classic { ModeSpec::Classic } else { ModeSpec::Auto })
            .with_delta_spec(delta_spec(settings)?)
            .with_paging_spec(PagingSpec::EqualPagesUpTo(page as usize))
            .with_enable_8_bit(true);
        Ok(Box::new(Self { config, page: page as u64, number: PhantomData }))
    }
}

fn damaged(cause: pco::errors::PcoError) -> Error {
    corrupt!("its pcodec data is damaged or cut short: {}", cause.message)
}

impl<N: Number + Pod> Codec for Pcodec<N> {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        let pages = (decoded_len / Self::SIZE).div_ceil(self.page);
        let page_headers = pages.saturating_mul(guarantee::chunk_size::<u64>(0) as u64);
        let header_and_end = guarantee::header_size() as u64 + 1;
        EncodedLen::AtMost(decoded_len.saturating_add(page_headers).saturating_add(header_and_end))
    }

    fn accepts(&self, decoded_len: u64) -> Result<()> {
        whole_elements(decoded_len, size_of::<N>())
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, cx: &mut Context) -> Result<()> {
        self.accepts(decoded.len() as u64)?;
        reserve(out, self.encoded_len(decoded.len() as u64).bound())?;
        aligned::read(decoded, cx, |numbers: &[N]| match simple_compress_into(numbers, &self.config, out) {
            Ok(_) => Ok(()),
            Err(cause) => Err(invalid!("pcodec can't encode it: {}", cause.message)),
        })
    }

    fn decode(&self, encoded: &[u8], out: &mut [u8], cx: &mut Context) -> Result<Option<usize>> {
        let room = out.len() - out.len() % size_of::<N>();
        let progress = aligned::write(&mut out[..room], cx, |numbers: &mut [N]| {
            simple_decompress_into(encoded, numbers).map_err(damaged)
        })?;
        Ok(progress.finished.then_some(progress.n_processed * size_of::<N>()))
    }

    fn inspect(&self, encoded: &[u8]) -> Result<Option<u64>> {
        // The count in the header is only a hint. A whole stream ends in a zero byte.
        FileDecompressor::new(encoded).map_err(damaged)?;
        if encoded.ends_with(&[0]) { Ok(None) } else { Err(corrupt!("its pcodec data is cut short")) }
    }

    fn decode_memory(&self, decoded_len: u64) -> u64 {
        aligned::memory(decoded_len).saturating_add(TABLE_BYTES)
    }

    fn encode_memory(&self, decoded_len: u64) -> u64 {
        let page = self.page.min(decoded_len / Self::SIZE);
        aligned::memory(decoded_len).saturating_add(TABLE_BYTES + page * ENCODING_BYTES_PER_NUMBER)
    }
}
