//! SIGINT and SIGTERM ask a run to write a checkpoint and stop. A second one ends the process at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

#[derive(Clone, Default)]
pub struct Signals {
    received: Arc<AtomicUsize>,
}

impl Signals {
    pub fn listen(&self) -> std::io::Result<()> {
        let any = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_shutdown(signal, 128 + signal, any.clone())?;
            flag::register(signal, any.clone())?;
            flag::register_usize(signal, self.received.clone(), signal as usize)?;
        }
        Ok(())
    }

    /// The status with which a shell reports the signal, if one came.
    pub fn exit_status(&self) -> Option<u8> {
        Some(self.received.load(Ordering::Relaxed) as u8).filter(|&signal| signal != 0).map(|signal| 128 + signal)
    }
}
