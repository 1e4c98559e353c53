//! Checks a list of codecs, and sorts it into the parts of a [`Chain`].

use std::sync::Arc;

use zarr_meta::limits::{MAX_NESTING, MAX_RANK};
use zarr_meta::{ArrayMetadata, CodecSpec, DataType, FillValue};

use crate::chain::{Action, Parts, Serializer, Step};
use crate::codecs::checksum::{Checksum, Kind};
use crate::codecs::{bytes::Swap, vlen::Vlen, zfp::Zfp};
use crate::error::{invalid, limit};
use crate::input::Input;
use crate::opaque::Opaque;
use crate::settings::Settings;
use crate::shape::{inverted, permuted};
use crate::stages::Stage;
use crate::{Chain, EncodedLen, Handle, Result, Sharding, registry};

/// Codecs in one list. Each costs a frame of the stack and a buffer.
const MAX_CODECS: usize = 32;

impl Chain {
    /// The codecs of an array, checked against its type and its largest chunk.
    ///
    /// # Errors
    /// If a codec is unknown or misconfigured, or can't take such chunks.
    pub fn for_array(array: &ArrayMetadata) -> Result<Self> {
        chain_of(array, false)
    }

    /// As [`for_array`](Self::for_array), but an [unknown codec](Self::unknown_codec) fails only when a chunk
    /// is decoded or encoded. Chunks can still be checked and moved, also in and out of shards.
    ///
    /// # Errors
    /// If a codec is misconfigured, or can't take such chunks.
    #[doc(hidden)]
    pub fn for_array_or_opaque(array: &ArrayMetadata) -> Result<Self> {
        chain_of(array, true)
    }

    /// A whole list of codecs in encoding order, for chunks of `rank` axes.
    ///
    /// # Errors
    /// If a codec is unknown, misconfigured, out of place or not for this type.
    pub fn new(codecs: &[CodecSpec], data_type: &DataType, fill: &FillValue, rank: usize) -> Result<Self> {
        chain(codecs, data_type, fill, Place { rank, nesting: 0, allows_unknown: false })
    }
}

/// What a list of codecs takes from the array or the shard that it is in.
#[derive(Clone, Copy)]
struct Place {
    rank: usize,
    nesting: usize,
    allows_unknown: bool,
}

fn chain_of(array: &ArrayMetadata, allows_unknown: bool) -> Result<Chain> {
    let place = Place { rank: array.shape().len(), nesting: 0, allows_unknown };
    let chain = chain(array.codecs(), array.data_type(), array.fill_value(), place)?;
    let shape = array.layout().write_grid().max_chunk_shape();
    // A rectilinear axis of length 0 may have no chunk at all.
    if !shape.contains(&0) {
        chain.accepts(&shape)?;
    }
    Ok(chain)
}

fn chain(specs: &[CodecSpec], data_type: &DataType, fill: &FillValue, place: Place) -> Result<Chain> {
    let Place { rank, nesting, allows_unknown } = place;
    if specs.len() > MAX_CODECS || nesting > MAX_NESTING || rank > MAX_RANK {
        return Err(limit!(
            "a chain may have {MAX_CODECS} codecs, {MAX_NESTING} levels of shards and {MAX_RANK} axes"
        ));
    }
    if data_type.size() == Some(0) {
        return Err(invalid!("the data type has a size of 0 bytes"));
    }
    let fill = FillValue::from_bytes(fill.as_bytes(), data_type)?;
    let unknown = specs.iter().find(|spec| allows_unknown && !registry::is_known(spec));
    let unknown_codec = unknown.map(|spec| spec.name.clone());
    let mut builder =
        Builder { place, input: Input::new(data_type, &fill), steps: Vec::new(), unknown_codec };
    let (serializer, stages) = match unknown {
        Some(unknown) => builder.opaque(unknown, specs)?,
        None => builder.build(specs)?,
    };
    let (item_size, is_variable) = (item_size(data_type), data_type.size().is_none());
    Ok(Chain(Arc::new(Parts {
        rank,
        item_size,
        is_variable,
        fill,
        steps: builder.steps,
        serializer,
        stages,
        unknown_codec: builder.unknown_codec,
    })))
}

fn item_size(data_type: &DataType) -> usize {
    data_type.size().unwrap_or(Handle::SIZE)
}

struct Builder {
    place: Place,
    input: Input,
    steps: Vec<Step>,
    unknown_codec: Option<String>,
}

impl Builder {
    /// Gathers the steps, and returns the serializer and the stages after it.
    fn build(&mut self, specs: &[CodecSpec]) -> Result<(Serializer, Vec<Stage>)> {
        let (mut rest, mut packed) = (specs, None);
        let serializer = loop {
            let Some((spec, later)) = rest.split_first() else {
                return Err(invalid!("the codecs lack one that gives bytes, such as `bytes`"));
            };
            if let Some(serializer) = self.serializer(spec)? {
                rest = later;
                // In v2 zfpy follows `bytes`, but it is still given the chunk's shape.
                if let (Serializer::Bytes(None), [next, later @ ..]) = (&serializer, rest)
                    && next.id() == "zfpy"
                    && let Some(zfp) = self.serializer(next)?
                {
                    rest = later;
                    break zfp;
                }
                break serializer;
            }
            // pcodec or a registered codec may be the serializer. It sees little-endian elements.
            let may_serialize =
                spec.id() == "pcodec" || !registry::is_built_in(&spec.name) || registry::is_replaced(spec);
            let gives_bytes = |spec: &CodecSpec| {
                registry::is_serializer(spec.id()) || matches!(spec.id(), "pcodec" | "zfpy" | "zfp")
            };
            if may_serialize && !later.iter().any(gives_bytes) && self.input.data_type.size().is_some() {
                break Serializer::Bytes(None);
            }
            // Its output is a flat list of bytes, which `bytes` leaves as it is.
            if let ("numcodecs.packbits", [next, later @ ..]) = (spec.name.as_str(), later)
                && next.name == "bytes"
            {
                (packed, rest) = (Some(spec), later);
                break Serializer::Bytes(None);
            }
            self.add_step(spec)?;
            rest = later;
        };
        self.input.is_serialized = true;
        self.input.is_plain = matches!(serializer, Serializer::Bytes(None));
        self.input.is_big_endian = matches!(serializer, Serializer::Bytes(Some(_)));
        let stages = packed.into_iter().chain(rest).map(|spec| self.stage(spec)).collect::<Result<_>>()?;
        Ok((serializer, stages))
    }

