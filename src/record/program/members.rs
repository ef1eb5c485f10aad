//! The processes of the watched program that are alive, and their slots on the board.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::tree;
use crate::native::board::{Abilities, Board, Slot};
use crate::native::process::path_through_proc;
use crate::util::Throttle;
use crate::util::system::Machine;

/// A process without iterations is looked at when it is this old, and whenever it has aged by half.
const FIRST_LOOK: Duration = Duration::from_millis(100);
const LOOK_RATIO: f64 = 1.5;

pub struct Member {
    parent: u32,
    /// None for a process that did not load the counter.
    pub slot: Option<Slot>,
    born: Instant,
    look_at: Duration,
}

pub struct Members {
    board: Board,
    pub all: BTreeMap<u32, Member>,
    /// The slots that a process had before its `exec`.
    pub replaced: Vec<Slot>,
    scan: Throttle,
    /// Of all processes so far.
    pub abilities: Abilities,
    pub most_at_once: usize,
}

impl Members {
    pub fn new() -> io::Result<Members> {
        let board = Board::create()?;
        board.set_spare_bytes(Machine::available_memory_bytes().unwrap_or(0));
        let (all, replaced, scan, abilities) = Default::default();
        Ok(Members { board, all, replaced, scan, abilities, most_at_once: 0 })
    }

    pub fn variable(&self) -> (&'static str, PathBuf) {
        ("TORCHLEAK_BOARD", path_through_proc(&self.board.file))
    }

    pub fn set_spare_bytes(&self, bytes: u64) {
        self.board.set_spare_bytes(bytes);
    }

    pub fn slots(&self) -> impl Iterator<Item = (u32, &Slot)> {
        self.all.iter().filter_map(|(pid, member)| Some((*pid, member.slot.as_ref()?)))
    }

    /// The board shows a new process at once, and also one whose parent has left it.
    pub fn find_new(&mut self, root: u32) {
        let new = |parent| Member { parent, slot: None, born: Instant::now(), look_at: FIRST_LOOK };
        for (pid, parent) in self.scan.run(|| tree::descendants(root)).unwrap_or_default() {
            self.all.entry(pid).or_insert_with(|| new(parent));
        }
        for (place, pid) in self.board.owners() {
            let member = self.all.entry(pid).or_insert_with(|| new(tree::parent(pid).unwrap_or(root)));
            if member.slot.as_ref().is_some_and(|known| known.place == place) {
                continue;
            }
            match (self.board.slot(place), &mut member.slot) {
                (Ok(slot), Some(known)) if slot.claim() > known.claim() => {
                    self.replaced.push(std::mem::replace(known, slot));
                }
                // One that is still being claimed may yet be the later.
                (Ok(slot), Some(_)) if slot.claim() > 0 && self.replaced.iter().all(|old| old.place != place) => {
                    self.replaced.push(slot);
                }
                (Ok(slot), vacant @ None) => *vacant = Some(slot),
                _ => {}
            }
        }
        self.most_at_once = self.most_at_once.max(self.all.len());
        for member in self.all.values_mut() {
            let Some(slot) = &member.slot else { continue };
            let own = slot.abilities();
            self.abilities.counts_heap |= own.counts_heap;
            self.abilities.has_agent |= own.has_agent;
            self.abilities.counts_tensors |= own.counts_tensors;
            if member.born.elapsed() >= member.look_at {
                member.look_at = member.born.elapsed().mul_f64(LOOK_RATIO);
                slot.ask_for_look();
            }
        }
    }

    pub fn look_afresh_at(&mut self, pid: u32) {
        if let Some(member) = self.all.get_mut(&pid) {
            (member.born, member.look_at) = (Instant::now(), FIRST_LOOK);
        }
    }

    /// Of those that have gone, once their samples have been read.
    pub fn let_go(&mut self) {
        let is_done =
            |pid: &u32, member: &mut Member| !tree::is_alive(*pid) && member.slot.as_ref().is_none_or(Slot::is_drained);
        let gone: Vec<_> = self.all.extract_if(.., is_done).filter_map(|(_, member)| member.slot).collect();
        self.replaced.drain(..).chain(gone).for_each(|slot| self.board.release(slot));
    }

    /// The process itself, its parent, and so on.
    pub fn lineage(&self, pid: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(pid), |pid| Some(self.all.get(pid)?.parent)).take(self.all.len() + 1)
    }
}
