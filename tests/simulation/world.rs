//! Whose turn it is, and what befalls each request.
//!
//! A *process* is one run of a command, on threads of its own. Only the process that has the turn gets its requests
//! answered, so the others stand still wherever they are, as a suspended job does. Nothing here waits for time.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use fastrand::Rng;

/// What becomes of a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Done,
    /// It has no effect, and fails.
    Refused,
    /// It has its effect, and fails.
    ReplyLost,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Life {
    Running,
    /// No request of it has any effect.
    Killed,
    Ended,
}

struct Turns {
    lives: Vec<Life>,
    /// The process whose requests are answered, and how many more of them.
    turn: Option<usize>,
    requests_left: u64,
    /// Whether the turn also ends with the first request for a chunk.
    ends_at_chunk: bool,
    /// Whether one of them is being answered.
    is_busy: bool,
    /// The fate of that process's next request.
    next_fate: Fate,
    log: Vec<String>,
}

pub(crate) struct World {
    turns: Mutex<Turns>,
    changed: Condvar,
}

/// One process's way to the world.
#[derive(Clone)]
pub(crate) struct Process {
    world: Arc<World>,
    pub(crate) id: usize,
}

/// A request that is being answered. No other is, until this is dropped.
pub(crate) struct Request<'a> {
    world: Option<&'a World>,
    pub(crate) fate: Fate,
}

impl World {
    pub(crate) fn new() -> Arc<Self> {
        let turns = Turns {
            lives: Vec::new(),
            turn: None,
            requests_left: 0,
            ends_at_chunk: false,
            is_busy: false,
            next_fate: Fate::Done,
            log: Vec::new(),
        };
        Arc::new(Self { turns: Mutex::new(turns), changed: Condvar::new() })
    }

    fn turns(&self) -> MutexGuard<'_, Turns> {
        self.turns.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub(crate) fn spawn(self: &Arc<Self>) -> Process {
        let mut turns = self.turns();
        turns.lives.push(Life::Running);
        Process { world: self.clone(), id: turns.lives.len() - 1 }
    }

    /// Lets a process make so many requests, the first with this fate. It returns when they have been answered,
    /// or the process has ended.
    pub(crate) fn give_turn(&self, id: usize, requests: u64, fate: Fate) {
        let mut turns = self.turns();
        (turns.turn, turns.requests_left, turns.next_fate) = (Some(id), requests, fate);
        self.changed.notify_all();
        let is_at_work =
            |turns: &mut Turns| turns.is_busy || turns.requests_left > 0 && turns.lives[id] != Life::Ended;
        self.changed.wait_while(turns, is_at_work).unwrap().turn = None;
    }

    /// Lets a process go on until it has read or written a chunk.
    pub(crate) fn give_turn_up_to_chunk(&self, id: usize) {
        self.turns().ends_at_chunk = true;
        self.give_turn(id, u64::MAX, Fate::Done);
        self.turns().ends_at_chunk = false;
    }

    /// Returns once the process has let go of all that it held.
    pub(crate) fn kill(&self, id: usize) {
        let mut turns = self.turns();
        if turns.lives[id] == Life::Running {
            turns.lives[id] = Life::Killed;
            turns.log.push(format!("{id} is killed"));
            self.changed.notify_all();
            drop(self.changed.wait_while(turns, |turns| turns.lives[id] != Life::Ended));
        }
    }

    pub(crate) fn running(&self) -> Vec<usize> {
        self.turns()
            .lives
            .iter()
            .enumerate()
            .filter(|(_, life)| **life == Life::Running)
            .map(|(id, _)| id)
            .collect()
    }

    pub(crate) fn note(&self, event: String) {
        self.turns().log.push(event);
    }

    /// The number of things that have happened.
    pub(crate) fn now(&self) -> usize {
        self.turns().log.len()
    }

    pub(crate) fn story(&self) -> String {
        self.turns().log.join("\n")
    }
}

impl Process {
    /// Waits for this process's turn.
    pub(crate) fn request(&self, what: &str, key: &str) -> Request<'_> {
        let (world, id) = (&*self.world, self.id);
        let must_wait = |turns: &mut Turns| {
            turns.lives[id] == Life::Running
                && (turns.turn != Some(id) || turns.requests_left == 0 || turns.is_busy)
        };
        let mut turns = world.changed.wait_while(world.turns(), must_wait).unwrap();
        if turns.lives[id] != Life::Running {
            return Request { world: None, fate: Fate::Refused };
        }
        let fate = std::mem::replace(&mut turns.next_fate, Fate::Done);
        let is_last = turns.ends_at_chunk && key.contains("/c/");
        (turns.requests_left, turns.is_busy) = (if is_last { 0 } else { turns.requests_left - 1 }, true);
        turns.log.push(format!(
            "{id} {what} {key}{}",
            if fate == Fate::Done { String::new() } else { format!(": {fate:?}") }
        ));
        Request { world: Some(world), fate }
    }

    /// Tells whether it was still alive.
    pub(crate) fn end(&self, outcome: &str) -> bool {
        let mut turns = self.world.turns();
        let was_alive = std::mem::replace(&mut turns.lives[self.id], Life::Ended) == Life::Running;
        turns.log.push(format!("{} ends: {outcome}", self.id));
        self.world.changed.notify_all();
        was_alive
    }
}

impl Drop for Request<'_> {
    fn drop(&mut self) {
        if let Some(world) = self.world {
            let mut turns = world.turns();
            turns.is_busy = false;
            drop(turns);
            world.changed.notify_all();
        }
    }
}

/// The length of a turn: mostly short, so that processes interleave finely, and now and then a whole command's.
pub(crate) fn turn_length(rng: &mut Rng) -> u64 {
    let most = [2, 8, 30, 120, 600][rng.usize(..5)];
    rng.u64(1..=most)
}
