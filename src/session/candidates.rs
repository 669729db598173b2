//! Narrows an engine's catalog down to the code for one file, as that is read.

use std::rc::Rc;

use onnx_kiln_onnx::Graph;

use crate::model::Code;
use crate::{Catalog, Error, ErrorKind, General, Model, Pause, Result};

pub(super) struct Candidates {
    /// The compiled models that the file may still be.
    models: Vec<&'static Model>,
    general: Option<General>,
    url: String,
}

impl Candidates {
    pub fn new(catalog: Catalog, url: &str) -> Self {
        Self {
            models: catalog.compiled.to_vec(),
            general: catalog.general,
            url: url.into(),
        }
    }

    /// Keeps the models that were compiled from this graph.
    pub fn match_graph(&mut self, graph: &Graph) -> Result<()> {
        if !self.models.is_empty() {
            let fingerprint = graph.fingerprint();
            self.models.retain(|model| model.fingerprint == fingerprint);
        }
        self.check_any_left("This package was built for other graphs")
    }

    /// Keeps the models whose constants are the file's, as far as those have been read.
    pub fn match_constants(&mut self, graph: &Graph) -> Result<()> {
        let changed = self
            .models
            .first()
            .and_then(|model| model.changed_constant(graph));
        self.models
            .retain(|model| model.changed_constant(graph).is_none());
        let Some(slot) = changed else { return Ok(()) };
        let name = &graph.names[graph.slots[slot].value];
        self.check_any_left(&format!("Its constant '{name}' has another value"))
    }

    /// Whether one of the models fits, whatever the files that are still to come may hold.
    pub fn is_sure_to_be_compiled(&self, graph: &Graph) -> bool {
        self.models
            .iter()
            .any(|model| !model.awaits_constant(graph))
    }

    fn check_any_left(&self, reason: &str) -> Result<()> {
        if !self.models.is_empty() || self.general.is_some() {
            return Ok(());
        }
        let url = &self.url;
        let name = url
            .split(['?', '#'])
            .next()
            .and_then(|path| path.rsplit('/').next());
        let file = name
            .filter(|name| name.ends_with(".onnx"))
            .unwrap_or("model.onnx");
        let message = format!(
            "{url} is not compiled into this package. {reason}. Run `onnx-kiln build {file} --out DIR`, with any \
             other models that it should hold, or with --any for all graphs."
        );
        Err(Error::new(ErrorKind::ModelNotCompiled, message))
    }

    /// For a graph whose files have all been read and matched.
    pub async fn code(&self, graph: &Graph, pause: Pause<'_>) -> Result<Rc<dyn Code>> {
        if let Some(&model) = self.models.first() {
            return Ok(Rc::new(model));
        }
        let general = self
            .general
            .expect("a file that nothing runs is refused when it ends");
        let planned = (general.plan)(graph, general.fuse, pause).await;
        planned.map_err(|error| match error.kind() {
            ErrorKind::ModelUnsupported => error.at(&self.url),
            _ => error,
        })
    }
}
