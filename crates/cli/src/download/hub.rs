//! The Hugging Face hub: its names for files, and its token.

use std::env;

use anyhow::{Result, bail};
use url::Url;

fn variable(name: &str) -> Option<String> {
    env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}

fn endpoint() -> String {
    variable("HF_ENDPOINT")
        .as_deref()
        .unwrap_or("https://huggingface.co")
        .trim_end_matches('/')
        .to_owned()
}

/// The URL that `given` stands for, or `None` for a local path.
pub fn url(given: &str) -> Result<Option<String>> {
    let Some(rest) = given.strip_prefix("hf:") else {
        return Ok(
            (given.starts_with("https://") || given.starts_with("http://"))
                .then(|| given.to_owned()),
        );
    };
    match rest
        .trim_start_matches('/')
        .splitn(3, '/')
        .collect::<Vec<_>>()[..]
    {
        [owner, repo, path] if !repo.is_empty() && !path.is_empty() => {
            let (repo, revision) = repo.split_once('@').unwrap_or((repo, "main"));
            Ok(Some(format!(
                "{}/{owner}/{repo}/resolve/{revision}/{path}",
                endpoint()
            )))
        }
        _ => bail!(
            "{given} names no file. Write hf:owner/repo/path.onnx, or hf:owner/repo@revision/path.onnx."
        ),
    }
}

/// The token, for a URL under the hub's endpoint.
pub fn token_for(url: &Url) -> Option<String> {
    let hub = Url::parse(&format!("{}/", endpoint())).ok()?;
    variable("HF_TOKEN")
        .filter(|_| url.origin() == hub.origin() && url.path().starts_with(hub.path()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hub_names_become_urls() {
        let resolved = |given| url(given).unwrap().map(|url| url.replace(&endpoint(), ""));
        assert_eq!(
            resolved("hf:me/net/onnx/a.onnx").unwrap(),
            "/me/net/resolve/main/onnx/a.onnx"
        );
        assert_eq!(
            resolved("hf:me/net@v2/a.onnx").unwrap(),
            "/me/net/resolve/v2/a.onnx"
        );
        assert_eq!(resolved(r"C:\models\a.onnx"), None);
        assert!(
            url("hf:me/net")
                .unwrap_err()
                .to_string()
                .contains("names no file")
        );
    }
}
