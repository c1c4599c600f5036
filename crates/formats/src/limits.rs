//! The sizes beyond which data is refused. `docs/data.md` lists them for users.

pub const NODES: usize = u32::MAX as usize;
pub const FEATURES: usize = 1 << 24;
pub const CLASSES: usize = 1 << 16;
pub const PICKLE_BYTES: u64 = 1 << 30;
pub const PICKLE_OPERATIONS: usize = 1 << 24;
/// NumPy's own default.
pub const NPY_HEADER_BYTES: usize = 10_000;
pub const DOWNLOAD_BYTES: u64 = 64 << 20;
/// Each column is a mapping of its own, and Linux allows a process 65,530.
pub const COLUMNS: usize = 50_000;
pub const ROW_BYTES: usize = 16 << 20;
