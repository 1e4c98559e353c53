//! Adding a source to the end of a stored target.
//!
//! An append is an ordinary job whose arrays are the [tails](crate::spec::Tail) of the stored ones. `locate` finds
//! by its labels where the source goes, `survey` checks that it fits there, and `claim` publishes the new shapes.
//!
//! - No stored value changes, so a reader never sees anything but the old array or the new one.
//! - A step that is stored already is compared, and not written. So a stopped append needs no markers: the same
//!   command finds what is left.
//! - Nothing lists the target's chunks.

mod claim;
mod contents;
mod locate;
mod survey;

use std::sync::Arc;

use zarr_array::store::Store;
use zarr_array::{Node, documents};
use zarr_dataset::fit::Contents;
use zarr_meta::ZarrFormat;

pub(crate) use self::claim::AppendClaim;
use self::claim::{GrowingArray, Growth};
use self::contents::Side;
use self::survey::Survey;
use crate::digest::digest;
use crate::plan::Appended;
use crate::source::Origin;
use crate::spec::{ChunkSpec, IfExists, Options, Spec};
use crate::target::{AppendNote, Purpose, Record, Target};
use crate::{Error, Result};

/// What makes a job an append.
#[derive(Debug)]
pub(crate) struct Append {
    pub(crate) summary: Appended,
    /// `None` if the target is missing, and is made as by any other job.
    pub(crate) existing: Option<(Arc<Growth>, AppendNote)>,
}

/// An append whose target has been looked at, and whose source is still to be shaped.
pub(crate) struct Appending {
    dimension: String,
    stored: Option<Side>,
    /// The note of an append that was stopped there, or still runs.
    unfinished: Option<AppendNote>,
    store: Arc<dyn Store>,
    path: String,
}

pub(crate) fn check_unfinished(record: &Record, place: String) -> Result<()> {
    if record.purpose == Purpose::Append {
        return Ok(());
    }
    let message = "it holds an unfinished job that is no append; finish that first".into();
    Err(Error::TargetExists { place, message })
}

impl Appending {
    /// `None` unless `options` ask for an append. It sets them up for the target that it finds.
    pub(crate) fn begin(
        (store, path): (&Arc<dyn Store>, &str),
        target: &dyn Target,
        options: &mut Options,
    ) -> Result<Option<Self>> {
        let Some(dimension) = options.append.clone() else { return Ok(None) };
        if options.if_exists == IfExists::Overwrite {
            return Err(Error::Invalid("an append keeps the target; choose --append or --overwrite".into()));
        }
        options.if_exists = IfExists::Resume;
        let (unfinished, mut stored) = (target.unfinished()?, None);
        let is_being_made = unfinished.as_ref().is_some_and(Record::makes_new_target);
        if !is_being_made && let Some(format) = documents::format_at(&**store, path)? {
            unfinished.iter().try_for_each(|record| check_unfinished(record, store.describe(path)))?;
            // A new repository may have a root group that holds nothing.
            let side = Side::stored(Node::open(store.clone(), path)?)?;
            stored = Some(side).filter(|side| target.is_plain() || !side.arrays.is_empty());
            if stored.is_some() {
                // The target keeps its layout, but the source's must be one that its version of Zarr can express.
                options.format = format;
                if format == ZarrFormat::V2 {
                    *options = options.clone().chunks(ChunkSpec::auto());
                }
            }
        }
        let unfinished = unfinished.and_then(|record| record.append);
        Ok(Some(Self { dimension, stored, unfinished, store: store.clone(), path: path.to_owned() }))
    }

    /// Turns the spec of a copy of the source into that of the append.
    pub(crate) fn aim(self, spec: &mut Spec, origin: &Arc<dyn Origin>, options: &Options) -> Result<Append> {
        let Self { dimension, stored, unfinished, store, path } = self;
        let mut new = Side::shaped(spec, origin)?;
        let Some(mut stored) = stored else {
            new.name_axes_by_number()?;
            let arrays = new.arrays.iter().map(|(path, array)| (path.as_str(), array));
            let (array, axis) = survey::arrays_along(arrays, &dimension, &new.describe(""))?[0];
            let added = new.arrays[array].shape()[axis];
            return Ok(Append {
                summary: Appended { dimension, stored: 0, added, repeated: 0 },
                existing: None,
            });
        };
        let before = stored.arrays.clone();
        if dimension.parse::<usize>().is_ok() {
            stored.name_axes_by_number()?;
            new.name_axes_by_number()?;
        }

        let identity = origin.identity(options.source_version.as_deref())?;
        let boxes = spec.arrays.iter().map(|array| format!("{} {}", array.path, array.selection));
        let source = digest([identity.place, identity.version.unwrap_or_default()].into_iter().chain(boxes));
        let mut survey = Survey::new(&stored, &new, &dimension)?;
        let first =
            survey.first_step(unfinished.filter(|note| note.source == source).map(|note| note.first))?;
        spec.arrays = survey.tails(first, std::mem::take(&mut spec.arrays))?;
        spec.nodes = survey.nodes(&spec.arrays);
        // The warnings about a copy's metadata don't apply, as the target keeps its own.
        spec.warnings = std::mem::take(&mut survey.warnings);

        let (length, end) = (survey.stored_length(), first + survey.steps);
        let mut arrays = Vec::new();
        for &(path, axis) in &survey.growing {
            let (before, after) = (before[path].clone(), survey::grown(&before[path], axis, end)?);
            arrays.push(GrowingArray { path: path.to_owned(), before, after });
        }
        let groups = stored.groups.iter().rev().filter(|(_, group)| group.is_consolidated());
        let consolidated = groups.map(|(path, _)| path.clone()).collect();
        let growth = Growth { store, path, arrays, consolidated, consulted: new.consulted() };
        let (added, repeated) = (end.saturating_sub(length), end.min(length) - first);
        Ok(Append {
            summary: Appended { dimension, stored: length, added, repeated },
            existing: Some((Arc::new(growth), AppendNote { source, first })),
        })
    }
}
