//! The datatype message.

use hdf5_reader::io::Cursor;
use zarr_meta::limits::{MAX_ITEM_BYTES, MAX_NESTING};

use crate::element::{Class, Padding, StoredType};
use crate::fault::{Result, damaged, unsupported};

/// What `DIMENSION_LIST` is made of, among others.
pub(super) const SEQUENCES: &str = "sequences of any length";

pub(super) fn parse(bytes: &[u8]) -> Result<StoredType> {
    parse_nested(&mut Cursor::new(bytes), 0)
}

fn parse_nested(cursor: &mut Cursor<'_>, depth: usize) -> Result<StoredType> {
    if depth > MAX_NESTING {
        return Err(unsupported!("its type is nested more than {MAX_NESTING} deep"));
    }
    let (head, size) = (cursor.read_u32_le()?, cursor.read_u32_le()? as usize);
    let (class, version, flags) = (head & 15, head >> 4 & 15, head >> 8);
    if size == 0 || size > MAX_ITEM_BYTES {
        return Err(unsupported!("its elements have {size} bytes, where 1 to {MAX_ITEM_BYTES} are allowed"));
    }
    let (is_big_endian, members) = (flags & 1 != 0, flags & 0xffff);
    let class = match class {
        // An integer, or a field of bits.
        0 | 4 => {
            let (shift, precision) = (cursor.read_u16_le()?.into(), cursor.read_u16_le()?.into());
            Class::Integer { is_signed: class == 0 && flags & 8 != 0, is_big_endian, shift, precision }
        }
        1 => float(cursor, size, flags)?,
        2 => cursor.skip(2).map(|()| Class::Other("HDF5's times"))?,
        3 => Class::Text(match flags & 15 {
            0 => Padding::Terminator,
            2 => Padding::Spaces,
            _ => Padding::Zeros,
        }),
        5 => cursor.skip((flags as usize & 255).next_multiple_of(8)).map(|()| Class::Opaque)?,
        6 => {
            Class::Compound((0..members).map(|_| field(cursor, version, size, depth)).collect::<Result<_>>()?)
        }
        7 => Class::Other("references to objects"),
        8 => {
            let base = parse_nested(cursor, depth + 1)?;
            let names = (0..members).map(|_| name(cursor, version)).collect::<Result<Vec<_>>>()?;
            let is_big_endian = matches!(base.class, Class::Integer { is_big_endian: true, .. });
            let push = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
            let mut members = Vec::new();
            for name in names {
                let bytes = cursor.read_bytes(base.size)?.iter();
                members.push((name, if is_big_endian { bytes.fold(0, push) } else { bytes.rfold(0, push) }));
            }
            Class::Enum(Box::new(base), members)
        }
        9 => {
            parse_nested(cursor, depth + 1)?;
            if flags & 15 == 1 { Class::String } else { Class::Other(SEQUENCES) }
        }
        10 => {
            let rank = usize::from(cursor.read_u8()?);
            cursor.skip(if version < 3 { 3 } else { 0 })?;
            let shape = (0..rank).map(|_| Ok(cursor.read_u32_le()?.into())).collect::<Result<_>>()?;
            cursor.skip(if version < 3 { 4 * rank } else { 0 })?;
            Class::Array(Box::new(parse_nested(cursor, depth + 1)?), shape)
        }
        // A complex number, if it has two parts of one type and they are real and imaginary.
        11 if flags & 7 == 1 => {
            let part = parse_nested(cursor, depth + 1)?;
            Class::Compound(vec![("r".into(), 0, part.clone()), ("i".into(), part.size, part)])
        }
        _ => return Err(unsupported!("its type is of the unknown class {class}")),
    };
    Ok(StoredType { size, class })
}

/// Only the formats of IEEE 754 are floats here. Taken by its size alone, a bfloat16 would give wrong values.
fn float(cursor: &mut Cursor<'_>, size: usize, flags: u32) -> Result<Class> {
    let (shift, precision) = (cursor.read_u16_le()?, usize::from(cursor.read_u16_le()?));
    // Where the exponent starts and its bits, and the same of the mantissa.
    let (fields, bias) = (cursor.read_bytes(4)?, cursor.read_u32_le()?);
    let is_ieee = matches!(
        (size, fields, bias),
        (2, [10, 5, 0, 10], 15) | (4, [23, 8, 0, 23], 127) | (8, [52, 11, 0, 52], 1023)
    );
    let is_vax = flags & 0x40 != 0;
    Ok(match is_ieee && !is_vax && shift == 0 && precision == 8 * size {
        true => Class::Float { is_big_endian: flags & 1 != 0 },
        false => Class::Other("floats other than IEEE's of 16, 32 and 64 bits"),
    })
}

fn field(
    cursor: &mut Cursor<'_>,
    version: u32,
    size: usize,
    depth: usize,
) -> Result<(String, usize, StoredType)> {
    let name = name(cursor, version)?;
    let offset = cursor.read_uvar(if version < 3 { 4 } else { size.ilog2() as usize / 8 + 1 })? as usize;
    // The first version gives a field's shape here.
    let is_array = version == 1 && cursor.read_bytes(28)?[0] > 0;
    let mut stored = parse_nested(cursor, depth + 1)?;
    if is_array {
        stored.class = Class::Other("record fields that are arrays");
    }
    Ok((name, offset, stored))
}

fn name(cursor: &mut Cursor<'_>, version: u32) -> Result<String> {
    let rest = cursor.slice_from(cursor.position())?;
    let len =
        rest.iter().position(|&byte| byte == 0).ok_or_else(|| damaged!("a name in a type has no end"))?;
    cursor.skip(if version < 3 { (len + 1).next_multiple_of(8) } else { len + 1 })?;
    Ok(String::from_utf8_lossy(&rest[..len]).into_owned())
}
