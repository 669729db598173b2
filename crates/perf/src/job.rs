//! Where a result comes from: the CI service's variables, or else git.

use std::env;
use std::process::Command;

use serde_json::{Map, Value};

use crate::record::Stage;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Job facts (by default from GitHub Actions, GitLab CI, Jenkins or git)")]
pub struct Job {
    /// Whether the change is yet to be merged
    #[arg(long)]
    pub stage: Option<Stage>,
    /// The branch that was measured
    #[arg(long)]
    pub branch: Option<String>,
    /// The commit that was measured
    #[arg(long)]
    pub commit: Option<String>,
    /// The machine that measured
    #[arg(long)]
    pub host: Option<String>,
    /// The CI job's page
    #[arg(long, value_name = "URL")]
    pub build_url: Option<String>,
    /// The pull or merge request's number
    #[arg(long, value_name = "NUMBER")]
    pub pull_request: Option<String>,
}

/// The branch that changes are merged into, when no flag names it.
pub fn default_baseline_branch() -> String {
    variable("PERF_BASELINE_BRANCH").unwrap_or_else(|| "main".into())
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn output(program: &str, args: &[&str]) -> Option<String> {
    let output = Command::new(program).args(args).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

impl Job {
    pub fn detect(baseline_branch: &str) -> Self {
        let job = Self::from_ci(variable).unwrap_or_else(|| Self::from_git(baseline_branch));
        Self { host: job.host.clone().or_else(|| output("hostname", &[])), ..job }
    }

    fn from_ci(var: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let stage = |before_merge| Some(if before_merge { Stage::PreMerge } else { Stage::PostMerge });
        if var("GITHUB_ACTIONS").is_some() {
            let event = var("GITHUB_EVENT_NAME").unwrap_or_default();
            let run = || Some([var("GITHUB_SERVER_URL")?, var("GITHUB_REPOSITORY")?, var("GITHUB_RUN_ID")?]);
            let number = || Some(var("GITHUB_REF")?.strip_prefix("refs/pull/")?.split('/').next()?.to_owned());
            Some(Self {
                stage: stage(event.starts_with("pull_request") || event == "merge_group"),
                branch: var("GITHUB_HEAD_REF").or_else(|| var("GITHUB_REF_NAME")),
                commit: var("GITHUB_SHA"),
                host: var("RUNNER_NAME"),
                build_url: run().map(|[server, repository, id]| format!("{server}/{repository}/actions/runs/{id}")),
                pull_request: number(),
            })
        } else if var("GITLAB_CI").is_some() {
            Some(Self {
                stage: stage(var("CI_MERGE_REQUEST_IID").is_some()),
                branch: var("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME").or_else(|| var("CI_COMMIT_REF_NAME")),
                commit: var("CI_COMMIT_SHA"),
                host: var("CI_RUNNER_DESCRIPTION"),
                build_url: var("CI_JOB_URL"),
                pull_request: var("CI_MERGE_REQUEST_IID"),
            })
        } else {
            var("JENKINS_URL")?;
            let remote_branch = || var("GIT_BRANCH").map(|name| name.trim_start_matches("origin/").to_owned());
            Some(Self {
                stage: stage(var("CHANGE_ID").is_some()),
                branch: var("CHANGE_BRANCH").or_else(|| var("BRANCH_NAME")).or_else(remote_branch),
                commit: var("GIT_COMMIT"),
                host: var("NODE_NAME"),
                build_url: var("BUILD_URL"),
                pull_request: var("CHANGE_ID"),
            })
        }
    }

    /// Only the baseline branch as committed counts as merged, so that local experiments stay out of its history.
    fn from_git(baseline_branch: &str) -> Self {
        let branch = output("git", &["symbolic-ref", "--short", "HEAD"]);
        let changes = output("git", &["status", "--porcelain", "--untracked-files=no"]);
        let merged = branch.as_deref() == Some(baseline_branch) && changes.as_deref() == Some("");
        let stage = Some(if merged { Stage::PostMerge } else { Stage::PreMerge });
        Self { stage, branch, commit: output("git", &["rev-parse", "HEAD"]), ..Self::default() }
    }

    /// The known facts, as a record's fields.
    pub fn fields(&self) -> Map<String, Value> {
        let facts = [
            ("stage", self.stage.map(Stage::name)),
            ("branch", self.branch.as_deref()),
            ("commit", self.commit.as_deref()),
            ("host", self.host.as_deref()),
            ("build_url", self.build_url.as_deref()),
            ("pull_request", self.pull_request.as_deref()),
        ];
        facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.into()))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts(variables: &str) -> Option<String> {
        let pairs: Vec<_> = variables.split_whitespace().filter_map(|pair| pair.split_once('=')).collect();
        let job = Job::from_ci(|name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned()))?;
        Some(job.fields().values().filter_map(Value::as_str).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn each_ci_service_is_understood() {
        let cases = [
            (
                "GITHUB_ACTIONS=true GITHUB_EVENT_NAME=pull_request GITHUB_HEAD_REF=fix GITHUB_REF_NAME=7/merge \
                 GITHUB_REF=refs/pull/7/merge GITHUB_SHA=abc GITHUB_SERVER_URL=s GITHUB_REPOSITORY=o/r GITHUB_RUN_ID=9",
                "fix s/o/r/actions/runs/9 abc 7 pre-merge",
            ),
            ("GITHUB_ACTIONS=true GITHUB_EVENT_NAME=push GITHUB_REF_NAME=main", "main post-merge"),
            ("GITLAB_CI=true CI_MERGE_REQUEST_IID=7 CI_MERGE_REQUEST_SOURCE_BRANCH_NAME=fix", "fix 7 pre-merge"),
            ("GITLAB_CI=true CI_COMMIT_REF_NAME=main CI_COMMIT_SHA=abc", "main abc post-merge"),
            ("JENKINS_URL=j CHANGE_ID=7 CHANGE_BRANCH=fix BRANCH_NAME=PR-7", "fix 7 pre-merge"),
            ("JENKINS_URL=j GIT_BRANCH=origin/main NODE_NAME=n", "main n post-merge"),
        ];
        for (variables, expected) in cases {
            assert_eq!(facts(variables).as_deref(), Some(expected));
        }
        assert_eq!(facts("CI=true"), None);
    }
}
