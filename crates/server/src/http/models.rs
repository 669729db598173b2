//! The routes of the server and its served models.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use onnx_kiln_wire::{Code, Provider};
use serde::Deserialize;
use serde_json::{Value, json};

use super::headers;
use super::infer::Call;
use crate::error::{Error, Result};
use crate::protocol::{VERSION, metadata};
use crate::server::{Served, Server};

#[derive(Deserialize)]
pub struct ModelPath {
    name: String,
    version: Option<String>,
}

fn find<'a>(server: &'a Server, ModelPath { name, version }: &ModelPath) -> Result<&'a Served> {
    let message = match (server.models.get(name), version) {
        (Some(_), Some(version)) if version != VERSION => {
            format!("The model '{name}' has no version '{version}', only '{VERSION}'.")
        }
        (Some(served), _) => return Ok(served),
        (None, _) => format!(
            "There is no model '{name}'. This server has {:?}.",
            server.models.keys()
        ),
    };
    Err(Error::new(
        StatusCode::NOT_FOUND,
        Code::ModelUnknown,
        message,
    ))
}

pub async fn server_metadata(State(server): State<Arc<Server>>) -> Json<Value> {
    Json(json!({
        "name": "onnx-kiln",
        "version": env!("CARGO_PKG_VERSION"),
        "extensions": ["binary_tensor_data", "model_configuration"],
        "providers": server.providers.iter().copied().map(Provider::name).collect::<Vec<_>>(),
        "uploads": server.uploads.is_some(),
    }))
}

pub async fn model_names(State(server): State<Arc<Server>>) -> Json<Value> {
    Json(json!({ "models": server.models.keys().collect::<Vec<_>>() }))
}

/// It needs no token, so it names no model.
pub async fn server_ready(State(server): State<Arc<Server>>) -> (StatusCode, Json<Value>) {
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

pub async fn repository_index(State(server): State<Arc<Server>>) -> Json<Value> {
    let mut index = Vec::new();
    for (name, served) in &server.models {
        index.push(match served.burn.readiness(&server.scheduler).await {
            Ok(()) => json!({ "name": name, "version": VERSION, "state": "READY" }),
            Err(error) => json!({ "name": name, "version": VERSION, "state": "UNAVAILABLE", "reason": error.message }),
        });
    }
    Json(index.into())
}

pub async fn model_metadata(
    State(server): State<Arc<Server>>,
    Path(path): Path<ModelPath>,
    headers: HeaderMap,
) -> Result<Json<Value>> {
    headers::provider(&headers, &server.providers)?;
    let served = find(&server, &path)?;
    Ok(Json(metadata::model(
        &path.name,
        served.burn.files.sha256(),
        &served.signature,
    )))
}

pub async fn model_config(
    State(server): State<Arc<Server>>,
    Path(path): Path<ModelPath>,
) -> Result<Json<Value>> {
    let served = find(&server, &path)?;
    Ok(Json(metadata::config(&path.name, &served.signature)))
}

pub async fn model_ready(
    State(server): State<Arc<Server>>,
    Path(path): Path<ModelPath>,
) -> Result<Json<Value>> {
    let served = find(&server, &path)?;
    served.burn.readiness(&server.scheduler).await?;
    Ok(Json(json!({ "name": path.name, "ready": true })))
}

pub async fn infer(
    State(server): State<Arc<Server>>,
    Path(path): Path<ModelPath>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let provider = headers::provider(&headers, &server.providers)?;
    let served = find(&server, &path)?;
    let model = if provider == Provider::Ort {
        &served.ort
    } else {
        &served.burn
    };
    let (call, _) = Call::receive(&server, &headers, body, 0).await?;
    call.answer(&server, path.name.clone(), model.clone()).await
}
