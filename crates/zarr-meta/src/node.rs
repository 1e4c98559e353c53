//! Groups, and the documents that any node is stored as.

use std::collections::{BTreeMap, HashSet};

use crate::error::invalid;
use crate::json::{self, Attributes, Value, View, json};
use crate::limits::MAX_DEPTH;
use crate::shared::Shared;
use crate::{ArrayMetadata, Error, Result, ZarrFormat, v2, v3};

/// A group's metadata.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct GroupMetadata {
    format: ZarrFormat,
    pub(crate) attributes: Shared<Attributes>,
    /// As stored: by relative path in v3, and by relative key in v2. Entries are parsed on demand, so that
    /// one that zgrid can't read doesn't close the whole group.
    pub(crate) consolidated: Option<Shared<Attributes>>,
    pub(crate) extra: Attributes,
}

/// The metadata of an array or a group.
#[derive(Debug, Clone, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "most nodes are arrays, so boxing them would save nothing")]
pub enum NodeMetadata {
    /// An array.
    Array(ArrayMetadata),
    /// A group.
    Group(GroupMetadata),
}

/// Checks one segment of a node's path.
///
/// # Errors
/// If Zarr forbids the name, or it would hide a metadata document.
pub fn check_node_name(name: &str) -> Result<()> {
    let problem = match name {
        _ if name.bytes().all(|byte| byte == b'.') => "is empty or only dots",
        _ if name.contains('/') => "holds a slash",
        // The specification reserves it too, but xarray gives it to every unnamed `DataArray`.
        "__xarray_dataarray_variable__" => return Ok(()),
        _ if name.starts_with("__") => "starts with two underscores, which Zarr reserves",
        _ if NodeMetadata::DOCUMENTS.contains(&name) => "is that of a metadata document",
        _ => return Ok(()),
    };
    Err(invalid!("the node name {name:?} {problem}; choose another"))
}

impl GroupMetadata {
    /// A group without attributes.
    pub fn new(format: ZarrFormat) -> Self {
        Self { format, ..Self::default() }
    }

    /// The version of Zarr.
    pub fn format(&self) -> ZarrFormat {
        self.format
    }

    /// The user's attributes.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// The user's attributes, to change.
    pub fn attributes_mut(&mut self) -> &mut Attributes {
        &mut self.attributes
    }

    /// The name of each dimension that an NCZarr group declares, and its length, to change.
    #[doc(hidden)]
    pub fn nczarr_lengths_mut(&mut self) -> Vec<(&str, &mut Value)> {
        crate::nczarr::lengths_mut(self.attributes.iter_mut().chain(&mut self.extra))
    }

    /// The same attributes in a given version of Zarr, without consolidated metadata.
    #[must_use]
    pub fn into_format(self, format: ZarrFormat) -> Self {
        let extra = if format == self.format { self.extra } else { Attributes::new() };
        Self { format, attributes: self.attributes, consolidated: None, extra }
    }

    /// Whether it carries a summary of all the nodes below it.
    pub fn is_consolidated(&self) -> bool {
        self.consolidated.is_some()
    }

    /// The nodes that the summary lists, by relative path, each with its metadata or what is wrong with it.
    ///
    /// # Errors
    /// If a path would lead outside the group, or is too deep.
    pub fn consolidated(&self) -> Result<BTreeMap<String, Result<NodeMetadata>>> {
        let mut nodes = BTreeMap::new();
        let Some(entries) = self.consolidated.as_deref() else { return Ok(nodes) };
        for (key, document) in entries {
            let (path, node) = match (self.format, key.rsplit_once('/')) {
                (ZarrFormat::V3, _) => (key.as_str(), NodeMetadata::from_v3_json(document.clone())),
                (_, Some((path, name @ (".zarray" | ".zgroup")))) => {
                    let attributes = entries.get(&format!("{path}/.zattrs")).cloned();
                    (path, NodeMetadata::from_v2_json(name == ".zarray", document.clone(), attributes))
                }
                _ => continue,
            };
            if path.split('/').any(|name| matches!(name, "" | "." | "..")) {
                return Err(invalid!(
                    "the consolidated path {path:?} leads outside the group; consolidate again"
                ));
            }
            if path.split('/').count() > MAX_DEPTH {
                return Err(Error::Limit(format!(
                    "a consolidated path is more than {MAX_DEPTH} groups deep"
                )));
            }
            nodes.insert(path.to_owned(), node);
        }
        Ok(nodes)
    }

