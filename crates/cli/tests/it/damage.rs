//! A thousand damaged stores. On none may a command panic, abort, hang or pass 1 GiB, and no damage under a
//! checksum may go unreported.

use std::collections::BTreeMap;
use std::fs::File;
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use fastrand::Rng;
use grid_introspect::meta::IndexLocation;
use grid_introspect::store::{MemoryStore, Store, StoreExt};
use grid_introspect::{Array, ArrayBuilder, CodecSpec, DataType, ZarrFormat};

use crate::harness::{Dir, Ran};

const MIB: usize = 1 << 20;

type Files = BTreeMap<String, Vec<u8>>;

/// How much of a chunk a checksum covers.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Cover {
    Nothing,
    /// A header may change unnoticed, but not a value.
    Values,
    EveryByte,
}

struct Sample {
    codecs: &'static str,
    cover: Cover,
    files: Files,
    /// What `zgrid read` prints of the whole.
    values: Vec<u8>,
    /// One stored object that decodes to 2 GiB, where the format lets streams follow one another.
    bomb: Vec<u8>,
}

fn files_of(store: &dyn Store) -> Files {
    let read = |key: String| (key.clone(), store.get(&key, u64::MAX).unwrap().unwrap());
    store.keys("").unwrap().into_iter().map(read).collect()
}

fn written(files: &Files) -> Dir {
    let dir = Dir::new();
    files.iter().for_each(|(key, bytes)| dir.write(&format!("a/{key}"), bytes));
    dir
}

fn create(array: ArrayBuilder, codecs: &str) -> Array {
    array.codecs(CodecSpec::parse_chain(codecs).unwrap()).create(Arc::new(MemoryStore::new()), "").unwrap()
}

fn encoded(codecs: &str, bytes: &[u8]) -> Vec<u8> {
    let shape = [bytes.len() as u64];
    let array = create(Array::builder(shape, DataType::UInt8).chunks(shape).write_empty_chunks(true), codecs);
    array.write(.., bytes).unwrap();
    files_of(&**array.store()).remove("c/0").unwrap()
}

fn sample(array: ArrayBuilder, codecs: &'static str, cover: Cover) -> Sample {
    let (array, numbers) = (create(array, codecs), (1..=16 * 18).map(|n: i32| n * n % 1000 + 1));
    match array.data_type() {
        DataType::String => array.write(.., &numbers.map(|n| n.to_string()).collect::<Vec<_>>()).unwrap(),
        _ => array.write(.., &numbers.collect::<Vec<_>>()).unwrap(),
    }
    let (stream, files) = (encoded(codecs, &vec![0; MIB]), files_of(&**array.store()));
    let values = written(&files).run("read a").ok().into();
    Sample { codecs, cover, files, values, bomb: stream.repeat(if stream.len() < 2000 { 2048 } else { 1 }) }
}

fn samples() -> Vec<Sample> {
    let plain = |data_type| Array::builder([16, 18], data_type).chunks([8, 10]);
    let (numbers, text) = (|| plain(DataType::Int32), || plain(DataType::String));
    let sharded = |array: ArrayBuilder| array.chunks([4, 5]).shards([8, 10]);
    vec![
        sample(numbers(), "none", Cover::Nothing),
        sample(numbers(), "zstd", Cover::Nothing),
        sample(numbers(), "gzip", Cover::Values),
        sample(numbers(), "blosc:zstd:bitshuffle", Cover::Nothing),
        sample(numbers().chunk_edges([vec![3, 13], vec![9, 9]]), "zstd+crc32c", Cover::EveryByte),
        sample(numbers().format(ZarrFormat::V2), "blosc:lz4", Cover::Nothing),
        sample(numbers().format(ZarrFormat::V2), "zlib", Cover::Values),
        sample(numbers().format(ZarrFormat::V2), "lz4", Cover::Nothing),
        sample(sharded(numbers()), "crc32c", Cover::EveryByte),
        sample(sharded(numbers()).index_location(IndexLocation::Start), "zstd", Cover::Nothing),
        sample(text(), "none", Cover::Nothing),
        sample(text(), "zstd", Cover::Nothing),
        sample(text().format(ZarrFormat::V2), "gzip", Cover::Values),
        sample(sharded(text()), "zstd+crc32c", Cover::EveryByte),
    ]
}

