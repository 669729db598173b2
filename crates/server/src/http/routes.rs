//! The routes, and the answers that need no model to run.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::middleware::{from_fn_with_state, map_request, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use onnx_kiln_wire::Provider;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_http::decompression::RequestDecompressionLayer;

use super::access::{self, Access};
use super::{body, headers, infer, specs};
use crate::error::{Error, Result};
use crate::protocol::{VERSION, metadata};
use crate::{Served, Server};

pub type Shared = State<Arc<Server>>;

pub fn router(server: Arc<Server>, token: Option<String>) -> Router {
    let access = Access::new(server.options.cors_origin.clone(), token);
    let mut router = Router::new();
    for model in ["/v2/models/{name}", "/v2/models/{name}/versions/{version}"] {
        router = router
            .route(model, get(model_metadata))
            .route(&format!("{model}/ready"), get(model_ready))
            .route(&format!("{model}/config"), get(model_config))
            .route(&format!("{model}/infer"), post(infer::served));
    }
    router
        .route("/v2", get(server_metadata))
        .route("/v2/", get(server_metadata))
        .route("/v2/models", get(model_names))
        .route("/v2/repository/index", post(repository_index))
        .route(
            "/v2/specs/{sha256}",
            get(specs::describe).post(specs::upload),
        )
        .route("/v2/specs/{sha256}/infer", post(specs::infer))
        .fallback(async |method: Method, uri: Uri| {
            let message = format!(
                "There is no route {method} {}. GET /v2/models lists the models.",
                uri.path()
            );
            Error::new(StatusCode::NOT_FOUND, "unknown-operation", message)
        })
        .layer(RequestDecompressionLayer::new())
        .layer(from_fn_with_state(access.clone(), access::caller))
        // Probes come after those layers, and so need no token. Connections are taken only once all models are loaded.
        .route(
            "/v2/health/live",
            get(async || Json(json!({ "live": true }))),
        )
        .route("/v2/health/ready", get(server_ready))
        .layer(map_response(errors_as_json))
        .layer(access.clone().cors())
        .layer(from_fn_with_state(access, access::origin))
        .layer(map_request(body::linger))
        .with_state(server)
}

/// Rewrites the refusals of axum and its layers.
async fn errors_as_json(method: Method, uri: Uri, response: Response) -> Response {
    let is_json = response
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|value| value == "application/json");
    let message = match response.status() {
        status if is_json || !status.is_client_error() => return response,
        StatusCode::METHOD_NOT_ALLOWED => {
            format!("{} does not take the method {method}.", uri.path())
        }
        StatusCode::UNSUPPORTED_MEDIA_TYPE => "Content-Encoding must be gzip or deflate.".into(),
        _ => format!("The path {} is malformed.", uri.path()),
    };
    Error::new(response.status(), "invalid-argument", message).into_response()
}

#[derive(Deserialize)]
pub struct ModelPath {
    pub name: String,
    version: Option<String>,
}

impl Server {
    pub(super) fn served(&self, ModelPath { name, version }: &ModelPath) -> Result<&Served> {
        let message = match (self.models.get(name), version) {
            (Some(_), Some(version)) if version != VERSION => {
                format!("The model '{name}' has no version '{version}', only '{VERSION}'.")
            }
            (Some(served), _) => return Ok(served),
            (None, _) => format!(
                "There is no model '{name}'. This server has {:?}.",
                self.models.keys()
            ),
        };
        Err(Error::new(StatusCode::NOT_FOUND, "model-unknown", message))
    }
}

async fn server_metadata(State(server): Shared) -> Json<Value> {
    Json(json!({
        "name": "onnx-kiln",
        "version": env!("CARGO_PKG_VERSION"),
        "extensions": ["binary_tensor_data", "model_configuration"],
        "providers": server.providers.iter().copied().map(Provider::name).collect::<Vec<_>>(),
        "uploads": server.uploads.is_some(),
    }))
}

async fn model_names(State(server): Shared) -> Json<Value> {
    Json(json!({ "models": server.models.keys().collect::<Vec<_>>() }))
}

/// It needs no token, so it names no model.
async fn server_ready(State(server): Shared) -> (StatusCode, Json<Value>) {
    let mut is_ready = true;
    for served in server.models.values() {
        is_ready &= served.burn.readiness(&server.scheduler).await.is_ok();
    }
    (
        if is_ready {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        },
        Json(json!({ "ready": is_ready })),
    )
}

async fn repository_index(State(server): Shared) -> Json<Value> {
    let mut index = Vec::new();
    for (name, served) in &server.models {
        index.push(match served.burn.readiness(&server.scheduler).await {
            Ok(()) => json!({ "name": name, "version": VERSION, "state": "READY" }),
            Err(error) => json!({ "name": name, "version": VERSION, "state": "UNAVAILABLE", "reason": error.message }),
        });
    }
    Json(index.into())
}

async fn model_metadata(
    State(server): Shared,
    Path(path): Path<ModelPath>,
    headers: HeaderMap,
) -> Result<Json<Value>> {
    headers::provider(&headers, &server.providers)?;
    let served = server.served(&path)?;
    Ok(Json(metadata::model(
        &path.name,
        served.burn.files.sha256(),
        &served.signature,
    )))
}

async fn model_config(State(server): Shared, Path(path): Path<ModelPath>) -> Result<Json<Value>> {
    Ok(Json(metadata::config(
        &path.name,
        &server.served(&path)?.signature,
    )))
}

async fn model_ready(State(server): Shared, Path(path): Path<ModelPath>) -> Result<Json<Value>> {
    server
        .served(&path)?
        .burn
        .readiness(&server.scheduler)
        .await?;
    Ok(Json(json!({ "name": path.name, "ready": true })))
}
