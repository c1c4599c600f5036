//! Keeping jobs to the data below one folder.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Component, Path, PathBuf};

use lazygnn_train::options::Source;
use walkdir::WalkDir;

use crate::error::{Error, Result};

/// A file of a Planetoid data set stands for all those beside it whose names start like this.
const PLANETOID_PREFIX: &[u8] = b"ind.";

pub struct DataRoot(PathBuf);

/// Differs once a file of the data has been added, removed or changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(u64);

impl DataRoot {
    pub fn open(path: &Path) -> Result<Self> {
        let root = path.canonicalize().ok().filter(|root| root.is_dir());
        root.map(Self).ok_or_else(|| Error::invalid(format!("--data-root {} is not a folder", path.display())))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Fails unless all that `source` could read, from this folder, exists and lies within it.
    pub fn check(&self, source: &Source) -> Result<Fingerprint> {
        let is_built_in = |name: &&PathBuf| {
            name.to_str().is_some_and(lazygnn_formats::is_built_in) && self.0.join(name).symlink_metadata().is_err()
        };
        let data = source.data.iter().filter(|name| !is_built_in(name));
        let tables = [&source.edges, &source.nodes, &source.features, &source.labels].into_iter().flatten();
        let mut hasher = DefaultHasher::new();
        for path in data.chain(tables) {
            self.check_path(path, &mut hasher).map_err(|cause| {
                let cause = match cause.kind() {
                    io::ErrorKind::NotFound => "there is no such file or folder below the data root".into(),
                    _ => cause.to_string(),
                };
                Error::invalid(format!("cannot use `{}`: {cause}", path.display()))
            })?;
        }
        Ok(Fingerprint(hasher.finish()))
    }

    fn check_path(&self, relative: &Path, hasher: &mut impl Hasher) -> io::Result<()> {
        if !relative.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(io::Error::other("a path must be relative to the data root, without `..`"));
        }
        let path = self.0.join(relative);
        self.check_tree(&path, hasher)?;
        let is_planetoid =
            |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PLANETOID_PREFIX));
        if let Some(folder) = path.parent().filter(|_| path.is_file() && is_planetoid(&path)) {
            for sibling in WalkDir::new(folder).min_depth(1).max_depth(1).sort_by_file_name() {
                let sibling = sibling?;
                if is_planetoid(sibling.path()) {
                    self.check_tree(sibling.path(), hasher)?;
                }
            }
        }
        Ok(())
    }

    fn check_tree(&self, top: &Path, hasher: &mut impl Hasher) -> io::Result<()> {
        self.check_link(top)?;
        for entry in WalkDir::new(top).follow_links(true).sort_by_file_name() {
            let entry = entry.map_err(io::Error::other)?;
            if entry.path_is_symlink() {
                self.check_link(entry.path())?;
            }
            let file = entry.metadata()?;
            // Reading a named pipe or a device might never end.
            if !file.is_file() && !file.is_dir() {
                return Err(io::Error::other(format!("`{}` is no ordinary file", self.relative(entry.path()))));
            }
            (entry.path(), file.len(), file.modified()?).hash(hasher);
        }
        Ok(())
    }

    fn check_link(&self, path: &Path) -> io::Result<()> {
        if path.canonicalize()?.starts_with(&self.0) {
            return Ok(());
        }
        Err(io::Error::other(format!("a symbolic link leads `{}` outside the data root", self.relative(path))))
    }

    fn relative<'a>(&self, path: &'a Path) -> std::path::Display<'a> {
        path.strip_prefix(&self.0).unwrap_or(path).display()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_only_while_they_stay_below_the_root() {
        let scratch = tempfile::tempdir().unwrap();
        let at = |path: &str| scratch.path().join(path);
        for file in ["root/good/edges.csv", "root/deep/raw/a", "root/planetoid/ind.a.x", "root-private/secret"] {
            fs::create_dir_all(at(file).parent().unwrap()).unwrap();
            fs::write(at(file), "").unwrap();
        }
        symlink("good", at("root/alias")).unwrap();
        for link in ["root/out", "root/cora", "root/deep/raw/b", "root/planetoid/ind.a.y"] {
            symlink(at("root-private"), at(link)).unwrap();
        }
        let root = DataRoot::open(&at("root")).unwrap();
        for data in ["good", "./good/edges.csv", "alias", "demo", "pubmed"] {
            root.check(&Source::at(data)).unwrap();
        }
        let refusal = |data: &Path| root.check(&Source::at(data)).unwrap_err().message;
        for data in ["out", "out/secret", "cora", "deep", "planetoid/ind.a.x", "."] {
            assert!(refusal(data.as_ref()).contains("outside the data root"), "{data}");
        }
        for data in [at("root/good"), "../root-private".into(), "good/../../absent".into()] {
            assert!(refusal(&data).contains("must be relative"), "{data:?}");
        }
        assert!(refusal("absent".as_ref()).contains("no such file"));
    }
}
