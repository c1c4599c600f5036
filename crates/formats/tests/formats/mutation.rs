//! Damaged files give either valid data or an error about the input, and never a panic.

use std::fs;
use std::path::Path;

use lazygnn_graph::Key;

use crate::fixture::*;
use crate::{graphsaint, npz_files, ogb, parquet, planetoid};

const TRIALS: u64 = 300;

fn mutate(bytes: &[u8], key: Key) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for edit in 0..=key.below(3) {
        let pick = |choice, bound: usize| key.with(edit).with(choice).below(bound as u64) as usize;
        let (place, other) = (pick(0, bytes.len()), pick(1, bytes.len()));
        match pick(2, 8) {
            0 => bytes.truncate(place + 1),
            1 => bytes.insert(place, bytes[other]),
            2 => bytes.swap(place, other),
            3 => bytes[place] = 0xff,
            4 => bytes[place] = b'0' + pick(3, 10) as u8,
            5 => bytes[place] = pick(3, 256) as u8,
            _ => bytes[place] ^= 1 << pick(3, 8),
        }
    }
    bytes
}

/// Writes `pack` of each mutant of `original` to `file`, and opens `data`.
fn survive(data: &Path, file: &Path, original: &[u8], pack: impl Fn(Vec<u8>) -> Vec<u8>) {
    for trial in 0..TRIALS {
        fs::write(file, pack(mutate(original, Key::new(trial)))).unwrap();
        assert_valid_or_refused(try_read(data, trial % 2 == 0));
    }
}

fn survive_files(sample: fn() -> Folder, names: &[&str]) {
    for name in names {
        let folder = sample();
        survive(folder.path(), &folder.file(name), &fs::read(folder.file(name)).unwrap(), |bytes| bytes);
    }
}

#[test]
fn damaged_pickles() {
    survive_files(
        planetoid::sample,
        &["ind.toy.allx", "ind.toy.tx", "ind.toy.ally", "ind.toy.graph", "ind.toy.test.index"],
    );
}

#[test]
fn damaged_arrays_archives_and_json() {
    survive_files(graphsaint::sample, &["feats.npy", "adj_full.npz", "adj_train.npz", "class_map.json", "role.json"]);
}

#[test]
fn damaged_tables() {
    survive_files(ogb::csv_sample, &["raw/edge.csv.gz", "raw/node-feat.csv.gz"]);
    survive_files(table_sample, &["edges.csv", "nodes.csv"]);
    survive_files(parquet::sample, &["edges.parquet", "nodes.parquet"]);
}

#[test]
fn damaged_stores() {
    survive_files(|| stored(&table_sample().read()), &["store.json", "arrays.bin"]);
    survive_files(|| stored(&planetoid::sample().read()), &["store.json", "arrays.bin"]);
}

#[test]
fn damaged_arrays_in_sound_archives() {
    let folder = Folder::new();
    let file = folder.file("graph.npz");
    for members in [npz_files::gnn_benchmark(), npz_files::heterophilous()] {
        for (key, original) in &members {
            survive(&file, &file, original, |bytes| npz(&changed(members.clone(), &[(key, bytes)])));
        }
    }
}
