//! Sizes, counts and names as people write and read them, so that every message spells them alike.

use std::borrow::Cow;

use crate::error::invalid;
use crate::{Result, Run};

const UNITS: [&str; 9] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", "ZiB", "YiB"];

/// A size to three digits: `576 B`, `1.5 GiB`, `256 MiB`.
pub fn bytes(size: impl Into<u128>) -> String {
    scaled(size.into(), f64::round)
}

/// As [`bytes`], but rounded up: for a limit that a message tells the user to set.
pub fn bytes_up(size: impl Into<u128>) -> String {
    scaled(size.into(), f64::ceil)
}

fn scaled(size: u128, round: fn(f64) -> f64) -> String {
    let unit = (size.max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
    let value = size as f64 / 1024f64.powi(unit as i32);
    let digits = 10f64.powi(i32::from(value < 100.0) + i32::from(value < 10.0));
    format!("{} {}", round(value * digits) / digits, UNITS[unit])
}

/// Reads `2000`, `256MiB`, `2GB`, `1.5 GiB` or `1e9`, in any case. As in Dask, `G` alone is `GB`.
///
/// # Errors
/// If it is no size, or doesn't fit in 64 bits.
pub fn parse_bytes(text: &str) -> Result<u64> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.trim_end_matches(char::is_alphabetic).len());
    let factor = || {
        let unit = unit.strip_suffix("bytes").or(unit.strip_suffix('b')).unwrap_or(unit);
        let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000u64), |prefix| (prefix, 1024));
        let power = ["", "k", "m", "g", "t", "p", "e"].iter().position(|name| *name == prefix)?;
        Some(base.pow(power as u32)).filter(|_| unit != "i")
    };
    let size = || {
        // A comma may only set off thousands: in `1,5 GiB` it is a decimal point, and not 15 GiB.
        let whole = number.trim_end().split('.').next()?;
        let is_grouped = whole.split(',').skip(1).all(|group| group.len() == 3);
        let digits = number.trim_end().replace([',', '_'], "");
        match digits.parse::<u64>() {
            _ if !is_grouped => None,
            Ok(exact) => exact.checked_mul(factor()?),
            Err(_) => {
                let size = (digits.parse::<f64>().ok()? * factor()? as f64).round();
                (0.0..u64::MAX as f64).contains(&size).then_some(size as u64)
            }
        }
    };
    size().ok_or_else(|| invalid!("{text:?} is not a size below 16 EiB; write it like 2000, 256MiB or 1.5GB"))
}

/// A number with its thousands set off: `3,952`.
pub fn count(number: impl Into<u128>) -> String {
    let mut digits = number.into().to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// A count with its noun: `1 chunk`, `3,952 chunks`.
pub fn plural(number: impl Into<u128>, noun: &str) -> String {
    let number = number.into();
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A shape: `720 × 16 × 32`, or `scalar`.
pub fn shape(shape: &[u64]) -> String {
    match shape {
        [] => "scalar".to_owned(),
        _ => shape.iter().map(u64::to_string).collect::<Vec<_>>().join(" × "),
    }
}

/// Chunk edges as the command takes them: `10x3+5`.
pub fn edges(runs: &[Run]) -> String {
    let run = |run: &Run| match run.count {
        1 => run.edge.to_string(),
        count => format!("{}x{count}", run.edge),
    };
    runs.iter().map(run).collect::<Vec<_>>().join("+")
}

/// Text from a user or a store, with everything spelled out that could steer a terminal: control codes,
/// line breaks, and the marks that reorder text.
pub fn escape(text: &str) -> Cow<'_, str> {
    let steers = |letter: char| {
        letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(steers) {
        return text.into();
    }
    let mut escaped = String::new();
    for letter in text.chars() {
        if steers(letter) { escaped.extend(letter.escape_default()) } else { escaped.push(letter) }
    }
    escaped.into()
}

/// The known name that a mistyped one most likely means, if any is close.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The comparison is quadratic, and nobody mistypes a name this long.
    let letters = |name: &str| name.to_lowercase().chars().take(64).collect::<Vec<_>>();
    let typed = letters(typed);
    let score = |name: &'a str| {
        let name_letters = letters(name);
        let distance = edit_distance(&typed, &name_letters);
        let shorter = typed.len().min(name_letters.len());
        // `lat` for `latitude`, or the other way round.
        let is_prefix = shorter >= 3 && typed[..shorter] == name_letters[..shorter];
        (is_prefix || distance * 3 <= typed.len()).then_some((distance, name))
    };
    known.into_iter().filter_map(score).min().map(|(_, name)| name)
}

/// Insertions, deletions, replacements and swaps of neighbours.
fn edit_distance(a: &[char], b: &[char]) -> usize {
    let mut rows: Vec<Vec<usize>> = vec![(0..=b.len()).collect()];
    for i in 1..=a.len() {
        let mut row = vec![i];
        for j in 1..=b.len() {
            let replaced = rows[i - 1][j - 1] + usize::from(a[i - 1] != b[j - 1]);
            let is_swap = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
            let swapped = if is_swap { rows[i - 2][j - 2] + 1 } else { usize::MAX };
            row.push(replaced.min(swapped).min(rows[i - 1][j] + 1).min(row[j - 1] + 1));
        }
        rows.push(row);
    }
    rows[a.len()][b.len()]
}
