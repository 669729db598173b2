//! `onnx-kiln gate`: judges results against their history, and adds them to it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use crate::baseline::{histories, object, positive};
use crate::job::Job;
use crate::metric::{BENCH, MEDIAN_MS, SPEEDUP};
use crate::record::{self, Record, Stage};
use crate::rules::{self, Rules};
use crate::store::Store;
use crate::summary::{self, Outcome};
use crate::verdict::{Judge, Verdict};

#[derive(clap::Args)]
pub struct Args {
    /// The records to judge, as JSON Lines
    #[arg(long, value_name = "FILE")]
    results: PathBuf,
    /// A JSON Lines file, or the URL of an OpenSearch index
    #[arg(long, value_name = "FILE_OR_URL")]
    history: String,
    /// The metrics that decide [default: those in --minimize and --maximize, and the steady ones of `bench`]
    #[arg(long, value_name = "METRICS", value_delimiter = ',', value_parser = rules::name)]
    gate: Vec<String>,
    #[command(flatten)]
    rules: Rules,
    /// Store the results' own values as the new baselines
    #[arg(long, conflicts_with = "no_upload")]
    accept: bool,
    /// Leave the history as it is
    #[arg(long)]
    no_upload: bool,
    /// Before a merge, exit 1 on a regression even if its case is exempt
    #[arg(long, overrides_with = "no_fail")]
    fail: bool,
    /// Exit 0 on any regression
    #[arg(long)]
    no_fail: bool,
    /// Print the verdicts as JSON
    #[arg(long)]
    json: bool,
    /// Append a Markdown summary to this file [default: $GITHUB_STEP_SUMMARY]
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
    #[command(flatten)]
    job: Job,
}

/// Prints the verdicts to `out` and warnings to `log`. Returns whether the gate is passed.
pub fn run(args: &Args, out: &mut dyn Write, log: &mut dyn Write) -> Result<bool> {
    args.rules.validate()?;
    if let Some(metric) = args
        .gate
        .iter()
        .find(|metric| args.rules.direction(metric).is_none())
    {
        bail!("'{metric}' is gated but has no direction. Name it in --minimize or --maximize.");
    }
    let results = read_results(args)?;
    let mut store = Store::open(&args.history)?;
    let mut warnings = BTreeSet::new();
    let (stored, skipped) = match store.read(Some(&results), log) {
        Ok(stored) => (stored, None),
        Err(error) => (
            Vec::new(),
            Some(format!(
                "PERFORMANCE CHECK SKIPPED: the history is unreachable. {error:#}"
            )),
        ),
    };

    // A result that is gated again is not its own history.
    let (ids, times): (HashSet<_>, HashSet<_>) = results
        .iter()
        .map(|result| (result.id(), result.time))
        .unzip();
    let rerun_id = |r: &Record| {
        (r.get("id").is_string() || times.contains(&r.time))
            .then(|| r.id())
            .filter(|id| ids.contains(id))
    };
    let mut present = HashSet::new();
    let earlier = stored.iter().filter(|record| {
        let Some(id) = rerun_id(record) else {
            return true;
        };
        if record.is_accepted() || !args.accept {
            present.insert(id);
        }
        record.is_accepted() && !args.accept
    });
    let judges: HashMap<_, _> = histories(earlier)
        .into_iter()
        .map(|(key, history)| (key, Judge::new(history)))
        .collect();

    let (no_history, mut outcomes, mut uploads) = (Judge::default(), Vec::new(), Vec::new());
    for result in &results {
        let stage = result.stage().expect("filled in on reading");
        let branch = if stage == Stage::PreMerge {
            &args.rules.baseline_branch
        } else {
            result.branch()
        };
        let judge = judges
            .get(&(&*result.case_key, branch))
            .unwrap_or(&no_history);
        let gated = gated_metrics(args, result, judge);
        let verdict = judge.judge(result, stage, &gated, &args.rules);
        let label = result.label();
        let unchecked =
            |metric| format!("GATED METRIC NOT CHECKED: {label} has no number for '{metric}'.");
        warnings.extend(verdict.missing.iter().map(unchecked));
        warnings.extend(
            doubts(args, result, judge, &gated)
                .into_iter()
                .filter(|_| skipped.is_none()),
        );
        if !args.no_upload && skipped.is_none() && present.insert(result.id()) {
            uploads.push(to_store(args, result, judge, &verdict));
        }
        let fails = verdict.regression
            && stage == Stage::PreMerge
            && !args.no_fail
            && (args.fail || !verdict.exempt);
        outcomes.push(Outcome {
            result,
            stage,
            verdict,
            fails,
        });
    }
    if let Err(error) = store.append(&uploads) {
        warnings.insert(format!("THE RESULTS WERE NOT STORED. {error:#}"));
    }

    if args.json {
        let verdicts: Vec<_> = outcomes.iter().map(|outcome| &outcome.verdict).collect();
        writeln!(out, "{}", serde_json::to_string_pretty(&verdicts)?)?;
    } else if skipped.is_none() {
        write!(out, "{}", summary::text(&outcomes, &args.rules))?;
    }
    warnings.extend(skipped);
    let from_github = || {
        std::env::var_os("GITHUB_STEP_SUMMARY")
            .filter(|path| !path.is_empty())
            .map(PathBuf::from)
    };
    if let Some(path) = args.summary.clone().or_else(from_github) {
        append_text(&path, &summary::markdown(&outcomes, &warnings, &args.rules))?;
    }
    for outcome in outcomes.iter().filter(|outcome| outcome.verdict.regression) {
        let level = if outcome.fails { "error" } else { "warning" };
        writeln!(
            log,
            "{level}: {}: {}",
            outcome.result.label(),
            outcome.status()
        )?;
    }
    warnings
        .iter()
        .try_for_each(|warning| writeln!(log, "warning: {warning}"))?;
    Ok(!outcomes.iter().any(|outcome| outcome.fails))
}

