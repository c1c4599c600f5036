//! What is learnt about columns, and how it carries over to new data.

use crate::sample::*;
use crate::support::{Run, Scratch};

const COUNTRIES: [&str; 2] = ["France", "Peru"];

#[test]
fn a_huge_and_a_tiny_column_both_teach_beside_a_constant_one_or_many_flags() {
    for flags in [0, 80] {
        let names: String = (0..flags).map(|flag| format!(",flag{flag}")).collect();
        let row = |node: usize| {
            let flags: String = (0..flags).map(|flag| if node / 4 % 10 == flag % 10 { ",1" } else { ",0" }).collect();
            format!("{node},{},5,{},0.001{}{flags}", node % 4, 1_000_000_000 + node % 2, node / 2 % 2)
        };
        let run = with_tables("", &table(&format!("id,label,constant,huge,tiny{names}"), row)).train("graph");
        assert!(run.number("final_loss").is_finite());
        assert_eq!(run.number("test_f1"), 1.0, "with {flags} flags");
    }
}

#[test]
fn an_infinite_feature_is_refused_with_its_row_and_column() {
    with_tables("", "id,label,mass\na,0,1\nb,1,-inf\n").fail("train graph", 2, &["line 3", "`mass`", "`-inf`"]);
}

/// The country alone tells the label.
fn people() -> Scratch {
    let row = |node: usize| {
        let age = if node.is_multiple_of(100) { String::new() } else { (20 + node % 7).to_string() };
        format!("{node},{},Person {node},{age},{}", ["even", "odd"][node % 2], COUNTRIES[node % 2])
    };
    with_tables("", &table("id,label,name,age,country", row))
}

#[test]
fn blanks_are_imputed_text_is_categories_and_unique_names_are_left_out() {
    let scratch = people();
    let said = messages(&scratch, "train graph --device cpu --out run");
    assert!(
        said.contains("to be imputed: 4, in `age`") && said.contains("rarely repeats among the training nodes: `name`"),
        "{said}"
    );
    assert_eq!(Run::at(scratch.path("run")).number("test_f1"), 1.0);
}

#[test]
fn the_id_the_label_and_the_split_are_no_features() {
    let scratch = with_tables("", "split,x,label,id\ntrain,1,0,1\ntest,2,1,2\n");
    assert_eq!(scratch.json("info graph")["features"], 1);
    assert_eq!(scratch.json("info graph")["split"], serde_json::json!([1, 0, 1]));
}

#[test]
fn nothing_is_learnt_from_nodes_outside_the_training_set() {
    let nodes = |held_out: &'static str| {
        table("id,label,split,x,country", move |node| match node < 200 {
            true => format!("{node},{},train,{},{}", node % 2, node % 7, COUNTRIES[node % 2]),
            false => format!("{node},{},test,{held_out}", node % 2),
        })
    };
    let weights = |held_out| with_tables("", &nodes(held_out)).train("graph --steps 5").weights();
    assert_eq!(weights("1,Peru"), weights("3e38,Chad"));
}

#[test]
fn new_data_is_matched_by_column_and_class_name() {
    let scratch = people();
    let run = scratch.train("graph");
    let known = predict(&scratch, &run, "");
    write_tables(&scratch, "new", "", "Country,extra,AGE,id\nPERU,9,21,1\nFrance,9,,0\nChad,9,30,x\n");
    let lines = predict(&scratch, &run, "new");
    assert_eq!([&lines[1], &lines[2]], [&known[2], &known[1]]);
    assert!(column(&lines, 2)[2].parse::<f32>().unwrap().is_finite());

    write_tables(&scratch, "odd", "", "id,label,age,country\n1,odd,21,Peru\n2,prime,22,France\n");
    let scores = scratch.succeed(&format!("evaluate {} odd --device cpu --json", run.name()));
    assert!(scores.contains("\"f1\":1.0"), "{scores}");

    let refused = |nodes, words| {
        write_tables(&scratch, "bad", "", nodes);
        scratch.fail(&format!("predict {} bad --out p.csv", run.name()), 2, words);
    };
    refused("id,age\n1,21\n", &["lacks", "`country`"]);
    refused("id,age,country\n1,old,Peru\n", &["`age`", "`old`"]);
}

#[test]
fn unnamed_features_of_another_width_are_refused() {
    let scratch = Scratch::new();
    for (name, text) in
        [("e.csv", "0,1\n"), ("x.csv", "1,5\n2,7\n"), ("y.csv", "0\n1\n"), ("wide.csv", "1,5,3\n2,7,3\n")]
    {
        scratch.write(name, text);
    }
    let run = scratch.train("--edges e.csv --features x.csv --labels y.csv --steps 2");
    let command = format!("predict {} --edges e.csv --features wide.csv --out p.csv", run.name());
    scratch.fail(&command, 2, &["2 feature columns", "has 3"]);
    scratch.fail(&format!("predict {} demo --out p.csv", run.name()), 2, &["a table's columns", "a matrix"]);
}

#[test]
fn without_features_communities_are_learnt_from_the_structure() {
    let scratch = Scratch::new();
    scratch.write("graph/edges.csv", communities());
    scratch.write("graph/labels.csv", table("id,label", |node| format!("{node},{}", node % 2)));
    assert!(messages(&scratch, "train graph --device cpu --out run").contains("derived from the graph's structure"));
    let run = Run::at(scratch.path("run"));
    assert!(run.number("test_f1") > 0.95, "{}", run.summary);

    scratch.write("grown.csv", communities() + "new,1,1\nnew,3,1\n");
    assert!(predict(&scratch, &run, "--edges grown.csv").last().unwrap().starts_with("new,1,"));
}
