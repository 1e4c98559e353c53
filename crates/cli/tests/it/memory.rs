//! Peak resident memory stays within `--max-mem` plus 32 MiB, or the job is refused.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};

use fastrand::Rng;
use grid_introspect::array::Raw;
use grid_introspect::meta::{json, text};
use grid_introspect::{Array, CodecSpec, DataType, Group, store};
use zgrid_testkit::{Server, cases, s3_place, skip};

use crate::harness::Dir;

const MIB: u64 = 1 << 20;
/// What the code of an optimised build takes in memory. That of a debug build takes several times as much.
const CODE_BYTES: u64 = 12 * MIB;

/// Runs a command, and gives its `/proc/PID/status` from the moment of its exit. What `wait` reports would include this
/// process's own peak, and a sample could miss the command's. So it is traced, which stops it just before it ends.
fn status_at_exit(command: &mut Command) -> io::Result<(String, ExitStatus)> {
    let trace = |request, process: libc::pid_t, data: libc::c_int| {
        // SAFETY: none of the requests used here takes an address.
        let outcome = unsafe { libc::ptrace(request, process, 0_usize, data as usize) };
        if outcome == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
    };
    // SAFETY: the closure makes one system call, and allocates nothing.
    let mut child = unsafe { command.pre_exec(move || trace(libc::PTRACE_TRACEME, 0, 0)) }.spawn()?;
    let process = child.id() as libc::pid_t;
    loop {
        let mut stop = 0;
        // SAFETY: `stop` outlives the call.
        assert!(unsafe { libc::waitpid(process, &mut stop, 0) } == process && libc::WIFSTOPPED(stop));
        if stop >> 16 == libc::PTRACE_EVENT_EXIT {
            let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
            trace(libc::PTRACE_DETACH, process, 0)?;
            return Ok((status, child.wait()?));
        }
        trace(libc::PTRACE_SETOPTIONS, process, libc::PTRACE_O_TRACEEXIT)?;
        let signal = libc::WSTOPSIG(stop);
        trace(libc::PTRACE_CONT, process, if signal == libc::SIGTRAP { 0 } else { signal })?;
    }
}

/// Whether this system tells a command's peak. If it doesn't, the test says that it skips.
fn can_measure() -> bool {
    let found = status_at_exit(Dir::new().command().arg("--version").stdout(Stdio::null()));
    let can = found.is_ok_and(|(status, _)| status.contains("VmHWM:") && status.contains("RssFile:"));
    if !can {
        skip("this system won't trace a command, or doesn't tell its peak memory");
    }
    can
}

/// The peak in bytes, and stderr if the command failed.
fn peak_of(dir: &Dir, line: &str) -> (u64, Result<(), String>) {
    let [stdout, stderr] = ["report", "errors"].map(|name| std::fs::File::create(dir.path(name)).unwrap());
    let (status, exit) =
        status_at_exit(dir.command().args(line.split_whitespace()).stdout(stdout).stderr(stderr)).unwrap();
    let bytes = |name: &str| {
        let kib = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        kib.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
    };
    let excess = if cfg!(debug_assertions) { bytes("RssFile:").saturating_sub(CODE_BYTES) } else { 0 };
    let errors = std::fs::read_to_string(dir.path("errors")).unwrap();
    (bytes("VmHWM:") - excess, if exit.success() { Ok(()) } else { Err(errors) })
}

/// The peak in bytes of a rechunk, and its strategy or else stderr.
fn measure(dir: &Dir, line: &str) -> (u64, Result<String, String>) {
    let (peak, outcome) = peak_of(dir, line);
    let report = || json::parse(&std::fs::read(dir.path("report")).unwrap()).unwrap();
    (peak, outcome.map(|()| report()["strategy"].as_str().unwrap().to_owned()))
}

/// Runs a command that must succeed within a limit.
#[track_caller]
fn keeps_to(dir: &Dir, limit: u64, line: &str) {
    if can_measure() {
        let (peak, outcome) = peak_of(dir, &format!("{line} --max-mem {limit}"));
        assert!(outcome.is_ok() && peak <= limit + 32 * MIB, "{line}: {} MiB, {outcome:?}", peak / MIB);
    }
}

#[test]
fn the_measure_sees_what_a_job_holds() {
    if !can_measure() {
        return;
    }
    let dir = Dir::new();
    let source = Array::builder([64, 1 << 17], DataType::Float64).chunks([1, 1 << 17]).codecs([]);
    source.create(dir.store("in"), "").unwrap().fill(.., 1.5).unwrap();
    let (peak, outcome) = measure(&dir, "rechunk in out --chunks -1,-1 --json");
    assert!(outcome.is_ok() && peak > 64 * MIB, "{} MiB for a chunk of 64, {outcome:?}", peak / MIB);
}

