//! `onnx-kiln-host pipe`: answers frames from standard input until it ends.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, BufWriter, Read, Write};
use std::num::NonZeroUsize;
use std::thread;

use anyhow::{Context, bail};
use onnx_kiln::{Catalog, Elements, memory};
use onnx_kiln_wire::{
    Code, Device, ErrorKind, Hello, Load, Pipe, Provider, Reply, Request, Run, Stats, VERSION,
    frame,
};
use ort::environment::Environment;

use serde_json::{Value, json};

use crate::devices::{Devices, default_threads};
use crate::fault::{Fault, Result};
use crate::files::Files;
use crate::inbox::Inbox;
use crate::session::{IsCancelled, Session};
use crate::{heap, panics, reference, runtime};

/// Shader compilers recurse deeply, and Windows gives the main thread only 1 MiB.
const STACK_BYTES: usize = 64 << 20;
const MOST_THREADS: usize = 256;

pub fn run(flags: &Pipe, catalog: Catalog) -> anyhow::Result<()> {
    let (provider, threads) = (
        flags.provider,
        flags
            .threads
            .map_or_else(default_threads, NonZeroUsize::get),
    );
    anyhow::ensure!(
        threads <= MOST_THREADS,
        "--threads is {threads}, past the limit of {MOST_THREADS}."
    );
    if let Some(mebibytes) = flags.max_memory_mb {
        heap::limit(mebibytes, provider)?;
    }
    panics::watch();
    let answer =
        move || Host::new(provider, threads, catalog).answer_all(io::stdin(), io::stdout().lock());
    let thread = thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(answer)?;
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn read_whole(body: &mut io::Take<impl Read>) -> Result<Vec<u8>> {
    let mut bytes = memory::zeroed(usize::try_from(body.limit()).unwrap_or(usize::MAX))?;
    body.read_exact(&mut bytes)
        .map_err(|_| Fault::new(ErrorKind::InputLength, "The request ends early."))?;
    Ok(bytes)
}

/// What is left of a body must go, to keep the stream in step.
fn skip(mut body: impl Read) -> io::Result<u64> {
    io::copy(&mut body, &mut io::sink())
}

struct Host {
    provider: Provider,
    threads: usize,
    catalog: Catalog,
    // Ahead of the devices and of ONNX Runtime, so that they drop first.
    sessions: HashMap<String, Session>,
    devices: Devices,
    ort: Option<Environment>,
}

impl Host {
    fn new(provider: Provider, threads: usize, catalog: Catalog) -> Self {
        Self {
            provider,
            threads,
            catalog,
            sessions: HashMap::new(),
            devices: Devices::new(threads),
            ort: None,
        }
    }

    fn answer_all(
        &mut self,
        input: impl Read + Send + 'static,
        output: impl Write,
    ) -> anyhow::Result<()> {
        let (mut inbox, mut output) = (Inbox::new(input), BufWriter::new(output));
        loop {
            let (request, body_bytes) = match inbox.next() {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
                head => head.context("The input is not a stream of frames")?,
            };
            let is_on_gpu = request.as_ref().is_ok_and(|request| self.uses_gpu(request));
            let mut body = inbox.stream().take(body_bytes);
            let answer = match request {
                Ok(Request::Cancel) => {
                    skip(body)?;
                    continue;
                }
                Ok(Request::Run(run)) => {
                    let inputs = read_whole(&mut body);
                    skip(body)?;
                    let inbox = RefCell::new(&mut inbox);
                    panics::catch(|| {
                        self.run(&run, &inputs?, &|| inbox.borrow_mut().is_cancelled())
                    })
                }
                request => {
                    let bad = |cause| {
                        Fault::new(ErrorKind::InvalidArgument, format!("Bad request: {cause}."))
                    };
                    let result = panics::catch(|| self.answer(request.map_err(bad)?, &mut body));
                    skip(body)?;
                    result.map(|result| (result, Vec::new()))
                }
            };

            let fatal = answer
                .as_ref()
                .is_err_and(|fault| is_on_gpu && fault.spoils_gpu());
            let (reply, parts) = match answer {
                Ok((result, parts)) => (Reply::Ok(result), parts),
                Err(fault) => (Reply::Error(fault.into_failure(fatal)), Vec::new()),
            };
            match frame::write(
                &mut output,
                &reply,
                &parts.iter().map(Elements::as_bytes).collect::<Vec<_>>(),
            ) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
                written => written?,
            }
            if fatal {
                // A lost device may never finish what dropping a session waits for.
                std::mem::forget(std::mem::replace(
                    self,
                    Self::new(self.provider, self.threads, self.catalog),
                ));
                bail!("The GPU failed, so this host stops.");
            }
        }
    }

    fn uses_gpu(&self, request: &Request) -> bool {
        match request {
            Request::Load(load) => load.device == Device::Gpu,
            Request::Run(Run { key, .. }) | Request::Release { key } => {
                self.sessions.get(key).is_some_and(Session::is_on_gpu)
            }
            Request::Hello | Request::Cancel | Request::Stats => false,
        }
    }

    fn run(
        &mut self,
        run: &Run,
        inputs: &[u8],
        is_cancelled: IsCancelled,
    ) -> Result<(Value, Vec<Elements>)> {
        let Some(session) = self.sessions.get_mut(&run.key) else {
            return Err(Fault::new(
                Code::SessionUnknown,
                format!("No session has the key '{}'.", run.key),
            ));
        };
        session
            .run(run, inputs, is_cancelled)
            .map(|(ran, parts)| (json!(ran), parts))
    }

    fn answer(&mut self, request: Request, body: &mut dyn Read) -> Result<Value> {
        Ok(match request {
            Request::Hello => {
                self.ort()?;
                json!(Hello {
                    version: VERSION,
                    threads: self.threads
                })
            }
            Request::Load(load) => {
                let session = self.load(&load, body)?;
                json!(
                    self.sessions
                        .entry(load.key)
                        .insert_entry(session)
                        .get()
                        .describe()
                )
            }
            Request::Release { key } => {
                self.sessions.remove(&key);
                Value::Null
            }
            Request::Stats => json!(Stats {
                peak_bytes: heap::peak_bytes(),
                gpu_bytes: self.devices.gpu_bytes()
            }),
            Request::Run(_) | Request::Cancel => {
                unreachable!("these concern the stream, so its reader takes them")
            }
        })
    }

    /// ONNX Runtime, where it is this host's provider.
    fn ort(&mut self) -> Result<Option<Environment>> {
        if self.provider == Provider::Ort && self.ort.is_none() {
            self.ort = Some(reference::start()?);
        }
        Ok(self.ort.clone())
    }

    fn load(&mut self, load: &Load, body: &mut dyn Read) -> Result<Session> {
        let files = Files::new(load, body);
        match self.ort()? {
            Some(environment) => reference::load(&environment, self.threads, load, files),
            None => runtime::load(self.catalog, self.devices.open(load)?, load, files),
        }
    }
}

#[cfg(test)]
mod tests;
