//! The parts of the `cluster` sampler. Partitioning takes longer than many runs do, so it is cached.

use bytemuck::cast_slice;
use lazygnn_files::Cache;
use lazygnn_graph::NodeId;

use crate::Result;
use crate::data::Data;

/// Up to `count` parts of the nodes that training sees, none of them empty.
pub fn cut(data: &Data, count: usize) -> Result<Vec<Vec<NodeId>>> {
    let graph = &data.train_graph;
    let nodes = if data.inductive { data.split.train.clone() } else { graph.node_ids().collect() };
    let key: [&[u8]; 5] = [
        b"metis k-way 1",
        &count.to_le_bytes(),
        cast_slice(&nodes),
        cast_slice(graph.offsets()),
        cast_slice(graph.all_neighbours()),
    ];
    let assigned = Cache::of_user("partitions").get_or(&key, || {
        tracing::info!("Partitioning the graph into {count} parts, once");
        lazygnn_sampler::partition(graph, &nodes, count).map(|assigned| cast_slice(&assigned).to_vec())
    })?;
    let mut parts = vec![Vec::new(); count];
    for (node, part) in nodes.into_iter().zip(bytemuck::pod_collect_to_vec::<u8, u32>(&assigned)) {
        parts[part as usize].push(node);
    }
    parts.retain(|part| !part.is_empty());
    Ok(parts)
}
