//! Models given as `hf:owner/repo/path.onnx` or as a URL.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};

use crate::cache::{self, Cache};
use crate::progress::{Step, megabytes};

fn hub() -> String {
    env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into()).trim_end_matches('/').to_owned()
}

/// The URL that `given` stands for, or `None` for a local path.
pub fn url(given: &str) -> Result<Option<String>> {
    let Some(rest) = given.strip_prefix("hf:") else {
        return Ok((given.starts_with("https://") || given.starts_with("http://")).then(|| given.to_owned()));
    };
    match rest.trim_start_matches('/').splitn(3, '/').collect::<Vec<_>>()[..] {
        [owner, repo, path] if !repo.is_empty() && !path.is_empty() => {
            let (repo, revision) = repo.split_once('@').unwrap_or((repo, "main"));
            Ok(Some(format!("{}/{owner}/{repo}/resolve/{revision}/{path}", hub())))
        }
        _ => bail!("{given} names no file. Write hf:owner/repo/path.onnx, or hf:owner/repo@revision/path.onnx."),
    }
}

/// A model's place on a server, and in the cache.
pub struct Download {
    url: String,
    entry: PathBuf,
}

impl Download {
    pub fn new(url: String) -> Result<Self> {
        Ok(Self { entry: Cache::open()?.entry("models", &cache::key([&url]))?, url })
    }

    /// The URL's folder and file name.
    fn parts(&self) -> (&str, &str) {
        self.url.split(['?', '#']).next().and_then(|address| address.rsplit_once('/')).expect("a URL has a slash")
    }

    /// Brings the cached copy of the model up to date, and returns its path.
    pub fn model(&self) -> Result<PathBuf> {
        let name = self.parts().1.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_");
        let path = self.entry.join("files").join(if name.trim_matches('.').is_empty() { "model.onnx" } else { &name });
        fetch(&self.url, &path, &self.entry)?;
        Ok(path)
    }

    /// The same for a file beside the model. `file` must not lead out of the model's folder.
    pub fn sibling(&self, file: &str) -> Result<()> {
        let escaped = file.replace('%', "%25").replace('?', "%3F").replace('#', "%23");
        let url = format!("{}/{}", self.parts().0, escaped.trim_start_matches("./"));
        fetch(&url, &self.entry.join("files").join(file), &self.entry)
    }
}

fn fetch(url: &str, path: &Path, entry: &Path) -> Result<()> {
    let etag_file = entry.join(format!("{}.etag", cache::key([url])));
    let mut request = onnx_kiln_perf::http::agent().get(url.replace(' ', "%20"));
    if let (true, Ok(etag)) = (path.exists(), fs::read_to_string(&etag_file)) {
        request = request.header("If-None-Match", etag);
    }
    if let (true, Ok(token)) = (url.starts_with(&format!("{}/", hub())), env::var("HF_TOKEN")) {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let mut response = match request.call() {
        Ok(response) => response,
        Err(error) if path.exists() => {
            eprintln!("warning: {url} cannot be reached ({error}), so the copy downloaded earlier is used.");
            return Ok(());
        }
        Err(error) => bail!("{url} cannot be reached: {error}"),
    };
    match response.status().as_u16() {
        200 => {}
        304 => return Ok(()),
        401 | 403 => {
            bail!("{url} answered {}. Check the URL; for a private hub repository set HF_TOKEN.", response.status())
        }
        _ => bail!("{url} answered {}. Check the URL.", response.status()),
    }

    let mut step = Step::start(format!("Downloading {url}"));
    let total = response.body().content_length().map(|bytes| format!(" of {}", megabytes(bytes))).unwrap_or_default();
    let mut file = tempfile::NamedTempFile::new_in(entry)?;
    let (mut body, mut buffer, mut done) = (response.body_mut().as_reader(), vec![0; 1 << 18], 0);
    loop {
        let dropped = || format!("The connection to {url} dropped after {}{total}", megabytes(done));
        let count = body.read(&mut buffer).with_context(dropped)?;
        if count == 0 {
            break;
        }
        file.write_all(&buffer[..count]).with_context(|| format!("Cannot write to {}", entry.display()))?;
        done += count as u64;
        step.update(&format!("{}{total}", megabytes(done)));
    }
    drop(body);
    fs::create_dir_all(path.parent().expect("a file in the entry"))?;
    file.persist(path)?;
    match response.headers().get("ETag") {
        Some(etag) => fs::write(etag_file, etag)?,
        None => drop(fs::remove_file(etag_file)),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hub_names_become_urls() {
        let resolved = |given| url(given).unwrap().map(|url| url.replace(&hub(), ""));
        assert_eq!(resolved("hf:me/net/onnx/a.onnx").unwrap(), "/me/net/resolve/main/onnx/a.onnx");
        assert_eq!(resolved("hf:me/net@v2/a.onnx").unwrap(), "/me/net/resolve/v2/a.onnx");
        assert_eq!(resolved(r"C:\models\a.onnx"), None);
        assert!(url("hf:me/net").unwrap_err().to_string().contains("names no file"));
    }
}
