//! Running under mpirun or srun, which start the same command many times.

#[cfg(feature = "mpi")]
mod with_mpi;

use std::env;

#[cfg(feature = "mpi")]
pub use self::with_mpi::Launch;

/// Where Open MPI, MPICH and Intel MPI, MVAPICH and srun say how many they started. `SLURM_NTASKS` is not among them,
/// as a batch script has it even when it starts one process.
const COUNTS: [&str; 4] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];

/// That a launcher has started several copies of this process.
#[derive(Clone, Copy)]
pub struct Launched {
    variable: &'static str,
    count: usize,
}

impl Launched {
    pub fn detect() -> Option<Self> {
        let read = |variable| Some(Self { variable, count: env::var(variable).ok()?.parse().ok()? });
        COUNTS.into_iter().find_map(read).filter(|launched| launched.count > 1)
    }

    /// Bad usage. `why` completes "…, but".
    pub fn refuse(self, why: &str) -> lazygnn::Error {
        let Self { variable, count } = self;
        lazygnn_train::Error::Invalid(format!(
            "a launcher has started {count} copies of this command ({variable}), but {why}"
        ))
        .into()
    }
}

#[cfg(not(feature = "mpi"))]
pub enum Launch {}

#[cfg(not(feature = "mpi"))]
impl Launch {
    pub fn join(launched: Launched, _: &crate::signals::Signals) -> Result<Self, lazygnn::Error> {
        Err(launched
            .refuse("this lazygnn cannot make them work together; build it with `--features mpi`, or start one"))
    }

    pub fn fail(self, _status: u8, _report: impl FnOnce()) -> ! {
        match self {}
    }
}
