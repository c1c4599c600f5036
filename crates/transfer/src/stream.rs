//! Queues of device work, points in them, and graphs captured from them.

use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUevent_flags};

use crate::device::{Handle, capture_lock};
use crate::{Device, Result};

/// It never synchronises with the default stream.
pub struct Stream {
    device: Arc<Device>,
    handle: Handle<sys::CUstream_st>,
}

impl Stream {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let (mut handle, flags) = (null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
        // SAFETY: it writes one handle.
        device.call("create a stream", || unsafe { sys::cuStreamCreate(&mut handle, flags) })?;
        Ok(Self { device: device.clone(), handle: Handle(handle) })
    }

    pub fn device(&self) -> &Arc<Device> {
        &self.device
    }

    pub(crate) fn raw(&self) -> sys::CUstream {
        self.handle.0
    }

    pub fn synchronise(&self) -> Result<()> {
        // SAFETY: the stream is live.
        self.device.call("finish the GPU's work", || unsafe { sys::cuStreamSynchronize(self.raw()) })
    }

    /// Moves `event` to the end of the work queued so far.
    pub fn record(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live.
        self.device.call("record an event", || unsafe { sys::cuEventRecord(event.handle.0, self.raw()) })
    }

    /// Holds later work back until `event`, as last recorded, is reached. The host does not wait.
    pub fn follow(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live.
        self.device.call("order two streams", || unsafe { sys::cuStreamWaitEvent(self.raw(), event.handle.0, 0) })
    }

    /// Turns what `queue` launches on this stream, and on streams that follow it, into a graph.
    /// `queue` must not allocate, free or wait.
    pub fn capture(&self, queue: impl FnOnce() -> Result<()>) -> Result<Graph> {
        const ACTION: &str = "capture a graph";
        let device = &self.device;
        let _capturing = capture_lock();
        let (mut nodes, mut handle) = (null_mut(), null_mut());
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the stream is live.
        device.call(ACTION, || unsafe { sys::cuStreamBeginCapture_v2(self.raw(), mode) })?;
        let queued = queue();
        // SAFETY: it writes one handle. The capture must end even if it has failed.
        let ended = device.call(ACTION, || unsafe { sys::cuStreamEndCapture(self.raw(), &mut nodes) });
        // SAFETY: `nodes` is a whole graph, as the capture has succeeded.
        let instantiate = || unsafe { sys::cuGraphInstantiateWithFlags(&mut handle, nodes, 0) };
        let instantiated = queued.and(ended).and_then(|()| device.call(ACTION, instantiate));
        if !nodes.is_null() {
            // SAFETY: an executable graph does not refer to the one it was made from.
            device.release(|| unsafe { sys::cuGraphDestroy(nodes) });
        }
        instantiated.map(|()| Graph { device: device.clone(), handle: Handle(handle) })
    }

    /// # Safety
    /// What [`Self::launch`] asks holds for every launch in the graph.
    pub unsafe fn replay(&self, graph: &Graph) -> Result<()> {
        // SAFETY: both handles are live, and the caller answers for the kernels.
        self.device.call("launch a graph", || unsafe { sys::cuGraphLaunch(graph.handle.0, self.raw()) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream is this value's own. Its queued work still runs.
        self.device.release(|| unsafe { sys::cuStreamDestroy_v2(self.raw()) });
    }
}

pub struct Graph {
    device: Arc<Device>,
    handle: Handle<sys::CUgraphExec_st>,
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the graph is this value's own. The driver lets queued replays finish.
        self.device.release(|| unsafe { sys::cuGraphExecDestroy(self.handle.0) });
    }
}

#[derive(Clone, Copy, Debug)]
pub enum EventKind {
    /// Only orders streams, which is cheapest.
    Ordering,
    /// Has a time. A thread that waits for it spins, and so wakes at once.
    Timed,
    /// Has a time. A thread that waits for it sleeps, and leaves its core to others.
    TimedSleeping,
}

/// A point in a stream. Until it is first recorded, it counts as reached.
pub struct Event {
    device: Arc<Device>,
    handle: Handle<sys::CUevent_st>,
}

impl Event {
    pub fn new(device: &Arc<Device>, kind: EventKind) -> Result<Self> {
        let flags = match kind {
            EventKind::Ordering => CUevent_flags::CU_EVENT_DISABLE_TIMING,
            EventKind::Timed => CUevent_flags::CU_EVENT_DEFAULT,
            EventKind::TimedSleeping => CUevent_flags::CU_EVENT_BLOCKING_SYNC,
        };
        let mut handle = null_mut();
        // SAFETY: it writes one handle.
        device.call("create an event", || unsafe { sys::cuEventCreate(&mut handle, flags as u32) })?;
        Ok(Self { device: device.clone(), handle: Handle(handle) })
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event is live.
        self.device.call("finish the GPU's work", || unsafe { sys::cuEventSynchronize(self.handle.0) })
    }

    /// Negative if this event came first. Both are timed, and have been reached.
    pub(crate) fn seconds_since(&self, other: &Self) -> Result<f64> {
        let mut milliseconds = 0.0;
        // SAFETY: both events are live, and it writes one number.
        let measure = || unsafe { sys::cuEventElapsedTime(&mut milliseconds, other.handle.0, self.handle.0) };
        self.device.call("time an event", measure)?;
        Ok(f64::from(milliseconds) / 1e3)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is this value's own. The driver keeps what queued work still needs of it.
        self.device.release(|| unsafe { sys::cuEventDestroy_v2(self.handle.0) });
    }
}
