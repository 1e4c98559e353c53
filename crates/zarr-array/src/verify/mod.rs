//! Checking that stored chunks decode, and that two arrays or groups hold the same values.

mod account;
mod compare;
mod decode;
mod digest;
mod tolerance;
mod undecoded;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use zarr_meta::{DataType, ElementCoord, FillValue, json, text};

use crate::documents::Census;
use crate::driver::PromptFrees;
use crate::engine::Hook;
use crate::{Array, Error, Node, Progress, Result};

/// Checks arrays and groups, reporting each [`Finding`] as it goes on.
///
/// ```
/// use std::sync::Arc;
/// use zarr_array::{Array, DataType, Node, store::MemoryStore, verify::Verifier};
///
/// let store = Arc::new(MemoryStore::new());
/// let rows = Array::builder([4, 4], DataType::UInt8).chunks([1, 4]).create(store.clone(), "rows")?;
/// let columns = Array::builder([4, 4], DataType::UInt8).chunks([4, 1]).create(store, "columns")?;
/// rows.fill((2, 1), 7u8)?;
///
/// let mut findings = Vec::new();
/// Verifier::new().compare(&Node::Array(rows), &Node::Array(columns), |f| findings.push(f.to_string()))?;
/// assert_eq!(findings, ["the values differ at [2, 1]: 7 and 0"]);
/// # Ok::<(), zarr_array::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Verifier {
    max_bytes: u64,
    rtol: Option<f64>,
    hook: Option<Arc<Hook>>,
    warn: Option<Arc<Warn>>,
}

/// Memory that a process has beside any limit, and that small needs are left to.
const ALLOWANCE: u64 = 8 << 20;
/// What a node takes beside its metadata: its handle, its codecs, and what a listing has shown of it.
const NODE_BYTES: u64 = 1536;

type Warn = dyn Fn(&str) + Send + Sync;

/// What a [`Verifier`] went through.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Arrays checked, or pairs of them compared.
    pub arrays: u64,
    /// Their elements.
    pub elements: u128,
    /// Chunks that a check decoded; inner chunks, under shards.
    pub chunks: u64,
    /// The stored bytes of those chunks.
    pub bytes: u64,
    /// Findings reported. With none, all is well.
    pub findings: u64,
}

/// Something wrong.
#[derive(Debug)]
#[non_exhaustive]
pub enum Finding {
    /// A chunk, a shard or a node can't be read. The error names it.
    Unreadable(Error),
    /// The two sides differ.
    #[non_exhaustive]
    Different {
        /// Where, relative to the nodes compared; empty for those themselves.
        path: String,
        /// How.
        difference: Difference,
    },
}

/// How two nodes differ. Pairs give the first side first.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Difference {
    /// Only the first side has the node.
    OnlyInFirst,
    /// Only the second side has the node.
    OnlyInSecond,
    /// One is an array, and the other a group.
    Kind,
    /// The shapes.
    Shape([Vec<u64>; 2]),
    /// The data types.
    DataType([DataType; 2]),
    /// At least this element.
    #[non_exhaustive]
    Value {
        /// Its place.
        at: ElementCoord,
        /// Its type.
        data_type: DataType,
        /// Its bytes.
        values: [Vec<u8>; 2],
    },
}

/// Counts findings on their way to the caller.
struct Reporter<'a> {
    tally: Report,
    found: &'a mut (dyn FnMut(Finding) + Send),
    /// The memory of the nodes that are being checked.
    metadata_bytes: u64,
    has_passed_limit: bool,
}

impl<'a> Reporter<'a> {
    fn new(found: &'a mut (dyn FnMut(Finding) + Send)) -> Self {
        Self { tally: Report::default(), found, metadata_bytes: 0, has_passed_limit: false }
    }

    fn add(&mut self, finding: Finding) {
        self.tally.findings += 1;
        (self.found)(finding);
    }

    fn count(&mut self, array: &Array) {
        self.tally.arrays += 1;
        let elements = zarr_meta::Region::whole(&array.shape()).element_count();
        self.tally.elements = self.tally.elements.saturating_add(elements);
    }
}

impl Default for Verifier {
    fn default() -> Self {
        Self { max_bytes: 256 << 20, rtol: None, hook: None, warn: None }
    }
}

