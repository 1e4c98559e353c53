//! Every indexed array gives its hash: read whole, read in part, and after a rechunk.

use std::path::Path;
use std::sync::Arc;

use grid_introspect::rechunk::{Job, Options};
use grid_introspect::store::MemoryStore;
use grid_introspect::{Array, Node, Selection, ZarrFormat};
use zgrid_testkit::field_stores;

use crate::corpus::{Entry, Outcome, entries, hash};

/// Returns how many arrays gave their hash after `prepare`. Any other hash, or an error, fails.
fn count_matches(folder: &Path, prepare: impl Fn(&Entry, Array) -> Outcome<Array>) -> usize {
    let (mut matches, mut faults) = (0, Vec::new());
    for entry in entries(folder) {
        let found = entry.open().and_then(|array| prepare(&entry, array)).and_then(|array| {
            assert_eq!(array.shape(), entry.shape, "{}", entry.name);
            hash(&array)
        });
        match (found, &entry.hash) {
            (_, None) => {}
            (Ok(found), Some(expected)) if found == *expected => matches += 1,
            (Ok(_), _) => faults.push(format!("{}: WRONG VALUES", entry.name)),
            (Err(error), _) => faults.push(format!("{}: {error}", entry.name)),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    matches
}

/// Checks random boxes against the whole array, and hands the array back.
fn read_in_parts(entry: &Entry, array: Array) -> Outcome<Array> {
    let (whole, mut rng) = (array.read_raw(..)?, fastrand::Rng::with_seed(0));
    let Some(whole) = Some(whole.iter()).filter(|items| (1..100_000).contains(&items.len())) else {
        return Ok(array);
    };
    let whole: Vec<_> = whole.collect();
    for _ in 0..3 {
        let mut pick = |&len: &u64| {
            let start = rng.u64(..len);
            start..rng.u64(start..len) + 1
        };
        let ranges: Vec<_> = entry.shape.iter().map(&mut pick).collect();
        let offsets = ranges.iter().zip(&entry.shape).fold(vec![0], |offsets, (range, len)| {
            offsets
                .into_iter()
                .flat_map(|outer| range.clone().map(move |inner| outer * len + inner))
                .collect()
        });
        let part = array.read_raw(ranges.iter().cloned().collect::<Selection>())?;
        assert!(part.iter().eq(offsets.iter().map(|&at| whole[at as usize])), "{} {ranges:?}", entry.name);
    }
    Ok(array)
}

/// The array in chunks that cut each axis off centre, with `more` options made from those chunks.
fn rechunked(array: Array, more: fn(Options, &[u64]) -> Options) -> Outcome<Array> {
    let chunks: Vec<_> = array.shape().iter().map(|len| len * 2 / 5 + 1).collect();
    let options = more(Options::default().chunks(chunks.clone()), &chunks);
    let target = Arc::new(MemoryStore::new());
    Job::new(&Node::Array(array), target.clone(), "", options)?.run()?;
    let copy = Array::open(target, "")?;
    assert_eq!(copy.layout().chunks(), Some(chunks));
    Ok(copy)
}

const TARGETS: [fn(Options, &[u64]) -> Options; 3] = [
    |options, _| options,
    |options, chunks| options.shards(chunks.iter().map(|edge| edge * 2).collect::<Vec<_>>()),
    |options, _| options.format(ZarrFormat::V2),
];

fn fixtures() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures"))
}

#[test]
fn the_fixtures_read() {
    assert_eq!(count_matches(fixtures(), read_in_parts), entries(fixtures()).len());
}

#[test]
fn the_field_stores_read() {
    let Some(field) = field_stores() else { return };
    let matches = count_matches(field.path(), read_in_parts);
    assert!(matches >= 421, "only {matches} arrays give their hash");
}

#[test]
fn the_fixtures_rechunk() {
    for target in TARGETS {
        assert_eq!(count_matches(fixtures(), |_, array| rechunked(array, target)), entries(fixtures()).len());
    }
}

#[test]
fn the_field_stores_rechunk() {
    let Some(field) = field_stores() else { return };
    for target in TARGETS {
        let matches = count_matches(field.path(), |_, array| rechunked(array, target));
        assert!(matches >= 421, "only {matches} arrays give their hash");
    }
}
