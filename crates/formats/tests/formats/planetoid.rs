use lazygnn_graph::Features;

use crate::fixture::*;

fn pickle(body: Vec<u8>) -> Vec<u8> {
    [b"\x80\x02", &body[..], b"."].concat()
}

fn int(value: usize) -> Vec<u8> {
    [&b"J"[..], &(value as i32).to_le_bytes()].concat()
}

fn string(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [b"T", &(bytes.as_ref().len() as u32).to_le_bytes()[..], bytes.as_ref()].concat()
}

fn marked(values: &[usize], end: &str) -> Vec<u8> {
    [b"(".to_vec(), values.iter().flat_map(|&value| int(value)).collect(), end.into()].concat()
}

fn array(dtype: &str, shape: &[usize], values: &[f64]) -> Vec<u8> {
    let start = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01";
    let dtype_state = b"K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb";
    let dtype_call = [b"cnumpy\ndtype\n", &string(&dtype[1..])[..], dtype_state].concat();
    [start, &marked(shape, "t")[..], &dtype_call, b"\x89", &string(encode(dtype, values)), b"tb"].concat()
}

/// A matrix of three columns, with one entry in each row.
fn matrix(entries: &[(f64, f64)]) -> Vec<u8> {
    let (columns, values): (Vec<_>, Vec<_>) = entries.iter().copied().unzip();
    let offsets: Vec<_> = (0..=entries.len()).map(|row| row as f64).collect();
    let mut body = b"cscipy.sparse.csr\ncsr_matrix\nq\x01)\x81}(".to_vec();
    body.extend([string("_shape"), marked(&[entries.len(), 3], "t")].concat());
    for (name, dtype, values) in [("indptr", "<i4", offsets), ("indices", "<i4", columns), ("data", "<f4", values)] {
        body.extend([string(name), array(dtype, &[values.len()], &values)].concat());
    }
    pickle([body, b"ub".into()].concat())
}

fn one_hot(rows: &[[f64; 2]]) -> Vec<u8> {
    pickle(array("<i4", &[rows.len(), 2], rows.as_flattened()))
}

fn graph(lists: &[&[usize]]) -> Vec<u8> {
    let items = lists.iter().enumerate().flat_map(|(node, list)| [int(node), b"]".into(), marked(list, "e")].concat());
    pickle([b"ccollections\ndefaultdict\nc__builtin__\nlist\n\x85R(".to_vec(), items.collect(), b"u".into()].concat())
}

/// Nodes 0 and 1 are in `allx`, 4 and 2 are test nodes, and 3 is known from its edge alone, as in Citeseer.
pub fn sample() -> Folder {
    Folder::new()
        .with("ind.toy.x", matrix(&[(0.0, 1.0)]))
        .with("ind.toy.y", one_hot(&[[1.0, 0.0]]))
        .with("ind.toy.allx", matrix(&[(0.0, 1.0), (1.0, 2.0)]))
        .with("ind.toy.ally", one_hot(&[[1.0, 0.0], [0.0, 1.0]]))
        .with("ind.toy.tx", matrix(&[(2.0, 5.0), (0.0, 3.0)]))
        .with("ind.toy.ty", one_hot(&[[0.0, 1.0], [1.0, 0.0]]))
        .with("ind.toy.graph", graph(&[&[1, 1], &[0], &[2], &[4], &[3]]))
        .with("ind.toy.test.index", "4\n2\n")
}

#[test]
fn test_rows_go_to_the_nodes_that_the_index_names() {
    let data = sample().read();
    assert!(matches!(crate::fixture::matrix(&data), Features::Sparse(_)));
    assert_eq!(features(&data), [[1.0, 0.0, 0.0], [0.0, 2.0, 0.0], [3.0, 0.0, 0.0], [0.0; 3], [0.0, 0.0, 5.0]]);
    assert_eq!(classes(&data), "0 1 0 ? 1");
    assert_eq!(split(&data), [vec![0], vec![1], vec![2, 4]]);
    assert_eq!(senders(&data.graph), [vec![1], vec![0], vec![], vec![4], vec![3]]);
    for note in ["Planetoid", "Repeated edges merged: 1.", "Self loops dropped: 1.", "all-zero features: 1."] {
        assert_noted(&data, note);
    }
}

