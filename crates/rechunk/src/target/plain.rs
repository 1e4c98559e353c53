//! Claiming a target in a plain store: deciding from what is there whether to start a job, join one, or refuse.

use std::sync::Arc;

use zarr_array::documents::{self, JOB_FOLDER, Parents};
use zarr_array::store::{Lock, LockMode, Sending, Store, StoreExt};

use super::in_place::InPlaceClaim;
use super::owner::{Owner, take_lock, write_record};
use super::record::{Old, Record};
use super::writing::{self, Writing};
use super::{ClaimRequest, Claimed, InPlace, Role, Target};
use crate::scratch::ScratchPlace;
use crate::spec::IfExists;
use crate::{Error, Result};

/// Times that a claim starts over because another run has changed the target meanwhile.
const TRIES: usize = 5;

#[derive(Debug)]
pub(super) struct PlainTarget {
    pub(super) store: Arc<dyn Store>,
    pub(super) path: String,
    pub(super) scratch: ScratchPlace,
}

/// What lies at a target.
enum Found {
    Nothing,
    Node,
    /// An unfinished job, and whether something opens there all the same.
    Job {
        record: Result<Record>,
        has_node: bool,
    },
    /// What a job wrote, without its record.
    Remains,
    /// The name of one of them.
    OtherFiles(String),
}

enum Decision {
    Start { old: Old, replaces_record: bool },
    Join(Record),
    Published,
}

impl PlainTarget {
    fn taken(&self, message: impl Into<String>) -> Error {
        Error::TargetExists { place: self.store.describe(&self.path), message: message.into() }
    }

    fn has_node(&self) -> Result<bool> {
        Ok(documents::format_at(&*self.store, &self.path)?.is_some())
    }

    fn locks(&self, role: Role, if_exists: IfExists) -> Result<Arc<Vec<Lock>>> {
        let is_alone = role == Role::Whole || if_exists == IfExists::Overwrite;
        let mode = if is_alone { LockMode::Exclusive } else { LockMode::Shared };
        let mut locks = vec![take_lock(&*self.store, &self.path, "job", mode)?];
        if role == Role::Finish {
            locks.push(take_lock(&*self.store, &self.path, "finish", LockMode::Exclusive)?);
        }
        Ok(Arc::new(locks))
    }

    /// A job writes its record first, and deletes it only after its node is there. So they are looked for in that order.
    fn look(&self) -> Result<Found> {
        let (store, path) = (&*self.store, self.path.as_str());
        if !store.has_keys(path)? {
            return Ok(Found::Nothing);
        }
        let record = match Record::read(store, path) {
            Err(error) if !matches!(error, Error::TargetExists { .. }) => return Err(error),
            record => record.transpose(),
        };
        let has_node = self.has_node()?;
        if let Some(record) = record {
            return Ok(Found::Job { record, has_node });
        } else if has_node {
            return Ok(Found::Node);
        }
        let listing = store.list_dir(path)?;
        if listing.objects.iter().any(|name| name == documents::JOB_RECORD) {
            return self.look();
        }
        let is_job = |name: &String| name.starts_with(JOB_FOLDER);
        let other = listing.objects.iter().chain(listing.folders.iter().filter(|name| !is_job(name))).next();
        Ok(match other {
            None => Found::Nothing,
            Some(_) if listing.folders.iter().any(is_job) => Found::Remains,
            Some(name) => Found::OtherFiles(name.clone()),
        })
    }

    fn decide(&self, found: Found, ours: &Record, request: &ClaimRequest<'_>) -> Result<Decision> {
        let start = |old, replaces_record| Ok(Decision::Start { old, replaces_record });
        let old_node = if request.can_stage { Old::Kept } else { Old::Cleared };
        match (found, request.if_exists) {
            (Found::Nothing, _) if request.role == Role::Finish || request.ticket.is_some() => {
                let place = self.store.describe(&self.path);
                Err(Error::Incomplete(format!("{place}: no job has been started here; run its parts first")))
            }
            (Found::Nothing, _) => start(Old::Absent, false),
            (Found::OtherFiles(name), _) => Err(self.taken(format!(
                "it holds files that are not Zarr, such as {name:?}, which are never deleted; choose another target"
            ))),
            (Found::Remains, IfExists::Overwrite) => start(Old::Cleared, false),
            (Found::Remains, _) => Err(self
                .taken("it holds the remains of a job whose record is gone; start again with --overwrite")),
            (Found::Node, IfExists::Overwrite) => start(old_node, false),
            (Found::Node, IfExists::Resume) => Ok(Decision::Published),
            (Found::Node, IfExists::Refuse) => {
                Err(self.taken("the target exists; replace it with --overwrite, or choose another"))
            }
            (Found::Job { record, has_node }, IfExists::Overwrite) => {
                if let Ok(old) = record {
                    self.scratch.delete(old.id, old.scratch_parent.as_deref())?;
                }
                start(if has_node { old_node } else { Old::Cleared }, true)
            }
            (Found::Job { record, .. }, IfExists::Resume) => self.join(record?, ours, request),
            (Found::Job { record, .. }, IfExists::Refuse) => {
                record?;
                Err(self.taken(
                    "it holds an unfinished job; go on with --resume, or start again with --overwrite",
                ))
            }
        }
    }

