//! What differs between two snapshots. Only the manifests that they don't share are loaded.

use std::collections::BTreeMap;

use icechunk_format::SnapshotId;
use icechunk_format::manifest::ChunkPayload;
use zarr_array::store::StoreResult;
use zarr_meta::{Region, json};

use crate::manifests::Manifests;
use crate::node::{Index, Node, Tree, coordinate};

/// How a snapshot differs from an earlier one. Paths count from the repository's root.
#[derive(Debug, Default)]
pub struct Diff {
    /// The arrays that differ.
    pub arrays: BTreeMap<String, ArrayChange>,
    /// The groups that are gone.
    pub removed_groups: Vec<String>,
}

/// What has happened to one array.
#[derive(Debug)]
pub enum ArrayChange {
    /// Its chunks mean what they meant.
    Edited {
        /// Its shape before.
        old_shape: Vec<u64>,
        /// The boxes whose values may differ.
        regions: Vec<Region>,
    },
    /// It is new, or another array has taken its place.
    Replaced,
    /// It is gone.
    Removed,
}

pub(crate) fn parse_id(text: &str) -> Option<SnapshotId> {
    SnapshotId::try_from(text).ok()
}

/// Of the arrays that `new` has, only the wanted ones are compared.
pub(crate) fn between(
    manifests: &Manifests,
    old: &Tree,
    new: &Tree,
    is_wanted: impl Fn(&str) -> bool,
) -> StoreResult<Diff> {
    let mut diff = Diff::default();
    for (path, was) in &old.nodes {
        match (was.is_array, new.nodes.get(path).map(|node| node.is_array)) {
            (true, None | Some(false)) => _ = diff.arrays.insert(path.clone(), ArrayChange::Removed),
            (false, None | Some(true)) => diff.removed_groups.push(path.clone()),
            _ => {}
        }
    }
    for (path, array) in new.nodes.iter().filter(|(path, node)| node.is_array && is_wanted(path)) {
        let change = match old.nodes.get(path).filter(|was| was.id == array.id) {
            Some(was) if was.document == array.document && was.manifests == array.manifests => continue,
            Some(was) => edit(manifests, was, array)?,
            None => ArrayChange::Replaced,
        };
        diff.arrays.insert(path.clone(), change);
    }
    Ok(diff)
}

fn edit(manifests: &Manifests, old: &Node, new: &Node) -> StoreResult<ArrayChange> {
    let (Some(before), Some(after)) = (&old.metadata, &new.metadata) else {
        return Ok(ArrayChange::Replaced);
    };
    if meaning(old) != meaning(new) {
        return Ok(ArrayChange::Replaced);
    }
    let (grid, mut regions) = (after.layout().write_grid(), Vec::new());
    changed_chunks(manifests, Some(old), new, |index, _| {
        if let Some(region) = grid.chunk_region(&coordinate(&index)) {
            push_joined(&mut regions, region);
        }
    })?;
    // A grow may show what an earlier shrink left behind, with no change to a manifest.
    for (axis, (&was, &length)) in before.shape().iter().zip(after.shape()).enumerate() {
        let mut added = Region::whole(after.shape());
        added[axis].start = was;
        if was < length && added.element_count() > 0 {
            regions.push(added);
        }
    }
    Ok(ArrayChange::Edited { old_shape: before.shape().to_vec(), regions })
}

/// All of an array's document that says how its chunks are read. Icechunk lets any of it change.
fn meaning(array: &Node) -> json::Value {
    let mut document = json::parse(&array.document).unwrap_or_default();
    if let Some(fields) = document.as_object_mut() {
        fields.retain(|name, _| name != "shape" && name != "attributes");
    }
    document
}

/// Calls `visit` with each chunk that is set, replaced or, with `None`, deleted between two versions of an array.
pub(crate) fn changed_chunks(
    manifests: &Manifests,
    old: Option<&Node>,
    new: &Node,
    mut visit: impl FnMut(Index, Option<ChunkPayload>),
) -> StoreResult<()> {
    for split in new.manifests.iter().filter(|split| old.is_none_or(|old| !old.manifests.contains(split))) {
        for chunk in manifests.chunks(new, split)? {
            let (index, payload) = chunk?;
            let was = old.map(|old| manifests.find(old, &index)).transpose()?.flatten();
            if was.as_ref() != Some(&payload) {
                visit(index, Some(payload));
            }
        }
    }
    let Some(old) = old else { return Ok(()) };
    for split in old.manifests.iter().filter(|split| !new.manifests.contains(split)) {
        for chunk in manifests.chunks(old, split)? {
            let (index, _) = chunk?;
            if manifests.find(new, &index)?.is_none() {
                visit(index, None);
            }
        }
    }
    Ok(())
}

/// Adds a box, and joins it to the last while the two make one box. Chunks come in C order, so a block of them ends
/// as one box.
fn push_joined(regions: &mut Vec<Region>, mut region: Region) {
    while let Some(last) = regions.last() {
        let mut differing = (0..region.len()).filter(|&axis| last[axis] != region[axis]);
        match (differing.next(), differing.next()) {
            (Some(axis), None) if last[axis].end == region[axis].start => {
                region[axis].start = last[axis].start
            }
            _ => break,
        }
        regions.pop();
    }
    regions.push(region);
}

#[cfg(test)]
mod tests {
    use super::{Region, push_joined};

    #[test]
    fn neighbours_join_into_one_box() {
        let mut regions = Vec::new();
        for (row, column) in [(0, 0), (0, 1), (1, 0), (1, 1), (3, 1)] {
            push_joined(&mut regions, Region::from([row..row + 1, column..column + 1]));
        }
        assert_eq!(regions, [Region::from([0..2, 0..2]), Region::from([3..4, 1..2])]);
    }
}
