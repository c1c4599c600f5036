//! Text tables. An input is two bytes of options, and then the edge, node, feature and label tables.

#![no_main]

use lazygnn_formats::{ReadOptions, TableOptions, open};
use lazygnn_fuzz::fixture::{Folder, assert_valid_or_refused};

const FILES: [&str; 4] = ["edges.csv", "nodes.csv", "features.csv", "labels.csv"];
const BETWEEN_FILES: u8 = 0x1e;
const SEEDS: [&str; 5] = [
    "source,target,weight\na,b,1.5\nb,7.0,2\n\x1eid,label,split,x,c\na,p|q,train,1.5,u\nb,q,val,,v\n7,NaN,test,3,u\n",
    "# a graph\n0 1\n1\t2 # last\n\x1e\x1e1,2.5,true\n3,NA,false\n5,6e3,true\n\x1e0,1\n1,1\n,\n",
    "Title;\r\n\r\nFrom;To\r\n1;2\r\n\x1e;ID;Label;x\r\n0;1;\"['a', 'b']\";1.234,5\r\n1;2;a;0,5\r\n",
    "x\ty\ny\tz\n\x1e\x1e\x1eid,label\nz,1\nw,-1\n",
    "1,2\n2,3\n\x1e1,0.5,train,a\n2,1,test,a\n3,2,val,b\n\x1eid,f\n3,1\n",
];

fn options(bits: u16) -> ReadOptions {
    let bit = |place: u16| bits >> place & 1 == 1;
    let text = |place, text: &str| bit(place).then(|| text.to_owned());
    let tables = TableOptions {
        id_column: text(0, "2"),
        label_column: text(1, "-1").into_iter().chain(text(2, "3")).collect(),
        split_column: text(3, "x"),
        weight_column: text(4, "3"),
        ignore_column: text(5, "1").into_iter().collect(),
        categorical_column: text(6, "x").into_iter().collect(),
        label_separator: text(7, ";"),
        missing_label: text(8, "-1").into_iter().collect(),
        header: bit(9).then_some(bit(10)),
        delimiter: text(11, if bit(10) { "space" } else { "," }),
        decimal_comma: bit(12).then_some(bit(13)),
        inherited: bit(14),
    };
    ReadOptions { directed: Some(bit(15)), tables, ..ReadOptions::default() }
}

libfuzzer_sys::fuzz_target!(
    init: lazygnn_fuzz::seed("tables", SEEDS.iter().map(|seed| [b"\0\0", seed.as_bytes()].concat())),
    |input: &[u8]| {
        let Some((bits, files)) = input.split_first_chunk() else { return };
        let files = FILES.into_iter().zip(files.split(|&byte| byte == BETWEEN_FILES)).filter(|file| !file.1.is_empty());
        // Parquet is a library's to parse, and the panics that lazygnn catches from it would stop the fuzzer.
        let files = files.filter(|file| !file.1.starts_with(b"PAR1"));
        let folder = files.fold(Folder::new(), |folder, (name, contents)| folder.with(name, contents));
        assert_valid_or_refused(open(Some(folder.path()), &options(u16::from_le_bytes(*bits)), &|_, _| {}));
    }
);
