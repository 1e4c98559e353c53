//! A list of codecs, ready to run.

use std::sync::Arc;

use zarr_meta::FillValue;

use crate::codecs::{bytes::Swap, vlen::Vlen};
use crate::context::{BOOKKEEPING, SLICE_SLACK, extend, reserve};
use crate::error::invalid;
use crate::shape::{byte_len, permuted};
use crate::shaped::ShapedCodec;
use crate::stages::{self, Len, Plain, Stage};
use crate::{Codec, Context, EncodedLen, Handle, Result, strided};

/// An array's codecs. Cloning is cheap, and threads share it, each with its own [`Context`].
///
/// Every `shape` is that of a whole stored chunk, as declared: a shard's, if the chain shards.
#[derive(Debug, Clone)]
pub struct Chain(pub(crate) Arc<Parts>);

#[derive(Debug)]
pub(crate) struct Parts {
    pub(crate) rank: usize,
    pub(crate) item_size: usize,
    pub(crate) is_variable: bool,
    pub(crate) fill: FillValue,
    pub(crate) steps: Vec<Step>,
    pub(crate) serializer: Serializer,
    pub(crate) stages: Vec<Stage>,
    pub(crate) unknown_codec: Option<String>,
}

/// A codec from elements to elements, and the size of those that it gives.
#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) action: Action,
    pub(crate) item_size: usize,
}

#[derive(Debug)]
pub(crate) enum Action {
    Transpose { order: Vec<usize>, inverse: Vec<usize> },
    Filter(Box<dyn Codec>),
}

#[derive(Debug)]
pub(crate) enum Serializer {
    Bytes(Option<Swap>),
    Vlen(Vlen),
    Shaped(Box<dyn ShapedCodec>),
}

impl Chain {
    /// Bytes in a decoded element: [`Handle::SIZE`] if lengths vary.
    pub fn item_size(&self) -> usize {
        self.0.item_size
    }

    /// Whether elements are [`Handle`]s.
    pub fn is_variable(&self) -> bool {
        self.0.is_variable
    }

    /// Whether the stored bytes are the decoded bytes.
    #[doc(hidden)]
    pub fn is_identity(&self) -> bool {
        self.0.steps.is_empty()
            && self.0.stages.is_empty()
            && matches!(self.0.serializer, Serializer::Bytes(None))
    }

    /// Whether decoding gives back every bit that was encoded.
    pub fn is_lossless(&self) -> bool {
        let inner =
            if let Serializer::Shaped(codec) = &self.0.serializer { codec.is_lossless() } else { true };
        let filters = self.0.steps.iter().filter_map(Step::filter);
        inner && filters.chain(self.0.stages.iter().filter_map(Stage::codec)).all(Codec::is_lossless)
    }

    /// One decoded element that holds the fill value.
    #[doc(hidden)]
    pub fn fill(&self) -> &[u8] {
        if self.is_variable() { &Handle::FILL } else { self.0.fill.as_bytes() }
    }

