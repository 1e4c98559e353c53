//! A glob that the shell has expanded, where a command takes one location.

use std::ffi::OsString;
use std::path::Path;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use grid_introspect::meta::text;

/// Says to quote the glob, if there is an argument too many and two in a row are files of one kind.
pub(crate) fn add_tip(usage: &mut clap::Error, args: &[OsString]) {
    let is_surplus = usage.kind() == ErrorKind::UnknownArgument
        && usage.get(ContextKind::InvalidArg).is_some_and(|arg| !arg.to_string().starts_with('-'));
    if !is_surplus {
        return;
    }
    for pair in args.windows(2).skip(1) {
        let (first, second) = (Path::new(&pair[0]), Path::new(&pair[1]));
        if first.extension() == second.extension() && first.is_file() && second.is_file() {
            let glob = first.with_file_name("*").with_extension(first.extension().unwrap_or_default());
            let tip = format!(
                "this command takes many files only as one glob in quotes, such as '{}'",
                text::escape(&glob.to_string_lossy())
            );
            usage.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
            return;
        }
    }
}
