//! The job table. Whatever a call has written is on the disk when it returns.

use std::path::Path;
use std::sync::Mutex;

use lazygnn_train::Progress;
use lazygnn_train::options::Device;
use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::job::{Job, JobId, JobState, Submission};
use crate::lock;

/// Of the state folder as a whole. It is the database's `user_version`.
const FORMAT_VERSION: u32 = 1;
/// A job may be what brings the daemon down, as when they share a memory limit.
const MAX_CRASHES: u32 = 5;

const SCHEMA: &str = "
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL,
        state TEXT NOT NULL DEFAULT 'queued',
        options TEXT NOT NULL,
        asked_device TEXT NOT NULL,
        device TEXT,
        cancel_requested INTEGER NOT NULL DEFAULT 0,
        crashes INTEGER NOT NULL DEFAULT 0,
        has_trace INTEGER NOT NULL DEFAULT 0,
        submitted_at REAL NOT NULL DEFAULT (unixepoch('subsec')),
        started_at REAL,
        finished_at REAL,
        progress TEXT,
        summary TEXT,
        error TEXT
    ) STRICT;
    CREATE INDEX jobs_by_state ON jobs (state, id);
    CREATE INDEX jobs_with_traces ON jobs (finished_at) WHERE has_trace;";

/// Reads have a connection of their own, so that they never wait for a write to reach the disk.
pub struct Store {
    writer: Mutex<Connection>,
    reader: Mutex<Connection>,
}

/// How a job's turn on a device ended. The state is `Queued` if it is to carry on later.
pub struct Outcome {
    pub state: JobState,
    pub progress: Option<Progress>,
    pub summary: Option<Value>,
    pub error: Option<String>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let writer = Connection::open(path)?;
        let version: u32 = writer.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if version > FORMAT_VERSION {
            let (path, known) = (path.display(), FORMAT_VERSION);
            return Err(Error::invalid(format!("{path} has format {version}, and this lazygnn knows up to {known}")));
        }
        writer.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")?;
        if version == 0 {
            writer.execute_batch(&format!("BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"))?;
        }
        Ok(Self { writer: Mutex::new(writer), reader: Mutex::new(Connection::open(path)?) })
    }

    /// Settles the jobs that were running when the daemon was killed. Most go back to the queue, in their old places.
    pub fn recover(&self) -> Result<()> {
        Ok(lock(&self.writer).execute_batch(&format!(
            "BEGIN;
             UPDATE jobs SET state = 'cancelled', finished_at = unixepoch('subsec')
                 WHERE state = 'running' AND cancel_requested;
             UPDATE jobs SET state = 'failed', finished_at = unixepoch('subsec'),
                     error = 'the daemon was killed {MAX_CRASHES} times while this job ran; is there enough memory?'
                 WHERE state = 'running' AND crashes + 1 >= {MAX_CRASHES};
             UPDATE jobs SET state = 'queued', crashes = crashes + 1 WHERE state = 'running';
             COMMIT;"
        ))?)
    }

    /// `None` if `max_queued` jobs are waiting.
    pub fn insert(&self, job: &Submission, device: Device, max_queued: u32) -> Result<Option<JobId>> {
        let sql = "INSERT INTO jobs (name, options, asked_device)
                   SELECT ?1, ?2, ?3 WHERE (SELECT count(*) FROM jobs WHERE state = 'queued') < ?4";
        let writer = lock(&self.writer);
        let values = params![job.name, serde_json::to_string(&job.fields)?, device.to_string(), max_queued];
        Ok((writer.execute(sql, values)? == 1).then(|| writer.last_insert_rowid()))
    }

    /// Starts the oldest waiting job that `device` may take.
    pub fn claim(&self, device: Device, takes_auto: bool) -> Result<Option<Job>> {
        let sql =
            "UPDATE jobs SET state = 'running', device = ?1, started_at = coalesce(started_at, unixepoch('subsec'))
                   WHERE id = (SELECT id FROM jobs
                               WHERE state = 'queued' AND (asked_device = ?1 OR (asked_device = 'auto' AND ?2))
                               ORDER BY id LIMIT 1)
                   RETURNING *";
        Ok(collect(&self.writer, sql, params![device.to_string(), takes_auto], read_job)?.pop())
    }

    /// A waiting job is cancelled at once. A running one is only marked, and one that has ended stays as it is.
    pub fn request_cancel(&self, id: JobId) -> Result<()> {
        let sql = "UPDATE jobs SET cancel_requested = 1, state = iif(state = 'queued', 'cancelled', state),
                                   finished_at = iif(state = 'queued', unixepoch('subsec'), NULL)
                   WHERE id = ?1 AND state IN ('queued', 'running')";
        lock(&self.writer).execute(sql, [id])?;
        Ok(())
    }

    pub fn record(&self, id: JobId, Outcome { state, progress, summary, error }: &Outcome) -> Result<()> {
        let sql = "UPDATE jobs SET state = ?2, progress = coalesce(?3, progress), summary = ?4, error = ?5,
                                   has_trace = ?6, finished_at = iif(?6, unixepoch('subsec'), NULL)
                   WHERE id = ?1";
        let progress = progress.as_ref().map(serde_json::to_string).transpose()?;
        let summary = summary.as_ref().map(Value::to_string);
        lock(&self.writer).execute(sql, params![id, state.name(), progress, summary, error, state.is_final()])?;
        Ok(())
    }

    /// Calls `remove` for each job with a trace, but for the `keep` that ended last.
    pub fn prune_traces(&self, keep: u32, remove: impl Fn(JobId) -> Result<()>) -> Result<()> {
        let sql = "SELECT id FROM jobs WHERE has_trace ORDER BY finished_at DESC, id DESC LIMIT -1 OFFSET ?1";
        for id in collect(&self.reader, sql, [keep], |row| row.get(0))? {
            remove(id)?;
            lock(&self.writer).execute("UPDATE jobs SET has_trace = 0 WHERE id = ?1", [id])?;
        }
        Ok(())
    }

    pub fn get(&self, id: JobId) -> Result<Option<Job>> {
        Ok(lock(&self.reader)
            .prepare_cached("SELECT * FROM jobs WHERE id = ?1")?
            .query_row([id], read_job)
            .optional()?)
    }

    /// The newest first.
    pub fn list(&self, state: Option<JobState>, before: JobId, limit: u32) -> Result<Vec<Job>> {
        let sql = "SELECT * FROM jobs WHERE id < ?2 AND (?1 IS NULL OR state = ?1) ORDER BY id DESC LIMIT ?3";
        collect(&self.reader, sql, params![state.map(JobState::name), before, limit], read_job)
    }

    pub fn count(&self, state: JobState) -> Result<i64> {
        let sql = "SELECT count(*) FROM jobs WHERE state = ?1";
        Ok(lock(&self.reader).prepare_cached(sql)?.query_row([state.name()], |row| row.get(0))?)
    }
}