fn chunks(rng: &mut Rng, shape: [u64; 3], fewest: u64) -> [u64; 3] {
    let pick = |rng: &mut Rng| {
        shape.map(|length| [rng.u64(1..4), rng.u64(8..70), length][rng.usize(..3)].min(length))
    };
    std::iter::repeat_with(|| pick(rng)).find(|edges| edges.iter().product::<u64>() >= fewest).unwrap()
}

#[test]
fn random_jobs_keep_to_the_limit() {
    if !can_measure() {
        return;
    }
    let (mut outcomes, mut closest, mut noise) = (BTreeMap::<_, u32>::new(), i64::MIN, vec![0; 4_000_037]);
    Rng::with_seed(0).fill(&mut noise);
    // Noise is as large in flight as it is decoded. With its high bytes cleared, scratch can pack it.
    let narrow: Vec<_> = (0..4_000_000).map(|at| if at % 8 < 5 { noise[at] } else { 0 }).collect();
    let noises = [noise.repeat(24), narrow.repeat(24)];
    let mut too_large = Vec::new();
    // Fewer jobs would not have both strategies.
    for seed in 0..cases(6).end.max(6) {
        let (dir, mut rng) = (Dir::new(), Rng::with_seed(seed));
        let bucket = (seed % 15 == 13).then(s3_place).flatten();
        let home = bucket.as_ref().map_or(dir.store("in"), |bucket| {
            let mut options: store::StoreOptions = bucket.options().into_iter().collect();
            // Hashing megabytes for a signature is slow in a debug build.
            options.set("unsigned_payload", "true");
            store::open(&format!("{}/in", bucket.location), &options).unwrap()
        });
        // Each source is far larger than the allowance, so a job that held all of it would fail.
        let (has_strings, arrays) =
            (seed % 4 == 3, if rng.u8(..3) == 0 { [2, 10, 20][rng.usize(..3)] } else { 1 });
        let (shape, fewest) =
            if has_strings { ([60 / arrays, 60, 80], 200) } else { ([160 / arrays, 250, 300], 3000) };
        let codec = [CodecSpec::zstd(1), CodecSpec::blosc("lz4", 5, "noshuffle"), CodecSpec::crc32c()]
            [rng.usize(..3)]
        .clone();
        // Maps that become time series need two passes.
        let is_turned = seed % 4 == 0;
        let from = if is_turned { [1, shape[1], shape[2]] } else { chunks(&mut rng, shape, fewest) };
        if arrays > 1 {
            Group::create(home.clone(), "").unwrap();
        }
        for nth in 0..arrays {
            let builder =
                Array::builder(shape, if has_strings { DataType::String } else { DataType::Float64 });
            let name = if arrays > 1 { format!("a{nth}") } else { String::new() };
            let source = builder.chunks(from).codecs([codec.clone()]).create(home.clone(), &name).unwrap();
            let written = match noises.get(rng.usize(..3)) {
                _ if has_strings => source.fill(.., "long ".repeat(rng.usize(20..60))),
                Some(noise) => {
                    source.write_raw(.., Raw::Packed(&noise[..8 * shape.iter().product::<u64>() as usize]))
                }
                None => source.fill(.., 1.5),
            };
            written.unwrap();
        }

        let to = if is_turned {
            [shape[0], rng.u64(4..30), rng.u64(20..70)]
        } else {
            chunks(&mut rng, shape, fewest)
        };
        let (limit, threads) = (rng.u64(8..48) * MIB, [1, 2, 8, 64][rng.usize(..4)]);
        let spec = |edges: [u64; 3]| edges.map(|edge| edge.to_string()).join(",");
        let shards = match rng.u8(..3) {
            0 => "--shards -1,-1,-1".into(),
            1 => format!("--shards {}", spec(to.map(|edge| edge * 4))),
            _ => String::new(),
        };
        let codec = ["", "--codec none", "--codec zstd:9"][rng.usize(..3)];
        let places = bucket.map_or_else(
            || {
                ["in out", "in repo/out", "repo/in out", "in out", "repo/in repo/out"][seed as usize % 5]
                    .into()
            },
            |bucket| {
                let (place, options) = (&bucket.location, bucket.arguments().join(" "));
                format!("{place}/in {place}/out {options} --storage-option=unsigned_payload=true")
            },
        );
        if places.contains("repo") {
            dir.run("repo init repo").ok();
        }
        if places.contains("repo/in") {
            dir.run("repo import in repo/in").ok();
        }
        let line = format!(
            "rechunk {places} --chunks {} {shards} {codec} --max-mem {limit} --threads {threads} --json",
            spec(to)
        );
        let (peak, outcome) = measure(&dir, &line);
        let over = (peak as i64 - limit as i64) / MIB as i64;
        let outcome = outcome.unwrap_or_else(|message| {
            assert!(message.contains("--max-mem"), "seed {seed}: {message}");
            "refused".into()
        });
        println!("seed {seed}: {over:+} MiB, {outcome}, {arrays} of {from:?}: {line}");
        too_large.extend((peak > limit + 32 * MIB).then_some(seed));
        *outcomes.entry(outcome).or_default() += 1;
        closest = closest.max(over);
    }
    println!("{outcomes:?}; the most over a limit was {closest} MiB");
    assert!(outcomes.contains_key("one-pass") && outcomes.contains_key("two-pass"));
    assert!(too_large.is_empty(), "seeds {too_large:?} passed the limit");
}

