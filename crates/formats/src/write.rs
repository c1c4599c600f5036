//! Writes a data set in GraphSAINT's layout.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use lazygnn_graph::memory::sweep;
use lazygnn_graph::{Csr, Dataset, Features, Labels, NodeId, RawFeatures, Split};
use npyz::{DType, WriteOptions, WriterBuilder};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::atomic::write_folder;
use crate::error::{Origin, Result};
use crate::readers::graphsaint::{CLASSES, FEATURES, GRAPH, ROLES, Roles, TRAIN_GRAPH};

const BUFFER_BYTES: usize = 1 << 20;

/// Writes into `folder`, which must be new or empty. The files appear there only once all are complete.
pub fn write_graphsaint(dataset: &Dataset, folder: &Path) -> Result<()> {
    let RawFeatures::Matrix(features) = &dataset.features else {
        return Err(Origin::of(folder).invalid("GraphSAINT's layout needs a matrix of features"));
    };
    write_folder(folder, |staging| write_files(dataset, features, staging))
}

fn write_files(dataset: &Dataset, features: &Features, folder: &Path) -> io::Result<()> {
    let write = |name: &str, contents: &dyn Fn(&mut BufWriter<File>) -> io::Result<()>| {
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, File::create(folder.join(name))?);
        contents(&mut out)?;
        out.flush()
    };
    for (name, graph) in [(GRAPH, Some(&dataset.graph)), (TRAIN_GRAPH, dataset.train_graph.as_ref())] {
        let Some(graph) = graph else { continue };
        // A matrix row lists targets, and a row of the graph lists sources.
        let reversed = dataset.directed.then(|| graph.reversed()).transpose().map_err(io::Error::other)?;
        write(name, &|out| write_adjacency(out, reversed.as_ref().unwrap_or(graph)))?;
    }
    write(FEATURES, &|out| write_features(out, features))?;
    write(CLASSES, &|out| write_class_map(out, &dataset.labels))?;
    dataset.split.as_ref().map_or(Ok(()), |split| write(ROLES, &|out| write_roles(out, split)))
}

pub(crate) fn write_npy<const SIZE: usize>(
    out: impl Write,
    dtype: &str,
    shape: &[usize],
    mut values: impl Iterator<Item = [u8; SIZE]>,
) -> io::Result<()> {
    let dtype = DType::Plain(dtype.parse().map_err(io::Error::other)?);
    let shape: Vec<_> = shape.iter().map(|&len| len as u64).collect();
    let out = BufWriter::with_capacity(BUFFER_BYTES, out);
    let mut out = WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(out).write_header_only()?;
    values.try_for_each(|value| out.write_all(&value))?;
    out.flush()
}

fn write_adjacency(out: &mut BufWriter<File>, graph: &Csr) -> io::Result<()> {
    let (nodes, entries) = (graph.nodes(), graph.entries());
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    let mut zip = ZipWriter::new(out);
    zip.start_file("indices.npy", options)?;
    write_indices(&mut zip, nodes, entries, sweep(graph.all_neighbours()).map(|node| node.0.into()))?;
    zip.start_file("indptr.npy", options)?;
    write_indices(&mut zip, entries, nodes + 1, graph.offsets().iter().copied())?;
    zip.start_file("format.npy", options)?;
    write_npy(&mut zip, "|S3", &[], [*b"csr"].into_iter())?;
    zip.start_file("shape.npy", options)?;
    write_npy(&mut zip, "<i8", &[2], [(nodes as u64).to_le_bytes(); 2].into_iter())?;
    zip.start_file("data.npy", options)?;
    write_npy(&mut zip, "|b1", &[entries], std::iter::repeat_n([1], entries))?;
    zip.finish()?;
    Ok(())
}

/// In 32 bits where `highest` fits them, as SciPy does.
fn write_indices(out: impl Write, highest: usize, len: usize, values: impl Iterator<Item = u64>) -> io::Result<()> {
    if i32::try_from(highest).is_ok() {
        write_npy(out, "<i4", &[len], values.map(|value| (value as i32).to_le_bytes()))
    } else {
        write_npy(out, "<i8", &[len], values.map(u64::to_le_bytes))
    }
}

fn write_features(out: impl Write, features: &Features) -> io::Result<()> {
    let row = |node| match features {
        Features::Dense(dense) => dense.row(node).into_owned(),
        Features::Sparse(sparse) => {
            let (mut row, (columns, values)) = (vec![0.0; sparse.width], sparse.row(node));
            columns.iter().zip(values).for_each(|(&column, &value)| row[column as usize] = value);
            row
        }
    };
    let values = (0..features.rows() as u32).map(NodeId).flat_map(row).map(f32::to_le_bytes);
    write_npy(out, "<f4", &[features.rows(), features.width()], values)
}

fn write_class_map(mut out: impl Write, labels: &Labels) -> io::Result<()> {
    out.write_all(b"{")?;
    let labelled = labels.known_nodes();
    for (place, node) in labelled.enumerate() {
        write!(out, "{}\"{}\":", if place == 0 { "" } else { "," }, node.0)?;
        if labels.is_multi_label() {
            let flags: Vec<u8> = (0..labels.classes()).map(|class| labels.has(node, class).into()).collect();
            serde_json::to_writer(&mut out, &flags)?;
        } else {
            write!(out, "{}", labels.words(node)[0])?;
        }
    }
    out.write_all(b"}")
}

fn write_roles(out: impl Write, split: &Split) -> io::Result<()> {
    let [tr, va, te] = [&split.train, &split.val, &split.test].map(|ids| bytemuck::cast_slice(ids).to_vec());
    Ok(serde_json::to_writer(out, &Roles { tr, va, te })?)
}
