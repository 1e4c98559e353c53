//! What to take along one axis.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use super::Selection;

/// What to take along one axis. Counting starts at 0, and a negative number counts from the end.
///
/// It is made with `into()` from an integer, any range of integers, a list of integers (in any order, with
/// repeats) or a list of one `bool` for each element.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Index(pub(super) Kind);

/// Numbers are `i128`, which holds every `u64` and `i64` and can't overflow when a length is added.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Kind {
    At(i128),
    /// The elements between two cuts. A negative step starts at the high one.
    Range {
        low: Option<Cut>,
        high: Option<Cut>,
        step: i64,
    },
    List(Vec<i128>),
    Mask(Vec<bool>),
    Ellipsis,
}

/// A place between two elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cut {
    Before(i128),
    After(i128),
}

impl Index {
    /// As many whole axes as it takes for the indices after it to reach the last axis: NumPy's `...`.
    pub const ELLIPSIS: Self = Self(Kind::Ellipsis);

    /// Every `step`th element of a range. A negative step starts at the range's last element, as in ndarray.
    /// Anything but a range is left as it is.
    pub fn stepped(range: impl Into<Self>, step: i64) -> Self {
        match range.into().0 {
            Kind::Range { low, high, .. } => Self(Kind::Range { low, high, step }),
            other => Self(other),
        }
    }

    /// Python's `start:stop:step`, in which a negative step runs down from `start`.
    pub fn slice(start: Option<i64>, stop: Option<i64>, step: i64) -> Self {
        let (start, stop) = (start.map(i128::from), stop.map(i128::from));
        Self(match step < 0 {
            true => Kind::Range { low: stop.map(Cut::After), high: start.map(Cut::After), step },
            false => Kind::Range { low: start.map(Cut::Before), high: stop.map(Cut::Before), step },
        })
    }

    fn between(low: Option<Cut>, high: Option<Cut>) -> Self {
        Self(Kind::Range { low, high, step: 1 })
    }
}

impl From<RangeFull> for Index {
    fn from(_: RangeFull) -> Self {
        Self::between(None, None)
    }
}

/// Each of these is an index, and by itself a selection along the first axis.
macro_rules! conversions {
    ($($from:ty => |$value:ident| $index:expr;)*) => {$(
        impl From<$from> for Index {
            fn from($value: $from) -> Self {
                $index
            }
        }
        impl From<$from> for Selection {
            fn from(index: $from) -> Self {
                Index::from(index).into()
            }
        }
    )*};
}

macro_rules! from_integers {
    ($($int:ty)*) => {$(
        conversions! {
            $int => |at| Self(Kind::At(at as i128));
            Range<$int> => |range| {
                Self::between(Some(Cut::Before(range.start as i128)), Some(Cut::Before(range.end as i128)))
            };
            RangeInclusive<$int> => |range| {
                Self::between(Some(Cut::Before(*range.start() as i128)), Some(Cut::After(*range.end() as i128)))
            };
            RangeFrom<$int> => |range| Self::between(Some(Cut::Before(range.start as i128)), None);
            RangeTo<$int> => |range| Self::between(None, Some(Cut::Before(range.end as i128)));
            RangeToInclusive<$int> => |range| Self::between(None, Some(Cut::After(range.end as i128)));
        }
        impl From<&[$int]> for Index {
            fn from(list: &[$int]) -> Self {
                Self(Kind::List(list.iter().map(|&at| at as i128).collect()))
            }
        }
        impl From<Vec<$int>> for Index {
            fn from(list: Vec<$int>) -> Self {
                list.as_slice().into()
            }
        }
    )*};
}
from_integers! { i32 i64 isize u32 u64 usize }

conversions! {
    Vec<bool> => |mask| Self(Kind::Mask(mask));
    &[bool] => |mask| mask.to_vec().into();
}
