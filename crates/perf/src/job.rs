//! Where a result comes from: the CI service's variables, or else git.

use std::env;
use std::process::Command;

use serde_json::{Map, Value};

use crate::record::Stage;

#[derive(clap::Args, Default)]
#[command(
    next_help_heading = "Job facts (by default from GitHub Actions, GitLab CI, Jenkins or git)"
)]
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
    let output = Command::new(program)
        .args(args)
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Gives a variable of the environment.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// What a CI service says of its job.
struct CiJob {
    facts: Job,
    /// Whether a push, a schedule or a person started it on a branch. Any other job may have checked out a change that
    /// is not merged, whatever branch it names.
    runs_on_branch: bool,
}

impl CiJob {
    fn detect(var: Variables) -> Option<Self> {
        Self::github(var)
            .or_else(|| Self::gitlab(var))
            .or_else(|| Self::jenkins(var))
    }

    fn github(var: Variables) -> Option<Self> {
        var("GITHUB_ACTIONS")?;
        let reference = var("GITHUB_REF").unwrap_or_default();
        let run = || {
            Some([
                var("GITHUB_SERVER_URL")?,
                var("GITHUB_REPOSITORY")?,
                var("GITHUB_RUN_ID")?,
            ])
        };
        let facts = Job {
            stage: None,
            branch: var("GITHUB_HEAD_REF").or_else(|| var("GITHUB_REF_NAME")),
            commit: var("GITHUB_SHA"),
            host: var("RUNNER_NAME"),
            build_url: run()
                .map(|[server, repository, id]| format!("{server}/{repository}/actions/runs/{id}")),
            pull_request: reference
                .strip_prefix("refs/pull/")
                .and_then(|rest| rest.split('/').next())
                .map(String::from),
        };
        let is_tag =
            reference.starts_with("refs/tags/") || var("GITHUB_REF_TYPE").as_deref() == Some("tag");
        let is_direct = matches!(
            var("GITHUB_EVENT_NAME").as_deref(),
            Some("push" | "schedule" | "workflow_dispatch")
        );
        Some(Self {
            facts,
            runs_on_branch: is_direct && !is_tag,
        })
    }

    fn gitlab(var: Variables) -> Option<Self> {
        var("GITLAB_CI")?;
        let facts = Job {
            stage: None,
            branch: var("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME")
                .or_else(|| var("CI_COMMIT_REF_NAME")),
            commit: var("CI_COMMIT_SHA"),
            host: var("CI_RUNNER_DESCRIPTION"),
            build_url: var("CI_JOB_URL"),
            pull_request: var("CI_MERGE_REQUEST_IID"),
        };
        let is_direct = matches!(
            var("CI_PIPELINE_SOURCE").as_deref(),
            None | Some("push" | "schedule" | "web")
        );
        Some(Self {
            facts,
            runs_on_branch: is_direct && var("CI_COMMIT_TAG").is_none(),
        })
    }

    fn jenkins(var: Variables) -> Option<Self> {
        /// Where multibranch pipelines, and the plugins for GitHub, GitLab and Gerrit, put a change's number.
        const CHANGE_NUMBERS: [&str; 4] = [
            "CHANGE_ID",
            "ghprbPullId",
            "gitlabMergeRequestIid",
            "GERRIT_CHANGE_NUMBER",
        ];
        const BRANCH_PREFIXES: [&str; 3] = ["refs/heads/", "refs/remotes/", "origin/"];
        var("JENKINS_URL")?;
        let plain = |name: String| {
            BRANCH_PREFIXES
                .iter()
                .fold(&*name, |name, it| name.trim_start_matches(it))
                .into()
        };
        let facts = Job {
            stage: None,
            branch: var("CHANGE_BRANCH")
                .or_else(|| var("BRANCH_NAME"))
                .or_else(|| var("GIT_BRANCH").map(plain)),
            commit: var("GIT_COMMIT"),
            host: var("NODE_NAME"),
            build_url: var("BUILD_URL"),
            pull_request: CHANGE_NUMBERS.into_iter().find_map(var),
        };
        Some(Self {
            facts,
            runs_on_branch: var("TAG_NAME").is_none(),
        })
    }

    fn into_job(self, baseline_branch: &str) -> Job {
        let Self {
            facts,
            runs_on_branch,
        } = self;
        let merged = runs_on_branch
            && facts.pull_request.is_none()
            && facts.branch.as_deref() == Some(baseline_branch);
        Job {
            stage: Some(if merged {
                Stage::PostMerge
            } else {
                Stage::PreMerge
            }),
            ..facts
        }
    }
}

impl Job {
    pub fn detect(baseline_branch: &str) -> Self {
        let in_ci = CiJob::detect(&variable).map(|job| job.into_job(baseline_branch));
        let job = in_ci.unwrap_or_else(|| Self::from_git(baseline_branch));
        Self {
            host: job.host.clone().or_else(|| output("hostname", &[])),
            ..job
        }
    }

