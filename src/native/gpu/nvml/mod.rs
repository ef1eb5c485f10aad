//! The `device_driver` layer: device memory as NVML, and so nvidia-smi, reports it.

mod card;
mod identify;
mod processes;
#[cfg(test)]
mod stand_in;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use card::Card;
pub use processes::ProcessMeter;

use crate::model::Scope;

/// NVML can take a millisecond to answer, for each card.
pub const BETWEEN_READINGS: Duration = Duration::from_millis(100);

pub struct Meter {
    scope: Scope,
    card: Option<Card>,
    /// NVML's number for this process, which need not be our own. Without it the whole card is read.
    pid: Option<u32>,
}

impl Meter {
    /// Call it in the process to be measured, before that has a CUDA context.
    ///
    /// `hold(n)` makes the process hold exactly `n` bytes on the device beyond its context; `n` is a multiple
    /// of 2 MiB. The first and the last call are `hold(0)`. The first creates the context, and only its
    /// error is returned.
    pub fn attach<E>(card: Result<Card, String>, mut hold: impl FnMut(u64) -> Result<(), E>) -> Result<Meter, E> {
        let card = match card {
            Ok(card) => card,
            Err(reason) => return hold(0).map(|()| Meter::unavailable(reason)),
        };
        let before = card.compute_processes();
        hold(0)?;
        let pid = before.and_then(|before| identify::own_entry(&card, &before, |bytes| hold(bytes).is_ok()));
        Ok(match pid {
            Ok(pid) => Meter { scope: Scope::Process, card: Some(card), pid: Some(pid) },
            Err(reason) => match card.used_bytes() {
                Ok(_) => Meter { scope: Scope::Card(reason), card: Some(card), pid: None },
                Err(second) if second == reason => Meter::unavailable(reason),
                Err(second) => Meter::unavailable(format!("{reason}, and {second}")),
            },
        })
    }

    fn unavailable(reason: String) -> Meter {
        Meter { scope: Scope::Unavailable(reason), card: None, pid: None }
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// What nvidia-smi would show for this process, or for the card under [`Scope::Card`].
    /// `None` if this reading failed: another scope's figure would be a step in the curve.
    pub fn bytes(&self) -> Option<i64> {
        let card = self.card.as_ref()?;
        match self.pid {
            Some(pid) => card.compute_processes().ok()?.bytes_of(pid),
            None => card.used_bytes().ok(),
        }
    }
}
