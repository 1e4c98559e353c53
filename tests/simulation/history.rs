//! One random history: a few commands on one target, with kills, power cuts and meddling between their turns.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use fastrand::Rng;
use grid_introspect::rechunk::IfExists::{Overwrite, Refuse, Resume};
use grid_introspect::repo::Repository;
use grid_introspect::store::{MemoryStore, PutMode, Store, StoreExt};

use crate::command::{Command, Kind, LAYOUTS, Stores};
use crate::data::{self, Values};
use crate::medium::Medium;
use crate::stores::{Mounted, Simulated};
use crate::world::{Fate, World, turn_length};

/// A source, and each version that it has had since when.
struct Source {
    store: Arc<dyn Store>,
    versions: Vec<(usize, Values)>,
}

struct Ran {
    command: Command,
    span: Range<usize>,
    outcome: Result<bool, String>,
}

pub(crate) struct History {
    rng: Rng,
    pub(crate) world: Arc<World>,
    medium: Arc<Medium>,
    is_group: bool,
    /// For updates there is one, which is the main branch of `repository`.
    sources: Vec<Source>,
    repository: Repository,
    is_of_updates: bool,
    is_source_away: Arc<AtomicBool>,
    scratch: Arc<dyn Store>,
    commands: Vec<Command>,
    threads: Vec<JoinHandle<Ran>>,
    /// Whether a source has been edited, and whether a stranger has touched the target.
    was_edited: bool,
    was_meddled_with: bool,
    /// What happened, for the test to see that its histories reach every kind.
    pub(crate) counts: BTreeMap<&'static str, u64>,
}

impl History {
    pub(crate) fn new(seed: u64) -> Self {
        let (mut rng, world) = (Rng::with_seed(seed), World::new());
        let (medium, is_group, is_of_updates) =
            (Medium::random(&world, &mut rng), rng.bool(), rng.u8(..5) == 0);
        let repository = Repository::create(Arc::new(MemoryStore::new())).unwrap();
        let mut source = |store: Arc<dyn Store>| {
            data::create(&store, is_group, &mut rng);
            Source { versions: vec![(0, data::values_at(&store).unwrap())], store }
        };
        let sources = if is_of_updates {
            let session = repository.writable_session("main").unwrap();
            let source = source(session.store());
            session.commit("First").unwrap();
            vec![source]
        } else {
            vec![source(Arc::new(MemoryStore::new())), source(Arc::new(MemoryStore::new()))]
        };
        Self {
            rng,
            world,
            medium,
            is_group,
            sources,
            repository,
            is_of_updates,
            is_source_away: Arc::default(),
            scratch: Arc::new(MemoryStore::new()),
            commands: Vec::new(),
            threads: Vec::new(),
            was_edited: false,
            was_meddled_with: false,
            counts: BTreeMap::new(),
        }
    }

    fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    /// Mostly the job of the first command again, as a scheduler would start it.
    fn random_command(&mut self) -> Command {
        let rng = &mut self.rng;
        let fresh = (rng.usize(..self.sources.len()), rng.usize(..LAYOUTS.len()));
        let (source, layout) = match self.commands.first() {
            Some(first) if rng.u8(..4) > 0 => (first.source, first.layout),
            _ => fresh,
        };
        let kind = match rng.u8(..16) {
            _ if self.is_of_updates => Kind::Update,
            0..5 => Kind::Run(Resume),
            5..8 => Kind::Run(Overwrite),
            8 => Kind::Run(Refuse),
            9 | 10 => Kind::Part(rng.u64(..2)),
            11 => Kind::Finish,
            12 | 13 => Kind::Cluster(Resume),
            14 => Kind::Cluster(Overwrite),
            _ => Kind::Export,
        };
        Command { kind, source, layout }
    }

    fn start(&mut self, command: Command) -> usize {
        let (process, world) = (self.world.spawn(), self.world.clone());
        world.note(format!("{} starts {command:?}", process.id));
        let mounted = Mounted {
            store: self.sources[command.source].store.clone(),
            is_away: self.is_source_away.clone(),
        };
        let stores = Stores {
            source: Simulated::beside(&format!("source{}", command.source), Arc::new(mounted), &process),
            repository: self.repository.clone(),
            target: Simulated::target(&self.medium, &process),
            scratch: Simulated::beside("scratch", self.scratch.clone(), &process),
        };
        let (id, started) = (process.id, world.now());
        self.commands.push(command);
        self.threads.push(std::thread::spawn(move || {
            let is_started = process.request("begins", "").fate == Fate::Done;
            let run =
                std::panic::AssertUnwindSafe(|| command.run(&stores).map_err(|error| error.to_string()));
            let outcome =
                if is_started { std::panic::catch_unwind(run) } else { Ok(Err("not started".into())) };
            let outcome = outcome.unwrap_or_else(|_| Err("PANIC".into()));
            let is_alive = process.end(&format!("{outcome:?}"));
            let outcome = if is_alive || outcome.is_err() { outcome } else { Err("killed".into()) };
            Ran { command, span: started..world.now(), outcome }
        }));
        id
    }

