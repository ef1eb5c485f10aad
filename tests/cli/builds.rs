//! `torchleak torch`, and every way to name or get a libtorch, against indexes on the loopback interface.

mod channels;
pub mod fakes;
mod faults;
mod manifests;
mod network;
mod official;
mod paths;
mod python;
pub mod server;
mod store;
mod user;
mod wheels;
