//! Which handler answers which request, and the layers around them.

use std::sync::Arc;

use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::{from_fn_with_state, map_request, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use onnx_kiln_wire::{Code, ErrorKind};
use serde_json::json;
use tower_http::decompression::RequestDecompressionLayer;

use super::access::{self, Access};
use super::{body, models, specs};
use crate::error::Error;
use crate::server::Server;

pub fn router(server: Arc<Server>, token: Option<String>) -> Router {
    let access = Access::new(server.options.cors_origin.clone(), token);
    let mut router = Router::new();
    for model in ["/v2/models/{name}", "/v2/models/{name}/versions/{version}"] {
        router = router
            .route(model, get(models::model_metadata))
            .route(&format!("{model}/ready"), get(models::model_ready))
            .route(&format!("{model}/config"), get(models::model_config))
            .route(&format!("{model}/infer"), post(models::infer));
    }
    router
        .route("/v2", get(models::server_metadata))
        .route("/v2/", get(models::server_metadata))
        .route("/v2/models", get(models::model_names))
        .route("/v2/repository/index", post(models::repository_index))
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
            Error::new(StatusCode::NOT_FOUND, Code::UnknownOperation, message)
        })
        .layer(RequestDecompressionLayer::new())
        .layer(from_fn_with_state(access.clone(), access::caller))
        // Probes come after those layers, and so need no token. Connections are taken only once all models are loaded.
        .route(
            "/v2/health/live",
            get(async || Json(json!({ "live": true }))),
        )
        .route("/v2/health/ready", get(models::server_ready))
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
    Error::new(response.status(), ErrorKind::InvalidArgument, message).into_response()
}