    fn run_alone(&mut self, command: Command) -> Ran {
        let id = self.start(command);
        self.world.give_turn(id, u64::MAX, Fate::Done);
        self.threads.pop().unwrap().join().unwrap()
    }

    fn edit_source(&mut self) {
        let nth = self.commands.first().map_or(0, |first| first.source);
        self.world.note(format!("source {nth} is edited"));
        if self.is_of_updates {
            let session = self.repository.writable_session("main").unwrap();
            data::edit(&session.store(), self.is_group, &mut self.rng);
            // An edit may change nothing.
            let _ = session.commit("An edit");
            self.sources[nth].store = session.store();
        } else {
            data::edit(&self.sources[nth].store, self.is_group, &mut self.rng);
        }
        let source = &mut self.sources[nth];
        source.versions.push((self.world.now(), data::values_at(&source.store).unwrap()));
        self.was_edited = true;
    }

    /// Takes a source away for one turn, as an unmounted disk, and then gives it back just as it was.
    fn hide_source(&mut self, id: usize) {
        self.world.note("the source is away".into());
        self.is_source_away.store(true, Ordering::SeqCst);
        self.world.give_turn(id, self.rng.u64(1..12), Fate::Done);
        self.is_source_away.store(false, Ordering::SeqCst);
        self.world.note("the source is back".into());
        // A job that was planned meanwhile has recorded another source.
        self.was_edited = true;
    }

    fn meddle(&mut self) {
        let store = self.medium.store.clone();
        let chunks: Vec<_> = store
            .keys("")
            .unwrap()
            .into_iter()
            .filter(|key| key.contains("c/") && !key.contains("/runs/"))
            .collect();
        match self.rng.u8(..3) {
            0 => {
                self.world.note("the target is removed".into());
                store.delete_prefix("").unwrap();
                let mut past = self.medium.past();
                past.unsynced.clear();
                past.unnoticed.clear();
            }
            1 if !chunks.is_empty() => {
                let key = &chunks[self.rng.usize(..chunks.len())];
                self.world.note(format!("a stranger deletes {key}"));
                store.delete(key).unwrap();
                self.medium.past().unnoticed.insert(key.clone());
            }
            _ if self
                .medium
                .get("zarr.json")
                .or(self.medium.get(".zgroup"))
                .or(self.medium.get(".zarray"))
                .is_none() =>
            {
                self.world.note("a reader leaves an empty group".into());
                let group = br#"{"zarr_format": 3, "node_type": "group", "attributes": {"looked": true}}"#;
                store.put("zarr.json", group, PutMode::Replace).unwrap();
            }
            _ => return,
        }
        self.was_meddled_with = true;
        self.medium.observe();
    }

    fn cut_power(&mut self) {
        self.world.running().into_iter().for_each(|id| self.world.kill(id));
        self.world.note("the power is cut".into());
        self.medium.cut_power(&mut self.rng);
    }

    /// Runs it, and tells the first thing that is wrong.
    pub(crate) fn run(&mut self) -> Result<(), String> {
        let mut ran = Vec::new();
        self.medium.observe();
        if self.rng.u8(..3) == 0 || self.is_of_updates && self.rng.bool() {
            let kind = if self.is_of_updates { Kind::Update } else { Kind::Run(Refuse) };
            let old = Command { kind, ..self.random_command() };
            ran.push(self.run_alone(old));
            if self.is_of_updates {
                self.edit_source();
            }
        }
        let mut unstarted = self.rng.u8(2..=3);
        loop {
            let running = self.world.running();
            if unstarted > 0 && (running.is_empty() || self.rng.u8(..3) == 0) {
                let command = self.random_command();
                self.start(command);
                unstarted -= 1;
                continue;
            }
            let Some(&id) = self.rng.choice(&running) else { break };
            // Most requests are for metadata, so some faults are aimed at the copying itself.
            let is_aimed = self.rng.u8(..6) == 0;
            if is_aimed {
                (0..self.rng.u8(1..6)).for_each(|_| self.world.give_turn_up_to_chunk(id));
            }
            match self.rng.u8(..if is_aimed { 12 } else { 40 }) {
                0 | 1 => self.world.kill(id),
                2 => self.cut_power(),
                3 | 4 => self.edit_source(),
                5 if !self.is_of_updates => self.hide_source(id),
                6 | 7 => self.meddle(),
                8 | 9 => self.world.give_turn(id, turn_length(&mut self.rng), Fate::Refused),
                10 | 11 => self.world.give_turn(id, turn_length(&mut self.rng), Fate::ReplyLost),
                _ => self.world.give_turn(id, turn_length(&mut self.rng), Fate::Done),
            }
        }
        ran.extend(self.threads.drain(..).map(|thread| thread.join().unwrap()));
        if self.rng.bool() {
            self.cut_power();
        }
        self.check(&ran)?;
        if self.medium.past().is_excused
            || !self.medium.past().unnoticed.is_empty() && self.medium.bucket.is_some()
        {
            self.count("excused");
            return Ok(());
        }
        self.run_again()
    }

