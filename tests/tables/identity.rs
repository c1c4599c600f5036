//! Ids, labels and edges.

use crate::sample::*;
use crate::support::Scratch;

#[test]
fn the_node_table_decides_the_nodes_whatever_the_edges_and_the_sampler() {
    let nodes = "id,label,split,x\n0,a,val,1\n1,b,test,2\n2,a,train,3\n3,,,4\n4,b,train,5\n";
    let samplers =
        ["full", "neighbor", "labor", "ladies", "fastgcn", "induced", "saint-node", "saint-edge", "saint-walk"];
    for (edges, sampler) in
        ["0,1\n", "source,target\n"].into_iter().flat_map(|edges| samplers.map(|name| (edges, name)))
    {
        let scratch = with_tables(edges, nodes);
        let lines =
            predict(&scratch, &scratch.train(&format!("graph --sampler {sampler} --batch-size 1 --steps 4")), "");
        assert_eq!(column(&lines, 0), ["0", "1", "2", "3", "4"]);
        assert!(column(&lines, 2).iter().all(|value| value.parse::<f32>().unwrap().is_finite()), "{sampler}");
    }
}

#[test]
fn repeats_mirrors_and_loops_change_nothing_and_are_counted() {
    let scratch = with_tables("0,1\n1,2\n", "id,label,split,x\n0,a,train,1\n1,b,train,2\n2,a,test,4\n");
    scratch.write("messy.csv", "0,1\n0,1\n1,0\n1,1\n1,2\n");
    assert_eq!(
        scratch.train("graph --edges messy.csv --steps 5").weights(),
        scratch.train("graph --steps 5").weights()
    );
    let report = scratch.succeed("info graph --edges messy.csv");
    assert!(report.contains("Repeated edges merged: 1.") && report.contains("Self loops dropped: 1."), "{report}");
}

#[test]
fn ids_are_text_joined_across_tables_and_written_back_as_typed() {
    let scratch = with_tables("007,b\n7,9007199254740993\n", "id,x\n007,1\n7,-1\nb,1\n9007199254740993,-1\n");
    scratch.write("graph/labels.csv", "id,label\n9007199254740993,low\n7,low\nb,high\n007,high\n");
    let lines = predict(&scratch, &scratch.train("graph --split 1,0,0 --steps 50"), "");
    assert_eq!(lines[0], "id,label,p_high,p_low");
    assert_eq!(column(&lines, 0), ["007", "7", "b", "9007199254740993"]);
    assert_eq!(column(&lines, 1), ["high", "low", "high", "low"]);
}

#[test]
fn a_repeated_or_unknown_id_is_refused_with_its_file_line_and_value() {
    with_tables("a,b\n", "id,label\na,1\nb,0\n\na,1\n").fail("train graph", 2, &["nodes.csv", "line 5", "`a`"]);
    with_tables("a,b\nb,zed\n", "id,label\na,1\nb,0\n").fail("train graph", 2, &["edges.csv", "line 2", "`zed`"]);
}

#[test]
fn nan_and_blank_labels_are_missing_and_still_predicted() {
    let scratch = with_tables("a,c\nb,d\n", "id,label,x\na,0,1\nb,1.0,-1\nc,NaN,1\nd,,-1\n");
    assert_eq!(scratch.json("info graph")["labelled_nodes"], 2);
    assert_eq!(column(&predict(&scratch, &scratch.train("graph --steps 50"), ""), 1), ["0", "1", "0", "1"]);
    with_tables("", "id,kind\na,0\n").fail("train graph", 2, &["no node has a label", "--label-column"]);
}

#[test]
fn a_spreadsheets_tables_train_the_same_model_as_clean_ones() {
    let row = |node: usize| format!("{node},{},{}.25", node % 2, node % 7);
    let scratch = with_tables(&communities(), &table("id,label,x", row));
    let saved = table("Customers;;\n\n ID ;Label;X\n;;", |node| row(node).replace(',', ";").replace('.', ","));
    let utf16 = format!("\u{feff}{}", saved.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    scratch.write("saved/Nodes.CSV", utf16);
    scratch.write("saved/edges.csv", format!("\u{feff}{}", communities().replace(',', ".0,").replacen(".0", "", 2)));
    assert_eq!(scratch.train("saved --steps 5").weights(), scratch.train("graph --steps 5").weights());
}

#[test]
fn a_run_finds_its_tables_from_another_working_directory() {
    let scratch = Scratch::new();
    scratch.write("links.txt", communities());
    scratch.write("people.csv", table("kind,key,x", |node| format!("{},{node},{}", node % 2, node % 7)));
    let run = scratch.train("--edges links.txt --nodes people.csv --id-column 2 --label-column kind --steps 5");
    let elsewhere = Scratch::new();
    let repeated = elsewhere.train(&format!("--config {}", run.folder.join("config.toml").display()));
    assert_eq!(repeated.weights(), run.weights());
}

#[test]
fn options_for_tables_are_refused_with_other_data() {
    Scratch::new().fail("info demo --label-column kind", 2, &["not a folder of tables"]);
}
