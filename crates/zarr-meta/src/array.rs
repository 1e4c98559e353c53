//! An array's metadata, in one form for both versions of Zarr.

use crate::error::{invalid, unsupported};
use crate::grid::check_ranks;
use crate::json::Attributes;
use crate::limits::MAX_CHUNK_BYTES;
use crate::region::product;
use crate::shared::Shared;
use crate::v2_members::{V2Members, check_layout};
use crate::{
    ChunkGrid, ChunkKeyEncoding, ChunkLayout, CodecSpec, DataType, Error, FillValue, IndexLocation, Result,
    chain,
};

/// A version of the Zarr format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ZarrFormat {
    /// `.zarray`, `.zgroup` and `.zattrs`.
    V2,
    /// `zarr.json`.
    #[default]
    V3,
}

impl ZarrFormat {
    /// 2 or 3.
    pub fn number(self) -> u8 {
        if self == Self::V2 { 2 } else { 3 }
    }

    /// The format with this number.
    pub fn from_number(number: u64) -> Option<Self> {
        [Self::V2, Self::V3].into_iter().find(|format| u64::from(format.number()) == number)
    }
}

/// Everything that describes an array. A v2 array answers in v3's terms, and is written back as it was.
///
/// ```
/// use zarr_meta::{ArrayMetadata, ChunkGrid, CodecSpec, DataType};
///
/// let metadata = ArrayMetadata::new(ChunkGrid::regular(&[365, 180], &[30, 180])?, DataType::Float32)?
///     .with_codecs(vec![CodecSpec::zstd(3)])?;
/// assert_eq!(ArrayMetadata::from_v3_json(metadata.to_json())?, metadata);
/// # Ok::<(), zarr_meta::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct ArrayMetadata {
    pub(crate) layout: ChunkLayout,
    pub(crate) data_type: DataType,
    pub(crate) fill_value: FillValue,
    pub(crate) codecs: Shared<Vec<CodecSpec>>,
    pub(crate) key_encoding: ChunkKeyEncoding,
    pub(crate) attributes: Shared<Attributes>,
    /// Always `None` in v2, which keeps names in an attribute.
    pub(crate) dimension_names: Option<Vec<Option<String>>>,
    /// The names that an OME-Zarr image gives the axes of this level; see [`crate::adapt_ome`].
    pub(crate) image_axes: Option<Vec<String>>,
    /// Members that readers may ignore, kept for whoever wrote them.
    pub(crate) extra: Attributes,
    pub(crate) v2: Option<Shared<V2Members>>,
}

/// The attribute in which xarray names the axes of a v2 array.
pub(crate) const ARRAY_DIMENSIONS: &str = "_ARRAY_DIMENSIONS";

impl ArrayMetadata {
    /// An uncompressed v3 array with the type's default fill value.
    ///
    /// # Errors
    /// If the type is malformed, or a chunk passes [`MAX_CHUNK_BYTES`].
    pub fn new(layout: impl Into<ChunkLayout>, data_type: DataType) -> Result<Self> {
        let data_type = data_type.checked()?;
        Self {
            layout: layout.into(),
            fill_value: FillValue::default_for(&data_type),
            data_type,
            codecs: Shared::default(),
            key_encoding: ChunkKeyEncoding::DEFAULT,
            attributes: Shared::default(),
            dimension_names: None,
            image_axes: None,
            extra: Attributes::new(),
            v2: None,
        }
        .with_codecs(Vec::new())
    }

