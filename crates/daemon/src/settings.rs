//! The options of `lazygnn serve`.

use std::net::SocketAddr;
use std::path::PathBuf;

use lazygnn_train::options::{Bytes, Device};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";

#[derive(clap::Args)]
#[command(after_help = "The bearer token comes from LAZYGNN_TOKEN. Without it, one is made and printed.")]
pub struct Settings {
    /// Where to listen; port 0 takes any free one
    #[arg(long, value_name = "ADDRESS", default_value = DEFAULT_ADDRESS)]
    pub listen: SocketAddr,
    /// The folder for the job database and the run folders
    #[arg(long, value_name = "DIR", default_value = "lazygnn-state")]
    pub state: PathBuf,
    /// The only folder whose data jobs may read [default: `data` in the state folder]
    #[arg(long, value_name = "DIR")]
    pub data_root: Option<PathBuf>,
    /// The devices that take jobs, such as cuda:0,cuda:1 [default: every usable GPU, and the CPU]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub devices: Vec<Device>,
    /// The most jobs that may wait; more are refused with status 429
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    pub max_queued: u32,
    /// The memory for data that stays loaded between jobs [default: a quarter of the machine's or the cgroup's]
    #[arg(long, value_name = "SIZE")]
    pub warm_memory: Option<Bytes>,
    /// How many of the jobs that ended last keep their Chrome trace
    #[arg(long, value_name = "N", default_value_t = 100)]
    pub keep_traces: u32,
}
