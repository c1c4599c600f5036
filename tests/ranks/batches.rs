//! Ranks that share each step's batches. Every checkpoint compares the ranks' weights, and fails unless they are
//! identical, so each run here shows that too.

use crate::support::{Scratch, assert_close};
use crate::{SMALL, assert_same, train, with_ranks};

#[test]
fn two_ranks_match_one_process_that_accumulates_their_batches_bit_for_bit() {
    let mut scratch = Scratch::with_graph(SMALL);
    let cases = [
        "--model sage --batch-size 64 --recycle 3",
        "--model gcn --sampler ladies --batch-size 64 --recycle off --gradient-error-every 5",
        "--model gin --sampler saint-node --batch-size 2 --recycle off",
        "--method layerwise --batch-size 64 --recycle 2 --feature-layout sparse",
    ];
    for case in cases {
        let options = format!("graph {case} --hidden 16 --steps 24 --checkpoint-every 5");
        let (ranks, alone) =
            (train(&mut scratch, 2, &options), train(&mut scratch, 1, &format!("{options} --accumulate 2")));
        assert_same(&ranks, &alone, case);
        assert!(ranks.number("sent_mb") > 0.0 && alone.number("sent_mb") == 0.0);
    }
}

#[test]
fn four_batches_a_step_give_the_same_model_on_one_two_and_four_ranks() {
    let mut scratch = Scratch::with_graph(SMALL);
    let options =
        "graph --hidden 32 --batch-size 64 --recycle 2 --accumulate 4 --steps 60 --eval-every 20 --checkpoint-every 7";
    let alone = train(&mut scratch, 1, options);
    assert!(alone.number("test_f1") > 0.9, "{}", alone.summary);
    for ranks in [2, 4] {
        // The four gradients are added in another order.
        let run = train(&mut scratch, ranks, options);
        assert_close(&run.losses(), &alone.losses(), 1e-4, "the losses");
        run.assert_weights_near(&alone, 1e-3);
        assert_close(&[run.number("test_f1")], &[alone.number("test_f1")], 0.003, "the test score");
    }
}

#[test]
fn ranks_agree_on_what_follows_the_clock() {
    let mut scratch = Scratch::with_graph(SMALL);
    let run = train(&mut scratch, 3, "graph --hidden 32 --batch-size 64 --recycle adaptive");
    assert!(run.number("test_f1") > 0.9 && run.config()["accumulate"].as_integer() == Some(3), "{}", run.summary);
}

#[test]
fn ranks_share_inference_and_only_the_first_writes() {
    let mut scratch = Scratch::with_graph(SMALL);
    for model in ["sage --layers 3", "gcn --hidden 16 --residual --layers 3", "gin --feature-layout sparse"] {
        let run = train(&mut scratch, 1, &format!("graph --model {model} --steps 10"));
        let [alone, shared] = [1, 3].map(|ranks| {
            let scratch = with_ranks(&mut scratch, ranks);
            let said = scratch.succeed(&format!("predict {} --device cpu --out labels.csv", run.name()));
            (said, scratch.read("labels.csv"), scratch.json(&format!("evaluate {} --device cpu", run.name())))
        });
        assert!(alone == shared, "{model}");
    }
}

#[test]
fn what_ranks_cannot_share_is_refused() {
    let mut scratch = Scratch::with_graph(SMALL);
    let scratch = with_ranks(&mut scratch, 2);
    scratch.fail("train graph --sampler full", 2, &["only one batch", "--sampler neighbor"]);
    scratch.fail("train graph --accumulate 3", 2, &["2 ranks cannot share 3 batches"]);
    scratch.fail("train graph --method decoupled --layers 1", 2, &["2 ranks cannot share 1 layers"]);
    scratch.fail("train graph --out graph", 2, &["never overwritten"]);
    scratch.fail("prepare graph --out store", 2, &["2 copies", "one process"]);
}
