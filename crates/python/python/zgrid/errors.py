"""The exceptions. Each is a `ZgridError`, and where one fits also the built-in that callers would expect."""

from collections.abc import Iterable
from typing import NamedTuple


class ZgridError(Exception):
    """Any failure of zgrid. Its message names the place, the cause and, where there is one, the cure."""


class InvalidError(ZgridError, ValueError):
    """An argument or a stored document is malformed, or doesn't suit the array."""


class SelectionError(ZgridError, IndexError):
    """An index is malformed or out of bounds."""


class UnsupportedError(ZgridError, NotImplementedError):
    """The data or the request needs something that zgrid lacks, such as a codec."""


class NotFoundError(ZgridError, FileNotFoundError):
    """There is no such array, group, repository, branch, tag or snapshot."""


class AlreadyExistsError(ZgridError, FileExistsError):
    """The place or the name is taken."""


class UnfinishedError(ZgridError):
    """A rechunk has started there, and hasn't finished."""


class StorageError(ZgridError, OSError):
    """A disk or a server failed."""


class InDoubtError(StorageError):
    """The store failed while a branch or a tag was changing, so the change may have landed."""


class CorruptError(ZgridError):
    """Stored bytes are damaged or missing."""


class ReadOnlyError(ZgridError, ValueError):
    """The store, the session or the handle takes no writes."""


class MemoryLimitError(ZgridError, MemoryError):
    """The work doesn't fit in `max_mem`, or in the machine."""

    needed: int | None
    """The least `max_mem` that would do, if that is known."""

    def __init__(self, message: str, needed: int | None = None) -> None:
        super().__init__(message)
        self.needed = needed


class ExpiredError(ZgridError):
    """The snapshot has expired, or a garbage collection has overtaken the session."""


class NoChangesError(ZgridError):
    """There is nothing to commit."""


class ConflictError(ZgridError):
    """Another writer came first. The session keeps its changes."""


class BranchMovedError(ConflictError):
    """The branch has a newer commit than the session builds on; rebase, and commit again."""

    def __init__(self, message: str, expected_parent: str = "", actual_parent: str = "") -> None:
        super().__init__(message)
        self.expected_parent = expected_parent
        self.actual_parent = actual_parent


class Conflict(NamedTuple):
    """Something that two writers both changed."""

    path: str
    description: str


class RebaseFailedError(ConflictError):
    """A rebase or a merge met changes to the same chunks, documents or nodes."""

    def __init__(self, message: str, conflicts: Iterable[tuple[str, str]] = ()) -> None:
        super().__init__(message)
        self.conflicts = [Conflict(*conflict) for conflict in conflicts]
