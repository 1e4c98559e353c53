"""zarr-python's own suites for stores, and what they don't cover."""

import asyncio
import os
import socket

import hypothesis.strategies
import numpy as np
import pytest
import zarr
import zgrid
from hypothesis.stateful import run_state_machine_as_test
from zarr.core.buffer import cpu
from zarr.testing.stateful import ZarrHierarchyStateMachine, ZarrStoreStateMachine
from zarr.testing.store import StoreTests


class TestSessionStore(StoreTests[zgrid.SessionStore, cpu.Buffer]):
    store_cls = zgrid.SessionStore
    buffer_cls = cpu.Buffer

    async def set(self, store, key, value):
        store.session._inner.store().put(key, memoryview(value.to_bytes()), True)

    async def get(self, store, key):
        return self.buffer_cls.from_bytes(store.session._inner.store().get(key, None, None))

    @pytest.fixture
    def store_kwargs(self, session):
        return {"session": session}

    def test_store_repr(self, store):
        assert repr(store) == f"<zgrid.SessionStore {store}>"

    def test_store_supports_writes(self, store):
        assert store.supports_writes

    def test_store_supports_listing(self, store):
        assert store.supports_listing


class Hierarchy(ZarrHierarchyStateMachine):
    """zarr-python's machine, with commits, and with one rule that must differ."""

    @hypothesis.stateful.precondition(lambda self: self.all_arrays)
    @hypothesis.stateful.rule(data=hypothesis.strategies.data())
    def resize_array(self, data):
        """After a shrink and a grow the model, a plain store, shows old values where a session shows fill."""
        before = {path: zarr.open_array(self.model, path=path)[...] for path in self.all_arrays}
        super().resize_array(data)
        for path, old in before.items():
            array = zarr.open_array(self.store, path=path)
            if array.shape == old.shape:
                continue
            expected = np.full(array.shape, array.fill_value, old.dtype)
            kept = tuple(slice(min(pair)) for pair in zip(old.shape, array.shape, strict=True))
            expected[kept] = old[kept]
            np.testing.assert_equal(array[...], expected)
            if any(new > length for length, new in zip(old.shape, array.shape, strict=True)):
                self._sync(self.model.delete_dir(f"{path}/c"))
                for key in self._sync_iter(self.store.list_prefix(f"{path}/")):
                    self._sync(self.model.set(key, self._sync(self.store.get(key, cpu.buffer_prototype))))

    @hypothesis.stateful.rule()
    def commit(self):
        self.store.session.commit("Step", allow_empty=True)


@pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")
@pytest.mark.parametrize("machine", [ZarrStoreStateMachine, Hierarchy])
def test_state_machines(machine):
    def make():
        return machine(zgrid.Repository.create(zgrid.in_memory_storage()).writable_session().store)

    settings = hypothesis.settings(
        max_examples=int(os.environ.get("ZGRID_TEST_CASES", 12)),
        stateful_step_count=25,
        deadline=None,
        derandomize=True,
        database=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    run_state_machine_as_test(make, settings=settings)


def test_a_read_only_session_has_no_writable_store(session):
    zarr.create_array(session.store, name="a", data=np.arange(4))
    session.commit("Add a")
    store = session.repository.readonly_session("main").store
    assert store.read_only
    with pytest.raises(ValueError, match="read-only"):
        zarr.open_array(store, path="a", mode="r")[0] = 1
    with pytest.raises(zgrid.ReadOnlyError, match="writable_session"):
        store.with_read_only(False)


async def test_a_stalled_server_does_not_block_the_event_loop(repo):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        stalled = zgrid.Repository(zgrid.Storage(url, {"retries": 0}))
        store = zgrid.Session(stalled, repo.readonly_session()._parcel()).store
        reading = asyncio.ensure_future(store.exists("zarr.json"))
        # The loop accepts the request's connection, which it could not while the request held it.
        connection, _ = await asyncio.get_running_loop().sock_accept(server)
        assert await asyncio.get_running_loop().sock_recv(connection, 1)
        assert not reading.done()
        connection.close()
    with pytest.raises(zgrid.StorageError, match=url):
        await reading
