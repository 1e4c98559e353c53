//! Arrays, read into and written from NumPy's memory.

use grid_introspect::array::{Raw, Values};
use grid_introspect::meta::Endian;
use grid_introspect::meta::json::{json, print_line};
use grid_introspect::rechunk::ChunkSpec;
use grid_introspect::{ArrayMetadata, ChunkGrid, CodecSpec, DataType, Region, Selection};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::convert::{self, PerAxis, Pick};
use crate::error::Result;
use crate::layout::Layout;
use crate::memory::Memory;
use crate::store::Place;
use crate::wait::{self, Effect};

/// Up to so many elements of a local array take too little time to be worth a thread that Ctrl-C can leave.
const FEW_ELEMENTS: u128 = 1 << 10;

/// Values in C order: one for each selected element, or one for all of them.
#[derive(FromPyObject)]
pub(crate) enum Input {
    Packed(Memory),
    Items(Vec<PyBackedBytes>),
}

impl Input {
    fn with_raw<T>(&self, repeat: bool, work: impl FnOnce(Raw<'_>) -> T) -> T {
        match self {
            Self::Packed(one) if repeat => work(Raw::Repeat(one.bytes())),
            Self::Packed(all) => work(Raw::Packed(all.bytes())),
            Self::Items(items) if repeat && items.len() == 1 => work(Raw::Repeat(&items[0])),
            Self::Items(items) => work(Raw::Items(&items.iter().map(|item| &item[..]).collect::<Vec<_>>())),
        }
    }
}

/// The keyword arguments of `create_array`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Description {
    shape: Vec<u64>,
    dtype: String,
    chunks: PerAxis<String>,
    shards: Option<PerAxis<String>>,
    codec: String,
    fill_value: Option<PyBackedBytes>,
    attributes: String,
    dimension_names: Option<Vec<Option<String>>>,
    zarr_format: Option<u64>,
    overwrite: bool,
}

#[pyclass(frozen, module = "zgrid._native")]
pub(crate) struct Array {
    array: grid_introspect::Array,
    is_local: bool,
}

impl Array {
    fn new(array: grid_introspect::Array) -> Self {
        Self { is_local: array.store().profile().requests == 0, array }
    }

    fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        effect: Effect,
        work: impl FnOnce(&grid_introspect::Array) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let array = self.array.clone();
        wait::watch(py, effect, || Ok(()), move |stop| work(&array.with_progress(move |_| stop.check())))
    }

    fn run_on<T: Send + 'static>(
        &self,
        py: Python<'_>,
        effect: Effect,
        picks: Vec<Pick>,
        work: impl FnOnce(&grid_introspect::Array, Selection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let selection: Selection = picks.into_iter().collect();
        if self.is_local && selection.resolve(&self.array.metadata())?.element_count() <= FEW_ELEMENTS {
            return py.detach(|| work(&self.array, selection));
        }
        self.run(py, effect, move |array| work(array, selection))
    }
}

#[pymethods]
impl Array {
    #[staticmethod]
    fn open(py: Python<'_>, place: &Place) -> Result<Self> {
        let (store, path) = (place.0.store.clone(), place.0.path.clone());
        wait::run(py, Effect::Reads, move || grid_introspect::Array::open(store, &path).map(Self::new))
    }

