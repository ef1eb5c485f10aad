//! `torchleak torch`, and every way to name or get a libtorch, against indexes on the loopback interface.

mod channels;
mod fakes;
mod faults;
mod manifests;
mod network;
mod paths;
mod python;
mod server;
mod store;
mod user;
mod wheels;
