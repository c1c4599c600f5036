//! What the columns of tables mean.

use lazygnn_formats::TableOptions;

use crate::fixture::*;

fn tables(edges: &str, nodes: &str) -> Folder {
    Folder::new().with("edges.csv", edges).with("nodes.csv", nodes)
}

fn nodes(nodes: &str) -> Folder {
    tables("", nodes)
}

fn texts(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}

#[test]
fn columns_are_chosen_by_name_or_position() {
    let folder = tables("a,b,km\nx,y,3\n", "n,Key,Kind Of,fold,zip,label\n5,x,p,train,10115,1\n6,y,q,test,75001,0\n");
    let options = TableOptions {
        id_column: Some("2".into()),
        label_column: texts(&["kind_of"]),
        split_column: Some("-3".into()),
        weight_column: Some("KM".into()),
        ignore_column: texts(&["n"]),
        categorical_column: texts(&["zip"]),
        ..TableOptions::default()
    };
    let data = folder.read_with(options.clone()).unwrap();
    assert_eq!(lines(&data), ["x | p | 10115 | y*3", "y | q | 75001 | x*3"]);
    assert_eq!(split(&data), [vec![0], vec![], vec![1]]);
    let misspelt = TableOptions { label_column: texts(&["knid"]), ..options };
    let error = folder.read_with(misspelt.clone()).unwrap_err().to_string();
    assert!(error.contains("no column `knid` for --label-column") && error.contains("`Kind Of`"), "{error}");
    assert_eq!(folder.read_with(TableOptions { inherited: true, ..misspelt }).unwrap().labels.classes(), 0);
}

#[test]
fn without_a_header_the_id_is_first_the_label_last_and_a_split_is_known_by_its_words() {
    let data = tables("b 7\n", "b,0.5,train,cat\n7,1.5,test,cat\n8,2,val,dog\n").read();
    assert_eq!(lines(&data), ["b | cat | 0.5 | 7", "7 | cat | 1.5 | b", "8 | dog | 2 | "]);
    assert_eq!(split(&data), [[0], [2], [1]]);
}

#[test]
fn a_first_row_that_may_be_a_header_is_asked_about() {
    let folder = nodes("person,job\nann,cook\nbob,cook\n");
    folder.assert_refused(&["nodes.csv", "line 1", "--header"]);
    let nodes =
        |header| folder.read_with(TableOptions { header: Some(header), ..Default::default() }).unwrap().graph.nodes();
    assert_eq!([nodes(true), nodes(false)], [2, 3]);
}

#[test]
fn a_pandas_index_is_the_id_only_if_nothing_else_is() {
    assert_eq!(
        lines(&tables(",source,target\n0,b,a\n", ",x,label\na,1,p\nb,2,q\n").read()),
        ["a | p | 1 | b", "b | q | 2 | a"]
    );
    assert_eq!(lines(&nodes(",user_id,label\n0,1,p\n1,0,q\n").read()), ["1 | p |  | ", "0 | q |  | "]);
}

#[test]
fn arrays_are_tables_whose_rows_are_nodes() {
    let folder =
        Folder::new().with("features.npy", npy("<f4", &[3, 1], &[1, 2, 3])).with("labels.npy", ints(&[4, -1, 10]));
    let expected = ["0 | 4 | 1 | 1", "1 | ? | 2 | 0 2", "2 | 10 | 3 | 1"];
    let folder = folder.with("edges.npy", npy("<i8", &[3, 2], &[0, 1, 1, 2, 2, 1]));
    assert_eq!(lines(&folder.read()), expected);
    let folder = folder.with("edges.npy", npy("<i8", &[2, 3], &[0, 1, 2, 1, 2, 1]));
    assert_eq!((lines(&folder.read()), matrix(&folder.read()).width()), (texts(&expected), 1));
    let folder = folder.with("nodes.csv", "id,x\n2,7\n1,8\n0,9\n");
    assert_eq!(lines(&folder.read())[0], "2 | 4 | 7 1 | 1");
    folder.with("labels.npy", ints(&[0, 1])).assert_refused(&["labels.npy", "has 2 rows", "3 nodes"]);
}

#[test]
fn without_a_node_table_the_ends_of_the_edges_are_nodes_too() {
    let folder = Folder::new().with("edges.txt.gz", gzip("# tags\n#go  #c\n#c\t#d # last\n"));
    let data = folder.with("labels.csv", "id,label\n#d,new\nlone,old\n").read();
    assert_eq!(lines(&data), ["#d | new |  | #c", "lone | old |  | ", "#go | ? |  | #c", "#c | ? |  | #d #go"]);
}

#[test]
fn predictions_that_lie_beside_a_labelled_node_table_are_not_its_labels() {
    let data = nodes("id,label\na,p\nb,\n").with("labels.csv", "id,label,p_p\na,p,1\nb,p,1\n").read();
    assert_eq!(classes(&data), "0 ?");
}

