//! Predictions have a worker process of their own, on the CPU, so they never wait for a job to end.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use axum::http::StatusCode;
use serde_json::value::RawValue;
use tokio::sync::oneshot;

use crate::error::{Error, Result};
use crate::queue::Queue;
use crate::telemetry::Telemetry;
use crate::worker::{Message, Order, Worker};

const MAX_WAITING: usize = 64;

pub type Request = (Order, oneshot::Sender<Result<Box<RawValue>>>);

pub struct Predictor(SyncSender<Request>);

impl Predictor {
    /// The requests are for [`answer_requests`].
    pub fn new() -> (Self, Receiver<Request>) {
        let (sender, requests) = sync_channel(MAX_WAITING);
        (Self(sender), requests)
    }

    pub async fn predict(&self, order: Order) -> Result<Box<RawValue>> {
        let (reply, answer) = oneshot::channel();
        self.0.try_send((order, reply)).map_err(|_| {
            Error::new(StatusCode::TOO_MANY_REQUESTS, format!("{MAX_WAITING} predictions are waiting; try again later"))
        })?;
        answer.await.map_err(Error::internal)?
    }
}

pub fn answer_requests(queue: &Queue, telemetry: &Telemetry, requests: Receiver<Request>) {
    let mut worker = Worker::new(queue, telemetry, "predictor".into());
    for (order, reply) in requests.into_iter().filter(|(_, reply)| !reply.is_closed()) {
        let answer = worker.send(&order).and_then(|()| match worker.receive()? {
            Message::Predicted(body) => Ok(body),
            _ => Err(worker.misbehaved()),
        });
        // The client may have gone meanwhile.
        let _ = reply.send(answer);
    }
}
