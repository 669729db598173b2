//! The Node process behind the browser and the remote client: js/harness, one request and one reply per line.

use std::cell::RefCell;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::tensor::{Tensor, Tensors};
use crate::{cache, tools};

pub struct Driver {
    node: RefCell<(Child, BufReader<ChildStdout>)>,
    /// Tensors cross as files in this folder.
    exchange: TempDir,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    name: String,
    r#type: String,
    dims: Vec<usize>,
    file: String,
}

impl Driver {
    pub fn start() -> Result<Self> {
        let script = cache::root().join("dist/harness/main.js");
        ensure!(
            script.is_file(),
            "{} is missing. Run `npm run build:js`.",
            script.display()
        );
        let mut child = tools::node()
            .arg(script)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("Cannot run Node")?;
        let replies = BufReader::new(child.stdout.take().expect("piped"));
        Ok(Self {
            node: RefCell::new((child, replies)),
            exchange: TempDir::new()?,
        })
    }

    pub fn exchange(&self) -> &Path {
        self.exchange.path()
    }

    pub fn call<T: DeserializeOwned>(&self, operation: &str, payload: Value) -> Result<T> {
        let (child, replies) = &mut *self.node.borrow_mut();
        let request = format!(
            "{}\n",
            json!({ "operation": operation, "payload": payload })
        );
        let mut line = String::new();
        let sent = child
            .stdin
            .as_mut()
            .expect("piped")
            .write_all(request.as_bytes());
        ensure!(
            sent.is_ok() && replies.read_line(&mut line)? > 0,
            "The harness's Node process has stopped."
        );
        let mut reply: Value = serde_json::from_str(&line)?;
        if let Some(error) = reply["error"].as_str() {
            bail!("{error}");
        }
        Ok(serde_json::from_value(reply["result"].take())?)
    }

    /// Writes the inputs to the exchange, and lists them in the payload.
    pub fn with_inputs(&self, mut payload: Value, inputs: &Tensors) -> Result<Value> {
        let mut stored = Vec::new();
        for (name, Tensor { dtype, dims, bytes }) in inputs {
            let file = format!("input-{}", stored.len());
            fs::write(self.exchange().join(&file), bytes)?;
            stored.push(Stored {
                name: name.clone(),
                r#type: dtype.name().into(),
                dims: dims.clone(),
                file,
            });
        }
        payload["inputs"] = json!(stored);
        Ok(payload)
    }

    /// Calls an operation that takes inputs, and gives outputs and milliseconds.
    pub fn run(&self, operation: &str, payload: Value, inputs: &Tensors) -> Result<(Tensors, f64)> {
        #[derive(Deserialize)]
        struct Reply {
            outputs: Vec<Stored>,
            ms: f64,
        }
        let Reply { outputs, ms } = self.call(operation, self.with_inputs(payload, inputs)?)?;
        let read = |Stored {
                        name,
                        r#type,
                        dims,
                        file,
                    }| {
            Tensor::output(name, &r#type, dims, fs::read(self.exchange().join(file))?)
        };
        Ok((outputs.into_iter().map(read).collect::<Result<_>>()?, ms))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // Waiting closes its input, at which it closes any browser and ends.
        let _ = self.node.get_mut().0.wait();
    }
}
