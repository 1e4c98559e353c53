import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import zarr
import zgrid

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def values(session):
    return zarr.open_array(session.store, path="a", mode="r")[:].tolist()


@pytest.fixture
def repo(repo):
    with repo.transaction("main", message="Add a", metadata={"n": np.int64(4)}) as store:
        zarr.create_array(store, name="a", data=np.arange(4), chunks=(1,))
    return repo


@pytest.fixture
def pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as made:
        yield made


def test_opening(repo, tmp_path):
    assert zgrid.Repository.exists(tmp_path / "repo") and not zgrid.Repository.exists(tmp_path / "none")
    assert values(zgrid.Repository.open_or_create(repo.storage).readonly_session()) == [0, 1, 2, 3]
    with pytest.raises(zgrid.AlreadyExistsError):
        zgrid.Repository.create(repo.storage)
    with pytest.raises(FileNotFoundError):
        zgrid.Repository.open(tmp_path / "none")
    with pytest.raises(zgrid.NotFoundError, match="mian"):
        repo.writable_session("mian")
    with pytest.raises(zgrid.NoChangesError):
        repo.writable_session("main").commit("Nothing")


def test_history_branches_and_tags(repo):
    first = repo.lookup_branch("main")
    repo.create_tag("v1", first)
    repo.create_branch("dev", first)
    session = repo.writable_session("dev")
    session.shift_array("a", [-1])
    zgrid.open_array(session, "a")[3] = 9
    assert (session.branch, session.snapshot_id, session.has_uncommitted_changes) == ("dev", first, True)
    second = session.commit("Roll")

    new, old, root = repo.ancestry(branch="dev")
    assert (new.id, new.parent_id, new.message, old.metadata, root.parent_id) == (
        second,
        first,
        "Roll",
        {"n": 4},
        None,
    )
    assert repo.lookup_snapshot(first) == old
    assert abs(new.written_at - datetime.now(UTC)) < timedelta(hours=1)
    assert (repo.list_branches(), repo.list_tags(), repo.lookup_tag("v1")) == ({"main", "dev"}, {"v1"}, first)
    assert values(repo.readonly_session("dev")) == [1, 2, 3, 9]
    assert values(repo.readonly_session(tag="v1")) == [0, 1, 2, 3]
    assert repo.readonly_session("dev", as_of=old.written_at).snapshot_id == first
    assert repo.diff(from_tag="v1", to_branch="dev").arrays == {
        "/a": zgrid.ArrayDiff("edited", (-1,), [(slice(3, 4),)])
    }
    assert zgrid.open_array(repo, "a", ref="dev")[3] == 9

    with pytest.raises(zgrid.ConflictError):
        repo.reset_branch("main", second, from_snapshot_id=second)
    repo.reset_branch("main", second, from_snapshot_id=first)
    repo.delete_branch("dev")
    repo.delete_tag("v1")
    assert (repo.list_branches(), repo.list_tags(), repo.lookup_branch("main")) == ({"main"}, set(), second)


def test_a_path_into_a_repository_reads_a_version(repo, tmp_path):
    first = repo.lookup_branch("main")
    array = zgrid.open_array(tmp_path / "repo/a")
    with repo.transaction(message="Change a") as store:
        zarr.open_array(store, path="a")[0] = 7
    assert pickle.loads(pickle.dumps(array))[0] == 0
    assert (
        zgrid.open_array(tmp_path / "repo", "a")[0],
        zgrid.open_array(tmp_path / "repo/a", ref=first)[0],
    ) == (7, 0)
    with pytest.raises(zgrid.ReadOnlyError, match="writable_session"):
        array[0] = 1


def test_conflicts(repo):
    ours, theirs, clashing = (repo.writable_session("main") for _ in range(3))
    for session, index in [(ours, 0), (theirs, 1), (clashing, 1)]:
        zarr.open_array(session.store, path="a")[index] = 9
    head = theirs.commit("Theirs")
    with pytest.raises(zgrid.ConflictError) as moved:
        ours.commit("Ours")
    copy = pickle.loads(pickle.dumps(moved.value))
    assert (copy.expected_parent, copy.actual_parent) == (ours.snapshot_id, head)
    ours.commit("Ours", rebase_with=zgrid.ConflictDetector())
    assert values(repo.readonly_session()) == [9, 9, 2, 3]
    with pytest.raises(zgrid.RebaseFailedError) as failed:
        clashing.rebase(zgrid.ConflictDetector())
    assert [conflict.path for conflict in failed.value.conflicts] == ["/a"]
    clashing.discard_changes()
    assert values(clashing) == [0, 1, 2, 3]


def test_a_failed_transaction_commits_nothing(repo):
    with pytest.raises(KeyError), repo.transaction(message="Change a") as store:
        zarr.open_array(store, path="a")[0] = 7
        raise KeyError
    assert values(repo.readonly_session()) == [0, 1, 2, 3]


