//! The two files were written by PyArrow: the nodes with Zstandard in two row groups, and the edges with Snappy.

use crate::fixture::*;

const EDGES: &[u8] = include_bytes!("files/edges.parquet");

pub fn sample() -> Folder {
    Folder::new().with("edges.parquet", EDGES).with("nodes.parquet", include_bytes!("files/nodes.parquet"))
}

#[test]
fn unsigned_ids_lists_decimals_booleans_dictionaries_structs_and_nulls_are_read() {
    let expected = [
        "7 | a+b | 1 2 1.25 1 fr 1 | 18446744073709551615*2",
        "18446744073709551615 |  | ? ? -3.5 0 nz 2 | 7*2",
        "9007199254740993 | ? | ? 4 ? ? ? ? | 3*0.5",
        "3 | b | 5 6 0 1 fr 4 | 9007199254740993*0.5",
    ];
    assert_eq!(lines(&sample().read()), expected);
}

#[test]
fn a_folder_of_parts_is_one_table() {
    let parts = ["edges.parquet/part-0.parquet", "edges.parquet/part-1.parquet"];
    let folder = parts.iter().fold(sample().without("edges.parquet"), |folder, part| folder.with(part, EDGES));
    assert!(lines(&folder.with("edges.parquet/_SUCCESS", "").read())[0].ends_with("*4"));
}

#[test]
fn errors_name_the_row() {
    let folder = sample().without("nodes.parquet").with("nodes.csv", "id\n7\n18446744073709551615\n3\n");
    folder.assert_refused(&["edges.parquet", "row 2", "`9007199254740993`"]);
    sample().with("edges.parquet", &EDGES[..EDGES.len() - 9]).assert_refused(&["edges.parquet", "cannot be read"]);
}
