use zarr_dataset::Value;
use zarr_dataset::fit::{Break, find_break};

/// A 0 stands for a missing label.
fn after(stored: &[i128], new: &[i128]) -> Option<Break> {
    let label = |&number: &i128| if number == 0 { Value::Missing } else { Value::Integer(number) };
    find_break(&Vec::from_iter(stored.iter().chain(new).map(label)), stored.len())
}

#[test]
fn labels_go_on_in_either_direction() {
    assert_eq!(after(&[1, 2, 3], &[4, 5]), None);
    assert_eq!(after(&[9, 8, 7], &[6]), None);
    assert_eq!(after(&[1, 2, 3], &[3]), Some(Break::Disorder(3)));
    assert_eq!(after(&[9, 8, 7], &[6, 8]), Some(Break::Disorder(4)));
    assert_eq!(after(&[3, 1, 2], &[1]), None);
}

#[test]
fn only_a_regular_axis_has_gaps() {
    assert_eq!(after(&[1, 2, 3], &[5]), Some(Break::Gap(3)));
    assert_eq!(after(&[1, 2, 3, 0], &[5]), None);
    assert_eq!(after(&[1, 2, 5, 11], &[40]), None);
    assert_eq!(after(&[1, 2, 3, 4, 6, 7, 8, 9, 10], &[12]), Some(Break::Gap(9)));
}
