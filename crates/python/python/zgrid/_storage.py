"""Where a repository, or a plain hierarchy, is kept."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Self
from uuid import uuid4
from weakref import WeakValueDictionary

from zgrid import _native
from zgrid.errors import InvalidError

type StorageOptions = Mapping[str, str | int | float | bool | None]
type Prefixes = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None

_IN_MEMORY: "WeakValueDictionary[tuple[int, str], Storage]" = WeakValueDictionary()


class Storage:
    """A path, a `.zip` or an `s3://`, `gs://`, `az://` or `http(s)://` URL, with the options of its store.

    Nothing is contacted until it is used. A pickle holds the options, credentials included.
    """

    def __init__(self, location: str | os.PathLike[str], options: StorageOptions | None = None) -> None:
        text = os.fspath(location)
        # A copy may be opened from another working folder.
        self._location = text if "://" in text or not text else str(Path(text).expanduser().absolute())
        self._options = {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in (options or {}).items()
            if value is not None
        }

    @cached_property
    def _store(self) -> _native.Store:
        return _native.Store.open(self._location, self._options)

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[object, ...]]:
        return type(self), (self._location, self._options)

    def __repr__(self) -> str:
        return f"<zgrid.Storage {self._store.describe('')}>"


def prefixes(allow_prefix: Prefixes) -> tuple[str, ...]:
    """Absolute, as a worker of a cluster may have another working folder."""
    given = [allow_prefix] if isinstance(allow_prefix, str | os.PathLike) else allow_prefix or ()
    return tuple(Storage(prefix)._location for prefix in given)


class Enclosing(Storage):
    """The storage of the repository that a location lies in."""

    @cached_property
    def _store(self) -> _native.Store:
        session = _native.Place.find(self._location, self._options, None, False).session()
        if session is None:
            raise InvalidError(
                f"{_native.Store.open(self._location, self._options).describe('')} is in no repository"
            )
        return session.repository().store()


class InMemory(Storage):
    """Memory of this process. A pickle is only a name, which no other process can follow."""

    def __init__(self) -> None:
        self._store = _native.Store.memory()
        self._name = (os.getpid(), uuid4().hex)
        _IN_MEMORY[self._name] = self

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[object, ...]]:
        return _find_in_memory, (self._name,)  # type: ignore[return-value]


class _Unreachable(InMemory):
    """Fails when used, since a failure while unpickling kills a pool's worker and says nothing."""

    def __init__(self, name: tuple[int, str]) -> None:
        self._name = name

    @cached_property
    def _store(self) -> _native.Store:
        raise InvalidError(
            "in_memory_storage() lasts only in its own process, and while something there refers to it; "
            "use a folder or a bucket"
        )


def _find_in_memory(name: tuple[int, str]) -> Storage:
    return (_IN_MEMORY.get(name) if name[0] == os.getpid() else None) or _Unreachable(name)


def in_memory_storage() -> Storage:
    """A new, empty storage in this process's memory."""
    return InMemory()


def local_filesystem_storage(path: str | os.PathLike[str]) -> Storage:
    """A folder. Any number of processes may commit to a repository in it at once."""
    return Storage(path)


def http_storage(base_url: str, opts: StorageOptions | None = None) -> Storage:
    """A web server's files, read only."""
    return Storage(base_url, opts)


def s3_storage(
    *,
    bucket: str,
    prefix: str | None = None,
    region: str | None = None,
    endpoint_url: str | None = None,
    allow_http: bool | None = None,
    access_key_id: str | None = None,
    secret_access_key: str | None = None,
    session_token: str | None = None,
    anonymous: bool | None = None,
    from_env: bool | None = None,
    force_path_style: bool | None = None,
    requester_pays: bool | None = None,
    config: StorageOptions | None = None,
) -> Storage:
    """A prefix in a bucket on S3, or on a server that speaks it.

    Without keys or `anonymous`, credentials come from the environment whatever `from_env` says. `config`
    takes any other storage option.
    """
    options = {
        "region": region,
        "endpoint": endpoint_url,
        "allow_http": allow_http or None,
        "access_key_id": access_key_id,
        "secret_access_key": secret_access_key,
        "session_token": session_token,
        "anon": anonymous or None,
        "virtual_hosted_style_request": False if force_path_style else None,
        "request_payer": requester_pays or None,
    }
    return _bucket("s3", bucket, prefix, options, config)


def gcs_storage(
    *,
    bucket: str,
    prefix: str | None = None,
    service_account_file: str | None = None,
    service_account_key: str | None = None,
    application_credentials: str | None = None,
    bearer_token: str | None = None,
    anonymous: bool | None = None,
    from_env: bool | None = None,
    config: StorageOptions | None = None,
) -> Storage:
    """A prefix in a bucket on Google Cloud Storage. Credentials are found as in `s3_storage`."""
    options = {
        "service_account": service_account_file,
        "service_account_key": service_account_key,
        "application_credentials": application_credentials,
        "bearer_token": bearer_token,
        "anon": anonymous or None,
    }
    return _bucket("gs", bucket, prefix, options, config)


def azure_storage(
    *,
    account: str,
    container: str,
    prefix: str | None = None,
    access_key: str | None = None,
    sas_token: str | None = None,
    bearer_token: str | None = None,
    anonymous: bool | None = None,
    from_env: bool | None = None,
    config: StorageOptions | None = None,
) -> Storage:
    """A prefix in a container on Azure Blob Storage. Credentials are found as in `s3_storage`."""
    options = {
        "account_name": account,
        "account_key": access_key,
        "sas_token": sas_token,
        "bearer_token": bearer_token,
        "anon": anonymous or None,
    }
    return _bucket("az", container, prefix, options, config)


def _bucket(
    scheme: str, bucket: str, prefix: str | None, options: StorageOptions, config: StorageOptions | None
) -> Storage:
    return Storage(f"{scheme}://{bucket}/{(prefix or '').strip('/')}", {**options, **(config or {})})
