//! Parts of requests. Unlike axum's own extractors, these refuse in JSON.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_LENGTH;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use crate::JobId;
use crate::error::{Error, Result};

pub const MAX_BODY_BYTES: usize = 1 << 20;

pub struct Id(pub JobId);

/// JSON, whatever its stated type: `curl -d` calls it a form.
pub struct Body<T>(pub T);

pub struct Parameters<T>(pub T);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let id = Path::from_request_parts(parts, state).await.map(|Path(id)| Self(id));
        id.map_err(|_| Error::new(StatusCode::NOT_FOUND, "there is no such job: an id is a whole number"))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Parameters<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Query::try_from_uri(&parts.uri).map(|Query(parameters)| Self(parameters)).map_err(Error::invalid)
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let too_large =
            || Error::new(StatusCode::PAYLOAD_TOO_LARGE, format!("a body may have at most {MAX_BODY_BYTES} bytes"));
        let stated = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        if stated > Some(MAX_BODY_BYTES as u64) {
            return Err(too_large());
        }
        let bytes = Bytes::from_request(request, state).await.map_err(|refusal| match refusal.status() {
            StatusCode::PAYLOAD_TOO_LARGE => too_large(),
            status => Error::new(status, refusal),
        })?;
        let body = serde_json::from_slice(&bytes);
        body.map(Self).map_err(|cause| Error::invalid(format!("the body is not the JSON that is expected: {cause}")))
    }
}
