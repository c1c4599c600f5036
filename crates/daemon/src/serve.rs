//! Starting and stopping the daemon.

use std::io::Write;
use std::sync::Arc;
use std::thread;

use tokio::signal::unix::{SignalKind, signal};

use crate::Settings;
use crate::error::{Error, Result};
use crate::http::{App, Token, router};
use crate::predictor::{Predictor, answer_requests};
use crate::queue::Queue;
use crate::supervisor::supervise;
use crate::telemetry::{Telemetry, json_logs};

/// For the requests that wait on the disk.
const BLOCKING_THREADS: usize = 8;

/// Serves until SIGINT or SIGTERM, and then until the running jobs have written a checkpoint. The dashboard's address
/// goes to `out`. This program must call [`crate::work`] when it is run with [`crate::WORKER_COMMAND`].
pub fn serve(settings: &Settings, out: &mut impl Write) -> Result<()> {
    tracing_subscriber::util::SubscriberInitExt::init(json_logs()?);
    let token = Token::from_environment()?;
    let queue = Arc::new(Queue::open(settings)?);
    let telemetry = Arc::new(Telemetry::new()?);
    let (predictor, requests) = Predictor::new();
    let runtime =
        tokio::runtime::Builder::new_current_thread().max_blocking_threads(BLOCKING_THREADS).enable_all().build()?;
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::bind(settings.listen)
            .await
            .map_err(|cause| Error::internal(format!("cannot listen on {}: {cause}", settings.listen)))?;
        let address = listener.local_addr()?;
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut stop_signal = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };

        let mut supervisors = Vec::new();
        for &device in queue.devices.all() {
            let (queue, telemetry) = (queue.clone(), telemetry.clone());
            supervisors.push(thread::spawn(move || supervise(&queue, &telemetry, device)));
        }
        let (shared_queue, shared_telemetry) = (queue.clone(), telemetry.clone());
        thread::spawn(move || answer_requests(&shared_queue, &shared_telemetry, requests));

        tracing::info!(
            %address,
            devices = %queue.devices,
            data_root = %queue.data_root.path().display(),
            warm_bytes_per_worker = queue.warm_bytes,
            "Listening"
        );
        if !address.ip().is_loopback() {
            tracing::warn!("Other machines can connect, and the token travels unencrypted without a TLS proxy");
        }
        writeln!(out, "Dashboard: http://{address}/?token={}", token.for_display())?;
        let app = App { queue: queue.clone(), telemetry: telemetry.clone(), predictor, token };
        tokio::spawn(axum::serve(listener, router(app)?).into_future());

        stop_signal().await;
        tracing::info!("Stopping at a checkpoint; a second signal stops at once");
        queue.close();
        let stopped = tokio::task::spawn_blocking(move || supervisors.into_iter().for_each(|one| drop(one.join())));
        tokio::select! { _ = stopped => {}, () = stop_signal() => {} }
        Ok::<_, Error>(())
    })?;
    runtime.shutdown_background();
    telemetry.flush();
    Ok(())
}
