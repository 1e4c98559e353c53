//! Reading and writing elements as bytes. The typed methods are built on these.

use std::borrow::Cow;

use zarr_meta::{DataType, text};

use super::{Array, State};
use crate::allocate::zeroed;
use crate::engine::Job;
use crate::{Error, Raw, Result, Selected, Selection, Values};

impl Array {
    /// Reads elements of any type as bytes.
    ///
    /// # Errors
    /// If the selection doesn't fit the array or the memory, the store fails, or a chunk is damaged.
    pub fn read_raw(&self, selection: impl Into<Selection>) -> Result<Values> {
        let state = self.state();
        self.read_selected(&state, &self.resolve(&state, selection)?)
    }

    /// Reads fixed-size elements into `out`, which must have exactly their size.
    ///
    /// # Errors
    /// As [`read_raw`](Self::read_raw), after which `out` holds anything.
    pub fn read_raw_into(&self, selection: impl Into<Selection>, out: &mut [u8]) -> Result<()> {
        let state = self.state();
        let selected = self.resolve(&state, selection)?;
        self.check_packed(state.metadata.data_type(), &selected, out.len())?;
        self.job(&state, &selected)?.read_packed(out, false)
    }

    /// Writes elements of any type from bytes.
    ///
    /// # Errors
    /// Before anything is written, if the selection doesn't fit the array or the values don't fit the
    /// selection. Later, if the store fails or a chunk that is partly kept is damaged.
    pub fn write_raw(&self, selection: impl Into<Selection>, values: Raw<'_>) -> Result<()> {
        self.writing(|state| self.write_selected(state, &self.resolve(state, selection)?, values))
    }

    /// Writes elements that [`read_raw`](Self::read_raw) gave, from this array or another of its type.
    ///
    /// # Errors
    /// As [`write_raw`](Self::write_raw).
    pub fn write_values(&self, selection: impl Into<Selection>, values: &Values) -> Result<()> {
        let (own, given) = (self.data_type(), values.data_type());
        match values.as_packed() {
            _ if own != *given => {
                Err(self.mismatch(format!("the elements are {own}, but the values are {given}")))
            }
            Some(packed) => self.write_raw(selection, Raw::Packed(packed)),
            None => self.write_raw(selection, Raw::Items(&Vec::from_iter(values.iter()))),
        }
    }

    pub(crate) fn read_selected(&self, state: &State, selected: &Selected) -> Result<Values> {
        self.read_limited(state, selected, usize::MAX)
    }

    /// Strings of over `most` bytes in all are [`Error::OutOfMemory`].
    pub(super) fn read_limited(&self, state: &State, selected: &Selected, most: usize) -> Result<Values> {
        let (job, data_type) = (self.job(state, selected)?, state.metadata.data_type().clone());
        let (bytes, spans) = match data_type.size() {
            Some(size) => {
                let mut bytes = self.allocate(selected, size, |count| zeroed(count.checked_mul(size)?))?;
                job.read_packed(&mut bytes, true)?;
                (bytes, Vec::new())
            }
            None => {
                let mut spans = self.allocate(selected, size_of::<[usize; 2]>(), zeroed)?;
                (job.read_variable(&mut spans, most)?, spans)
            }
        };
        Ok(Values { shape: selected.shape(), data_type, bytes, spans })
    }

    pub(super) fn allocate<T>(
        &self,
        selected: &Selected,
        item_size: usize,
        make: impl FnOnce(usize) -> Option<T>,
    ) -> Result<T> {
        let count = selected.element_count();
        let bytes = count.saturating_mul(item_size as u128);
        usize::try_from(count)
            .ok()
            .and_then(make)
            .ok_or_else(|| Error::OutOfMemory { place: self.place(), bytes })
    }

    pub(super) fn write_selected(&self, state: &State, selected: &Selected, values: Raw<'_>) -> Result<()> {
        let padded = self.check_values(state.metadata.data_type(), selected, values)?;
        let values = match (&padded, values) {
            (Some(item), Raw::Repeat(_)) => Raw::Repeat(item),
            (Some(packed), _) => Raw::Packed(packed),
            (None, _) => values,
        };
        let mut stored = Cow::Borrowed(self.stored(state)?);
        if self.writes_empty_chunks {
            stored.to_mut().store_fill();
        }
        let job = Job::new(&stored, selected, self.hook.as_deref());
        let fill = state.metadata.fill_value().as_bytes();
        match values {
            Raw::Repeat(item) if item == fill && !stored.stores_fill() => job.erase(self.id()),
            _ => job.write(self.id(), values),
        }
    }

    /// Checks that the values are as many as the places, and of the array's type. Separate items of a fixed
    /// size are returned padded and packed.
    pub(super) fn check_values(
        &self,
        data_type: &DataType,
        selected: &Selected,
        values: Raw<'_>,
    ) -> Result<Option<Vec<u8>>> {
        let items = match &values {
            Raw::Packed(bytes) => return self.check_packed(data_type, selected, bytes.len()).map(|()| None),
            Raw::Items(items) => self.check_count(selected, items.len()).map(|()| *items)?,
            Raw::Repeat(item) => std::slice::from_ref(item),
        };
        let fits = |item: &&[u8]| match (data_type.kind(), data_type.size()) {
            ('T', _) => str::from_utf8(item).is_ok(),
            ('S' | 'U', Some(size)) => item.len() <= size,
            (_, size) => size.is_none_or(|size| item.len() == size),
        };
        if let Some(nth) = items.iter().position(|item| !fits(item)) {
            let len = text::plural(items[nth].len() as u64, "byte");
            return Err(
                self.mismatch(format!("value {nth}, of {len}, is not an element of type {data_type}"))
            );
        }
        let Some(size) = data_type.size() else { return Ok(None) };
        let mut packed = vec![0; items.len() * size];
        for (place, item) in packed.chunks_exact_mut(size).zip(items) {
            place[..item.len()].copy_from_slice(item);
        }
        Ok(Some(packed))
    }

    fn check_packed(&self, data_type: &DataType, selected: &Selected, bytes: usize) -> Result<()> {
        match data_type.size() {
            Some(size) if bytes.is_multiple_of(size) => self.check_count(selected, bytes / size),
            Some(_) => {
                Err(self.mismatch(format!("{bytes} bytes are not a whole number of {data_type} elements")))
            }
            None => Err(self.mismatch(format!(
                "{data_type} elements vary in length, so they can't be packed; use `read_raw` or `Raw::Items`"
            ))),
        }
    }

    pub(super) fn check_count(&self, selected: &Selected, count: usize) -> Result<()> {
        if selected.element_count() == count as u128 {
            return Ok(());
        }
        Err(self.mismatch(format!(
            "the selection has {} (shape {:?}), but the buffer has {}",
            text::plural(selected.element_count(), "element"),
            selected.shape(),
            text::count(count as u64)
        )))
    }
}
