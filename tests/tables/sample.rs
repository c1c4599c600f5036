//! Tables for the tests, and reading predictions back.

use crate::support::{Run, Scratch};

pub const NODES: usize = 400;

/// The folder `name`, with these two tables.
pub fn write_tables(scratch: &Scratch, name: &str, edges: &str, nodes: &str) {
    scratch.write(&format!("{name}/edges.csv"), edges);
    scratch.write(&format!("{name}/nodes.csv"), nodes);
}

/// With the tables in `graph`.
pub fn with_tables(edges: &str, nodes: &str) -> Scratch {
    let scratch = Scratch::new();
    write_tables(&scratch, "graph", edges, nodes);
    scratch
}

/// `header`, and `row` of each node.
pub fn table(header: &str, row: impl Fn(usize) -> String) -> String {
    (0..NODES).map(row).fold(format!("{header}\n"), |table, row| table + &row + "\n")
}

/// Two communities, the even and the odd nodes, with weights.
pub fn communities() -> String {
    let hops = |node: usize| {
        [2, 14, 2 * (node * node % 97)].map(|hop| format!("{node},{},{}", (node + hop) % NODES, 1 + node % 3))
    };
    table("source,target,weight", |node| hops(node).join("\n"))
}

/// The lines of the CSV file that `predict` writes for `run`, header first.
pub fn predict(scratch: &Scratch, run: &Run, arguments: &str) -> Vec<String> {
    scratch.succeed(&format!("predict {} {arguments} --device cpu --out predictions.csv", run.name()));
    scratch.read("predictions.csv").lines().map(str::to_owned).collect()
}

/// One column of [`predict`]'s lines, without the header.
pub fn column(lines: &[String], place: usize) -> Vec<&str> {
    lines[1..].iter().map(|line| line.split(',').nth(place).unwrap()).collect()
}

/// What a command that succeeds says on standard error.
pub fn messages(scratch: &Scratch, arguments: &str) -> String {
    let output = scratch.output(arguments);
    let messages = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "`{arguments}` failed: {messages}");
    messages
}
