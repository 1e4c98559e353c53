"""Repositories: branches, tags, history and collection."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import starmap
from typing import Any, Self

from zgrid import _native
from zgrid._arguments import EPOCH, microseconds
from zgrid._records import ArrayDiff, Diff, GCSummary, SnapshotInfo
from zgrid._session import ConflictDetector, Session
from zgrid._storage import Storage
from zgrid._store import SessionStore
from zgrid.errors import InvalidError, NotFoundError

type StorageLike = Storage | str | os.PathLike[str]

#: One of these is in every repository of Icechunk's, by its format.
_ICECHUNK_KEYS = ("repo", "refs/branch.main/ref.json")


def _storage(storage: StorageLike) -> Storage:
    return storage if isinstance(storage, Storage) else Storage(storage)


class Repository:
    """A versioned Zarr hierarchy. Get one from `create`, `open` or `open_or_create`.

    >>> repo = Repository.create(in_memory_storage())
    >>> session = repo.writable_session("main")
    >>> create_array(session, "a", data=[1, 2, 3, 4], chunks=2).shape
    (4,)
    >>> first = session.commit("Add a")
    >>> session.shift_array("a", [-1])
    (-2,)
    >>> open_array(session, "a")[:], open_array(repo.readonly_session(snapshot_id=first), "a")[:]
    (array([3, 4, 0, 0]), array([1, 2, 3, 4]))
    """

    storage: Storage
    """Where it is kept."""

    def __init__(self, storage: Storage, opened: _native.Repository | None = None) -> None:
        self.storage = storage
        if opened is not None:
            self._inner = opened

    @cached_property
    def _inner(self) -> _native.Repository:
        return _native.Repository(self.storage._store, True, False)

    @classmethod
    def _connect(cls, storage: Storage, *, may_open: bool, may_create: bool) -> Self:
        try:
            return cls(storage, _native.Repository(storage._store, may_open, may_create))
        except NotFoundError:
            if all(storage._store.size(key) is None for key in _ICECHUNK_KEYS):
                raise
        raise NotFoundError(
            f"{storage._store.describe('')} is an Icechunk repository; open it with the icechunk package, "
            "whose sessions zgrid.rechunk() reads and writes"
        )

    @classmethod
    def create(cls, storage: StorageLike) -> Self:
        """Makes a repository in an empty place, with the branch `main`."""
        return cls._connect(_storage(storage), may_open=False, may_create=True)

    @classmethod
    def open(cls, storage: StorageLike) -> Self:
        """Opens a repository, or raises `NotFoundError`."""
        return cls._connect(_storage(storage), may_open=True, may_create=False)

    @classmethod
    def open_or_create(cls, storage: StorageLike) -> Self:
        """Opens a repository, or makes it. Many processes may do so at once."""
        return cls._connect(_storage(storage), may_open=True, may_create=True)

    @staticmethod
    def exists(storage: StorageLike) -> bool:
        """Whether there is a repository."""
        return _native.Repository.exists(_storage(storage)._store)

    def writable_session(self, branch: str = "main") -> Session:
        """Starts changing a branch, from where it is now."""
        return Session(self, self._inner.writable_session(branch))

    rearrange_session = writable_session

    def readonly_session(
        self,
        branch: str | None = None,
        *,
        tag: str | None = None,
        snapshot_id: str | None = None,
        as_of: datetime | None = None,
    ) -> Session:
        """Starts reading one snapshot: by default that of `main`, and with `as_of` its last one by then."""
        version = self._version(branch, tag, snapshot_id)
        if as_of is not None:
            limit = microseconds(as_of)
            older = (info.id for info in self._ancestry(version) if microseconds(info.written_at) <= limit)
            if (found := next(older, None)) is None:
                raise NotFoundError(f"{version!r} has no snapshot from {as_of} or before")
            version = found
        return Session(self, self._inner.readonly_session(version))

    @contextmanager
    def transaction(
        self,
        branch: str = "main",
        *,
        message: str,
        metadata: Mapping[str, Any] | None = None,
        rebase_with: ConflictDetector | None = None,
    ) -> Iterator[SessionStore]:
        """A store whose changes are committed if the `with` block ends without an exception."""
        session = self.writable_session(branch)
        yield session.store
        session.commit(message, metadata, rebase_with=rebase_with)

    def _version(self, branch: str | None, tag: str | None, snapshot_id: str | None) -> str:
        given = [name for name in (branch, tag, snapshot_id) if name is not None]
        if len(given) > 1:
            raise InvalidError(f"give one of a branch, a tag and a snapshot, not {given}")
        return given[0] if given else "main"

    def ancestry(
        self, *, branch: str | None = None, tag: str | None = None, snapshot_id: str | None = None
    ) -> Iterator[SnapshotInfo]:
        """A snapshot and its ancestors, newest first, each fetched as it is needed."""
        return self._ancestry(self._version(branch, tag, snapshot_id))

    def _ancestry(self, version: str) -> Iterator[SnapshotInfo]:
        return (
            SnapshotInfo(**{**info, "written_at": EPOCH + timedelta(microseconds=info["written_at"])})
            for info in map(json.loads, self._inner.ancestry(version))
        )

    def lookup_snapshot(self, snapshot_id: str) -> SnapshotInfo:
        """The record of one commit."""
        return next(self._ancestry(snapshot_id))

    def diff(
        self,
        *,
        from_branch: str | None = None,
        from_tag: str | None = None,
        from_snapshot_id: str | None = None,
        to_branch: str | None = None,
        to_tag: str | None = None,
        to_snapshot_id: str | None = None,
    ) -> Diff:
        """How one snapshot differs from another. They need not be related, and no chunk is read."""
        old = self._version(from_branch, from_tag, from_snapshot_id)
        diff = json.loads(self._inner.diff(old, self._version(to_branch, to_tag, to_snapshot_id)))
        arrays = {
            f"/{array['path']}": ArrayDiff(
                array["change"],
                tuple(array["shift"]),
                [tuple(starmap(slice, region)) for region in array["regions"]],
            )
            for array in diff.pop("arrays")
        }
        return Diff(**diff, arrays=arrays)

    def list_branches(self) -> set[str]:
        """The names of the branches."""
        return set(self._inner.refs(False))

    def lookup_branch(self, branch: str) -> str:
        """The id of the snapshot that a branch is at."""
        return self._inner.lookup(False, branch)

    def create_branch(self, branch: str, snapshot_id: str) -> None:
        """Starts a branch at a snapshot."""
        self._inner.create_ref(False, branch, snapshot_id)

    def reset_branch(self, branch: str, snapshot_id: str, *, from_snapshot_id: str | None = None) -> None:
        """Points a branch at another snapshot; with `from_snapshot_id`, only if it is still at that."""
        self._inner.reset_branch(branch, snapshot_id, from_snapshot_id)

    def revert(self, snapshot_id: str | None = None, *, branch: str = "main", message: str = "") -> str:
        """Undoes one commit of a branch, by default its last, with a new commit, and returns the new id.

        Later commits stand. If one touched the same chunks or documents, this raises `ConflictError`.
        """
        return self._inner.revert(branch, branch if snapshot_id is None else snapshot_id, message)

    def delete_branch(self, branch: str) -> None:
        """Deletes a branch other than `main`."""
        self._inner.delete_ref(False, branch)

    def list_tags(self) -> set[str]:
        """The names of the tags."""
        return set(self._inner.refs(True))

    def lookup_tag(self, tag: str) -> str:
        """The id of the snapshot that a tag names."""
        return self._inner.lookup(True, tag)

    def create_tag(self, tag: str, snapshot_id: str) -> None:
        """Names a snapshot, which won't expire while the tag is there."""
        self._inner.create_ref(True, tag, snapshot_id)

    def delete_tag(self, tag: str) -> None:
        """Deletes a tag."""
        self._inner.delete_ref(True, tag)

    def expire_snapshots(self, older_than: datetime) -> set[str]:
        """Marks older snapshots as expired, but for those of branches and tags, and returns their ids."""
        return set(self._inner.expire_snapshots(microseconds(older_than)))

    def garbage_collect(
        self, delete_object_older_than: datetime | None = None, *, dry_run: bool = False
    ) -> GCSummary:
        """Deletes what only expired snapshots, and sessions that began before a time, need.

        That time is 7 days ago by default. A session from before it can no longer commit.
        """
        grace = None
        if delete_object_older_than is not None:
            grace = max(0, microseconds(datetime.now(UTC)) - microseconds(delete_object_older_than))
        return GCSummary(**json.loads(self._inner.garbage_collect(grace, dry_run)))

    def verify(self) -> list[str]:
        """Reads all that the kept snapshots refer to, and describes each damaged or missing object."""
        return self._inner.verify()

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[object, ...]]:
        return type(self), (self.storage,)

    def __repr__(self) -> str:
        return f"<zgrid.Repository {self.storage._store.describe('')}>"