/// Runs with 1 GiB of data and 10 s of processor time. The clock on the wall only catches a deadlock, so that
/// a busy machine can't fail the test.
fn run_capped(dir: &Dir, line: &str) -> Ran {
    let mut command = Command::new("/bin/sh");
    command.args([
        "-c",
        r#"ulimit -d 1048576 && ulimit -t 10 && exec "$0" "$@""#,
        env!("CARGO_BIN_EXE_zgrid"),
    ]);
    command.args(line.split(' ')).current_dir(dir.path("")).env_clear().env("TMPDIR", dir.path(""));
    command.stdout(File::create(dir.path("out")).unwrap()).stderr(File::create(dir.path("err")).unwrap());
    let (mut child, (ended, wait)) = (command.spawn().unwrap(), mpsc::channel::<()>());
    let id = child.id().to_string();
    std::thread::spawn(move || {
        if wait.recv_timeout(Duration::from_secs(240)) == Err(mpsc::RecvTimeoutError::Timeout) {
            Command::new("/bin/sh").args(["-c", "kill -9 $0", &id]).status().unwrap();
        }
    });
    let code = child.wait().unwrap().code();
    drop(ended);
    let [stdout, stderr] = ["out", "err"].map(|name| std::fs::read(dir.path(name)).unwrap());
    Ran { stdout, stderr: String::from_utf8_lossy(&stderr).into(), code }
}

fn damage_bytes(rng: &mut Rng, bytes: &mut Vec<u8>) {
    // Sizes are declared near the ends.
    let (len, near) = (bytes.len(), rng.usize(..bytes.len().min(24)));
    let at = [near, len - 1 - near, rng.usize(..len)][rng.usize(..3)];
    match rng.u8(..3) {
        0 => bytes.truncate(at),
        1 => bytes[at] ^= 1 << rng.u8(..8),
        _ => bytes[at..].iter_mut().zip([0xff, 0xff, 0xff, 0x7f]).for_each(|(byte, huge)| *byte = huge),
    }
}

