"""Whether an xarray dataset fits a stored one. The rules are the engine's, as in `zgrid repo roll --from`."""

import warnings
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
import zarr
from xarray.backends import ZarrStore
from xarray.coding.times import encode_cf_datetime, encode_cf_timedelta
from xarray.conventions import decode_cf_variables
from xarray.core.common import contains_cftime_datetimes

from zgrid._repository import Repository
from zgrid._session import Session
from zgrid._storage import in_memory_storage
from zgrid.errors import InvalidError

type Variables = Mapping[Hashable, Any]


def stored_variables(dataset: xr.Dataset, session: Session, group: str | None) -> Variables:
    """The stored variables that the dataset has too, with nothing loaded and their times not decoded."""
    try:
        backend: Any = ZarrStore.open_group(session.store, mode="r", group=group, consolidated=False)
    except zarr.errors.GroupNotFoundError:
        return {}
    names = dataset.variables.keys() & set(backend.array_keys())
    found = {name: backend.open_store_variable(name) for name in names}
    return decode_cf_variables(found, {}, decode_times=False, decode_timedelta=False, decode_coords=False)[0]


def check_fit(
    dataset: xr.Dataset, stored: Variables, session: Session, group: str | None, dim: str, *, is_roll: bool
) -> None:
    """Refuses what would leave steps empty, or put values on the wrong place or date. Warns of gaps."""
    arrays = _arrays_along(session, group, dim, is_roll)
    if not arrays or dim not in dataset.dims:
        # xarray has its own words for a dimension that either side lacks.
        return
    for path in sorted(arrays - dataset.variables.keys()):
        cure = "add it, or use session.roll()" if is_roll else "add it"
        raise InvalidError(
            f"{path!r} {'rolls' if is_roll else 'grows'} too, and the dataset lacks it; {cure}"
        )
    for name, variable in dataset.variables.items():
        if dim in variable.dims and name not in arrays:
            raise InvalidError(
                f"{name!r} is not stored along {dim!r}, so its earlier steps are lacking; drop it"
            )
        units = [side.attrs.get("units") for side in (variable, stored[name])] if name in arrays else []
        if units and None not in units and units[0] != units[1]:
            raise InvalidError(f"{name!r} is in {units[0]!r}, and is stored in {units[1]!r}; convert it")

    # xarray checks the shapes of data variables as it writes, so the engine gets only coordinates and times.
    outline = Repository.create(in_memory_storage()).writable_session("main")
    labels = _labels(dataset, stored, dim)
    with warnings.catch_warnings():
        # Nobody else reads this copy, so it needn't be portable.
        warnings.simplefilter("ignore")
        xr.Dataset(labels).to_zarr(outline.store, consolidated=False, zarr_format=3)
    length = dataset.sizes[dim]
    for warning in session._writable().check_fit(group or "", dim, outline._inner.store(), length, is_roll):
        warnings.warn(warning, stacklevel=3)


def _arrays_along(session: Session, group: str | None, dim: str, is_deep: bool) -> set[Any]:
    """The path of each array that has a dimension."""
    try:
        members = zarr.open_group(session.store, path=group, mode="r").members(
            max_depth=None if is_deep else 0
        )
    except zarr.errors.GroupNotFoundError:
        return set()
    found = set()
    for path, node in members:
        names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")
        if isinstance(names, list | tuple) and dim in names:
            found.add(path)
    return found


def _labels(dataset: xr.Dataset, stored: Variables, dim: str) -> dict[Any, Any]:
    """The variables whose values the check reads, with their axes in the stored order and no encoding."""
    keys = "coordinates", "bounds", "grid_mapping"
    named = {name for old in stored.values() for key in keys for name in str(old.attrs.get(key, "")).split()}
    labels = {}
    for name in dataset.variables.keys() & stored.keys():
        new, old = dataset.variables[name], stored[name]
        is_along = dim in new.dims and (name == dim or _is_time(new))
        is_grid = dim not in new.dims and (name in dataset.coords or name in named)
        # Text that is stored as single characters has one more dimension than xarray shows.
        if (is_along or is_grid) and old.encoding.get("dtype") != "S1":
            new = new.transpose(*old.dims) if set(new.dims) == set(old.dims) else new
            attributes = {key: value for key, value in new.attrs.items() if isinstance(value, str | float)}
            attributes.pop("bounds", None)
            if dim in new.dims and not _is_time(new):
                attributes = {key: old.attrs[key] for key in ["units"] if key in old.attrs}
            labels[name] = xr.Variable(new.dims, new.values, attributes)
    return labels


def _is_time(variable: Any) -> bool:
    return variable.dtype.kind in "mM" or contains_cftime_datetimes(variable)


def guard_overflow(dataset: xr.Dataset, stored: Variables) -> xr.Dataset:
    """Refuses values that xarray would wrap around to fit a stored integer. Dask's are checked lazily."""
    dataset = dataset.copy()
    for name in dataset.variables.keys() & stored.keys():
        variable, encoding = dataset.variables[name], {**stored[name].attrs, **stored[name].encoding}
        is_number = variable.dtype.kind in "iuf" or (_is_time(variable) and "units" in encoding)
        if is_number and np.dtype(encoding["dtype"]).kind in "iu":
            check = partial(_check_range, name=name, encoding=encoding)
            if hasattr(variable.data, "map_blocks"):
                variable.data = variable.data.map_blocks(check, meta=variable.data._meta)
            else:
                check(variable.values)
    return dataset


def _check_range(block: np.ndarray, name: Hashable, encoding: Mapping[str, Any]) -> np.ndarray:
    numbers, stored = np.asarray(block), np.dtype(encoding["dtype"])
    if numbers.dtype.kind in "mM":
        numbers = numbers[~np.isnat(numbers)]
    if not numbers.size:
        return block
    if numbers.dtype.kind == "m":
        numbers = encode_cf_timedelta(numbers, encoding["units"])[0]
    elif numbers.dtype.kind in "MO":
        numbers = encode_cf_datetime(numbers, encoding["units"], encoding.get("calendar"))[0]

    masks = [mask for key in ("_FillValue", "missing_value") for mask in np.ravel(encoding.get(key, []))]
    masks = [mask for mask in masks if mask is not None]
    if numbers.dtype.kind == "f":
        is_missing = np.isnan(numbers)
        if is_missing.any() and not masks:
            raise InvalidError(f"{name!r} has missing values, and is stored as {stored} with no _FillValue")
        numbers = numbers[~is_missing]
    is_packed = "scale_factor" in encoding or "add_offset" in encoding
    if is_packed:
        numbers = (numbers - encoding.get("add_offset", 0)) / encoding.get("scale_factor", 1)
    numbers = np.rint(numbers) if numbers.dtype.kind == "f" else numbers

    kind = {"true": "u", "false": "i"}.get(encoding.get("_Unsigned", ""), stored.kind)
    limits = np.iinfo(f"{kind}{stored.itemsize}")
    fits = not numbers.size or (limits.min <= numbers.min().item() and numbers.max().item() <= limits.max)
    # An unpacked number that equals the mask may be meant as missing.
    if not fits or (is_packed and np.isin(numbers, masks).any()):
        how = " with its scale_factor and add_offset" if is_packed else ""
        raise InvalidError(
            f"{name!r} has values that its stored type, {stored}, can't hold{how}; store it in a wider type"
        )
    return block
