//! What can go wrong, and where.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use lazygnn_graph::AssemblyError;
use lazygnn_graph::memory::NoRoom;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message is complete: it names the file and holds the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{file}: {cause}")]
    Invalid { file: String, cause: String },
    #[error("{file}: {cause}")]
    Io { file: String, cause: io::Error },
    #[error("{what} needs {:.1} GiB of memory, which is more than this machine offers", *.bytes as f64 / (1u64 << 30) as f64)]
    Memory { what: String, bytes: usize },
    #[error(transparent)]
    NoRoom(#[from] NoRoom),
    #[error("cannot generate this graph: {0}")]
    Shape(String),
    #[error(
        "cannot download {url}: {cause}. Set LAZYGNN_MIRROR to another address that serves these files, \
         or copy them by hand into {}: {files}",
        .folder.display()
    )]
    Download { url: String, cause: String, folder: PathBuf, files: String },
}

impl Error {
    /// Whether the fault lies in what the user gave, and not in the machine or the network.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Invalid { .. } | Self::Shape(_) => true,
            Self::Io { cause, .. } => matches!(
                cause.kind(),
                ErrorKind::NotFound
                    | ErrorKind::PermissionDenied
                    | ErrorKind::IsADirectory
                    | ErrorKind::NotADirectory
                    | ErrorKind::InvalidData
                    | ErrorKind::InvalidInput
                    | ErrorKind::UnexpectedEof
            ),
            Self::Memory { .. } | Self::NoRoom(_) | Self::Download { .. } => false,
        }
    }
}

/// A file, or a named part of one, as messages call it.
#[derive(Clone, Debug)]
pub(crate) struct Origin(String);

impl Origin {
    pub fn of(path: &Path) -> Self {
        Self(path.display().to_string())
    }

    pub fn part(&self, name: &str) -> Self {
        Self(format!("{}, `{name}`", self.0))
    }

    pub fn invalid(&self, cause: impl Display) -> Error {
        Error::Invalid { file: self.0.clone(), cause: cause.to_string() }
    }

    pub fn unassembled(&self, cause: AssemblyError) -> Error {
        if let AssemblyError::NoRoom(cause) = cause { cause.into() } else { self.invalid(cause) }
    }

    pub fn io(&self, cause: io::Error) -> Error {
        Error::Io { file: self.0.clone(), cause }
    }

    /// Refuses an array that the allocator would abort on. The trial reservation touches no page.
    pub fn check_memory<T>(&self, rows: usize, width: usize) -> Result<()> {
        let bytes = rows.saturating_mul(width).saturating_mul(size_of::<T>());
        let mut trial = Vec::<u8>::new();
        trial.try_reserve_exact(bytes).map_err(|_| Error::Memory { what: self.0.clone(), bytes })?;
        std::hint::black_box(trial);
        Ok(())
    }
}

impl From<&str> for Origin {
    fn from(name: &str) -> Self {
        Self(name.to_owned())
    }
}