    /// Replaces the summary with one of these nodes, by relative path. Nodes of another version are left
    /// out, as readers of this group don't see them.
    pub fn consolidate<'a>(&mut self, nodes: impl IntoIterator<Item = (&'a str, &'a NodeMetadata)>) {
        self.consolidated = Some(Shared::default());
        self.summarise(nodes);
    }

    /// Brings one node of the summary, if there is one, up to date. `None` removes it and all below it.
    #[doc(hidden)]
    pub fn update_consolidated(&mut self, path: &str, node: Option<&NodeMetadata>) {
        match node {
            Some(node) => self.summarise([(path, node)]),
            None => self.leave_out([path]),
        }
    }

    /// Removes these nodes, and all below them, from the summary if there is one.
    #[doc(hidden)]
    pub fn leave_out<'a>(&mut self, paths: impl IntoIterator<Item = &'a str>) {
        let (Some(entries), paths) = (&mut self.consolidated, HashSet::<_>::from_iter(paths)) else { return };
        entries.retain(|key, _| {
            !paths.contains(key.as_str()) && !key.match_indices('/').any(|(at, _)| paths.contains(&key[..at]))
        });
    }

    /// Brings these nodes of the summary, if there is one, up to date.
    #[doc(hidden)]
    pub fn summarise<'a>(&mut self, nodes: impl IntoIterator<Item = (&'a str, &'a NodeMetadata)>) {
        let Some(entries) = &mut self.consolidated else { return };
        for (path, node) in nodes.into_iter().filter(|(_, node)| node.format() == self.format) {
            for (name, document) in node.values() {
                let key =
                    if self.format == ZarrFormat::V2 { format!("{path}/{name}") } else { path.to_owned() };
                entries.insert(key, document);
            }
        }
        // Older zarr-python loses members of a group unless they follow one another.
        entries.sort_keys();
    }

    /// Takes a v2 group's summary from its parsed `.zmetadata`.
    ///
    /// # Errors
    /// If that is malformed.
    pub fn with_zmetadata(mut self, document: Value) -> Result<Self> {
        let entries = json::take(&mut json::object(document, "the document")?, "metadata")?;
        let mut entries = json::object(entries, "`metadata`")?;
        entries.retain(|key, _| key.contains('/'));
        self.consolidated = Some(entries.into());
        Ok(self)
    }

    /// Its documents, without the summary.
    fn values(&self) -> Vec<(&'static str, Value)> {
        if self.format == ZarrFormat::V3 {
            let document = json!({"zarr_format": 3, "node_type": "group", "attributes": *self.attributes});
            return vec![("zarr.json", v3::with_extra(document, &self.extra))];
        }
        let zgroup = v3::with_extra(json!({"zarr_format": 2}), &self.extra);
        vec![(".zattrs", json!(*self.attributes)), (".zgroup", zgroup)]
    }
}

impl NodeMetadata {
    /// The name of every document that a node can have.
    #[doc(hidden)]
    pub const DOCUMENTS: [&str; 5] = ["zarr.json", ".zmetadata", ".zarray", ".zgroup", ".zattrs"];

    /// Reads a parsed `zarr.json`.
    ///
    /// # Errors
    /// If it is not a valid node, or needs an extension that zgrid lacks.
    pub fn from_v3_json(document: Value) -> Result<Self> {
        if document.get("node_type").is_none_or(|node_type| node_type != "group") {
            return ArrayMetadata::from_v3_json(document).map(Self::Array);
        }
        let mut members = v3::header(document, "group")?;
        // A summary of an unknown kind may be ignored, so it is dropped rather than left to go stale.
        let summary = json::take_optional(&mut members, "consolidated_metadata");
        let entries = summary.and_then(|mut summary| Some(summary.get_mut("metadata")?.take()));
        Ok(Self::Group(GroupMetadata {
            format: ZarrFormat::V3,
            attributes: v3::attributes(&mut members)?.into(),
            consolidated: entries
                .map(|entries| json::object(entries, "the consolidated `metadata`").map(Shared::from))
                .transpose()?,
            extra: v3::ignorable(members)?,
        }))
    }

