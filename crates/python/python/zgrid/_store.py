"""A session as a zarr-python store."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, Self

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype

from zgrid import _native
from zgrid.errors import NotFoundError, ReadOnlyError

if TYPE_CHECKING:
    from zgrid._session import Session


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Threads don't survive a fork, so each process has its own. asyncio's are too few to wait on a cloud."""
    return ThreadPoolExecutor(64, thread_name_prefix="zgrid")


def _bounds(request: ByteRequest | None) -> tuple[int | None, int | None]:
    match request:
        case None:
            return None, None
        case RangeByteRequest():
            return request.start, request.end
        case OffsetByteRequest():
            return request.offset, None
        case SuffixByteRequest():
            return None, request.suffix
    raise TypeError(f"Unexpected byte_range, got {request}")


class SessionStore(Store):
    """What `session.store` gives. Every call runs in a thread without the GIL, never on the event loop."""

    supports_writes = True
    supports_deletes = True
    supports_listing = True
    # A summary would go stale at the first move, and a session lists its nodes from memory anyway.
    supports_consolidated_metadata = False

    session: "Session"
    """The session that it reads and writes."""

    def __init__(self, session: "Session", *, read_only: bool = False) -> None:
        super().__init__(read_only=read_only or session.read_only)
        self.session = session

    def with_read_only(self, read_only: bool = False) -> Self:
        """Another store on the same session."""
        if not read_only:
            self.session._writable()
        return type(self)(self.session, read_only=read_only)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SessionStore) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[str, bool]:
        return self.session._name, self.read_only

    def __repr__(self) -> str:
        return f"<zgrid.SessionStore {self}{', read-only' if self.read_only else ''}>"

    def __str__(self) -> str:
        return self.session.repository.storage._store.describe("")

    async def _read[T](self, call: Callable[[_native.Store], T]) -> T:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(_pool(os.getpid()), lambda: call(self.session._inner.store()))

    async def _write(self, call: Callable[[_native.Store], None]) -> None:
        if self.read_only:
            raise ReadOnlyError("store was opened in read-only mode and does not support writing")
        loop = asyncio.get_running_loop()
        await loop.run_in_executor(_pool(os.getpid()), lambda: call(self.session._writable().store()))

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        bounds = _bounds(byte_range)
        value = await self._read(lambda store: store.get(key, *bounds))
        return None if value is None else prototype.buffer.from_bytes(value)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return await asyncio.gather(*(self.get(key, prototype, request) for key, request in key_ranges))

    async def exists(self, key: str) -> bool:
        return await self._read(lambda store: store.size(key)) is not None

    async def getsize(self, key: str) -> int:
        size = await self._read(lambda store: store.size(key))
        if size is None:
            raise NotFoundError(f"{self} has no key {key!r}")
        return size

    async def getsize_prefix(self, prefix: str) -> int:
        return await self._read(lambda store: store.size_below(prefix.strip("/")))

    async def is_empty(self, prefix: str) -> bool:
        return await self._read(lambda store: store.is_empty(prefix.strip("/")))

    async def set(self, key: str, value: Buffer) -> None:
        await self._write(lambda store: store.put(key, _memory(value), True))

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        await self._write(lambda store: store.put(key, _memory(value), False))

    async def delete(self, key: str) -> None:
        await self._write(lambda store: store.delete(key))

    async def delete_dir(self, prefix: str) -> None:
        await self._write(lambda store: store.delete_prefix(prefix.strip("/")))

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for key in await self._read(lambda store: store.keys(prefix.strip("/"))):
            yield key

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        objects, folders = await self._read(lambda store: store.list_dir(prefix.strip("/")))
        for name in sorted({*objects, *folders}):
            yield name

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")


def _memory(value: Buffer) -> memoryview:
    return value.as_numpy_array().ravel().view("B").data
