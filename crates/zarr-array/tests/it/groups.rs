//! Opening, walking, deleting and consolidating.

use std::sync::{Arc, Barrier};

use zarr_array::documents::JOB_RECORD;
use zarr_array::meta::json::json;
use zarr_array::store::{
    ByteRange, LocalStore, MemoryStore, ObjectInfo, Profile, PutMode, Store, StoreError, StoreErrorKind,
    StoreExt, StoreResult,
};
use zarr_array::{Array, Error, Group, GroupMetadata, Node, NodeMetadata, Result, ZarrFormat};
use zgrid_testkit::FaultyStore;

use crate::support::*;

/// As a web server is.
#[derive(Debug)]
struct Unlistable(Arc<dyn Store>);

impl Store for Unlistable {
    fn describe(&self, key: &str) -> String {
        self.0.describe(key)
    }

    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        self.0.read(key, range, out)
    }
}

fn unlistable(group: &Group, path: &str) -> Group {
    Group::open(Arc::new(Unlistable(group.store().clone())), path).unwrap()
}

fn dataset(store: Arc<dyn Store>, format: ZarrFormat) -> Group {
    let root =
        Node::create(store, "", GroupMetadata::new(format).into(), false).unwrap().into_group().unwrap();
    for path in ["temp", "sea/ice", "sea/deep/salt", "sea-level"] {
        count_up(&root.create_array(path, ints([2]).chunks([1])).unwrap());
    }
    root
}

fn paths(nodes: Result<Vec<(String, Node)>>) -> Vec<String> {
    nodes.unwrap().into_iter().map(|(path, _)| path).collect()
}

fn described(group: &Group) -> Vec<(String, NodeMetadata)> {
    let plain = |node: Node| match node.metadata() {
        NodeMetadata::Group(group) => group.clone().into_format(group.format()).into(),
        array => array,
    };
    group.descendants().unwrap().into_iter().map(|(path, node)| (path, plain(node))).collect()
}

const ALL: [&str; 6] = ["sea", "sea/deep", "sea/deep/salt", "sea/ice", "sea-level", "temp"];

#[test]
fn a_walk_gives_each_group_before_its_members_and_passes_over_other_files() {
    for format in [ZarrFormat::V2, ZarrFormat::V3] {
        let root = dataset(memory(), format);
        put(root.store(), "notes/todo.txt", "");
        assert_eq!(paths(root.descendants()), ALL);
        assert_eq!(paths(root.group("sea").unwrap().members()), ["deep", "ice"]);
        let (_, salt) = root.descendants().unwrap().remove(2);
        assert_eq!(salt.into_array().unwrap().read::<i32>(..).unwrap(), [1, 2]);
    }
}

#[test]
fn members_of_a_remote_group_are_opened_together() {
    let store = FaultyStore::in_memory();
    let mut profile = Profile::default();
    profile.requests = 8;
    let root = dataset(store.set_profile(profile).shared(), ZarrFormat::V3);
    let together = Barrier::new(3);
    store.before_each(move |call| _ = call.key.ends_with("zarr.json").then(|| together.wait()));
    assert_eq!(paths(root.members()), ["sea", "sea-level", "temp"]);
}

