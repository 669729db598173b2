//! The flags that say how metrics are judged.

use anyhow::{Result, ensure};
use jiff::Timestamp;

use crate::job::default_baseline_branch;
use crate::metric::{BENCH, Direction};
use crate::record::parse_time;

#[derive(clap::Args)]
pub struct Rules {
    /// Metrics for which less is better, beside those of `bench`
    #[arg(long, value_name = "METRICS", value_delimiter = ',', value_parser = name)]
    minimize: Vec<String>,
    /// Metrics for which more is better, beside those of `bench`
    #[arg(long, value_name = "METRICS", value_delimiter = ',', value_parser = name)]
    maximize: Vec<String>,
    /// Leave records older than TIME out of a metric's baseline; may be repeated
    #[arg(long, value_name = "METRIC=TIME", value_delimiter = ',', value_parser = floor)]
    floor: Vec<(String, Timestamp)>,
    /// The branch that unmerged changes are compared with [default: $PERF_BASELINE_BRANCH, or main]
    #[arg(long, value_name = "BRANCH", default_value_t = default_baseline_branch(), hide_default_value = true)]
    pub baseline_branch: String,
}

pub fn name(text: &str) -> Result<String, String> {
    Ok(text.trim().to_owned())
}

fn floor(text: &str) -> Result<(String, Timestamp), String> {
    text.rsplit_once('=')
        .and_then(|(metric, time)| Some((metric.trim().to_owned(), parse_time(time)?)))
        .ok_or_else(|| {
            "expected a metric and an ISO 8601 or epoch time, such as median_ms=2026-01-31".into()
        })
}

impl Rules {
    pub fn validate(&self) -> Result<()> {
        for metric in &self.minimize {
            ensure!(
                !self.maximize.contains(metric),
                "'{metric}' is in both --minimize and --maximize."
            );
        }
        Ok(())
    }

    /// The metrics whose direction a flag gives.
    pub fn named(&self) -> impl Iterator<Item = &str> {
        self.minimize
            .iter()
            .chain(&self.maximize)
            .map(String::as_str)
    }

    pub fn direction(&self, metric: &str) -> Option<Direction> {
        if self.minimize.iter().any(|name| name == metric) {
            Some(Direction::Minimize)
        } else if self.maximize.iter().any(|name| name == metric) {
            Some(Direction::Maximize)
        } else {
            BENCH
                .iter()
                .find(|(name, ..)| *name == metric)
                .map(|&(_, direction, _)| direction)
        }
    }

    /// Whether a record from `time` counts towards the metric's baseline.
    pub fn admits(&self, metric: &str, time: Option<Timestamp>) -> bool {
        self.floor
            .iter()
            .all(|(name, floor)| name != metric || time.is_some_and(|time| time >= *floor))
    }
}
