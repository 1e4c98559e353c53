"""What a rechunk will do, and what it did."""

import json
from dataclasses import dataclass, field, fields
from html import escape
from typing import Any, Literal

from zgrid import _native
from zgrid._arguments import Size, size
from zgrid._native import format_bytes


class _Table:
    """Shows itself as a table, in a terminal and in a notebook."""

    def _rows(self) -> dict[str, str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        lines = (f"  {name:<9} {value}" for name, value in self._rows().items())
        return "\n".join([f"zgrid.{type(self).__name__}", *lines])

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th>{name}</th><td style="text-align: left">{escape(value)}</td></tr>'
            for name, value in self._rows().items()
        )
        return f"<table><caption>zgrid.{type(self).__name__}</caption>{rows}</table>"


@dataclass(frozen=True, repr=False)
class Plan(_Table):
    """What a rechunk will do. Counts are exact for a fresh run on a dense array, else upper bounds."""

    strategy: Literal["copy", "one-pass", "two-pass"]
    """Of a group, the costliest that any of its arrays has."""
    reason: str
    """Why it has that strategy."""
    source_reads: int
    """Source chunks read, each as often as it is."""
    least_reads: int
    """The source chunks that any plan must read."""
    target_writes: int
    """Chunks or shards stored."""
    total_bytes: int
    """The decoded size of the target."""
    peak_bytes: int
    """The most memory that the run holds."""
    max_mem: int
    """The limit that it was made for."""
    scratch_bytes: int
    """The most that is in scratch at once."""
    threads: int
    """The most threads that compute at once."""
    stages: int
    """The stages, each of which must end before the next starts."""
    warnings: list[str]
    """What to know of the target, though it is no error. `rechunk` issues each as a `UserWarning`."""
    arrays: list[dict[str, Any]]
    """The same figures for each array, with its `path`, `shape`, `chunks` and `shards`."""
    _inner: _native.Plan = field(compare=False)

    @classmethod
    def _of(cls, inner: _native.Plan) -> "Plan":
        figures = json.loads(inner.to_json()) | {"warnings": inner.warnings()}
        return cls(**{name: figures.get(name, inner) for name in cls.__dataclass_fields__})

    @property
    def read_once_bytes(self) -> int:
        """The least `max_mem` at which no source chunk is read twice, without scratch."""
        return self._inner.read_once_bytes()

    @property
    def appended(self) -> dict[str, Any] | None:
        """Of an append, its `dimension`, and the steps that were `stored`, are `added` and are `repeated`."""
        appended: dict[str, Any] | None = self.to_dict().get("appended")
        return appended

    @property
    def access(self) -> dict[str, Any] | None:
        """What one `"map"` and one `"series"` of the largest array take, `"before"` and `"after"`."""
        access: dict[str, Any] | None = self.to_dict()["access"]
        return access

    def with_max_mem(self, max_mem: Size) -> "Plan":
        """The plan of the same job under another limit."""
        return self._of(self._inner.with_max_mem(size(max_mem, "max_mem")))

    def to_dict(self) -> dict[str, Any]:
        """What `zgrid plan --json` prints."""
        return dict(json.loads(self._inner.to_json()))

    def _rows(self) -> dict[str, str]:
        arrays = "" if len(self.arrays) == 1 else f" in {len(self.arrays):,} arrays"
        return {
            "strategy": f"{self.strategy}: {self.reason}",
            "size": format_bytes(int(self.total_bytes)) + arrays,
            "reads": f"{self.source_reads:,} (the least possible is {self.least_reads:,})",
            "writes": f"{self.target_writes:,}",
            "memory": f"{format_bytes(self.peak_bytes)} of {format_bytes(self.max_mem)}",
            "scratch": format_bytes(int(self.scratch_bytes)) if self.scratch_bytes else "none",
            "threads": str(self.threads),
            "stages": str(self.stages),
            **({"warnings": ". ".join(self.warnings)} if self.warnings else {}),
        }


@dataclass(frozen=True, repr=False)
class Report(_Table):
    """What a rechunk did, as counted."""

    plan: Plan
    """The plan that it followed."""
    source_reads: int
    """Source chunks read, each as often as it was."""
    target_writes: int
    """Chunks or shards stored. Those of nothing but fill are left out."""
    bytes_read: int
    """Bytes fetched from the source."""
    bytes_written: int
    """Bytes stored in the target."""
    resumed: bool
    """Whether it went on from an earlier run."""
    seconds: float
    """The time from start to end."""
    snapshot_id: str | None = None
    """The commit that it made, if its target was a repository rather than a session."""
    source_documents: int = 0
    """Documents of metadata under the source."""
    source_objects: int = 0
    """Chunks or shards stored under the selection."""
    absent_objects: int = 0
    """Chunks or shards under the selection that are not stored, and read as the fill value."""
    other_files: int = 0
    """Files under the source that are no part of a Zarr node."""

    @classmethod
    def _of(cls, plan: _native.Plan, counted: dict[str, Any]) -> "Report":
        names = [field.name for field in fields(cls) if field.name not in ("plan", "snapshot_id")]
        return cls(Plan._of(plan), **{name: counted[name] for name in names})

    @property
    def strategy(self) -> str:
        """That of its plan."""
        return self.plan.strategy

    def to_dict(self) -> dict[str, Any]:
        """What `zgrid rechunk --json` prints."""
        return self.plan.to_dict() | {name: value for name, value in vars(self).items() if name != "plan"}

    def _rows(self) -> dict[str, str]:
        return {
            "strategy": self.strategy + (", resumed" if self.resumed else ""),
            "size": f"{self.plan._rows()['size']}, in {self.seconds:.2f} s",
            "reads": f"{self.source_reads:,} ({format_bytes(self.bytes_read)})",
            "writes": f"{self.target_writes:,} ({format_bytes(self.bytes_written)})",
            **({"snapshot": self.snapshot_id} if self.snapshot_id else {}),
        }
