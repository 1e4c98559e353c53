//! The AWS SDK's requests, sent by object_store's client. The SDK's own would bring a second TLS library.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use http::StatusCode;
use object_store::ClientOptions;
use object_store::client::HttpClient;

use crate::store::cloud::transport::plain_client;
use crate::store::remote::Failure;
use crate::workers::lock;

#[derive(Clone)]
pub(super) struct Connector {
    options: ClientOptions,
    /// Made on first use, since it loads the root certificates.
    client: Arc<OnceLock<Result<HttpClient, Failure>>>,
    refusal: Arc<Mutex<Option<StatusCode>>>,
}

impl Connector {
    pub(super) fn new(options: &ClientOptions) -> Self {
        // The services of containers and cloud machines have no TLS.
        Self {
            options: options.clone().with_allow_http(true),
            client: Arc::default(),
            refusal: Arc::default(),
        }
    }

    pub(super) fn for_sdk(&self) -> SharedHttpClient {
        let connector = SharedHttpConnector::new(self.clone());
        http_client_fn(move |_, _| connector.clone())
    }

    /// The status of the last reply, if that was a failure. The SDK's errors leave it out.
    pub(super) fn take_refusal(&self) -> Option<StatusCode> {
        lock(&self.refusal).take()
    }

    async fn send(self, request: HttpRequest) -> Result<HttpResponse, BoxError> {
        let client = self.client.get_or_init(|| Ok(plain_client(&self.options)?)).clone()?;
        let (head, body) = request.try_into_http1x()?.into_parts();
        let body = body.bytes().ok_or("the request's body is a stream")?.to_vec();
        let response = client.execute(http::Request::from_parts(head, body.into())).await;
        let (head, body) = response.map_err(Failure::from)?.into_parts();
        *lock(&self.refusal) = Some(head.status).filter(|status| !status.is_success());
        let body = body.bytes().await.map_err(Failure::from)?;
        Ok(http::Response::from_parts(head, body.into()).try_into()?)
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let sending = self.clone().send(request);
        HttpConnectorFuture::new(async { sending.await.map_err(ConnectorError::io) })
    }
}

/// The options may hold a proxy's password.
impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Connector")
    }
}
