//! A program as one CUDA graph.

use std::sync::Arc;

use bytemuck::bytes_of;
use lazygnn_transfer::{Event, EventKind, Graph, Memory, Place, Result, Stream};

use super::arguments::{Scratch, narrow};
use super::frame::FrameTable;
use super::library::Library;
use super::plan::{Launch, Planner, Step};
use crate::Op;

/// It holds the addresses of its buffers, so it is good only until one of them moves.
pub struct Captured {
    pub graph: Graph,
    /// For each lane, its values and its counters.
    _scratch: Vec<[Memory; 2]>,
}

impl Captured {
    pub fn new(
        ops: &[Op],
        planner: &Planner<'_>,
        library: &mut Library,
        frame: &FrameTable,
        main: &Arc<Stream>,
    ) -> Result<Self> {
        let mut steps = Vec::new();
        let lanes = planner.plan(ops, 0, &mut steps);
        let launches = || {
            steps.iter().filter_map(|step| match step {
                Step::Launch { lane, launch } => Some((*lane, launch)),
                Step::Follow { .. } => None,
            })
        };

        // Everything that compiles, loads or allocates comes before the capture, which forbids it.
        library.prepare(launches().map(|(_, launch)| &launch.variant))?;
        let kernels = launches().map(|(_, launch)| library.kernel(&launch.variant, launch.name, launch.shared_bytes));
        let kernels = kernels.collect::<Result<Vec<_>>>()?;
        let (mut streams, mut scratch) = (vec![main.clone()], Vec::new());
        for lane in 0..lanes {
            let allocate = |words: fn(&Launch) -> usize| {
                let needs = launches().filter(|step| step.0 == lane).map(|(_, launch)| words(launch));
                Memory::zeroed(Place::Near, main, 4 * needs.max().unwrap_or(0))
            };
            scratch.push([allocate(|launch| launch.scratch_values)?, allocate(|launch| launch.counters)?]);
            if lane > 0 {
                streams.push(Arc::new(Stream::new(main.device())?));
            }
        }
        let meeting = Event::new(main.device(), EventKind::Ordering)?;

        let mut kernels = kernels.iter();
        let graph = main.capture(|| {
            steps.iter().try_for_each(|step| match *step {
                Step::Follow { lane, leader } => {
                    streams[leader].record(&meeting).and_then(|()| streams[lane].follow(&meeting))
                }
                Step::Launch { lane, ref launch } => {
                    let kernel = kernels.next().expect("there is a kernel for each launch");
                    let [values, counters] = scratch[lane].each_ref().map(Memory::address);
                    let (frame, scratch) = (frame.address(), Scratch { values, counters });
                    let parameters = [bytes_of(&frame), bytes_of(&scratch), &launch.arguments];
                    // SAFETY: every kernel takes these three, and was compiled for arguments of this size. A captured
                    // launch runs nothing: whoever replays the graph answers for the memory.
                    unsafe {
                        streams[lane].launch(kernel, launch.blocks.map(narrow), narrow(launch.threads), parameters)
                    }
                }
            })
        })?;
        Ok(Self { graph, _scratch: scratch })
    }
}
