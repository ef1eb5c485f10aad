//! Screens many pieces of code in one worker, and replaces the worker whenever one of them ends it.

use super::process::{Worker, unexpected};
use super::{Case, Limits, Runtime};
use crate::model::{Cause, Stop};
use crate::native::messages::{Pass, Refused, Reply, Request, Screen, Screened};
use crate::recording::Build;

/// What leaks stays in the worker, which is replaced once it has gained this much.
const MAX_GAIN_BYTES: u64 = 512 << 20;

pub type Screening = Result<Screened, Refused>;

pub struct Screener<'a> {
    runtime: &'a Runtime,
    /// It stands in until there is code to screen.
    case: &'a Case,
    /// The timeout is for each piece of code.
    limits: Limits,
    /// With its bytes when it was new.
    worker: Option<(Worker, u64)>,
}

impl<'a> Screener<'a> {
    pub fn new(runtime: &'a Runtime, case: &'a Case, limits: Limits) -> Screener<'a> {
        Screener { runtime, case, limits, worker: None }
    }

    /// An error is no fault of the code's: a signal came, or no worker starts.
    pub fn screen(&mut self, screen: Screen) -> Result<Screening, Stop> {
        let (setup, was_used) = (screen.setup.clone(), self.worker.is_some());
        let request = Request::Screen(screen);
        let mut screening = self.ask(&request)?;
        // Earlier code may have damaged the heap or the GPU's context, or filled the memory.
        if was_used && self.worker.is_none() && screening.as_ref().is_err_and(|refused| refused.cause != Cause::Timeout)
        {
            screening = self.ask(&request)?;
        }
        if let (Err(refused), None) = (&mut screening, &self.worker) {
            refused.is_in_setup = self.ask(&Request::Screen(Screen { setup, ..Screen::default() }))?.is_err();
        }
        Ok(screening)
    }

    /// With libtorch's own account of itself, while a worker runs.
    pub fn build(&self) -> Build {
        self.runtime.build(self.worker.as_ref().and_then(|(worker, _)| worker.build_config.as_deref()))
    }

    fn ask(&mut self, request: &Request) -> Result<Screening, Stop> {
        self.worker.take_if(|(worker, at_first)| worker.resident_bytes() > *at_first + MAX_GAIN_BYTES);
        let (worker, _) = match &mut self.worker {
            Some(running) => running,
            vacant => {
                let mut worker = Worker::start(self.runtime, self.case, self.limits, Pass::Screen)?;
                // Apart from the code's own time, since a GPU takes seconds to start.
                worker.wait_until_loaded()?;
                worker.allow(Limits::DEFAULT_TIMEOUT);
                worker.ask(&Request::Screen(Screen::default()))?;
                let bytes = worker.resident_bytes();
                vacant.insert((worker, bytes))
            }
        };
        worker.allow(self.limits.timeout);
        match worker.ask(request) {
            Ok(Reply::Screened(screening)) => {
                self.worker.take_if(|_| screening.as_ref().is_err_and(spoils_gpu));
                Ok(screening)
            }
            Ok(_) => Err(unexpected()),
            Err(stop) if stop.cause == Cause::Interrupted => Err(stop),
            Err(Stop { cause, diagnostic }) => {
                self.worker = None;
                Ok(Err(Refused { cause, message: diagnostic.message, is_in_setup: false }))
            }
        }
    }
}

/// After a kernel has failed, so does every later one.
fn spoils_gpu(refused: &Refused) -> bool {
    let signs = ["device-side assert", "illegal", "launch failure", "misaligned address", "EXECUTION_FAILED"];
    refused.cause == Cause::DeviceOutOfMemory
        || refused.message.to_lowercase().contains("cu") && signs.iter().any(|sign| refused.message.contains(sign))
}
