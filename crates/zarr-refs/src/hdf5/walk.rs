//! Walking a file's groups, and following their links.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use hdf5_reader::messages::link::{LinkMessage, LinkTarget};
use hdf5_reader::messages::{MSG_DATA_LAYOUT, MSG_DATASPACE};
use zarr_array::store::{StoreErrorKind, join_key};
use zarr_meta::limits::MAX_DEPTH;

use super::attributes::AttributeReader;
use super::dataset::Dataset;
use super::header::Hdf5;
use super::links;
use super::strings::GlobalHeap;
use crate::attributes::Budget;
use crate::fault::{Fault, Result, damaged, too_large, unsupported};
use crate::file::check_name;
use crate::limits::{MAX_EXTERNAL_LINKS, MAX_LINKS, MAX_NODES};
use crate::object::Object;
use crate::reader::Reader;
use crate::signature::{Format, recognise};
use crate::{File, References};

/// An object's file, by its number among those that were opened, and its address there.
pub(super) type ObjectId = (usize, u64);

/// The datasets of a file.
#[derive(Default)]
pub(super) struct Members {
    pub(super) datasets: Vec<Member>,
    /// For each group the numbers of its own datasets. A group comes after those in it.
    pub(super) groups: Vec<Vec<usize>>,
}

pub(super) struct Member {
    pub(super) path: String,
    pub(super) id: ObjectId,
    pub(super) dataset: Dataset,
}

/// Adds the groups and what can't be read to `out`, and returns the datasets.
pub(super) fn members(
    object: &Arc<Object>,
    reader: Reader<'_>,
    references: &References,
    out: &mut File,
) -> Result<Members> {
    let file = Hdf5::open(object, reader)?;
    let mut walk = Walk {
        top: object,
        references,
        out,
        members: Members::default(),
        budget: Budget::default(),
        nodes: 0,
        external_links: 0,
        files: HashMap::from([(identity(object), 0)]),
        ancestors: Vec::new(),
    };
    walk.add(&mut Opened::new(&file, 0), file.root, "")?;
    Ok(walk.members)
}

/// A file, and what is kept while it is walked.
struct Opened<'a> {
    file: &'a Hdf5<'a>,
    number: usize,
    heap: GlobalHeap,
    /// By the group's address.
    links: HashMap<u64, Rc<[LinkMessage]>>,
}

/// Where a link ends.
enum Target {
    Object(u64),
    /// In another file, at a path.
    External(String, String),
    Nothing,
}

impl<'a> Opened<'a> {
    fn new(file: &'a Hdf5<'a>, number: usize) -> Self {
        Self { file, number, heap: GlobalHeap::default(), links: HashMap::new() }
    }

    fn links(&mut self, group: u64) -> Result<Rc<[LinkMessage]>> {
        if let Some(links) = self.links.get(&group) {
            return Ok(Rc::clone(links));
        }
        let links: Rc<[_]> = links::read(self.file, &self.file.header(group)?)?.into();
        self.links.insert(group, Rc::clone(&links));
        Ok(links)
    }

    /// Follows a link of `group`. `followed` counts the soft and external links on the way.
    fn follow(&mut self, group: u64, link: &LinkTarget, followed: &mut usize) -> Result<Target> {
        let path = match link {
            LinkTarget::Hard { address } => return Ok(Target::Object(*address)),
            _ if *followed == MAX_LINKS => {
                return Err(unsupported!(
                    "it is a link that loops, or leads through more than {MAX_LINKS} others"
                ));
            }
            LinkTarget::Soft { path } => path,
            LinkTarget::External { filename, path } => {
                return Ok(Target::External(filename.clone(), path.clone()));
            }
        };
        *followed += 1;
        self.file.reader.spend(path.len() as u64)?;
        let mut current = if path.starts_with('/') { self.file.root } else { group };
        let mut names = path.split('/').filter(|name| !matches!(*name, "" | "."));
        while let Some(name) = names.next() {
            let links = self.links(current)?;
            let Ok(found) = links.binary_search_by(|link| link.name.as_str().cmp(name)) else {
                return Ok(Target::Nothing);
            };
            match self.follow(current, &links[found].target, followed)? {
                Target::Object(address) => current = address,
                Target::External(file, start) => {
                    return Ok(Target::External(
                        file,
                        names.fold(start, |path, name| format!("{path}/{name}")),
                    ));
                }
                Target::Nothing => return Ok(Target::Nothing),
            }
        }
        Ok(Target::Object(current))
    }
}

struct Walk<'a> {
    top: &'a Arc<Object>,
    references: &'a References,
    out: &'a mut File,
    members: Members,
    budget: Budget,
    nodes: usize,
    external_links: usize,
    files: HashMap<String, usize>,
    /// The groups that lead to the object in hand.
    ancestors: Vec<ObjectId>,
}