    /// Reads a parsed `.zarray` or `.zgroup`, with its parsed `.zattrs` if there is one.
    ///
    /// # Errors
    /// If it is not a valid node, or has a type that zgrid lacks.
    pub fn from_v2_json(is_array: bool, document: Value, attributes: Option<Value>) -> Result<Self> {
        let attributes = attributes.filter(|value| !value.is_null());
        let attributes = attributes.map_or(Ok(Attributes::new()), |value| json::object(value, ".zattrs"))?;
        if is_array {
            return ArrayMetadata::from_v2_json(document, attributes).map(Self::Array);
        }
        let mut extra = v2::header(document)?;
        extra.shift_remove("consolidated_metadata");
        let attributes = attributes.into();
        Ok(Self::Group(GroupMetadata { format: ZarrFormat::V2, attributes, consolidated: None, extra }))
    }

    /// The version of Zarr.
    pub fn format(&self) -> ZarrFormat {
        match self {
            Self::Array(array) => array.format(),
            Self::Group(group) => group.format,
        }
    }

    /// The user's attributes.
    pub fn attributes(&self) -> &Attributes {
        match self {
            Self::Array(array) => array.attributes(),
            Self::Group(group) => &group.attributes,
        }
    }

    /// The user's attributes, to change.
    pub fn attributes_mut(&mut self) -> &mut Attributes {
        match self {
            Self::Array(array) => array.attributes_mut(),
            Self::Group(group) => &mut group.attributes,
        }
    }

    /// The name and text of each document to store. The last is the one that makes the node exist.
    pub fn documents(&self) -> Vec<(&'static str, String)> {
        // Attributes and a summary may be large, so they are printed from where they are.
        let (mut bare, attributes) = (self.clone(), View::Members(self.attributes()));
        let summary = match &mut bare {
            Self::Array(array) => {
                array.attributes = Shared::default();
                None
            }
            Self::Group(group) => {
                group.attributes = Shared::default();
                group.consolidated.take()
            }
        };
        let Some((name, Value::Object(own))) = bare.values().pop() else { return Vec::new() };
        if self.format() == ZarrFormat::V3 {
            return vec![(name, print_v3(&own, attributes, summary.as_deref()))];
        }
        let parts = [(".zattrs", attributes), (name, View::Members(&own))];
        let mut documents = Vec::from(parts.map(|(name, view)| (name, view.print())));
        if let Some(entries) = summary {
            let (version, all) = (json!(1), Vec::from_iter(parts.into_iter().chain(View::of_each(&entries))));
            let members =
                [("zarr_consolidated_format", View::Value(&version)), ("metadata", View::Object(&all))];
            documents.insert(1, (".zmetadata", View::Object(&members).print()));
        }
        documents
    }

    fn values(&self) -> Vec<(&'static str, Value)> {
        match self {
            Self::Group(group) => group.values(),
            Self::Array(array) if array.format() == ZarrFormat::V3 => vec![("zarr.json", array.to_json())],
            Self::Array(array) => vec![(".zattrs", json!(array.attributes())), (".zarray", array.to_json())],
        }
    }
}

/// Prints a `zarr.json` with these attributes in place of its own, and then any summary.
fn print_v3(document: &Attributes, attributes: View<'_>, summary: Option<&Attributes>) -> String {
    let (kind, no) = (json!("inline"), json!(false));
    let summary = summary.map(|entries| {
        [
            ("kind", View::Value(&kind)),
            ("must_understand", View::Value(&no)),
            ("metadata", View::Members(entries)),
        ]
    });
    let mut members = Vec::new();
    for (key, value) in View::of_each(document) {
        if key == "attributes" {
            members.push((key, attributes));
            members.extend(summary.as_ref().map(|summary| ("consolidated_metadata", View::Object(summary))));
        } else {
            members.push((key, value));
        }
    }
    View::Object(&members).print()
}

impl From<ArrayMetadata> for NodeMetadata {
    fn from(array: ArrayMetadata) -> Self {
        Self::Array(array)
    }
}

impl From<GroupMetadata> for NodeMetadata {
    fn from(group: GroupMetadata) -> Self {
        Self::Group(group)
    }
}
