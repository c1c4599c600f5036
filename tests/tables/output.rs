//! The files that `predict` writes.

use crate::sample::*;

#[test]
fn formulas_stay_text_in_a_spreadsheet_and_signed_numbers_stay_numbers() {
    let nodes = "id,label,x\n=1+1,=cmd,1\n-5,<script>,-1\n@ann,=cmd,1\n+1.5,<script>,-1\n-2+3,=cmd,1\n";
    let scratch = with_tables("", nodes);
    let lines = predict(&scratch, &scratch.train("graph --split 1,0,0 --steps 50"), "");
    assert_eq!(lines[0], "id,label,p_<script>,p_=cmd");
    assert_eq!(column(&lines, 0), ["'=1+1", "-5", "'@ann", "+1.5", "'-2+3"]);
    assert_eq!(column(&lines, 1)[..2], ["'=cmd", "<script>"]);
}

#[test]
fn multi_label_predictions_read_back_from_every_format() {
    let sets = ["a|b", "b", "[]", "a"];
    let row = |node: usize| {
        format!("n{node},{},{},{}", sets[node % 4], u8::from(matches!(node % 4, 0 | 3)), u8::from(node % 4 < 2))
    };
    let scratch = with_tables("", &table("id,label,x,y", row));
    let run = scratch.train("graph --steps 200 --eval-every 0");
    let lines = predict(&scratch, &run, "");
    assert_eq!(column(&lines, 1)[..4], ["a|b", "b", "", "a"]);

    for name in ["p.parquet", "p.npy"] {
        scratch.succeed(&format!("predict {} --device cpu --out {name}", run.name()));
    }
    let info = scratch.json("info graph --nodes p.parquet");
    assert_eq!((&info["class_sizes"], &info["labelled_nodes"]), (&serde_json::json!([200, 200]), &NODES.into()));
    scratch.write("edge.csv", "n0,n399\n");
    assert_eq!(scratch.json("info --edges edge.csv --nodes p.parquet")["features"], 2);
    let array = std::fs::read(scratch.path("p.npy")).unwrap();
    let last = f32::from_le_bytes(*array.last_chunk().unwrap());
    assert_eq!(last, column(&lines, 3)[NODES - 1].parse::<f32>().unwrap());
}

#[test]
fn embeddings_follow_the_id() {
    let scratch = with_tables("a,b\n", "id,label,x\na,0,1\nb,1,2\n");
    let lines = predict(&scratch, &scratch.train("graph --hidden 3 --steps 2"), "--embeddings");
    assert_eq!((&lines[0][..], column(&lines, 0)), ("id,e_0,e_1,e_2", vec!["a", "b"]));
}
