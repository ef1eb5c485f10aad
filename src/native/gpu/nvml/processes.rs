//! What nvidia-smi would show for other processes, which can only be known by their IDs.

use indexmap::IndexSet;

use super::{BETWEEN_READINGS, Card, Scope};
use crate::util::Throttle;

const NOT_LISTED: &str = "NVML does not list the process, as happens in a container";

pub struct ProcessMeter {
    cards: Result<Vec<Card>, String>,
    throttle: Throttle,
    /// NVML's indices of the cards on which a process was found, the earliest first.
    found_on: IndexSet<usize>,
}

impl ProcessMeter {
    pub fn open() -> ProcessMeter {
        ProcessMeter { cards: Card::all(), throttle: Throttle::every(BETWEEN_READINGS), found_on: IndexSet::new() }
    }

    /// Whether a reading may be taken now. It then counts as taken.
    pub fn is_due(&mut self) -> bool {
        self.cards.is_ok() && self.throttle.run(|| ()).is_some()
    }

    /// On all cards together. `None` if none of them is listed, or if a card that they have used did not answer.
    /// Another card may never answer, as one with MIG does not.
    pub fn bytes(&mut self, pids: &[u32]) -> Option<i64> {
        let mut total = None;
        for (index, card) in self.cards.iter().flatten().enumerate() {
            let listing = match card.compute_processes() {
                Ok(listing) => listing,
                Err(_) if self.found_on.contains(&index) => return None,
                Err(_) => continue,
            };
            for bytes in pids.iter().filter_map(|pid| listing.bytes_of(*pid)) {
                *total.get_or_insert(0) += bytes;
                self.found_on.insert(index);
            }
        }
        total
    }

    pub fn scope(&self) -> Scope {
        match (&self.cards, self.found_on.first()) {
            (Err(why), _) => Scope::Unavailable(why.clone()),
            (_, None) => Scope::Unavailable(NOT_LISTED.into()),
            _ => Scope::Process,
        }
    }

    /// The index, name and size of the card on which a process was first found.
    pub fn card(&self) -> Option<(i8, String, u64)> {
        let index = *self.found_on.first()?;
        let (name, bytes) = self.cards.as_ref().ok()?[index].name_and_size()?;
        Some((index as i8, name, bytes))
    }
}
