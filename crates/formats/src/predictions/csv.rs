//! Predictions as CSV that is safe to open in a spreadsheet.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;

use rayon::prelude::*;

use super::{Content, Predictions};

/// About how many values a thread formats at a time.
const BLOCK_VALUES: usize = 1 << 16;

pub fn write(out: &mut impl Write, predictions: &Predictions) -> io::Result<()> {
    let front: &[_] = if let Content::Embeddings { .. } = predictions.content { &["id"] } else { &["id", "label"] };
    let mut header = csv::Writer::from_writer(Vec::new());
    header.write_record(front.iter().copied().chain(predictions.value_names().iter().map(String::as_str)))?;
    out.write_all(&header.into_inner().map_err(csv::IntoInnerError::into_error)?)?;

    let (rows, block_rows) = (predictions.rows(), BLOCK_VALUES.div_ceil(predictions.stride));
    let blocks: Vec<_> = (0..rows).step_by(block_rows).map(|start| start..rows.min(start + block_rows)).collect();
    for round in blocks.chunks(4 * rayon::current_num_threads()) {
        let texts: Vec<_> = round.par_iter().map(|rows| format_rows(predictions, rows.clone())).collect();
        texts.into_iter().try_for_each(|text| out.write_all(&text?))?;
    }
    Ok(())
}

fn format_rows(predictions: &Predictions, rows: Range<usize>) -> io::Result<Vec<u8>> {
    let mut out = csv::Writer::from_writer(Vec::new());
    for row in rows.clone() {
        out.write_field(&*inert(&predictions.id(row)))?;
        if let Some(labels) = predictions.labels(row) {
            out.write_field(&*inert(&labels.join("|")))?;
        }
        out.serialize(predictions.row(row))?;
    }
    predictions.release(rows);
    out.into_inner().map_err(csv::IntoInnerError::into_error)
}

/// Puts an apostrophe before what a spreadsheet would run as a formula. A signed number is no formula, and stays.
fn inert(text: &str) -> Cow<'_, str> {
    let is_number = || text.parse::<f64>().is_ok_and(f64::is_finite);
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number() {
        format!("'{text}").into()
    } else {
        text.into()
    }
}
