//! JSON as Python writes it.
//!
//! Python stores `NaN`, `Infinity`, `-Infinity` and integers of any size as bare tokens, which a
//! [`Value`] can't hold. Here each becomes an object with one reserved key, and is printed as the same
//! token again, so attributes survive a copy. [`number`] and [`as_f64`] hide the difference.

use serde_json::Map;
pub use serde_json::{Value, json};

use crate::error::invalid;
use crate::limits::{MAX_DOCUMENT_BYTES, MAX_DOCUMENT_VALUES};
use crate::{Error, Result};

/// The user's attributes of a node, in stored order.
pub type Attributes = Map<String, Value>;

const TOKEN_KEY: &str = "\0number";
const QUOTED_TOKEN_KEY: &[u8] = br#""\u0000number""#;

/// Parses a document. Nesting is limited to 127 levels.
///
/// # Errors
/// If it isn't JSON, or passes [`MAX_DOCUMENT_BYTES`] or [`MAX_DOCUMENT_VALUES`].
pub fn parse(text: &[u8]) -> Result<Value> {
    if text.len() as u64 > MAX_DOCUMENT_BYTES {
        return Err(Error::Limit(format!(
            "the document has {} bytes, and the limit is {MAX_DOCUMENT_BYTES}; keep bulk data in arrays",
            text.len()
        )));
    }
    // Some Windows editors start a file with a byte order mark.
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    if text.trim_ascii().is_empty() {
        return Err(invalid!("the file is empty; its writer may have been stopped, or its disk full"));
    }
    serde_json::from_slice(&wrap_tokens(text)?).map_err(|error| invalid!("not valid UTF-8 JSON: {error}"))
}

/// Prints a document, indented, with lists of plain values on one line.
pub fn print(value: &Value) -> String {
    View::Value(value).print()
}

/// Prints a value on one line.
pub fn print_line(value: &Value) -> String {
    let mut text = String::new();
    write(View::Value(value), None, &mut text);
    text
}

/// A value that is put together from borrowed parts, so that printing a document copies no attributes.
#[derive(Clone, Copy)]
pub(crate) enum View<'a> {
    Value(&'a Value),
    Members(&'a Attributes),
    Object(&'a [(&'a str, View<'a>)]),
}

impl<'a> View<'a> {
    /// As [`print`].
    pub(crate) fn print(self) -> String {
        let mut text = String::new();
        write(self, Some(0), &mut text);
        text
    }

    pub(crate) fn of_each(members: &'a Attributes) -> impl Iterator<Item = (&'a str, Self)> {
        members.iter().map(|(key, value)| (key.as_str(), Self::Value(value)))
    }

    fn is_object(self) -> bool {
        !matches!(self, Self::Value(value) if !value.is_object() || token(value).is_some())
    }
}

/// A number that may be NaN or infinite.
pub fn number(value: f64) -> Value {
    match value {
        f64::INFINITY => json!({ TOKEN_KEY: "Infinity" }),
        f64::NEG_INFINITY => json!({ TOKEN_KEY: "-Infinity" }),
        _ if value.is_nan() => json!({ TOKEN_KEY: "NaN" }),
        _ => json!(value),
    }
}

/// The value of any number, bare tokens included.
pub fn as_f64(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| token(value)?.parse().ok())
}

/// A value as a message may quote it: on one line, and cut short.
pub(crate) fn quote(value: &Value) -> String {
    let text = print_line(value);
    match text.char_indices().nth(80) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text,
    }
}

pub(crate) fn object(value: Value, what: &str) -> Result<Attributes> {
    match value {
        Value::Object(members) if !members.contains_key(TOKEN_KEY) => Ok(members),
        other => Err(invalid!("{what} must be a JSON object, not {}", quote(&other))),
    }
}

pub(crate) fn take(members: &mut Attributes, name: &str) -> Result<Value> {
    members.shift_remove(name).ok_or_else(|| invalid!("the required member `{name}` is missing"))
}

/// A member that may be missing or null.
pub(crate) fn take_optional(members: &mut Attributes, name: &str) -> Option<Value> {
    members.shift_remove(name).filter(|value| !value.is_null())
}