    /// The version of Zarr.
    pub fn format(&self) -> ZarrFormat {
        if self.v2.is_some() { ZarrFormat::V2 } else { ZarrFormat::V3 }
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[u64] {
        self.layout.shape()
    }

    /// Chunks and shards.
    pub fn layout(&self) -> &ChunkLayout {
        &self.layout
    }

    /// The type of the elements.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// What an absent chunk reads as.
    pub fn fill_value(&self) -> &FillValue {
        &self.fill_value
    }

    /// Whether this is a v2 array with a null fill, or with the number 0 as the fill of text or bytes. zgrid
    /// reads its absent chunks as the type's default, but other readers may give anything, so a writer must
    /// store every chunk.
    pub fn has_null_fill(&self) -> bool {
        self.v2.as_ref().is_some_and(|v2| v2.has_null_fill(&self.data_type))
    }

    /// The whole chain in encoding order, sharding included.
    ///
    /// In v2 it is a `transpose` for column-major order, the serializer, the filters and the compressor.
    /// Filters follow the serializer there, as they view raw bytes. A record of mixed byte order has `bytes`
    /// with `"endian": "mixed"`, and the `[offset, width]` of each number to swap in `"big_endian"`.
    pub fn codecs(&self) -> &[CodecSpec] {
        &self.codecs
    }

    /// The codecs that the elements pass through, with the sharding taken out.
    pub fn chunk_codecs(&self) -> Vec<CodecSpec> {
        // Checked when the metadata was made.
        chain::without_sharding(&self.codecs).unwrap_or_default()
    }

    /// How chunks are named.
    pub fn key_encoding(&self) -> ChunkKeyEncoding {
        self.key_encoding
    }

    /// The user's attributes.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// The user's attributes, to change.
    pub fn attributes_mut(&mut self) -> &mut Attributes {
        &mut self.attributes
    }

    /// A name or `None` for each axis. In v2 they come from xarray's `_ARRAY_DIMENSIONS` attribute, or from
    /// NCZarr's references to dimensions.
    pub fn dimension_names(&self) -> Vec<Option<&str>> {
        if let Some(names) = &self.image_axes {
            return names.iter().map(|name| Some(name.as_str())).collect();
        }
        let rank = self.shape().len();
        let names: Option<Vec<_>> = match (&self.dimension_names, self.attributes.get(ARRAY_DIMENSIONS)) {
            (Some(names), _) => Some(names.iter().map(Option::as_deref).collect()),
            (None, Some(names)) => {
                names.as_array().map(|names| names.iter().map(|name| name.as_str()).collect())
            }
            (None, None) => crate::nczarr::dimension_names(&self.attributes, &self.extra),
        };
        names.filter(|names| names.len() == rank).unwrap_or_else(|| vec![None; rank])
    }

    /// Sets the codecs of each chunk, inside the shards if there are any. The serializer may be left out.
    ///
    /// # Errors
    /// If a codec contradicts the layout, or v2 can't express it.
    pub fn with_codecs(self, codecs: Vec<CodecSpec>) -> Result<Self> {
        let layout = self.layout.clone();
        self.with_encoding(layout, codecs, IndexLocation::End)
    }

    /// Sets the layout, and the codecs of each chunk as [`with_codecs`](Self::with_codecs) does.
    ///
    /// # Errors
    /// If the rank changes, a codec contradicts the layout, or v2 can't express the result.
    pub fn with_encoding(
        mut self,
        layout: ChunkLayout,
        codecs: Vec<CodecSpec>,
        index: IndexLocation,
    ) -> Result<Self> {
        check_ranks("the new layout", layout.shape().len(), self.shape())?;
        // The array's own chain is whole, even if its serializer is a codec that zgrid doesn't know.
        let is_whole = !codecs.is_empty() && codecs == self.chunk_codecs();
        let codecs = if is_whole { codecs } else { chain::with_serializer(codecs, &self.data_type) };
        let mut codecs = chain::respelled(codecs, &self.data_type, self.shape().len());
        if self.v2.is_none() {
            codecs = chain::arranged_for_v3(codecs);
        }
        if let Some(inner) = layout.chunks().filter(|_| layout.is_sharded()) {
            codecs = vec![CodecSpec::sharding(&inner, &codecs, index)];
        }
        self.set_chain(layout.write_grid().clone(), codecs)?;
        if self.v2.is_some() { self.into_v2_encoding() } else { Ok(self) }
    }

    /// Sets the fill value.
    ///
    /// # Errors
    /// If it is not of the array's type, or v2 can't express it.
    pub fn with_fill_value(mut self, fill_value: FillValue) -> Result<Self> {
        self.fill_value = FillValue::from_bytes(fill_value.as_bytes(), &self.data_type)?;
        if let Some(v2) = &mut self.v2 {
            v2.set_fill(Some(&self.fill_value), &self.data_type)?;
        }
        Ok(self)
    }

    /// Sets how chunks are named.
    ///
    /// # Errors
    /// If a v2 array is given keys that start with `c`.
    pub fn with_key_encoding(mut self, encoding: ChunkKeyEncoding) -> Result<Self> {
        if self.v2.is_some() && ![ChunkKeyEncoding::V2, ChunkKeyEncoding::V2_NESTED].contains(&encoding) {
            return Err(unsupported!(
                "Zarr v2 has only keys like 0.0 and 0/0; use a v2 key encoding, or Zarr v3"
            ));
        }
        self.key_encoding = encoding;
        Ok(self)
    }

    /// Names the axes.
    ///
    /// # Errors
    /// If there isn't one entry for each axis.
    pub fn with_dimension_names(mut self, names: Vec<Option<String>>) -> Result<Self> {
        check_ranks("`dimension_names`", names.len(), self.shape())?;
        self.image_axes = None;
        match self.v2 {
            Some(_) => drop(self.attributes.insert(ARRAY_DIMENSIONS.into(), names.into())),
            None => self.dimension_names = Some(names),
        }
        Ok(self)
    }

    /// The same array with another shape; see [`ChunkLayout::resized`].
    ///
    /// # Errors
    /// If the rank differs, or a limit is passed.
    pub fn with_shape(self, shape: &[u64]) -> Result<Self> {
        let grid = self.layout.resized(shape)?.write_grid().clone();
        self.with_grid(grid)
    }

    /// The same codecs on another grid of stored objects.
    ///
    /// # Errors
    /// If the rank differs, the inner chunks don't divide its edges, or v2 can't express it.
    pub fn with_grid(mut self, grid: ChunkGrid) -> Result<Self> {
        check_ranks("the new grid", grid.shape().len(), self.shape())?;
        self.set_chain(grid, self.codecs.to_vec())?;
        if self.v2.is_some() {
            check_layout(&self.layout)?;
        }
        Ok(self)
    }

    /// Whether netCDF-C wrote it. Its mark has been in `.zarray` and in `.zattrs`, and in either case.
    pub(crate) fn is_nczarr(&self) -> bool {
        let mut keys = self.attributes.keys().chain(self.extra.keys());
        self.v2.is_some() && keys.any(|key| key.eq_ignore_ascii_case("_nczarr_array"))
    }

    /// Spells the present chain, which may be in v3's order, as v2 members.
    pub(crate) fn into_v2_encoding(mut self) -> Result<Self> {
        check_layout(&self.layout)?;
        let (mut v2, rank) = (self.v2.take().unwrap_or_default(), self.shape().len());
        v2.set_chain(&self.codecs, &self.data_type, rank)?;
        let (data_type, codecs) = v2.chain(rank)?;
        (self.data_type, self.codecs) = (data_type, codecs.into());
        if self.data_type.kind() == 'V' && !v2.has_null_fill(&self.data_type) {
            // A record's fill is spelled in the byte order that may just have changed.
            v2.set_fill(Some(&self.fill_value), &self.data_type)?;
        }
        self.v2 = Some(v2);
        Ok(self)
    }

    /// The one place where a grid meets a chain, so that the layout always agrees with the codecs.
    pub(crate) fn set_chain(&mut self, grid: ChunkGrid, codecs: Vec<CodecSpec>) -> Result<()> {
        if !chain::without_sharding(&codecs)?.iter().any(|codec| codec.name != "transpose") {
            return Err(invalid!(
                "`codecs` must hold a codec that turns elements into bytes, such as `bytes`"
            ));
        }
        let inner = chain::inner_chunk_shape(&codecs, grid.shape().len())?;
        (self.layout, self.codecs) = (ChunkLayout::new(grid, inner.as_deref())?, codecs.into());
        let shape = self.layout.read_grid().max_chunk_shape();
        let bytes = product(shape.iter().copied().chain([self.data_type.size().unwrap_or(4) as u64]));
        if bytes > MAX_CHUNK_BYTES.into() {
            return Err(Error::Limit(format!(
                "a chunk of {shape:?} takes {bytes} bytes, and the limit is {MAX_CHUNK_BYTES}; use smaller chunks"
            )));
        }
        Ok(())
    }
}
