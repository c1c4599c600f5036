//! Many threads that draw numbered samples into a fixed set of buffers, and hand them on in order.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use crossbeam_channel::{Receiver, Sender, bounded};

use crate::Error;

/// Gives one sample, or what went wrong with it, once it is drawn.
pub type Promise<T, E> = Receiver<Result<T, E>>;

/// Draws the samples `indices` on `threads` threads, each with the worker that `new_worker(thread)` makes.
///
/// A thread takes a buffer from `free`, the next number and a place in `ordered` as one act. So buffers go out in
/// sample order, and the sample that is needed next never waits for a buffer behind a later one. This returns when all
/// are drawn, or when the other end of either channel is dropped.
pub fn run<Buffer, T, E, Worker>(
    threads: usize,
    indices: Range<u64>,
    free: Receiver<Buffer>,
    ordered: Sender<Promise<T, E>>,
    new_worker: impl Fn(usize) -> Worker + Sync,
) -> Result<(), Error>
where
    Buffer: Send,
    T: Send,
    E: Send + From<Error>,
    Worker: FnMut(u64, Buffer) -> Result<T, E>,
{
    let indices = Mutex::new(indices);
    let next = || {
        let mut indices = indices.lock().ok()?;
        let (index, buffer) = (indices.next()?, free.recv().ok()?);
        let (fulfil, promise) = bounded(1);
        ordered.send(promise).ok()?;
        Some((index, buffer, fulfil))
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|index| format!("sampler {index}"));
    pool.build()?.broadcast(|thread| {
        let mut worker = None;
        while let Some((index, buffer, fulfil)) = next() {
            let draw = AssertUnwindSafe(|| worker.get_or_insert_with(|| new_worker(thread.index()))(index, buffer));
            let outcome =
                catch_unwind(draw).unwrap_or_else(|panic| Err(Error::Panicked(panic_message(&*panic)).into()));
            let failed = outcome.is_err();
            if fulfil.send(outcome).is_err() || failed {
                return;
            }
        }
    });
    Ok(())
}

fn panic_message(panic: &(dyn std::any::Any + Send)) -> String {
    let text = panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("it panicked").to_owned()
}
