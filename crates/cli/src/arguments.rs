//! Arguments that several commands share.

use grid_introspect::store::StoreOptions;
use grid_introspect::{Location, Node, OverlapRule};

use crate::failure::{Failure, Outcome};
use crate::output;

#[derive(Debug, clap::Args)]
pub(crate) struct StorageArgs {
    /// A setting of every store, such as endpoint=URL or anon=true; may be repeated
    #[arg(long = "storage-option", value_name = "KEY=VALUE", help_heading = "Location")]
    storage_options: Vec<String>,
}

impl StorageArgs {
    /// Split here and not by clap, whose message would repeat a secret that lost its key.
    pub(crate) fn options(&self) -> Outcome<StoreOptions> {
        let pairs: Option<_> = self.storage_options.iter().map(|option| option.split_once('=')).collect();
        pairs.ok_or_else(|| Failure::usage("a storage option has no `=`; write it as KEY=VALUE"))
    }

    pub(crate) fn location(&self, text: &str, reference: Option<&str>) -> Outcome<Location> {
        let location = Location::new(text).with_options(self.options()?);
        Ok(reference.into_iter().fold(location, Location::with_ref))
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct SourceArgs {
    #[command(flatten)]
    pub(crate) storage: StorageArgs,

    /// In a repository, the branch, tag or snapshot to read [default: main]
    #[arg(long = "ref", value_name = "REF", help_heading = "Location")]
    pub(crate) reference: Option<String>,
}

impl SourceArgs {
    pub(crate) fn location(&self, text: &str) -> Outcome<Location> {
        self.storage.location(text, self.reference.as_deref())
    }
}

/// What to take from a source, and how to join its files.
#[derive(Debug, clap::Args)]
pub(crate) struct ChoiceArgs {
    /// Only these variables, by path or glob, with their coordinates, bounds and grid mappings
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = parse_name, help_heading = "Source")]
    vars: Vec<String>,

    /// Leave these variables out, by path or glob
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = parse_name, help_heading = "Source")]
    drop_vars: Vec<String>,

    /// The dimension to join files along [default: the one along which they differ]
    #[arg(long, value_name = "DIM", help_heading = "Source")]
    concat: Option<String>,

    /// Which file gives a step that several hold [default: that is an error]
    #[arg(long, value_name = "first|last", help_heading = "Source")]
    overlap: Option<OverlapRule>,

    /// Follow references, virtual chunks and external links that lead under this folder or URL; may be repeated
    #[arg(long, value_name = "URL", help_heading = "Source")]
    pub(crate) allow_prefix: Vec<String>,
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| !name.is_empty()).ok_or("a name is empty; write them as A,B")
}

impl ChoiceArgs {
    pub(crate) fn apply(&self, location: Location) -> Location {
        let location = location.with_vars(&self.vars).with_drop_vars(&self.drop_vars);
        let location = self.concat.iter().fold(location, Location::with_concat);
        self.overlap
            .into_iter()
            .fold(location, Location::with_overlap)
            .with_allowed_prefixes(&self.allow_prefix)
    }

    /// Opens a source of any kind to read it, and prints its warnings.
    pub(crate) fn open(&self, location: Location) -> Outcome<Node> {
        let (node, warnings) = self.apply(location).open_source()?.into_node()?;
        output::warn(&warnings);
        Ok(node)
    }

    /// Whether it takes only some variables, or joins files.
    pub(crate) fn is_choosing(&self) -> bool {
        !self.vars.is_empty() || !self.drop_vars.is_empty() || self.concat.is_some() || self.overlap.is_some()
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct KindArgs {
    /// Make DST an Icechunk repository; one that exists is recognised without this
    #[arg(long, value_name = "KIND", value_parser = ["icechunk"], help_heading = "Target")]
    to: Option<String>,
}

impl KindArgs {
    pub(crate) fn apply(&self, target: Location) -> Location {
        if self.to.is_some() { target.with_new_icechunk() } else { target }
    }
}

/// For a command with two locations, which may be under different accounts or on different servers.
#[derive(Debug, clap::Args)]
pub(crate) struct SideArgs {
    /// As --storage-option, for the source alone
    #[arg(long = "source-option", value_name = "KEY=VALUE", help_heading = "Location")]
    source_options: Vec<String>,

    /// As --storage-option, for the target alone
    #[arg(long = "target-option", value_name = "KEY=VALUE", help_heading = "Location")]
    target_options: Vec<String>,
}

impl SideArgs {
    pub(crate) fn source(&self, shared: &StorageArgs) -> StorageArgs {
        shared.with_own(&self.source_options)
    }

    pub(crate) fn target(&self, shared: &StorageArgs) -> StorageArgs {
        shared.with_own(&self.target_options)
    }
}

impl StorageArgs {
    /// Adds the options of one side. Keys and unsigned access outrank a profile, so a side that names a profile
    /// doesn't get the shared ones.
    fn with_own(&self, own: &[String]) -> Self {
        const IDENTITIES: [&str; 10] = [
            "access_key_id",
            "anon",
            "anonymous",
            "key",
            "no_sign_request",
            "secret",
            "secret_access_key",
            "session_token",
            "skip_signature",
            "token",
        ];
        let key_of = |option: &String| {
            let key =
                option.split('=').next().unwrap_or_default().trim().to_ascii_lowercase().replace('-', "_");
            key.trim_start_matches("aws_").to_owned()
        };
        let has_profile = own.iter().any(|option| key_of(option) == "profile");
        let is_kept = |option: &&String| !has_profile || !IDENTITIES.contains(&key_of(option).as_str());
        Self { storage_options: self.storage_options.iter().filter(is_kept).chain(own).cloned().collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::StorageArgs;

    #[test]
    fn the_profile_of_one_side_replaces_shared_keys() {
        let shared = ["key=a", "AWS-Secret-Access-Key=b", "anon=true", "region=r"].map(String::from).to_vec();
        let shared = StorageArgs { storage_options: shared };
        assert_eq!(shared.with_own(&["profile=p".into()]).storage_options, ["region=r", "profile=p"]);
        assert_eq!(shared.with_own(&["region=s".into()]).storage_options.len(), 5);
    }
}
