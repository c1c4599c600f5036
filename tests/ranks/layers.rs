//! Ranks that share the layers of `decoupled`.

use crate::support::{Run, Scratch};
use crate::{SMALL, assert_same, train, with_ranks};

#[test]
fn ranks_that_own_layers_give_the_weights_of_one_process() {
    let mut scratch = Scratch::with_graph(SMALL);
    let cases = [
        (2, "--model gcn --layers 2 --lazy-update 4 --steps 30"),
        (2, "--model sage --layers 5 --lazy-update 5 --steps 22 --eval-every 3 --norm layer"),
        (3, "--model gin --layers 4 --lazy-update 3 --steps 14 --eval-every 0 --feature-layout sparse"),
        (2, "--sampler ladies --batch-size 100 --layers 3 --lazy-update 2 --recycle 2 --steps 15"),
    ];
    for (ranks, case) in cases {
        let options = format!("graph --hidden 16 {case}");
        assert_same(&train(&mut scratch, ranks, &options), &train(&mut scratch, 1, &options), case);
    }
}

#[test]
fn a_run_moves_between_one_process_and_two_ranks_at_a_checkpoint() {
    let mut scratch = Scratch::with_graph(SMALL);
    let options = "graph --hidden 16 --layers 3 --lazy-update 5 --eval-every 0";
    let moved = train(&mut scratch, 2, &format!("{options} --steps 7"));
    for (ranks, steps) in [(1, 13), (2, 22)] {
        with_ranks(&mut scratch, ranks).succeed(&format!("train --resume {} --steps {steps}", moved.name()));
    }
    assert_same(&Run::at(moved.folder), &train(&mut scratch, 1, &format!("{options} --steps 22")), "moved");
}

#[test]
fn a_lazy_update_of_fifty_sends_at_most_a_fortieth_of_the_bytes() {
    let mut scratch = Scratch::with_graph(SMALL);
    let [eager, lazy] = [1, 50].map(|every| {
        let run = train(
            &mut scratch,
            2,
            &format!("graph --hidden 32 --layers 4 --lazy-update {every} --steps 1000 --eval-every 0"),
        );
        // With the last checkpoint, which is the same for both.
        run.number("sent_mb") + run.number("eval_sent_mb")
    });
    assert!(lazy > 0.0 && 40.0 * lazy <= eager, "{lazy} MiB against {eager}");
}

#[test]
fn a_run_that_diverges_keeps_every_layer_as_it_was_at_one_step() {
    let mut scratch = Scratch::with_graph(SMALL);
    let options = "graph --hidden 16 --lazy-update 2 --optimizer sgd --lr 1e4 --eval-every 0 --checkpoint-every 1";
    with_ranks(&mut scratch, 2).fail(&format!("train {options} --device cpu --out run"), 1, &["finite"]);
    let run = Run::at(scratch.path("run"));
    assert!(run.summary["ending"] == "diverged" && run.number("best_step") > 0.0, "{}", run.summary);
    let kept = train(&mut scratch, 1, &format!("{options} --steps {}", run.number("best_step")));
    assert!(run.weights() == kept.weights());
}