impl Walk<'_> {
    /// Adds the object at `address` under `path`, with all that is in it.
    fn add(&mut self, opened: &mut Opened<'_>, address: u64, path: &str) -> Result<()> {
        let (file, id) = (opened.file, (opened.number, address));
        let header = file.header(address)?;
        let is_dataset = header.find(MSG_DATA_LAYOUT).is_some();
        if path.is_empty() && (is_dataset || !links::is_group(&header)) {
            return Err(damaged!("its root is no group"));
        }
        // What is left is a named type, which its datasets describe in full.
        if !is_dataset && !links::is_group(&header) && header.find(MSG_DATASPACE).is_none() {
            return Ok(());
        }
        let mut warn = |warning| self.out.warnings.push((path.to_owned(), warning));
        let mut reader = AttributeReader { file, heap: &mut opened.heap, budget: &mut self.budget };
        let (attributes, scales) = reader.read(&header, &mut warn)?;
        if !links::is_group(&header) {
            let dataset = Dataset::read(file, &header, (attributes, scales), self.references, &mut warn)?;
            self.budget.spend(0, dataset.item_size() as u64)?;
            self.members.datasets.push(Member { path: path.to_owned(), id, dataset });
            return Ok(());
        }
        if self.ancestors.contains(&id) {
            return Err(unsupported!("it is a link that loops back to a group above it"));
        }
        if self.ancestors.len() == MAX_DEPTH {
            return Err(unsupported!("groups are nested more than {MAX_DEPTH} deep"));
        }
        let links = opened.links(address)?;
        self.out.groups.push((path.to_owned(), attributes.values));
        self.ancestors.push(id);
        let outcome = self.add_members(opened, address, path, &links);
        self.ancestors.pop();
        outcome
    }

    fn add_members(
        &mut self,
        opened: &mut Opened<'_>,
        group: u64,
        path: &str,
        links: &[LinkMessage],
    ) -> Result<()> {
        let mut links: Vec<_> = links.iter().collect();
        links.sort_by_key(|link| link.creation_order);
        let mut own = Vec::new();
        for link in links {
            let path = join_key(path, &link.name);
            self.nodes += 1;
            self.budget.spend(0, path.len() as u64)?;
            if self.nodes > MAX_NODES {
                return Err(too_large!(
                    "it has more than {MAX_NODES} groups and variables, which is the limit"
                ));
            }
            let (datasets, groups) = (self.members.datasets.len(), self.members.groups.len());
            let added = check_name(&link.name)
                .and_then(|()| self.add_link(opened, group, &link.target, &path, &mut 0));
            if let Err(fault) = added {
                self.out.add(self.top, path, Err(fault))?;
            } else if self.members.groups.len() == groups {
                own.extend(datasets..self.members.datasets.len());
            }
        }
        self.members.groups.push(own);
        Ok(())
    }

    fn add_link(
        &mut self,
        opened: &mut Opened<'_>,
        group: u64,
        link: &LinkTarget,
        path: &str,
        followed: &mut usize,
    ) -> Result<()> {
        let (name, inside) = match opened.follow(group, link, followed)? {
            Target::Object(address) => return self.add(opened, address, path),
            Target::External(name, inside) => (name, inside),
            Target::Nothing => {
                self.out
                    .warnings
                    .push((path.to_owned(), "it is left out, as it is a link to nothing".into()));
                return Ok(());
            }
        };
        self.external_links += 1;
        if self.external_links > MAX_EXTERNAL_LINKS {
            return Err(too_large!(
                "it has more than {MAX_EXTERNAL_LINKS} external links, which is the limit"
            ));
        }
        let object = opened.file.object.beside(&name, self.references)?;
        let in_other_file = |fault: Fault| match fault {
            Fault::Store(error) if error.kind() != StoreErrorKind::Corrupt => Fault::Store(error),
            other => unsupported!("it is a link into {}", other.in_file(object.place())),
        };
        let open = || {
            let reader = Reader::new(&object, object.pages())?;
            match recognise(&reader)? {
                Format::Hdf5 => Hdf5::open(&object, reader),
                _ => Err(unsupported!("not an HDF5 file")),
            }
        };
        let file = open().map_err(in_other_file)?;
        let count = self.files.len();
        let mut other = Opened::new(&file, *self.files.entry(identity(&object)).or_insert(count));
        // Following the path counts as the link.
        self.add_link(&mut other, file.root, &LinkTarget::Soft { path: inside }, path, followed)
    }
}

fn identity(object: &Object) -> String {
    object.store.canonical(&object.key).unwrap_or_else(|| object.place())
}