#[test]
fn the_index_may_come_from_windows() {
    assert_eq!(
        features(&sample().with("ind.toy.test.index", "\u{feff}4\r\n 2 \r\n\r\n  \r\n").read()),
        features(&sample().read())
    );
}

#[test]
fn a_file_picks_one_of_several_data_sets_in_a_folder() {
    let folder = sample().with("ind.other.graph", "");
    folder.assert_refused(&["several", "other, toy"]);
    assert_eq!(read(&folder.file("ind.toy.graph")).graph.nodes(), 5);
}

#[test]
fn other_globals_are_refused_in_every_pickle() {
    for part in ["x", "y", "tx", "ty", "allx", "ally", "graph"] {
        let file = format!("ind.toy.{part}");
        let ordered_dict = pickle(b"ccollections\nOrderedDict\n)R".into());
        sample().with(&file, ordered_dict).assert_refused(&[&file, "`collections.OrderedDict` is refused"]);
    }
}

#[test]
fn pickles_are_bounded_in_depth_and_size() {
    let nested = pickle([b")".to_vec(), vec![0x85; 200_000]].concat());
    let cyclic = pickle(b"}q\x00K\x00]q\x01h\x01as".into());
    let long_list = [b"}(K\x00]q\x00".to_vec(), marked(&[1; 1000], "e")].concat();
    let repeated = pickle([long_list, b"K\x00h\x00".repeat(1000), b"u".into()].concat());
    let cases = [
        (nested, "does not hold a dictionary"),
        (cyclic, "does not hold a dictionary"),
        (repeated, "more edges than it has bytes"),
        (pickle(b"T\xff\xff\xff\x7f".into()), "cut short"),
        (b"\x80\x04\x95".to_vec(), "protocol is 4"),
    ];
    for (bytes, cause) in cases {
        sample().with("ind.toy.graph", bytes).assert_refused(&["ind.toy.graph", cause]);
    }
}

#[test]
fn parts_that_disagree_are_refused() {
    let cases = [
        ("test.index", b"4\n".to_vec(), "lists 1 nodes, but tx has 2 rows"),
        ("test.index", b"4\n4\n".to_vec(), "row 2 (counted from 1) names node 4 a second time"),
        ("test.index", b"4\n1\n".to_vec(), "a row of allx"),
        ("test.index", b"4\n4000000000\n".to_vec(), "beyond the graph"),
        ("test.index", b"id\n4\n2\n".to_vec(), "holds `id`"),
        ("graph", graph(&[&[5]]), "names node 5"),
        ("ty", one_hot(&[[1.0, 0.0]]), "has 1 rows"),
        ("ty", one_hot(&[[1.0, 0.0], [1.0, 1.0]]), "row 1 has several classes"),
        ("ty", pickle(array("<i4", &[2, 1], &[1.0, 1.0])), "has 1 columns"),
        ("ally", pickle(array("<i4", &[2_000_000_000, 2], &[1.0])), "cut short"),
        ("tx", matrix(&[(0.0, 1.0), (3.0, 1.0)]), "entry at row 1, column 3"),
        ("tx", matrix(&[(0.0, 1.0), (2.0, f64::INFINITY)]), "row 1, column 2"),
        ("tx", one_hot(&[[1.0, 0.0]]), "CSR matrix"),
    ];
    for (part, bytes, cause) in cases {
        let file = format!("ind.toy.{part}");
        sample().with(&file, bytes).assert_refused(&[&file, cause]);
    }
    sample().without("ind.toy.allx").assert_refused(&["ind.toy.allx"]);
}
