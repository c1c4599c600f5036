//! Saying that a test did not run.

use std::io::Write;

/// Written straight to standard error, as the test harness hides what `eprintln!` writes.
pub fn say_not_run(why: impl std::fmt::Display) {
    let notice = format!("{} did not run: {why}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(notice.as_bytes()).unwrap();
}
