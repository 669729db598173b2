//! Records: one JSON object per line. Fields that this version does not know are kept.

use std::fmt::Write as _;

use anyhow::{Result, bail, ensure};
use jiff::{Timestamp, civil, tz::Offset};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;

pub const VERSION: u64 = 1;
/// As seconds this is the year 5138, and as milliseconds 1973.
const SMALLEST_EPOCH_MS: f64 = 1e11;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Stage {
    PreMerge,
    PostMerge,
}

impl Stage {
    pub const ALL: [Self; 2] = [Self::PreMerge, Self::PostMerge];

    pub fn name(self) -> &'static str {
        match self {
            Self::PreMerge => "pre-merge",
            Self::PostMerge => "post-merge",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Record {
    pub fields: Map<String, Value>,
    /// `None` for a record of unknown age.
    pub time: Option<Timestamp>,
    /// Equal for equal cases, whatever the order of their keys and the spelling of their numbers.
    pub case_key: String,
}

impl Record {
    pub fn new(value: Value) -> Result<Self> {
        let Value::Object(fields) = value else {
            bail!("it is not a JSON object")
        };
        if let Some(version) = fields.get("version") {
            ensure!(
                version.as_f64() == Some(VERSION as f64),
                "its version is {version}, and only {VERSION} is known"
            );
        }
        for name in ["case", "metrics"] {
            ensure!(
                fields.get(name).is_some_and(Value::is_object),
                "it has no \"{name}\" object"
            );
        }
        let time = fields.get("time").and_then(|time| match time {
            Value::String(text) => parse_time(text),
            other => from_epoch(other.as_f64()?),
        });
        let mut case_key = String::new();
        canonical(&fields["case"], &mut case_key);
        let record = Self {
            fields,
            time,
            case_key,
        };
        let known_stage = record.get("stage").is_null() || record.stage().is_some();
        ensure!(
            known_stage,
            "its stage is {}, not \"pre-merge\" or \"post-merge\"",
            record.get("stage")
        );
        Ok(record)
    }

    /// A field, or null.
    pub fn get(&self, name: &str) -> &Value {
        self.fields.get(name).unwrap_or(&Value::Null)
    }

    pub fn branch(&self) -> &str {
        self.get("branch").as_str().unwrap_or_default()
    }

    pub fn stage(&self) -> Option<Stage> {
        Stage::ALL
            .into_iter()
            .find(|stage| self.get("stage") == stage.name())
    }

    pub fn metric(&self, name: &str) -> Option<f64> {
        self.get("metrics")[name].as_f64()
    }

    pub fn metric_names(&self) -> impl Iterator<Item = &str> {
        self.get("metrics")
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .map(String::as_str)
    }

    /// Whether `--accept` stored it.
    pub fn is_accepted(&self) -> bool {
        self.get("accepted") == true
    }

    /// Names the measurement, so that storing it again can be noticed.
    pub fn id(&self) -> String {
        self.get("id").as_str().map_or_else(
            || digest(&Value::Object(self.fields.clone()).to_string()),
            str::to_owned,
        )
    }

    /// The case as a person reads it: `engine=cpu model=minilm`.
    pub fn label(&self) -> String {
        let pairs = self.get("case").as_object().into_iter().flatten();
        let plain = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        };
        let label = pairs
            .map(|(key, value)| format!("{key}={}", plain(value)))
            .collect::<Vec<_>>()
            .join(" ");
        label.replace(char::is_control, " ")
    }
}

pub fn digest(text: &str) -> String {
    Sha256::digest(text)[..16]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn canonical(value: &Value, out: &mut String) {
    let _ = match value {
        Value::Number(number) if number.is_f64() => {
            write!(out, "{}", number.as_f64().unwrap_or_default())
        }
        Value::Array(items) => {
            out.push('[');
            items.iter().for_each(|item| canonical(item, out));
            write!(out, "]")
        }
        // serde_json keeps an object's keys sorted.
        Value::Object(entries) => {
            out.push('{');
            for (key, item) in entries {
                let _ = write!(out, "{key:?}:");
                canonical(item, out);
            }
            write!(out, "}}")
        }
        // Cases hold file names, whose accents macOS decomposes.
        Value::String(text) if !text.is_ascii() => {
            write!(out, "{}", Value::from(text.nfc().collect::<String>()))
        }
        other => write!(out, "{other}"),
    };
    out.push(',');
}

/// ISO 8601, in UTC unless it says otherwise, or epoch seconds or milliseconds.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    let text = text.trim();
    let in_utc = || {
        Offset::UTC
            .to_timestamp(text.parse::<civil::DateTime>().ok()?)
            .ok()
    };
    match text.parse::<f64>() {
        // Eight digits are a date, such as 20260131.
        Ok(number) if text.len() != 8 => from_epoch(number),
        _ => text.parse().ok().or_else(in_utc),
    }
}

fn from_epoch(number: f64) -> Option<Timestamp> {
    let milliseconds = if number.abs() >= SMALLEST_EPOCH_MS {
        number
    } else {
        number * 1e3
    };
    Timestamp::from_millisecond(
        milliseconds
            .is_finite()
            .then_some(milliseconds.round() as i64)?,
    )
    .ok()
}

/// The present, as records hold it.
pub fn now() -> Value {
    format!("{:.3}", Timestamp::now()).into()
}

/// The record on each line that is not blank, or what is wrong with it, with the line's number.
pub fn parse_lines(text: &str) -> impl Iterator<Item = (usize, Result<Record>)> {
    let parse = |line: &str| {
        ensure!(
            !line.contains(char::REPLACEMENT_CHARACTER),
            "it is not UTF-8"
        );
        ensure!(
            !line.starts_with('['),
            "it is a JSON array; write one record on each line"
        );
        // Files joined with `cat` have byte-order marks inside.
        match serde_json::from_str(line.trim_start_matches('\u{feff}')) {
            Ok(value) => Record::new(value),
            Err(error) if error.is_eof() => {
                bail!("it ends in the middle of a record; each must be on one line")
            }
            Err(error) => bail!("it is not JSON, from column {}", error.column()),
        }
    };
    let lines = text
        .lines()
        .flat_map(|line| line.split('\r'))
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty());
    lines.map(move |(index, line)| (index + 1, parse(line)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_of_a_time_is_read() {
        let spellings = [
            "2026-01-31T00:00:00Z",
            "2026-01-30T19:00:00.000-05:00",
            "2026-01-31T01:00:00+0100",
            "2026-01-31 00:00:00",
            "2026-01-31",
            "20260131",
            "1769817600",
            "1769817600000",
        ];
        for text in spellings {
            assert_eq!(
                parse_time(text).map(Timestamp::as_second),
                Some(1_769_817_600),
                "{text}"
            );
        }
        for text in ["", "yesterday", "01/02/2026", "NaN", "1e300"] {
            assert_eq!(parse_time(text), None, "{text}");
        }
    }

    #[test]
    fn cases_are_equal_as_json_values() {
        let key = |case: &str| {
            let case: Value = serde_json::from_str(case).unwrap();
            Record::new(json!({ "case": case, "metrics": {} }))
                .unwrap()
                .case_key
        };
        assert_eq!(
            key(r#"{"a": 1, "b": {"x": [2.0], "y": "z"}}"#),
            key(r#"{"b": {"y": "z", "x": [2]}, "a": 1.0}"#)
        );
        assert_eq!(key(r#"{"a": "\u00e9"}"#), key(r#"{"a": "e\u0301"}"#));
        for other in [
            r#"{"a": "1"}"#,
            r#"{"a": [1]}"#,
            r#"{"a": 1, "b": null}"#,
            r#"{"a": true}"#,
        ] {
            assert_ne!(key(r#"{"a": 1}"#), key(other));
        }
    }
}
