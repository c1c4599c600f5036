//! Ranks that reach each other through MPI.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use lazygnn::{Ranks, Transport};
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};

use super::Launched;
use crate::signals::Signals;

/// MPI counts in 32 bits.
const MOST_AT_ONCE: usize = 1 << 28;
/// Most errors strike every rank. The others wait this long for the first to report it and end them all.
const FIRST_RANKS_TURN: Duration = Duration::from_secs(2);
/// How long a rank that has been told to stop waits for the others.
const PATIENCE: Duration = Duration::from_secs(5);

/// Since when this rank has been in a call that needs the others.
static WAITING: Mutex<Option<Instant>> = Mutex::new(None);

/// Dropping it waits for every rank to end well.
pub struct Launch(Universe);

impl Launch {
    pub fn join(launched: Launched, signals: &Signals) -> Result<Self, lazygnn::Error> {
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled).expect("MPI is started once");
        let (rank, count) = (universe.world().rank() as usize, universe.world().size() as usize);
        if count != launched.count {
            return Err(launched.refuse(&format!("MPI finds {count}; use this MPI's own mpirun, or `srun --mpi=pmix`")));
        }
        Ranks::join(Box::new(World), rank, count);
        // Unwinding would finalise MPI, and so wait for ranks that are waiting for this one.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            std::process::abort();
        }));
        let signals = signals.clone();
        std::thread::spawn(move || end_if_deserted(&signals));
        Ok(Self(universe))
    }

    /// Reports this rank's error, and ends every rank with `status`.
    pub fn fail(self, status: u8, report: impl FnOnce()) -> ! {
        if !Ranks::get().is_first() {
            std::thread::sleep(FIRST_RANKS_TURN);
            eprint!("rank {}: ", Ranks::get().rank);
        }
        report();
        self.0.world().abort(status.into())
    }
}

/// When a rank dies, srun asks the others to stop. They would wait for it, to write a checkpoint together.
fn end_if_deserted(signals: &Signals) {
    loop {
        std::thread::sleep(PATIENCE / 20);
        let has_waited = WAITING.lock().is_ok_and(|since| since.is_some_and(|since| since.elapsed() > PATIENCE));
        if let Some(status) = signals.exit_status().filter(|_| has_waited) {
            eprintln!("rank {}: the others do not answer, so it stops without a new checkpoint", Ranks::get().rank);
            signal_hook::low_level::exit(status.into());
        }
    }
}

fn together(call: impl FnOnce(SimpleCommunicator)) {
    let set = |since| *WAITING.lock().expect("nothing panics under this lock") = since;
    set(Some(Instant::now()));
    call(SimpleCommunicator::world());
    set(None);
}

struct World;

impl Transport for World {
    fn sum(&self, values: &mut [f32]) {
        for values in values.chunks_mut(MOST_AT_ONCE) {
            let own = values.to_vec();
            together(|world| world.all_reduce_into(&own[..], values, SystemOperation::sum()));
        }
    }

    fn broadcast(&self, bytes: &mut [u8], from: usize) {
        for bytes in bytes.chunks_mut(MOST_AT_ONCE) {
            together(|world| world.process_at_rank(from as i32).broadcast_into(bytes));
        }
    }

    fn gather(&self, own: u64, all: &mut [u64]) {
        together(|world| world.all_gather_into(&own, all));
    }
}
