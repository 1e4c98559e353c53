//! Overlapping the latency of independent requests.

use std::sync::Mutex;

use zarr_array::driver::Pipeline;
use zarr_array::store::Store;

use crate::{Error, Result, lock};

/// Runs `task` on each item, with as many in flight as the store wants. Results keep their order.
pub(crate) fn map<T: Send, U: Send>(
    store: &dyn Store,
    items: impl IntoIterator<Item = T>,
    task: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let items: Vec<T> = items.into_iter().collect();
    let results = Mutex::new(Vec::from_iter(items.iter().map(|_| None)));
    Pipeline::new(1, store.profile().requests).run(items.into_iter().enumerate(), |(index, item), _| {
        let result = task(item)?;
        lock(&results)[index] = Some(result);
        Ok::<_, Error>(())
    })?;
    Ok(lock(&results).drain(..).flatten().collect())
}
