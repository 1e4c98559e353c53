//! The memory that parsed metadata takes, for those who keep a limit.

use crate::json::{Attributes, Value};
use crate::{ArrayMetadata, CodecSpec, GroupMetadata, NodeMetadata};

/// What an allocator takes for so many bytes: a header, and rounding.
fn allocation(bytes: usize) -> u64 {
    if bytes == 0 { 0 } else { (bytes as u64 + 8).next_multiple_of(16).max(32) }
}

/// The room that a parser, which doubles it as it goes, has made for so many items.
fn room(items: usize) -> usize {
    if items == 0 { 0 } else { items.next_power_of_two().max(4) }
}

fn of_value(value: &Value) -> u64 {
    match value {
        Value::String(text) => allocation(text.len()),
        Value::Array(items) => {
            allocation(room(items.len()) * size_of::<Value>()) + items.iter().map(of_value).sum::<u64>()
        }
        Value::Object(members) => of_members(members),
        _ => 0,
    }
}

/// Each member has an entry with its hash, and a place in a table that is never quite full.
fn of_members(members: &Attributes) -> u64 {
    let places = room(members.len() + members.len() / 7 + usize::from(members.len() == 4));
    let own = allocation(places * 7 / 8 * size_of::<(u64, String, Value)>()) + allocation(places * 13);
    own + members.iter().map(|(key, value)| allocation(key.len()) + of_value(value)).sum::<u64>()
}

impl ArrayMetadata {
    fn memory_bytes(&self) -> u64 {
        let codec = |codec: &CodecSpec| {
            size_of::<CodecSpec>() as u64 + allocation(codec.name.len()) + of_members(&codec.configuration)
        };
        // A v2 array also keeps its codecs as they were spelled.
        let codecs = self.codecs.iter().map(codec).sum::<u64>() * if self.v2.is_some() { 2 } else { 1 };
        let grids = [self.layout.write_grid(), self.layout.read_grid()];
        let axes = grids
            .iter()
            .flat_map(|grid| grid.axes())
            .map(|axis| 96 + 32 * axis.declared_sizes().len() as u64);
        codecs + axes.sum::<u64>() + of_members(&self.attributes) + of_members(&self.extra)
    }
}

impl GroupMetadata {
    fn memory_bytes(&self) -> u64 {
        let summary = self.consolidated.as_deref().map_or(0, of_members);
        summary + of_members(&self.attributes) + of_members(&self.extra)
    }
}

impl NodeMetadata {
    /// About the memory that it takes when it has been parsed. Clones share most of that.
    #[doc(hidden)]
    pub fn memory_bytes(&self) -> u64 {
        size_of::<Self>() as u64
            + match self {
                Self::Array(array) => array.memory_bytes(),
                Self::Group(group) => group.memory_bytes(),
            }
    }
}
