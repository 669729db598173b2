//! What one case's history says that each metric should be.

use std::collections::HashMap;

use onnx_kiln_wire::percentile;
use serde_json::{Map, Value};

use crate::metric::Direction;
use crate::record::{Record, Stage};
use crate::rules::Rules;

const WINDOW_DAYS: usize = 3;
const SECONDS_PER_DAY: i64 = 86_400;
/// Keeps a value that is exactly on the threshold from regressing through rounding.
const ROUNDING: f64 = 1e-12;

/// The post-merge records of one case on one branch, oldest first; those of unknown age are the oldest.
#[derive(Default)]
pub struct History<'a> {
    pub records: Vec<&'a Record>,
    /// The newest record that has baselines or thresholds.
    pub pinned: Option<&'a Record>,
}

/// Histories by case key and branch.
pub fn histories<'a>(
    records: impl IntoIterator<Item = &'a Record>,
) -> HashMap<(&'a str, &'a str), History<'a>> {
    let mut histories = HashMap::<_, History>::new();
    for record in records
        .into_iter()
        .filter(|record| record.stage() == Some(Stage::PostMerge))
    {
        histories
            .entry((&*record.case_key, record.branch()))
            .or_default()
            .records
            .push(record);
    }
    for history in histories.values_mut() {
        history.records.sort_by_key(|record| record.time);
        let has = |record: &Record, field| {
            record
                .get(field)
                .as_object()
                .is_some_and(|values| !values.is_empty())
        };
        history.pinned = history
            .records
            .iter()
            .copied()
            .rfind(|r| has(r, "baselines") || has(r, "thresholds"));
    }
    histories
}

#[derive(Clone, Copy)]
pub struct Baseline {
    pub value: f64,
    pub direction: Direction,
}

impl Baseline {
    pub fn is_missed_by(self, value: f64, threshold: f64) -> bool {
        -self.direction.gain(value, self.value) > threshold + ROUNDING
    }
}

pub fn positive(value: &Value) -> Option<f64> {
    value.as_f64().filter(|&number| number > 0.0)
}

impl History<'_> {
    pub fn baseline(&self, metric: &str, rules: &Rules) -> Option<Baseline> {
        let direction = rules.direction(metric)?;
        let value = self.stored_baseline(metric, rules).or_else(|| {
            let days = daily_means(
                self.records
                    .iter()
                    .copied()
                    .filter(|r| rules.admits(metric, r.time)),
                metric,
            );
            let trailing = (1..=days.len())
                .map(|end| mean(&days[end.saturating_sub(WINDOW_DAYS)..end]))
                .collect();
            percentile(
                trailing,
                if direction == Direction::Maximize {
                    0.95
                } else {
                    0.05
                },
            )
        })?;
        (value > 0.0).then_some(Baseline { value, direction })
    }

    fn stored_baseline(&self, metric: &str, rules: &Rules) -> Option<f64> {
        positive(
            &self
                .pinned
                .filter(|record| rules.admits(metric, record.time))?
                .get("baselines")[metric],
        )
    }

    pub fn threshold(&self, metric: &str, stage: Stage) -> f64 {
        let stored = self
            .pinned
            .and_then(|record| positive(&record.get("thresholds")[stage.name()][metric]));
        stored.unwrap_or(if stage == Stage::PreMerge { 0.10 } else { 0.05 })
    }

    /// Copies the stored baselines and thresholds into a new record, where it has none of its own.
    pub fn carry_forward(&self, fields: &mut Map<String, Value>, rules: &Rules) {
        let Some(pinned) = self.pinned else { return };
        let entries = |values: &Value| values.as_object().cloned().into_iter().flatten();
        for (metric, value) in entries(pinned.get("baselines")) {
            if self.stored_baseline(&metric, rules).is_some() {
                object(fields, "baselines").entry(metric).or_insert(value);
            }
        }
        for stage in Stage::ALL.map(Stage::name) {
            for (metric, value) in
                entries(&pinned.get("thresholds")[stage]).filter(|(_, v)| positive(v).is_some())
            {
                object(object(fields, "thresholds"), stage)
                    .entry(metric)
                    .or_insert(value);
            }
        }
    }
}

/// The object under `name`, made if there is none.
pub fn object<'a>(fields: &'a mut Map<String, Value>, name: &str) -> &'a mut Map<String, Value> {
    let value = fields.entry(name).or_insert(Value::Null);
    if !value.is_object() {
        *value = Map::new().into();
    }
    value.as_object_mut().expect("just made an object")
}

/// `records` are in time order. Those of unknown age count as one day.
fn daily_means<'a>(records: impl Iterator<Item = &'a Record>, metric: &str) -> Vec<f64> {
    let day = |record: &Record| {
        record
            .time
            .map(|time| time.as_second().div_euclid(SECONDS_PER_DAY))
    };
    let values: Vec<_> = records
        .filter_map(|record| Some((day(record), record.metric(metric)?)))
        .collect();
    values
        .chunk_by(|a, b| a.0 == b.0)
        .map(|day| day.iter().map(|v| v.1).sum::<f64>() / day.len() as f64)
        .collect()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
