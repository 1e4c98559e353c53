//! Planning and running a rechunk.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use grid_introspect::array::driver::lock;
use grid_introspect::meta::json::print_line;
use grid_introspect::rechunk::source::Variables;
use grid_introspect::rechunk::{self, ChunkSpec, IfExists, Part, Progress, Report};
use grid_introspect::{ArrayMetadata, CodecSpec, DataType, Location, Node, Rechunk, Selection, Source};
use pyo3::prelude::*;

use crate::convert::{self, PerAxis, Pick};
use crate::error::{Failure, Result, for_python};
use crate::layout::Layout;
use crate::planning::Steps;
use crate::shaping::{self, ByVariable, Shaping};
use crate::sliced::Sliced;
use crate::store::{Place, Store};
use crate::wait::{self, Effect};

#[pyclass(frozen, module = "zgrid._native")]
pub(crate) struct Plan(rechunk::Plan);

#[pymethods]
impl Plan {
    /// For an array that is stored nowhere.
    #[new]
    fn new(py: Python<'_>, source: &Layout, item_size: usize, settings: Settings) -> Result<Self> {
        let array = ArrayMetadata::new(source.0.clone(), DataType::RawBytes(item_size))?;
        let selection = settings.select.map(PerAxis::selection).transpose()?.unwrap_or_else(Selection::all);
        let region = selection.resolve(&array)?.as_region();
        let region = region
            .ok_or_else(|| Failure::invalid("a rechunk copies one box; select slices without steps"))?;
        let (chunks, shards) = (shaping::chunks(settings.chunks)?, shaping::shards(settings.shards)?);
        let (chunks, shards) = (shaping::for_all(&chunks)?, shaping::for_all(&shards)?);
        let target = ChunkSpec::layout_for(&array, &region, chunks, shards.and_then(Option::as_ref))?;
        let (max_mem, max_scratch) = (settings.max_mem, settings.max_scratch);
        let plan = move || {
            rechunk::Plan::for_layouts(
                array.layout(),
                &region,
                &target,
                item_size as u64,
                max_mem,
                max_scratch,
            )
        };
        wait::run(py, Effect::Reads, plan).map(Self)
    }

    fn to_json(&self, py: Python<'_>) -> String {
        py.detach(|| print_line(&self.0.to_json()))
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().iter().map(|warning| for_python(warning)).collect()
    }

    fn with_max_mem(&self, py: Python<'_>, max_mem: u64) -> Result<Self> {
        Ok(Self(py.detach(|| self.0.with_max_mem(max_mem))?))
    }

    fn read_once_bytes(&self, py: Python<'_>) -> u64 {
        py.detach(|| self.0.read_once_bytes())
    }

    fn steps(&self) -> Option<Steps> {
        Some(Steps(Mutex::new(Box::new(self.0.steps()?))))
    }
}

/// The keyword arguments of `rechunk`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    chunks: ByVariable<PerAxis<String>>,
    shards: ByVariable<PerAxis<String>>,
    codec: ByVariable<String>,
    shaping: Shaping,
    zarr_format: u64,
    select: Option<PerAxis<Pick>>,
    max_mem: u64,
    max_scratch: u64,
    threads: Option<usize>,
    overwrite: bool,
    resume: bool,
    append: Option<String>,
    other_files: String,
}

#[pyclass(frozen, module = "zgrid._native")]
pub(crate) struct Options(rechunk::Options);

#[pymethods]
impl Options {
    #[new]
    fn new(settings: Settings, scratch: Option<&Store>) -> Result<Self> {
        type O = rechunk::Options;
        let if_exists = match (settings.overwrite, settings.resume) {
            (true, _) => IfExists::Overwrite,
            (_, true) => IfExists::Resume,
            _ => IfExists::Refuse,
        };
        let mut options = O::default().format(convert::format(settings.zarr_format)?).if_exists(if_exists);
        options = options.other_files(settings.other_files.parse()?);
        options = options.max_mem(settings.max_mem).max_scratch(settings.max_scratch);
        options = shaping::chunks(settings.chunks)?.into_iter().fold(options, O::chunks_for);
        options = shaping::shards(settings.shards)?.into_iter().fold(options, O::shards_for);
        options = settings.shaping.apply(options)?;
        options = settings.select.map(PerAxis::selection).transpose()?.into_iter().fold(options, O::select);
        options =
            shaping::parsed(settings.codec, CodecSpec::parse_chain)?.into_iter().fold(options, O::codecs_for);
        options = settings.append.into_iter().fold(options, O::append);
        options = settings.threads.into_iter().fold(options, O::threads);
        Ok(Self(scratch.map(|store| store.0.clone()).into_iter().fold(options, O::scratch)))
    }
}

