//! The rules by which a result is judged.

mod common;

use common::{Project, Run, lines, merged, run, with};
use serde_json::{Value, json};

fn ms(day: u32, value: impl Into<Value>) -> Value {
    merged(day, json!({ "ms": value.into() }))
}

fn candidate(metrics: Value) -> Value {
    with(
        merged(31, metrics),
        json!({ "stage": "pre-merge", "branch": "fix" }),
    )
}

/// Whether the gate passes, and its verdict.
fn judge(project: &Project, result: Value, flags: &str) -> (bool, Value) {
    let run = project
        .gate(&lines(&[result]), &format!("--json {flags}"))
        .unwrap();
    (
        run.passed,
        serde_json::from_str::<Value>(&run.out).unwrap()[0].take(),
    )
}

fn baseline(history: &[Value], metric: &str, flags: &str) -> Option<f64> {
    let (_, verdict) = judge(
        &Project::new(history),
        candidate(json!({ metric: 1 })),
        flags,
    );
    verdict["metrics"][metric]["baseline"]
        .as_f64()
        .map(|value| (value * 1e6).round() / 1e6)
}

#[test]
fn the_baseline_is_a_percentile_of_trailing_daily_means_in_any_file_order() {
    let both = |day, value| merged(day, json!({ "ms": value, "rate": value }));
    let late_on_the_first = with(both(1, 30), json!({ "time": "2026-01-02T01:00:00+02:00" }));
    let in_epoch_ms = with(both(1, 60), json!({ "time": 1_767_571_200_000_i64 }));
    let mut history = [
        both(1, 10),
        late_on_the_first,
        both(2, 40),
        in_epoch_ms,
        both(20, 110),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5 {
        random.shuffle(&mut history);
        // The days' means are 20, 40, 60 and 110; the trailing means 20, 30, 40 and 70.
        assert_eq!(baseline(&history, "ms", ""), Some(21.5));
        assert_eq!(baseline(&history, "rate", ""), Some(65.5));
    }
}

#[test]
fn history_is_the_same_case_merged_on_the_right_branch() {
    let history = [
        ms(1, 100),
        with(ms(2, 1), json!({ "stage": "pre-merge" })),
        with(ms(2, 2), json!({ "case": { "model": "a", "batch": 1 } })),
        with(ms(2, 50), json!({ "branch": "release" })),
    ];
    assert_eq!(baseline(&history, "ms", "--branch release"), Some(100.0));
    assert_eq!(
        baseline(&history, "ms", "--baseline-branch release"),
        Some(50.0)
    );
    assert_eq!(
        baseline(&history, "ms", "--stage post-merge --branch release"),
        Some(50.0)
    );
    assert_eq!(baseline(&history, "ms", "--stage post-merge"), None);
    assert_eq!(baseline(&[ms(1, 0), ms(2, "fast")], "ms", ""), None);
}

#[test]
fn a_regression_is_strictly_past_the_stages_threshold() {
    let cases = [
        ("ms", 0.77, "pre-merge", false),
        ("ms", 0.7701, "pre-merge", true),
        ("rate", 0.63, "pre-merge", false),
        ("rate", 0.6299, "pre-merge", true),
        ("rate", 0.0, "pre-merge", true),
        ("ms", 0.735, "post-merge", false),
        ("ms", 0.7351, "post-merge", true),
    ];
    for (metric, value, stage, regresses) in cases {
        let project = Project::new(&[merged(1, json!({ "ms": 0.7, "rate": 0.7 }))]);
        let (passed, verdict) = judge(
            &project,
            merged(2, json!({ metric: value })),
            &format!("--stage {stage}"),
        );
        assert_eq!(verdict["regression"], regresses, "{metric} {value} {stage}");
        assert_eq!(passed, !regresses || stage == "post-merge");
    }
}

#[test]
fn only_gated_metrics_decide() {
    let project = Project::new(&[merged(1, json!({ "ms": 100, "rate": 100, "other": 1 }))]);
    let result = candidate(json!({ "ms": 200, "rate": 100, "other": 9 }));
    let judged = |value| json!({ "value": value, "baseline": 100.0, "threshold": 0.1 });
    let metrics = json!({ "ms": judged(200.0), "rate": judged(100.0) });
    let expected = json!({ "case": { "model": "a" }, "regression": false, "exempt": false, "metrics": metrics });
    assert_eq!(
        judge(&project, result.clone(), "--gate rate"),
        (true, expected)
    );
    assert!(!judge(&project, result.clone(), "").0);
    assert!(judge(&project, result.clone(), "--no-fail").0);
    let refusal = project
        .gate(&lines(&[result]), "--gate other")
        .err()
        .unwrap();
    assert!(
        refusal
            .to_string()
            .contains("'other' is gated but has no direction")
    );
}

#[test]
fn the_ratio_to_the_peer_takes_the_place_of_the_time() {
    let project = Project::new(&[merged(1, json!({ "median_ms": 10, "speedup": 2 }))]);
    assert!(!judge(&project, candidate(json!({ "median_ms": 20 })), "").0);
    assert!(
        judge(
            &project,
            candidate(json!({ "median_ms": 20, "speedup": 2 })),
            ""
        )
        .0
    );
    assert!(
        !judge(
            &project,
            candidate(json!({ "median_ms": 10, "speedup": 1 })),
            ""
        )
        .0
    );
}

#[test]
fn a_case_is_exempt_when_the_newest_record_misses_too() {
    let pinned = with(
        merged(1, json!({})),
        json!({ "baselines": { "ms": 100, "rate": 100 } }),
    );
    let cases = [
        (json!({ "ms": 111 }), "", true),
        (json!({ "ms": 110 }), "", false),
        (json!({ "rate": 50 }), "", true),
        (json!({ "rate": 50 }), "--gate ms", false),
        (json!({ "rate": 0 }), "", false),
        (json!({ "ms": "200" }), "", false),
        (json!({}), "", false),
    ];
    for (newest, flags, exempt) in cases {
        let project = Project::new(&[merged(3, newest.clone()), pinned.clone(), ms(2, 500)]);
        let (passed, verdict) = judge(&project, candidate(json!({ "ms": 200 })), flags);
        assert_eq!(
            (passed, &verdict["exempt"], &verdict["regression"]),
            (exempt, &json!(exempt), &json!(true)),
            "{newest}"
        );
        assert!(!judge(&project, candidate(json!({ "ms": 200 })), "--fail").0);
    }
}

#[test]
fn the_newest_stored_values_override_and_are_carried_forward() {
    let both = |day| merged(day, json!({ "ms": 100, "rate": 100 }));
    let thresholds = json!({ "pre-merge": { "ms": 0.5, "rate": 0 } });
    let project = Project::new(&[
        with(
            both(2),
            json!({ "baselines": { "ms": 80, "rate": -1 }, "thresholds": thresholds }),
        ),
        with(both(1), json!({ "baselines": { "ms": 1, "rate": 1 } })),
        both(3),
    ]);
    let (_, verdict) = judge(&project, candidate(json!({ "ms": 1, "rate": 1 })), "");
    assert_eq!(
        verdict["metrics"]["ms"],
        json!({ "value": 1.0, "baseline": 80.0, "threshold": 0.5 })
    );
    assert_eq!(
        verdict["metrics"]["rate"],
        json!({ "value": 1.0, "baseline": 100.0, "threshold": 0.1 })
    );
    judge(&project, both(4), "");
    let stored = project.stored();
    assert_eq!(stored[3].get("baselines"), None);
    assert_eq!(stored[4]["baselines"], json!({ "ms": 80 }));
    assert_eq!(
        stored[4]["thresholds"],
        json!({ "pre-merge": { "ms": 0.5 } })
    );
    assert_eq!(stored[4]["verdict"]["regression"], true);
}

#[test]
fn a_floor_hides_old_and_undated_records_but_not_their_thresholds() {
    let both = |day, value| merged(day, json!({ "ms": value, "rate": value }));
    let stored = json!({ "baselines": { "ms": 5, "rate": 5 }, "thresholds": { "post-merge": { "ms": 0.3 } } });
    let history = [
        with(both(1, 1), json!({ "time": "long ago" })),
        with(both(1, 1), stored),
        both(10, 100),
    ];
    let floor = "--floor ms=2026-01-10T12:00:00Z";
    assert_eq!(
        (
            baseline(&history, "ms", floor),
            baseline(&history, "rate", floor)
        ),
        (Some(100.0), Some(5.0))
    );
    let project = Project::new(&history);
    assert_eq!(
        judge(&project, both(11, 100), floor).1["metrics"]["ms"]["threshold"],
        0.3
    );
    let newest = project.stored().pop().unwrap();
    assert_eq!(newest["baselines"], json!({ "rate": 5 }));
    assert_eq!(newest["thresholds"], json!({ "post-merge": { "ms": 0.3 } }));
}

#[test]
fn a_result_can_be_accepted_after_it_was_stored() {
    let project = Project::new(&[ms(1, 100)]);
    for flags in ["", "--accept", "--accept", ""] {
        judge(&project, ms(2, 200), flags);
    }
    assert_eq!(project.stored().len(), 3);
    let (passed, verdict) = judge(&project, candidate(json!({ "ms": 230 })), "");
    assert_eq!(
        (passed, &verdict["metrics"]["ms"]["baseline"]),
        (false, &json!(200.0))
    );
}

#[test]
fn the_table_signs_differences_so_that_positive_is_better() {
    let project = Project::new(&[merged(1, json!({ "ms": 100, "rate": 100 }))]);
    let out = project
        .gate(&lines(&[candidate(json!({ "ms": 120, "rate": 120 }))]), "")
        .unwrap()
        .out;
    let rows: Vec<_> = out
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        rows[2..4],
        [
            "ms 120 100 10% -20.00% REGRESSED",
            "rate 120 100 10% +20.00% ok"
        ]
    );
}

