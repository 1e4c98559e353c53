//! What happens to an array's values between its source and its target.

use std::ops::Range;
use std::sync::Arc;

use zarr_dataset::Conversion;
use zarr_meta::{ArrayMetadata, Region};

use crate::Result;
use crate::source::{ArraySource, AxisOrder, Elementwise, Picked, Selected, Transposed, digest};

/// The steps of one array, beside the selection of its box, in the order in which they run.
#[derive(Debug, Clone, Default)]
pub(crate) struct Steps {
    /// Axes of the source, and the runs that are picked of each.
    pub(crate) lists: Vec<(usize, Vec<Range<u64>>)>,
    pub(crate) conversions: Vec<Conversion>,
    pub(crate) order: Option<AxisOrder>,
}

impl Steps {
    pub(crate) fn is_empty(&self) -> bool {
        self.conversions.is_empty() && self.lists.is_empty() && self.order.is_none()
    }

    /// A list by the target's axes, from one by the source's.
    pub(crate) fn turned<T: Clone>(&self, entries: &[T]) -> Vec<T> {
        self.order.as_ref().map_or_else(|| entries.to_vec(), |order| order.turned(entries))
    }

    /// The box `selection` of the source, once the lists are picked.
    pub(super) fn picked(&self, selection: &Region) -> Region {
        let mut region = selection.clone();
        for (axis, runs) in &self.lists {
            region[*axis] = 0..runs.iter().map(|run| run.end - run.start).sum();
        }
        region
    }

    /// The whole array, with its new type, attributes and order of axes.
    pub(super) fn metadata(&self, mut array: ArrayMetadata) -> zarr_meta::Result<ArrayMetadata> {
        for conversion in &self.conversions {
            array = conversion.metadata(array)?;
        }
        match &self.order {
            Some(order) => array.transposed(order.places()),
            None => Ok(array),
        }
    }

    /// The target's values.
    pub(super) fn source(
        &self,
        source: &Arc<dyn ArraySource>,
        selection: &Region,
    ) -> Result<Arc<dyn ArraySource>> {
        // What isn't picked is never converted, so it need not fit.
        let mut source = Selected::wrap(source.clone(), selection)?;
        for (axis, runs) in &self.lists {
            source = Picked::wrap(source, *axis, runs)?;
        }
        for conversion in &self.conversions {
            source = Elementwise::wrap(source, conversion)?;
        }
        match &self.order {
            Some(order) => Transposed::wrap(source, order),
            None => Ok(source),
        }
    }

    /// Text that differs if the values could. Job records and the notes of copies keep it.
    pub(crate) fn identity(&self) -> Option<String> {
        let lists = self.lists.iter().map(|(axis, runs)| {
            let ends = runs.iter().flat_map(|run| [run.start, run.end].map(u64::to_le_bytes));
            format!("list {:016x} on axis {axis}", digest(ends))
        });
        let order = self.order.iter().map(|order| format!("transpose {:?}", order.places()));
        let all =
            Vec::from_iter(lists.chain(self.conversions.iter().map(Conversion::to_string)).chain(order));
        (!all.is_empty()).then(|| all.join("; "))
    }
}
