"""Sessions: a snapshot with the changes made since, and forks of it for other processes."""

import os
from collections.abc import Callable, Iterable, Mapping
from threading import Lock
from typing import TYPE_CHECKING, Any, Self
from uuid import uuid4

from zgrid import _native
from zgrid._arguments import lengths, to_json
from zgrid._store import SessionStore
from zgrid.errors import InvalidError, ReadOnlyError

if TYPE_CHECKING:
    from zgrid._repository import Repository

type Rule = Callable[[list[int]], Iterable[int] | None]

_USE_A_FORK = "send session.fork() to the worker, return it, and pass it to session.merge()"


class ConflictDetector:
    """Asks a commit to rebase: changes to other chunks and nodes combine, and any others raise."""


class Session:
    """A view of one snapshot, with the changes made since. Nobody else sees those before `commit`.

    Any number of threads may use it. A pickled copy sees what it saw at that moment, and takes no writes.
    """

    repository: "Repository"
    """The repository that it belongs to."""

    def __init__(self, repository: "Repository", state: _native.Session | bytes) -> None:
        self.repository = repository
        # A copy is restored on first use, so that passing through a scheduler contacts no store.
        self._state = state
        self._restoring = Lock()
        self._process = os.getpid()
        self._is_copy = isinstance(state, bytes)
        self._read_only = isinstance(state, bytes) or state.is_read_only()
        # Copies share it.
        self._name = uuid4().hex

    @property
    def _inner(self) -> _native.Session:
        if isinstance(self._state, bytes):
            with self._restoring:
                if isinstance(self._state, bytes):
                    self._state = self.repository._inner.restore_session(self._state)
        return self._state

    def _writable(self) -> _native.Session:
        if self._process != os.getpid():
            raise ReadOnlyError(
                f"this session is the parent process's, which would never see the write; {_USE_A_FORK}"
            )
        if self._read_only and self._is_copy:
            raise ReadOnlyError(
                f"this is a pickled copy of a session, whose writes nobody could commit; {_USE_A_FORK}"
            )
        if self._read_only:
            raise ReadOnlyError("this session is read-only; get one from repository.writable_session()")
        return self._inner

    def _parcel(self) -> bytes:
        if self._process != os.getpid() and not self._read_only:
            # Saving it would write to objects that the parent has open.
            self._writable()
        return self._state if isinstance(self._state, bytes) else self._state.to_bytes()

    def _pinned(self) -> "Session":
        """A session that goes on seeing what this one sees now."""
        if self._read_only:
            return self
        pinned = Session(self.repository, self._parcel())
        pinned._is_copy = False
        return pinned

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[object, ...], dict[str, object]]:
        return type(self), (self.repository, self._parcel()), {"_name": self._name}

    @property
    def store(self) -> SessionStore:
        """The session as a store for zarr-python and xarray."""
        return SessionStore(self)

    @property
    def read_only(self) -> bool:
        """Whether it refuses writes."""
        return self._read_only

    @property
    def snapshot_id(self) -> str:
        """The snapshot that it builds on: the one that it opened at, or last committed or rebased to."""
        return self._inner.snapshot_id()

    @property
    def branch(self) -> str | None:
        """The branch that it was opened on, if it was."""
        return self._inner.branch()

    @property
    def has_uncommitted_changes(self) -> bool:
        """Whether anything has been written, moved or deleted since its snapshot."""
        return self._inner.has_uncommitted_changes()

    def discard_changes(self) -> None:
        """Goes back to its snapshot."""
        self._writable().discard_changes()

    def commit(
        self,
        message: str,
        metadata: Mapping[str, Any] | None = None,
        *,
        rebase_with: ConflictDetector | None = None,
        allow_empty: bool = False,
    ) -> str:
        """Publishes all changes as one snapshot, and returns its id. The session goes on from there.

        Raises `ConflictError` if someone else committed first; with `rebase_with`, only if the changes clash.
        """
        return self._writable().commit(message, to_json(metadata or {}), rebase_with is not None, allow_empty)

    def rebase(self, solver: ConflictDetector | None = None) -> None:
        """Moves to where its branch is now, with its own changes on top, or raises `RebaseFailedError`."""
        self._writable().rebase()

    def fork(self) -> "ForkSession":
        """A session that starts from this one's present state, for a worker to write to and send back."""
        return ForkSession(self.repository, self._writable().fork())

    def merge(self, *others: "ForkSession") -> None:
        """Takes in the changes of forks: all of them, or none and `RebaseFailedError`."""
        if not all(isinstance(fork, ForkSession) for fork in others):
            raise InvalidError("only what session.fork() gave can be merged, as in session.merge(*forks)")
        returned = {fork._name for fork in others if fork._is_copy}
        if any(fork._name not in returned and fork._was_only_sent() for fork in others):
            raise InvalidError(
                "this fork was pickled and has not changed since, so what workers wrote is in their copies; "
                "return those and merge them, or use zgrid.xarray.to_session()"
            )
        self._writable().merge([fork._inner for fork in others])

    def move(self, from_path: str, to_path: str) -> None:
        """Gives an array, or a group with all below it, another path. No chunk is touched."""
        self._writable().move_node(from_path, to_path)

    def shift_array(
        self,
        array_path: str,
        chunk_offset: Iterable[int],
        *,
        edges: Iterable[Iterable[int] | None] | None = None,
    ) -> tuple[int, ...]:
        """Moves every chunk by an offset, in constant time, and returns how many elements each axis moved.

        Offsets count stored chunks: shards, if there are any. What leaves the array is gone, and vacated
        places read as the fill value. On a rectilinear axis they take the edges that left, or else those
        that `edges` lists for that axis; open the array again afterwards.
        """
        listed = [
            None if axis is None else lengths(axis, "edges") for axis in (() if edges is None else edges)
        ]
        return tuple(self._writable().shift_array(array_path, list(chunk_offset), listed or None))

    def reindex_array(self, array_path: str, forward: Rule, backward: Rule | None = None) -> None:
        """Moves each stored chunk to the place that `forward` gives for it, all at once; `None` leaves it.

        A place keeps its chunk unless another arrives, or `backward`, the inverse rule, gives `None` or an
        empty place for it. If a rule raises, or two chunks go to one place, nothing moves.
        """

        def checked(rule: Rule) -> Callable[[list[int]], list[int] | None]:
            return lambda chunk: (
                None if (to := rule(chunk)) is None else lengths(to, f"the place for {chunk}")
            )

        self._writable().reindex_array(array_path, checked(forward), backward and checked(backward))

    def roll(self, dimension: str, by: int, *, group: str = "", edges: Iterable[int] | None = None) -> slice:
        """Shifts every array with a dimension by so many elements, and returns the room that this makes.

        A negative amount drops the first elements. Nothing wraps around. An array of up to 16 MiB whose
        chunks the amount doesn't fit, such as a coordinate, is rewritten; a larger one is an error. `edges`
        are those of the new chunks on a rectilinear axis.
        """
        listed = None if edges is None else lengths(edges, "edges")
        return slice(*self._writable().roll(dimension, by, group, listed))

    def __repr__(self) -> str:
        branch = "" if self.branch is None else f" on {self.branch!r}"
        state = "read-only" if self.read_only else "changed" if self.has_uncommitted_changes else "unchanged"
        return f"<zgrid.{type(self).__name__}{branch} at {self.snapshot_id}, {state}>"


class ForkSession(Session):
    """A session that is merged rather than committed. Each pickled copy is a fork of its own."""

    def __init__(self, repository: "Repository", state: _native.Session | bytes) -> None:
        super().__init__(repository, state)
        self._read_only = False
        self._first_sent: bytes | None = None

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[object, ...], dict[str, object]]:
        parcel = self._parcel()
        self._first_sent = self._first_sent or parcel
        return type(self), (self.repository, parcel), {"_name": self._name}

    def _was_only_sent(self) -> bool:
        return not self._is_copy and self._first_sent is not None and self._first_sent == self._parcel()
