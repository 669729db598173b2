//! Turns the bytes of an .onnx file, and of its external data, into a session.

use std::hash::Hasher as _;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};

use onnx_kiln_onnx::{ExternalReader, Graph, Reader};
use sha2::{Digest, Sha256};
use twox_hash::XxHash64;

use super::candidates::Candidates;
use super::store::DeviceStore;
use super::{Lease, Session, Signature};
use crate::backend::{Engine, RunOptions, call};
use crate::context::NodeName;
use crate::error::{bail, ensure};
use crate::{Catalog, Context, Error, ErrorKind, Pause, Result};

#[derive(Default)]
pub struct LoadOptions {
    /// Sizes for symbolic dimensions, by name.
    pub dims: Vec<(String, u64)>,
    pub capture: bool,
}

enum File {
    Graph(Reader),
    External(ExternalReader),
}

pub struct Loader {
    candidates: Candidates,
    /// The file being read, with its URL.
    file: Option<(File, String)>,
    /// The expected hash of the .onnx file, and the hash so far.
    checksum: Option<(String, Sha256)>,
    content: XxHash64,
    graph: Option<Graph>,
    store: DeviceStore,
    lease: Lease,
}

/// Makes a sentence of what the reader says about a file.
fn about(url: &str) -> impl Fn(Error) -> Error {
    move |error| match error.kind() {
        ErrorKind::GpuError | ErrorKind::GpuLost => error,
        _ if error.to_string().starts_with(char::is_uppercase) => error.at(url),
        kind => Error::new(kind, format!("{url} {error}")),
    }
}

impl Loader {
    pub fn new(engine: &Engine, catalog: Catalog, url: &str, sha256: Option<&str>) -> Self {
        static SESSIONS: AtomicU32 = AtomicU32::new(0);
        Self {
            candidates: Candidates::new(catalog, url),
            file: Some((File::Graph(Reader::default()), url.into())),
            checksum: sha256.map(|expected| (expected.to_ascii_lowercase(), Sha256::new())),
            content: XxHash64::default(),
            graph: None,
            store: DeviceStore::new(engine.clone()),
            lease: Lease {
                engine: engine.clone(),
                number: SESSIONS.fetch_add(1, Ordering::Relaxed),
            },
        }
    }

    /// Makes this a loader that drops large weights, and so cannot finish. It only tells whether the files are
    /// compiled: `end_file` fails, or `is_sure_to_be_compiled` holds after it.
    pub fn without_weights(mut self) -> Self {
        self.store.drops_weights = true;
        self
    }

    pub fn is_sure_to_be_compiled(&self) -> bool {
        self.graph
            .as_ref()
            .is_some_and(|graph| self.candidates.is_sure_to_be_compiled(graph))
    }

    /// Once the .onnx file has ended.
    pub fn graph(&self) -> Result<&Graph> {
        match &self.graph {
            Some(graph) => Ok(graph),
            None => bail!(InvalidArgument, "The graph has not been read."),
        }
    }

    /// Takes the next bytes of the current file.
    pub fn push(&mut self, chunk: &[u8]) -> Result<()> {
        self.content.write(chunk);
        if let Some((_, hash)) = &mut self.checksum {
            hash.update(chunk);
        }
        match (&mut self.file, &mut self.graph) {
            (Some((File::Graph(reader), url)), _) => {
                reader.push(chunk, &mut self.store).map_err(about(url))
            }
            (Some((File::External(reader), url)), Some(graph)) => reader
                .push(chunk, graph, &mut self.store)
                .map_err(about(url)),
            _ => bail!(InvalidArgument, "No file is open."),
        }
    }

    /// Ends the current file. Returns the path of the next file of external data, if one is needed.
    pub fn end_file(&mut self) -> Result<Option<&str>> {
        match self.file.take() {
            Some((File::Graph(reader), url)) => {
                let graph = reader.finish().map_err(Error::from).map_err(about(&url))?;
                if let Some((expected, hash)) = self.checksum.take() {
                    let found: String = hash
                        .finalize()
                        .iter()
                        .map(|byte| format!("{byte:02x}"))
                        .collect();
                    ensure!(
                        found == expected,
                        ChecksumMismatch,
                        "{url} has the sha256 {found}, not {expected}."
                    );
                }
                self.candidates.match_graph(&graph)?;
                self.graph = Some(graph);
            }
            Some((File::External(reader), url)) => {
                reader.finish().map_err(Error::from).map_err(about(&url))?
            }
            None => bail!(InvalidArgument, "No file is open."),
        }
        let Some(graph) = &self.graph else {
            return Ok(None);
        };
        self.candidates.match_constants(graph)?;
        Ok(graph.missing_file())
    }

    /// A hash of all files so far, which tells whether a later load has read the same ones. Unlike SHA-256, it costs
    /// too little to delay a load.
    pub fn content_hash(&self) -> u64 {
        self.content.finish()
    }

    /// Starts the file that `end_file` asked for.
    pub fn begin_file(&mut self, url: &str) -> Result<()> {
        let Some(graph) = &mut self.graph else {
            bail!(InvalidArgument, "The graph has not been read.")
        };
        let reader = ExternalReader::new(graph, &mut self.store).map_err(about(url))?;
        self.file = Some((File::External(reader), url.into()));
        Ok(())
    }

    pub async fn finish(mut self, options: LoadOptions, pause: Pause<'_>) -> Result<Session> {
        let complete = self
            .graph
            .take()
            .filter(|graph| self.file.is_none() && graph.missing_file().is_none());
        let Some(graph) = complete else {
            bail!(
                InvalidArgument,
                "Not all of the model's files have been read."
            )
        };
        let code = self.candidates.code(&graph, pause).await?;
        let header = code.header();

        let Graph {
            inputs,
            outputs,
            nodes,
            slots,
            names,
            ..
        } = graph;
        let mut signature = Signature::planned(inputs, outputs, header);
        options
            .dims
            .iter()
            .for_each(|(name, size)| signature.fix(name, *size));
        let nodes: Rc<[NodeName]> = nodes
            .into_iter()
            .map(|node| NodeName {
                name: node.name,
                op: node.op,
            })
            .collect();

        let mut frame = vec![None; header.frame_len];
        for (place, slot) in frame.iter_mut().zip(slots) {
            let name = &names[slot.value];
            *place = Some(self.store.value(slot)?.named(name));
        }
        let strings = std::mem::take(&mut self.store.strings);
        drop(self.store);

        let engine = &self.lease.engine;
        let cx = Context::new(engine, &*code, &nodes, frame);
        cx.strings.replace(strings);
        call!(engine, begin(RunOptions::default()))?;
        let prepared = cx.drive(code.prepare(&cx), pause).await;
        call!(engine, end().await).and(prepared)?;
        let mut frame = vec![None; header.frame_len];
        for &place in &*header.kept {
            frame[place] = Some(cx.take(place));
        }
        let strings = cx.strings.take().into_constant();
        drop(cx);

        let session = Session {
            code,
            signature,
            nodes,
            frame,
            capture: options.capture,
            generators: Rc::default(),
            strings,
            lease: self.lease,
        };
        if call!(session.engine(), needs_warm_up()) {
            session.warm_up(pause).await?;
        }
        Ok(session)
    }
}
