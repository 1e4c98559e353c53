//! Naming the axes of datasets, as netCDF-C does.

use std::collections::HashMap;

use super::dataset::Dimension;
use super::walk::{Member, Members, ObjectId};

/// For each dataset, the dimension of each axis.
pub(super) fn name_axes(members: &Members) -> Vec<Vec<Dimension>> {
    let mut known = Known::default();
    let own: Vec<_> = members.datasets.iter().map(|member| known.add_scale(member)).collect();

    let mut axes = vec![Vec::new(); members.datasets.len()];
    for group in &members.groups {
        // The group's dimensions, by length and by whether they are unlimited.
        let mut shared: HashMap<(u64, bool), Vec<usize>> = HashMap::new();
        for dimension in group.iter().filter_map(|&nth| own[nth]) {
            let Dimension { length, is_unlimited, .. } = known.dimensions[dimension];
            shared.entry((length, is_unlimited)).or_default().push(dimension);
        }
        for &nth in group {
            let member = &members.datasets[nth];
            for (axis, (length, is_unlimited)) in member.dataset.axes().enumerate() {
                let named = own[nth].filter(|_| axis == 0).or_else(|| known.attached(member, axis, length));
                let dimension = named.unwrap_or_else(|| {
                    let alike = shared.entry((length, is_unlimited)).or_default();
                    alike.iter().copied().find(|dimension| !axes[nth].contains(dimension)).unwrap_or_else(
                        || {
                            alike.push(known.add_phony(length, is_unlimited));
                            alike[alike.len() - 1]
                        },
                    )
                });
                axes[nth].push(dimension);
            }
        }
    }

    // An unlimited dimension is as long as its longest variable.
    for (member, axes) in members.datasets.iter().zip(&axes) {
        if !member.dataset.scales.is_only_dimension {
            for ((length, _), &dimension) in member.dataset.axes().zip(axes) {
                let longest = known.longest.entry(dimension).or_default();
                *longest = length.max(*longest);
            }
        }
    }
    let finished = |&nth: &usize| {
        let dimension = known.dimensions[nth].clone();
        Dimension { length: known.longest.get(&nth).copied().unwrap_or(dimension.length), ..dimension }
    };
    axes.iter().map(|axes| axes.iter().map(finished).collect()).collect()
}

#[derive(Default)]
struct Known {
    dimensions: Vec<Dimension>,
    by_object: HashMap<ObjectId, usize>,
    /// By the file's number, and netCDF's number for the dimension.
    by_id: HashMap<(usize, u64), usize>,
    next_id: u64,
    longest: HashMap<usize, u64>,
}

impl Known {
    /// The dimension that a dataset stands for, if any.
    fn add_scale(&mut self, member: &Member) -> Option<usize> {
        let scales = &member.dataset.scales;
        let (length, is_unlimited) = member.dataset.axes().next().filter(|_| scales.is_scale)?;
        let name = member.path.rsplit('/').next().unwrap_or_default().to_owned();
        let (nth, id) = (self.dimensions.len(), scales.id.unwrap_or(self.next_id));
        self.dimensions.push(Dimension { name, length, is_unlimited });
        self.by_object.entry(member.id).or_insert(nth);
        self.by_id.entry((member.id.0, id)).or_insert(nth);
        self.next_id = self.next_id.max(id.saturating_add(1));
        Some(nth)
    }

    fn add_phony(&mut self, length: u64, is_unlimited: bool) -> usize {
        self.dimensions.push(Dimension { name: format!("phony_dim_{}", self.next_id), length, is_unlimited });
        self.next_id = self.next_id.saturating_add(1);
        self.dimensions.len() - 1
    }

    /// The dimension that a dataset names for an axis. HDF5 lets it name one of another length, which is of no use.
    fn attached(&self, member: &Member, axis: usize, length: u64) -> Option<usize> {
        let (file, scales) = (member.id.0, &member.dataset.scales);
        let by_object = || self.by_object.get(&(file, (*scales.attached.get(axis)?)?));
        let by_id = || self.by_id.get(&(file, (*scales.ids.get(axis)?)?));
        let nth = *by_object().or_else(by_id)?;
        let dimension = &self.dimensions[nth];
        (dimension.length == length || dimension.is_unlimited && member.dataset.can_grow()).then_some(nth)
    }
}