#[test]
fn several_labels_may_be_listed_or_flagged() {
    let expected = ["1 | a+b |  | ", "2 | b |  | ", "3 | ? |  | "];
    assert_eq!(lines(&nodes("id,label\n1,b | a\n2,b\n3,\n").read()), expected);
    assert_eq!(lines(&nodes("id,label\n1,\"['a', 'b']\"\n2,['b']\n3,\n").read()), expected);
    let flagged = TableOptions { label_column: texts(&["a", "b"]), ..TableOptions::default() };
    assert_eq!(lines(&nodes("id,a,b\n1,1,TRUE\n2,0.0,yes\n3,,\n").read_with(flagged).unwrap()), expected);

    let folder = nodes("id,label\n1,a\n2,b\n3,a;b\n");
    folder.assert_refused(&["line 4", "`a;b`", "--label-separator"]);
    let with = |separator: &str| TableOptions { label_separator: Some(separator.into()), ..TableOptions::default() };
    assert_eq!(classes(&folder.read_with(with(";")).unwrap()), "0 1 01");
    assert_eq!(classes(&folder.read_with(with("none")).unwrap()), "0 2 1");
}

#[test]
fn what_marks_a_missing_label_can_be_chosen() {
    let folder = nodes("id,label\n1,NA\n2,-1\n3,0\n");
    assert_noted(&folder.read(), "--missing-label=-1");
    let data = folder.read_with(TableOptions { missing_label: texts(&["-1"]), ..TableOptions::default() }).unwrap();
    assert_eq!(lines(&data), ["1 | NA |  | ", "2 | ? |  | ", "3 | 0 |  | "]);
}

#[test]
fn a_weight_of_zero_is_no_edge_and_a_bad_one_is_refused() {
    let weighted = |last: &str| tables(&format!("target,source,weight\n1,2,2\n2,3,{last}\n"), "id\n1\n2\n3\n");
    assert_eq!(lines(&read_directed(weighted("0").path())), ["1 | ? |  | 2*2", "2 | ? |  | ", "3 | ? |  | "]);
    for weight in ["-1", "inf", "", "heavy"] {
        weighted(weight).assert_refused(&["edges.csv", "line 3", "`weight`"]);
    }
}

#[test]
fn faults_are_named_with_their_line() {
    let cases: [(&str, &[&str]); 8] = [
        ("id,x\n1,1\n\n2,2\n3,about 3\n", &["line 5", "`about 3`", "column `x`", "--categorical-column"]),
        ("id,x\n1,$1\n2,$2\n", &["line 2", "`$1`"]),
        ("id,x\r\n1,1\r\n2\r\n", &["line 3", "1 cells", "2 columns"]),
        ("id,x\n1,\"a\n2,b\n3,c\n", &["line 2", "quote"]),
        ("id,split\n1,train\n2,holdout\n", &["line 3", "`holdout`"]),
        ("id,x\n1,1\n,2\n", &["line 3", "not an id"]),
        ("id,x,X\n1,1,1\n", &["two columns named `x`"]),
        ("PK\x03\x04\0\0", &["save it as CSV"]),
    ];
    cases.iter().for_each(|(text, parts)| nodes(text).assert_refused(parts));
    nodes("").with("nodes.csv", b"id,x\n1,a\n2,caf\xe9\n").assert_refused(&["line 3", "UTF-8"]);
    nodes("id\n1\n").with("edges.tsv", "").assert_refused(&["`edges.csv`, `edges.tsv`", "--edges"]);
}

#[test]
fn sizes_beyond_the_limits_are_refused() {
    let names: String = (0..50_000).map(|column| format!(",c{column}")).collect();
    nodes(&format!("id{names}\n")).assert_refused(&["over 50000 columns"]);
    nodes(&format!("id,x\n1,1\n2,{}\n", "a".repeat(40 << 20))).assert_refused(&["line 3", "over 16 MiB"]);
    let rows: String = (0..=1 << 16).map(|node| format!("{node},c{node}\n")).collect();
    nodes(&format!("id,label\n{rows}")).assert_refused(&["65537 classes"]);
}

#[test]
fn tables_of_many_blocks_keep_their_rows_and_their_line_numbers() {
    const NODES: usize = 150_000;
    for stride in [1, 1_000_003] {
        let rows: String = (0..NODES).rev().map(|node| format!("{},\"two\nlines\",{node}\n", node * stride)).collect();
        let edges: String = (1..NODES).map(|node| format!("{},{}\r\n", (node - 1) * stride, node * stride)).collect();
        let edges = format!("source,target\r\n{edges}{edges}");
        let folder = tables(&edges, &format!("id,note,x\n{rows}"));
        let expected = |node: usize| format!("{} | ? | two\nlines {node} | {}", node * stride, (node - 1) * stride);
        assert!(lines(&read_directed(folder.path())).into_iter().take(NODES - 1).eq((1..NODES).rev().map(expected)));
        let folder = folder.with("edges.csv", format!("{edges}0,999999999999\r\n"));
        folder.assert_refused(&[&format!("line {}", 2 * NODES), "`999999999999`"]);
    }
}
