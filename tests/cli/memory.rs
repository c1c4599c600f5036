//! `--host-memory` well below the size of the data.

use std::fmt::Write;
use std::process::Stdio;

use lazygnn::graph::Key;

use crate::support::{Run, Scratch, assert_close};

const MIB: u64 = 1 << 20;
/// A store of 240 MiB.
const LARGE: &str = "reddit --nodes 100000 --edges 1000000 --classes 8";
const LIMIT: u64 = 80;

/// Runs a command under a limit, and checks that its resident memory stayed inside it.
#[track_caller]
fn within(scratch: &Scratch, mebibytes: u64, arguments: &str) {
    let mut command = scratch.command(&format!("{arguments} --host-memory {mebibytes}MiB --threads 2"));
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let (status, mut peak_kib) = (format!("/proc/{}/status", child.id()), 0);
    while child.try_wait().unwrap().is_none() {
        let text = std::fs::read_to_string(&status).unwrap_or_default();
        let peak =
            text.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok());
        peak_kib = peak.unwrap_or(peak_kib);
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "`{arguments}` failed: {}", String::from_utf8_lossy(&output.stderr));
    assert!((1..=mebibytes << 10).contains(&peak_kib), "`{arguments}` took {peak_kib} KiB");
}

fn arrays(scratch: &Scratch, store: &str) -> Vec<u8> {
    std::fs::read(scratch.path(store).join("arrays.bin")).unwrap()
}

fn numbers(csv: &str) -> Vec<f64> {
    csv.lines().skip(1).flat_map(|line| line.split(',').skip(2).map(|cell| cell.parse::<f64>().unwrap())).collect()
}

#[test]
fn a_store_three_times_the_limit_is_made_trained_on_and_predicted_inside_it() {
    let scratch = Scratch::new();
    within(&scratch, LIMIT, &format!("generate {LARGE} --out graph"));
    within(&scratch, LIMIT, "prepare graph --out store");
    assert!(scratch.path("store/arrays.bin").metadata().unwrap().len() >= 3 * LIMIT * MIB);

    for (name, case) in [
        ("sage", "--fanout 5,5 --batch-size 128 --recycle 2 --recycle-size 256"),
        ("gcn", "--sampler ladies --recycle off"),
    ] {
        let options = format!("store --model {name} {case} --hidden 64 --steps 20 --eval-every 10");
        within(&scratch, LIMIT, &format!("train {options} --device cpu --out {name}"));
        let (on_disk, in_memory) = (Run::at(scratch.path(name)), scratch.train(&options));
        assert_close(&on_disk.losses(), &in_memory.losses(), 1e-5, case);
        assert_close(&[on_disk.number("test_f1")], &[in_memory.number("test_f1")], 1e-3, case);
        assert!(on_disk.number("store_read_mb") > 0.0 && in_memory.number("store_read_mb") == 0.0);
    }

    within(&scratch, LIMIT, "train store --steps 2 --eval-every 0 --device cpu --out usual");
    assert!(Run::at(scratch.path("usual")).config()["batch_size"].as_integer() < Some(512));

    within(&scratch, LIMIT, "predict sage --device cpu --out on-disk.csv");
    scratch.succeed("predict sage --device cpu --out in-memory.csv");
    assert_close(
        &numbers(&scratch.read("on-disk.csv")),
        &numbers(&scratch.read("in-memory.csv")),
        1e-5,
        "probabilities",
    );
    scratch.fail(
        &format!("train store --batch-size 8192 --host-memory {LIMIT}MiB"),
        2,
        &["80.0 MiB", "--batch-size", "--host-memory"],
    );
}

#[test]
fn recycling_halves_the_bytes_read_on_the_way_to_the_target() {
    let scratch = Scratch::with_graph(LARGE);
    scratch.succeed("prepare graph --out store");
    let [fresh, recycled] = ["off", "auto"].map(|recycle| {
        let options = format!("--hidden 32 --batch-size 64 --target-f1 0.8 --eval-every 100 --recycle {recycle}");
        let run = scratch.train(&format!("store {options} --host-memory {LIMIT}MiB --threads 2"));
        assert_eq!(run.summary["ending"], "target_reached");
        run.number("store_read_mb")
    });
    assert!(2.0 * recycled <= fresh, "{recycled} MiB against {fresh}");
}

