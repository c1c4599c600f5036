//! Random tables, saved as people save them, read as their clean forms do.

use lazygnn_formats::TableOptions;
use lazygnn_graph::Key;

use crate::fixture::*;

const TRIALS: u64 = 400;
const WORDS: [&str; 8] = ["cat", "Große Maus", "a, b", "say \"hi\"", "x;y", "=1+1", "two\nlines", "猫"];

enum Value {
    Text(String),
    Whole(u64),
    Fraction(f64),
}

/// One way of saving a table. The default is the clean one.
#[derive(Debug, Default)]
struct Habits {
    delimiter: usize,
    line_end: usize,
    encoding: u64,
    decimal_comma: bool,
    whole_with_point: bool,
    shouted_header: bool,
    title: bool,
    empty_rows: bool,
    quote_all: bool,
    trailing_delimiter: bool,
    gzipped: bool,
}

impl Habits {
    fn random(key: Key) -> Self {
        let flag = |choice| key.with(choice).below(3) == 0;
        Self {
            delimiter: key.with(0).below(3) as usize,
            line_end: key.with(1).below(3) as usize,
            encoding: key.with(2).below(4),
            decimal_comma: flag(3),
            whole_with_point: flag(4),
            shouted_header: flag(5),
            title: flag(6),
            empty_rows: flag(7),
            quote_all: flag(8),
            trailing_delimiter: flag(9),
            gzipped: flag(10),
        }
    }

    fn save(&self, header: &[&str], rows: &[Vec<Value>]) -> Vec<u8> {
        let delimiter = [",", ";", "\t"][self.delimiter];
        let mark = |number: String| if self.decimal_comma { number.replace('.', ",") } else { number };
        let spell = |value: &Value| match value {
            Value::Text(text) => text.clone(),
            Value::Whole(value) => mark(format!("{value}{}", if self.whole_with_point { ".0" } else { "" })),
            Value::Fraction(value) => mark(format!("{value:.2}")),
        };
        let line = |cells: Vec<String>| {
            let needs_quotes = |cell: &str| self.quote_all || cell.contains(delimiter) || cell.contains(['"', '\n']);
            let quote =
                |cell: String| if needs_quotes(&cell) { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell };
            cells.into_iter().map(quote).collect::<Vec<_>>().join(delimiter)
                + if self.trailing_delimiter { delimiter } else { "" }
        };
        let name =
            |name: &&str| if self.shouted_header { format!(" {} ", name.to_uppercase()) } else { name.to_string() };
        let mut lines = vec![line(header.iter().map(name).collect())];
        lines.extend(rows.iter().map(|row| line(row.iter().map(spell).collect())));
        if self.empty_rows {
            lines.splice(2..2, [String::new(), delimiter.repeat(header.len() - 1)]);
        }
        if self.title {
            lines.splice(0..0, [format!("Export of March{}", delimiter.repeat(header.len() - 1)), String::new()]);
        }
        let text = lines.join(["\n", "\r\n", "\r"][self.line_end]);
        let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
        match self.encoding {
            0 if self.gzipped => gzip(&text),
            0 => text.into(),
            1 => format!("\u{feff}{text}").into(),
            2 => units().flat_map(u16::to_le_bytes).collect(),
            _ => units().flat_map(u16::to_be_bytes).collect(),
        }
    }
}

