"""Any store of zarr-python's as a storage."""

import asyncio
import os
import re
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self
from weakref import WeakSet

import zarr
from zarr.abc.store import RangeByteRequest, Store
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore, MemoryStore, ObjectStore, WrapperStore, ZipStore

from zgrid import _native
from zgrid._storage import Storage
from zgrid.errors import UnsupportedError

#: Keys that are listed, and whose sizes are asked for, in one go.
PAGE = 256
#: The only keys that Icechunk holds. It fails when it is asked after another.
ICECHUNK_KEY = re.compile(r"(^|/)(zarr\.json|c(/\d+)*)$")
#: Says which snapshot of a zgrid repository an array was copied from. A copy is whole without it.
SOURCE_NOTE = "zgrid-source.json"

_ADAPTERS: "WeakSet[Adapter]" = WeakSet()


def is_icechunk(value: object, name: str) -> bool:
    """Whether a value is of this class of Icechunk's, which need not be installed."""
    return "icechunk" in sys.modules and isinstance(value, getattr(sys.modules["icechunk"], name))


def _unwrapped(store: Store) -> Any:
    while isinstance(store, WrapperStore):
        store = store._store
    return store


def _canonical(store: Any) -> str:
    """Text that is the same for two stores of one place, so that a job never overwrites its source."""
    match store:
        case LocalStore():
            return os.path.realpath(store.root)
        case FsspecStore():
            filesystem = getattr(store.fs, "sync_fs", store.fs)
            if "file" in filesystem.protocol:
                return os.path.realpath(store.path)
            return str(filesystem.unstrip_protocol(store.path.rstrip("/")))
        case ObjectStore() if type(store.store).__name__ == "LocalStore":
            return os.path.realpath(store.store.prefix or "/")
        case ZipStore() if store.path is not None:
            return f"zip://{os.path.realpath(store.path)}"
        case MemoryStore():
            return f"python://{id(store._store_dict)}"
    if is_icechunk(store, "IcechunkStore") and store.session.read_only:
        return f"icechunk://{store.session.snapshot_id}"
    for other in list(_ADAPTERS):
        if other.inner is store or other.inner == store:
            return other.canonical
    return f"python://{id(store)}"


