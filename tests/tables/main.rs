//! From the user's own tables to predictions, on the real binary.

#[path = "../support/mod.rs"]
mod support;

mod features;
mod identity;
mod output;
mod sample;
mod stores;
