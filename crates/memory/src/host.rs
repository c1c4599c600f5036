//! How much of the host's memory there is to plan for.

use std::sync::LazyLock;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

#[derive(Clone, Copy, Debug)]
pub struct HostMemory {
    pub installed: usize,
    /// The limit of this process's cgroup, as in a container or a Slurm job, if it is below what is installed.
    pub limit: Option<usize>,
}

impl HostMemory {
    /// `None` on a system that does not tell.
    pub fn get() -> Option<Self> {
        static MEMORY: LazyLock<Option<HostMemory>> = LazyLock::new(|| {
            let (mut system, pid) = (System::new().ok()?, Pid::from_u32(std::process::id()));
            system.refresh_memory();
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
            let (installed, cgroup) = (system.total_memory(), system.process(pid).and_then(|own| own.cgroup_limits()));
            let limit = cgroup.map(|cgroup| cgroup.total_memory).filter(|&limit| limit < installed);
            Some(HostMemory { installed: installed as usize, limit: limit.map(|limit| limit as usize) })
        });
        *MEMORY
    }

    pub fn usable(self) -> usize {
        self.limit.unwrap_or(self.installed)
    }
}
