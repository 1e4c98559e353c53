//! A repository's records and blocks. Damage is done under the checksums, as it would otherwise stop there.
#![no_main]

use std::sync::{Arc, LazyLock};

use zarr_array::store::{MemoryStore, PutMode, Store, StoreExt};
use zarr_array::{Array, DataType};
use zarr_manifest::{GcOptions, Repository};

struct Sample {
    files: Vec<(String, Vec<u8>)>,
    /// A session with changes, as it is sent to another process.
    parcel: Vec<u8>,
    /// What the compressed blocks in the files hold.
    blocks: Vec<Vec<u8>>,
}

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let store = Arc::new(MemoryStore::new());
    let repo = Repository::create(store.clone()).unwrap();
    let session = repo.writable_session("main").unwrap();
    let array =
        Array::builder([40, 160], DataType::UInt8).chunks([1, 80]).create(session.store(), "a").unwrap();
    array.write((..3, ..), &[7u8; 480]).unwrap();
    repo.create_tag("first", session.commit("Write").unwrap()).unwrap();
    session.shift_array("a", &[-1, 0]).unwrap();
    session.commit("Shift").unwrap();
    array.write((39, ..), &[8u8; 160]).unwrap();
    let parcel = session.fork().unwrap().to_bytes().unwrap();

    let read = |key: String| (key.clone(), store.get(&key, u64::MAX).unwrap().unwrap());
    let files: Vec<_> = store.keys("").unwrap().into_iter().map(read).collect();
    let tails = files.iter().flat_map(|(_, bytes)| (0..bytes.len()).map(|at| &bytes[at..]));
    let frames = tails.filter_map(|tail| tail.get(..zstd::zstd_safe::find_frame_compressed_size(tail).ok()?));
    let blocks = frames.filter_map(|frame| zstd::bulk::decompress(frame, 1 << 20).ok()).collect();
    Sample { files, parcel, blocks }
});

/// A record ends with the CRC-32C of the rest.
fn is_record(bytes: &[u8]) -> bool {
    bytes.split_last_chunk().is_some_and(|(body, sum)| crc32c::crc32c(body) == u32::from_le_bytes(*sum))
}

fn damaged_record(record: &[u8], edits: &[u8]) -> Vec<u8> {
    let mut body = record[..record.len() - 4].to_vec();
    zgrid_fuzz::damage(&mut body, edits);
    [&body[..], &crc32c::crc32c(&body).to_le_bytes()].concat()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [mode, which, edits @ ..] = input else { return };
    let which = usize::from(*which);
    match mode % 4 {
        0 => return zarr_manifest::fuzz_parsers(edits),
        1 => {
            let mut block = SAMPLE.blocks[which % SAMPLE.blocks.len()].clone();
            zgrid_fuzz::damage(&mut block, edits);
            return zarr_manifest::fuzz_parsers(&block);
        }
        _ => {}
    }
    let store = Arc::new(MemoryStore::new());
    for (i, (key, bytes)) in SAMPLE.files.iter().enumerate() {
        let is_hit = mode % 4 == 2 && i == which % SAMPLE.files.len() && is_record(bytes);
        store
            .put(key, &if is_hit { damaged_record(bytes, edits) } else { bytes.clone() }, PutMode::Replace)
            .unwrap();
    }
    let Ok(repo) = Repository::open(store) else { return };
    let session = match mode % 4 {
        2 => repo.writable_session("main"),
        _ => repo.restore_session(&damaged_record(&SAMPLE.parcel, edits)),
    };
    if let Ok(session) = session {
        let _ = Array::open(session.store(), "a").and_then(|array| array.read::<u8>((..2, ..2)));
        let _ = (session.shift_array("a", &[1, 0]), session.commit("Again"));
    }
    let _ = repo.ancestry("main").map(Iterator::count);
    let _ = (repo.diff("first", "main"), repo.verify(), repo.garbage_collect(&GcOptions::default()));
});
