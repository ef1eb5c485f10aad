//! The `torchleak` command as a user runs it, on the real libtorch, which the first test fetches.

mod allocators;
mod analyze;
mod analyze_untidy;
mod bad_input;
mod bisect;
#[cfg(feature = "install")]
mod builds;
mod chromium;
mod commands;
mod compare;
mod export;
mod failures;
mod faults;
mod findings;
mod gpu;
mod harmless;
mod history;
mod hostile;
mod judge;
mod layers;
mod lifetimes;
mod matrix;
mod page;
mod page_in_browser;
mod python_engine;
mod reduce;
mod released;
mod reported;
mod results;
mod sandbox;
mod schema;
mod search_limits;
mod stand_in;
mod terminal;
mod watch;
mod watch_python;
