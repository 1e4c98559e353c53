//! Rolling a whole dataset along a named dimension.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use zarr_array::Array;
use zarr_meta::{ArrayMetadata, GridAxis, Region, json, text};

use super::Session;
use super::shift::{AxisMove, edges_of, moved, runs, total};
use crate::error::invalid;
use crate::path::{split, under, within};
use crate::{Error, Result};

/// Arrays up to this size are rewritten where a roll doesn't fit their chunks. It is meant for coordinates.
const MAX_REWRITE_BYTES: u128 = 16 << 20;

/// Steps in the search for an amount that fits every array, which only serves a message.
const MAX_SEARCH: usize = 100_000;

/// A roll along one dimension; see [`Session::roll`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Roll {
    #[doc(hidden)]
    pub dimension: String,
    #[doc(hidden)]
    pub by: i64,
    #[doc(hidden)]
    pub group: String,
    edges: Option<Vec<u64>>,
}

impl Roll {
    /// A roll of the whole hierarchy by so many elements, which keeps the dimension's length. A negative amount
    /// drops the first elements, and makes room at the end.
    pub fn new(dimension: impl Into<String>, by: i64) -> Self {
        Self { dimension: dimension.into(), by, group: String::new(), edges: None }
    }

    /// Rolls only the arrays of this group, and of the groups below it.
    pub fn group(self, group: impl Into<String>) -> Self {
        Self { group: group.into(), ..self }
    }

    /// The chunk edges of the room that is made, for rectilinear arrays. Their sum is its length for every
    /// array, so the dimension's length changes unless that equals the amount.
    pub fn edges(self, edges: impl Into<Vec<u64>>) -> Self {
        Self { edges: Some(edges.into()), ..self }
    }
}

/// What a roll did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RollReport {
    /// Arrays whose chunks moved.
    pub shifted: Vec<String>,
    /// Small arrays whose values were rewritten.
    pub rewritten: Vec<String>,
    /// The elements of the dimension that now hold the fill value: where the new data goes.
    pub vacated: Range<u64>,
    /// The length of the dimension now.
    pub length: u64,
    /// After [`Session::roll_in`], what to know of the new data, such as a gap in its times.
    pub warnings: Vec<String>,
    /// After [`Session::roll_in`] along a dimension of time, the first and the last new date.
    pub dates: Option<[zarr_dataset::Time; 2]>,
}

/// A roll, in the terms of a dimension of known length.
struct Step<'a> {
    toward_start: bool,
    /// Elements that leave, that stay, and that come in.
    leaving: u64,
    kept: u64,
    room: u64,
    edges: Option<&'a [u64]>,
}

impl Step<'_> {
    fn elements(&self) -> i64 {
        if self.toward_start { -(self.leaving as i64) } else { self.room as i64 }
    }

    /// The move of whole chunks that does this to an axis, if there is one.
    fn aligned(&self, axis: &GridAxis) -> zarr_meta::Result<Option<AxisMove>> {
        let (length, elements) = (self.kept + self.room, self.elements());
        if let Some(edge) = axis.uniform_edge() {
            let chunks = (self.kept > 0).then(|| elements / edge as i64);
            let step = AxisMove { chunks, elements, axis: GridAxis::uniform(length, edge)? };
            return Ok((self.kept == 0 || elements % edge as i64 == 0).then_some(step));
        }
        let cut = if self.toward_start { self.leaving } else { self.kept };
        if boundary(axis, cut, false) != cut {
            return Ok(None);
        }
        let (count, before) = (axis.chunk_count(), axis.chunks_in(0..cut).end);
        let (leaving, departed) = match self.toward_start {
            true => (before, edges_of(axis, 0..before)),
            false => (count - before, axis.sizes_in(cut..axis.length())),
        };
        AxisMove::listed(axis, self.toward_start, leaving, &self.edges.map_or(departed, runs), Some(length))
            .map(Some)
    }
}

/// The chunk boundary at or before an element, or at or after it.
fn boundary(axis: &GridAxis, element: u64, is_after: bool) -> u64 {
    let span = axis.chunk_of(element).and_then(|chunk| axis.span(chunk));
    span.map_or(axis.length(), |span| if is_after && span.start < element { span.end } else { span.start })
}

/// An array that has the dimension.
struct Member {
    path: String,
    metadata: Arc<ArrayMetadata>,
    axes: Vec<usize>,
}

impl Member {
    fn grid_axes(&self) -> impl Iterator<Item = &GridAxis> {
        self.axes.iter().map(|&axis| &self.metadata.layout().write_grid().axes()[axis])
    }

