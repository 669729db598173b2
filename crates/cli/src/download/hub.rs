//! The Hugging Face hub: its names for files, and its token.

use std::{env, fmt};

use anyhow::{Result, bail};
use url::Url;

const SCHEME: &str = "hf:";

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

/// What `hf:owner/repo` or `hf:owner/repo@revision` names.
pub struct Repository<'a> {
    owner: &'a str,
    name: &'a str,
    revision: Option<&'a str>,
}

impl<'a> Repository<'a> {
    /// Also gives the path that follows, which may be empty.
    fn at_start_of(given: &'a str) -> Option<(Self, &'a str)> {
        let (owner, rest) = given
            .strip_prefix(SCHEME)?
            .trim_start_matches('/')
            .split_once('/')?;
        let (name, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (name, revision) = match name.split_once('@') {
            Some((name, revision)) => (name, Some(revision)),
            None => (name, None),
        };
        let repository = Self {
            owner,
            name,
            revision,
        };
        (!name.is_empty()).then_some((repository, path))
    }

    /// `None` unless `given` is a repository, and no file in one.
    pub fn named(given: &'a str) -> Option<Self> {
        let (repository, path) = Self::at_start_of(given)?;
        path.is_empty().then_some(repository)
    }

    fn revision(&self) -> &str {
        self.revision.unwrap_or("main")
    }

    fn file_url(&self, path: &str) -> String {
        let Self { owner, name, .. } = self;
        format!(
            "{}/{owner}/{name}/resolve/{}/{path}",
            endpoint(),
            self.revision()
        )
    }

    /// Of the JSON that lists its files.
    pub fn description_url(&self) -> String {
        let Self { owner, name, .. } = self;
        format!(
            "{}/api/models/{owner}/{name}/revision/{}",
            endpoint(),
            self.revision()
        )
    }
}

impl fmt::Display for Repository<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{SCHEME}{}/{}", self.owner, self.name)?;
        self.revision
            .map_or(Ok(()), |revision| write!(f, "@{revision}"))
    }
}

/// The URL that `given` stands for, or `None` for a local path.
pub fn url(given: &str) -> Result<Option<String>> {
    if !given.starts_with(SCHEME) {
        let is_url = given.starts_with("https://") || given.starts_with("http://");
        return Ok(is_url.then(|| given.to_owned()));
    }
    match Repository::at_start_of(given) {
        Some((repository, path)) if !path.is_empty() => Ok(Some(repository.file_url(path))),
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