#[test]
fn the_layers_stores_go_to_disk_in_chunks() {
    let scratch = Scratch::with_graph("demo --nodes 60000 --edges 200000 --features 200");
    for (name, method) in [("decoupled", "--lazy-update 2"), ("layerwise", "--method layerwise")] {
        let options = format!("graph {method} --hidden 64 --steps 3 --eval-every 0");
        within(&scratch, 64, &format!("train {options} --device cpu --out {name}"));
        assert_close(&Run::at(scratch.path(name)).losses(), &scratch.train(&options).losses(), 1e-5, method);
    }
}

#[test]
fn tables_that_do_not_fit_give_the_same_store_and_model() {
    const NODES: u64 = 40_000;
    let (scratch, random) = (Scratch::new(), |row: u64, column: u64, bound| Key::new(row).with(column).below(bound));
    let (mut nodes, mut edges) = (String::from("id,label,colour"), String::from("source,target,weight\n"));
    (0..200).for_each(|column| write!(nodes, ",x{column}").unwrap());
    for node in 0..NODES {
        write!(nodes, "\n{node},{},{}", node % 3, ["red", "green", ""][random(node, 0, 3) as usize]).unwrap();
        (0..200).for_each(|column| write!(nodes, ",{}", random(node, column, 9) + node % 3).unwrap());
    }
    for edge in 0..1_000_000 {
        writeln!(edges, "{},{},{}", random(edge, 1, NODES), random(edge, 2, NODES), 1 + edge % 5).unwrap();
    }
    scratch.write("graph/nodes.csv", nodes);
    scratch.write("graph/edges.csv", edges);
    for (name, flags) in [("plain", "--weight-column none --directed"), ("weighted", "")] {
        scratch.succeed(&format!("prepare graph {flags} --out {name}"));
        within(&scratch, 64, &format!("prepare graph {flags} --out {name}-bounded"));
        assert!(arrays(&scratch, name) == arrays(&scratch, &format!("{name}-bounded")), "{name}");
    }
    let options = "weighted --hidden 16 --batch-size 64 --recycle off --steps 5 --eval-every 0";
    within(&scratch, 48, &format!("train {options} --device cpu --out run"));
    assert_close(&Run::at(scratch.path("run")).losses(), &scratch.train(options).losses(), 1e-5, "the losses");
}

#[test]
fn features_in_bf16_halve_the_store_and_train_as_well() {
    let scratch = Scratch::with_graph("demo --nodes 20000 --edges 100000 --features 256");
    scratch.succeed("prepare graph --out wide");
    scratch.succeed("prepare graph --precision bf16 --out narrow");
    assert_eq!(arrays(&scratch, "wide").len() - arrays(&scratch, "narrow").len(), 20_000 * 256 * 2);
    let options = "--hidden 16 --batch-size 64 --recycle off --steps 20 --eval-every 0 --threads 2";
    let [wide, narrow, on_disk] =
        ["wide", "narrow", "narrow --host-memory 48MiB"].map(|data| scratch.train(&format!("{data} {options}")));
    assert_close(&narrow.losses(), &wide.losses(), 5e-3, "bf16");
    assert_close(&on_disk.losses(), &narrow.losses(), 1e-5, "bf16 on disk");
    assert!(on_disk.number("store_read_mb") > 0.0 && narrow.losses() != wide.losses());
}

#[test]
fn a_scratch_folder_that_cannot_be_used_is_named() {
    let scratch = Scratch::new();
    let output = scratch
        .command(&format!("generate {LARGE} --out graph --host-memory 40MiB"))
        .env("TMPDIR", "missing")
        .output()
        .unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1) && message.contains("cannot go to missing") && message.contains("TMPDIR"),
        "{message}"
    );
    assert!(!scratch.path("graph").exists());
}
