//! `onnx-kiln report`: the history as one HTML file, with no script and nothing to fetch.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::baseline::{History, histories};
use crate::chart::{Chart, Point, escape};
use crate::metric::Direction;
use crate::record::{Record, Stage};
use crate::rules::Rules;
use crate::store::Store;
use crate::table::number;

#[derive(clap::Args)]
pub struct Args {
    /// A JSON Lines file, or the URL of an OpenSearch index
    #[arg(long, value_name = "FILE_OR_URL")]
    history: String,
    /// The page to write
    #[arg(long, value_name = "FILE", default_value = "report.html")]
    out: PathBuf,
    #[command(flatten)]
    rules: Rules,
}

/// One case on one branch.
#[derive(Default)]
struct Section<'a> {
    history: History<'a>,
    /// The pre-merge results that are judged against it.
    candidates: Vec<&'a Record>,
}

pub fn run(args: &Args, log: &mut dyn Write) -> Result<()> {
    args.rules.validate()?;
    let same_file = fs::canonicalize(&args.out)
        .is_ok_and(|out| fs::canonicalize(&args.history).is_ok_and(|h| h == out));
    ensure!(
        !same_file,
        "--out names the history itself. Choose another file."
    );
    let records = Store::open(&args.history)?.read(None, log)?;
    let merged = histories(&records).into_iter();
    let mut sections: BTreeMap<_, _> = merged
        .map(|(key, history)| {
            (
                key,
                Section {
                    history,
                    candidates: vec![],
                },
            )
        })
        .collect();
    for record in records
        .iter()
        .filter(|record| record.stage() != Some(Stage::PostMerge))
    {
        sections
            .entry((&record.case_key, &args.rules.baseline_branch))
            .or_default()
            .candidates
            .push(record);
    }
    let mut body: String = sections
        .iter()
        .map(|((_, branch), section)| section.html(branch, &args.rules))
        .collect();
    if body.is_empty() {
        writeln!(log, "warning: {} holds no records.", args.history)?;
        body = "<p>The history is empty.</p>".into();
    }
    let page = include_str!("report.html").replace("<!-- sections -->", &body);
    fs::write(&args.out, page).with_context(|| format!("Cannot write {}", args.out.display()))?;
    Ok(writeln!(log, "Wrote {}.", args.out.display())?)
}

impl Section<'_> {
    fn html(&self, branch: &str, rules: &Rules) -> String {
        let records = || self.history.records.iter().chain(&self.candidates);
        let label = records()
            .next()
            .map(|record| record.label())
            .unwrap_or_default();
        let metrics: BTreeSet<_> = records().flat_map(|record| record.metric_names()).collect();
        let figures: String = metrics
            .into_iter()
            .filter_map(|metric| self.figure(metric, rules))
            .collect();
        format!(
            "<h2>{} <small>on {}</small></h2>\n<section>\n{figures}</section>\n",
            escape(&label),
            escape(branch)
        )
    }

    fn figure(&self, metric: &str, rules: &Rules) -> Option<String> {
        let baseline = self.history.baseline(metric, rules);
        let threshold = self.history.threshold(metric, Stage::PostMerge);
        let points = |records: &[&Record]| -> Vec<Point> {
            let point = |record: &&Record| {
                let commit = record
                    .get("commit")
                    .as_str()
                    .unwrap_or_default()
                    .chars()
                    .take(12)
                    .collect();
                Some(Point {
                    time: record.time?,
                    value: record.metric(metric)?,
                    commit,
                })
            };
            records.iter().filter_map(point).collect()
        };
        let chart = Chart {
            merged: points(&self.history.records),
            candidates: points(&self.candidates),
            baseline,
            threshold,
        };
        let direction = match rules.direction(metric) {
            Some(Direction::Minimize) => "less is better",
            Some(Direction::Maximize) => "more is better",
            None => "no direction",
        };
        let latest = chart
            .merged
            .last()
            .map(|point| format!(", latest {}", number(point.value)))
            .unwrap_or_default();
        let against = baseline.map_or("no baseline".into(), |baseline| {
            format!("baseline {}", number(baseline.value))
        });
        let caption = format!(
            "<b>{}</b> <small>{direction}; {against}{latest}</small>",
            escape(metric)
        );
        Some(format!(
            "<figure><figcaption>{caption}</figcaption>{}</figure>\n",
            chart.svg(metric)?
        ))
    }
}
