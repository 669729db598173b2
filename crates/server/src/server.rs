//! All that the routes share.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use onnx_kiln_wire::{Loaded, Provider, ServeOptions, ServedModel};

use crate::hosts::{Files, Host, Model};
use crate::log::log;
use crate::quota::Quota;
use crate::scheduler::Scheduler;
use crate::units::mebibytes;
use crate::uploads::Uploads;

pub struct Server {
    pub options: ServeOptions,
    pub providers: Vec<Provider>,
    pub models: BTreeMap<String, Served>,
    pub uploads: Option<Arc<Uploads>>,
    pub quota: Arc<Quota>,
    pub scheduler: Arc<Scheduler>,
}

/// A model that the server was started with.
pub struct Served {
    pub signature: Loaded,
    pub burn: Arc<Model>,
    pub ort: Arc<Model>,
}

impl Server {
    /// Loads the models into a host of `program`.
    pub async fn start(
        options: ServeOptions,
        served: Vec<ServedModel>,
        program: &Path,
    ) -> anyhow::Result<Self> {
        let burn_host = Arc::new(Host::for_served(program, Provider::Burn, &options));
        let ort_host = Arc::new(Host::for_served(program, Provider::Ort, &options));
        // Also without models, a flag that no host takes must stop the start.
        burn_host.greet().await?;

        let mut models = BTreeMap::new();
        for ServedModel { name, path } in served {
            let files = tokio::task::spawn_blocking(move || Files::served(&path)).await??;
            let files = Arc::new(files);
            let burn = Model::new(burn_host.clone(), &name, files.clone());
            let ort = Model::new(ort_host.clone(), &name, files);
            let served = Served {
                signature: burn.load().await?,
                burn,
                ort,
            };
            models.insert(name, served);
        }

        let mut providers = vec![Provider::Burn];
        match ort_host.greet().await {
            Ok(()) => providers.push(Provider::Ort),
            Err(error) => log(format_args!("The provider ort is off. {error}")),
        }

        let scheduler = Arc::new(Scheduler::default());
        let uploads = options
            .allow_uploads
            .then(|| Uploads::new(program, &options, scheduler.clone()));
        let places = options.max_queue.get().into();
        let quota = Quota::new(places, mebibytes(options.max_queue_mb));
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
