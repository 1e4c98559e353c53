//! Our encoder for noisy numbers, against the library's encoder and through its decoder.

use fastrand::Rng;
use zarr_codecs::Context;
use zarr_meta::json::json;

use crate::support::{chain, decode_in, encode, random};

/// `count` values of a smooth field with noise of about `noise`.
fn field(count: usize, noise: f32, rng: &mut Rng) -> impl Iterator<Item = f32> {
    (0..count).map(move |at| {
        let smooth = ((at % 200) as f32 / 45.0).sin() + ((at / 200) as f32 / 54.0).sin();
        2000.0 + 300.0 * smooth + noise * 2.0 * (rng.f32() + rng.f32() + rng.f32() - 1.5)
    })
}

/// Showers of a few random values, between up to `gap` values of `dry`.
fn rain(count: usize, dry: f32, gap: usize, rng: &mut Rng) -> impl Iterator<Item = f32> {
    let mut values = Vec::new();
    while values.len() < count {
        values.extend(std::iter::repeat_n(dry, rng.usize(..gap)));
        values.extend((0..rng.usize(..9)).map(|_| 100.0 * rng.f32()));
    }
    values.into_iter().take(count)
}

fn numbers(data_type: &str, kind: usize, values: impl Iterator<Item = f32>) -> Vec<u8> {
    let to_float = |x: f32| [x.round() / 64.0, x.round() / 100.0, (x - 2000.0).round() / 100.0, x][kind % 4];
    match data_type {
        "uint16" => values.flat_map(|x| (x as u16).to_le_bytes()).collect(),
        "int32" => values.flat_map(|x| (x as i32 - 1900).to_le_bytes()).collect(),
        _ => values.flat_map(|x| to_float(x).to_le_bytes()).collect(),
    }
}

/// Checks the round trip, and returns our length if our own encoder took the chunk.
fn own_len(data_type: &str, plain: &[u8], cx: &mut Context) -> Option<usize> {
    let (chain, mut stored) = (chain(data_type, 1, json!(["bytes", "zstd"])), Vec::new());
    let shape = [(plain.len() / chain.item_size()) as u64];
    chain.encode(plain, &[], &shape, &mut stored, cx).unwrap();
    assert!(decode_in(&chain, &stored, &shape, cx).unwrap().0 == plain, "{data_type} {shape:?}");
    assert!(stored == encode(&chain, plain, &shape), "the bytes depend on earlier chunks");
    // The library's frames of this size are a single segment.
    (stored[4] == 0x80).then_some(stored.len())
}

fn has_own_encoder() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

#[test]
fn noise_is_at_most_two_percent_larger_than_from_the_library() {
    let (mut rng, mut cx, mut taken) = (Rng::with_seed(1), Context::default(), 0);
    let library = chain("uint8", 1, json!(["bytes", "zstd"]));
    for (kind, data_type) in
        ["float32", "float32", "float32", "float32", "uint16", "int32"].into_iter().enumerate()
    {
        for (noise, count) in [(0.5, 40_000), (4.0, 140_000), (15.0, 40_000), (200.0, 70_000)] {
            let plain = numbers(data_type, kind, field(count, noise, &mut rng));
            if let Some(ours) = own_len(data_type, &plain, &mut cx) {
                let theirs = encode(&library, &plain, &[plain.len() as u64]).len();
                assert!(100 * ours <= 102 * theirs, "{ours} and {theirs}: {data_type} {kind} {noise}");
                taken += 1;
            }
        }
    }
    assert_eq!(taken >= 15, has_own_encoder(), "{taken}");
}

#[test]
fn runs_with_noise_between_are_at_most_three_percent_larger_than_from_the_library() {
    let (mut rng, mut cx) = (Rng::with_seed(6), Context::default());
    let library = chain("uint8", 1, json!(["bytes", "zstd"]));
    for dry in [0.0, f32::NAN, -9999.0] {
        for (gap, count) in [(30, 40_000), (60, 123_457), (100, 300_000)] {
            let plain = numbers("float32", 3, rain(count, dry, gap, &mut rng));
            let ours = own_len("float32", &plain, &mut cx);
            let theirs = encode(&library, &plain, &[plain.len() as u64]).len();
            assert_eq!(ours.is_some(), has_own_encoder(), "{dry} {gap}");
            assert!(100 * ours.unwrap_or(0) <= 103 * theirs, "{dry} {gap}: {ours:?} and {theirs}");
        }
    }
}

#[test]
fn runs_of_every_length_decode() {
    let (mut rng, mut cx, mut taken) = (Rng::with_seed(7), Context::default(), 0);
    for round in 0..120 {
        let (data_type, size) = [("float32", 4), ("uint16", 2)][round % 2];
        let codecs = json!(["bytes", "zstd"]);
        let (chain, mut plain, mut stored) = (chain(data_type, 1, codecs), Vec::new(), Vec::new());
        let len = (64 << 10) * rng.usize(1..6) + size * rng.choice([0, 1, 7, 8, 17, 5000]).unwrap();
        let longest_run = 4 << rng.u32(0..16);
        let longest_noise = longest_run / rng.usize(2..5);
        let value = [vec![0; size], vec![9; size], random(size, rng.u64(..))][round / 2 % 3].clone();
        while plain.len() < len {
            plain.extend(value.repeat(rng.usize(..=longest_run)));
            plain.extend((0..size * rng.usize(..=longest_noise)).map(|_| rng.u8(..)));
        }
        let shape = [(len / size) as u64];
        chain.encode(&plain[..len], &[], &shape, &mut stored, &mut cx).unwrap();
        assert!(decode_in(&chain, &stored, &shape, &mut cx).unwrap().0 == plain[..len], "{round}");
        taken += usize::from(stored[4] == 0x80);
    }
    assert_eq!(taken >= 80, has_own_encoder(), "{taken}");
}