impl Verifier {
    /// A verifier that works within 256 MiB.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most memory to hold, in bytes: metadata, values, and the chunks on their way. One chunk of each side is
    /// held in any case, and a [warning](Self::warnings) says so if that is more.
    pub fn max_mem(self, bytes: u64) -> Self {
        Self { max_bytes: bytes, ..self }
    }

    /// Lets a float of the second side differ from the first's by this share of the first's size, and have another
    /// width. A NaN or an infinity must stay one, and other types are still compared exactly.
    pub fn rtol(self, rtol: f64) -> Self {
        Self { rtol: Some(rtol), ..self }
    }

    /// As [`Array::with_progress`], for each pass over each array.
    pub fn progress(self, hook: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static) -> Self {
        Self { hook: Some(Arc::new(hook)), ..self }
    }

    /// Hears a sentence on whatever is left unchecked, though it need not be wrong: files that are no part of a
    /// node, a store that can't be listed, or that there was no array at all.
    pub fn warnings(self, hook: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { warn: Some(Arc::new(hook)), ..self }
    }

    fn warn(&self, warning: &str) {
        if let Some(hook) = &self.warn {
            hook(warning);
        }
    }

    /// A node and all below it, by relative path. Keys that no node accounts for are reported on the way.
    fn nodes(&self, root: &Node, report: &mut Reporter<'_>) -> Result<Vec<(String, Result<Node>)>> {
        let census = Census::take(root)?;
        let unaccounted = account::unaccounted(root, &census)?;
        unaccounted.errors.into_iter().for_each(|error| report.add(Finding::Unreadable(error)));
        unaccounted.warnings.iter().for_each(|warning| self.warn(warning));
        let nodes = census.nodes.values().flatten();
        report.metadata_bytes += nodes.map(|node| node.memory_bytes() + NODE_BYTES).sum::<u64>();
        Ok(census.into_nodes(root))
    }

    /// What the limit leaves for reading these arrays. It warns once if that is too little.
    fn room(&self, arrays: &[Array], report: &mut Reporter<'_>) -> u64 {
        let metadata = report.metadata_bytes.saturating_sub(ALLOWANCE);
        let needed = arrays.iter().map(Array::least_memory).fold(metadata, u64::saturating_add);
        if needed > self.max_bytes.saturating_add(ALLOWANCE)
            && !std::mem::replace(&mut report.has_passed_limit, true)
        {
            self.warn(&format!(
                "{}: one chunk at a time and the metadata take about {}, which is over the memory limit",
                arrays[0].place(),
                text::bytes(needed)
            ));
        }
        self.max_bytes.saturating_sub(metadata).max(self.max_bytes.min(ALLOWANCE))
    }

    fn conclude(&self, root: &Node, tally: Report) -> Report {
        if tally.arrays == 0 && tally.findings == 0 {
            self.warn(&format!(
                "{} holds no array, so no value was checked",
                root.store().describe(root.path())
            ));
        }
        tally
    }

    /// Decodes every stored chunk of an array, or of every array below a group.
    ///
    /// # Errors
    /// If the hierarchy can't be listed, or the store keeps failing. Damage is a finding, not an error.
    pub fn check(&self, node: &Node, mut found: impl FnMut(Finding) + Send) -> Result<Report> {
        let (_frees, mut report) = (PromptFrees::begin(), Reporter::new(&mut found));
        for (_, node) in self.nodes(node, &mut report)? {
            match node {
                Ok(Node::Array(array)) => {
                    report.count(&array);
                    let room = self.room(std::slice::from_ref(&array), &mut report);
                    decode::check(&array.with_hook(self.hook.clone()).with_worker_memory(room), &mut report)?;
                }
                Ok(Node::Group(_)) => {}
                Err(error) => report.add(Finding::Unreadable(error)),
            }
        }
        Ok(self.conclude(node, report.tally))
    }