fn append_text(path: &Path, text: &str) -> Result<()> {
    let file = OpenOptions::new().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("Cannot write {}", path.display()))
}

/// Reads the results and completes them: flags come first, then a record's own fields, then the job's facts.
fn read_results(args: &Args) -> Result<Vec<Record>> {
    let path = args.results.display();
    let bytes = fs::read(&args.results).with_context(|| format!("Cannot read {path}"))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let (flags, detected) = (
        args.job.fields(),
        Job::detect(&args.rules.baseline_branch).fields(),
    );
    let complete = |mut record: Record| {
        let time = record.get("time").clone();
        ensure!(
            time.is_null() || record.time.is_some(),
            "its time, {time}, is neither ISO 8601 nor an epoch time"
        );
        record.fields.retain(|name, value| {
            !value.is_null() && !["id", "verdict", "accepted"].contains(&&**name)
        });
        record.fields.extend(flags.clone());
        // Whatever the job, a result from another branch is not the baseline's history.
        if record
            .get("branch")
            .as_str()
            .is_some_and(|branch| branch != args.rules.baseline_branch)
        {
            record
                .fields
                .entry("stage")
                .or_insert_with(|| Stage::PreMerge.name().into());
        }
        let fill = |record: &mut Record, names: &[&str]| {
            for (name, value) in detected
                .iter()
                .filter(|(name, _)| names.contains(&name.as_str()))
            {
                record.fields.entry(name).or_insert_with(|| value.clone());
            }
        };
        // A rerun has another host and build URL, and would have another default time, so those stay out of the id.
        fill(
            &mut record,
            if time.is_null() {
                &["stage", "branch", "commit"]
            } else {
                &["stage", "branch"]
            },
        );
        let id = record.id();
        fill(
            &mut record,
            &["commit", "host", "build_url", "pull_request"],
        );
        record.fields.extend([
            ("id".into(), id.into()),
            ("version".into(), record::VERSION.into()),
        ]);
        record.fields.entry("time").or_insert_with(record::now);
        Record::new(record.fields.into())
    };
    let results = record::parse_lines(&text)
        .map(|(line, record)| {
            record
                .and_then(complete)
                .with_context(|| format!("{path}, line {line}, is damaged"))
        })
        .collect::<Result<Vec<_>>>()?;
    ensure!(!results.is_empty(), "{path} holds no records.");
    Ok(results)
}

fn gated_metrics<'a>(args: &'a Args, result: &Record, judge: &Judge) -> Vec<&'a str> {
    if !args.gate.is_empty() {
        return args.gate.iter().map(String::as_str).collect();
    }
    // The ratio to the peer says what the time says, without the machine's noise.
    let superseded = |name| name == MEDIAN_MS && result.metric(SPEEDUP).is_some();
    // No case has all of `bench`'s metrics, so only those count that this one has, or has a baseline for.
    let applies = |name| {
        result.metric_names().any(|own| own == name) || judge.baseline(name, &args.rules).is_some()
    };
    let defaults = BENCH
        .iter()
        .filter(|&&(name, _, gated)| gated && applies(name) && !superseded(name));
    defaults
        .map(|(name, ..)| *name)
        .chain(args.rules.named())
        .collect()
}

/// Ways in which the gate would do less than its user thinks.
fn doubts(args: &Args, result: &Record, judge: &Judge, gated: &[&str]) -> Vec<String> {
    let (mut doubts, label) = (Vec::new(), || result.label());
    if gated.is_empty() {
        doubts.push(format!(
            "No metric of {} is gated. Name some in --minimize or --maximize.",
            label()
        ));
    }
    if judge.history.records.is_empty() && result.stage() == Some(Stage::PreMerge) {
        doubts.push(format!(
            "{} has no history on {}, so it is not judged.",
            label(),
            args.rules.baseline_branch
        ));
    }
    if args.accept && result.stage() == Some(Stage::PreMerge) {
        doubts.push("Baselines come from post-merge records. Pass --no-fail now, and --accept after the merge.".into());
    } else if args.accept
        && judge
            .history
            .pinned
            .is_some_and(|pinned| pinned.time > result.time)
    {
        doubts.push(format!(
            "A newer record of {} overrides this one. Accept a newer result.",
            label()
        ));
    }
    doubts
}

fn to_store(args: &Args, result: &Record, judge: &Judge, verdict: &Verdict) -> Record {
    let mut record = result.clone();
    if args.accept {
        let values = result
            .get("metrics")
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, v)| positive(v).is_some());
        object(&mut record.fields, "baselines")
            .extend(values.map(|(name, value)| (name.clone(), value.clone())));
        record.fields.insert("accepted".into(), true.into());
    }
    if result.stage() == Some(Stage::PostMerge) {
        judge.history.carry_forward(&mut record.fields, &args.rules);
    }
    let Verdict {
        regression,
        exempt,
        metrics,
        ..
    } = verdict;
    record.fields.insert(
        "verdict".into(),
        json!({ "regression": regression, "exempt": exempt, "metrics": metrics }),
    );
    record
}
