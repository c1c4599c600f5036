//! Ranks that reach each other through MPI.

use std::time::Duration;

use lazygnn::{Ranks, Transport};
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};

use super::Launched;

/// MPI counts in 32 bits.
const MOST_AT_ONCE: usize = 1 << 28;
/// Most errors strike every rank. The others wait this long for the first to report it and end them all.
const FIRST_RANKS_TURN: Duration = Duration::from_secs(2);

/// Dropping it waits for every rank to end well.
pub struct Launch(Universe);

impl Launch {
    pub fn join(launched: Launched) -> Result<Self, lazygnn::Error> {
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

struct World;

impl Transport for World {
    fn sum(&self, values: &mut [f32]) {
        for values in values.chunks_mut(MOST_AT_ONCE) {
            let own = values.to_vec();
            SimpleCommunicator::world().all_reduce_into(&own[..], values, SystemOperation::sum());
        }
    }

    fn broadcast(&self, bytes: &mut [u8], from: usize) {
        for bytes in bytes.chunks_mut(MOST_AT_ONCE) {
            SimpleCommunicator::world().process_at_rank(from as i32).broadcast_into(bytes);
        }
    }

    fn gather(&self, own: u64, all: &mut [u64]) {
        SimpleCommunicator::world().all_gather_into(&own, all);
    }
}