    /// Text of any length counts as a short label.
    fn is_small(&self) -> bool {
        let item = self.metadata.data_type().size().unwrap_or(16) as u128;
        Region::whole(self.metadata.shape()).element_count().saturating_mul(item) <= MAX_REWRITE_BYTES
    }

    fn moves(&self, step: &Step) -> zarr_meta::Result<Option<Vec<AxisMove>>> {
        let axes = self.metadata.layout().write_grid().axes().iter().enumerate();
        axes.map(
            |(at, axis)| {
                if self.axes.contains(&at) { step.aligned(axis) } else { Ok(Some(AxisMove::none(axis))) }
            },
        )
        .collect()
    }

    fn region(&self, shape: &[u64], side: Range<u64>) -> Region {
        let mut region = Region::whole(shape);
        self.axes.iter().for_each(|&axis| region[axis] = side.clone());
        region
    }
}

impl Session {
    /// Shifts every array that has a dimension, by elements. What leaves is gone, and the room that is made
    /// reads as the fill value until it is written. Either all the arrays roll, or none.
    ///
    /// An array whose chunks the amount doesn't fit is rewritten if it takes at most 16 MiB.
    ///
    /// ```
    /// # use zarr_array::{Array, DataType, store::MemoryStore};
    /// # let repo = zarr_manifest::Repository::create(std::sync::Arc::new(MemoryStore::new()))?;
    /// let session = repo.writable_session("main")?;
    /// let days = Array::builder([4], DataType::Int32).chunks([1]).dimension_names(["time"]);
    /// let days = days.create(session.store(), "days")?;
    /// days.write(.., &[1, 2, 3, 4])?;
    ///
    /// let report = session.roll(&zarr_manifest::Roll::new("time", -1))?;
    /// days.write(report.vacated, &[5])?;
    /// assert_eq!(days.read::<i32>(..)?, [2, 3, 4, 5]);
    /// # Ok::<(), zarr_manifest::Error>(())
    /// ```
    ///
    /// # Errors
    /// If no array has the dimension, they disagree on its length, or a larger one doesn't fit the amount.
    pub fn roll(&self, roll: &Roll) -> Result<RollReport> {
        let draft = self.fork()?;
        let (members, length) = draft.members(roll)?;
        let leaving = roll.by.unsigned_abs().min(length);
        let room = roll.edges.as_deref().map_or(leaving, |edges| total(&runs(edges)));
        if roll.by == 0 || room.saturating_add(length) > zarr_meta::limits::MAX_LENGTH {
            return Err(invalid!(
                "a roll by {} with room for {room} elements is impossible; give another amount",
                roll.by
            ));
        }
        let step = Step {
            toward_start: roll.by < 0,
            leaving,
            kept: length - leaving,
            room,
            edges: roll.edges.as_deref(),
        };
        let vacated = if step.toward_start { step.kept..step.kept + room } else { 0..room };
        let mut report = RollReport { vacated, length: step.kept + room, ..RollReport::default() };
        let mut plans = Vec::new();
        for member in &members {
            let moves = member.moves(&step).map_err(|cause| self.bad_grid(&member.path, cause))?;
            // The clipped edge of a last shard may be no edge for a shard elsewhere.
            plans.push(moves.filter(|moves| step.edges.is_some() || moved(&member.metadata, moves).is_ok()));
            if plans.last().is_some_and(Option::is_none) && !member.is_small() {
                return Err(misfit(member, &members, roll, &step));
            }
        }
        for (member, moves) in members.into_iter().zip(plans) {
            if let Some(moves) = moves {
                draft.apply_move(&member.path, &member.metadata, &moves)?;
                report.shifted.push(member.path);
            } else {
                draft.rewrite(&member, &step)?;
                report.rewritten.push(member.path);
            }
        }
        draft.state_mut().changes.rolls.insert(roll.group.trim_matches('/').to_owned());
        self.merge([&draft])?;
        Ok(report)
    }

