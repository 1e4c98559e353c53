"""From anything that says where a node is, to a store and a path that can be pickled."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self, runtime_checkable

import zarr
from zarr.abc.store import Store
from zarr.storage import LocalStore, StorePath

from zgrid import _native
from zgrid._arguments import expect
from zgrid._foreign import Foreign, is_icechunk
from zgrid._icechunk import Icechunk
from zgrid._repository import Repository
from zgrid._session import Session
from zgrid._storage import Enclosing, InMemory, Storage, StorageOptions
from zgrid._store import SessionStore
from zgrid.errors import InvalidError


@runtime_checkable
class Placed(Protocol):
    """zgrid's own arrays."""

    _place: "Place"


type Location = (
    str | os.PathLike[str] | Storage | Repository | Session | Store | zarr.Array[Any] | zarr.Group | Placed
)


@dataclass(frozen=True)
class Place:
    """A path in a plain storage or in a session. There need not be a node there."""

    home: Storage | Session
    path: str = ""
    read_only: bool = False
    #: Whether the session was opened for this place, so that nobody else would commit it.
    owns_session: bool = field(default=False, kw_only=True)

    @property
    def session(self) -> Session | None:
        return self.home if isinstance(self.home, Session) else None

    @property
    def storage(self) -> Storage:
        return self.home.repository.storage if isinstance(self.home, Session) else self.home

    def below(self, path: str) -> Self:
        expect(path, "the path of a node", str, "text such as 'group/array'")
        return replace(self, path=f"{self.path}/{path.strip('/')}".strip("/"))

    def allowing(self, prefixes: tuple[str, ...]) -> Self:
        """The same place, where Icechunk's virtual chunks are followed under these paths or URLs."""
        if isinstance(self.home, Icechunk) and prefixes:
            return replace(self, home=self.home.allowing(prefixes))
        return self

    def as_kind(self, to: str | None) -> Self:
        """The same target, or with `to="icechunk"` a new Icechunk repository there, unless it is in one."""
        if to not in (None, "icechunk"):
            raise InvalidError(f"`to` is 'icechunk' or None, not {to!r}")
        if to is None or isinstance(self.home, Icechunk):
            return self
        if type(self.home) is not Storage:
            raise InvalidError("to='icechunk' needs a path or a URL outside zgrid's repositories")
        return replace(self, home=Icechunk(self.home._location, self.home._options, None, "create"))

    def native(self) -> _native.Place:
        if isinstance(self.home, Session):
            return _native.Place.in_session(self.home._inner, self.path)
        return _native.Place.in_store(self.home._store, self.path)

    def as_target(self) -> AbstractContextManager[None]:
        """The context in which a job writes here."""
        return self.home.as_target(self.path) if isinstance(self.home, Foreign) else nullcontext()

    def __str__(self) -> str:
        return self.storage._store.describe(self.path)


def find(
    location: Location,
    options: StorageOptions | None = None,
    ref: str | None = None,
    *,
    to_commit: bool = False,
) -> Place:
    """With `to_commit`, a place in a repository gets a writable session, which the caller must commit."""
    match location:
        case str() | os.PathLike():
            return find(Storage(location, options), ref=ref, to_commit=to_commit)
        case InMemory() if Repository.exists(location):
            return find(Repository(location), ref=ref, to_commit=to_commit)
        case Repository():
            opener = location.writable_session if to_commit else location.readonly_session
            return Place(opener("main" if ref is None else ref), owns_session=True)
        case Storage() if not isinstance(location, InMemory | Foreign):
            found = _native.Place.find(location._location, location._options, ref, to_commit)
            if icechunk := _native.Icechunk.of(found):
                return Place(Icechunk.found(location, icechunk, ref, to_commit), found.path())
            if (session := found.session()) is None:
                return Place(location)
            storage = Enclosing(location._location, location._options)
            storage._store = session.repository().store()
            return Place(
                Session(Repository(storage, session.repository()), session), found.path(), owns_session=True
            )
        case _ if ref is not None:
            raise InvalidError(f"ref={ref!r} needs a repository, or a path or a URL in one; leave it out")
        case Storage() | Session():
            return Place(location)
        case SessionStore():
            return Place(location.session, read_only=location.read_only and not location.session.read_only)
        case LocalStore():
            return replace(find(location.root, to_commit=to_commit), read_only=location.read_only)
        case zarr.Array() | zarr.Group():
            return find(location.store_path, to_commit=to_commit)  # type: ignore[arg-type]
        case StorePath():
            return find(location.store, to_commit=to_commit).below(location.path)
        case Placed():
            return location._place
        case Store():
            return Place(Foreign(location), read_only=location.read_only)
    if is_icechunk(location, "Session"):
        return find(location.store)
    if is_icechunk(location, "Repository"):
        raise TypeError("give a session of an Icechunk repository, such as repo.readonly_session('main')")
    kind = f"{type(location).__module__}.{type(location).__qualname__}".removeprefix("builtins.")
    raise TypeError(f"a location is a path, a URL, a Zarr store, a session or a stored array, not {kind}")
