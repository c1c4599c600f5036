//! Folders that appear whole or not at all.

use std::fs;
use std::io;
use std::path::Path;

use lazygnn_files::PARTIAL_PREFIX;

use crate::error::{Origin, Result};

/// Fails unless `folder` is new or empty.
pub fn check_unused(folder: &Path) -> Result<()> {
    let origin = Origin::of(folder);
    if folder.exists() && folder.read_dir().map_err(|cause| origin.io(cause))?.next().is_some() {
        return Err(origin.invalid("is not empty, and is never overwritten; choose a new folder"));
    }
    Ok(())
}

/// Has `write` fill a hidden folder, whose files then move to `folder`, which must be new or empty.
pub fn write_folder(folder: &Path, write: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    check_unused(folder)?;
    let attempt = || {
        // An existing folder may be a mount point or someone's working directory, so it is filled and not replaced.
        let exists = folder.exists();
        let folder = std::path::absolute(folder)?;
        let home = folder.parent().filter(|_| !exists).unwrap_or(&folder);
        fs::create_dir_all(home)?;
        let mut staging = tempfile::Builder::new().prefix(PARTIAL_PREFIX).tempdir_in(home)?;
        write(staging.path())?;
        if exists {
            for file in staging.path().read_dir()?.collect::<io::Result<Vec<_>>>()? {
                fs::rename(file.path(), folder.join(file.file_name()))?;
            }
        } else {
            fs::rename(staging.path(), &folder)?;
            staging.disable_cleanup(true);
        }
        Ok(())
    };
    attempt().map_err(|cause| Origin::of(folder).io(cause))
}
