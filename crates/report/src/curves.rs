//! A run's loss and validation score, thinned to what a chart can show.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};

const MAX_POINTS: usize = 1000;

#[derive(Clone, Default, Serialize)]
pub struct Curves {
    pub loss: Curve,
    pub val_f1: Curve,
    #[serde(skip)]
    bytes_read: u64,
}

/// Whenever it is full, neighbouring points become their mean.
#[derive(Clone, Default)]
pub struct Curve {
    points: Vec<Point>,
    halvings: u32,
}

#[derive(Clone, Copy)]
struct Point {
    last_step: u64,
    sum: f64,
    count: u64,
}

impl Curves {
    /// Adds the lines that a run's `metrics.jsonl` has gained since the last call. The run may be writing it.
    pub fn catch_up(&mut self, log: &Path) -> io::Result<()> {
        #[derive(Deserialize)]
        struct Line {
            step: u64,
            loss: Option<f64>,
            val_f1: Option<f64>,
        }
        let (mut file, mut text) = (BufReader::new(File::open(log)?), Vec::new());
        file.seek(SeekFrom::Start(self.bytes_read))?;
        while file.read_until(b'\n', &mut text)? > 0 && text.ends_with(b"\n") {
            // A damaged line costs a chart one point, which is no reason to fail a run.
            if let Ok(Line { step, loss, val_f1 }) = serde_json::from_slice(&text) {
                self.loss.extend(step, loss);
                self.val_f1.extend(step, val_f1);
            }
            self.bytes_read += text.len() as u64;
            text.clear();
        }
        Ok(())
    }
}

impl Curve {
    pub fn extend(&mut self, step: u64, value: Option<f64>) {
        let Some(value) = value else { return };
        let point = Point { last_step: step, sum: value, count: 1 };
        if let Some(last) = self.points.last_mut().filter(|last| last.count < 1 << self.halvings) {
            *last = last.followed_by(point);
            return;
        }
        if self.points.len() == MAX_POINTS {
            self.points = self.points.chunks(2).map(|pair| pair[0].followed_by(pair[1])).collect();
            self.halvings += 1;
        }
        self.points.push(point);
    }
}

impl Point {
    fn followed_by(self, next: Self) -> Self {
        Self { last_step: next.last_step, sum: self.sum + next.sum, count: self.count + next.count }
    }
}

impl Serialize for Curve {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (steps, values): (Vec<_>, Vec<_>) =
            self.points.iter().map(|point| (point.last_step, (point.sum / point.count as f64) as f32)).unzip();
        let mut curve = serializer.serialize_struct("Curve", 3)?;
        curve.serialize_field("steps", &steps)?;
        curve.serialize_field("values", &values)?;
        curve.serialize_field("mean_of", &(1u64 << self.halvings))?;
        curve.end()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_curve_keeps_the_means_of_equal_stretches_up_to_its_last_step() {
        let mut curve = Curve::default();
        (1..=8000).for_each(|step| curve.extend(step, Some(step as f64)));
        let (steps, means): (Vec<_>, Vec<_>) = (1..=1000).map(|point| (8 * point, 8.0 * point as f64 - 3.5)).unzip();
        assert_eq!(json!(curve), json!({"steps": steps, "values": means, "mean_of": 8}));
    }

    #[test]
    fn a_line_that_is_half_written_is_read_once_it_is_whole() {
        let (mut log, mut curves) = (tempfile::NamedTempFile::new().unwrap(), Curves::default());
        for part in ["{\"step\":1,\"loss\":2}\n{\"step\":2,\"loss\":null}\n{\"step\":2,\"val", "_f1\":0.5}\n"] {
            log.write_all(part.as_bytes()).unwrap();
            curves.catch_up(log.path()).unwrap();
        }
        let one_point = |step, value| json!({"steps": [step], "values": [value], "mean_of": 1});
        assert_eq!(json!(curves), json!({"loss": one_point(1, 2.0), "val_f1": one_point(2, 0.5)}));
    }
}
