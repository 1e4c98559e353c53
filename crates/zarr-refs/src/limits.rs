//! Sizes past which a file is refused. Each is well above real use; docs/limits.md lists them.

/// Groups, variables and dimensions of one file. An object counts once for each path that leads to it.
pub(crate) const MAX_NODES: usize = 1 << 18;
/// Attributes of one file, and the numbers and strings in them.
pub(crate) const MAX_ATTRIBUTE_VALUES: u64 = 1 << 22;
/// Bytes of text in the attributes of one file.
pub(crate) const MAX_ATTRIBUTE_TEXT: u64 = 1 << 28;
/// Soft and external links followed for one path, as in libhdf5.
pub(crate) const MAX_LINKS: usize = 16;
/// External links followed from one file.
pub(crate) const MAX_EXTERNAL_LINKS: usize = 1 << 14;
/// Bytes of a file of kerchunk references.
pub(crate) const MAX_REFERENCES_BYTES: u64 = 1 << 30;

/// Bytes read for the header of a file of this size, or for one chunk index. Structures that point at each
/// other many times over use it up.
pub(crate) fn header_bytes(file_size: u64) -> u64 {
    file_size.saturating_mul(4).saturating_add(16 << 20).min(1 << 30)
}
