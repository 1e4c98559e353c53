//! `zgrid info`

mod array;
mod json;
mod picture;
mod tree;

use grid_introspect::dataset::Time;
use std::collections::BTreeMap;
use std::sync::Arc;

use grid_introspect::meta::json::print_line;
use grid_introspect::meta::{adapt_ome, text};
use grid_introspect::rechunk::source::SourceNode;
use grid_introspect::{
    Array, ArrayMetadata, Attributes, GroupMetadata, Node, NodeMetadata, Region, Source, StoredSize,
};

use crate::arguments::{ChoiceArgs, SourceArgs};
use crate::dates::TimeIndex;
use crate::failure::{Failure, Outcome};
use crate::output;
use crate::table::Table;

const EXAMPLES: &str = "\
Examples:
  zgrid info maps.zarr
  zgrid info maps.zarr/t2m --stored
  zgrid info s3://bucket/maps.zarr --storage-option region=us-east-1 --json";

/// In a group, only so many arrays of times get their dates read, as each costs requests.
const MAX_DATED_ARRAYS: usize = 64;

/// Show a group's tree, or an array's layout
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// An array, a group, or netCDF, HDF5 or kerchunk files, listed or as a quoted glob
    #[arg(value_name = "LOCATION", required = true)]
    locations: Vec<String>,

    /// Also count and measure the stored chunks or shards, which lists them all
    #[arg(long)]
    stored: bool,

    /// Print JSON, with every chunk edge and attribute
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    choices: ChoiceArgs,

    #[command(flatten)]
    source: SourceArgs,
}

/// An array, with what is stored of it if that was asked for.
struct Described {
    metadata: Arc<ArrayMetadata>,
    stored: Option<StoredSize>,
    /// The first and the last date of each axis of time, by the axis's number.
    dates: Vec<(usize, [Time; 2])>,
}

/// A node below a group.
enum Member {
    Array(Described),
    Group(GroupMetadata),
    /// One array of an unknown type shouldn't hide the rest.
    Unreadable(String),
}

/// The node, and by path the metadata of its arrays if the node shows them in other chunks and codecs.
fn open(args: &Args, source: Source) -> Outcome<(Node, BTreeMap<String, Arc<ArrayMetadata>>)> {
    if let Some(node) = source.whole_node() {
        return Ok((node.clone(), BTreeMap::new()));
    }
    if args.stored {
        return Err(Failure::usage(
            "--stored measures a whole Zarr node; leave it out for files, --vars and --drop-vars",
        ));
    }
    let dataset = source.into_dataset()?;
    output::warn(&dataset.warnings);
    let mut metadata = BTreeMap::new();
    for (path, node) in &dataset.nodes {
        if let Ok(SourceNode::Array(array)) = node {
            metadata.insert(path.clone(), Arc::new(array.metadata().clone()));
        }
    }
    Ok((dataset.into_node()?, metadata))
}

pub(crate) fn run(args: Args) -> Outcome {
    let location = args.source.location(&args.locations[0])?.with_files(&args.locations[1..]);
    let source = args.choices.apply(location).open_source()?;
    let coordinates = source.coordinates();
    let (node, own_metadata) = open(&args, source)?;
    let place = node.store().describe(node.path());
    let describe = |array: &Array, indexes: Vec<(usize, TimeIndex)>| -> Outcome<_> {
        let stored = args.stored.then(|| StoredSize::of(array)).transpose()?;
        let dates = indexes.iter().filter_map(|(axis, index)| Some((*axis, index.ends()?))).collect();
        let metadata = own_metadata.get(array.path()).map_or_else(|| array.metadata(), Arc::clone);
        Ok(Described { metadata, stored, dates })
    };
    match node {
        Node::Array(array) => {
            let described = describe(&array, TimeIndex::of_axes(&array, &coordinates))?;
            match args.json {
                true => output::print_json(&json::array(&described)),
                false => output::print(array::page(&place, &described)),
            }
        }
        Node::Group(group) => {
            let mut dated = 0;
            let member = |(path, node): (String, Result<Node, grid_introspect::array::Error>)| {
                Ok(match node {
                    Ok(Node::Array(array)) => {
                        let own = TimeIndex::new(&array).filter(|_| dated < MAX_DATED_ARRAYS);
                        dated += usize::from(own.is_some());
                        (path, Member::Array(describe(&array, Vec::from_iter(own.map(|index| (0, index))))?))
                    }
                    Ok(Node::Group(group)) => (path, Member::Group(GroupMetadata::clone(&group.metadata()))),
                    Err(error) => (path, Member::Unreadable(error.to_string())),
                })
            };
            let mut members = group.walk()?.into_iter().map(member).collect::<Outcome<Vec<_>>>()?;
            name_image_axes(&group.metadata(), &mut members);
            match args.json {
                true => output::print_json(&json::group(&group.metadata(), &members)),
                false => output::print(tree::page(&place, &group.metadata(), &members)),
            }
        }
    }
}

/// The levels of an OME-Zarr image have their axes' names in its group, and `--chunks` goes by those.
fn name_image_axes(root: &GroupMetadata, members: &mut [(String, Member)]) {
    let node = |member: &Member| match member {
        Member::Array(array) => ArrayMetadata::clone(&array.metadata).into(),
        Member::Group(group) => group.clone().into(),
        Member::Unreadable(_) => GroupMetadata::new(root.format()).into(),
    };
    let mut nodes: Vec<NodeMetadata> = members.iter().map(|(_, member)| node(member)).collect();
    let (paths, mut top) = (members.iter().map(|(path, _)| path.as_str()), root.clone().into());
    adapt_ome(paths.zip(&mut nodes).chain([("", &mut top)]), root.format());
    for ((_, member), node) in members.iter_mut().zip(nodes) {
        if let (Member::Array(array), NodeMetadata::Array(named)) = (member, node) {
            array.metadata = named.into();
        }
    }
}

impl Described {
    /// Decoded bytes in a block of this shape; `None` where the elements' lengths vary.
    fn bytes_in(&self, shape: &[u64]) -> Option<u128> {
        Some(Region::whole(shape).element_count().saturating_mul(self.metadata.data_type().size()? as u128))
    }

    fn bytes(&self) -> Option<u128> {
        self.bytes_in(self.metadata.shape())
    }

    /// `3 of 28 chunks`
    fn stored_share(&self, stored: StoredSize) -> String {
        let layout = self.metadata.layout();
        let all = text::plural(layout.write_grid().chunk_count(), output::object_noun(layout));
        format!("{} of {all}", text::count(stored.objects))
    }
}

/// A closing section with the first attributes, a line each; nothing if there are none.
fn attributes_section(attributes: &Attributes) -> String {
    const SHOWN: usize = 20;
    let mut table = Table::default();
    for (key, value) in attributes.iter().take(SHOWN) {
        table.field(&format!("  {}", shortened(key)), shortened(&print_line(value)));
    }
    if attributes.len() > SHOWN {
        table.row([format!(
            "  … and {} more; --json shows all",
            text::count((attributes.len() - SHOWN) as u64)
        )]);
    }
    if attributes.is_empty() { String::new() } else { format!("\nattributes\n{table}") }
}

fn shortened(text: &str) -> String {
    text.char_indices().nth(80).map_or(text.to_owned(), |(cut, _)| format!("{}…", &text[..cut]))
}
