//! What can end a run.

use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The options or the data cannot work. The message says what to change.
    #[error("{0}")]
    Invalid(String),
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: std::io::Error },
    #[error("{}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: String },
    #[error(
        "the loss stopped being finite at step {step}; try a lower --lr, or --scale-features standard{}",
        kept_step.map_or_else(String::new, |kept| format!(". The model from step {kept} is saved in {}", run_dir.display()))
    )]
    Diverged { step: u64, kept_step: Option<u64>, run_dir: PathBuf },
    #[error(transparent)]
    Compute(#[from] lazygnn_compute::Error),
    #[error(transparent)]
    NoRoom(#[from] lazygnn_graph::memory::NoRoom),
    #[error(transparent)]
    Sampler(#[from] lazygnn_sampler::Error),
    #[error("the pipeline stopped before its last sample")]
    PipelineStopped,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Whether the user can mend it by changing the options or the data.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::Invalid(_) | Self::Unreadable { .. })
    }

    pub(crate) fn reading<Cause: ToString>(path: &Path) -> impl Fn(Cause) -> Self {
        |cause| Self::Unreadable { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn writing(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        |cause| Self::Write { path: path.to_owned(), cause }
    }
}

/// Returns [`Error::Invalid`] with the message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;