#[test]
fn threads_that_take_turns_at_an_upload_keep_no_parts() {
    let Some(bucket) = s3_place().filter(|_| can_measure()) else { return };
    let dir = Dir::new();
    let source = Array::builder([128, 1 << 17], DataType::Float64).chunks([1, 1 << 17]).codecs([]);
    source.create(dir.store("in"), "").unwrap().fill(.., 1.5).unwrap();
    let (place, options) = (&bucket.location, bucket.arguments().join(" "));
    let line = format!(
        "rechunk in {place} {options} --storage-option=unsigned_payload=true --chunks 1,32768 --shards -1,-1 \
         --max-mem 24MiB --threads 8 --json"
    );
    let (peak, outcome) = measure(&dir, &line);
    println!("{} MiB", peak / MIB);
    assert!(outcome.is_ok() && peak <= (24 + 32) * MIB, "{} MiB, {outcome:?}", peak / MIB);
}

#[test]
fn chunks_in_flight_count_in_every_command_that_reads_a_server() {
    if zgrid_testkit::skips_slow() {
        return;
    }
    let dir = Dir::new();
    let source = Array::builder([40, 1 << 18], DataType::Float64).chunks([1, 1 << 18]);
    source.codecs([CodecSpec::crc32c()]).create(dir.store("in"), "").unwrap().fill(.., 1.5).unwrap();
    let server = Server::folder(dir.path(""));
    let url = format!("{}/in", server.url());
    // The second run finds the target finished, and compares it.
    let rechunk = format!("rechunk {url} out --chunks 2,65536 --codec zstd:1 --resume");
    let others = [format!("verify {url}"), format!("verify {url} out"), format!("read {url} --format npy")];
    for line in [&rechunk, &rechunk].into_iter().chain(&others) {
        keeps_to(&dir, 24 * MIB, line);
    }
}

#[test]
fn long_strings_count_in_every_command() {
    if zgrid_testkit::skips_slow() {
        return;
    }
    let dir = Dir::new();
    let source = Array::builder([800], DataType::String).chunks([8]).codecs([CodecSpec::zstd(1)]);
    source.create(dir.store("in"), "").unwrap().fill(.., "long ".repeat(16_000)).unwrap();
    let rechunk = "rechunk in out --chunks 5 --resume";
    for line in [rechunk, rechunk, "verify in", "verify in out", "read in"] {
        keeps_to(&dir, 16 * MIB, line);
    }
}

#[test]
fn metadata_counts_and_the_limit_that_a_refusal_names_is_kept() {
    if zgrid_testkit::skips_slow() {
        return;
    }
    let dir = Dir::new();
    let label = |nth: u32| json::json!({"value": nth, "name": format!("label {nth}"), "rgba": [1, 2, 3, 4]});
    let root = Group::create(dir.store("in"), "").unwrap();
    for nth in 0..50 {
        let array = root.create_array(&format!("a{nth}"), Array::builder([4], DataType::Int32)).unwrap();
        array.set_attribute("colors", Vec::from_iter((0..200).map(label))).unwrap();
        array.fill(.., nth).unwrap();
    }
    root.consolidate().unwrap();
    let line = "rechunk in out --chunks 2 --resume";
    let refusal = dir.run(&format!("{line} --max-mem 8MiB")).stderr;
    assert!(refusal.contains("in, whose metadata takes"), "{refusal}");
    let needed = refusal.split("--max-mem to ").nth(1).and_then(|rest| rest.split(' ').next()).unwrap();
    let needed = text::parse_bytes(needed).unwrap();
    assert!(needed < 64 * MIB, "{refusal}");
    keeps_to(&dir, needed, line);
    keeps_to(&dir, needed, line);
}

#[test]
fn the_sharded_arrays_of_a_group_share_the_files_that_may_be_open() {
    let dir = Dir::new();
    let root = Group::create(dir.store("in"), "").unwrap();
    for nth in 1..=6 {
        let builder = Array::builder([130, 4], DataType::Int32).shards([1, 4]).chunks([1, 2]);
        root.create_array(&format!("a{nth}"), builder).unwrap().fill(.., nth).unwrap();
    }
    for line in ["rechunk in out --chunks 130,2 --threads 64", "verify in out"] {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", r#"ulimit -n 100 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_zgrid")]);
        let output = shell.args(line.split(' ')).current_dir(dir.path("")).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
    }
}