    /// The last command must end well if it is run once more, and leave nothing of any job.
    fn run_again(&mut self) -> Result<(), String> {
        let last = *self.commands.last().unwrap();
        let is_one_job = self.commands.iter().all(|other| {
            (other.source, other.layout) == (last.source, last.layout)
                && (other.kind == Kind::Export) == (last.kind == Kind::Export)
        });
        let is_complete = self.medium.past().seen.last().is_some_and(|(_, found)| found.is_some());
        let (kind, may_refuse) = match last.kind {
            Kind::Update => (Kind::Update, !is_one_job || self.was_meddled_with),
            Kind::Run(Overwrite) | Kind::Cluster(Overwrite) => (last.kind, false),
            Kind::Export => (Kind::Export, !is_one_job || is_complete || self.was_meddled_with),
            // A finished copy of an older source is not this job's, and a torn record says to start again.
            _ => (Kind::Run(Resume), !is_one_job || self.was_edited || self.was_meddled_with),
        };
        let mut again = self.run_alone(Command { kind, ..last });
        if let Err(error) = &again.outcome {
            // A bucket can't stop a write that is on its way. After a stranger has removed the target, that is a stray.
            if self.medium.bucket.is_some() && self.was_meddled_with && error.contains("not Zarr") {
                self.count("excused");
                return Ok(());
            }
            let names_cure = error.contains("--overwrite") || error.contains("is not empty");
            let was_replaced = error.contains("record is damaged")
                && self.commands.iter().any(|other| {
                    matches!(other.kind, Kind::Run(Overwrite) | Kind::Cluster(Overwrite) | Kind::Update)
                });
            if !names_cure || !may_refuse && !was_replaced {
                return Err(format!("running it again fails: {error}"));
            }
            self.count("refused again");
            if self.is_of_updates {
                return Ok(());
            }
            again = self.run_alone(Command { kind: Kind::Run(Overwrite), ..last });
        }
        again.outcome.clone().map_err(|error| format!("--overwrite fails: {error}"))?;
        let litter: Vec<_> =
            self.medium.store.keys("").unwrap().into_iter().filter(|key| key.contains("zgrid-job")).collect();
        if !litter.is_empty() {
            return Err(format!("it leaves {litter:?}"));
        }
        self.cut_power();
        self.check(&[again])?;
        let wanted = self.sources[last.source].versions.last().map(|(_, values)| values);
        let past = self.medium.past();
        if !past.is_excused && past.seen.last().unwrap().1.as_ref() != wanted {
            return Err("after exit 0 and a power cut, the target is not its source".into());
        }
        Ok(())
    }

    fn check(&mut self, ran: &[Ran]) -> Result<(), String> {
        for Ran { outcome, .. } in ran {
            self.count(match outcome {
                Ok(true) => "two passes",
                Ok(false) => "succeeded",
                Err(error) if error == "PANIC" => return Err("a command panicked".into()),
                Err(error) if error.contains("is writing it") => "locked out",
                Err(error) if error.contains("taken") => "taken over",
                Err(error) if error.contains("since") => "source changed",
                Err(_) => "failed",
            });
        }
        let past = self.medium.past();
        if past.is_excused {
            return Ok(());
        }
        let versions = || self.sources.iter().flat_map(|source| &source.versions).map(|(_, values)| values);
        for (when, found) in past.seen.iter().filter_map(|(when, found)| Some((when, found.as_ref()?))) {
            let is_right = if self.is_of_updates {
                is_mix_of(found, versions())
            } else {
                versions().any(|values| values == found)
            };
            if !is_right {
                return Err(format!("after event {when} the target opens with wrong values: {found:?}"));
            }
        }
        for Ran { command, span, .. } in
            ran.iter().filter(|ran| ran.outcome.is_ok() && ran.command.publishes())
        {
            let wanted: Vec<_> = during(&self.sources[command.source].versions, span).collect();
            if !during(&past.seen, span).flatten().any(|found| wanted.contains(&found)) {
                return Err(format!("{command:?} succeeded, but the target never held its source"));
            }
        }
        Ok(())
    }
}

/// The states that something had within a span, of those that it took at these times.
fn during<'a, T>(states: &'a [(usize, T)], span: &Range<usize>) -> impl Iterator<Item = &'a T> {
    let first = states.partition_point(|(since, _)| *since <= span.start).saturating_sub(1);
    states[first..states.partition_point(|(since, _)| *since <= span.end)].iter().map(|(_, state)| state)
}

/// Whether each value is that of some version. The readers of a copy that is being updated may see old and new together.
fn is_mix_of<'a>(found: &Values, versions: impl Iterator<Item = &'a Values> + Clone) -> bool {
    found.iter().all(|(path, values)| {
        let Ok(values) = values else { return false };
        let has =
            |version: &Values, nth: usize| version[path].as_ref().is_ok_and(|all| all[nth] == values[nth]);
        (0..values.len()).all(|nth| versions.clone().any(|version| has(version, nth)))
    })
}
