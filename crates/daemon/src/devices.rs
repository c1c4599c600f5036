//! The devices that take jobs.

use lazygnn_train::options::Device;

use crate::error::{Error, Result};

/// None of them is `auto`.
pub struct Devices(Vec<Device>);

impl Devices {
    /// Those that were `asked` for, or else every usable GPU and the CPU.
    pub fn choose(asked: &[Device]) -> Result<Self> {
        let gpus = if asked == [Device::Cpu] { Vec::new() } else { usable_gpus() };
        let usable: Vec<_> = gpus.into_iter().chain([Device::Cpu]).collect();
        if let Some(missing) = asked.iter().find(|device| !usable.contains(device)) {
            let usable = Self(usable);
            return Err(Error::invalid(format!("--devices {missing} is not one of {usable}; see `lazygnn doctor`")));
        }
        Ok(Self(usable.into_iter().filter(|device| asked.is_empty() || asked.contains(device)).collect()))
    }

    pub fn all(&self) -> &[Device] {
        &self.0
    }

    /// Jobs that leave the choice open go to the CPU only if there is no GPU.
    pub fn takes_auto(&self, device: Device) -> bool {
        device != Device::Cpu || self.0 == [Device::Cpu]
    }

    pub fn check(&self, asked: Device) -> Result<()> {
        if asked == Device::Auto || self.0.contains(&asked) {
            return Ok(());
        }
        Err(Error::invalid(format!("this daemon has no device {asked}, only {self}")))
    }
}

impl std::fmt::Display for Devices {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.iter().map(Device::to_string).collect::<Vec<_>>().join(", "))
    }
}

/// The diagnosis makes no context, so this process takes no memory on any card.
fn usable_gpus() -> Vec<Device> {
    let (cards, software): (Vec<_>, Vec<_>) =
        lazygnn_transfer::diagnose().into_iter().partition(|finding| finding.part == "GPU");
    for finding in cards.iter().chain(&software).filter(|finding| finding.fix.is_some()) {
        tracing::info!("A GPU cannot be used: {}", finding.found);
    }
    let has_software = software.iter().all(|finding| finding.fix.is_none());
    (0..cards.len()).filter(|&ordinal| has_software && cards[ordinal].fix.is_none()).map(Device::Cuda).collect()
}
