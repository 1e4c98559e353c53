//! Comparing floats that need only be close.

use half::f16;
use zarr_meta::DataType;

/// Whether a tolerance applies between two types: both are floats, or both complex, of any width.
pub(super) fn applies(a: &DataType, b: &DataType) -> bool {
    a.kind() == b.kind() && matches!(a.kind(), 'f' | 'c')
}

/// The real and the imaginary part of an element.
fn parts(item: &[u8], is_complex: bool) -> [f64; 2] {
    let float = |bytes: &[u8]| match *bytes {
        [a, b] => f16::from_le_bytes([a, b]).to_f64(),
        [a, b, c, d] => f32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.try_into().map_or(0.0, f64::from_le_bytes),
    };
    let (real, imaginary) = item.split_at(if is_complex { item.len() / 2 } else { item.len() });
    [float(real), float(imaginary)]
}

/// Whether `b` is within `rtol` times the size of `a` from it. A NaN and an infinity are close only to their like.
pub(super) fn is_close(a: &[u8], b: &[u8], data_type: &DataType, rtol: f64) -> bool {
    let [a, b] = [a, b].map(|item| parts(item, data_type.kind() == 'c'));
    if a.iter().chain(&b).all(|part| part.is_finite()) {
        return (a[0] - b[0]).hypot(a[1] - b[1]) <= rtol * a[0].hypot(a[1]);
    }
    a.iter().zip(&b).all(|(a, b)| a == b || (a.is_nan() && b.is_nan()))
}

/// Two elements of different widths in one type that holds both.
pub(super) fn widened(items: [&[u8]; 2], data_type: &DataType) -> (DataType, [Vec<u8>; 2]) {
    let is_complex = data_type.kind() == 'c';
    let wide = |item| {
        parts(item, is_complex)
            .iter()
            .take(1 + usize::from(is_complex))
            .flat_map(|part| part.to_le_bytes())
            .collect()
    };
    (if is_complex { DataType::Complex128 } else { DataType::Float64 }, items.map(wide))
}
