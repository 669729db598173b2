//! The routes of uploaded models.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use onnx_kiln_wire::Code;
use serde_json::Value;

use super::body::{self, Limit};
use super::headers;
use super::infer::Call;
use crate::error::{Error, Result};
use crate::protocol::metadata;
use crate::server::Server;
use crate::uploads::{Key, Uploads};

fn find<'a>(
    server: &'a Server,
    sha256: &str,
    headers: &HeaderMap,
) -> Result<(&'a Arc<Uploads>, Key)> {
    let (tenant, provider) = (
        headers::tenant(headers)?,
        headers::provider(headers, &server.providers)?,
    );
    let Some(uploads) = &server.uploads else {
        let message = "Uploads are off on this server. Start it with --allow-uploads and a token.";
        return Err(Error::new(
            StatusCode::FORBIDDEN,
            Code::UploadsDisabled,
            message,
        ));
    };
    if !headers::is_hex(sha256, 64) {
        return Err(Error::invalid(format!(
            "A spec is named by its SHA-256, in 64 hex digits, not '{sha256}'."
        )));
    }
    Ok((
        uploads,
        Key {
            tenant,
            provider,
            sha256: sha256.to_ascii_lowercase(),
        },
    ))
}

pub async fn describe(
    State(server): State<Arc<Server>>,
    Path(sha256): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Value>> {
    let (uploads, key) = find(&server, &sha256, &headers)?;
    Ok(Json(metadata::model(
        &key.sha256,
        &key.sha256,
        &uploads.get(&key)?.signature,
    )))
}

/// The body is the file.
pub async fn upload(
    State(server): State<Arc<Server>>,
    Path(sha256): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>> {
    let (uploads, key) = find(&server, &sha256, &headers)?;
    let account = server.quota.account(key.tenant);
    let file = body::receive(
        body,
        Limit::upload(&server.options),
        &server.options,
        &account,
    )
    .await?;
    let upload = uploads.obtain(&key, Some(file), &account.enter()?).await?;
    Ok(Json(metadata::model(
        &key.sha256,
        &key.sha256,
        &upload.signature,
    )))
}

/// The file may follow the request in the same body, so that no balancer can send the two to different replicas.
pub async fn infer(
    State(server): State<Arc<Server>>,
    Path(sha256): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let (uploads, key) = find(&server, &sha256, &headers)?;
    let length = headers::length(&headers, "X-Spec-Length")?;
    Limit::upload(&server.options).check(length.unwrap_or(0))?;
    let (call, file) = Call::receive(&server, &headers, body, length.unwrap_or(0)).await?;
    let upload = uploads
        .obtain(&key, length.map(|_| file), &call.place)
        .await?;
    call.answer(&server, key.sha256, upload.model.clone()).await
}
