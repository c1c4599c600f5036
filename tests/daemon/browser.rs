//! Headless Chromium, driven through WebDriver.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::daemon::{Process, http};
use crate::eventually;

pub struct Browser {
    session: String,
    _driver: Process,
}

impl Browser {
    /// `None` without `chromedriver`.
    pub fn start() -> Option<Self> {
        let mut driver = Process::if_installed(Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()))?;
        let mut lines = BufReader::new(driver.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port = lines.find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', ""))).unwrap();
        let mut flags = vec!["--headless", "--window-size=1400,1000", "--disable-gpu", "--disable-component-update"];
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // Chromium has no sandbox for root.
        flags.extend(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let sessions = format!("http://127.0.0.1:{port}/session");
        let session = post(&sessions, json!({"capabilities": {"alwaysMatch": wanted}}));
        Some(Self { session: format!("{sessions}/{}", session["sessionId"].as_str().unwrap()), _driver: driver })
    }

    pub fn open(&self, url: &str) {
        self.post("url", json!({"url": url}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text of each match.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = format!("[...document.querySelectorAll({})].map((node) => node.innerText)", json!(selector));
        serde_json::from_value(self.evaluate(&texts)).unwrap()
    }

    /// Waits until a match holds `words`, and gives its text.
    #[track_caller]
    pub fn await_text(&self, selector: &str, words: &str) -> String {
        eventually(&format!("{words:?} in {selector}"), || {
            self.texts(selector).into_iter().find(|text| text.contains(words))
        })
    }

    pub fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.find(selector)), json!({}));
    }

    pub fn fill(&self, selector: &str, text: &str) {
        let field = self.find(selector);
        self.post(&format!("{field}/clear"), json!({}));
        self.post(&format!("{field}/value"), json!({"text": text}));
    }

    /// Exceptions, and breaches of the content security policy.
    pub fn script_errors(&self) -> Vec<Value> {
        let entries: Vec<Value> = serde_json::from_value(self.post("se/log", json!({"type": "browser"}))).unwrap();
        entries.into_iter().filter(|entry| entry["source"] != "network").collect()
    }

    fn find(&self, selector: &str) -> String {
        let found = self.post("element", json!({"using": "css selector", "value": selector}));
        format!("element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    fn post(&self, command: &str, body: Value) -> Value {
        post(&format!("{}/{command}", self.session), body)
    }
}

fn post(url: &str, body: Value) -> Value {
    http("POST", url, None, &body.to_string()).unwrap().json(200)["value"].take()
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = http("DELETE", &self.session, None, "");
    }
}