def test_expiry_and_collection(repo):
    session = repo.writable_session("main")
    noise = np.random.default_rng(0).integers(0, 256, 100_000, "u1")
    zgrid.create_array(session, "noise", data=noise)
    old = session.commit("Add noise")
    session = repo.writable_session("main")
    session.move("/a", "/b")
    del zarr.open_group(session.store)["noise"]
    session.commit("Drop noise")
    assert old in repo.expire_snapshots(datetime.now(UTC))
    assert repo.garbage_collect().bytes_deleted == 0
    assert repo.garbage_collect(datetime.now(UTC)).bytes_deleted >= noise.size
    assert (zgrid.open_array(repo, "b")[:].tolist(), repo.verify()) == ([0, 1, 2, 3], [])
    with pytest.raises(zgrid.ExpiredError):
        repo.readonly_session(snapshot_id=old)
    with pytest.raises(zgrid.InvalidError, match="time zone"):
        repo.expire_snapshots(datetime(2020, 1, 1))


def write(holder, index):
    zarr.open_array(getattr(holder, "store", holder), path="a")[index] = 9
    return holder


def test_forks_from_processes_make_one_commit(repo, pool):
    session = repo.writable_session("main")
    session.merge(*pool.map(write, [session.fork()] * 3, [0, 1, 3]))
    session.commit("From three tasks")
    assert values(repo.readonly_session()) == [9, 9, 2, 9]
    with pytest.raises(zgrid.RebaseFailedError):
        session.merge(*pool.map(write, [session.fork()] * 2, [2, 2]))


def test_a_pickled_store_reads_and_refuses_writes(repo, pool):
    session = write(repo.writable_session("main"), 0)
    assert pool.submit(values, session).result() == [9, 1, 2, 3]
    with pytest.raises(zgrid.ReadOnlyError, match=r"session\.fork\(\)"):
        pool.submit(write, session.store, 1).result()


def test_a_fork_whose_copies_stay_away_is_not_merged(repo, pool):
    session = repo.writable_session("main")
    fork = session.fork()
    pool.submit(write, fork.store, 1).result()
    with pytest.raises(zgrid.InvalidError, match="return those and merge them"):
        session.merge(fork)


def in_child(work):
    """What `work` returns or raises in a forked process that inherits everything."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def run():
        try:
            theirs.send(work())
        except Exception as error:
            theirs.send(error)

    child = context.Process(target=run)
    child.start()
    try:
        assert ours.poll(120), "the child hangs"
        return ours.recv()
    finally:
        child.kill()
        child.join()


def test_an_inherited_session_refuses_writes(repo):
    session = repo.writable_session("main")
    array = zgrid.open_array(session, "a")
    assert isinstance(in_child(lambda: write(session, 0) and None), zgrid.ReadOnlyError)
    assert isinstance(in_child(lambda: array.__setitem__(0, 9)), zgrid.ReadOnlyError)


@pytest.mark.parametrize("kind", ["folder", "session", "s3"])
def test_a_forked_child_reads(kind, repo, tmp_path, request):
    data = np.arange(200_000).reshape(20, -1)
    location = {
        "folder": lambda: tmp_path / "plain",
        "session": repo.writable_session,
        "s3": lambda: zgrid.Storage(*request.getfixturevalue("s3")),
    }[kind]()
    array = zgrid.create_array(location, "b", data=data, chunks=(1, -1))
    readers = [array, *([zarr.open_array(location.store, path="b")] if kind == "session" else [])]
    for reader in readers:
        assert reader[:].sum() == data.sum()
        assert in_child(lambda reader=reader: reader[:].sum()) == data.sum()


def test_memory_does_not_reach_other_processes(session, pool):
    with pytest.raises(zgrid.InvalidError, match="own process"):
        pool.submit(values, session).result()


def test_a_repository_on_s3(s3, pool):
    url, options = s3
    storage = zgrid.s3_storage(
        bucket="zgrid",
        prefix=url.rsplit("/", 1)[1],
        endpoint_url=options["endpoint"],
        allow_http=True,
        force_path_style=True,
        region="us-east-1",
        access_key_id=options["access_key_id"],
        secret_access_key=options["secret_access_key"],
    )
    session = zgrid.Repository.create(storage).writable_session("main")
    zarr.create_array(session.store, name="a", data=np.arange(4), chunks=(1,))
    session.merge(pool.submit(write, session.fork(), 2).result())
    session.commit("Add a")
    assert values(zgrid.Repository.open(zgrid.Storage(url, options)).readonly_session()) == [0, 1, 9, 3]
    assert "secret" not in repr((storage, session, session.store, session.repository))


def test_a_commit_is_named_by_its_distance_or_a_prefix_and_reverted():
    repo = zgrid.Repository.create(zgrid.in_memory_storage())
    session = repo.writable_session()
    array = zgrid.create_array(session, "a", data=[1, 2], chunks=1)
    first = session.commit("first")
    array[0] = 7
    mistake = session.commit("mistake")
    array[1] = 8
    session.commit("good")
    assert repo.lookup_snapshot("main~2").id == first
    undone = repo.revert(mistake[:10])
    assert list(zgrid.open_array(repo.readonly_session(), "a")[:]) == [1, 8]
    assert repo.lookup_snapshot(undone).message == 'Revert "mistake"'
    with pytest.raises(zgrid.ConflictError):
        repo.revert(first)
    repo.reset_branch("main", "main~1", from_snapshot_id=undone[:10])
    assert list(zgrid.open_array(repo.readonly_session(), "a")[:]) == [7, 8]