/// What to take from the source, and the texts that may name files. A source that is open has none.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Choices {
    locations: Vec<String>,
    storage_options: HashMap<String, String>,
    /// The target's text, if it has one.
    target: Option<(String, HashMap<String, String>)>,
    vars: Vec<String>,
    drop_vars: Vec<String>,
    concat: Option<String>,
    overlap: Option<String>,
    allow_prefix: Vec<String>,
    /// The values, if the source is a Python object and its place holds only metadata.
    sliced: Option<Sliced>,
    version: Option<String>,
}

impl Choices {
    fn open(self, place: grid_introspect::Place) -> grid_introspect::Result<Source> {
        if let Some(sliced) = self.sliced {
            let variables = Variables { keep: self.vars, drop: self.drop_vars };
            return Ok(Source::Files(sliced.into_dataset(&place)?.keep(&variables)?));
        }
        let with_options = |text: String, options: HashMap<_, _>| {
            Location::new(text).with_options(options.into_iter().collect())
        };
        let mut texts = self.locations.into_iter();
        let location = with_options(texts.next().unwrap_or_default(), self.storage_options).with_files(texts);
        let location = location
            .with_vars(self.vars)
            .with_drop_vars(self.drop_vars)
            .with_allowed_prefixes(self.allow_prefix);
        let location = self.concat.into_iter().fold(location, Location::with_concat);
        let location = self
            .overlap
            .map(|text| text.parse())
            .transpose()?
            .into_iter()
            .fold(location, Location::with_overlap);
        if let Some((text, options)) = self.target {
            with_options(text, options).check_target_of(&location)?;
        }
        location.open_source_with(&place.path, || {
            Ok((Node::open(place.store.clone(), &place.path)?, place.session.clone()))
        })
    }
}

/// It never commits: in a repository, the package gives it a fork to write to.
#[pyclass(frozen, module = "zgrid._native")]
pub(crate) struct Job(Arc<Rechunk>);

#[pymethods]
impl Job {
    #[new]
    fn new(
        py: Python<'_>,
        source: &Place,
        target: &Place,
        options: &Options,
        choices: Choices,
    ) -> Result<Self> {
        let (source, target, options) = (source.0.clone(), target.0.clone(), options.0.clone());
        let options = choices.version.clone().into_iter().fold(options, rechunk::Options::source_version);
        let plan = move || Rechunk::of_source(choices.open(source)?, target, options);
        Ok(Self(Arc::new(wait::run(py, Effect::Reads, plan)?)))
    }

    fn plan(&self) -> Plan {
        Plan(self.0.job().plan().clone())
    }

    fn can_resume(&self) -> bool {
        self.0.job().can_resume()
    }

    /// The ticket, and the number of stages.
    fn start(&self, py: Python<'_>) -> Result<(String, u64)> {
        let rechunk = self.0.clone();
        wait::run(py, Effect::Writes, move || rechunk.job().start())
            .map(|ticket| (ticket.text, ticket.stages))
    }

    /// Runs all of it, or for a ticket one part: its stage, its index and the number of parts.
    fn run(
        &self,
        py: Python<'_>,
        part: Option<(String, u64, u64, u64)>,
        update: bool,
        progress: &Bound<'_, PyAny>,
    ) -> Result<(Plan, String)> {
        let (rechunk, latest) = (self.0.clone(), Arc::new(Mutex::new(None)));
        let theirs = latest.clone();
        let tick = || {
            let taken: Option<Progress> = lock(&latest).take();
            taken.map_or(Ok(()), |now| progress.call1((now.done, now.total, now.skipped)).map(drop))
        };
        let report = wait::watch(py, Effect::Writes, tick, move |stop| {
            let hook = |now| -> ControlFlow<()> {
                *lock(&theirs) = Some(now);
                stop.check()
            };
            Ok(match part {
                Some((ticket, stage, index, count)) => {
                    rechunk.job().run_part(Part::new(stage, index, count)?, Some(&ticket), hook)?
                }
                None if update => rechunk.update_with(hook)?,
                None => rechunk.run_with(hook)?,
            })
        })?;
        Ok(py.detach(|| reported(report)))
    }

    fn finish(&self, py: Python<'_>, ticket: String) -> Result<(Plan, String)> {
        let rechunk = self.0.clone();
        wait::run(py, Effect::Writes, move || rechunk.finish(Some(&ticket)).map(reported))
    }
}

fn reported(report: Report) -> (Plan, String) {
    let counted = print_line(&report.to_json());
    (Plan(report.plan), counted)
}
