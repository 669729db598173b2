//! Models given as `hf:owner/repo/path.onnx` or as a URL. A model's files are one unit in the cache: nothing there is
//! replaced until all that has changed has arrived and makes sense.

mod fetch;
mod hub;
pub mod repository;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use onnx_kiln_onnx::{Data, Graph};
use url::Url;

use self::fetch::{Fetched, Outage, Refusal, fetch};
pub use self::hub::{Repository, url};
use crate::cache::{self, Cache};

/// A model's place on a server, and in the cache.
pub struct Download {
    url: Url,
    entry: PathBuf,
    /// Of the .onnx file.
    name: String,
}

/// One of its files, as its host has it now.
struct Part {
    path: PathBuf,
    etag_file: PathBuf,
    /// `None` if the file at `path` is current.
    fetched: Option<Fetched>,
}

impl Part {
    fn current(&self) -> &Path {
        self.fetched
            .as_ref()
            .map_or(&self.path, |fetched| &fetched.file)
    }

    fn commit(self) -> Result<()> {
        let Some(Fetched { file, etag }) = self.fetched else {
            return Ok(());
        };
        let _ = fs::remove_file(&self.etag_file);
        fs::create_dir_all(self.path.parent().expect("a file in the entry"))?;
        file.persist(&self.path)?;
        Ok(etag.map_or(Ok(()), |etag| fs::write(&self.etag_file, etag))?)
    }
}

impl Download {
    pub fn new(url: &str) -> Result<Self> {
        let entry = Cache::open()?.entry("models", &cache::key([url]))?;
        Ok(Self {
            url: Url::parse(url).with_context(|| format!("{url} is not a URL"))?,
            entry,
            name: file_name(url),
        })
    }

    /// Brings the cached copy up to date, and returns its path. `read` must refuse data outside the model's folder.
    pub fn obtain(&self, read: impl Fn(&Path) -> Result<Graph>) -> Result<PathBuf> {
        self.or_earlier_copy(self.update(read))
    }

    /// The same, for a file that is no model.
    fn obtain_document(&self) -> Result<PathBuf> {
        self.or_earlier_copy(self.part(&self.url, &self.name).and_then(Part::commit))
    }

    fn or_earlier_copy(&self, updated: Result<()>) -> Result<PathBuf> {
        let path = self.entry.join("files").join(&self.name);
        match updated {
            Err(error) if error.is::<Outage>() && path.exists() => {
                eprintln!("warning: {error} The copy downloaded earlier is used.");
            }
            updated => updated?,
        }
        Ok(path)
    }

    fn update(&self, read: impl Fn(&Path) -> Result<Graph>) -> Result<()> {
        let model = self.part(&self.url, &self.name)?;
        let graph = read(model.current())?;
        let data = graph
            .missing_files()
            .map(|location| self.data(&graph, location))
            .collect::<Result<Vec<_>>>()?;
        if data.iter().all(|part| part.fetched.is_none()) {
            return model.commit();
        }
        // An interruption from here on leaves no model, rather than one with another version's data.
        let aside = self.entry.join("aside");
        let had_copy = fs::rename(&model.path, &aside).is_ok();
        data.into_iter().try_for_each(Part::commit)?;
        if had_copy && model.fetched.is_none() {
            return Ok(fs::rename(aside, &model.path)?);
        }
        let _ = fs::remove_file(aside);
        model.commit()
    }

    fn part(&self, url: &Url, name: &str) -> Result<Part> {
        let path = self.entry.join("files").join(name);
        let etag_file = self.entry.join(format!("{}.etag", cache::key([name])));
        let etag = fs::read_to_string(&etag_file)
            .ok()
            .filter(|_| path.exists());
        Ok(Part {
            fetched: fetch(url, etag.as_deref(), &self.entry)?,
            path,
            etag_file,
        })
    }

    /// A file of external data, from beside the model.
    fn data(&self, graph: &Graph, location: &str) -> Result<Part> {
        let mut url = self.url.clone();
        let segments = location.split('/').filter(|segment| *segment != ".");
        url.path_segments_mut()
            .expect("an HTTP URL has a path")
            .pop()
            .extend(segments);
        let part = self.part(&url, location).or_else(|error| {
            // The model's query may be a signature for its folder, or for that file alone.
            let mut plain = url.clone();
            plain.set_query(None);
            if error.is::<Refusal>() && plain != url {
                self.part(&plain, location).or(Err(error))
            } else {
                Err(error)
            }
        })?;

        let ends = graph.slots.iter().filter_map(|slot| match &slot.data {
            Data::External { path, offset } if path == location => {
                Some(offset + slot.byte_len() as u64)
            }
            _ => None,
        });
        let (found, needed) = (fs::metadata(part.current())?.len(), ends.max().unwrap_or(0));
        ensure!(
            found >= needed,
            "{url} is truncated: it has {found} bytes of {needed}."
        );
        Ok(part)
    }
}

/// What the model at `url` is called in the cache, and so in a package.
fn file_name(url: &str) -> String {
    let last = url
        .split(['?', '#'])
        .next()
        .and_then(|address| address.rsplit('/').next())
        .unwrap_or_default();
    let name = last.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_");
    if name.trim_matches('.').is_empty() {
        "model.onnx".into()
    } else {
        name
    }
}
