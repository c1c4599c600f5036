//! A blocking client of the API.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use lazygnn_train::Options;
use serde::de::DeserializeOwned;
use serde_json::json;
use ureq::http::Response;
use ureq::{Agent, Body};

use crate::error::{Error, Result};
use crate::{Job, JobId};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Client {
    agent: Agent,
    server: String,
    authorization: String,
}

/// It takes no proxy from the environment and follows no redirect, so credentials go only where they were meant to.
pub fn agent(overall_timeout: Option<Duration>) -> Agent {
    #[allow(deprecated, reason = "ring builds far faster than aws-lc, and downloads use it too")]
    let crypto = rustls::crypto::ring::default_provider().into();
    Agent::config_builder()
        .tls_config(ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(crypto).build())
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_connect(Some(PATIENCE))
        .timeout_global(overall_timeout)
        .build()
        .new_agent()
}

impl Client {
    /// `server` is like `http://127.0.0.1:7420`, and may leave out `http://`.
    pub fn new(server: &str, token: &str) -> Self {
        let scheme = if server.contains("://") { "" } else { "http://" };
        let server = format!("{scheme}{}", server.trim_end_matches('/'));
        Self { agent: agent(None), server, authorization: format!("Bearer {token}") }
    }

    pub fn submit(&self, options: &Options, name: Option<&str>) -> Result<Job> {
        let mut fields = serde_json::to_value(options).map_err(Error::invalid)?;
        fields["name"] = json!(name);
        read(self.post("", &fields.to_string())?)
    }

    /// The newest first.
    pub fn jobs(&self, limit: u32) -> Result<Vec<Job>> {
        read(self.get(&format!("?limit={limit}"))?)
    }

    pub fn cancel(&self, id: JobId) -> Result<Job> {
        read(self.post(&format!("/{id}/cancel"), "")?)
    }

    /// Calls `on_change` until the job has ended, and returns it.
    pub fn follow(&self, id: JobId, mut on_change: impl FnMut(&Job)) -> Result<Job> {
        let events = BufReader::new(self.get(&format!("/{id}/events"))?.into_reader());
        for line in events.lines().map_while(std::io::Result::ok) {
            let Some(data) = line.strip_prefix("data:") else { continue };
            let job: Job = serde_json::from_str(data)?;
            on_change(&job);
            if job.state.is_final() {
                return Ok(job);
            }
        }
        Err(Error::internal(format!("lost the connection to {} before job {id} ended", self.server)))
    }

    fn get(&self, path: &str) -> Result<Body> {
        self.accept(self.agent.get(self.url(path)).header("authorization", &self.authorization).call())
    }

    fn post(&self, path: &str, body: &str) -> Result<Body> {
        let request = self.agent.post(self.url(path)).header("authorization", &self.authorization);
        self.accept(request.content_type("application/json").send(body))
    }

    fn url(&self, path: &str) -> String {
        format!("{}/v1/jobs{path}", self.server)
    }

    fn accept(&self, response: std::result::Result<Response<Body>, ureq::Error>) -> Result<Body> {
        let server = &self.server;
        let response = response.map_err(|cause| {
            Error::internal(format!("cannot reach {server}: {cause}; is `lazygnn serve` running there?"))
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response.into_body());
        }
        let cause = read::<Error>(response.into_body());
        Err(Error::new(status, cause.map_or_else(|_| format!("{server} answered {status}"), |cause| cause.message)))
    }
}

fn read<T: DeserializeOwned>(body: Body) -> Result<T> {
    serde_json::from_reader(BufReader::new(body.into_reader()))
        .map_err(|cause| Error::internal(format!("the answer is not that of a lazygnn daemon: {cause}")))
}