    /// Only the baseline branch as committed counts as merged, so that local experiments stay out of its history.
    fn from_git(baseline_branch: &str) -> Self {
        let branch = output("git", &["symbolic-ref", "--short", "HEAD"]);
        let changes = output("git", &["status", "--porcelain", "--untracked-files=no"]);
        let merged = branch.as_deref() == Some(baseline_branch) && changes.as_deref() == Some("");
        let stage = Some(if merged {
            Stage::PostMerge
        } else {
            Stage::PreMerge
        });
        Self {
            stage,
            branch,
            commit: output("git", &["rev-parse", "HEAD"]),
            ..Self::default()
        }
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
        facts
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?.into())))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts(variables: &str) -> Option<String> {
        let pairs: Vec<_> = variables
            .split_whitespace()
            .filter_map(|pair| pair.split_once('='))
            .collect();
        let job = CiJob::detect(&|name| {
            pairs
                .iter()
                .find(|pair| pair.0 == name)
                .map(|pair| pair.1.to_owned())
        })?;
        Some(
            job.into_job("main")
                .fields()
                .values()
                .filter_map(Value::as_str)
                .collect::<Vec<_>>()
                .join(" "),
        )
    }

    #[test]
    fn each_ci_service_is_understood() {
        let cases = [
            (
                "GITHUB_ACTIONS=true GITHUB_EVENT_NAME=pull_request GITHUB_HEAD_REF=fix GITHUB_REF_NAME=7/merge \
                 GITHUB_REF=refs/pull/7/merge GITHUB_SHA=abc GITHUB_SERVER_URL=s GITHUB_REPOSITORY=o/r GITHUB_RUN_ID=9",
                "fix s/o/r/actions/runs/9 abc 7 pre-merge",
            ),
            (
                "GITHUB_ACTIONS=true GITHUB_EVENT_NAME=push GITHUB_REF_NAME=main",
                "main post-merge",
            ),
            (
                "GITLAB_CI=true CI_MERGE_REQUEST_IID=7 CI_MERGE_REQUEST_SOURCE_BRANCH_NAME=fix",
                "fix 7 pre-merge",
            ),
            (
                "GITLAB_CI=true CI_COMMIT_REF_NAME=main CI_COMMIT_SHA=abc",
                "main abc post-merge",
            ),
            (
                "JENKINS_URL=j CHANGE_ID=7 CHANGE_BRANCH=fix BRANCH_NAME=PR-7",
                "fix 7 pre-merge",
            ),
            (
                "JENKINS_URL=j GIT_BRANCH=origin/main NODE_NAME=n",
                "main n post-merge",
            ),
        ];
        for (variables, expected) in cases {
            assert_eq!(facts(variables).as_deref(), Some(expected));
        }
        assert_eq!(facts("CI=true"), None);
    }

    #[test]
    fn only_a_push_schedule_or_manual_run_on_the_baseline_branch_is_post_merge() {
        let github = |more: &str| format!("GITHUB_ACTIONS=true GITHUB_EVENT_NAME={more}");
        let gitlab = |more: &str| format!("GITLAB_CI=true CI_PIPELINE_SOURCE={more}");
        let jenkins = |more: &str| format!("JENKINS_URL=j {more}");
        let merged = [
            github("schedule GITHUB_REF_NAME=main"),
            github("workflow_dispatch GITHUB_REF_NAME=main"),
            gitlab("schedule CI_COMMIT_REF_NAME=main"),
            gitlab("web CI_COMMIT_REF_NAME=main"),
            jenkins("GIT_BRANCH=refs/remotes/origin/main"),
        ];
        let unmerged = [
            github("push GITHUB_REF_NAME=feature"),
            github("workflow_dispatch GITHUB_REF_NAME=feature"),
            github("push GITHUB_REF_NAME=main GITHUB_REF=refs/tags/main"),
            github("issue_comment GITHUB_REF_NAME=main"),
            github("workflow_run GITHUB_REF_NAME=main"),
            github("pull_request_target GITHUB_HEAD_REF=main"),
            gitlab("push CI_COMMIT_REF_NAME=feature"),
            gitlab("push CI_COMMIT_REF_NAME=main CI_COMMIT_TAG=main"),
            gitlab("trigger CI_COMMIT_REF_NAME=main"),
            gitlab("external_pull_request_event CI_COMMIT_REF_NAME=main"),
            jenkins("BRANCH_NAME=feature"),
            jenkins("CHANGE_ID=7 CHANGE_BRANCH=main"),
            jenkins("GIT_BRANCH=main ghprbPullId=7"),
            jenkins(""),
        ];
        for (jobs, stage) in [(&merged[..], "post-merge"), (&unmerged[..], "pre-merge")] {
            let wrong: Vec<_> = jobs
                .iter()
                .filter(|job| !facts(job).unwrap().ends_with(stage))
                .collect();
            assert!(wrong.is_empty(), "not {stage}: {wrong:#?}");
        }
    }
}
