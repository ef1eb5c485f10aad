//! What nvidia-smi would show for other processes, which can only be known by their IDs.

use super::{BETWEEN_READINGS, Card, Scope};
use crate::util::Throttle;

const NOT_LISTED: &str = "NVML does not list the process, as happens in a container";

pub struct ProcessMeter {
    cards: Result<Vec<Card>, String>,
    throttle: Throttle,
    /// NVML's index of the first card on which a process was found.
    found_on: Option<usize>,
}

impl ProcessMeter {
    pub fn open() -> ProcessMeter {
        ProcessMeter { cards: Card::all(), throttle: Throttle::every(BETWEEN_READINGS), found_on: None }
    }

    /// Whether a reading may be taken now. It then counts as taken.
    pub fn is_due(&mut self) -> bool {
        self.cards.is_ok() && self.throttle.run(|| ()).is_some()
    }

    /// On all cards together. `None` if none of them is listed, or if a card did not answer.
    pub fn bytes(&mut self, pids: &[u32]) -> Option<i64> {
        let mut total = None;
        for (index, card) in self.cards.iter().flatten().enumerate() {
            let listing = card.compute_processes().ok()?;
            for bytes in pids.iter().filter_map(|pid| listing.bytes_of(*pid)) {
                *total.get_or_insert(0) += bytes;
                self.found_on.get_or_insert(index);
            }
        }
        total
    }

    pub fn scope(&self) -> Scope {
        match (&self.cards, self.found_on) {
            (Err(why), _) => Scope::Unavailable(why.clone()),
            (_, None) => Scope::Unavailable(NOT_LISTED.into()),
            _ => Scope::Process,
        }
    }

    /// The index, name and size of the card on which a process was first found.
    pub fn card(&self) -> Option<(i8, String, u64)> {
        let (name, bytes) = self.cards.as_ref().ok()?[self.found_on?].name_and_size()?;
        Some((self.found_on? as i8, name, bytes))
    }
}
