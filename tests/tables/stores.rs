//! `lazygnn prepare`

use crate::sample::*;
use crate::support::Scratch;

fn weighted_people() -> Scratch {
    let row = |node: usize| format!("{node},c{},{},{}", node % 2, node % 7, ["red", "green", ""][node % 3]);
    with_tables(&communities(), &table("id,label,x,colour", row))
}

#[test]
fn a_store_trains_and_predicts_as_its_source_does() {
    let cases =
        [(weighted_people(), ""), (weighted_people(), "--directed"), (Scratch::with_graph("ppi --nodes 500"), "")];
    for (scratch, flags) in cases {
        assert!(messages(&scratch, &format!("prepare graph {flags} --out store")).contains("Writing the store"));
        let (source, store) = (scratch.train(&format!("graph {flags} --steps 5")), scratch.train("store --steps 5"));
        assert_eq!(store.weights(), source.weights());
        assert_eq!(predict(&scratch, &store, ""), predict(&scratch, &source, ""));
    }
}

#[test]
fn a_store_is_the_same_on_any_number_of_threads() {
    let scratch = weighted_people();
    let arrays = |threads| {
        scratch.succeed(&format!("prepare graph --threads {threads} --out store-{threads}"));
        std::fs::read(scratch.path(&format!("store-{threads}/arrays.bin"))).unwrap()
    };
    assert_eq!(arrays(1), arrays(5));
}

#[test]
fn nothing_is_overwritten_and_a_failure_leaves_nothing() {
    let scratch = weighted_people();
    scratch.fail("prepare graph --out graph", 2, &["never overwritten"]);
    scratch.write("bad.csv", "0,nobody\n");
    scratch.fail("prepare graph --edges bad.csv --out store", 2, &["`nobody`"]);
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 2);
}

#[test]
fn a_cut_store_or_array_and_a_header_that_claims_too_much_are_refused() {
    let scratch = weighted_people();
    scratch.succeed("prepare graph --out store");
    std::fs::File::options().write(true).open(scratch.path("store/arrays.bin")).unwrap().set_len(1000).unwrap();
    scratch.fail("train store", 2, &["arrays.bin", "cut short"]);
    for rows in [400u64, 1_000_000_000_000] {
        let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({rows}, 4), }}\n");
        scratch
            .write("x.npy", [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &[0; 64]].concat());
        scratch.fail("train graph --features x.npy", 2, &["x.npy", "cut short"]);
    }
}
