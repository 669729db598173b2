//! The history file, and the pages made from it.

mod common;

use std::fs;

use common::{Project, lines, merged, run, with};
use serde_json::json;

#[test]
fn a_rerun_gives_the_same_verdict_and_stores_nothing() {
    let project = Project::new(&[merged(1, json!({ "ms": 100 }))]);
    let undated = with(merged(1, json!({ "ms": 60 })), json!({ "time": null }));
    let results = lines(&[merged(2, json!({ "ms": 50 })), undated]);
    let first = project.gate(&results, "--json").unwrap().out;
    assert_eq!(project.gate(&results, "--json").unwrap().out, first);
    project
        .gate(&lines(&[merged(1, json!({ "ms": 100 }))]), "")
        .unwrap();
    project
        .gate(&lines(&[merged(9, json!({ "ms": 1 }))]), "--no-upload")
        .unwrap();
    assert_eq!(project.stored().len(), 3);
}

#[test]
fn concurrent_runs_lose_and_repeat_nothing() {
    let project = Project::new(&[]);
    fs::remove_file(project.path("history")).unwrap();
    std::thread::scope(|scope| {
        for day in (1..=8).chain(1..=8) {
            let project = &project;
            scope.spawn(move || {
                project
                    .gate(&lines(&[merged(day, json!({ "ms": day }))]), "")
                    .unwrap()
            });
        }
    });
    let mut days: Vec<_> = project
        .stored()
        .iter()
        .map(|record| record["metrics"]["ms"].as_u64().unwrap())
        .collect();
    days.sort_unstable();
    assert_eq!(days, [1, 2, 3, 4, 5, 6, 7, 8]);
}

#[test]
fn damaged_history_lines_are_reported_and_kept() {
    let project = Project::new(&[]);
    let good = merged(1, json!({ "ms": 100 }));
    let before = [
        b"\xff oops\n\n",
        format!("{good}\n{{\"version\": 2}}\n{{\"cut").as_bytes(),
    ]
    .concat();
    fs::write(project.path("history"), &before).unwrap();
    let outcome = project
        .gate(
            &lines(&[merged(2, json!({ "ms": 200 }))]),
            "--stage pre-merge",
        )
        .unwrap();
    assert!(!outcome.passed);
    assert_eq!(
        [1, 2, 3, 4, 5].map(|n| outcome.log.contains(&format!("line {n},"))),
        [true, false, false, true, true]
    );
    let after = fs::read(project.path("history")).unwrap();
    let added = after
        .strip_prefix(&before[..])
        .unwrap()
        .strip_prefix(b"\n")
        .unwrap();
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(added).unwrap()["metrics"]["ms"],
        200
    );
}

#[test]
fn results_that_cannot_be_read_are_an_error() {
    let good = merged(1, json!({ "ms": 1 }));
    let cases = [
        (
            format!("{good}\n{{\n"),
            "line 2, is damaged: it ends in the middle",
        ),
        (
            lines(&[with(good.clone(), json!({ "time": "01/02/2026" }))]),
            "neither ISO 8601",
        ),
        (
            lines(&[with(good.clone(), json!({ "stage": "merged" }))]),
            "its stage is \"merged\"",
        ),
        (
            lines(&[with(good, json!({ "case": "a" }))]),
            "no \"case\" object",
        ),
        ("\n".into(), "holds no records"),
    ];
    for (results, expected) in cases {
        let message = format!("{:#}", Project::new(&[]).gate(&results, "").err().unwrap());
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_history_saved_by_powershell_is_read_and_extended() {
    let project = Project::new(&[]);
    let text = format!("\u{feff}{}\r\n", merged(1, json!({ "ms": 100 })));
    fs::write(
        project.path("history"),
        text.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    )
    .unwrap();
    project
        .gate(
            &format!("\u{feff}{}\r\n", merged(1, json!({ "ms": 50 }))),
            "",
        )
        .unwrap();
    let outcome = project
        .gate(&lines(&[merged(2, json!({ "ms": 1 }))]), "--json --gate ms")
        .unwrap();
    assert!(
        outcome.out.contains("\"baseline\": 75.0") && outcome.log.is_empty(),
        "{}{}",
        outcome.out,
        outcome.log
    );
}

#[test]
fn unreachable_history_skips_the_check_loudly() {
    let project = Project::new(&[]);
    fs::remove_file(project.path("history")).unwrap();
    fs::create_dir(project.path("history")).unwrap();
    let outcome = project
        .gate(
            &lines(&[merged(2, json!({ "ms": 1 }))]),
            "--stage pre-merge",
        )
        .unwrap();
    assert!(outcome.passed && outcome.log.contains("SKIPPED"));
    assert!(
        fs::read_to_string(project.path("summary"))
            .unwrap()
            .contains("SKIPPED")
    );
}

#[test]
fn names_stay_text_in_the_summary_and_the_report() {
    let record = |day, ms| {
        with(
            merged(day, json!({ "ms": ms, "<i>|x": 1 })),
            json!({ "case": { "model": "<script>\n#" } }),
        )
    };
    let project = Project::new(&[record(1, 100), record(2, 100)]);
    project.gate(&lines(&[record(3, 150)]), "").unwrap();
    let summary = fs::read_to_string(project.path("summary")).unwrap();
    assert!(
        summary.contains(r"### model=\<script\> \#: regression in ms")
            && summary.contains(r"| \<i\>\|x | 1 |")
    );

    let (history, out) = (project.path("history"), project.path("page"));
    run(&[
        "report",
        "--history",
        &history,
        "--out",
        &out,
        "--minimize",
        "ms",
        "--baseline-branch",
        "main",
    ])
    .unwrap();
    let page = fs::read_to_string(out).unwrap();
    assert!(
        !page.contains("<script")
            && !page.contains("<i>")
            && page.contains("baseline 100, latest 150")
    );
    assert_eq!(
        ["<svg", "<circle", "<circle class=\"worse"].map(|part| page.matches(part).count()),
        [2, 6, 1]
    );
    assert!(run(&["report", "--history", &history, "--out", &history]).is_err());
}
