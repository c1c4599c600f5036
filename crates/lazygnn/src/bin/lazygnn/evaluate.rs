//! `lazygnn evaluate`

use std::io::{self, Write};

use lazygnn::{Evaluation, Scores};

use crate::predict::Subject;

/// A wider confusion matrix is left to `--json`.
const SHOWN_CLASSES: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// Print one JSON object
    #[arg(long, help_heading = None::<&str>)]
    json: bool,
}

/// The evaluation, after the keys that a training summary has for the same scores.
#[derive(serde::Serialize)]
struct Report<'a> {
    val_f1: Option<f64>,
    test_f1: Option<f64>,
    test_macro_f1: Option<f64>,
    test_auc: Option<f64>,
    #[serde(flatten)]
    evaluation: &'a Evaluation,
}

pub fn run(Arguments { subject, json }: Arguments, out: &mut impl Write) -> anyhow::Result<()> {
    let model = subject.open_model()?;
    let _limit = subject.hardware.limit_memory();
    let input = lazygnn::open_for(&model, subject.source)?;
    let evaluation = &model.evaluate(&input, &subject.hardware).map_err(lazygnn::Error::from)?;
    if !json {
        return Ok(describe(evaluation, out)?);
    }
    let test = evaluation.test.as_ref();
    let report = Report {
        val_f1: evaluation.val.as_ref().map(|val| val.f1),
        test_f1: test.map(|test| test.f1),
        test_macro_f1: test.map(|test| test.macro_f1),
        test_auc: test.and_then(|test| test.auc),
        evaluation,
    };
    Ok(writeln!(out, "{}", serde_json::to_string(&report)?)?)
}

fn describe(Evaluation { class_names, train, val, test }: &Evaluation, out: &mut impl Write) -> io::Result<()> {
    let parts = [("training", train), ("validation", val), ("test", test)];
    let parts: Vec<(&str, &Scores)> =
        parts.iter().filter_map(|(name, scores)| Some((*name, scores.as_ref()?))).collect();
    writeln!(out, "{:10} {:>9} {:>8} {:>8} {:>8}", "", "nodes", "F1", "macro F1", "AUC")?;
    for (name, Scores { nodes, f1, macro_f1, auc, .. }) in &parts {
        let auc = auc.map_or_else(|| "-".to_owned(), |auc| format!("{auc:.4}"));
        writeln!(out, "{name:10} {nodes:>9} {f1:>8.4} {macro_f1:>8.4} {auc:>8}")?;
    }
    let Some(&(part, scores)) = parts.last() else { return Ok(()) };
    // Escaped, so that a class's name cannot drive the terminal.
    let names: Vec<_> = class_names.iter().map(|name| name.escape_debug().to_string()).collect();
    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).clamp(5, 40);
    writeln!(
        out,
        "\nOn the {part} nodes:\n{:width$} {:>9} {:>9} {:>8} {:>8}",
        "class", "nodes", "precision", "recall", "F1"
    )?;
    for (name, class) in names.iter().zip(&scores.classes) {
        writeln!(
            out,
            "{name:width$} {:>9} {:>9.4} {:>8.4} {:>8.4}",
            class.support, class.precision, class.recall, class.f1
        )?;
    }
    let Some(confusion) = scores.confusion.as_ref().filter(|rows| rows.len() <= SHOWN_CLASSES) else { return Ok(()) };
    writeln!(out, "\nEach row's nodes by predicted class, in the same order:")?;
    let digits = scores.nodes.to_string().len();
    for (name, row) in names.iter().zip(confusion) {
        let counts: Vec<_> = row.iter().map(|count| format!("{count:digits$}")).collect();
        writeln!(out, "{name:width$} {}", counts.join(" "))?;
    }
    Ok(())
}
