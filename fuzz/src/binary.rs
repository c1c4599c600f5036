//! Pickles, arrays, archives, benchmark files and stores. An input's first byte picks one file of a valid sample, and
//! the rest takes that file's place.

#![no_main]

use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::sync::LazyLock;

use lazygnn_fuzz::fixture::*;
use lazygnn_fuzz::{graphsaint, npz_files, ogb, planetoid};

type Pack = dyn Fn(&[u8]) -> Vec<u8> + Send + Sync;

struct Case {
    /// Keeps the sample on the disk.
    _folder: Folder,
    data: PathBuf,
    file: PathBuf,
    original: Vec<u8>,
    /// Adds the checksums that would otherwise stop every mutant.
    pack: Box<Pack>,
}

fn files(sample: fn() -> Folder, names: &[&str]) -> Vec<Case> {
    let case = |name: &&str| {
        let folder = sample();
        let (data, file) = (folder.path().to_owned(), folder.file(name));
        let mut original = fs::read(&file).unwrap();
        if name.ends_with(".gz") {
            let packed = std::mem::take(&mut original);
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut original).unwrap();
        }
        Case { _folder: folder, data, file, original, pack: Box::new(<[u8]>::to_vec) }
    };
    names.iter().map(case).collect()
}

fn members(members: Vec<Member>) -> Vec<Case> {
    let case = |(key, original): Member| {
        let (folder, members) = (Folder::new(), members.clone());
        let pack = Box::new(move |bytes: &[u8]| npz(&changed(members.clone(), &[(key, bytes.to_vec())])));
        Case { data: folder.file("graph.npz"), file: folder.file("graph.npz"), _folder: folder, original, pack }
    };
    members.iter().cloned().map(case).collect()
}

fn arrays_as_tables() -> Folder {
    let folder = Folder::new().with("edges.npy", npy("<i8", &[2, 3], &[0, 1, 2, 1, 2, 0]));
    folder.with("features.npy", npy("<f4", &[3, 1], &[1, 2, 3])).with("labels.npy", ints(&[0, -1, 1]))
}

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let store = ["store.json", "arrays.bin"];
    let cases = [
        files(
            planetoid::sample,
            &["ind.toy.allx", "ind.toy.tx", "ind.toy.ally", "ind.toy.graph", "ind.toy.test.index"],
        ),
        files(graphsaint::sample, &["feats.npy", "adj_full.npz", "adj_train.npz", "class_map.json", "role.json"]),
        files(ogb::csv_sample, &["raw/edge.csv.gz", "raw/node-feat.csv.gz", "raw/node-label.csv.gz"]),
        files(arrays_as_tables, &["edges.npy", "features.npy", "labels.npy"]),
        files(|| stored(&table_sample().read()), &store),
        files(|| stored(&planetoid::sample().read()), &store),
        files(|| stored(&graphsaint::sample().read()), &store),
        members(npz_files::gnn_benchmark()),
        members(npz_files::heterophilous()),
    ];
    cases.into_iter().flatten().collect()
});

libfuzzer_sys::fuzz_target!(
    init: lazygnn_fuzz::seed("binary", CASES.iter().zip(0..).map(|(case, number)| [&[number], &case.original[..]].concat())),
    |input: &[u8]| {
        let Some((&choice, contents)) = input.split_first().filter(|input| !input.1.starts_with(b"PAR1")) else { return };
        let case = &CASES[usize::from(choice & 0x7f) % CASES.len()];
        fs::write(&case.file, (case.pack)(contents)).unwrap();
        assert_valid_or_refused(try_read(&case.data, choice & 0x80 != 0));
    }
);