/// Runs the statement to its end, where a write is committed.
fn collect<T>(
    connection: &Mutex<Connection>,
    sql: &str,
    values: impl rusqlite::Params,
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    Ok(lock(connection).prepare_cached(sql)?.query_map(values, read)?.collect::<rusqlite::Result<_>>()?)
}

fn read_job(row: &Row<'_>) -> rusqlite::Result<Job> {
    let json = |column| Ok::<_, rusqlite::Error>(row.get::<_, Option<String>>(column)?.unwrap_or("null".into()));
    let device: String = row.get::<_, Option<String>>("device")?.map_or_else(|| row.get("asked_device"), Ok)?;
    Ok(Job {
        id: row.get("id")?,
        name: row.get("name")?,
        state: from_word(row.get("state")?)?,
        options: from_json(&json("options")?)?,
        device: from_word(device)?,
        cancel_requested: row.get("cancel_requested")?,
        submitted_at: row.get("submitted_at")?,
        started_at: row.get("started_at")?,
        finished_at: row.get("finished_at")?,
        progress: from_json(&json("progress")?)?,
        summary: from_json(&json("summary")?)?,
        error: row.get("error")?,
    })
}

fn from_word<T: DeserializeOwned>(word: String) -> rusqlite::Result<T> {
    from_json(&Value::String(word).to_string())
}

fn from_json<T: DeserializeOwned>(text: &str) -> rusqlite::Result<T> {
    serde_json::from_str(text).map_err(|cause| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, cause.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store_with(folder: &Path, devices: &[Device]) -> Store {
        let store = Store::open(&folder.join("jobs")).unwrap();
        let job = Submission::new(serde_json::from_str(r#"{"data": "demo"}"#).unwrap()).unwrap();
        devices.iter().for_each(|&device| assert!(store.insert(&job, device, 10).unwrap().is_some()));
        store
    }

    #[test]
    fn each_device_takes_the_oldest_job_that_it_may() {
        let folder = tempfile::tempdir().unwrap();
        let store = store_with(folder.path(), &[Device::Cuda(1), Device::Auto, Device::Cpu, Device::Auto]);
        let turns = [(Device::Cpu, false), (Device::Cpu, false), (Device::Cuda(0), true), (Device::Cuda(1), true)];
        let taken = turns.map(|(device, takes_auto)| store.claim(device, takes_auto).unwrap().map(|job| job.id));
        assert_eq!(taken, [Some(3), None, Some(2), Some(1)]);
    }

    #[test]
    fn a_crash_requeues_a_job_unless_it_was_cancelled_or_crashes_every_time() {
        let folder = tempfile::tempdir().unwrap();
        let store = store_with(folder.path(), &[Device::Cpu; 2]);
        let crash = |is_cancelled: bool| {
            let id = store.claim(Device::Cpu, true).unwrap().unwrap().id;
            is_cancelled.then(|| store.request_cancel(id).unwrap());
            store.recover().unwrap();
            store.get(id).unwrap().unwrap().state
        };
        assert_eq!(crash(true), JobState::Cancelled);
        (1..MAX_CRASHES).for_each(|_| assert_eq!(crash(false), JobState::Queued));
        assert_eq!(crash(false), JobState::Failed);
    }

    #[test]
    fn a_later_format_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        Connection::open(file.path()).unwrap().pragma_update(None, "user_version", 2).unwrap();
        assert!(Store::open(file.path()).err().unwrap().message.contains("has format 2"));
    }
}
