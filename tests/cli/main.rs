//! The `lazygnn` command from end to end.

mod commands;
mod cuda;
mod determinism;
mod graphs;
mod memory;
mod methods;
mod parity;
mod predict;
mod real_data;
mod resume;
#[path = "../support/mod.rs"]
mod support;

const SAMPLERS: [&str; 11] = [
    "full",
    "neighbor",
    "labor",
    "vrgcn",
    "ladies",
    "fastgcn",
    "induced",
    "saint-node",
    "saint-edge",
    "saint-walk",
    "cluster",
];

/// Quick to train on, and learnt only through its edges.
const SMALL: &str = "demo --nodes 2000";
