//! What must hold before a target is published: every task has a marker, the target has just the objects that
//! the markers name, and the source is what they read.

use std::sync::Mutex;
use std::thread::Builder;

use zarr_array::driver::{Pipeline, lock};
use zarr_array::store::Sending;

use super::done::Done;
use super::limits::within_file_limit;
use super::member::Member;
use super::run::Run;
use super::supervise::{join, thread_refused};
use crate::source::Origin;
use crate::{Error, Result};

/// Times that tasks are done again because their objects are not what was written.
const REPAIRS: usize = 2;
/// Arrays that are listed at once. Each listing may hold a few MiB.
const LISTINGS: usize = 4;

impl<'a> Run<'a> {
    /// Fails unless parts have done every task, on the source as it is now. It disturbs no part that still runs.
    pub(super) fn check_parts(&self) -> Result<()> {
        self.for_each_member(|member| self.marked(member).map(drop))
    }

    /// Syncs the target, and checks it and the source. Tasks whose objects have been lost or replaced, as by a late
    /// duplicate, are done again.
    pub(super) fn prove(&self, origin: &dyn Origin) -> Result<()> {
        self.claim.exclude_others()?;
        for repairs_left in (0..=REPAIRS).rev() {
            // The disk works while the listings are taken.
            let damaged = std::thread::scope(|scope| {
                let sync = Builder::new()
                    .spawn_scoped(scope, || self.claim.store().sync())
                    .map_err(thread_refused)?;
                let checked = self.sending().both(|| origin.check_unchanged(), || self.damaged());
                join(sync)?;
                checked.map(|((), damaged)| damaged)
            })?;
            match damaged.first() {
                None => break,
                Some(_) if repairs_left > 0 => self.write(&damaged, true)?,
                Some(member) => {
                    return Err(Error::TargetLost {
                        place: member.stored.store().describe(member.stored.path()),
                        message:
                            "its chunks keep changing after they are written; stop whatever else writes there"
                                .into(),
                    });
                }
            }
        }
        Ok(())
    }

    fn sending(&self) -> Sending {
        Sending::of(&**self.claim.store())
    }

    fn for_each_member(&self, work: impl Fn(&Member<'a>) -> Result<()> + Sync) -> Result<()> {
        let is_small = self
            .members
            .iter()
            .all(|member| member.input.source_chunks() + member.input.target_objects() < 10_000);
        let at_once =
            if is_small { within_file_limit(self.plan.room().0).workers.max(LISTINGS) } else { LISTINGS };
        Pipeline::new(at_once, at_once).run(self.members.iter(), |member, _| work(member))
    }

    /// The markers of an array that the source still bears out. They must cover it.
    fn marked(&self, member: &Member<'a>) -> Result<Done<'a>> {
        let mut done = Done::new(member.schedule, self.checkpoints.markers_of(member.nth));
        if let Some(stage) = done.first_incomplete() {
            self.check_stage(member, &done, stage)?;
        }
        done.check_source(&*self.open(member, &self.opening(member))?);
        if done.first_incomplete().is_some() && self.claim.is_marked(&member.spec.path) {
            let message = "its chunks have changed since parts read them; run the parts again, which redo only that, \
                           or the whole job with --resume";
            return Err(Error::SourceChanged {
                place: member.spec.source.describe(),
                message: message.into(),
            });
        }
        Ok(done)
    }

    /// The arrays that lack objects which their markers name, or have others.
    fn damaged(&self) -> Result<Vec<Member<'a>>> {
        let damaged = Mutex::new(Vec::new());
        self.for_each_member(|member| {
            if !self.claim.is_marked(&member.spec.path) {
                return self.marked(member).map(drop);
            }
            let list_target = || {
                let mut done = Done::new(member.schedule, self.checkpoints.markers_of(member.nth));
                done.check_target(&self.stored(member), self.meter).map(|_| done)
            };
            let (mut done, stored) = self.sending().both(|| self.marked(member), list_target)?;
            done.keep_those_of(&stored);
            lock(&damaged).extend(done.first_incomplete().map(|_| *member));
            Ok(())
        })?;
        Ok(std::mem::take(&mut lock(&damaged)))
    }
}
