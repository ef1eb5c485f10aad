//! Screens many pieces of code in one process: a few steps of each give its time, its peak, its growth and its result.

use std::time::Instant;

use anyhow::{Context, anyhow};

use super::timing::Timer;
use super::{Driver, receive};
use crate::model::{Cause, RESULT, Site, Stop};
use crate::native::counter::Counter;
use crate::native::messages::{Disturbance, Refused, Reply, Request, Screen, Screened};
use crate::native::wire::Inputs;
use crate::native::{cuda, probe, process};

/// The counter's site for what has no line.
const ANYWHERE: Site = 1;
const MAX_STEPS: u32 = 40;
/// Growth counts if it goes on through so many more stretches of so many steps.
const STRETCHES: usize = 2;
const STEPS_IN_A_STRETCH: u32 = 6;
const STEPS_PROFILED: u64 = 10;
const SECONDS_PROFILED: f64 = 0.01;

struct Screener {
    timer: Timer,
    counter: &'static Counter,
    is_on_gpu: bool,
}

pub fn serve(mut timer: Timer, is_on_gpu: bool, driver: &mut Driver) -> Result<(), Stop> {
    let counter = Counter::attach()?;
    probe::call("count_tensors", Inputs::new().int(0)).context("cannot count tensors")?;
    timer.set_up()?;
    if is_on_gpu {
        cuda::count_tensors()?;
    }
    counter.charge(ANYWHERE);
    let mut screener = Screener { timer, counter, is_on_gpu };
    while let Some(request) = receive() {
        let Request::Screen(screen) = request else { Err(anyhow!("this worker can only screen"))? };
        process::fill_new_blocks(if let Some(Disturbance::Memory(byte)) = screen.disturbance {
            Some(byte)
        } else {
            None
        });
        let screened = screener.screen(&screen);
        screener.timer.session.drop_variables();
        driver.send(&Reply::Screened(screened));
    }
    Ok(())
}

impl Screener {
    fn screen(&mut self, screen: &Screen) -> Result<Screened, Refused> {
        let refused =
            |is_in_setup| move |Stop { cause, diagnostic }| Refused { cause, message: diagnostic.message, is_in_setup };
        let loaded = self.timer.session.replace_code(&screen.setup, &screen.step);
        loaded.map_err(|diagnostic| refused(true)(Stop { cause: Cause::BadInput, diagnostic }))?;
        let before = self.counter.read().total();
        self.timer.set_up().map_err(refused(true))?;
        self.measure(screen, before).map_err(refused(false))
    }

    fn measure(&mut self, screen: &Screen, bytes_before: i64) -> Result<Screened, Stop> {
        let mut screened = Screened::default();
        if screen.disturbance == Some(Disturbance::Seed) {
            tch::manual_seed(1);
        }
        self.timer.session.step_and(0, screen.blocks > 0)?;
        self.timer.wait_for_gpu()?;
        if screen.blocks > 0 {
            screened.result = self.timer.describe(&[(RESULT.into(), screen.blocks)]).concat();
            self.timer.session.drop_result();
        }
        if screen.seconds > 0.0 {
            let at_start = self.live_bytes()?;
            self.counter.take_peak();
            screened.seconds = self.fastest_step(screen.seconds)?;
            screened.peak_bytes = (self.counter.take_peak() - bytes_before) as f64;
            if self.live_bytes()? > at_start {
                screened.growth_bytes = self.steady_growth()?;
            }
        }
        if screen.profiles {
            let profile = self.timer.profile(STEPS_PROFILED, SECONDS_PROFILED)?;
            let each = |seconds: f64| seconds / profile.iterations as f64;
            screened.kernels =
                profile.kernels.iter().map(|own| (own.kernel.clone(), each(own.own_seconds()))).collect();
        }
        Ok(screened)
    }

    fn fastest_step(&mut self, seconds: f64) -> Result<f64, Stop> {
        let (mut fastest, mut total) = (f64::INFINITY, 0.0);
        for done in 1..=MAX_STEPS {
            let started = Instant::now();
            self.timer.session.step(done.into())?;
            self.timer.wait_for_gpu()?;
            let step = started.elapsed().as_secs_f64();
            (fastest, total) = (fastest.min(step), total + step);
            if total >= seconds {
                break;
            }
        }
        Ok(fastest)
    }

    fn steady_growth(&mut self) -> Result<f64, Stop> {
        let mut slowest = f64::INFINITY;
        for _ in 0..STRETCHES {
            let before = self.live_bytes()?;
            (0..STEPS_IN_A_STRETCH).try_for_each(|at| self.timer.session.step(at.into()))?;
            slowest = slowest.min((self.live_bytes()? - before) as f64 / f64::from(STEPS_IN_A_STRETCH));
            if slowest <= 0.0 {
                return Ok(0.0);
            }
        }
        Ok(slowest)
    }

    fn live_bytes(&mut self) -> Result<i64, Stop> {
        if self.is_on_gpu {
            cuda::settle()?;
        }
        Ok(self.counter.read().total())
    }
}
