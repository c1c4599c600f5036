use std::fs;

use lazygnn_formats::{StoredAs, write_store};
use lazygnn_graph::{Cells, Features, RawFeatures};

use crate::fixture::*;
use crate::{graphsaint, ogb, parquet, planetoid};

#[test]
fn every_kind_of_data_comes_back_as_it_went_in() {
    let featureless = ogb::csv_sample().without("raw/node-feat.csv.gz");
    let unlabelled = Folder::new().with("edges.csv", "0,1\n");
    for sample in
        [table_sample(), parquet::sample(), planetoid::sample(), graphsaint::sample(), featureless, unlabelled]
    {
        for data in [sample.read(), read_directed(sample.path())] {
            let folder = stored(&data);
            let reopened = folder.read();
            assert_eq!(lines(&reopened), lines(&data));
            assert_eq!(
                (reopened.directed, &reopened.split, &reopened.notes[1..]),
                (data.directed, &data.split, &data.notes[..])
            );
            assert_eq!(reopened.train_graph.as_ref().map(senders), data.train_graph.as_ref().map(senders));
        }
    }
}

#[test]
fn changing_the_features_in_memory_leaves_the_store_as_it_was() {
    let folder = stored(&graphsaint::sample().read());
    let before = features(&folder.read());
    let RawFeatures::Matrix(Features::Dense(mut dense)) = folder.read().features else { panic!("not dense") };
    dense.values_mut()[0] = 99.0;
    assert_eq!(features(&folder.read()), before);
}

#[test]
fn bf16_rounds_a_tables_numbers_and_keeps_them_finite_or_missing() {
    let nodes = "id,label,x\n0,a,1.00390625\n1,b,\n2,a,3.4028e38\n3,b,-257\n";
    let (data, folder) = (Folder::new().with("edges.csv", "0,1\n").with("nodes.csv", nodes).read(), Folder::new());
    write_store(&data, folder.path(), StoredAs::Bf16, &|_, _| {}).unwrap();
    let RawFeatures::Columns(columns) = folder.read().features else { panic!("not columns") };
    let Cells::Numbers(values) = &columns[0].cells else { panic!("not numbers") };
    assert!(values[0] == 1.0 && values[1].is_nan() && (3.38e38..3.4e38).contains(&values[2]) && values[3] == -256.0);
}

#[test]
fn a_store_is_never_overwritten() {
    let data = table_sample().read();
    let folder = stored(&data);
    assert!(
        write_store(&data, folder.path(), StoredAs::F32, &|_, _| {})
            .unwrap_err()
            .to_string()
            .contains("never overwritten")
    );
}

#[test]
fn a_cut_inconsistent_or_newer_store_is_refused() {
    let changed = |name: &str, change: &dyn Fn(Vec<u8>) -> Vec<u8>| {
        let folder = stored(&table_sample().read());
        let bytes = change(fs::read(folder.file(name)).unwrap());
        folder.with(name, bytes)
    };
    let edited =
        |from, to| changed("store.json", &|bytes| String::from_utf8(bytes).unwrap().replacen(from, to, 1).into());
    for name in ["store.json", "arrays.bin"] {
        changed(name, &|bytes| bytes[..bytes.len() - 1].to_vec()).assert_refused(&[name, "cut short"]);
        changed(name, &|bytes| bytes).without(name).assert_refused(&[name]);
    }
    edited("\"lazygnn_store\":1", "\"lazygnn_store\":3").assert_refused(&["version 3", "prepare it again"]);
    edited("\"len\":32", "\"len\":8000000000000").assert_refused(&["damaged store"]);
    edited("\"classes\":2", "\"classes\":1").assert_refused(&["labels are inconsistent"]);
    // The first neighbour, which follows the offsets, becomes node 9 of 3.
    changed("arrays.bin", &|bytes| [&bytes[..64], &[9], &bytes[65..]].concat()).assert_refused(&["damaged store"]);
}

#[test]
fn the_direction_cannot_be_changed_afterwards() {
    let error = try_read(stored(&table_sample().read()).path(), true).unwrap_err();
    assert!(error.to_string().contains("prepared without --directed"), "{error}");
}
