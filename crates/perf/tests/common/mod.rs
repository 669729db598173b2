use std::fs;
use std::path::PathBuf;

use clap::Parser;
use onnx_kiln_perf::{gate, report};
use serde_json::{Value, json};

#[derive(Parser)]
enum Command {
    Gate(gate::Args),
    Report(report::Args),
}

pub struct Run {
    pub passed: bool,
    pub out: String,
    pub log: String,
}

pub fn run(args: &[&str]) -> anyhow::Result<Run> {
    let (mut out, mut log) = (Vec::new(), Vec::new());
    let passed = match Command::try_parse_from(["onnx-kiln"].iter().chain(args))? {
        Command::Gate(args) => gate::run(&args, &mut out, &mut log)?,
        Command::Report(args) => report::run(&args, &mut log).map(|()| true)?,
    };
    Ok(Run {
        passed,
        out: String::from_utf8(out)?,
        log: String::from_utf8(log)?,
    })
}

/// A post-merge record on main, from noon on a day of January 2026.
pub fn merged(day: u32, metrics: Value) -> Value {
    let time = format!("2026-01-{day:02}T12:00:00Z");
    json!({ "version": 1, "time": time, "branch": "main", "stage": "post-merge", "case": { "model": "a" }, "metrics": metrics })
}

pub fn with(mut record: Value, fields: Value) -> Value {
    record
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    record
}

pub fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// A folder with a history file.
pub struct Project(tempfile::TempDir);

impl Project {
    pub fn new(history: &[Value]) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        fs::write(project.path("history"), lines(history)).unwrap();
        project
    }

    pub fn path(&self, name: &str) -> String {
        PathBuf::from(self.0.path())
            .join(name)
            .to_str()
            .unwrap()
            .into()
    }

    /// Gates `results` with `ms` minimised and `rate` maximised.
    pub fn gate(&self, results: &str, flags: &str) -> anyhow::Result<Run> {
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, results)?;
        let (history, summary) = (self.path("history"), self.path("summary"));
        let files = [
            "gate",
            "--results",
            file.path().to_str().unwrap(),
            "--history",
            &history,
            "--summary",
            &summary,
        ];
        let rules = ["--minimize", "ms", "--maximize", "rate"];
        run(&files
            .into_iter()
            .chain(rules)
            .chain(flags.split_whitespace())
            .collect::<Vec<_>>())
    }

    pub fn stored(&self) -> Vec<Value> {
        fs::read_to_string(self.path("history"))
            .unwrap()
            .lines()
            .filter_map(|l| serde_json::from_str(l).ok())
            .collect()
    }
}