    fn join(&self, found: Record, ours: &Record, request: &ClaimRequest<'_>) -> Result<Decision> {
        // Copies of a session with changes have no name in common, so the ticket vouches for such a source.
        let is_vouched = ours.identity.source_version.is_none()
            && request.ticket.as_ref().is_some_and(|ticket| ticket.id == found.id);
        let difference = match found.identity.difference(&ours.identity) {
            _ if found.purpose != ours.purpose => Some("another command started it".to_owned()),
            difference => difference.filter(|_| !is_vouched),
        };
        match difference {
            None => Ok(Decision::Join(found)),
            Some(how) => Err(self.taken(format!(
                "it holds another unfinished job: {how}; start again with --overwrite, or choose another target"
            ))),
        }
    }

    /// A job deletes its folder after its record, and may be killed between the two, or with the folder half gone.
    fn remove_ended_jobs(&self) -> Result<()> {
        self.store.discard_unlisted(&self.path, JOB_FOLDER);
        let folders = self.store.list_folders(&self.path)?;
        let mut jobs = folders.iter().filter(|name| name.starts_with(JOB_FOLDER)).peekable();
        if jobs.peek().is_some() && self.unfinished()?.is_none() {
            jobs.try_for_each(|name| {
                self.store.delete_prefix(&zarr_array::store::join_key(&self.path, name))
            })?;
        }
        Ok(())
    }

    fn owner(&self, record: Record, role: Role, locks: &Arc<Vec<Lock>>) -> Owner {
        Owner::new((&self.store, &self.path), record, role, &self.scratch, locks.clone())
    }
}

impl Target for PlainTarget {
    fn is_plain(&self) -> bool {
        true
    }

    fn unfinished(&self) -> Result<Option<Record>> {
        Record::read(&*self.store, &self.path)
    }

    fn claim(&self, request: &ClaimRequest<'_>) -> Result<Claimed> {
        let &ClaimRequest { role, if_exists, nodes, .. } = request;
        let check_parents = || match nodes.first() {
            Some((_, root)) => Ok(Parents::check(&self.store, &self.path, root.format()).map(drop)?),
            None => Ok(()),
        };
        let lock_and_look = || Ok((self.locks(role, if_exists)?, self.look()?));
        let sending = Sending::of(&*self.store);
        let (ours, ((), (locks, found))) =
            sending.both(request.record, || sending.both(check_parents, lock_and_look))?;
        let mut first_look = Some(found);
        for _ in 0..TRIES {
            let found = first_look.take().map_or_else(|| self.look(), Ok)?;
            let (record, is_resumed) = match self.decide(found, &ours, request)? {
                Decision::Published => return self.remove_ended_jobs().map(|()| Claimed::Published),
                Decision::Join(record) => (record, true),
                Decision::Start { old, replaces_record } => {
                    let (id, scratch_parent) = (super::record::new_id(), self.scratch.parent());
                    let mut record = ours.clone();
                    (record.id, record.old, record.scratch_parent) = (id, old, scratch_parent);
                    if !write_record(&*self.store, &self.path, &record, replaces_record)? {
                        continue;
                    }
                    (record, false)
                }
            };
            let owner = self.owner(record, role, &locks);
            if writing::start(&owner, is_resumed)? {
                return Writing::take_up(owner, role, is_resumed, nodes);
            }
            owner.close()?;
        }
        Err(self.taken("other runs keep changing it; stop them, or choose another target"))
    }

    fn claim_in_place(&self, mut record: Record) -> Result<Box<dyn InPlace>> {
        let locks = self.locks(Role::Whole, IfExists::Overwrite)?;
        if let Ok(Some(old)) = self.unfinished() {
            self.scratch.delete(old.id, old.scratch_parent.as_deref())?;
        }
        record.scratch_parent = self.scratch.parent();
        write_record(&*self.store, &self.path, &record, true)?;
        let owner = self.owner(record, Role::Whole, &locks);
        owner.enter()?;
        owner.remove_other_jobs()?;
        Ok(Box::new(InPlaceClaim::new(owner)))
    }
}