#[test]
fn a_gate_that_would_do_nothing_says_so() {
    let project = Project::new(&[ms(1, 100)]);
    let cases = [
        (json!({ "other": 1 }), "", "has no number for 'ms'"),
        (json!({ "ms": "12" }), "--gate ms", "has no number for 'ms'"),
        (
            json!({ "ms": 1 }),
            "--baseline-branch trunk",
            "has no history on trunk",
        ),
        (
            json!({ "ms": 1 }),
            "--accept",
            "Baselines come from post-merge records",
        ),
    ];
    for (metrics, flags, expected) in cases {
        let log = project
            .gate(&lines(&[candidate(metrics)]), flags)
            .unwrap()
            .log;
        assert!(log.contains(expected), "{log}");
    }
}

#[test]
fn a_result_without_a_gated_metric_says_so() {
    let project = Project::new(&[]);
    std::fs::write(
        project.path("results"),
        lines(&[candidate(json!({ "other": 1 }))]),
    )
    .unwrap();
    let args = [
        "gate",
        "--results",
        &project.path("results"),
        "--history",
        &project.path("history"),
    ];
    assert!(
        run(&args)
            .unwrap()
            .log
            .contains("No metric of model=a is gated")
    );
}

#[test]
fn a_gated_metric_that_is_missing_or_no_number_is_reported_loudly() {
    let complete = json!({ "ms": 100, "rate": 100, "code_bytes": 100 });
    let project = Project::new(&[merged(1, complete.clone())]);
    for (metric, value) in ["ms", "code_bytes"].into_iter().flat_map(|it| {
        [
            (it, None),
            (it, Some(json!("100"))),
            (it, Some(json!(null))),
        ]
    }) {
        let mut metrics = complete.as_object().unwrap().clone();
        metrics.remove(metric);
        metrics.extend(value.map(|value| (metric.to_owned(), value)));
        let Run { out, log, .. } = project
            .gate(&lines(&[candidate(metrics.into())]), "")
            .unwrap();
        assert!(
            log.contains(&format!(
                "GATED METRIC NOT CHECKED: model=a has no number for '{metric}'"
            )),
            "{log}"
        );
        assert!(
            out.contains(&format!("INCOMPLETE, without {metric}")) && out.contains("MISSING"),
            "{out}"
        );
    }
    assert!(
        !project
            .gate(&lines(&[candidate(complete)]), "")
            .unwrap()
            .log
            .contains("NOT CHECKED")
    );
}

#[test]
fn a_result_that_names_another_branch_and_no_stage_is_pre_merge() {
    let project = Project::new(&[ms(1, 100)]);
    let result = json!({ "branch": "feature", "case": { "model": "a" }, "metrics": { "ms": 200 } });
    assert!(!project.gate(&lines(&[result]), "").unwrap().passed);
}