#[test]
fn a_wrong_path_gets_a_hint() {
    let folder = tempfile::tempdir().unwrap();
    let at = |path: &str| -> Arc<dyn Store> { Arc::new(LocalStore::new(folder.path().join(path))) };
    let root = dataset(at("sst.zarr"), ZarrFormat::V3);
    fails_with(root.array("tmep"), r#"sst.zarr/tmep: no array or group here; did you mean "temp"?"#);
    fails_with(root.array("see/ice"), r#"did you mean "sea/ice"?"#);
    fails_with(root.array("unlike"), "check the path");
    fails_with(Array::open(at("sst.zarr/Temp"), ""), r#"did you mean "temp"?"#);
    fails_with(Node::open(at(""), ""), r#"try "sst.zarr" inside it"#);
    fails_with(root.array("temp/c"), "it holds no zarr.json");
    fails_with(root.array("sea"), r#"a group, not an array; name an array in it, such as "deep", "ice""#);
    fails_with(root.group("temp"), "an array, not a group");
}

#[test]
fn an_unfinished_job_says_how_to_go_on_and_does_not_close_its_group() {
    let root = dataset(memory(), ZarrFormat::V3);
    put(root.store(), &format!("new/{JOB_RECORD}"), "{}");
    fails_with(root.node("new"), "--resume");
    fails_with(root.node("new/temp"), "new: an unfinished rechunk job");
    fails_with(root.create_group("new"), "--resume");
    assert_eq!(paths(root.descendants()), ALL);
    assert!(matches!(root.walk().unwrap()[0], (_, Err(Error::Unfinished { .. }))));
}

#[test]
fn a_broken_member_is_named_and_an_unknown_codec_fails_only_a_read() {
    let root = dataset(memory(), ZarrFormat::V3);
    let mut temp = document(root.store(), "temp/zarr.json");
    temp["codecs"].as_array_mut().unwrap().push(json!({"name": "unheard-of"}));
    put(root.store(), "temp/zarr.json", temp.to_string());
    assert_eq!(paths(root.descendants()), ALL);
    fails_with(root.array("temp").unwrap().read::<i32>(..), "unheard-of");

    put(root.store(), "sea/ice/zarr.json", "{");
    fails_with(root.descendants(), "sea/ice/zarr.json: not valid");
    let readable = root.walk().unwrap().into_iter().filter(|(_, node)| node.is_ok());
    assert_eq!(readable.count(), ALL.len() - 1);
    root.delete("sea/ice").unwrap();
}

#[test]
fn only_a_node_below_the_group_can_be_deleted() {
    let root = dataset(memory(), ZarrFormat::V3);
    put(root.store(), "notes/todo.txt", "");
    fails_with(root.delete("notes"), "no array or group");
    fails_with(root.delete("/"), "names no member");
    fails_with(root.group("sea").unwrap().delete("../temp"), "holds `..`");
    root.delete("sea").unwrap();
    assert_eq!(paths(root.descendants()), ["sea-level", "temp"]);
    assert_eq!(root.store().keys("sea").unwrap(), [""; 0]);
}

#[test]
fn a_hierarchy_past_the_depth_limit_is_refused() {
    let root = Group::create(memory(), "").unwrap();
    let group = object(root.store(), "zarr.json");
    (1..=64).for_each(|depth| put(root.store(), &format!("{}zarr.json", "g/".repeat(depth)), &group));
    assert_eq!(root.descendants().unwrap().len(), 64);
    fails_with(root.create_group(&"g/".repeat(65)), "more than 64 groups deep");
    put(root.store(), &format!("{}zarr.json", "g/".repeat(65)), &group);
    fails_with(root.descendants(), "more than 64 groups deep");
}

#[test]
fn a_store_that_cannot_list_is_walked_by_its_summary() {
    for format in [ZarrFormat::V2, ZarrFormat::V3] {
        let root = dataset(memory(), format);
        fails_with(unlistable(&root, "").members(), "consolidate");
        root.consolidate().unwrap();
        assert_eq!(paths(unlistable(&root, "").descendants()), ALL);
        assert_eq!(paths(unlistable(&root, "sea").members()), ["deep", "ice"]);
    }
}

#[test]
fn a_summary_cannot_lead_out_of_its_group() {
    let root = dataset(memory(), ZarrFormat::V3);
    for path in ["../temp", "/temp", "a//b"] {
        let mut sea = document(root.store(), "sea/zarr.json");
        sea["consolidated_metadata"] = json!({"metadata": {path: document(root.store(), "temp/zarr.json")}});
        put(root.store(), "sea/zarr.json", sea.to_string());
        fails_with(unlistable(&root, "sea").descendants(), "leads outside the group");
    }
}

#[test]
fn every_change_reaches_every_summary_above_it() {
    for format in [ZarrFormat::V2, ZarrFormat::V3] {
        let folder = tempfile::tempdir().unwrap();
        let root = dataset(Arc::new(LocalStore::new(folder.path())), format);
        let (stale, sea) = (Group::open(root.store().clone(), "").unwrap(), root.group("sea").unwrap());
        sea.consolidate().unwrap();
        root.consolidate().unwrap();
        let by_its_own_folder = Arc::new(LocalStore::new(folder.path().join("sea/deep/salt")));
        let below = |path: &str| Arc::new(LocalStore::new(folder.path().join(path)));
        let changes: [&dyn Fn() -> Result<()>; 10] = [
            &|| ints([1]).create(below("sea/daily/mean/salt"), "").map(drop),
            &|| ints([1]).create(below("sea/monthly"), "mean/salt").map(drop),
            &|| root.array("sea/ice")?.resize([5]),
            &|| root.array("temp")?.append(0, &[3]).map(drop),
            &|| Array::open(by_its_own_folder.clone(), "")?.resize([1]),
            &|| sea.set_attribute("wet", true),
            &|| stale.set_attribute("title", "Seas"),
            &|| sea.create_array("new/er", ints([1])).map(drop),
            &|| sea.create_array("new", ints([1]).overwrite(true)).map(drop),
            &|| root.delete("sea/deep"),
        ];
        for (nth, change) in changes.into_iter().enumerate() {
            change().unwrap();
            assert_eq!(described(&unlistable(&root, "")), described(&root), "{format:?}, change {nth}");
            assert_eq!(described(&unlistable(&root, "sea")), described(&sea), "{format:?}, change {nth}");
        }
        for path in ["daily/mean/salt", "monthly/mean/salt"] {
            assert!(sea.descendants().unwrap().iter().any(|(found, _)| found == path), "{format:?}: {path}");
            assert_eq!(sea.array(path).unwrap().metadata().format(), format);
        }
        if format == ZarrFormat::V2 {
            assert_eq!(document(root.store(), ".zmetadata")["metadata"][".zattrs"], json!({"title": "Seas"}));
        }
    }
}

/// The folder of one member, whose group is reached through another store.
#[derive(Debug)]
struct Member(MemoryStore, Arc<dyn Store>);

impl Store for Member {
    fn describe(&self, key: &str) -> String {
        self.0.describe(key)
    }

    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        self.0.read(key, range, out)
    }

    fn put(&self, key: &str, bytes: &[u8], mode: PutMode) -> StoreResult<()> {
        self.0.put(key, bytes, mode)
    }

    fn delete(&self, key: &str) -> StoreResult<()> {
        self.0.delete(key)
    }

    fn is_writable(&self) -> bool {
        true
    }

    fn parent(&self) -> Option<(Arc<dyn Store>, String)> {
        Some((self.1.clone(), "temp".into()))
    }
}

/// Denies every read. Like a file without permissions, it may still show that the object is there.
#[derive(Debug)]
struct Closed {
    shows: bool,
}

impl Store for Closed {
    fn describe(&self, key: &str) -> String {
        key.into()
    }

    fn read(&self, key: &str, _: ByteRange, _: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        Err(StoreError::new(StoreErrorKind::Denied, key, "access denied"))
    }

    fn stat(&self, key: &str) -> StoreResult<Option<ObjectInfo>> {
        let size = if self.shows { Some(9) } else { self.read(key, ByteRange::Suffix(1), &mut Vec::new())? };
        Ok(size.map(|size| ObjectInfo::new(size, None)))
    }
}

#[test]
fn a_resize_is_refused_unless_the_summary_follows() {
    let shrunk_under = |group: Arc<dyn Store>| {
        let own = MemoryStore::new();
        count_up(&ints([4]).chunks([1]).create(Arc::new(own.clone()), "").unwrap());
        let array = Array::open(Arc::new(Member(own, group)), "").unwrap();
        let (before, outcome) = (array.read::<i32>(..).unwrap(), array.resize([1]));
        let after = Array::open(array.store().clone(), "").unwrap().read::<i32>(..).unwrap();
        assert_eq!(after, before[..if outcome.is_ok() { 1 } else { 4 }]);
        assert_eq!(array.shape(), [after.len() as u64]);
        outcome.is_ok()
    };
    let group = || {
        let store = FaultyStore::in_memory();
        dataset(store.shared(), ZarrFormat::V3).consolidate().unwrap();
        store
    };
    assert!(shrunk_under(group().shared()));
    assert!(!shrunk_under(group().fail_when(|call| !call.op.is_write()).shared()));
    assert!(!shrunk_under(group().fail_when(|call| call.op.is_write()).shared()));
    let damaged = group();
    damaged.put("zarr.json", b"{", PutMode::Replace).unwrap();
    assert!(!shrunk_under(damaged.shared()));
    assert!(!shrunk_under(Arc::new(Closed { shows: true })));
    assert!(shrunk_under(Arc::new(Closed { shows: false })));
}
