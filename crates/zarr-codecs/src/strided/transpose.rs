//! Permuting axes, in tiles that fit the cache.

use super::runs;
use super::walk::{Loop, Walk, each};
use crate::shape::byte_len;
use crate::vector::{Vector, riffle};

/// Writes `src`, of `src_shape`, so that axis `i` of `dst` is axis `order[i]` of `src`.
pub fn transpose(src: &[u8], src_shape: &[u64], order: &[usize], dst: &mut [u8], item_size: usize) {
    let len = byte_len(src_shape, item_size);
    let is_permutation = order.len() == src_shape.len() && (0..order.len()).all(|axis| order.contains(&axis));
    assert!(is_permutation, "{order:?} must name each axis of {src_shape:?} once");
    assert!(len <= src.len().min(dst.len()) as u64, "{src_shape:?} × {item_size} bytes passes a buffer");
    if len == 0 {
        return;
    }
    let (mut walk, mut dst_stride) = (Walk::new(item_size), item_size);
    for &axis in order.iter().rev() {
        let (count, src_stride) = (src_shape[axis] as usize, byte_len(&src_shape[axis + 1..], item_size));
        walk.wrap(Loop { count, src: src_stride as usize, dst: dst_stride });
        dst_stride *= count;
    }
    let (src, dst, run) = (src.as_ptr(), dst.as_mut_ptr(), walk.run);
    // The first loop is contiguous in `dst`. Bring next to it the one that is contiguous in `src`.
    let loops = walk.loops_mut();
    let Some(across) = loops.iter().position(|level| level.src == run).filter(|_| run < 64) else {
        // SAFETY: the walk visits each of `len` bytes once on each side, and both buffers have that many.
        return unsafe { runs::copy(&walk, src, dst) };
    };
    loops[1..=across].rotate_right(1);
    let (down, across) = (loops[0], loops[1]);
    // SAFETY: as above.
    each(&loops[2..], 0, 0, &mut |from, to| unsafe { matrix(src.add(from), dst.add(to), run, down, across) });
}

/// Transposes `down.count` rows of `across.count` items, each of `size` bytes.
unsafe fn matrix(src: *const u8, dst: *mut u8, size: usize, down: Loop, across: Loop) {
    // Two cache lines a side, but longer where the other side is short.
    let edge = (128 / size).max(8);
    let (height, width) = (edge * (edge / across.count).max(1), edge * (edge / down.count).max(1));
    for row in (0..down.count).step_by(height) {
        for column in (0..across.count).step_by(width) {
            let rows = Loop { count: height.min(down.count - row), ..down };
            let columns = Loop { count: width.min(across.count - column), ..across };
            // SAFETY: the tile is part of the matrix.
            unsafe {
                let (src, dst) =
                    (src.add(row * down.src + column * size), dst.add(column * across.dst + row * size));
                match size {
                    1 => by_squares::<16>(src, dst, rows, columns),
                    2 => by_squares::<8>(src, dst, rows, columns),
                    4 => by_squares::<4>(src, dst, rows, columns),
                    8 => by_squares::<2>(src, dst, rows, columns),
                    _ => by_items(src, dst, size, rows, columns),
                }
            }
        }
    }
}

unsafe fn by_items(src: *const u8, dst: *mut u8, size: usize, rows: Loop, columns: Loop) {
    let mut walk = Walk::new(size);
    let (long, short) = if rows.count >= columns.count { (rows, columns) } else { (columns, rows) };
    walk.wrap(long);
    walk.wrap(short);
    // SAFETY: the walk is the caller's tile.
    unsafe { runs::copy(&walk, src, dst) }
}

/// Transposes a tile whose items fit `N` to a vector, in squares of `N`. The last ones overlap.
unsafe fn by_squares<const N: usize>(src: *const u8, dst: *mut u8, rows: Loop, columns: Loop) {
    let size = size_of::<Vector>() / N;
    // SAFETY: every square lies within the caller's tile.
    unsafe {
        if rows.count < N || columns.count < N {
            return by_items(src, dst, size, rows, columns);
        }
        let starts = |count: usize| (0..count.div_ceil(N)).map(move |square| (square * N).min(count - N));
        for column in starts(columns.count) {
            for row in starts(rows.count) {
                let (src, dst) =
                    (src.add(row * rows.src + column * size), dst.add(column * columns.dst + row * size));
                let mut square: [Vector; N] =
                    std::array::from_fn(|i| src.add(i * rows.src).cast::<Vector>().read());
                for _ in 0..N.ilog2() {
                    square = riffle(square, size);
                }
                for (i, vector) in square.into_iter().enumerate() {
                    dst.add(i * columns.dst).cast::<Vector>().write(vector);
                }
            }
        }
    }
}
