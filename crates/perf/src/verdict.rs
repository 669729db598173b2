//! Judging one result against its history.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;
use serde_json::Value;

use crate::baseline::{Baseline, History};
use crate::record::{Record, Stage};
use crate::rules::Rules;

#[derive(Serialize)]
pub struct Verdict {
    pub case: Value,
    /// Whether a gated metric regressed.
    pub regression: bool,
    /// Whether the baseline branch itself is already regressed, so that the change is not to blame.
    pub exempt: bool,
    /// The metrics that were judged.
    pub metrics: BTreeMap<String, Judged>,
    /// The gated metrics for which the result has no number.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub missing: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Judged {
    pub value: f64,
    pub baseline: f64,
    pub threshold: f64,
    #[serde(skip)]
    pub gain: f64,
    #[serde(skip)]
    pub regressed: bool,
    #[serde(skip)]
    pub gated: bool,
}

/// A history and the baselines computed from it so far, which all results of its case share.
#[derive(Default)]
pub struct Judge<'a> {
    pub history: History<'a>,
    baselines: RefCell<HashMap<String, Option<Baseline>>>,
}

impl<'a> Judge<'a> {
    pub fn new(history: History<'a>) -> Self {
        Self {
            history,
            baselines: RefCell::default(),
        }
    }

    pub fn baseline(&self, metric: &str, rules: &Rules) -> Option<Baseline> {
        *self
            .baselines
            .borrow_mut()
            .entry(metric.to_owned())
            .or_insert_with(|| self.history.baseline(metric, rules))
    }

    pub fn judge(&self, result: &Record, stage: Stage, gated: &[&str], rules: &Rules) -> Verdict {
        let judge_metric = |metric: &str| {
            let (value, baseline) = (result.metric(metric)?, self.baseline(metric, rules)?);
            let threshold = self.history.threshold(metric, stage);
            let (gain, regressed) = (
                baseline.direction.gain(value, baseline.value),
                baseline.is_missed_by(value, threshold),
            );
            let gated = gated.contains(&metric);
            Some((
                metric.to_owned(),
                Judged {
                    value,
                    baseline: baseline.value,
                    threshold,
                    gain,
                    regressed,
                    gated,
                },
            ))
        };
        let newest_misses = |metric: &str| {
            let value = self
                .history
                .records
                .last()?
                .metric(metric)
                .filter(|&value| value > 0.0)?;
            Some(
                self.baseline(metric, rules)?
                    .is_missed_by(value, self.history.threshold(metric, Stage::PreMerge)),
            )
        };
        let metrics: BTreeMap<_, _> = result.metric_names().filter_map(judge_metric).collect();
        Verdict {
            case: result.get("case").clone(),
            regression: metrics
                .values()
                .any(|metric| metric.gated && metric.regressed),
            exempt: stage == Stage::PreMerge
                && gated
                    .iter()
                    .any(|metric| newest_misses(metric) == Some(true)),
            metrics,
            missing: gated
                .iter()
                .filter(|metric| result.metric(metric).is_none())
                .map(|&name| name.into())
                .collect(),
        }
    }
}
