//! The gate's verdicts, as text and as Markdown.

use std::collections::BTreeSet;

use crate::record::{Record, Stage};
use crate::rules::Rules;
use crate::table::{self, number};
use crate::verdict::Verdict;

const HEADER: [&str; 6] = [
    "metric",
    "value",
    "baseline",
    "threshold",
    "difference",
    "verdict",
];
/// GitHub drops a job summary that is over 1 MiB.
const MARKDOWN_CASES: usize = 300;

pub struct Outcome<'a> {
    pub result: &'a Record,
    pub stage: Stage,
    pub verdict: Verdict,
    pub fails: bool,
}

impl Outcome<'_> {
    pub fn status(&self) -> String {
        let regressed = self
            .verdict
            .metrics
            .iter()
            .filter(|(_, metric)| metric.gated && metric.regressed);
        let names = regressed
            .map(|(name, _)| name.as_str())
            .collect::<Vec<_>>()
            .join(", ");
        let missing = Vec::from_iter(self.verdict.missing.iter().map(String::as_str)).join(", ");
        match self.verdict {
            Verdict {
                regression: false, ..
            } if !missing.is_empty() => format!("INCOMPLETE, without {missing}"),
            Verdict {
                regression: false, ..
            } if self.verdict.metrics.is_empty() => "not judged".into(),
            Verdict {
                regression: false, ..
            } => "ok".into(),
            _ if self.fails => format!("regression in {names}"),
            Verdict { exempt: true, .. } => {
                format!("regression in {names}, exempt: the baseline branch regressed first")
            }
            _ if self.stage == Stage::PostMerge => {
                format!("regression in {names}, after the merge")
            }
            _ => format!("regression in {names}, allowed by --no-fail"),
        }
    }

    fn rows(&self, rules: &Rules) -> Vec<Vec<String>> {
        let row = |name: &str| {
            let label = name.replace(char::is_control, " ");
            let Some(judged) = self.verdict.metrics.get(name) else {
                let (value, reason) = match self.result.metric(name) {
                    None if self.verdict.missing.contains(name) => ("-".into(), "MISSING"),
                    None => ("-".into(), "not a number"),
                    Some(value) if rules.direction(name).is_none() => {
                        (number(value), "no direction")
                    }
                    Some(value) => (number(value), "no baseline"),
                };
                return vec![
                    label,
                    value,
                    "-".into(),
                    "-".into(),
                    "-".into(),
                    reason.into(),
                ];
            };
            let verdict = match (judged.gated, judged.regressed) {
                (true, true) => "REGRESSED",
                (true, false) => "ok",
                (false, true) => "worse, not gated",
                (false, false) => "not gated",
            };
            let threshold = format!("{}%", (judged.threshold * 1e6).round() / 1e4);
            let difference = format!("{:+.2}%", judged.gain * 100.0);
            vec![
                label,
                number(judged.value),
                number(judged.baseline),
                threshold,
                difference,
                verdict.into(),
            ]
        };
        let names: BTreeSet<&str> = self
            .result
            .metric_names()
            .chain(self.verdict.missing.iter().map(String::as_str))
            .collect();
        [HEADER.map(String::from).to_vec()]
            .into_iter()
            .chain(names.into_iter().map(row))
            .collect()
    }
}

fn totals(outcomes: &[Outcome]) -> String {
    let count =
        |test: fn(&Outcome) -> bool| outcomes.iter().filter(|outcome| test(outcome)).count();
    let (regressed, failing) = (count(|o| o.verdict.regression), count(|o| o.fails));
    let (all, unjudged) = (outcomes.len(), count(|o| o.verdict.metrics.is_empty()));
    format!("Results: {all}; regressed: {regressed}; failing: {failing}; not judged: {unjudged}.")
}

pub fn text(outcomes: &[Outcome], rules: &Rules) -> String {
    let case = |o: &Outcome| {
        format!(
            "{} ({}): {}\n{}\n",
            o.result.label(),
            o.stage.name(),
            o.status(),
            table::render(&o.rows(rules), 1, "  ")
        )
    };
    outcomes
        .iter()
        .map(case)
        .chain([totals(outcomes), "\n".into()])
        .collect()
}

pub fn markdown(outcomes: &[Outcome], warnings: &BTreeSet<String>, rules: &Rules) -> String {
    let mut page = format!(
        "## Performance\n\n{} A positive difference is better.\n\n",
        totals(outcomes)
    );
    page.extend(
        warnings
            .iter()
            .take(MARKDOWN_CASES)
            .map(|warning| format!("> **Warning:** {}\n\n", escape(warning))),
    );
    let mut worst_first: Vec<_> = outcomes.iter().collect();
    worst_first.sort_by_key(|outcome| (!outcome.fails, !outcome.verdict.regression));
    for outcome in worst_first.iter().take(MARKDOWN_CASES) {
        page += &format!(
            "### {}: {}\n\n",
            escape(&outcome.result.label()),
            escape(&outcome.status())
        );
        for (index, row) in outcome.rows(rules).iter().enumerate() {
            page += &format!("| {} | {} |\n", escape(&row[0]), row[1..].join(" | "));
            if index == 0 {
                page += "| --- | ---: | ---: | ---: | ---: | --- |\n";
            }
        }
        page += "\n";
    }
    if outcomes.len() > MARKDOWN_CASES {
        page += &format!(
            "The job's log has the other {} results.\n\n",
            outcomes.len() - MARKDOWN_CASES
        );
    }
    page
}

fn escape(text: &str) -> String {
    let characters: Vec<char> = text.chars().collect();
    let is_word = |at: usize| characters.get(at).is_some_and(|c| c.is_alphanumeric());
    let escaped = characters.iter().enumerate().flat_map(|(at, &c)| {
        // An underscore inside a word is plain text already, and most metrics have one.
        let special = r"\`*[]<>|&~#$".contains(c)
            || (c == '_' && !(is_word(at.wrapping_sub(1)) && is_word(at + 1)));
        special
            .then_some('\\')
            .into_iter()
            .chain([if c.is_control() { ' ' } else { c }])
    });
    escaped.collect()
}