#[test]
fn structured_data_goes_to_the_library() {
    let noise = numbers("float32", 0, field(30_000, 15.0, &mut Rng::with_seed(2)));
    let labels = (0..50_000u32).flat_map(|at| (at / 37 % 11).to_le_bytes()).collect();
    let rounded = numbers("float32", 1, rain(100_000, 0.0, 40, &mut Rng::with_seed(2)));
    let unchanging = numbers("float32", 3, rain(20_000, 0.0, 40, &mut Rng::with_seed(2))).repeat(5);
    for plain in [noise.repeat(2), labels, rounded, unchanging, vec![0; 100_000]] {
        assert_eq!(own_len("float32", &plain, &mut Context::default()), None);
    }
}

#[test]
fn blocks_of_every_kind_decode() {
    let (mut rng, mut cx, mut taken) = (Rng::with_seed(3), Context::default(), 0);
    for round in 0..60 {
        let data_type = ["float32", "uint16", "int32"][round % 3];
        let (mut plain, len) =
            (Vec::new(), (64 << 10) * rng.usize(1..4) + 4 * rng.choice([0, 1, 3, 9, 40, 5000]).unwrap());
        while plain.len() < len {
            let (most, alphabet) =
                (1 << rng.u32(2..17), rng.choice([1, 2, 15, 100, 127, 128, 200, 255]).unwrap());
            let count = 4 * rng.usize(1..most);
            match rng.u8(0..8) {
                0 => plain.extend(random(count, rng.u64(..))),
                1 => plain.extend(std::iter::repeat_n(rng.u8(..), count / 8 * 4)),
                2 => plain
                    .extend_from_within(plain.len() / 2..plain.len().min(plain.len() / 2 + count / 64 * 4)),
                // Literals of an even spread, and of one that needs its longest codes cut.
                3 => plain.extend((0..count).map(|_| rng.u8(..=alphabet.max(15)))),
                4 => plain.extend((0..count).map(|_| rng.u32(..).leading_zeros() as u8 * 7 + rng.u8(..7))),
                _ => plain.extend(numbers(data_type, round, field(count / 4, alphabet.into(), &mut rng))),
            }
        }
        taken += usize::from(own_len(data_type, &plain[..len], &mut cx).is_some());
    }
    assert_eq!(taken >= 30, has_own_encoder(), "{taken}");
}

#[test]
fn runs_that_span_blocks_decode() {
    let mut plain = numbers("float32", 0, field(90_000, 15.0, &mut Rng::with_seed(4)));
    plain[60_000..200_000].fill(7);
    assert_eq!(own_len("float32", &plain, &mut Context::default()).is_some(), has_own_encoder());
}

#[test]
fn no_match_reaches_past_the_window() {
    // Few keys are looked up in noise and runs, so some of the first are still in the table at the end.
    let (mut plain, chain) = (random(2 << 20, 1), chain("float32", 1, json!(["bytes", "zstd"])));
    plain.extend(vec![0; 900_000]);
    plain.extend_from_within(..4000);
    let stored = encode(&chain, &plain, &[plain.len() as u64 / 4]);
    // The streaming decoder keeps only the window that the frame declares.
    let (mut back, mut buffer) = (Vec::<u8>::new(), [0; 4096]);
    // SAFETY: each pointer goes with its length, and the context is freed once.
    unsafe {
        let context = zstd_sys::ZSTD_createDCtx();
        let mut input = zstd_sys::ZSTD_inBuffer { src: stored.as_ptr().cast(), size: stored.len(), pos: 0 };
        while back.len() < plain.len() {
            let mut output =
                zstd_sys::ZSTD_outBuffer { dst: buffer.as_mut_ptr().cast(), size: buffer.len(), pos: 0 };
            zstd_sys::ZSTD_decompressStream(context, &mut output, &mut input);
            assert_ne!(output.pos, 0);
            back.extend_from_slice(&buffer[..output.pos]);
        }
        zstd_sys::ZSTD_freeDCtx(context);
    }
    assert!(back == plain);
}

#[test]
fn noise_that_goes_unsearched_loses_little_where_it_changes() {
    let mut rng = Rng::with_seed(5);
    let noise = numbers("float32", 3, field(400_000, 200.0, &mut rng));
    let (mut masked, mut rounded) = (noise.clone(), noise.clone());
    (0..40).for_each(|row| masked[200_000 + 20_000 * row..][..2000].fill(0x7f));
    rounded[200_000..].copy_from_slice(&numbers("float32", 1, field(350_000, 15.0, &mut rng)));
    let library = chain("uint8", 1, json!(["bytes", "zstd"]));
    for (nth, plain) in [noise, masked, rounded].iter().enumerate() {
        let ours = own_len("float32", plain, &mut Context::default());
        let theirs = encode(&library, plain, &[plain.len() as u64]).len();
        assert_eq!(ours.is_some(), has_own_encoder(), "{nth}");
        assert!(100 * ours.unwrap_or(0) <= 103 * theirs, "{nth}: {ours:?} and {theirs}");
    }
}
