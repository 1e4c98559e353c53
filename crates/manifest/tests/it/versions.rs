//! The ways to name a snapshot.

use std::collections::HashSet;

use zarr_manifest::{CommitOptions, Repository, SnapshotId};

use crate::{assert_says, main_of, repo};

fn commit(repo: &Repository) -> SnapshotId {
    main_of(repo).commit(CommitOptions::new("empty").allow_empty(true)).unwrap()
}

#[test]
fn a_tilde_goes_back_unless_a_ref_has_that_name() {
    let repo = repo();
    let ids = [commit(&repo), commit(&repo), commit(&repo)];
    let by_id = format!("{}~1", ids[1]);
    for (name, nth) in
        [("main~0", 2), ("main~", 1), ("main~1", 1), ("main~2", 0), ("main~1~", 0), (&by_id, 0)]
    {
        assert_eq!(repo.resolve(name).unwrap(), ids[nth], "{name}");
    }
    assert_eq!(repo.readonly_session("main~1").unwrap().branch(), None);
    assert_says(repo.resolve("main~4"), "has 3 earlier snapshots");
    assert_says(repo.resolve("main~99999999999999999999999"), "has 3 earlier snapshots");
    assert_says(repo.resolve("mian~1"), "did you mean \"main\"");
    assert_says(repo.resolve("main~-1"), "there is no branch, tag or snapshot");
    assert_says(repo.writable_session("main~1"), "there is no branch");

    repo.create_tag("main~2", ids[2]).unwrap();
    assert_eq!((repo.resolve("main~2").unwrap(), repo.resolve("main~2~1").unwrap()), (ids[2], ids[1]));
}

#[test]
fn a_prefix_names_the_one_snapshot_that_starts_with_it() {
    let repo = repo();
    let (first, second) = (commit(&repo), commit(&repo));
    let prefix = &second.to_string()[..10];
    assert_eq!(repo.resolve(prefix.to_uppercase()).unwrap(), second);
    assert_eq!(repo.resolve(format!("{prefix}~1")).unwrap(), first);
    assert_says(repo.resolve(&prefix[..3]), "there is no branch, tag or snapshot");
    repo.create_tag(prefix, first).unwrap();
    assert_eq!(repo.resolve(prefix).unwrap(), first);

    // Two of about 300 ids share their first four digits.
    let mut seen = HashSet::new();
    let shared = loop {
        let start = commit(&repo).to_string()[..4].to_owned();
        if !seen.insert(start.clone()) {
            break start;
        }
    };
    assert_says(repo.resolve(shared), "give more digits");
}
