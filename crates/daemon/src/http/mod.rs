//! The HTTP edge: the routes, and what every request passes through.

mod describe;
mod extract;
mod jobs;
mod token;

use std::sync::Arc;
use std::time::Instant;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, MatchedPath, Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS,
};
use axum::http::{HeaderValue, Method, StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;

pub use self::token::Token;
use crate::error::{Error, Result};
use crate::predictor::Predictor;
use crate::queue::Queue;
use crate::telemetry::Telemetry;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct App {
    pub queue: Arc<Queue>,
    pub telemetry: Arc<Telemetry>,
    pub predictor: Predictor,
    pub token: Token,
}

type Shared = State<Arc<App>>;

pub fn router(app: App) -> Result<Router> {
    let app = Arc::new(app);
    let (dashboard, api) = (Bytes::from(describe::dashboard()?), Json(describe::open_api()?));
    Ok(Router::new()
        .route("/", get(Html(dashboard)))
        .route("/openapi.json", get(api))
        .route("/metrics", get(metrics))
        .route("/v1/jobs", get(jobs::list).post(jobs::submit))
        .route("/v1/jobs/{id}", get(jobs::status))
        .route("/v1/jobs/{id}/cancel", post(jobs::cancel))
        .route("/v1/jobs/{id}/events", get(jobs::events))
        .route("/v1/jobs/{id}/view", get(jobs::view))
        .route("/v1/jobs/{id}/trace", get(jobs::trace))
        .route("/v1/jobs/{id}/model", get(jobs::model))
        .route("/v1/jobs/{id}/report", get(jobs::report))
        .route("/v1/jobs/{id}/predict", post(jobs::predict))
        .fallback(async |uri: Uri| {
            Error::new(StatusCode::NOT_FOUND, format!("there is nothing at {}; see /openapi.json", uri.path()))
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Error::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        })
        .layer(DefaultBodyLimit::max(extract::MAX_BODY_BYTES))
        .layer(from_fn_with_state(app.clone(), token::require))
        .route("/healthz", get(Json(json!({"status": "ok"}))))
        .layer(from_fn_with_state(app.clone(), finish))
        .with_state(app))
}

async fn metrics(State(app): Shared) -> Result<impl IntoResponse> {
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], blocking(move || app.telemetry.metrics.encode(&app.queue.store)).await?))
}

/// Times the request, and tells browsers not to keep, frame or reinterpret the answer.
async fn finish(State(app): Shared, request: Request, next: Next) -> impl IntoResponse {
    let route = request.extensions().get().map_or("other", MatchedPath::as_str).to_owned();
    let (method, began) = (request.method().clone(), Instant::now());
    let response = next.run(request).await;
    tracing::debug!(%method, route, status = response.status().as_u16(), "Answered");
    app.telemetry.metrics.observe_request(route, response.status(), began.elapsed());
    ([(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (X_FRAME_OPTIONS, "DENY")], response)
}

/// For work that may wait on the disk, or take more than a moment.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        if self.status.is_server_error() {
            tracing::error!("{self}");
        }
        let header = match self.status {
            StatusCode::UNAUTHORIZED => Some([(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))]),
            StatusCode::TOO_MANY_REQUESTS => Some([(RETRY_AFTER, HeaderValue::from(1))]),
            _ => None,
        };
        (self.status, header, Json(self)).into_response()
    }
}
