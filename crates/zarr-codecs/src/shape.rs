//! Arithmetic on shapes and orders of axes.

/// Bytes in a chunk, saturating.
pub(crate) fn byte_len(shape: &[u64], item_size: usize) -> u64 {
    shape.iter().fold(item_size as u64, |len, &edge| len.saturating_mul(edge))
}

pub(crate) fn permuted<T: Copy>(values: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&axis| values[axis]).collect()
}

pub(crate) fn inverted(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
    inverse
}
