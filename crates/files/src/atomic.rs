//! Writing a file beside its place, and moving it there once it is complete.

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::Path;

/// How the name of an unfinished file starts.
pub const PARTIAL_PREFIX: &str = ".lazygnn-partial-";

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// On any failure, what was at `path` stays as it was.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<()> {
    // Made with `File::create_new`, so that it gets the permissions of any other new file.
    let partial =
        tempfile::Builder::new().prefix(PARTIAL_PREFIX).make_in(folder_of(path), |path| File::create_new(path))?;
    let mut out = BufWriter::with_capacity(1 << 20, partial.as_file());
    write(&mut out)?;
    out.into_inner().map_err(io::IntoInnerError::into_error)?.sync_all()?;
    partial.persist(path)?;
    Ok(())
}
