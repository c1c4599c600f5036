//! `.npz` files: zip archives of arrays, of which only those asked for are read.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use zip::{CompressionMethod, ZipArchive};

use super::array::{Array, Header};
use super::source::Source;
use crate::error::{Origin, Result};

/// Deflate cannot shrink anything by more than this.
const BEST_DEFLATE_RATIO: u64 = 1032;

pub struct Archive {
    pub origin: Origin,
    path: PathBuf,
    len: u64,
    zip: ZipArchive<BufReader<File>>,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        let origin = Origin::of(path);
        let file = File::open(path).map_err(|cause| origin.io(cause))?;
        let len = file.metadata().map_err(|cause| origin.io(cause))?.len();
        let zip = ZipArchive::new(BufReader::new(file))
            .map_err(|cause| origin.invalid(format!("is not an .npz archive, or is cut short ({cause})")))?;
        Ok(Self { origin, path: path.to_owned(), len, zip })
    }

    pub fn has(&self, key: &str) -> bool {
        self.index_of(key).is_some()
    }

    pub fn array(&mut self, key: &str) -> Result<Array> {
        Array::from_npy(self.member(key)?)
    }

    /// A short string, stored as bytes or as UTF-32.
    pub fn ascii(&mut self, key: &str) -> Result<String> {
        let source = self.member(key)?;
        let header = Header::read(&source)?;
        let text = source.front(header.len + 64)?.split_off(header.len);
        Ok(text.into_iter().filter(u8::is_ascii_graphic).map(char::from).collect())
    }

    fn index_of(&self, key: &str) -> Option<usize> {
        self.zip.index_for_name(&format!("{key}.npy"))
    }

    fn member(&mut self, key: &str) -> Result<Source> {
        let index = self.index_of(key).ok_or_else(|| self.origin.invalid(format!("has no array named `{key}`")))?;
        let origin = self.origin.part(key);
        let member = self.zip.by_index_raw(index).map_err(|cause| origin.invalid(cause))?;
        let (source, ratio): (fn(_, _, _, _, _) -> _, _) = match member.compression() {
            _ if member.encrypted() => return Err(origin.invalid("is encrypted")),
            CompressionMethod::Stored => (Source::stored_member, 1),
            CompressionMethod::Deflated => (Source::deflated_member, BEST_DEFLATE_RATIO),
            other => return Err(origin.invalid(format!("is compressed with {other}, which NumPy does not write"))),
        };
        let (packed, len) = (member.compressed_size(), member.size());
        match member.data_start() {
            Some(start) if start.saturating_add(packed) <= self.len && len <= packed.saturating_mul(ratio) => {
                Ok(source(origin, self.path.clone(), start, len, member.crc32()))
            }
            _ => Err(origin.invalid(format!("claims {len} bytes, which the archive cannot hold"))),
        }
    }
}
