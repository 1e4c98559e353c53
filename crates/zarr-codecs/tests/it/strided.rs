//! Box copies and transposes, against one element at a time.

use fastrand::Rng;
use zarr_codecs::strided::{copy_box, fill_box, transpose};

use crate::support::random;

fn coords(extent: &[u64]) -> impl Iterator<Item = Vec<u64>> {
    (0..extent.iter().product()).map(move |flat: u64| {
        (0..extent.len())
            .map(|axis| flat / extent[axis + 1..].iter().product::<u64>() % extent[axis])
            .collect()
    })
}

fn element(shape: &[u64], coord: impl Iterator<Item = u64>, size: usize) -> std::ops::Range<usize> {
    let flat = shape.iter().zip(coord).fold(0, |flat, (edge, at)| flat * edge + at) as usize;
    flat * size..(flat + 1) * size
}

/// A shape that holds the box, often exactly, with the box's start and random contents.
fn around(extent: &[u64], size: usize, rng: &mut Rng) -> (Vec<u64>, Vec<u64>, Vec<u8>) {
    let shape: Vec<u64> = extent.iter().map(|edge| edge + rng.u64(0..5).saturating_sub(2)).collect();
    let start = shape.iter().zip(extent).map(|(edge, extent)| rng.u64(0..=edge - extent)).collect();
    let bytes = random(shape.iter().product::<u64>() as usize * size, rng.u64(..));
    (shape, start, bytes)
}

fn check_box(extent: &[u64], size: usize, rng: &mut Rng) {
    let ((src_shape, src_start, src), (shape, start, mut dst)) =
        (around(extent, size, rng), around(extent, size, rng));
    let item = if rng.bool() { random(size, 1) } else { vec![7; size] };
    let (mut copied, mut filled, mut to_fill) = (dst.clone(), dst.clone(), dst.clone());
    for coord in coords(extent) {
        let at = |shape, start: &[u64]| element(shape, start.iter().zip(&coord).map(|(a, b)| a + b), size);
        copied[at(&shape, &start)].copy_from_slice(&src[at(&src_shape, &src_start)]);
        filled[at(&shape, &start)].copy_from_slice(&item);
    }
    copy_box(&src, &src_shape, &src_start, &mut dst, &shape, &start, extent, size);
    fill_box(&mut to_fill, &shape, &start, extent, &item);
    assert!(dst == copied && to_fill == filled, "{extent:?} × {size} from {src_shape:?} to {shape:?}");
}

#[test]
fn random_boxes_match_the_model() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..1500 {
        let extent: Vec<u64> =
            (0..rng.usize(0..=5)).map(|_| rng.choice([0, 1, 1, 1, 2, 2, 2, 3, 3, 5]).unwrap()).collect();
        check_box(&extent, rng.choice([1, 2, 3, 4, 8, 16]).unwrap(), &mut rng);
    }
}

#[test]
fn runs_of_every_length_match_the_model() {
    let mut rng = Rng::with_seed(2);
    for run in (1..300).chain([1023, 2048, 2049, 8192, 8193, 20_000]) {
        check_box(&[2, 11, 1], run, &mut rng);
    }
    check_box(&[2, 9000], 3, &mut rng);
}

#[test]
fn transposes_match_the_model() {
    let mut rng = Rng::with_seed(3);
    for round in 0..300 {
        let longest = [0, 40, 150, 20, 7][round % 5];
        let shape: Vec<u64> =
            (0..round % 5).map(|_| if rng.u8(..6) == 0 { 1 } else { rng.u64(1..longest) }).collect();
        let (mut order, size): (Vec<_>, _) =
            ((0..shape.len()).collect(), rng.choice([1, 2, 3, 4, 8, 16, 70]).unwrap());
        rng.shuffle(&mut order);
        let src = random(shape.iter().product::<u64>() as usize * size, 1);
        let new_shape: Vec<u64> = order.iter().map(|&axis| shape[axis]).collect();
        let (mut dst, mut expected) = (vec![0; src.len()], vec![0; src.len()]);
        for (coord, item) in coords(&shape).zip(src.chunks(size)) {
            expected[element(&new_shape, order.iter().map(|&axis| coord[axis]), size)].copy_from_slice(item);
        }
        transpose(&src, &shape, &order, &mut dst, size);
        assert!(dst == expected, "{shape:?} × {size} by {order:?}");
    }
}

#[test]
fn a_box_that_does_not_fit_panics_before_it_writes() {
    let cases: [(&[u64], &[u64]); 5] = [
        (&[2, 2], &[1, 0]),
        (&[2, 3], &[0, 0]),
        (&[2, 2], &[u64::MAX, 0]),
        (&[1 << 32, 1 << 32], &[0, 0]),
        (&[4], &[0]),
    ];
    for (shape, start) in cases {
        let mut dst = [0; 4];
        let copy = || copy_box(&[1; 4], &[2, 2], &[0, 0], &mut dst, shape, start, &[2, 2], 1);
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(copy)).is_err(), "{shape:?} {start:?}");
        assert_eq!(dst, [0; 4]);
    }
}
