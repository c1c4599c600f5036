//! The host's memory limit, and arrays that go to disk when it is reached. Nothing here knows of graphs.
//!
//! An array on disk is still mapped, so any code gives the right result on it. To stay within the limit as well, code
//! either copies what it needs with [`Pages::read`], or goes through the array in order and calls [`release`] behind it.

mod disk;
mod host;
mod limit;
mod mappings;
mod pages;
mod spool;

pub use disk::{NoRoom, store_bytes_read};
pub use host::HostMemory;
pub use limit::{Limit, has_room, limit, piece_bytes};
pub use mappings::{release, release_span, sweep};
pub use pages::{Pages, prefetch};
pub use spool::Spool;
