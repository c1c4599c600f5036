//! `.npy` and `.npz` details, read as a GraphSAINT folder's files.

use std::fs::OpenOptions;
use std::io::{Seek, SeekFrom, Write};

use lazygnn_graph::{Features, NodeId};

use crate::fixture::*;
use crate::graphsaint::{adjacency, sample};

const TRILLION: usize = 1_000_000_000_000;

fn edgeless(nodes: usize, features: Vec<u8>) -> Folder {
    let adjacency = npz(&csr_members(&vec![0; nodes + 1], &[]));
    Folder::new().with("adj_full.npz", adjacency).with("class_map.json", r#"{"0": 0}"#).with("feats.npy", features)
}

#[test]
fn every_numeric_dtype_is_read() {
    let unsigned = ["|u1", "<u2", "<u4", "<u8", ">u2"].map(|dtype| (dtype, 200.0));
    let signed = ["|i1", "<i2", "<i4", "<i8", ">i4"].map(|dtype| (dtype, -100.0));
    let floats = ["<f2", "<f4", "<f8", ">f4", ">f8"].map(|dtype| (dtype, -1.5));
    for (dtype, value) in [unsigned, signed, floats].concat().into_iter().chain([("|b1", 1.0f32)]) {
        let data = edgeless(2, npy(dtype, &[2, 2], &[0.0, value, 1.0, 0.0])).read();
        assert_eq!(features(&data), [[0.0, value], [1.0, 0.0]], "{dtype}");
    }
}

#[test]
fn both_orders_are_read_across_blocks_with_and_without_padding() {
    for (rows, width) in [(5000, 37), (5000, 24), (2, 70_001)] {
        let values: Vec<_> = (0..rows * width).map(|place| place as f64).collect();
        for file in [npy("<f8", &[rows, width], &values), fortran_npy("<f4", rows, &values)] {
            let data = edgeless(rows, file).read();
            assert!(features(&data).concat().into_iter().map(f64::from).eq(values.iter().copied()));
            let Features::Dense(dense) = matrix(&data) else { panic!("a dense file gave sparse features") };
            assert!(
                dense.in_memory().unwrap().chunks(dense.stride()).all(|row| row[width..].iter().all(|&pad| pad == 0.0))
            );
        }
    }
}

#[test]
fn a_value_that_is_not_finite_is_refused_with_its_place() {
    for (width, value) in [(20, f64::INFINITY), (24, f64::NAN), (20, 1e300)] {
        let mut values = vec![0.0; 4000 * width];
        values[3500 * width + 18] = value;
        for file in [npy("<f8", &[4000, width], &values), fortran_npy("<f8", 4000, &values)] {
            edgeless(4000, file).assert_refused(&["feats.npy", "row 3500, column 18", "finite"]);
        }
    }
}

#[test]
fn headers_that_do_not_match_their_files_are_refused() {
    let whole = npy("<f4", &[4, 2], &[0; 8]);
    let cases = [
        (whole[..whole.len() - 1].to_vec(), "cut short"),
        (whole[..20].to_vec(), "header"),
        (Vec::new(), "not a NumPy array"),
        (npy("<f4", &[TRILLION, 2], &[0; 8]), "1000000000000"),
        (npy("<f4", &[TRILLION, TRILLION], &[0; 8]), "1000000000000"),
        (npy_header("<f4", &[TRILLION, 0], false), "no features"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "overlong header"),
        ([&b"\x93NUMPY\x01\x00\x00\x10"[..], &[b'('; 4096]].concat(), "not a plain array"),
        (npy_header("|O", &[4, 2], false), "not plain numbers"),
        (npy("<f4", &[2, 2, 2], &[0; 8]), "dimensions"),
    ];
    for (file, cause) in cases {
        sample().with("feats.npy", file).assert_refused(&["feats.npy", cause]);
    }
}

#[test]
fn archives_that_claim_too_much_are_refused() {
    let members = changed(adjacency(), &[("indices", npy("<i4", &[TRILLION], &[1]))]);
    for archive in [npz(&members), deflated_npz(&members)] {
        sample().with("adj_full.npz", archive).assert_refused(&["adj_full.npz, `indices`", "1000000000000"]);
    }
    for mut archive in [npz(&adjacency()), deflated_npz(&adjacency())] {
        sample().with("adj_full.npz", &archive[..archive.len() / 2]).assert_refused(&["adj_full.npz", "cut short"]);
        let directory = archive.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
        archive[directory + 24..][..4].copy_from_slice(&4_000_000_000u32.to_le_bytes());
        sample().with("adj_full.npz", archive).assert_refused(&["adj_full.npz, `indices`", "claims 4000000000 bytes"]);
    }
}

#[test]
fn a_changed_value_in_an_archive_fails_its_checksum() {
    let (mut archive, indices) = (npz(&adjacency()), encode("<i4", &[1.0, 0.0, 2.0, 1.0]));
    let place = archive.windows(indices.len()).position(|bytes| bytes == indices).unwrap();
    archive[place] = 3;
    sample().with("adj_full.npz", archive).assert_refused(&["adj_full.npz, `indices`", "checksum"]);
}

#[test]
#[ignore = "needs 9 GiB of memory"]
fn the_last_of_more_than_two_billion_values_is_read() {
    let (rows, width) = (65_600, 32_767);
    let folder = edgeless(rows, npy_header("|u1", &[rows, width], false));
    let mut file = OpenOptions::new().write(true).open(folder.file("feats.npy")).unwrap();
    file.seek(SeekFrom::End((rows * width - 1) as i64)).unwrap();
    file.write_all(&[42]).unwrap();
    let data = folder.read();
    let Features::Dense(dense) = matrix(&data) else { panic!("a dense file gave sparse features") };
    assert_eq!(dense.row(NodeId(rows as u32 - 1))[width - 2..], [0.0, 42.0]);
}
