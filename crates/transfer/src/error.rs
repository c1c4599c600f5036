//! What can go wrong, before and after a GPU has been found.

use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;

use crate::discovery::Version;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}; {fix}", fix = .0.fix())]
    Unavailable(Unavailable),
    #[error("the CUDA driver could not {action}: {reason}")]
    Driver { action: &'static str, reason: String },
    #[error(
        "out of GPU memory: {} more are needed, this run holds {}, and {} of the card's {} are free",
        size(*.wanted), size(*.held), size(*.free), size(*.total)
    )]
    OutOfMemory { wanted: usize, held: usize, free: usize, total: usize },
    #[error("NCCL could not {action} (status {status}); set NCCL_DEBUG=WARN to see why")]
    Nccl { action: &'static str, status: i32 },
    #[error("NVRTC could not compile {name}: {log}")]
    Compile { name: String, log: String },
}

impl From<Unavailable> for Error {
    fn from(missing: Unavailable) -> Self {
        Self::Unavailable(missing)
    }
}

/// The piece that is missing for a GPU to be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("no NVIDIA driver was found")]
    NoDriver,
    #[error("the NVIDIA driver supports only CUDA {0}")]
    DriverTooOld(Version),
    #[error("the NVIDIA driver could not {action}: {reason}")]
    DriverFailed { action: &'static str, reason: String },
    #[error("the NVIDIA driver sees no GPU")]
    NoGpu,
    #[error("there is no GPU {ordinal}: the driver sees {count}")]
    NoSuchOrdinal { ordinal: usize, count: usize },
    #[error("{name} is too old: its compute capability is {capability}")]
    CardTooOld { name: String, capability: Version },
    #[error("NVRTC, the CUDA run-time compiler, was not found {searched}")]
    NoNvrtc { searched: String, driver: Version },
    #[error("the NVIDIA driver supports CUDA {driver}, which is too old for NVRTC {nvrtc}")]
    DriverTooOldForNvrtc { driver: Version, nvrtc: Version },
    #[error("NVRTC {nvrtc} is too old for a card of compute capability {capability}")]
    NvrtcTooOld { nvrtc: Version, capability: Version, driver: Version },
}

impl Unavailable {
    /// What the user can do about it.
    pub fn fix(&self) -> String {
        match self {
            Self::NoDriver => {
                "install NVIDIA's driver, version 525 or later; start a container with `--gpus all`".into()
            }
            Self::DriverTooOld(_) => "update NVIDIA's driver to version 525 or later".into(),
            Self::DriverFailed { .. } => {
                "check that `nvidia-smi` works and shows free memory; reboot if the driver was just updated".into()
            }
            Self::NoGpu => "check `nvidia-smi` and CUDA_VISIBLE_DEVICES; start a container with `--gpus all`".into(),
            Self::NoSuchOrdinal { count, .. } => format!("choose a GPU numbered below {count}"),
            Self::CardTooOld { .. } => {
                "use a card of compute capability 8.0 or later (A100, RTX 30), or the CPU".into()
            }
            Self::NoNvrtc { driver, .. } | Self::NvrtcTooOld { driver, .. } => install_nvrtc(*driver),
            Self::DriverTooOldForNvrtc { driver, .. } => format!("update the driver, or {}", install_nvrtc(*driver)),
        }
    }
}

fn install_nvrtc(Version(major, _): Version) -> String {
    let (package, folder) = match major {
        12 => ("nvidia-cuda-nvrtc-cu12".into(), "cuda_nvrtc".into()),
        _ => (format!("nvidia-cuda-nvrtc=={major}.*"), format!("cu{major}")),
    };
    format!(
        "install the CUDA {major} toolkit, or run `pip install '{package}'` and set LAZYGNN_NVRTC to its \
         nvidia/{folder}/lib folder"
    )
}

pub(crate) fn size(bytes: usize) -> String {
    match bytes as f64 / f64::from(1 << 20) {
        mebibytes if mebibytes < 1024.0 => format!("{mebibytes:.1} MiB"),
        mebibytes => format!("{:.1} GiB", mebibytes / 1024.0),
    }
}

/// Turns a driver status into an error that says what was being done.
pub(crate) trait Status: Sized {
    fn reason(self) -> Option<String>;

    fn to(self, action: &'static str) -> Result<()> {
        self.reason().map_or(Ok(()), |reason| Err(Error::Driver { action, reason }))
    }

    fn to_probe(self, action: &'static str) -> std::result::Result<(), Unavailable> {
        self.reason().map_or(Ok(()), |reason| Err(Unavailable::DriverFailed { action, reason }))
    }
}

impl Status for CUresult {
    fn reason(self) -> Option<String> {
        let error: DriverError = self.result().err()?;
        Some(match error.error_string() {
            Ok(text) => format!("{} ({self:?})", text.to_string_lossy()),
            Err(_) => format!("{self:?}"),
        })
    }
}