class Adapter:
    """What the native module calls, from its own threads. Each call waits for zarr-python's event loop."""

    def __init__(self, store: Store) -> None:
        # On that loop's own thread this raises, where the engine's threads would wait for ever.
        sync(store._ensure_open())
        self._store, self.inner = store, _unwrapped(store)
        self.name = f"<{type(self.inner).__name__}>"
        self.canonical: str = _canonical(self.inner)
        self.is_writable = store.supports_writes and not store.read_only
        # It takes an array's metadata before its chunks, and nobody sees either before a commit.
        self.is_versioned = is_icechunk(self.inner, "IcechunkStore")
        self.requests = zarr.config.get("async.concurrency") or 10
        self.has_written = False
        _ADAPTERS.add(self)

    def _can_hold(self, key: str) -> bool:
        return not self.is_versioned or ICECHUNK_KEY.search(key) is not None

    def get(self, key: str, sides: tuple[int, int] | None) -> memoryview | None:
        if not self._can_hold(key):
            return None
        found = sync(self._store.get(key, default_buffer_prototype(), sides and RangeByteRequest(*sides)))
        return None if found is None else found.as_numpy_array().ravel().view("u1").data

    def size(self, key: str) -> int | None:
        return sync(self._size(key))

    async def _size(self, key: str) -> int | None:
        # Icechunk fails for an absent node, and gives 0 for an absent chunk.
        if self.is_versioned and not (self._can_hold(key) and await self._store.exists(key)):
            return None
        try:
            return await self._store.getsize(key)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def put(self, key: str, value: bytes) -> None:
        self.has_written = True
        if self._can_hold(key) or key.rpartition("/")[2] != SOURCE_NOTE:
            sync(self._store.set(key, default_buffer_prototype().buffer.from_bytes(value)))

    def delete(self, key: str) -> None:
        self.has_written = True
        if self._can_hold(key):
            sync(self._store.delete(key))

    def delete_prefix(self, prefix: str) -> None:
        self.has_written = True
        sync(self._store.delete_dir(prefix))

    def lister(self, prefix: str, sizes: bool) -> Callable[[], list[tuple[str, int]] | None]:
        """A function that gives one page of keys and sizes after another, and then `None`."""
        pages = self._pages(prefix, sizes)

        async def next_page() -> list[tuple[str, int]] | None:
            return await anext(pages, None)

        return lambda: sync(next_page())

    async def _pages(self, prefix: str, sizes: bool) -> AsyncIterator[list[tuple[str, int]]]:
        turns = asyncio.Semaphore(self.requests)

        async def size(key: str) -> int | None:
            async with turns:
                return await self._size(key)

        async def sized(keys: list[str]) -> list[tuple[str, int]]:
            found = await asyncio.gather(*map(size, keys)) if sizes else [0] * len(keys)
            # A key that is listed but has no size stays listed, so that reading it fails and gives no fill.
            return [(key, length or 0) for key, length in zip(keys, found, strict=True)]

        stem, keys = f"{prefix}/".lstrip("/"), []
        if self.is_versioned and not await self._store.exists(f"{stem}zarr.json"):
            # Icechunk lists only below a node. Whatever else has keys lies in one.
            stem = await self._node_above(prefix)
        async for key in self._store.list_prefix(stem) if stem else self._store.list():
            if key.startswith(f"{prefix}/".lstrip("/")):
                keys.append(key)
            if len(keys) == PAGE:
                yield await sized(keys)
                keys = []
        yield await sized(keys)

    async def _node_above(self, path: str) -> str:
        while path := path.rpartition("/")[0]:
            if await self._store.exists(f"{path}/zarr.json"):
                return f"{path}/"
        return ""


class Foreign(Storage):
    """A pickle holds the store, and so does whatever a pickle of that store does."""

    def __init__(self, store: Store) -> None:
        self.zarr_store = store
        self._location, self._options = "", {}

    @cached_property
    def _adapter(self) -> Adapter:
        return Adapter(self.zarr_store)

    @cached_property
    def _store(self) -> _native.Store:
        return _native.Store.adapted(self._adapter)

    @property
    def icechunk_session(self) -> Any:
        inner = _unwrapped(self.zarr_store)
        return inner.session if is_icechunk(inner, "IcechunkStore") else None

    @property
    def version(self) -> str | None:
        """What changes whenever a value does, if the store has such a thing."""
        session = self.icechunk_session
        return None if session is None or session.has_uncommitted_changes else str(session.snapshot_id)

    @property
    def shares_writes(self) -> bool:
        """Whether what a pickled copy writes can be read here."""
        return self.icechunk_session is None and not isinstance(_unwrapped(self.zarr_store), MemoryStore)

    @property
    def canonical(self) -> str:
        """Text that is the same for two stores of one place."""
        return self._adapter.canonical

    @contextmanager
    def as_target(self, path: str) -> Iterator[None]:
        """Sees that a job which fails leaves nothing that opens."""
        if not (self.zarr_store.supports_deletes and self.zarr_store.supports_listing):
            raise UnsupportedError(
                f"a {type(self.zarr_store).__name__} can't list and delete keys, as a target must; "
                "write to a folder, and copy that"
            )
        session, self._adapter.has_written = self.icechunk_session, False
        had_changes = session is not None and session.has_uncommitted_changes
        try:
            yield
        except BaseException:
            if session is not None and self._adapter.has_written:
                if had_changes:
                    self._adapter.delete_prefix(path)
                else:
                    session.discard_changes()
            raise

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[object, ...]]:
        return type(self), (self.zarr_store,)
