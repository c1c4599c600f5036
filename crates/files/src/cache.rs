//! Results that are slow to make, kept on disk. An entry is its content's SHA-256 and then the content.

use std::io::Write;
use std::path::PathBuf;
use std::{env, fs};

use sha2::{Digest, Sha256};

use crate::write_atomically;

/// `$LAZYGNN_CACHE`, or `lazygnn` in the platform's cache folder.
pub fn cache_folder() -> Option<PathBuf> {
    let setting = env::var_os("LAZYGNN_CACHE").filter(|root| !root.is_empty()).map(PathBuf::from);
    setting.or_else(|| Some(dirs::cache_dir()?.join("lazygnn")))
}

pub struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    /// The folder `name` in the user's cache.
    pub fn of_user(name: &str) -> Self {
        Self { folder: cache_folder().map(|root| root.join(name)) }
    }

    /// What is stored under `key`, or else what `make` gives. A cache that fails only costs time.
    pub fn get_or<E>(&self, key: &[impl AsRef<[u8]>], make: impl FnOnce() -> Result<Vec<u8>, E>) -> Result<Vec<u8>, E> {
        let Some(folder) = &self.folder else { return make() };
        let hash = key.iter().fold(Sha256::new(), |hash, part| hash.chain_update(Sha256::digest(part)));
        let path = folder.join(format!("{:x}", hash.finalize()));
        if let Ok(entry) = fs::read(&path)
            && let Some((checksum, content)) = entry.split_at_checked(Sha256::output_size())
            && Sha256::digest(content)[..] == *checksum
        {
            return Ok(content.to_vec());
        }
        let content = make()?;
        let store = || {
            write_atomically(&path, |out| {
                out.write_all(&Sha256::digest(&content)).and_then(|()| out.write_all(&content))
            })
        };
        if let Err(error) = fs::create_dir_all(folder).and_then(|()| store()) {
            tracing::debug!("cannot write to the cache in {}: {error}", folder.display());
        }
        Ok(content)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get(cache: &Cache, key: &[&str], fresh: &str) -> String {
        String::from_utf8(cache.get_or(key, || Ok::<_, ()>(fresh.into())).unwrap()).unwrap()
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