pub(crate) fn integers(value: &Value, what: &str) -> Result<Vec<u64>> {
    value
        .as_array()
        .and_then(|items| items.iter().map(Value::as_u64).collect())
        .ok_or_else(|| invalid!("`{what}` must be a list of whole numbers, not {}", quote(value)))
}

/// The name and configuration of a v3 extension point.
pub(crate) fn extension(value: &Value, what: &str) -> Result<(String, Attributes)> {
    let (name, configuration) = borrowed_extension(value, what)?;
    Ok((name.to_owned(), configuration.as_object().cloned().unwrap_or_default()))
}

/// For extensions that nest, where a copy at each level would multiply the memory. The configuration may be
/// null.
pub(crate) fn borrowed_extension<'a>(value: &'a Value, what: &str) -> Result<(&'a str, &'a Value)> {
    match (value.as_str().or(value["name"].as_str()), &value["configuration"]) {
        (Some(name), configuration @ (Value::Null | Value::Object(_))) => Ok((name, configuration)),
        _ => Err(invalid!(
            "{what} must be a name, or an object with `name` and `configuration`: {}",
            quote(value)
        )),
    }
}

fn is_token(word: &str) -> bool {
    let digits = word.strip_prefix('-').unwrap_or(word);
    let is_big = digits.len() > 18
        && !digits.starts_with('0')
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && word.parse::<i64>().is_err()
        && word.parse::<u64>().is_err();
    is_big || word == "NaN" || digits == "Infinity"
}

fn token(value: &Value) -> Option<&str> {
    let members = value.as_object().filter(|members| members.len() == 1)?;
    members.get(TOKEN_KEY)?.as_str().filter(|word| is_token(word))
}

/// Also counts the values, before the parser can spend memory on them.
fn wrap_tokens(text: &[u8]) -> Result<Vec<u8>> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let (mut out, mut rest, mut values) = (Vec::with_capacity(text.len()), text, 0);
    while let Some(first) = rest.first() {
        let len = match first {
            b'"' => string_len(rest),
            _ if in_word(first) => rest.iter().take_while(|byte| in_word(byte)).count(),
            _ => 1,
        };
        let (item, after) = rest.split_at(len);
        if in_word(first) && str::from_utf8(item).is_ok_and(is_token) {
            out.extend([b"{", QUOTED_TOKEN_KEY, b":\"", item, b"\"}"].concat());
            values += 5;
        } else {
            out.extend_from_slice(item);
            values += 4 * usize::from(b"[{".contains(first)) + usize::from(b",:".contains(first));
        }
        if values > MAX_DOCUMENT_VALUES {
            return Err(Error::Limit(format!(
                "the document has more than {MAX_DOCUMENT_VALUES} values; keep bulk data in arrays"
            )));
        }
        rest = after;
    }
    Ok(out)
}

fn string_len(text: &[u8]) -> usize {
    let mut at = 1;
    while at < text.len() && text[at] != b'"' {
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    text.len().min(at + 1)
}

fn write(view: View<'_>, depth: Option<usize>, out: &mut String) {
    let named = |(key, item)| (Some(key), item);
    let (brackets, items): (_, Vec<_>) = match view {
        View::Value(value) if let Some(word) = token(value) => return out.push_str(word),
        View::Value(Value::Array(items)) => {
            (['[', ']'], items.iter().map(|item| (None, View::Value(item))).collect())
        }
        View::Value(Value::Object(members)) | View::Members(members) => {
            (['{', '}'], View::of_each(members).map(named).collect())
        }
        View::Object(members) => (['{', '}'], members.iter().copied().map(named).collect()),
        View::Value(plain) => return out.push_str(&plain.to_string()),
    };
    let depth = depth.filter(|_| items.iter().any(|(key, item)| key.is_some() || item.is_object()));
    let line = |depth: usize| format!("\n{}", "  ".repeat(depth));
    out.push(brackets[0]);
    for (i, (key, item)) in items.into_iter().enumerate() {
        out.push_str(if i == 0 {
            ""
        } else if depth.is_some() {
            ","
        } else {
            ", "
        });
        out.extend(depth.map(|depth| line(depth + 1)));
        out.extend(key.map(|key| format!("{}: ", Value::from(key))));
        write(item, depth.map(|depth| depth + 1), out);
    }
    out.extend(depth.map(line));
    out.push(brackets[1]);
}