    /// The arrays that roll, and the length of the dimension.
    fn members(&self, roll: &Roll) -> Result<(Vec<Member>, u64)> {
        let (group, dimension) = (roll.group.trim_matches('/'), roll.dimension.as_str());
        let paths: Vec<_> =
            within(&self.state().catalog.arrays, group).map(|(path, _)| path.clone()).collect();
        self.check_all_known(group, dimension)?;
        let (mut members, mut names) = (Vec::new(), BTreeSet::new());
        for path in paths {
            // In Zarr v2 the names are in the attributes, which the catalog doesn't parse.
            let described = Array::open(self.store(), &path)?.metadata();
            let dimensions = described.dimension_names();
            names.extend(dimensions.iter().flatten().map(|&name| name.to_owned()));
            let axes: Vec<_> =
                (0..dimensions.len()).filter(|&axis| dimensions[axis] == Some(dimension)).collect();
            if !axes.is_empty() {
                let metadata = Arc::clone(self.state().catalog.metadata(self.objects(), &path)?);
                members.push(Member { path, metadata, axes });
            }
        }
        let mut lengths =
            members.iter().flat_map(|member| member.grid_axes().map(|axis| (&member.path, axis.length())));
        let Some((first, length)) = lengths.next() else {
            let hint = match names.is_empty() {
                true => "no array there names its dimensions, so shift each by itself".to_owned(),
                false => format!("those there are {:?}", Vec::from_iter(names)),
            };
            return Err(Error::NotFound(format!(
                "no array under \"/{group}\" has the dimension {dimension:?}; {hint}"
            )));
        };
        if let Some((other, differing)) = lengths.find(|&(_, other)| other != length) {
            return Err(invalid!(
                "{dimension:?} has {length} elements in {first:?} but {differing} in {other:?}; roll each group by itself"
            ));
        }
        drop(lengths);
        Ok((members, length))
    }

    /// The chunks of an array that zgrid can't parse are plain files, which a roll would leave behind.
    fn check_all_known(&self, group: &str, dimension: &str) -> Result<()> {
        let state = self.state();
        for (key, value) in under(&state.catalog.files, group) {
            let (path, name) = split(key);
            if !matches!(name, "zarr.json" | ".zattrs") || state.catalog.arrays.contains_key(path) {
                continue;
            }
            let document = json::parse(&self.objects().get(value)?).unwrap_or_default();
            let names = [
                &document["dimension_names"],
                &document["attributes"]["_ARRAY_DIMENSIONS"],
                &document["_ARRAY_DIMENSIONS"],
            ];
            if names.iter().filter_map(|names| names.as_array()).flatten().any(|name| name == dimension) {
                return Err(invalid!(
                    "{path:?} has the dimension {dimension:?}, but zgrid can't read its metadata and so can't roll \
                     it; move it out of the group"
                ));
            }
        }
        Ok(())
    }

    fn rewrite(&self, member: &Member, step: &Step) -> Result<()> {
        let (from, to) = if step.toward_start { (step.leaving, 0) } else { (0, step.room) };
        let (path, shape) = (&member.path, member.metadata.shape());
        let values =
            Array::open(self.store(), path)?.read_raw(member.region(shape, from..from + step.kept))?;
        let shape = member.region(shape, 0..step.kept + step.room).shape();
        let layout = member.metadata.layout().resized(&shape).map_err(|cause| self.bad_grid(path, cause))?;
        let emptied = |axis: &GridAxis| AxisMove { chunks: None, ..AxisMove::none(axis) };
        self.apply_move(
            path,
            &member.metadata,
            &Vec::from_iter(layout.write_grid().axes().iter().map(emptied)),
        )?;
        Ok(Array::open(self.store(), path)?
            .write_values(member.region(&shape, to..to + step.kept), &values)?)
    }
}

/// Refuses a roll, with the nearest amounts that fit all the large arrays.
fn misfit(member: &Member, members: &[Member], roll: &Roll, step: &Step) -> Error {
    let large = members.iter().filter(|member| !member.is_small());
    let (axes, length): (Vec<_>, _) = (large.flat_map(Member::grid_axes).collect(), step.leaving + step.kept);
    let fitting = |axis: &GridAxis, amount: u64, is_more: bool| match axis.uniform_edge() {
        None if !step.toward_start => length - boundary(axis, length - amount, !is_more),
        _ => boundary(axis, amount, is_more),
    };
    let nearest = |is_more: bool| {
        let pass = |amount: &u64| axes.iter().fold(*amount, |amount, axis| fitting(axis, amount, is_more));
        let mut amounts =
            std::iter::successors(Some(step.leaving), |amount| Some(pass(amount))).take(MAX_SEARCH);
        amounts.find(|amount| pass(amount) == *amount).filter(|&amount| amount > 0 && amount != step.leaving)
    };
    let amounts = [nearest(false), nearest(true)].into_iter().flatten();
    let amounts: Vec<_> = amounts.map(|amount| (roll.by.signum() * amount as i64).to_string()).collect();
    let cure =
        if amounts.is_empty() { String::new() } else { format!("roll by {}, or ", amounts.join(" or ")) };
    let edges = member.grid_axes().next().map(|axis| text::edges(&axis.declared_sizes())).unwrap_or_default();
    invalid!(
        "a roll by {} would cut through the chunks of {:?} ({edges} along {:?}), which is too large to rewrite; \
         {cure}rechunk it",
        roll.by,
        member.path,
        roll.dimension
    )
}
