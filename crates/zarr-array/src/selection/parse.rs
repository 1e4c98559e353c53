//! Selections as people type them.

use std::str::FromStr;

use super::{Index, Selection, SelectionError, refuse};

const FORMS: &str = "use 5, -1, 0:10, ::2, [1,4,2] or ... for each axis, or name it, as in time=0:10";

/// Reads NumPy's notation, such as `0:10,5`, `...,::-1` or `[1,4],2:`, and names, such as `time=0:10`.
impl FromStr for Selection {
    type Err = SelectionError;

    fn from_str(text: &str) -> Result<Self, SelectionError> {
        let mut selection = Self::all();
        for item in items(without_outer_brackets(text.trim())) {
            let parsed = |index: &str| {
                parse_index(index.trim()).ok_or_else(|| refuse!("{item:?} is not an index; {FORMS}"))
            };
            match item.rsplit_once('=') {
                Some((name, index)) => selection = selection.along(name.trim(), parsed(index)?),
                None if selection.by_name.is_empty() => selection.by_position.push(parsed(item)?),
                None => return Err(refuse!("{item:?} follows a named axis; give it a name too")),
            }
        }
        Ok(selection)
    }
}

/// `[0:10, 5]` is pasted from Python, while `[0, 5]` is a list.
fn without_outer_brackets(text: &str) -> &str {
    let listed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let listed = listed.filter(|inside| inside.contains([':', '.', '=', '[']) && items(text).len() == 1);
    listed.or_else(|| text.strip_prefix('(')?.strip_suffix(')')).unwrap_or(text)
}

/// Splits at the commas outside brackets. One may trail.
fn items(text: &str) -> Vec<&str> {
    let mut depth = 0isize;
    let is_separator = |letter| {
        depth += isize::from(letter == '[') - isize::from(letter == ']');
        letter == ',' && depth == 0
    };
    let mut items: Vec<_> = text.split(is_separator).map(str::trim).collect();
    items.pop_if(|last| last.is_empty());
    items
}

fn parse_index(text: &str) -> Option<Index> {
    if let Some(inside) = text.strip_prefix('[') {
        let items = items(inside.strip_suffix(']')?);
        let list: Option<Vec<i64>> = items.iter().map(|item| integer(item)).collect();
        let flag = |item: &&str| item.to_ascii_lowercase().parse().ok();
        return list
            .map(Index::from)
            .or_else(|| Some(items.iter().map(flag).collect::<Option<Vec<bool>>>()?.into()));
    }
    let optional = |part: &str| if part.is_empty() { Some(None) } else { integer(part).map(Some) };
    match text.split(':').map(str::trim).collect::<Vec<_>>()[..] {
        ["..." | "…"] => Some(Index::ELLIPSIS),
        [at] => integer(at).map(Index::from),
        [start, stop] => Some(Index::slice(optional(start)?, optional(stop)?, 1)),
        [start, stop, step] => {
            Some(Index::slice(optional(start)?, optional(stop)?, optional(step)?.unwrap_or(1)))
        }
        _ => None,
    }
}

/// Takes `1_000`, and the minus sign of typeset text.
fn integer(text: &str) -> Option<i64> {
    text.replace('_', "").replace('−', "-").parse().ok()
}