    /// Compares shapes, types and the very bits of all values, whatever the chunks, codecs, fill values and
    /// versions of Zarr. Attributes are not compared. Of each pair of arrays it reports one difference, or
    /// every chunk that can't be read.
    ///
    /// The time is linear. Where chunks cross so that no block within the memory limit holds whole ones of
    /// both sides, or are mostly absent, it compares randomly keyed 64-bit digests of blocks instead.
    ///
    /// # Errors
    /// As [`check`](Self::check).
    pub fn compare(
        &self,
        first: &Node,
        second: &Node,
        mut found: impl FnMut(Finding) + Send,
    ) -> Result<Report> {
        let (_frees, mut report) = (PromptFrees::begin(), Reporter::new(&mut found));
        let mut pairs = BTreeMap::<Vec<String>, [Option<Result<Node>>; 2]>::new();
        for (side, root) in [first, second].into_iter().enumerate() {
            for (path, node) in self.nodes(root, &mut report)? {
                pairs.entry(path.split('/').map(str::to_owned).collect()).or_default()[side] = Some(node);
            }
        }
        // What lies below a node that has no counterpart goes without saying.
        let mut unmatched: Option<Vec<String>> = None;
        for (names, pair) in pairs {
            if unmatched.as_ref().is_some_and(|above| *above == [""] || names.starts_with(above)) {
                continue;
            }
            let difference = match pair {
                [Some(Ok(Node::Group(_))), Some(Ok(Node::Group(_)))] => continue,
                [Some(Ok(Node::Array(a))), Some(Ok(Node::Array(b)))] => {
                    self.compare_arrays([a, b], &mut report)?
                }
                [Some(Ok(_)), Some(Ok(_))] => Some(Difference::Kind),
                [Some(Ok(_)), None] => Some(Difference::OnlyInFirst),
                [None, Some(Ok(_))] => Some(Difference::OnlyInSecond),
                broken => {
                    broken
                        .into_iter()
                        .filter_map(|node| node?.err())
                        .for_each(|e| report.add(Finding::Unreadable(e)));
                    None
                }
            };
            if let Some(difference) = difference {
                report.add(Finding::Different { path: names.join("/"), difference });
            }
            unmatched = Some(names);
        }
        Ok(self.conclude(first, report.tally))
    }

    fn compare_arrays(&self, arrays: [Array; 2], report: &mut Reporter<'_>) -> Result<Option<Difference>> {
        report.count(&arrays[0]);
        let room = self.room(&arrays, report);
        let arrays = arrays.map(|array| array.with_hook(self.hook.clone()).with_worker_memory(room));
        if let Some(key) = differing_encoding(&arrays) {
            let [first, second] = arrays.each_ref().map(Array::place);
            self.warn(&format!(
                "{first} and {second} differ in {key:?}, so equal numbers may not mean the same"
            ));
        }
        if let Some(codec) = undecoded::same_bytes(&arrays, self.hook.as_deref(), room)? {
            let place = arrays[0].place();
            self.warn(&format!(
                "{place} has the unknown codec {codec:?}, so only its stored bytes were compared"
            ));
            return Ok(None);
        }
        match compare::first_difference(&arrays, room, self.rtol) {
            Err(error) if !matches!(error, Error::Cancelled) => {
                let before = report.tally.findings;
                arrays.iter().try_for_each(|array| decode::check(array, report))?;
                if report.tally.findings == before { Err(error) } else { Ok(None) }
            }
            outcome => outcome,
        }
    }
}

/// The first attribute that says what stored numbers mean, and that two arrays don't share.
fn differing_encoding(arrays: &[Array; 2]) -> Option<&'static str> {
    let metadata = arrays.each_ref().map(Array::metadata);
    ["units", "calendar", "scale_factor", "add_offset"].into_iter().find(|&key| {
        let [first, second] = metadata.each_ref().map(|array| array.attributes().get(key));
        let [a, b] = [first, second].map(|value| value.and_then(zarr_meta::json::Value::as_f64));
        first != second && (a.is_none() || a != b)
    })
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").field("max_bytes", &self.max_bytes).finish_non_exhaustive()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable(error) => error.fmt(f),
            Self::Different { path, difference } if path.is_empty() => difference.fmt(f),
            Self::Different { path, difference } => write!(f, "{}: {difference}", text::escape(path)),
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OnlyInFirst => f.write_str("only in the first"),
            Self::OnlyInSecond => f.write_str("only in the second"),
            Self::Kind => f.write_str("one is an array, and the other a group"),
            Self::Shape([a, b]) => write!(f, "the shapes differ: {} and {}", text::shape(a), text::shape(b)),
            Self::DataType([a, b]) => write!(f, "the data types differ: {a} and {b}"),
            Self::Value { at, data_type, values } => {
                let [a, b] =
                    values.each_ref().map(|bytes| match FillValue::from_bytes(&bytes[..], data_type) {
                        Ok(value) => json::print_line(&value.to_json(data_type)),
                        Err(_) => format!("{bytes:02x?}"),
                    });
                write!(f, "the values differ at {:?}: {a:.200} and {b:.200}", &at[..])
            }
        }
    }
}