/// Replaces one or two numbers of a document with huge ones.
fn inflate(rng: &mut Rng, document: &mut Vec<u8>) {
    for _ in 0..rng.u8(1..3) {
        let starts = (1..document.len())
            .filter(|&at| document[at].is_ascii_digit() && b" [".contains(&document[at - 1]));
        let start = rng.choice(starts.collect::<Vec<_>>()).unwrap();
        let len = document[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        // Multiples of 20 still hold whole inner chunks.
        let huge = [20 << rng.u32(16..32), 20 << rng.u32(32..59), i64::MAX as u128, u64::MAX.into(), 1 << 64];
        document.splice(start..start + len, huge[rng.usize(..huge.len())].to_string().bytes());
    }
}

fn try_one(sample: &Sample, seed: u64) -> Result<(), String> {
    let (rng, mut files) = (&mut Rng::with_seed(seed), sample.files.clone());
    let is_document = |key: &str| key == "zarr.json" || key == ".zarray";
    let (kind, mut must_name) = (rng.u8(..20), Vec::new());
    for (key, bytes) in &mut files {
        let is_hit = kind >= 7 && !is_document(key) && key != ".zattrs" && rng.bool();
        match kind {
            0..2 if is_document(key) => damage_bytes(rng, bytes),
            2..7 if is_document(key) => inflate(rng, bytes),
            7 if is_hit => bytes.clone_from(&sample.bomb),
            _ if is_hit => damage_bytes(rng, bytes),
            _ => {}
        }
        // An object of the wrong size shows without a checksum.
        let sound = &sample.files[key];
        let is_broken =
            is_hit && (bytes.len() != sound.len() || sample.cover == Cover::EveryByte && bytes != sound);
        must_name.extend(is_broken.then(|| key.clone()));
    }
    let (dir, has_sound_metadata) = (written(&files), kind >= 7);
    let run = |line: &str| {
        let ran = run_capped(&dir, line);
        let is_clean = ran.code == Some(0) || ran.code == Some(1) && !ran.stderr.contains("panicked");
        let shown: String = ran.to_string().chars().take(600).collect();
        let document =
            files.iter().find(|file| is_document(file.0)).map(|file| String::from_utf8_lossy(file.1));
        is_clean.then_some(ran).ok_or_else(|| format!("`{line}` gave {shown} on {}", document.unwrap()))
    };

    let verified = run("verify a")?.to_string();
    for key in files.keys().filter(|key| has_sound_metadata && !is_document(key)) {
        let is_named = verified.contains(&format!("a/{key}"));
        if must_name.contains(key) && !is_named || files[key] == sample.files[key] && is_named {
            return Err(format!("verify is wrong about {key}: {verified}"));
        }
    }
    // With a huge declared shape, all of the array is rightly a huge amount to print.
    let read = run(if has_sound_metadata { "read a" } else { "read a --select 0:9,0:9" })?;
    let must_notice = has_sound_metadata && sample.cover != Cover::Nothing;
    if read.code == Some(0) && (!must_name.is_empty() || must_notice && read.stdout != sample.values) {
        return Err("read gave wrong values".into());
    }
    if !has_sound_metadata {
        run("info a --stored")?;
        run("rechunk a b --chunks 5,7 --select 0:9,0:9 --max-mem 256MiB")?;
    } else if rng.u8(..4) == 0 {
        let copied = run("rechunk a b --chunks 5,7 --max-mem 256MiB")?;
        let opens = dir.path("b/zarr.json").exists();
        if copied.code != read.code || opens != (copied.code == Some(0)) {
            return Err(format!("read gave {:?}, but rechunk gave {copied}", read.code));
        }
    }
    Ok(())
}

#[test]
fn damaged_stores_give_errors_and_nothing_worse() {
    let samples = samples();

    let failure = |seed: u64| {
        let sample = &samples[seed as usize % samples.len()];
        try_one(sample, seed).err().map(|problem| format!("seed {seed}, {}: {problem}", sample.codecs))
    };
    let failures: Vec<_> = zgrid_testkit::cases(200).filter_map(failure).take(8).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

/// Nothing in such a chunk is wrong, so only the memory can stop it.
#[test]
fn well_formed_strings_that_pass_the_memory_give_an_error() {
    if zgrid_testkit::skips_slow() {
        return;
    }
    for (codecs, mib, line) in [
        ("zstd", 1900, "read a"),
        ("gzip", 1900, "verify a"),
        ("zstd", 1900, "rechunk a b --chunks 2 --max-mem 256MiB"),
        ("zstd", 200, "read a"),
    ] {
        let array = create(Array::builder([1], DataType::String).chunks([1]), codecs);
        let lengths = encoded(codecs, [1, (mib * MIB) as u32].map(u32::to_le_bytes).as_flattened());
        let chunk = [lengths, encoded(codecs, &vec![b'a'; MIB]).repeat(mib)].concat();
        let dir = written(&files_of(&**array.store()));
        dir.write("a/c/0", &chunk);
        let ran = run_capped(&dir, line);
        let is_clear =
            ["memory", "--max-mem", "too long"].iter().any(|words| ran.to_string().contains(words));
        assert!(ran.code == Some(1) && is_clear, "{mib} MiB in {codecs}: `{line}` gave {ran}");
    }
}

#[test]
fn damage_anywhere_in_a_repository_is_reported_or_harmless() {
    let sample = sample(Array::builder([16, 18], DataType::Int32).chunks([8, 10]), "none", Cover::Nothing);
    let dir = written(&sample.files);
    dir.run("repo import a r").ok();
    let (sound, mut rng, mut reported) = (files_of(&*dir.store("r")), Rng::with_seed(1), 0);
    for _ in 0..100 {
        let mut files = sound.clone();
        let (key, bytes) = rng.choice(files.iter_mut().collect::<Vec<_>>()).unwrap();
        damage_bytes(&mut rng, bytes);
        let (key, dir) = (key.clone(), written(&files));
        let [verified, read] = ["repo verify a", "read a"].map(|line| run_capped(&dir, line));
        assert!(
            [verified.code, read.code].iter().all(|code| matches!(code, Some(0 | 1))),
            "{verified}{read}"
        );
        let is_right =
            if read.code == Some(0) { read.stdout == sample.values } else { verified.code == Some(1) };
        assert!(is_right, "with {key} damaged: {verified}{read}");
        reported += usize::from(verified.code == Some(1));
    }
    assert!(reported > 50, "only {reported} were reported");
}
