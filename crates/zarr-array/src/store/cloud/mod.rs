//! The stores that URLs name: S3, Google Cloud Storage, Azure Blob Storage and web servers.

mod aws;
mod config;
mod encoding;
mod settings;
mod transport;
mod uploads;
mod web;

use std::sync::{Arc, LazyLock};

use futures::FutureExt;
use object_store::aws::AmazonS3Builder;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::client::HttpConnector;
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ClientOptions, RetryConfig};
use url::Url;

use self::aws::Credentials;
use self::config::Config;
pub(super) use self::settings::Settings;
use self::settings::{base_client_options, canonical, is_plain_name};
use self::transport::Connector;
use self::uploads::Uploads;
use self::web::WebStore;
use super::remote::{AbortUploads, Client, Failure, Patience, RemoteStore, Site};
use super::{Store, StoreError, StoreErrorKind, StoreResult, join_key};

#[derive(Clone, Copy)]
pub(super) enum Cloud {
    S3,
    Google,
    Azure,
}

/// The files under an `http` or `https` URL.
pub(super) fn web(url: &str, shown: &str, settings: &Settings) -> StoreResult<Arc<dyn Store>> {
    let invalid = |message| StoreError::new(StoreErrorKind::Invalid, shown, message);
    let url = Url::parse(url).map_err(|error| invalid(format!("this is not a valid URL: {error}")))?;
    Ok(Arc::new(WebStore::new(&url, settings).map_err(|failure| invalid(failure.message))?))
}

/// The objects under `path` in a bucket. On Azure `bucket` may be `container@account.host`.
pub(super) fn bucket(
    cloud: Cloud,
    scheme: &str,
    bucket: &str,
    path: &str,
    settings: &Settings,
) -> StoreResult<Arc<dyn Store>> {
    let (name, account) = match (cloud, bucket.split_once('@')) {
        (Cloud::Azure, Some((container, host))) => (container, Some(host)),
        _ => (bucket, None),
    };
    if !is_plain_name(name.trim_start_matches('$')) || !account.is_none_or(is_plain_name) {
        let message =
            "the bucket's name is missing or not valid; credentials go in storage options, not in the URL";
        return Err(StoreError::new(StoreErrorKind::Invalid, format!("{scheme}://…"), message));
    }
    let shown = join_key(&format!("{scheme}://{bucket}"), path);
    let configured = |config| (config, Credentials::Configured);
    let found = match cloud {
        Cloud::S3 => settings.s3_config(),
        Cloud::Google => settings.config::<GoogleConfigKey>("google_").map(configured),
        Cloud::Azure => settings.config::<AzureConfigKey>("azure_").map(configured),
    };
    let (config, credentials) =
        found.map_err(|failure| StoreError::new(failure.kind, &shown, failure.message))?;
    let account =
        account.and_then(|host| host.split('.').next()).or(config.get("azure_storage_account_name"));
    let server = match (config.endpoint(), cloud) {
        (Some(url), _) if !is_amazon(&url) => canonical(&url),
        (_, Cloud::S3) => "net://s3.amazonaws.com".to_owned(),
        (_, Cloud::Google) => "net://storage.googleapis.com".to_owned(),
        (_, Cloud::Azure) => format!("net://{}.blob.core.windows.net", account.unwrap_or_default()),
    };
    let canonical = join_key(&format!("{server}/{name}"), path);
    let site = Site { shown, canonical, secrets: config.secrets(), ..settings.site.clone() };
    let (bucket, patience) = (bucket.to_owned(), site.patience);
    Ok(Arc::new(RemoteStore::cloud(
        site,
        path,
        Arc::new(move || connect(cloud, &bucket, &config, &credentials, patience)),
    )?))
}

fn is_amazon(endpoint: &Url) -> bool {
    endpoint.host_str().is_some_and(|host| host.ends_with(".amazonaws.com"))
}

fn connect(
    cloud: Cloud,
    bucket: &str,
    config: &Config,
    credentials: &Credentials,
    patience: Patience,
) -> Result<Client, Failure> {
    // Whoever writes `http://` in an endpoint has allowed it.
    let options =
        base_client_options().with_allow_http(config.endpoint().is_some_and(|url| url.scheme() == "http"));
    // The three builders share these methods, but no trait.
    macro_rules! configured {
        ($builder:ty) => {{
            let mut builder = <$builder>::new()
                .with_client_options(options.clone())
                .with_http_connector(Connector(patience))
                .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
            for (name, value) in &config.0 {
                builder = builder.with_config(name.parse()?, value);
            }
            builder
        }};
    }
    Ok(match cloud {
        Cloud::S3 => {
            let mut builder = configured!(AmazonS3Builder).with_bucket_name(bucket);
            let options = config.client_options(options);
            if let Some(provider) = credentials.provider(config, &options, patience) {
                builder = builder.with_credentials(provider);
            }
            let bucket = builder.build()?;
            let abort_uploads = abort_uploads(bucket.clone(), config, options, patience);
            Client { objects: Arc::new(bucket), abort_uploads }
        }
        Cloud::Google => {
            let bucket = configured!(GoogleCloudStorageBuilder).with_bucket_name(bucket).build()?;
            Client { objects: Arc::new(bucket), abort_uploads: None }
        }
        Cloud::Azure => {
            let container = configured!(MicrosoftAzureBuilder).with_url(format!("az://{bucket}")).build()?;
            Client { objects: Arc::new(container), abort_uploads: None }
        }
    })
}

fn abort_uploads(
    bucket: object_store::aws::AmazonS3,
    config: &Config,
    options: ClientOptions,
    patience: Patience,
) -> Option<AbortUploads> {
    // Signing would go looking for the credentials that the user said there are none of.
    if config.is_on("aws_skip_signature") {
        return None;
    }
    let lists_by_prefix = config.endpoint().is_none_or(|url| is_amazon(&url));
    // Made on first use, since it loads the root certificates again.
    let client = LazyLock::new(move || Connector(patience).connect(&options).map_err(Failure::from));
    Some(Box::new(move |folder| {
        let (bucket, client) = (bucket.clone(), client.clone());
        async move { Uploads { bucket, client: client?, lists_by_prefix }.abort_under(folder).await }.boxed()
    }))
}
