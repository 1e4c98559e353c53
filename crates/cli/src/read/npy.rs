//! NumPy's `.npy` format.

use std::io::Write;

use grid_introspect::DataType;
use grid_introspect::array::{Result, Values};
use grid_introspect::meta::Endian;

use crate::failure::{Failure, Outcome};

/// Without pickles, NumPy has only fixed widths. Elements of any length are therefore read `again`, after
/// a first pass has found the longest.
pub(super) fn write<B: Iterator<Item = Result<Values>>>(
    shape: &[u64],
    data_type: &DataType,
    blocks: impl Iterator<Item = Result<Values>>,
    again: impl FnOnce() -> Outcome<B>,
    out: &mut impl Write,
) -> Outcome {
    if data_type.size().is_some() {
        out.write_all(&header(shape, data_type))?;
        for block in blocks {
            out.write_all(block?.as_packed().unwrap_or_default())?;
        }
        return Ok(());
    }
    let is_text = *data_type == DataType::String;
    let widened = |item: &[u8]| match is_text {
        true => {
            String::from_utf8_lossy(item).chars().flat_map(|letter| u32::from(letter).to_le_bytes()).collect()
        }
        false => item.to_vec(),
    };
    let mut width = if is_text { 4 } else { 1 };
    for block in blocks {
        for item in block?.iter() {
            if item.last() == Some(&0) {
                return Err(Failure::error(
                    "a value ends in a zero byte, which npy would lose; use --format json",
                ));
            }
            width = width.max(widened(item).len());
        }
    }
    let fixed = if is_text { DataType::FixedUtf32(width) } else { DataType::NullTerminatedBytes(width) };
    out.write_all(&header(shape, &fixed))?;
    for block in again()? {
        for mut item in block?.iter().map(widened) {
            if item.len() > width {
                return Err(Failure::error("the array changed while it was being read; try again"));
            }
            item.resize(width, 0);
            out.write_all(&item)?;
        }
    }
    Ok(())
}

fn header(shape: &[u64], data_type: &DataType) -> Vec<u8> {
    let text =
        format!("{{'descr': {}, 'fortran_order': False, 'shape': {}, }}", descr(data_type), tuple(shape));
    // Version 1 gives the length in two bytes, and version 2 in four. The data starts on a multiple of 64.
    let (version, width) = if text.len() < 65_000 { (1, 2) } else { (2, 4) };
    let len = (8 + width + text.len() + 1).next_multiple_of(64) - 8 - width;
    let padding = " ".repeat(len - text.len() - 1) + "\n";
    [b"\x93NUMPY", &[version, 0][..], &len.to_le_bytes()[..width], text.as_bytes(), padding.as_bytes()]
        .concat()
}

fn descr(data_type: &DataType) -> String {
    let DataType::Struct(fields) = data_type else {
        return format!("'{}'", data_type.to_numpy(Endian::Little));
    };
    // NumPy parses the header as Python, so a name is spelled so that it can only be a string.
    let letter = |letter: char| match letter.is_ascii_alphanumeric() || letter == '_' {
        true => letter.to_string(),
        false => format!("\\U{:08x}", u32::from(letter)),
    };
    let fields = fields.iter().map(|field| {
        let shape = if field.shape.is_empty() { String::new() } else { format!(", {}", tuple(&field.shape)) };
        format!(
            "('{}', {}{shape})",
            field.name.chars().map(letter).collect::<String>(),
            descr(&field.data_type)
        )
    });
    format!("[{}]", fields.collect::<Vec<_>>().join(", "))
}

fn tuple(shape: &[u64]) -> String {
    let lengths: Vec<_> = shape.iter().map(u64::to_string).collect();
    format!("({}{})", lengths.join(", "), if shape.len() == 1 { "," } else { "" })
}
