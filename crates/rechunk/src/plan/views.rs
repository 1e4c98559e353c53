//! The two ways in which most readers take an array: one map, and one time series.

/// The axes that readers of an array take whole.
#[derive(Debug, Clone)]
pub(crate) struct Views {
    pub(super) map: Vec<usize>,
    pub(super) series: usize,
    /// The bytes of an element in the source.
    pub(super) source_item: u64,
    /// Whether only some elements of each source chunk are picked, so that the plan knows it as a smaller one.
    pub(crate) is_picked: bool,
}

impl Views {
    /// `places` has the axis of the source that each axis of the target is. A series runs along the dimension
    /// whose name says time, else along the source's first; a map is the source's last two others.
    pub(crate) fn of(names: &[Option<&str>], places: &[usize], source_item: u64) -> Option<Self> {
        let is_time = |name: &str| name == "t" || name.to_lowercase().contains("time");
        let mut axes = Vec::from_iter(0..places.len());
        axes.sort_by_key(|&axis| places[axis]);
        let time = axes.iter().position(|&axis| names[axis].is_some_and(is_time));
        let series =
            time.or(axes.get(2).map(|_| 0)).filter(|_| axes.len() > 1).map(|nth| axes.remove(nth))?;
        Some(Self {
            map: axes.split_off(axes.len().saturating_sub(2)),
            series,
            source_item,
            is_picked: false,
        })
    }
}
