//! Serves the models of native hosts over the Open Inference Protocol.
//!
//! No model runs in this process, so one that crashes or never ends costs a child and one request.

mod error;
mod hosts;
mod http;
mod protocol;
mod quota;
mod scheduler;
mod uploads;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use onnx_kiln_wire::{Loaded, Provider, Serve, ServeOptions, ServedModel};
use tokio::net::TcpListener;

use hosts::{Files, Host, Model};
use quota::Quota;
use scheduler::Scheduler;
use uploads::Uploads;

/// The value of `X-Tenant-Id`. All clients that send none are one tenant.
type Tenant = Option<u64>;

struct Server {
    options: ServeOptions,
    providers: Vec<Provider>,
    models: BTreeMap<String, Served>,
    uploads: Option<Arc<Uploads>>,
    quota: Arc<Quota>,
    scheduler: Arc<Scheduler>,
}

struct Served {
    signature: Loaded,
    burn: Arc<Model>,
    ort: Arc<Model>,
}

/// Serves until it is told to stop. `host` is the program that holds the served models.
pub fn run(serve: Serve, host: &Path) -> anyhow::Result<()> {
    let (addresses, token) = serve.options.access().map_err(anyhow::Error::msg)?;
    // When the runtime is dropped, so is work whose client has left, and that ends its processes and removes its files.
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut signals = http::Signals::new()?;
        let ServeOptions {
            host: address,
            port,
            ..
        } = &serve.options;
        let listener = TcpListener::bind(&*addresses).await;
        let listener =
            listener.with_context(|| format!("Cannot listen on port {port} of {address}"))?;
        let server = tokio::select! {
            server = Server::start(serve, host) => Arc::new(server?),
            () = signals.stop() => return Ok(()),
        };
        writeln!(
            std::io::stdout(),
            "Listening on http://{}",
            listener.local_addr()?
        )?;
        http::serve(listener, server, token, signals).await
    })
}

impl Server {
    async fn start(
        Serve {
            options,
            models: files,
            compiler,
        }: Serve,
        program: &Path,
    ) -> anyhow::Result<Self> {
        let [burn, ort] = [Provider::Burn, Provider::Ort]
            .map(|provider| Host::new(program, provider, &options, None));
        let mut models = BTreeMap::new();
        for ServedModel { name, path } in files {
            let files = Arc::new(tokio::task::spawn_blocking(move || Files::served(&path)).await??);
            let [burn, ort] =
                [&burn, &ort].map(|host| Model::new(host.clone(), &name, files.clone(), None));
            models.insert(
                name,
                Served {
                    signature: burn.load().await?,
                    burn,
                    ort,
                },
            );
        }
        let mut providers = vec![Provider::Burn];
        match ort.greet().await {
            Ok(()) => providers.push(Provider::Ort),
            Err(error) => log(format_args!("The provider ort is off. {error}")),
        }
        let scheduler = Arc::new(Scheduler::default());
        let uploads = options
            .allow_uploads
            .then(|| Uploads::new(program, compiler, &options, scheduler.clone()));
        let quota = Quota::new(
            options.max_queue.get().into(),
            mebibytes(options.max_queue_mb),
        );
        Ok(Self {
            options,
            providers,
            models,
            uploads,
            quota,
            scheduler,
        })
    }
}

fn mebibytes(flag: std::num::NonZeroU32) -> u64 {
    u64::from(flag.get()) << 20
}

fn seconds(flag: std::num::NonZeroU32) -> std::time::Duration {
    std::time::Duration::from_secs(flag.get().into())
}

/// Unlike `eprintln!`, this outlives whatever was reading the log.
fn log(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}
