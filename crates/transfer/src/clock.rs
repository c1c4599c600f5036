//! Places device events on the host's clock.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::{Device, Event, EventKind, Result, Stream};

/// The two clocks drift by microseconds a second, and the driver gives intervals in f32, so anchors must be young.
const ANCHOR_LIFE: Duration = Duration::from_secs(1);

pub struct Clock {
    /// Has no work, so an event on it is reached at once.
    idle: Stream,
    /// An event, and when the host saw it reached.
    anchor: Mutex<(Event, Instant)>,
}

impl Clock {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let (idle, event) = (Stream::new(device)?, Event::new(device, EventKind::Timed)?);
        let seen = calibrate(&idle, &event)?;
        Ok(Self { idle, anchor: Mutex::new((event, seen)) })
    }

    /// Waits for timed `events`, and says when each was reached.
    pub fn times<const N: usize>(&self, events: [&Event; N]) -> Result<[Instant; N]> {
        events.iter().try_for_each(|event| event.wait())?;
        let (anchor, seen) = &mut *self.anchor.lock().unwrap_or_else(PoisonError::into_inner);
        if seen.elapsed() > ANCHOR_LIFE {
            *seen = calibrate(&self.idle, anchor)?;
        }
        let mut times = [Instant::now(); N];
        for (time, event) in times.iter_mut().zip(events) {
            let seconds = event.seconds_since(anchor)?;
            let interval = Duration::from_secs_f64(seconds.abs());
            *time = (*time).min(if seconds < 0.0 { *seen - interval } else { *seen + interval });
        }
        Ok(times)
    }
}

/// Records `anchor` between two readings of the host's clock, and again if this thread was held up between them.
fn calibrate(idle: &Stream, anchor: &Event) -> Result<Instant> {
    let mut retries = 4;
    loop {
        let before = Instant::now();
        idle.record(anchor)?;
        anchor.wait()?;
        let after = Instant::now();
        if retries == 0 || after - before < Duration::from_micros(30) {
            return Ok(before + (after - before) / 2);
        }
        retries -= 1;
    }
}
