//! `kiln.yaml`: a project's settings for the command.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

const NAME: &str = "kiln.yaml";
const ENDPOINTS_VARIABLE: &str = "ONNX_KILN_REMOTE_ENDPOINTS";
const VERSION: u32 = 1;
const MOST_BYTES: u64 = 1 << 20;
const EXAMPLE: &str = "  remote:\n    endpoints:\n      - http://127.0.0.1:8000";

/// Other keys at the top are left to other tools.
#[derive(Default, Deserialize)]
struct Config {
    version: Option<u32>,
    remote: Option<Section>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Section {
    endpoints: Option<Endpoints>,
    timeout_ms: Option<u64>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "remote.endpoints must be a URL or a list of URLs"
)]
enum Endpoints {
    List(Vec<String>),
    Line(String),
}

/// The settings of the remote client, which checks the URLs.
#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Remote {
    pub endpoints: Vec<String>,
    pub timeout_ms: Option<u64>,
}

fn split(line: &str) -> Vec<String> {
    line.split(',')
        .map(str::trim)
        .filter(|endpoint| !endpoint.is_empty())
        .map(String::from)
        .collect()
}

impl Remote {
    /// From `given`, or else from the nearest kiln.yaml, whose endpoints the environment overrides.
    pub fn read(given: Option<&Path>) -> Result<Self> {
        let here = env::current_dir()?;
        let nearest = || {
            here.ancestors()
                .map(|dir| dir.join(NAME))
                .find(|path| path.is_file())
        };
        let path = given.map(Path::to_owned).or_else(nearest);
        let read = |path: &Path| Self::parse(File::open(path)?);
        let read = |path| read(path).with_context(|| format!("Cannot read {}", path.display()));
        let mut remote = path.as_deref().map(read).transpose()?.unwrap_or_default();
        let listed = split(&env::var(ENDPOINTS_VARIABLE).unwrap_or_default());
        if given.is_none() && !listed.is_empty() {
            remote.endpoints = listed;
        }
        let place = path.map_or(format!("a {NAME} in this folder"), |path| {
            path.display().to_string()
        });
        ensure!(
            !remote.endpoints.is_empty(),
            "No remote endpoints are configured. Put this in {place}:\n{EXAMPLE}"
        );
        Ok(remote)
    }

    fn parse(file: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        file.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= MOST_BYTES,
            "it is past the limit of {MOST_BYTES} bytes"
        );
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let Config { version, remote } =
            serde_saphyr::from_str::<Option<Config>>(&text)?.unwrap_or_default();
        ensure!(
            version.is_none_or(|version| version == VERSION),
            "this onnx-kiln reads version {VERSION} alone"
        );
        let Section {
            endpoints,
            timeout_ms,
        } = remote.unwrap_or_default();
        let lines = match endpoints {
            Some(Endpoints::List(lines)) => lines,
            Some(Endpoints::Line(line)) => vec![line],
            None => Vec::new(),
        };
        Ok(Self {
            endpoints: lines.iter().flat_map(|line| split(line)).collect(),
            timeout_ms,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "remote:\n  endpoints:\n    - http://a:1\n    - http://b:2\n";

    #[test]
    fn a_file_reads_the_same_however_it_was_typed_or_saved() {
        let utf16: Vec<u8> = format!("\u{feff}{CLEAN}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let texts = [
            CLEAN.into(),
            format!("\u{feff}{}", CLEAN.replace('\n', " \r\n")),
            format!("---\n# Ours\nversion: 1\nother: [1]\n{}", CLEAN.trim_end()),
            "remote: {endpoints: ['http://a:1', \"http://b:2\"]}".into(),
            "remote:\n  endpoints: http://a:1, http://b:2".into(),
        ];
        let latin1 = [&b"# caf\xe9\n"[..], CLEAN.as_bytes()].concat();
        for bytes in texts
            .map(String::into_bytes)
            .into_iter()
            .chain([utf16, latin1])
        {
            let read = Remote::parse(&bytes[..]).map(|remote| remote.endpoints);
            assert_eq!(
                read.unwrap(),
                ["http://a:1", "http://b:2"],
                "{}",
                String::from_utf8_lossy(&bytes)
            );
        }
        for empty in [
            "",
            "# Nothing yet\n",
            "remote:\n",
            "remote:\n  endpoints:\n",
        ] {
            assert_eq!(
                Remote::parse(empty.as_bytes()).unwrap(),
                Remote::default(),
                "{empty}"
            );
        }
    }

    #[test]
    fn a_mistake_is_named() {
        let cases = [
            (
                "remote:\n  endpoint: http://a:1".into(),
                "unknown field `endpoint`",
            ),
            ("remote:\n  endpoints: {a: 1}".into(), "a list of URLs"),
            ("remote:\n  endpoints: [http://a:1\n".into(), "line 2"),
            (format!("version: 2\n{CLEAN}"), "version 1"),
            ("#".repeat(2 << 20), "limit"),
        ];
        for (text, expected) in cases {
            let message = Remote::parse(text.as_bytes()).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