    /// The bytes of one element: what a handle stands for, the fill value included, or else the element.
    ///
    /// # Panics
    /// If a handle points outside `heap`.
    pub fn value<'a>(&'a self, element: &'a [u8], heap: &'a [u8]) -> &'a [u8] {
        match self.is_variable() {
            true if element == Handle::FILL => self.0.fill.as_bytes(),
            true => Handle::get(element, heap),
            false => element,
        }
    }

    /// Whether every element has the very bits of the fill value: -0.0 is not 0.0, and NaNs differ.
    #[doc(hidden)]
    pub fn is_fill(&self, elements: &[u8], heap: &[u8]) -> bool {
        let (fill, size) = (self.0.fill.as_bytes(), self.item_size());
        if self.is_variable() {
            return elements.chunks(size).all(|handle| Handle::resolve(handle, heap, fill) == Some(fill));
        }
        // All are equal if the bytes equal themselves one element on.
        elements.is_empty()
            || elements.starts_with(fill) && elements[size..] == elements[..elements.len() - size]
    }

    /// Decodes a chunk into all of `out`. Values of variable length are appended to `heap`.
    ///
    /// # Errors
    /// If the bytes are damaged or give another size, or strings pass the [limit](Context::set_limit).
    /// Then `heap` is as it was, and `out` holds anything.
    pub fn decode(
        &self,
        encoded: &[u8],
        shape: &[u64],
        out: &mut [u8],
        heap: &mut Vec<u8>,
        cx: &mut Context,
    ) -> Result<()> {
        self.check_buffer(shape, out.len())?;
        let start = heap.len();
        self.decode_from(&self.0.steps, encoded, shape, out, heap, cx).inspect_err(|_| heap.truncate(start))
    }

    /// Appends the encoding of a chunk to `out`, which is never reallocated if it has room for
    /// [`max_encoded_len`](Self::max_encoded_len) more.
    ///
    /// # Errors
    /// If `elements` is not of this shape, or a codec can't hold them. Then `out` is as it was.
    pub fn encode(
        &self,
        elements: &[u8],
        heap: &[u8],
        shape: &[u64],
        out: &mut Vec<u8>,
        cx: &mut Context,
    ) -> Result<()> {
        self.check_buffer(shape, elements.len())?;
        let start = out.len();
        // The bound of a shard or of zfp is far above the usual size, so it grows as it goes.
        if !matches!(self.0.serializer, Serializer::Shaped(_)) {
            reserve(out, self.max_encoded_len(shape).unwrap_or(0))?;
        }
        self.encode_from(&self.0.steps, elements, heap, shape, out, cx).inspect_err(|_| out.truncate(start))
    }

    /// Checks what costs no decoding: checksums, framing, and the length where the codecs fix or state it.
    ///
    /// # Errors
    /// If they show damage.
    #[doc(hidden)]
    pub fn check_chunk(&self, encoded: &[u8], shape: &[u64]) -> Result<()> {
        let Some(plain) = stages::check(&self.0.stages, self.serialized_len(shape), encoded)? else {
            return Ok(());
        };
        match &self.0.serializer {
            Serializer::Bytes(_) => Ok(()),
            Serializer::Vlen(vlen) => vlen.check(plain, byte_len(shape, 1) as usize),
            Serializer::Shaped(codec) => codec.check(plain, &self.stored_shape(shape)),
        }
    }

    /// The codec for lack of which it can't decode or encode; see [`for_array_or_opaque`](Self::for_array_or_opaque).
    #[doc(hidden)]
    pub fn unknown_codec(&self) -> Option<&str> {
        self.0.unknown_codec.as_deref()
    }

    /// The most that [`encode`](Self::encode) appends; `None` if lengths vary.
    pub fn max_encoded_len(&self, shape: &[u64]) -> Option<u64> {
        self.encoded_len(shape).map(EncodedLen::bound)
    }

    /// The most that a [`Context`] takes to decode such chunks, or smaller ones. Strings take up to the
    /// context's limit as well.
    pub fn decode_memory(&self, shape: &[u64]) -> u64 {
        self.memory(shape, false)
    }

    /// The most that a [`Context`] takes to encode such chunks, or smaller ones. Strings also take their
    /// own size for each compressor, during the call.
    pub fn encode_memory(&self, shape: &[u64]) -> u64 {
        self.memory(shape, true)
    }

    fn memory(&self, shape: &[u64], is_encoding: bool) -> u64 {
        let working = |codec: &dyn Codec, len| {
            if is_encoding { codec.encode_memory(len) } else { codec.decode_memory(len) }
        };
        let (mut total, mut len) = (0u64, byte_len(shape, self.item_size()));
        for step in &self.0.steps {
            total = total.saturating_add(step.filter().map_or(0, |filter| working(filter, len)));
            len = byte_len(shape, step.item_size);
            total = total.saturating_add(len).saturating_add(SLICE_SLACK + BOOKKEEPING);
        }
        let needs_no_buffer = match &self.0.serializer {
            Serializer::Bytes(swap) => !is_encoding || swap.is_none(),
            Serializer::Vlen(_) => !is_encoding,
            Serializer::Shaped(codec) => {
                total = total.saturating_add(codec.memory(&self.stored_shape(shape), is_encoding));
                false
            }
        };
        for (codec, input, before) in stages::codecs(&self.0.stages, self.serialized_len(shape)) {
            let buffer = if needs_no_buffer && before.is_empty() { 0 } else { stages::buffer_memory(input) };
            let len = input.map_or(u64::MAX, EncodedLen::bound);
            total = total.saturating_add(buffer).saturating_add(working(codec, len));
        }
        total
    }

    pub(crate) fn encoded_len(&self, shape: &[u64]) -> Len {
        stages::encoded_len(&self.0.stages, self.serialized_len(shape))
    }

    fn serialized_len(&self, shape: &[u64]) -> Len {
        let item_size = self.0.steps.last().map_or(self.item_size(), |step| step.item_size);
        match &self.0.serializer {
            Serializer::Bytes(_) => Some(EncodedLen::Exactly(byte_len(shape, item_size))),
            Serializer::Vlen(_) => None,
            Serializer::Shaped(codec) => codec.max_len(&self.stored_shape(shape)).map(EncodedLen::AtMost),
        }
    }

    /// The shape that reaches the serializer.
    fn stored_shape(&self, shape: &[u64]) -> Vec<u64> {
        self.0.steps.iter().fold(shape.to_vec(), |shape, step| match &step.action {
            Action::Transpose { order, .. } => permuted(&shape, order),
            Action::Filter(_) => shape,
        })
    }

    /// Refuses a shape that a codec can't take.
    pub(crate) fn accepts(&self, shape: &[u64]) -> Result<()> {
        match &self.0.serializer {
            Serializer::Bytes(_) => {}
            Serializer::Vlen(_) => drop(Vlen::accepts(byte_len(shape, 1))?),
            Serializer::Shaped(codec) => codec.accepts(&self.stored_shape(shape))?,
        }
        stages::codecs(&self.0.stages, self.serialized_len(shape)).try_for_each(|(codec, input, _)| {
            input.and_then(EncodedLen::exact).map_or(Ok(()), |len| codec.accepts(len))
        })
    }

    fn check_buffer(&self, shape: &[u64], len: usize) -> Result<()> {
        let (rank, size) = (self.0.rank, self.item_size());
        match shape.len() == rank && byte_len(shape, size) == len as u64 {
            true => Ok(()),
            false => Err(invalid!(
                "{len} bytes are not a chunk of {shape:?}, with {rank} axes and {size}-byte elements"
            )),
        }
    }

    fn decode_from(
        &self,
        steps: &[Step],
        encoded: &[u8],
        shape: &[u64],
        out: &mut [u8],
        heap: &mut Vec<u8>,
        cx: &mut Context,
    ) -> Result<()> {
        let Some((step, later)) = steps.split_first() else {
            return self.deserialize(encoded, shape, out, heap, cx);
        };
        cx.with_slice(byte_len(shape, step.item_size), |stored, cx| match &step.action {
            Action::Transpose { order, inverse } => {
                let stored_shape = permuted(shape, order);
                self.decode_from(later, encoded, &stored_shape, stored, heap, cx)?;
                strided::transpose(stored, &stored_shape, inverse, out, step.item_size);
                Ok(())
            }
            Action::Filter(filter) => {
                self.decode_from(later, encoded, shape, stored, heap, cx)?;
                stages::decode_all(&**filter, stored, out, cx)
            }
        })
    }

    fn deserialize(
        &self,
        encoded: &[u8],
        shape: &[u64],
        out: &mut [u8],
        heap: &mut Vec<u8>,
        cx: &mut Context,
    ) -> Result<()> {
        let stages = &self.0.stages;
        match &self.0.serializer {
            Serializer::Bytes(swap) => {
                stages::decode_exact(stages, encoded, out, cx)?;
                swap.iter().for_each(|swap| swap.apply(out));
                Ok(())
            }
            Serializer::Vlen(vlen) => {
                let start = heap.len();
                stages::decode_onto(stages, encoded, out.len() / Handle::SIZE, heap, cx)?;
                vlen.index(heap, start, out)
            }
            Serializer::Shaped(codec) => {
                let len = codec.max_len(shape).map(EncodedLen::AtMost);
                stages::unwrap(stages, len, encoded, cx, &mut |bytes, cx| {
                    codec.decode(bytes, shape, out, heap, cx)
                })
            }
        }
    }

    fn encode_from(
        &self,
        steps: &[Step],
        elements: &[u8],
        heap: &[u8],
        shape: &[u64],
        out: &mut Vec<u8>,
        cx: &mut Context,
    ) -> Result<()> {
        let Some((step, later)) = steps.split_first() else {
            return self.serialize(elements, heap, shape, out, cx);
        };
        let len = byte_len(shape, step.item_size);
        match &step.action {
            Action::Transpose { order, .. } => cx.with_slice(len, |stored, cx| {
                strided::transpose(elements, shape, order, stored, step.item_size);
                self.encode_from(later, stored, heap, &permuted(shape, order), out, cx)
            }),
            Action::Filter(filter) => cx.with_vector(Some(len), |stored, cx| {
                filter.encode(elements, stored, cx)?;
                if stored.len() as u64 != len {
                    return Err(invalid!(
                        "the filter {filter:?} gave {} bytes in place of {len}",
                        stored.len()
                    ));
                }
                self.encode_from(later, stored, heap, shape, out, cx)
            }),
        }
    }

    fn serialize(
        &self,
        elements: &[u8],
        heap: &[u8],
        shape: &[u64],
        out: &mut Vec<u8>,
        cx: &mut Context,
    ) -> Result<()> {
        let mut run = |plain: Plain, len| stages::encode(&self.0.stages, &plain, len, out, cx);
        let exact = Some(EncodedLen::Exactly(elements.len() as u64));
        match &self.0.serializer {
            Serializer::Bytes(None) => run(Plain::Ready(elements), exact),
            Serializer::Bytes(Some(swap)) => {
                let swapped = |out: &mut Vec<u8>, _: &mut Context| {
                    let start = out.len();
                    extend(out, elements).map(|()| swap.apply(&mut out[start..]))
                };
                run(Plain::Append(&swapped), exact)
            }
            Serializer::Vlen(vlen) => {
                run(Plain::Append(&|out, _| vlen.encode(elements, heap, self.0.fill.as_bytes(), out)), None)
            }
            Serializer::Shaped(codec) => {
                let len = codec.max_len(shape).map(EncodedLen::AtMost);
                run(Plain::Append(&|out, cx| codec.encode(elements, heap, shape, out, cx)), len)
            }
        }
    }
}

impl Step {
    fn filter(&self) -> Option<&dyn Codec> {
        if let Action::Filter(filter) = &self.action { Some(&**filter) } else { None }
    }
}
