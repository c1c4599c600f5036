//! Which Python exception stands for each error.

use std::io;

use lazygnn::Error;
use lazygnn_formats::Error as DataError;
use lazygnn_train::Error as TrainingError;
use pyo3::PyErr;
use pyo3::exceptions::{PyConnectionError, PyMemoryError, PyRuntimeError, PyValueError};

pub fn exception(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let message = error.to_string();
    match &error {
        Error::Data(DataError::Io { cause, .. }) | Error::Training(TrainingError::Write { cause, .. })
            if !matches!(cause.kind(), io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof) =>
        {
            io::Error::new(cause.kind(), message).into()
        }
        Error::Data(DataError::Memory { .. } | DataError::NoRoom(_)) => PyMemoryError::new_err(message),
        Error::Data(DataError::Download { .. }) => PyConnectionError::new_err(message),
        _ if error.is_bad_input() => PyValueError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}
