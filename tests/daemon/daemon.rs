//! A daemon whose data root is a scratch folder, and the means to talk to it.

use std::io::{BufRead, BufReader, ErrorKind};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use ureq::http::Request;

use crate::eventually;
use crate::support::{Scratch, say_not_run};

/// A process that ends with the test.
pub struct Process(pub Child);

impl Process {
    /// `None`, with a notice, if the program is not on the PATH.
    pub fn if_installed(command: &mut Command) -> Option<Self> {
        match command.spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                say_not_run(format!("{} is not on the PATH", command.get_program().display()));
                None
            }
            child => Some(Self(child.unwrap())),
        }
    }

    /// The exit status, unless the signal itself ended it.
    pub fn stop(&mut self, signal: Signal) -> Option<i32> {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
        self.0.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Reply {
    pub status: u16,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    #[track_caller]
    pub fn refuses(&self, status: u16, words: &str) {
        let cause = self.json(status)["error"].take();
        assert!(cause.as_str().unwrap().contains(words), "{cause} should say {words:?}");
    }
}

pub fn http(method: &str, url: &str, token: Option<&str>, body: &str) -> Result<Reply, ureq::Error> {
    let settings = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    let agent = settings.timeout_global(Some(Duration::from_secs(120))).build().new_agent();
    let request = Request::builder().method(method).uri(url);
    let request =
        token.iter().fold(request, |request, token| request.header("authorization", format!("Bearer {token}")));
    let mut response = if method == "GET" { agent.run(request.body(())?)? } else { agent.run(request.body(body)?)? };
    Ok(Reply { status: response.status().as_u16(), body: response.body_mut().with_config().read_to_vec()? })
}

pub struct Daemon<'a> {
    pub process: Process,
    pub address: String,
    pub token: String,
    scratch: &'a Scratch,
}

impl<'a> Daemon<'a> {
    /// On the CPU unless `flags` name devices. Its state is in `state`, and its log in `log`.
    pub fn start(scratch: &'a Scratch, flags: &str) -> Self {
        Self::with_environment(scratch, flags, &[])
    }

    pub fn with_environment(scratch: &'a Scratch, flags: &str, variables: &[(&str, &str)]) -> Self {
        let devices = if flags.contains("--devices") { "" } else { "--devices cpu" };
        let mut command =
            scratch.command(&format!("serve --listen 127.0.0.1:0 --state state --data-root . {devices} {flags}"));
        for inherited in ["LAZYGNN_TOKEN", "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] {
            command.env_remove(inherited);
        }
        let log = std::fs::File::create(scratch.path("log")).unwrap();
        command.envs(variables.iter().copied()).stdout(Stdio::piped()).stderr(log);
        let (mut process, mut line) = (Process(command.spawn().unwrap()), String::new());
        BufReader::new(process.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let printed = line.trim().strip_prefix("Dashboard: http://").and_then(|rest| rest.split_once("/?token="));
        let (address, token) = printed.unwrap_or_else(|| panic!("the daemon did not start: {}", scratch.read("log")));
        Self { process, address: address.into(), token: token.into(), scratch }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn get(&self, path: &str) -> Reply {
        http("GET", &self.url(path), Some(&self.token), "").unwrap()
    }

    pub fn post(&self, path: &str, body: impl ToString) -> Reply {
        http("POST", &self.url(path), Some(&self.token), &body.to_string()).unwrap()
    }

    /// The job's path.
    pub fn submit(&self, job: Value) -> String {
        format!("/v1/jobs/{}", self.post("/v1/jobs", job).json(201)["id"])
    }

    /// All the job's events, until it has ended.
    pub fn follow(&self, job: &str) -> Vec<Value> {
        let events = self.get(&format!("{job}/events"));
        let data = events.text().lines().filter_map(|line| line.strip_prefix("data:"));
        data.map(|data| serde_json::from_str(data).unwrap()).collect()
    }

    #[track_caller]
    pub fn await_end(&self, job: &str, state: &str) -> Value {
        let job = self.follow(job).pop().unwrap();
        assert_eq!(job["state"], state, "{job}");
        job
    }

    #[track_caller]
    pub fn run(&self, job: Value) -> String {
        let job = self.submit(job);
        self.await_end(&job, "succeeded");
        job
    }

    pub fn await_step(&self, job: &str, step: u64) {
        eventually("a step", || self.get(job).json(200)["progress"]["step"].as_u64().filter(|&now| now >= step));
    }

    /// The lines of the log, which must all be JSON, whose message starts with `words`.
    pub fn logged(&self, words: &str) -> Vec<Value> {
        let log = self.scratch.read("log");
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let lines =
            lines.map(|line| serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("not JSON: {line}")));
        lines.filter(|line| line["message"].as_str().unwrap().starts_with(words)).collect()
    }

    pub fn latest_worker(&self) -> Pid {
        Pid::from_raw(self.logged("Started a worker").pop().unwrap()["pid"].as_i64().unwrap() as i32)
    }
}
