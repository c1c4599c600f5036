//! The routes under `/v1/jobs`.

use std::io::ErrorKind;
use std::path::PathBuf;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use lazygnn_train::{MODEL, REPORT};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio_util::io::ReaderStream;

use super::extract::{Body, Id, Parameters};
use super::{App, Shared, blocking};
use crate::error::{Error, Result};
use crate::job::{Job, JobId, JobState, Submission};
use crate::lock;
use crate::queue::{Running, TRACE, VIEW};
use crate::worker::Order;

const MAX_LISTED: u32 = 1000;
const JSON: &str = "application/json";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    state: Option<JobState>,
    before: Option<JobId>,
    limit: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nodes {
    ids: Vec<Value>,
}

pub async fn submit(State(app): Shared, Body(fields): Body<Map<String, Value>>) -> Result<impl IntoResponse> {
    let job = blocking(move || app.queue.get(app.queue.submit(&Submission::new(fields)?)?)).await?;
    Ok((StatusCode::CREATED, [(LOCATION, format!("/v1/jobs/{}", job.id))], Json(job)))
}

pub async fn list(State(app): Shared, Parameters(selection): Parameters<Selection>) -> Result<Response> {
    let (before, limit) = (selection.before.unwrap_or(JobId::MAX), selection.limit.unwrap_or(MAX_LISTED));
    if limit > MAX_LISTED {
        return Err(Error::invalid(format!("`limit` is at most {MAX_LISTED}; `before` gives older jobs")));
    }
    blocking(move || {
        let jobs = app.queue.store.list(selection.state, before, limit)?;
        Ok(Json(jobs.into_iter().map(|job| app.queue.with_progress(job)).collect::<Vec<_>>()).into_response())
    })
    .await
}

/// One row takes microseconds to read, so it does not queue behind the writes on the blocking threads.
pub async fn status(State(app): Shared, Id(id): Id) -> Result<Json<Job>> {
    app.queue.get(id).map(Json)
}

pub async fn cancel(State(app): Shared, Id(id): Id) -> Result<Json<Job>> {
    blocking(move || app.queue.cancel(id)).await.map(Json)
}

/// The job now, and again whenever it has changed, until it ends. A slow reader skips to the latest.
pub async fn events(State(app): Shared, Id(id): Id) -> Result<impl IntoResponse> {
    let changes = app.queue.changes();
    app.queue.get(id)?;
    let events = stream::try_unfold(Some((app, changes, String::new())), move |following| async move {
        let Some((app, mut changes, sent)) = following else { return Ok(None) };
        loop {
            let job = app.queue.get(id)?;
            let text = serde_json::to_string(&job)?;
            if text != sent {
                let event = Event::default().data(&text);
                return Ok::<_, Error>(Some((event, (!job.state.is_final()).then_some((app, changes, text)))));
            }
            changes.changed().await.map_err(Error::internal)?;
        }
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}

pub async fn view(State(app): Shared, Id(id): Id) -> Result<Response> {
    let write = |job: &Job, running: &Running| Ok(serde_json::to_vec(&running.view(job.device))?);
    live_or_saved(&app, id, VIEW, write, "has not trained").await
}

pub async fn trace(State(app): Shared, Id(id): Id) -> Result<Response> {
    let write = |_: &Job, running: &Running| {
        let (trace, mut text) = (lock(&running.trace).clone(), Vec::new());
        trace.write_chrome_trace(0, &mut text)?;
        Ok(text)
    };
    live_or_saved(&app, id, TRACE, write, "has no trace: it has not trained, or its trace has been pruned").await
}

async fn live_or_saved(
    app: &App,
    id: JobId,
    name: &str,
    write: fn(&Job, &Running) -> Result<Vec<u8>>,
    if_absent: &str,
) -> Result<Response> {
    let job = app.queue.get(id)?;
    match app.queue.running(id) {
        Some(running) => Ok(([(CONTENT_TYPE, JSON)], blocking(move || write(&job, &running)).await?).into_response()),
        None => download(id, app.queue.job_folder(id).join(name), JSON, if_absent).await,
    }
}

pub async fn model(State(app): Shared, Id(id): Id) -> Result<Response> {
    ended(&app, id)?;
    download(id, app.queue.run_folder(id).join(MODEL), "application/octet-stream", "left no model").await
}

pub async fn report(State(app): Shared, Id(id): Id) -> Result<Response> {
    ended(&app, id)?;
    download(id, app.queue.run_folder(id).join(REPORT), "text/html; charset=utf-8", "left no report").await
}

pub async fn predict(State(app): Shared, Id(id): Id, Body(Nodes { ids }): Body<Nodes>) -> Result<impl IntoResponse> {
    let (job, run) = (ended(&app, id)?, app.queue.run_folder(id));
    if !tokio::fs::try_exists(run.join(MODEL)).await? {
        return Err(Error::new(StatusCode::NOT_FOUND, format!("job {id} left no model")));
    }
    let as_text = |id| match id {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        other => Err(Error::invalid(format!("an id is a text or a number, not {other}"))),
    };
    let ids = ids.into_iter().map(as_text).collect::<Result<_>>()?;
    let source = job.training_options()?.source.into();
    app.predictor.predict(Order::Predict { source, run, ids }).await.map(Json)
}

fn ended(app: &App, id: JobId) -> Result<Job> {
    let job = app.queue.get(id)?;
    if !job.state.is_final() {
        return Err(Error::new(StatusCode::CONFLICT, format!("job {id} is still {}", job.state)));
    }
    Ok(job)
}

async fn download(id: JobId, path: PathBuf, content_type: &str, if_absent: &str) -> Result<Response> {
    let file = tokio::fs::File::open(&path).await.map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => Error::new(StatusCode::NOT_FOUND, format!("job {id} {if_absent}")),
        _ => cause.into(),
    })?;
    let name = path.file_name().unwrap_or_default().display();
    let headers = [
        (CONTENT_TYPE, content_type.to_owned()),
        (CONTENT_LENGTH, file.metadata().await?.len().to_string()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"job-{id}-{name}\"")),
    ];
    Ok((headers, axum::body::Body::from_stream(ReaderStream::with_capacity(file, 1 << 18))).into_response())
}