    #[staticmethod]
    fn create(py: Python<'_>, place: &Place, description: Description) -> Result<Self> {
        let Description { shape, dimension_names: names, .. } = &description;
        let data_type = convert::data_type(&description.dtype)?;
        let mut builder = grid_introspect::Array::builder(shape.clone(), data_type.clone())
            .codecs(CodecSpec::parse_chain(&description.codec)?)
            .attributes(convert::attributes(&description.attributes)?)
            .overwrite(description.overwrite);
        let mut unchunked = ArrayMetadata::new(ChunkGrid::regular(shape, &vec![1; shape.len()])?, data_type)?;
        if let Some(names) = names {
            unchunked = unchunked.with_dimension_names(names.clone())?;
            builder = builder.dimension_names(names.iter().map(Option::as_deref));
        }
        if let Some(element) = &description.fill_value {
            builder = builder.fill_bytes(element);
        }
        if let Some(number) = description.zarr_format {
            builder = builder.format(convert::format(number)?);
        }
        let whole = Region::whole(shape);
        let (chunks, shards) =
            (description.chunks.chunks()?, description.shards.map(PerAxis::chunks).transpose()?);
        let builder =
            builder.layout(ChunkSpec::layout_for(&unchunked, &whole, Some(&chunks), shards.as_ref())?);
        let (store, path) = (place.0.store.clone(), place.0.path.clone());
        wait::run(py, Effect::Writes, move || builder.create(store, &path).map(Self::new))
    }

    fn shape(&self) -> Vec<u64> {
        self.array.shape()
    }

    fn layout(&self) -> Layout {
        Layout(self.array.layout())
    }

    fn fill_value<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, self.array.metadata().fill_value().as_bytes())
    }

    fn attributes(&self) -> String {
        print_line(&self.array.metadata().attributes().clone().into())
    }

    /// The rest of its metadata, as JSON.
    fn facts(&self) -> String {
        let metadata = self.array.metadata();
        let dtype = match metadata.data_type() {
            DataType::String => json!("string"),
            DataType::Bytes => json!("bytes"),
            fixed => fixed.to_v2_json(Endian::Little),
        };
        print_line(&json!({
            "dtype": dtype,
            "dimension_names": metadata.dimension_names(),
            "zarr_format": metadata.format().number(),
            "codecs": metadata.chunk_codecs().iter().map(ToString::to_string).collect::<Vec<_>>(),
            "place": grid_introspect::meta::text::escape(&self.array.store().describe(self.array.path())),
        }))
    }

    fn refresh(&self, py: Python<'_>) -> Result<()> {
        self.run(py, Effect::Reads, |array| Ok(array.refresh()?))
    }

    fn update_attributes(&self, py: Python<'_>, set: &str, remove: Vec<String>) -> Result<()> {
        let set = convert::attributes(set)?;
        let change = move |attributes: &mut grid_introspect::Attributes| {
            attributes.retain(|key, _| !remove.contains(key));
            attributes.extend(set);
        };
        self.run(py, Effect::Writes, |array| Ok(array.update_attributes(change)?))
    }

    fn read_into(&self, py: Python<'_>, picks: Vec<Pick>, mut out: Memory) -> Result<()> {
        self.run_on(py, Effect::Reads, picks, move |array, selection| {
            Ok(array.read_raw_into(selection, out.bytes_mut()?)?)
        })
    }

    fn read_items<'py>(&self, py: Python<'py>, picks: Vec<Pick>) -> Result<Vec<Bound<'py, PyBytes>>> {
        let values: Values =
            self.run_on(py, Effect::Reads, picks, |array, selection| Ok(array.read_raw(selection)?))?;
        Ok(values.iter().map(|item| PyBytes::new(py, item)).collect())
    }

    fn write(&self, py: Python<'_>, picks: Vec<Pick>, values: Input, repeat: bool) -> Result<()> {
        self.run_on(py, Effect::Writes, picks, move |array, selection| {
            Ok(values.with_raw(repeat, |raw| array.write_raw(selection, raw))?)
        })
    }

    fn append(&self, py: Python<'_>, axis: usize, shape: Vec<u64>, values: Input) -> Result<()> {
        self.run(py, Effect::Writes, move |array| {
            Ok(values.with_raw(false, |raw| array.append_raw(axis, &shape, raw)).map(drop)?)
        })
    }

    fn resize(&self, py: Python<'_>, shape: Vec<u64>) -> Result<()> {
        self.run(py, Effect::Writes, |array| Ok(array.resize(shape)?))
    }
}
