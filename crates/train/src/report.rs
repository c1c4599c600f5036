//! A run's `report.html`.

use std::io;

use lazygnn_report::{ClassRow, Report, View};

use crate::options::{Config, Device};
use crate::run_folder::{REPORT, RunFolder};
use crate::timeline::Timeline;
use crate::{ClassScores, Result, Summary};

pub fn write_report(
    folder: &RunFolder,
    config: &Config,
    summary: &Summary,
    class_names: &[String],
    timeline: &Timeline,
) -> Result<()> {
    let scores = class_names.iter().zip(summary.test_classes.iter().flatten());
    let classes = scores.map(|(name, &ClassScores { precision, recall, f1, support })| ClassRow {
        name,
        precision,
        recall,
        f1,
        support,
    });
    let data = config.source.main_path().and_then(|path| path.file_name()).unwrap_or("a graph".as_ref());
    folder.write(REPORT, |out| {
        let report = Report {
            title: &format!("{} on {}", config.model.to_string().to_uppercase(), data.display()),
            summary: Summary { test_classes: None, ..summary.clone() },
            config: &toml::to_string(config).map_err(io::Error::other)?,
            classes: classes.collect(),
            view: timeline.with_trace(|trace| View::new(folder.curves(), trace, config.device != Device::Cpu)),
        };
        out.write_all(report.render()?.as_bytes())
    })
}
