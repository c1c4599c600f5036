//! Pages that need no other file. Users' text reaches them only as JSON, which the scripts put in text nodes.

use std::cmp::Reverse;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{Curves, Interval, Trace};

const STYLE: &str = concat!(include_str!("../assets/uplot/uPlot.min.css"), include_str!("../assets/style.css"));
const DRAWING: &str = concat!(
    "/* uPlot\n",
    include_str!("../assets/uplot/LICENSE"),
    "*/\n",
    include_str!("../assets/uplot/uPlot.iife.min.js"),
    include_str!("../assets/elements.js"),
    include_str!("../assets/curves.js"),
    include_str!("../assets/timeline.js"),
);

const SHOWN_INTERVALS: usize = 4000;
const SHOWN_CLASSES: usize = 500;
const SHOWN_NAME_CHARS: usize = 200;

/// A page's own parts. The shared styles and drawing code come before them.
pub struct Page<'a> {
    pub style: &'a str,
    pub body: &'a str,
    pub script: &'a str,
}

impl Page<'_> {
    /// The script finds `data` through `pageData()`. It is the only script that the browser will run.
    pub fn render(&self, data: &impl Serialize) -> serde_json::Result<String> {
        let Self { style, body, script } = self;
        // Only a string can hold a `<`, and there its escape means the same, but cannot end the element.
        let data = serde_json::to_string(data)?.replace('<', "\\u003c");
        let script = format!("\"use strict\";\n{DRAWING}{script}");
        let hash = BASE64_STANDARD.encode(Sha256::digest(&script));
        Ok(format!(
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{hash}'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>lazygnn</title>
<link rel="icon" href="data:,">
<style>{STYLE}{style}</style>
{body}
<script id="data" type="application/json">{data}</script>
<script>{script}</script>
</html>
"#
        ))
    }
}

/// What the drawing code needs of one run.
#[derive(Serialize)]
pub struct View {
    curves: Curves,
    /// The last of the run's `interval_count`.
    intervals: Vec<Interval>,
    interval_count: u64,
    bottleneck: Option<String>,
}

impl View {
    pub fn new(curves: &Curves, trace: &Trace, on_gpu: bool) -> Self {
        let mut intervals: Vec<_> = trace.intervals().rev().take(SHOWN_INTERVALS).copied().collect();
        intervals.reverse();
        Self {
            curves: curves.clone(),
            intervals,
            interval_count: trace.count,
            bottleneck: trace.usage.bottleneck(on_gpu),
        }
    }
}

/// One class's scores on the test nodes.
#[derive(Serialize)]
pub struct ClassRow<'a> {
    pub name: &'a str,
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
    pub support: u64,
}

/// A run's `report.html`.
pub struct Report<'a, Summary> {
    pub title: &'a str,
    /// With the keys of `summary.json`.
    pub summary: Summary,
    /// The text of `config.toml`.
    pub config: &'a str,
    pub classes: Vec<ClassRow<'a>>,
    pub view: View,
}

impl<Summary: Serialize> Report<'_, Summary> {
    pub fn render(self) -> serde_json::Result<String> {
        #[derive(Serialize)]
        struct Data<'a, Run> {
            run: Run,
            classes: Vec<ClassRow<'a>>,
            view: View,
        }
        let Self { title, summary, config, mut classes, view } = self;
        let run = json!({"title": title, "summary": summary, "config": config, "class_count": classes.len()});
        if classes.len() > SHOWN_CLASSES {
            classes.sort_by_key(|class| Reverse(class.support));
            classes.truncate(SHOWN_CLASSES);
        }
        for ClassRow { name, .. } in &mut classes {
            *name = name.char_indices().nth(SHOWN_NAME_CHARS).map_or(name, |(end, _)| &name[..end]);
        }
        let page = Page {
            style: "",
            body: include_str!("../assets/report.html"),
            script: include_str!("../assets/report.js"),
        };
        page.render(&Data { run, classes, view })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Activity;

    fn report(steps: u64, class_names: &[&str]) -> String {
        let (mut curves, mut trace) = (Curves::default(), Trace::default());
        for step in 1..=steps {
            curves.loss.extend(step, Some(1.0 / step as f64));
            curves.val_f1.extend(step, Some(1.0 - 1.0 / step as f64));
            trace.push((Activity::Step, 0, step, 1_000_000 * step, 999_999).into());
        }
        let classes =
            class_names.iter().map(|name| ClassRow { name, precision: 0.1, recall: 0.2, f1: 0.3, support: 4 });
        let view = View::new(&curves, &trace, false);
        Report { title: "run", summary: (), config: "", classes: classes.collect(), view }.render().unwrap()
    }

    #[test]
    fn a_report_stays_small_however_long_the_run_and_however_many_the_classes() {
        let bytes = report(2_000_000, &vec![&*"é".repeat(5000); 60_000]).len();
        assert!(bytes < 600_000, "{bytes}");
    }

    #[test]
    fn a_class_name_cannot_end_the_script_that_holds_it() {
        let name = "</script><!--<script>alert(1)</script>";
        let page = report(1, &[name]);
        let data = page.split_once(r#"type="application/json">"#).unwrap().1.split_once('<').unwrap().0;
        assert_eq!(serde_json::from_str::<serde_json::Value>(data).unwrap()["classes"][0]["name"], name);
    }
}