#[test]
fn every_way_of_saving_gives_the_clean_result() {
    for key in (0..TRIALS).map(Key::new) {
        let count = 4 + key.with(0).below(20);
        let id = |node: u64| match key.with(1).below(3) {
            0 => Value::Whole(3700 + 7 * node),
            1 => Value::Text(format!("00{node}")),
            _ => Value::Text(format!("Ann B{node}")),
        };
        let word = |key: Key| Value::Text(WORDS[key.below(WORDS.len() as u64) as usize].to_owned());
        let node = |node| {
            let key = key.with(2).with(node);
            let fraction = Value::Fraction(f64::from(key.with(0).unit()) * 4000.0 - 2000.0);
            vec![id(node), word(key.with(1)), fraction, Value::Whole(key.with(2).below(9999)), word(key.with(3))]
        };
        let edge = |edge| (0..2).map(|end| id(key.with(3).with(edge).with(end).below(count))).collect();
        let (nodes, edges): (Vec<_>, Vec<_>) = ((0..count).map(node).collect(), (0..2 * count).map(edge).collect());
        let read = |of_nodes: &Habits, of_edges: &Habits| {
            let folder = Folder::new().with("nodes.csv", of_nodes.save(&["id", "label", "x", "n", "kind"], &nodes));
            let data = folder
                .with("edges.csv", of_edges.save(&["source", "target"], &edges))
                .read_with(TableOptions::default());
            let data = data.unwrap_or_else(|error| panic!("{error}\n{of_nodes:?}\n{of_edges:?}"));
            // Ids are kept as they were typed, so they are compared through the edges.
            lines(&lazygnn_graph::Dataset { ids: None, ..data })
        };
        let habits = [4, 5].map(|table| Habits::random(key.with(table)));
        assert_eq!(read(&habits[0], &habits[1]), read(&Habits::default(), &Habits::default()), "{habits:?}");
    }
}

#[test]
fn a_mark_that_may_be_decimal_or_between_thousands_is_asked_about() {
    let read = |rows: &str, decimal_comma| {
        let folder = Folder::new().with("edges.csv", "").with("nodes.csv", format!("id;x\n{rows}"));
        let data = folder.read_with(TableOptions { decimal_comma, ..TableOptions::default() });
        data.map_or_else(|error| error.to_string(), |data| lines(&data).remove(0))
    };
    for rows in ["a;1,234\nb;5\n", "a;1.234\nb;5\n", "a;1.234\nb;0,5\n"] {
        assert!(read(rows, None).contains("line 2") && read(rows, None).contains("--decimal-comma"), "{rows}");
    }
    assert!(read("a;0.5\nb;0,5\n", None).contains("line 3 holds `0,5`"));
    assert_eq!(read("a;1,234\nb;0,5\n", None), "a | ? | 1.234 | ");
    assert_eq!(read("a;1,234\nb;0.5\n", None), "a | ? | 1234 | ");
    assert_eq!(read("a;1,234\nb;5\n", Some(false)), "a | ? | 1234 | ");
    assert_eq!(read("a;1.234\nb;0,5\n", Some(true)), "a | ? | 1234 | ");
}

#[test]
fn a_table_without_a_header_is_not_misread() {
    let with =
        |features: &str| Folder::new().with("edges.csv", "Edges of March,\n0,1\n").with("features.csv", features);
    assert_eq!(lines(&with("Sizes,\n1,2\n3,4\n").read()), ["0 | ? | 1 2 | 1", "1 | ? | 3 4 | 0"]);
    assert_eq!(lines(&with("1,2,\n3,4,\n").read())[0], "0 | ? | 1 2 | 1");
    with("#DIV/0!,2\n3,4\n5,6\n").assert_refused(&["line 1", "--header"]);
    with("0,1,2\n3,4,5\n6,7,8\n").assert_refused(&["line 1", "--header"]);
    assert_eq!(lines(&with("0,25;7;1,5\n0,75;8;2,5\n").read())[0], "0 | ? | 0.25 7 1.5 | 1");
    assert_eq!(lines(&with("  1    2\n 30    4\n").read()), ["0 | ? | 1 2 | 1", "1 | ? | 30 4 | 0"]);
    let data = with("1\n2\n").with("labels.csv", "Neural Networks\nNeural Networks\n").read();
    assert_eq!(data.named_classes(), ["Neural Networks"]);
}

#[test]
fn any_delimiter_can_be_named() {
    let folder = Folder::new().with("edges.txt", "1:2\n");
    folder.assert_refused(&["needs two columns", "--delimiter"]);
    let data = folder.read_with(TableOptions { delimiter: Some(":".into()), ..TableOptions::default() }).unwrap();
    assert_eq!(lines(&data), ["1 | ? |  | 2", "2 | ? |  | 1"]);
}
