//! Elements that lie in C order, uncompressed: netCDF-3's variables, and HDF5's contiguous and compact ones.

use std::ops::Range;
use std::sync::Arc;

use super::{byte_len, lengths};
use crate::fault::Result;
use crate::object::{Object, reserve};

#[derive(Debug)]
pub(crate) struct Plain {
    pub(crate) object: Arc<Object>,
    pub(crate) offset: u64,
    /// The bytes from one step of the first axis to the next, where other variables lie between.
    pub(crate) record_len: Option<u64>,
}

impl Plain {
    /// Where the last element ends, saturating.
    pub(crate) fn end(&self, shape: &[u64], item_size: usize) -> u64 {
        let len = match (self.record_len, shape) {
            _ if shape.contains(&0) => return 0,
            (Some(record_len), [records, record @ ..]) => {
                (records - 1).saturating_mul(record_len).saturating_add(byte_len(record, item_size))
            }
            _ => byte_len(shape, item_size),
        };
        self.offset.saturating_add(len)
    }

    /// Appends the stored elements of `region`, in C order.
    pub(super) fn fetch(
        &self,
        shape: &[u64],
        item_size: usize,
        region: &[Range<u64>],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let mut strides: Vec<u64> =
            (0..shape.len()).map(|axis| byte_len(&shape[axis + 1..], item_size)).collect();
        if let Some(record_len) = self.record_len {
            strides[0] = record_len;
        }
        // The last axes whose elements are adjacent make one run. The others are walked.
        let (extent, mut walked, mut run_len) = (lengths(region), shape.len(), item_size as u64);
        while walked > 0 && strides[walked - 1] == run_len {
            walked -= 1;
            run_len *= extent[walked];
        }
        let corner = region.iter().zip(&strides).map(|(range, stride)| range.start * stride).sum::<u64>();
        let run = |mut nth: u64| {
            let mut start = self.offset + corner;
            for axis in (0..walked).rev() {
                start += nth % extent[axis] * strides[axis];
                nth /= extent[axis];
            }
            start..start + run_len
        };
        let runs = byte_len(&extent[..walked], 1);
        let gaps = if runs > 1 { self.object.spare_bytes() } else { 0 };
        reserve(out, byte_len(&extent, item_size).saturating_add(gaps))?;
        self.object.pin()?.read_spans((0..runs).map(run), out)
    }
}

/// The largest box of at most `bytes` whose elements are adjacent in C order. The edge that is cut is a power of
/// two, so that it shares many boundaries with the chunks that people ask for.
pub fn slab_shape(shape: &[u64], item_size: usize, bytes: u64) -> Vec<u64> {
    let (mut slab, mut room) = (vec![1; shape.len()], (bytes / item_size as u64).max(1));
    for (edge, &length) in slab.iter_mut().zip(shape).rev() {
        if length > room {
            *edge = 1 << room.ilog2();
            break;
        }
        *edge = length.max(1);
        room /= *edge;
    }
    slab
}
