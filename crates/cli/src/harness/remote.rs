//! A model on the servers that kiln.yaml names, through the same client that packages export as `./remote`.

use std::{fs, path};

use anyhow::{Result, bail, ensure};
use onnx_kiln_wire::{Provider, percentile};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::driver::Driver;
use super::subject::{Files, Metrics, Subject};
use super::tensor::Tensors;
use crate::config;

/// An endpoint, as it describes itself.
#[derive(Deserialize)]
struct Server {
    endpoint: String,
    providers: Vec<String>,
    uploads: bool,
    /// Whether it serves a model of this name, and that file's hash.
    serves: bool,
    sha256: Option<String>,
}

pub struct Remote {
    driver: Driver,
    /// Those that can run the model.
    servers: Vec<Server>,
    timeout_ms: Option<u64>,
    /// An execution spec, but for its provider.
    spec: Value,
}

impl Remote {
    /// Prefers a served model that is this very file, then an upload, then any served model of this name.
    pub fn connect(settings: &config::Remote, name: &str, files: &Files) -> Result<Self> {
        let driver = Driver::start()?;
        let mut servers: Vec<Server> = driver.call(
            "surveyRemote",
            json!({ "settings": settings, "name": name }),
        )?;
        let hash = Some(format!("{:x}", Sha256::digest(fs::read(&files.graph)?)));
        let mut narrow = |suits: &dyn Fn(&Server) -> bool| {
            let found = servers.iter().any(suits);
            servers.retain(|server| !found || suits(server));
            found
        };

        let (served, file) = (
            json!({ "type": "api", "api": format!("burn.{name}") }),
            files.graph.display(),
        );
        let spec = if narrow(&|server| server.sha256 == hash) {
            served
        } else if files.external.is_empty() && narrow(&|server| server.uploads) {
            eprintln!("No endpoint serves {file}, so it is uploaded.");
            json!({ "type": "spec", "specFile": path::absolute(&files.graph)? })
        } else if narrow(&|server| server.serves) {
            eprintln!("warning: The model that is served as '{name}' is another file than {file}.");
            served
        } else {
            let why = if files.external.is_empty() {
                "none takes uploads"
            } else {
                "external data cannot be uploaded"
            };
            bail!("No endpoint serves '{name}', and {why}. Add the model to `onnx-kiln serve`.");
        };
        Ok(Self {
            driver,
            servers,
            timeout_ms: settings.timeout_ms,
            spec,
        })
    }

    fn endpoints(&self, provider: Provider) -> Vec<String> {
        let servers = self
            .servers
            .iter()
            .filter(|server| server.providers.iter().any(|name| name == provider.name()));
        servers.map(|server| server.endpoint.clone()).collect()
    }

    pub fn has(&self, provider: Provider) -> bool {
        !self.endpoints(provider).is_empty()
    }

    pub fn open(&self, provider: Provider) -> Result<Session<'_>> {
        ensure!(
            self.has(provider),
            "No endpoint has the provider '{}'.",
            provider.name()
        );
        let (settings, mut spec) = (
            config::Remote {
                endpoints: self.endpoints(provider),
                timeout_ms: self.timeout_ms,
            },
            self.spec.clone(),
        );
        spec["provider"] = provider.name().into();
        let request =
            json!({ "settings": settings, "spec": spec, "folder": self.driver.exchange() });
        Ok(Session {
            driver: &self.driver,
            request,
            inputs: Tensors::new(),
            device: None,
            p95s: Vec::new(),
        })
    }
}

pub struct Session<'a> {
    driver: &'a Driver,
    request: Value,
    inputs: Tensors,
    device: Option<String>,
    /// Of each PERF request.
    p95s: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Perf {
    median_ms: f64,
    p95_ms: f64,
    device: String,
}

impl Subject for Session<'_> {
    /// Any upload is part of the first run.
    fn load_ms(&self) -> f64 {
        0.0
    }

    fn device(&self) -> Option<String> {
        self.device.clone()
    }

    fn run(&mut self, inputs: &Tensors) -> Result<(Tensors, f64)> {
        self.inputs.clone_from(inputs);
        self.driver.run("runRemote", self.request.clone(), inputs)
    }

    /// The server decides how long a PERF run lasts, and gives only its median, which stands for the turn.
    fn time(&mut self, _ms: f64) -> Result<Vec<f64>> {
        let perf: Perf = self.driver.call(
            "timeRemote",
            self.driver
                .with_inputs(self.request.clone(), &self.inputs)?,
        )?;
        let device = self.device.get_or_insert_with(|| perf.device.clone());
        ensure!(
            *device == perf.device,
            "The endpoints have unlike hardware: {device}, and {}.",
            perf.device
        );
        self.p95s.push(perf.p95_ms);
        Ok(vec![perf.median_ms])
    }

    fn code_bytes(&mut self) -> Result<Option<u64>> {
        Ok(None)
    }

    fn metrics(&mut self, _: &[&Tensors]) -> Result<Metrics> {
        let (_, round_trip_ms) =
            self.driver
                .run("runRemote", self.request.clone(), &self.inputs)?;
        let p95 = percentile(self.p95s.clone(), 0.5).map(|ms| ("p95_ms".into(), ms));
        Ok(p95
            .into_iter()
            .chain([("round_trip_ms".into(), round_trip_ms)])
            .collect())
    }
}
