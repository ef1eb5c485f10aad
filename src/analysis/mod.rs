//! What takes several recordings, or several runs. Each returns data, and `report` shows it.

pub mod bisect;
pub mod compare;
pub mod history;
mod journal;
pub mod nightly;
pub mod reduce;
mod summary;
pub mod sweep;

pub use summary::Summary;
