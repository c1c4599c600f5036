//! Finds the driver and its cards, and says what is missing.

use std::ffi::CStr;
use std::fmt;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};

use crate::Unavailable;
use crate::error::{Status, size};
use crate::nvrtc::Nvrtc;

const OLDEST_DRIVER: Version = Version(12, 0);
const OLDEST_CARD: Version = Version(8, 0);

/// Major and minor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// One line of a report on the machine.
#[derive(Clone, Debug)]
pub struct Finding {
    pub part: &'static str,
    pub found: String,
    /// `None` when the part is in order.
    pub fix: Option<String>,
}

impl Finding {
    fn new(part: &'static str, outcome: Result<String, Unavailable>) -> Self {
        match outcome {
            Ok(found) => Self { part, found, fix: None },
            Err(missing) => Self { part, found: missing.to_string(), fix: Some(missing.fix()) },
        }
    }
}

/// Reports on the driver, each GPU and NVRTC. It creates no context, so it takes no memory on any card.
pub fn diagnose() -> Vec<Finding> {
    let driver = match Driver::load() {
        Ok(driver) => driver,
        Err(missing) => return vec![Finding::new("driver", Err(missing))],
    };
    let mut findings = vec![Finding::new("driver", Ok(format!("supports CUDA {}", driver.version)))];
    let cards = match driver.card_count() {
        Ok(count) => (0..count).map(|ordinal| driver.card(ordinal)).collect(),
        Err(missing) => vec![Err(missing)],
    };
    let newest = cards.iter().flatten().map(|card| card.capability).max().unwrap_or(OLDEST_CARD);
    findings.extend(cards.into_iter().map(|card| Finding::new("GPU", card.map(|card| card.to_string()))));
    let nvrtc = Nvrtc::find(driver.version, newest);
    findings.push(Finding::new("NVRTC", nvrtc.map(|nvrtc| format!("{} ({})", nvrtc.version, nvrtc.path.display()))));
    findings
}

/// Proof that the driver is loaded, and recent enough to have every function that this crate calls.
/// cudarc panics on a missing library or function, so nothing calls it before one of these exists.
pub(crate) struct Driver {
    pub version: Version,
}

pub(crate) struct Card {
    pub handle: sys::CUdevice,
    pub name: String,
    pub capability: Version,
    pub multiprocessors: usize,
    pub total_bytes: usize,
}

impl Driver {
    pub fn load() -> Result<Self, Unavailable> {
        // SAFETY: this runs only the driver library's initialisers, and the symbol is not called.
        if !unsafe { sys::is_culib_present() && sys::culib().get::<*const ()>("cuDriverGetVersion").is_ok() } {
            return Err(Unavailable::NoDriver);
        }
        let mut number = 0;
        // SAFETY: the function exists, and writes one integer.
        unsafe { sys::cuDriverGetVersion(&mut number) }.to_probe("tell its version")?;
        match Version(number as u32 / 1000, number as u32 % 1000 / 10) {
            version if version < OLDEST_DRIVER => Err(Unavailable::DriverTooOld(version)),
            version => Ok(Self { version }),
        }
    }

    pub fn card_count(&self) -> Result<usize, Unavailable> {
        // SAFETY: it takes no pointers, and may be called again.
        match unsafe { sys::cuInit(0) } {
            sys::CUresult::CUDA_ERROR_NO_DEVICE => return Err(Unavailable::NoGpu),
            status => status.to_probe("start")?,
        }
        let mut count = 0;
        // SAFETY: it writes one integer.
        unsafe { sys::cuDeviceGetCount(&mut count) }.to_probe("count the GPUs")?;
        if count > 0 { Ok(count as usize) } else { Err(Unavailable::NoGpu) }
    }

    pub fn card(&self, ordinal: usize) -> Result<Card, Unavailable> {
        const ACTION: &str = "describe a GPU";
        let count = self.card_count()?;
        if ordinal >= count {
            return Err(Unavailable::NoSuchOrdinal { ordinal, count });
        }
        let (mut handle, mut name, mut total_bytes) = (0, [0u8; 256], 0);
        // SAFETY: each call writes one value, or at most the given number of bytes.
        unsafe {
            sys::cuDeviceGet(&mut handle, ordinal as i32).to_probe(ACTION)?;
            sys::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, handle).to_probe(ACTION)?;
            sys::cuDeviceTotalMem_v2(&mut total_bytes, handle).to_probe(ACTION)?;
        }
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: it writes one integer.
            unsafe { sys::cuDeviceGetAttribute(&mut value, attribute, handle) }.to_probe(ACTION).map(|()| value as u32)
        };
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        let capability = Version(
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        );
        if capability < OLDEST_CARD {
            return Err(Unavailable::CardTooOld { name, capability });
        }
        let multiprocessors = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize;
        Ok(Card { handle, name, capability, multiprocessors, total_bytes })
    }
}

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, capability, multiprocessors, total_bytes, .. } = self;
        write!(f, "{name}, compute capability {capability}, {multiprocessors} multiprocessors, {}", size(*total_bytes))
    }
}
