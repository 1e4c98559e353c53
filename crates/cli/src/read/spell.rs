//! One element as text, or as JSON. Numbers read back as the very same value.

use std::fmt::{self, Debug, Write};

use grid_introspect::DataType;
use grid_introspect::array::f16;
use grid_introspect::dataset::format_datetime64;
use grid_introspect::meta::text;

pub(super) fn element(item: &[u8], data_type: &DataType, is_json: bool, out: &mut String) -> fmt::Result {
    let quote = if is_json { "\"" } else { "" };
    match (data_type.kind(), data_type) {
        ('b', _) => write!(out, "{}", item != [0]),
        ('u', _) => write!(out, "{}", unsigned(item)),
        ('M' | 'm', _) if signed(item) == i64::MIN => write!(out, "{quote}NaT{quote}"),
        (_, &DataType::DateTime { unit, scale }) => {
            write!(out, "{quote}{}{quote}", format_datetime64(signed(item), unit, scale))
        }
        ('i' | 'm', _) => write!(out, "{}", signed(item)),
        ('f', _) => float(item, quote, out),
        ('c', _) => {
            let (real, imaginary) = item.split_at(item.len() / 2);
            out.push_str(if is_json { "[" } else { "" });
            float(real, quote, out)?;
            let joint = out.len();
            float(imaginary, quote, out)?;
            if is_json || !out[joint..].starts_with('-') {
                out.insert_str(joint, if is_json { ", " } else { "+" });
            }
            out.write_char(if is_json { ']' } else { 'j' })
        }
        ('T', _) => quoted(String::from_utf8_lossy(item).chars(), out),
        ('U', _) => {
            let letter =
                |bytes: &[u8]| char::from_u32(unsigned(bytes) as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
            quoted(item[..unpadded(item).len().next_multiple_of(4)].chunks(4).map(letter), out)
        }
        ('S', _) => bytes(unpadded(item), is_json, out),
        (_, DataType::Struct(fields)) => {
            let mut rest = item;
            for (nth, field) in fields.iter().enumerate() {
                out.push_str(if nth == 0 { "{" } else { ", " });
                quoted(field.name.chars(), out)?;
                out.push_str(": ");
                let value = rest.split_off(..field.size()).unwrap_or_default();
                nested(value, &field.shape, &field.data_type, is_json, out)?;
            }
            out.write_char('}')
        }
        _ => bytes(item, is_json, out),
    }
}

/// A record field, which may be an array.
fn nested(value: &[u8], shape: &[u64], data_type: &DataType, is_json: bool, out: &mut String) -> fmt::Result {
    let Some((&length, inner)) = shape.split_first() else { return element(value, data_type, is_json, out) };
    out.push('[');
    for (nth, part) in value.chunks((value.len() / length.max(1) as usize).max(1)).enumerate() {
        out.push_str(if nth == 0 { "" } else { ", " });
        nested(part, inner, data_type, is_json, out)?;
    }
    out.write_char(']')
}

fn unsigned(item: &[u8]) -> u64 {
    item.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

fn signed(item: &[u8]) -> i64 {
    let unused = 64 - 8 * item.len();
    (unsigned(item) as i64) << unused >> unused
}

fn unpadded(item: &[u8]) -> &[u8] {
    &item[..item.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

fn float(item: &[u8], quote: &str, out: &mut String) -> fmt::Result {
    fn shortest(value: impl Debug + Into<f64> + Copy, quote: &str, out: &mut String) -> fmt::Result {
        match value.into() {
            f64::INFINITY => write!(out, "{quote}Infinity{quote}"),
            f64::NEG_INFINITY => write!(out, "{quote}-Infinity{quote}"),
            wide if wide.is_nan() => write!(out, "{quote}NaN{quote}"),
            _ => write!(out, "{value:?}"),
        }
    }
    match item.len() {
        2 => shortest(f16::from_bits(unsigned(item) as u16).to_f32(), quote, out),
        4 => shortest(f32::from_bits(unsigned(item) as u32), quote, out),
        _ => shortest(f64::from_bits(unsigned(item)), quote, out),
    }
}

/// In JSON each byte is the character with its number, as in Latin-1.
fn bytes(item: &[u8], is_json: bool, out: &mut String) -> fmt::Result {
    match is_json {
        true => quoted(item.iter().map(|&byte| char::from(byte)), out),
        false => write!(out, "b\"{}\"", item.escape_ascii()),
    }
}

/// A JSON string that can't steer a terminal.
fn quoted(letters: impl Iterator<Item = char>, out: &mut String) -> fmt::Result {
    out.push('"');
    for letter in letters {
        match letter {
            '"' | '\\' | '\n' | '\t' | '\r' => out.extend(letter.escape_default()),
            _ if text::escape(letter.encode_utf8(&mut [0; 4])).len() > letter.len_utf8() => {
                write!(out, "\\u{:04x}", u32::from(letter))?;
            }
            _ => out.push(letter),
        }
    }
    out.write_char('"')
}
