"""The keywords that shape a dataset, as the native module takes them."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from zgrid._arguments import Chunks, CodecChain, Size, Spec, flag, integer, size, spec, variable
from zgrid.errors import InvalidError

type Sel = str | Mapping[str, Any]
type VariableChunks = Chunks | Mapping[str, Any]
type Codecs = CodecChain | Mapping[str, CodecChain]
type Types = DTypeLike | Mapping[str, DTypeLike]
type Bits = SupportsIndex | Mapping[str, SupportsIndex]
type Coords = Literal["whole", "cut"]
type Levels = SupportsIndex | Literal["auto"]
type Downsample = Literal["mean", "mode", "nearest", "max", "min"]
type Factors = str | Mapping[str, SupportsIndex]
#: Values, each with the variables that it is for; with none, it is for all.
type Aimed[T] = list[tuple[list[str], T]]


def shaping(
    *,
    sel: Sel | None = None,
    transpose: str | Iterable[Any] | None = None,
    unpack: bool = False,
    astype: Types | None = None,
    keepbits: Bits | None = None,
    chunk_size: Size | None = None,
    coords: Coords | None = None,
    levels: Levels | None = None,
    downsample: Downsample | None = None,
    factors: Factors | None = None,
) -> dict[str, Any]:
    if coords not in (None, "whole", "cut"):
        raise InvalidError(f'coords is {coords!r}; give "whole" or "cut"')
    names = [name.strip() for name in transpose.split(",")] if isinstance(transpose, str) else transpose
    return {
        "sel": _sel(sel) if sel else None,
        "transpose": [] if names is None else ["..." if name is ... else str(name) for name in names],
        "unpack": flag(unpack, "unpack"),
        "astype": aimed(astype, lambda it: it if isinstance(it, str) and "@" in it else np.dtype(it).name),
        "keepbits": aimed(keepbits, _bits),
        "chunk_size": None if chunk_size is None else size(chunk_size, "chunk_size"),
        "whole_coords": None if coords is None else coords == "whole",
        "levels": None if levels is None else str(levels),
        "downsample": downsample,
        "factors": None if factors is None else _factors(factors),
    }


def aimed[T](value: Any, convert: Callable[[Any], T]) -> Aimed[T]:
    """One value for all variables, or a dict of values by variable."""
    if isinstance(value, Mapping):
        return [([variable(name)], convert(one)) for name, one in value.items()]
    return [] if value is None else [([], convert(value))]


def aimed_chunks(chunks: VariableChunks | None) -> Aimed[Spec]:
    """In a dict, a key whose value is a dict is a variable, and any other a dimension."""
    if not isinstance(chunks, Mapping) or not any(isinstance(it, Mapping) for it in chunks.values()):
        return [] if chunks is None else [([], spec(chunks))]
    entries: dict[str, Any] = {name: it for name, it in chunks.items() if it is not None}
    by_variable = {name: it for name, it in entries.items() if isinstance(it, Mapping)}
    by_dimension = {name: it for name, it in entries.items() if name not in by_variable}
    return aimed_chunks(by_dimension or None) + aimed(by_variable, spec)


def _bits(bits: Any) -> str:
    return bits if isinstance(bits, str) else str(integer(bits, "keepbits"))


def _factors(factors: Factors) -> str:
    if isinstance(factors, Mapping):
        return ",".join(f"{name}={factor}" for name, factor in factors.items())
    return str(factors)


def _sel(sel: Sel) -> str:
    if isinstance(sel, str):
        return sel
    return ",".join(f"{json.dumps(name)}={_terms(name, picked)}" for name, picked in sel.items())


def _terms(dimension: str, picked: Any) -> str:
    if isinstance(picked, slice):
        if picked.step is not None:
            raise InvalidError(f"sel has a step for {dimension!r}; give a slice without one, or a list")
        return "..".join("" if end is None else _label(end) for end in (picked.start, picked.stop))
    if hasattr(picked, "__array__"):
        picked = np.asarray(picked)[()]
    if isinstance(picked, str | bytes) or not isinstance(picked, Iterable):
        return _label(picked)
    terms = [_terms(dimension, one) for one in picked]
    if not terms:
        raise InvalidError(f"sel has an empty list for {dimension!r}; give a label at least")
    return "+".join(terms)


def _label(label: Any) -> str:
    """An object for a time is that instant, and only text stands for a period."""
    if isinstance(label, datetime) and label.tzinfo is not None:
        label = label.astimezone(UTC).replace(tzinfo=None)
    if hasattr(label, "to_numpy"):
        label = label.to_numpy()
    if isinstance(label, np.datetime64):
        day, _, time = str(
            np.datetime_as_string(label, unit="ns" if "ns" in str(label.dtype) else "us")
        ).partition("T")
        text = f"{day}T{time.ljust(18, '0')}"
    elif isinstance(label, timedelta | np.timedelta64):
        text = f"{np.timedelta64(label).astype('m8[ns]').astype(np.int64)}ns"
    elif hasattr(label, "microsecond"):
        day = f"{label.year:04}-{label.month:02}-{label.day:02}"
        text = f"{day}T{label.hour:02}:{label.minute:02}:{label.second:02}.{label.microsecond:06}000"
    elif isinstance(label, date):
        text = label.isoformat()
    else:
        text = label.decode() if isinstance(label, bytes) else str(label)
    return json.dumps(text)


def check_positions(select: Any) -> None:
    """Refuses labels where positions belong."""
    sides = (
        select.values()
        if isinstance(select, Mapping)
        else select
        if isinstance(select, tuple | list)
        else [select]
    )
    if isinstance(select, str):
        has_label = re.search(r"(^|[=:,])\s*-?\d+[-.][\d.][^=]*(,|$)", select) is not None
    else:
        ends = [
            end for side in sides for end in ((side.start, side.stop) if isinstance(side, slice) else [side])
        ]
        has_label = any(isinstance(end, str | date | np.datetime64) for end in ends)
    if has_label:
        raise InvalidError("`select` takes positions; for dates and other labels, use `sel`")
