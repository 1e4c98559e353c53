//! What makes some files the same source from one run to the next: their names, sizes and versions.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use zarr_array::driver::{Pipeline, lock};
use zarr_array::store::{ByteRange, Store, StoreError, StoreErrorKind, join_key};
use zarr_meta::text;
use zarr_refs::Contents;

use super::request::{FilePlace, Files, Glob};
use crate::digest::digest;
use crate::source::array::ArraySource;
use crate::source::dataset::{Origin, SourceIdentity};
use crate::source::stamp;
use crate::{Error, Result};

/// A digest of a file's size and version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp(u64);

impl Stamp {
    pub(super) fn take(store: &Arc<dyn Store>, key: &str) -> Result<Self> {
        Self::look(store, key)?.ok_or_else(|| {
            let message = "there is no such file; restore it, or check the path";
            StoreError::new(StoreErrorKind::Invalid, store.describe(key), message).into()
        })
    }

    fn look(store: &Arc<dyn Store>, key: &str) -> Result<Option<Self>> {
        // A web server tells a file's version only with its bytes.
        if store.profile().requests > 0 {
            let reader = store.reader(key)?;
            reader.read(ByteRange::Span(0..1), &mut Vec::new())?;
            if let Some(info) = reader.info() {
                return Ok(Some(Self(stamp(&info))));
            }
        }
        Ok(store.stat(key)?.map(|info| Self(stamp(&info))))
    }
}

/// Calls `work` with the number of each file, as many at once as their store wants, and gives the results in order.
/// Of several errors it gives the first, so that a command fails the same way each time.
pub(super) fn for_each_file<T: Send>(
    store: &dyn Store,
    count: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    // Each may hold some megabytes of its header.
    const MOST_AT_ONCE: usize = 16;
    let threads = Pipeline::default_threads().min(MOST_AT_ONCE);
    let pipeline = Pipeline::new(threads, (threads + store.profile().requests).min(MOST_AT_ONCE));
    let results = Mutex::new(Vec::from_iter((0..count).map(|_| None)));
    let _stopped = pipeline.run(0..count, |nth, _| {
        let result = work(nth);
        let goes_on = result.is_ok();
        lock(&results)[nth] = Some(result);
        if goes_on { Ok(()) } else { Err(()) }
    });
    std::mem::take(&mut *lock(&results)).into_iter().flatten().collect()
}

#[derive(Debug)]
pub(super) struct FileOrigin {
    /// The file, or the first and how many more there are.
    pub(super) name: String,
    inside: String,
    named: Vec<FilePlace>,
    globs: Vec<Arc<dyn Glob>>,
    stamps: Vec<Stamp>,
    /// The files that references lead to, by their places. They are stamped only for a job.
    referred: BTreeMap<String, FilePlace>,
    referred_stamps: OnceLock<Vec<Stamp>>,
    /// A digest of which steps of which files make the join.
    pub(super) arrangement: u64,
    /// The variables that are taken from each file.
    pub(super) variables: usize,
    /// If the source is one variable, those of its dimensions.
    pub(super) coordinates: BTreeMap<String, Arc<dyn ArraySource>>,
}

impl FileOrigin {
    pub(super) fn new(files: &Files, stamps: Vec<Stamp>) -> Self {
        let first = files.places[0].0.describe(&files.places[0].1);
        let name = match files.places.len() - 1 {
            0 => first,
            more => format!("{first} (and {})", text::plural(more as u64, "more file")),
        };
        let (inside, named) = (files.inside.clone(), files.places.clone());
        Self {
            name,
            inside,
            named,
            globs: files.globs.clone(),
            stamps,
            referred: BTreeMap::new(),
            referred_stamps: OnceLock::new(),
            arrangement: 0,
            variables: 0,
            coordinates: BTreeMap::new(),
        }
    }

    /// Adds the files that a variable draws on, beside those that were named.
    pub(super) fn add_references(&mut self, contents: &Contents) {
        for (store, key) in contents.referred_files() {
            self.referred.entry(store.describe(key)).or_insert_with(|| (Arc::clone(store), key.to_owned()));
        }
    }

    /// The place of a path from the files' root.
    pub(super) fn describe_in_file(&self, path: &str) -> String {
        let (store, key) = &self.named[0];
        let first = store.describe(key);
        format!("{}{}", join_key(&first, path), &self.name[first.len()..])
    }

    fn all(&self) -> Result<Vec<(&FilePlace, Stamp)>> {
        let referred: Vec<_> = self.referred.values().collect();
        let stamps = match (self.referred_stamps.get(), referred.first()) {
            (Some(stamps), _) => stamps,
            (None, None) => &Vec::new(),
            (None, Some((store, _))) => {
                let stamps = for_each_file(&**store, referred.len(), |nth| {
                    Stamp::take(&referred[nth].0, &referred[nth].1)
                })?;
                self.referred_stamps.get_or_init(|| stamps)
            }
        };
        Ok(self.named.iter().chain(referred).zip(self.stamps.iter().chain(stamps).copied()).collect())
    }
}

impl Origin for FileOrigin {
    fn describe(&self, path: &str) -> String {
        self.describe_in_file(&join_key(&self.inside, path))
    }

    fn identity(&self, named_version: Option<&str>) -> Result<SourceIdentity> {
        // Names without their folders, and in no order: two machines may mount and list the files differently.
        let of_file = |((_, key), stamp): (&FilePlace, Stamp)| {
            digest([key.rsplit('/').next().unwrap_or_default().as_bytes(), &stamp.0.to_le_bytes()])
        };
        let files = self.all()?.into_iter().map(of_file).fold(self.arrangement, u64::wrapping_add);
        let version = named_version.map_or_else(|| format!("{files:016x}"), str::to_owned);
        let (store, key) =
            self.named.iter().min_by_key(|(store, key)| store.describe(key)).unwrap_or(&self.named[0]);
        let place = join_key(&store.canonical(key).unwrap_or_else(|| store.describe(key)), &self.inside);
        Ok(SourceIdentity { place, version: Some(version) })
    }

    fn held_bytes(&self) -> u64 {
        // Where a variable lies in a file, and how it is encoded there.
        const VARIABLE_BYTES: u64 = 1400;
        self.named.len() as u64 * self.variables as u64 * VARIABLE_BYTES
    }

    fn check_unchanged(&self) -> Result<()> {
        let all = self.all()?;
        let check = |nth: usize| {
            let ((store, key), stamp) = all[nth];
            match Stamp::look(store, key)? {
                Some(now) if now == stamp => Ok(()),
                Some(_) => Err(Error::source_changed(store.describe(key), "the file has changed")),
                None => Err(Error::source_changed(store.describe(key), "the file has gone")),
            }
        };
        for_each_file(&*self.named[0].0, all.len(), check)?;
        for glob in &self.globs {
            if let Some(place) = glob.newcomer()? {
                let message = "the file has arrived since the job began, and the target would lack it; move it \
                               away, or start again";
                return Err(Error::SourceChanged { place, message: message.into() });
            }
        }
        Ok(())
    }

    fn coordinates(&self) -> BTreeMap<String, Arc<dyn ArraySource>> {
        self.coordinates.clone()
    }

    fn places(&self) -> Vec<FilePlace> {
        self.named.iter().chain(self.referred.values()).cloned().collect()
    }
}
