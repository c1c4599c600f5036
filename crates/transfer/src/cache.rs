//! Compiled kernels on disk. An entry is its image's SHA-256 and then the image.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{env, fs};

use sha2::{Digest, Sha256};

use crate::Result;

pub(crate) struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    pub fn of_user() -> Self {
        let setting = env::var_os("LAZYGNN_CACHE").filter(|root| !root.is_empty()).map(PathBuf::from);
        let root = setting.or_else(|| Some(dirs::cache_dir()?.join("lazygnn")));
        Self { folder: root.map(|root| root.join("kernels")) }
    }

    /// The image stored under `key`, or else the one that `compile` makes. A cache that fails only costs time.
    pub fn get_or(&self, key: &[&str], compile: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let Some(folder) = &self.folder else { return compile() };
        let hash = key.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0]));
        let path = folder.join(format!("{:x}.cubin", hash.finalize()));
        if let Ok(entry) = fs::read(&path)
            && let Some((checksum, image)) = entry.split_at_checked(Sha256::output_size())
            && Sha256::digest(image)[..] == *checksum
        {
            return Ok(image.to_vec());
        }
        let image = compile()?;
        let store = || -> io::Result<()> {
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&Sha256::digest(&image))?;
            file.write_all(&image)?;
            file.persist(&path)?;
            Ok(())
        };
        if let Err(error) = store() {
            tracing::debug!("cannot cache a kernel in {}: {error}", folder.display());
        }
        Ok(image)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get(cache: &Cache, key: &[&str], fresh: &str) -> String {
        String::from_utf8(cache.get_or(key, || Ok(fresh.into())).unwrap()).unwrap()
    }

    #[test]
    fn an_entry_serves_only_its_own_key() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache { folder: Some(root.path().join("kernels")) };
        assert_eq!(get(&cache, &["ab", "c"], "first"), "first");
        assert_eq!(get(&cache, &["ab", "c"], "second"), "first");
        assert_eq!(get(&cache, &["a", "bc"], "third"), "third");
    }

    #[test]
    fn a_corrupt_entry_is_replaced() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache { folder: Some(root.path().into()) };
        get(&cache, &["key"], "first");
        let path = fs::read_dir(root.path()).unwrap().next().unwrap().unwrap().path();
        for len in [0, 10, 34] {
            fs::File::options().write(true).open(&path).unwrap().set_len(len).unwrap();
            let fresh = format!("after {len}");
            assert_eq!(get(&cache, &["key"], &fresh), fresh);
            assert_eq!(get(&cache, &["key"], "unused"), fresh);
        }
    }

    #[test]
    fn a_folder_that_cannot_be_made_is_no_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(get(&Cache { folder: Some(file.path().join("kernels")) }, &["key"], "fresh"), "fresh");
    }
}
