"""Icechunk repositories, named by a path or a URL."""

from functools import cached_property
from typing import Any, Literal, Self

from zgrid import _native
from zgrid._storage import Storage
from zgrid.errors import InvalidError, UnsupportedError

type Access = Literal["read", "write", "create"]


class Icechunk(Storage):
    """A session of the Icechunk repository that a location lies in. A pickle reads the same snapshot."""

    def __init__(
        self,
        location: str,
        options: dict[str, str],
        ref: str | None,
        access: Access = "read",
        prefixes: tuple[str, ...] = (),
    ) -> None:
        super().__init__(location, options)
        self._ref, self._access, self._prefixes = ref, access, prefixes

    @classmethod
    def found(cls, storage: Storage, session: _native.Icechunk, ref: str | None, to_commit: bool) -> Self:
        """For a session that is open already."""
        if to_commit:
            home = cls(storage._location, storage._options, ref, "write")
        else:
            home = cls(storage._location, storage._options, session.snapshot)
        home._session = session
        return home

    @cached_property
    def _session(self) -> _native.Icechunk:
        prefixes = list(self._prefixes)
        session = _native.Icechunk.open(self._location, self._options, self._ref, prefixes, self._access)
        if session is None:
            raise InvalidError("the location is no longer in an Icechunk repository")
        return session

    @cached_property
    def _store(self) -> _native.Store:
        return self._session.store()

    def allowing(self, prefixes: tuple[str, ...]) -> Self:
        """The same, but it follows virtual chunks under these URLs."""
        if self._access == "create":
            return self
        allowed = type(self)(self._location, self._options, self._ref, self._access, prefixes)
        # Now, and not on first use: a target's session must start before the source's.
        _ = allowed._session
        return allowed

    def commit(self, message: str) -> str | None:
        return self._session.commit(message)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._access != "read":
            raise UnsupportedError("only one process can write a commit to Icechunk; leave out `client`")
        return type(self), (self._location, self._options, self._ref, "read", self._prefixes)
