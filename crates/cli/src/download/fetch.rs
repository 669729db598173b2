//! One file from its host.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use onnx_kiln_onnx::{DropWeights, Fault, Reader, read_chunks};
use onnx_kiln_perf::http;
use tempfile::{NamedTempFile, TempPath};
use ureq::Body;
use ureq::http::{Response, header};
use url::Url;

use super::hub;
use crate::progress::{Step, megabytes};

const MAX_REDIRECTS: usize = 10;
/// Enough to tell a page from a model.
const SNIFFED_BYTES: u64 = 256;

/// A failure that says nothing about the file, so that an earlier copy is as good as it was.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Outage(String);

/// The host does not give out a file at this URL.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

pub struct Fetched {
    pub file: TempPath,
    pub etag: Option<String>,
}

/// Downloads into `folder`. Gives `None` if the host says that `etag` is still right.
pub fn fetch(url: &Url, etag: Option<&str>, folder: &Path) -> Result<Option<Fetched>> {
    let mut response = http::retrying(|| get(url, etag))?;
    let answered = format!("{url} answered {}.", response.status());
    match response.status().as_u16() {
        200 => {}
        304 if etag.is_some() => return Ok(None),
        408 | 429 | 500.. => bail!(Outage(answered)),
        401 | 403 => bail!(Refusal(format!(
            "{answered} Check the URL; for a private hub repository set HF_TOKEN."
        ))),
        _ => bail!(Refusal(format!("{answered} Check the URL."))),
    }
    let file = save(url, response.body_mut(), folder)?;
    if is_html(&file)? {
        bail!(Outage(format!(
            "{url} is an HTML page, not a model's file. Check the URL, or sign in to the network."
        )));
    }
    let etag = response
        .headers()
        .get(header::ETAG)
        .and_then(|etag| etag.to_str().ok())
        .map(String::from);
    Ok(Some(Fetched { file, etag }))
}

/// Follows redirects itself, since ureq would either drop the token or send it to another port.
fn get(url: &Url, etag: Option<&str>) -> Result<Response<Body>> {
    let (agent, token) = (http::agent(), hub::token_for(url));
    let mut next = url.clone();
    for _ in 0..=MAX_REDIRECTS {
        let mut request = agent.get(next.as_str()).config().max_redirects(0).build();
        if let Some(etag) = etag {
            request = request.header(header::IF_NONE_MATCH, etag);
        }
        if let Some(token) = token.as_ref().filter(|_| next.origin() == url.origin()) {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let response = request
            .call()
            .map_err(|error| Outage(format!("{url} cannot be reached: {error}.")))?;
        let location = response
            .headers()
            .get(header::LOCATION)
            .filter(|_| response.status().is_redirection());
        let Some(location) = location else {
            return Ok(response);
        };
        next = next
            .join(&String::from_utf8_lossy(location.as_bytes()))
            .with_context(|| format!("{url} redirects nowhere"))?;
    }
    bail!(Outage(format!(
        "{url} redirects more than {MAX_REDIRECTS} times."
    )))
}

fn save(url: &Url, body: &mut Body, folder: &Path) -> Result<TempPath> {
    let mut step = Step::start(format!("Downloading {url}"));
    let total = body
        .content_length()
        .map(|bytes| format!(" of {}", megabytes(bytes)))
        .unwrap_or_default();
    let unwritable = || format!("Cannot write to {}", folder.display());
    let mut file = NamedTempFile::new_in(folder).with_context(unwritable)?;
    let done = std::cell::Cell::new(0);
    let progress = || format!("{}{total}", megabytes(done.get()));
    let dropped = |cause| {
        Outage(format!(
            "The connection to {url} dropped or stalled after {}: {cause}.",
            progress()
        ))
    };
    read_chunks(
        body.as_reader(),
        |cause| dropped(cause).into(),
        |chunk| {
            file.write_all(chunk).with_context(unwritable)?;
            done.update(|bytes| bytes + chunk.len() as u64);
            step.update(&progress());
            anyhow::Ok(())
        },
    )?;
    Ok(file.into_temp_path())
}

fn is_html(file: &Path) -> Result<bool> {
    let mut start = Vec::new();
    File::open(file)?
        .take(SNIFFED_BYTES)
        .read_to_end(&mut start)?;
    Ok(Reader::default()
        .push(&start, &mut DropWeights)
        .is_err_and(|error| error.fault == Fault::Html))
}