    /// Stands in for a list with an unknown codec. Only the checksums at its end can still be used.
    fn opaque(&mut self, unknown: &CodecSpec, specs: &[CodecSpec]) -> Result<(Serializer, Vec<Stage>)> {
        let checksums = specs.iter().rev().take_while(|spec| Kind::named(spec.id()).is_some()).count();
        let mut stages = vec![Stage::Codec(Box::new(Opaque(registry::unknown(&unknown.name))))];
        for spec in &specs[specs.len() - checksums..] {
            stages.push(self.stage(spec)?);
        }
        let serializer = match self.input.data_type.size() {
            Some(_) => Serializer::Bytes(None),
            None => Serializer::Vlen(Vlen { is_text: false }),
        };
        Ok((serializer, stages))
    }

    fn serializer(&mut self, spec: &CodecSpec) -> Result<Option<Serializer>> {
        let data_type = &self.input.data_type;
        Ok(Some(match (spec.id(), data_type.size()) {
            ("bytes" | "endian", Some(size)) => {
                Serializer::Bytes(Swap::new(Settings(spec), data_type, size)?)
            }
            ("vlen-utf8" | "vlen-bytes", None) => {
                Serializer::Vlen(Vlen { is_text: *data_type == DataType::String })
            }
            ("sharding_indexed", _) => {
                // A transpose just before moves inside, where it works on one inner chunk at a time.
                let order = self.pop_transpose();
                let place = Place { nesting: self.place.nesting + 1, ..self.place };
                let inner =
                    |specs: &[CodecSpec]| chain(specs, &self.input.data_type, &self.input.fill, place);
                // Readers disagree on what an absent inner chunk means under a filter, so none is left out.
                let sharding = Sharding::new(Settings(spec), order, self.steps.is_empty(), inner)?;
                self.unknown_codec = sharding.inner().unknown_codec().map(str::to_owned);
                Serializer::Shaped(Box::new(sharding))
            }
            ("zfp" | "zfpy", _) if !registry::is_replaced(spec) => {
                Serializer::Shaped(Box::new(Zfp::new(Settings(spec), data_type)?))
            }
            (id, _) if registry::is_serializer(id) => return Err(self.not_for_type(spec)),
            _ => return Ok(None),
        }))
    }

    fn add_step(&mut self, spec: &CodecSpec) -> Result<()> {
        let action = if spec.id() == "transpose" {
            let order = permuted(&self.pop_transpose(), &spec.order(self.place.rank)?);
            if order.is_sorted() {
                return Ok(());
            }
            Action::Transpose { inverse: inverted(&order), order }
        } else {
            let misplaced =
                || invalid!("the codec {:?} works on bytes, so it must come after `bytes`", spec.name);
            if Kind::named(spec.id()).is_some() {
                return Err(misplaced());
            }
            let before = self.input.data_type.clone();
            let filter = registry::create(spec, &mut self.input)?;
            let (from, to) =
                before.size().zip(self.input.data_type.size()).ok_or_else(|| self.not_for_type(spec))?;
            if filter.encoded_len(from as u64) != EncodedLen::Exactly(to as u64) {
                return Err(misplaced());
            }
            Action::Filter(filter)
        };
        self.steps.push(Step { action, item_size: item_size(&self.input.data_type) });
        Ok(())
    }

    fn stage(&mut self, spec: &CodecSpec) -> Result<Stage> {
        if registry::is_serializer(spec.id())
            || spec.id() == "transpose"
            || spec.id() == "zfp" && !registry::is_replaced(spec)
        {
            return Err(invalid!(
                "the codec {:?} works on elements, but comes after they became bytes",
                spec.name
            ));
        }
        let stage = match Kind::named(spec.id()) {
            Some(kind) => Checksum::new(kind, Settings(spec)).map(Stage::Checksum),
            None => registry::create(spec, &mut self.input).map(Stage::Codec),
        };
        self.input.is_plain = false;
        stage
    }

    /// Takes back the last step if it is a transpose, and gives its order, or else the plain order.
    fn pop_transpose(&mut self) -> Vec<usize> {
        match self.steps.pop_if(|step| matches!(step.action, Action::Transpose { .. })) {
            Some(Step { action: Action::Transpose { order, .. }, .. }) => order,
            _ => (0..self.place.rank).collect(),
        }
    }

    fn not_for_type(&self, spec: &CodecSpec) -> crate::Error {
        Settings(spec).not_for_type(&self.input.data_type)
    }
}
