//! Why something was refused, or failed.

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};

/// The status is that of the HTTP answer, and the rest is its body.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    #[serde(skip)]
    pub(crate) status: StatusCode,
    #[serde(rename = "error")]
    pub(crate) message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn internal(message: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub fn from_cause(cause: impl ToString, is_bad_input: bool) -> Self {
        if is_bad_input { Self::invalid(cause) } else { Self::internal(cause) }
    }

    /// Whether the caller can mend it by asking for something else.
    pub fn is_bad_input(&self) -> bool {
        self.status.is_client_error() && self.status != StatusCode::TOO_MANY_REQUESTS
    }
}

impl From<lazygnn_train::Error> for Error {
    fn from(error: lazygnn_train::Error) -> Self {
        let is_bad_input = error.is_bad_input() || matches!(error, lazygnn_train::Error::Diverged { .. });
        Self::from_cause(error, is_bad_input)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        Self::internal(format!("the job database failed: {cause}"))
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::internal(cause)
    }
}

impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        Self::internal(cause)
    }
}
