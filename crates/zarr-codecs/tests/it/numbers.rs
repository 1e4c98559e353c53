//! pcodec, zfp, `scale_offset` and `cast_value`, where the reference chunks don't reach.

use zarr_codecs::{Context, Error};
use zarr_meta::json::json;

use crate::support::*;

#[test]
fn noise_survives_within_the_bound_at_any_alignment() {
    let paged = codec("numcodecs.pcodec", json!({"equal_pages_up_to": 7}));
    let reversible = codec("zfp", json!({"mode": "reversible"}));
    for serializer in [json!("numcodecs.pcodec"), paged, json!("numcodecs.zfpy"), reversible] {
        for data_type in ["int32", "float32", "int64", "float64"] {
            for shape in [&[][..], &[300], &[5, 3], &[2, 1, 5, 6]] {
                let chain = chain(data_type, shape.len(), json!([serializer]));
                let plain = random(1 + shape.iter().product::<u64>() as usize * chain.item_size(), 3);
                let stored = encode(&chain, &plain[1..], shape);
                assert!(chain.is_lossless() && stored.len() as u64 <= chain.max_encoded_len(shape).unwrap());
                let mut back = plain.iter().map(|byte| !byte).collect::<Vec<_>>();
                chain
                    .decode(&stored, shape, &mut back[1..], &mut Vec::new(), &mut Context::default())
                    .unwrap();
                assert!(back[1..] == plain[1..], "{serializer} {data_type} {shape:?}");
            }
        }
    }
}

#[test]
fn a_chunk_of_another_size_or_type_is_refused() {
    for name in ["numcodecs.pcodec", "numcodecs.zfpy"] {
        let (floats, integers) = (chain("float32", 1, json!([name])), chain("int32", 1, json!([name])));
        let stored = encode(&floats, &wandering(2048, 4, 9), &[512]);
        for (chain, len) in [(&floats, 256), (&floats, 511), (&floats, 513), (&integers, 512)] {
            assert!(matches!(decode(chain, &stored, &[len]), Err(Error::Corrupt(_))), "{name} {len}");
        }
    }
}

#[test]
fn no_flipped_bit_panics() {
    let rate = codec("zfp", json!({"mode": "fixed_rate", "rate": 7}));
    let lookback = codec("numcodecs.pcodec", json!({"delta_spec": "try_lookback"}));
    let plain: Vec<u8> = (0..40).flat_map(|at: u16| (f32::from(at * at % 31) * 0.1).to_le_bytes()).collect();
    for serializer in [json!("numcodecs.pcodec"), lookback, json!("numcodecs.zfpy"), rate] {
        let (chain, mut cx) = (chain("float32", 1, json!([serializer])), Context::default());
        let stored = encode(&chain, &plain, &[40]);
        for bit in 0..stored.len() * 8 {
            let mut stored = stored.clone();
            stored[bit / 8] ^= 1 << (bit % 8);
            let decoded = decode_in(&chain, &stored, &[40], &mut cx);
            assert!(matches!(decoded, Ok(_) | Err(Error::Corrupt(_))), "{serializer} {bit}");
        }
    }
}

#[test]
fn a_value_that_a_codec_cannot_hold_is_an_error() {
    let cast = |to: &str| json!([codec("cast_value", json!({"data_type": to})), "bytes"]);
    for (codecs, value) in [
        (json!([codec("numcodecs.zfpy", json!({"tolerance": 0.1}))]), f32::NAN),
        (cast("uint8"), f32::NAN),
        (cast("uint8"), 255.5),
        (cast("uint8"), -0.6),
        (cast("float16"), 65520.0),
    ] {
        let refused = try_encode(&chain("float32", 1, codecs.clone()), &value.to_le_bytes(), &[], &[1]);
        assert!(matches!(refused, Err(Error::Invalid(_))), "{codecs} {value}");
    }
    let tripled = chain("uint8", 1, json!([codec("scale_offset", json!({"scale": 3})), "bytes"]));
    assert_eq!(encode(&tripled, &[85], &[1]), [255]);
    assert!(matches!(try_encode(&tripled, &[86], &[], &[1]), Err(Error::Invalid(_))));
    assert!(matches!(decode(&tripled, &[7], &[1]), Err(Error::Corrupt(_))));
}

#[test]
fn lz4_may_lack_its_header() {
    let plain = wandering(1000, 4, 1);
    let stored = encode(&chain("uint8", 1, json!(["bytes", "numcodecs.lz4"])), &plain, &[1000]);
    let bare = chain("uint8", 1, json!(["bytes", codec("numcodecs.lz4", json!({"header": false}))]));
    assert_eq!(encode(&bare, &plain, &[1000]), stored[4..]);
    assert_eq!(decode(&bare, &stored[4..], &[1000]).unwrap(), plain);
    assert!(decode(&bare, &stored[4..], &[999]).is_err() && decode(&bare, &stored[4..], &[1001]).is_err());
}
