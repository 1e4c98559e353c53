//! Reading storage options and the clouds' environment variables.

use std::str::FromStr;
use std::time::Duration;

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use object_store::{ClientConfigKey, ClientOptions};
use percent_encoding::percent_decode_str;
use url::Url;
use zarr_meta::text;

use super::aws::Credentials;
use super::config::{Config, boolean, is_credential, is_endpoint};
use crate::store::StoreOptions;
use crate::store::remote::{Failure, Site};

/// The names that fsspec, GDAL and the Azure command give to object_store's keys.
const ALIASES: &[(&str, &str)] = &[
    ("anon", "skip_signature"),
    ("anonymous", "skip_signature"),
    ("aws_no_sign_request", "aws_skip_signature"),
    ("aws_profile", "profile"),
    ("azure_storage_account", "azure_storage_account_name"),
    ("azure_storage_key", "azure_storage_account_key"),
    ("endpoint_url", "endpoint"),
    ("google_endpoint", "google_base_url"),
    ("key", "access_key_id"),
    ("no_sign_request", "skip_signature"),
    ("region_name", "region"),
    ("requester_pays", "request_payer"),
    ("secret", "secret_access_key"),
];

/// Offered in place of an unknown key.
const COMMON_KEYS: &[&str] = &[
    "access_key_id",
    "account_key",
    "account_name",
    "anon",
    "endpoint",
    "forbidden_is_absent",
    "http_authorization",
    "part_size",
    "profile",
    "region",
    "requests",
    "retries",
    "retry_timeout",
    "sas_token",
    "secret_access_key",
    "service_account",
    "session_token",
    "skip_signature",
    "stall_timeout",
];

/// Options, checked.
pub(in crate::store) struct Settings {
    /// All but the names is set.
    pub(super) site: Site,
    pub(super) http_authorization: Option<String>,
    profile: Option<String>,
    /// The options that are object_store's.
    passed_on: Vec<(String, String)>,
}

impl Settings {
    pub(in crate::store) fn new(options: &StoreOptions) -> Result<Self, Failure> {
        let mut site = Site::new(String::new(), String::new());
        let (mut http_authorization, mut profile, mut passed_on) = (None, None, Vec::new());
        for (key, value) in options.iter() {
            let (name, value) = (unalias(key), value.trim());
            let bad = |wanted| Failure::invalid(format!("the storage option {key} must be {wanted}"));
            let time = || duration(value).ok_or_else(|| bad("a time above zero, such as 30s or 5min"));
            match name {
                "forbidden_is_absent" => {
                    site.forbidden_is_absent = boolean(value).ok_or_else(|| bad("true or false"))?
                }
                "http_authorization" => http_authorization = Some(value.to_owned()),
                "part_size" => {
                    let size =
                        text::parse_bytes(value).ok().filter(|size| (5 << 20..=4000 << 20).contains(size));
                    site.part_size = size.ok_or_else(|| bad("from 5MiB to 4000MiB"))? as usize;
                }
                "profile" => profile = Some(value.to_owned()).filter(|name| !name.is_empty()),
                "requests" => {
                    let count = value.parse().ok().filter(|count| (1..=1024).contains(count));
                    site.requests = count.ok_or_else(|| bad("a number from 1 to 1024"))?;
                }
                "retries" => {
                    site.patience.retries = value.parse::<u16>().map_err(|_| bad("a whole number"))?.into()
                }
                "retry_timeout" => site.patience.total = time()?,
                "stall_timeout" => site.patience.stall = time()?,
                _ if name.ends_with("skip_signature") && boolean(value).is_none() => {
                    return Err(bad("true or false"));
                }
                _ if knows::<AmazonS3ConfigKey>(name)
                    || knows::<GoogleConfigKey>(name)
                    || knows::<AzureConfigKey>(name) =>
                {
                    passed_on.push((name.to_owned(), value.to_owned()));
                }
                _ => {
                    let cure = match text::closest(key, COMMON_KEYS.iter().copied()) {
                        Some(known) => format!("did you mean `{known}`?"),
                        None => format!("the usual ones are {}", COMMON_KEYS.join(", ")),
                    };
                    return Err(Failure::invalid(format!(
                        "there is no storage option `{}`; {cure}",
                        text::escape(key)
                    )));
                }
            }
        }
        Ok(Self { site, http_authorization, profile, passed_on })
    }

    /// For a web server.
    pub(super) fn client_options(&self) -> ClientOptions {
        Config(self.passed_on.clone()).client_options(base_client_options())
    }

    /// For S3, with what the AWS profile adds.
    pub(super) fn s3_config(&self) -> Result<(Config, Credentials), Failure> {
        let mut config = self.config::<AmazonS3ConfigKey>("aws_")?;
        let names_metadata = self.passed_on.iter().any(|(name, value)| {
            matches!(name.parse(), Ok(AmazonS3ConfigKey::MetadataEndpoint)) && !value.is_empty()
        });
        let credentials = Credentials::find(&mut config, self.profile.as_deref(), names_metadata)?;
        Ok((checked(config)?, credentials))
    }

    /// For the cloud whose keys are `K` and whose variables start with `prefix`. Later entries win.
    pub(super) fn config<K: FromStr + AsRef<str>>(&self, prefix: &str) -> Result<Config, Failure> {
        let known = |name: &str, value: &str| {
            let name = if (prefix, name) == ("google_", "endpoint") { "base_url" } else { unalias(name) };
            Some((name.parse::<K>().ok()?.as_ref().to_owned(), value.trim().to_owned()))
                .filter(|(_, value)| !value.is_empty())
        };
        let mut options: Vec<_> = self.passed_on.iter().collect();
        options.sort_by_key(|(name, _)| name.starts_with(prefix));
        let options: Vec<_> = options.into_iter().filter_map(|(name, value)| known(name, value)).collect();
        // An option replaces all variables of its sort. Else one account's key could meet another's token.
        let replaced = |name: &str| {
            let mut sorts = [is_credential, is_endpoint].into_iter();
            sorts.any(|sort| sort(name) && options.iter().any(|(given, _)| sort(given)))
                || prefix == "aws_" && self.profile.is_some() && is_credential(name)
        };
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            let name = name.to_str()?.to_ascii_lowercase();
            let name = if name == "identity_endpoint" { format!("azure_{name}") } else { name };
            known(&name, value.to_str()?).filter(|(known, _)| name.starts_with(prefix) && !replaced(known))
        });
        checked(Config(variables.chain(options.iter().cloned()).collect()))
    }
}

fn checked(config: Config) -> Result<Config, Failure> {
    config.0.iter().try_for_each(|(name, value)| check_value(name, value))?;
    Ok(config)
}

/// object_store panics on a value that can't be part of a URL or a header.
fn check_value(name: &str, value: &str) -> Result<(), Failure> {
    let is_url = |url: Url| {
        matches!(url.scheme(), "http" | "https") && url.password().is_none() && url.query().is_none()
    };
    let wanted =
        if is_endpoint(name) && !(value.parse().is_ok_and(is_url) && value.parse::<http::Uri>().is_ok()) {
            "an http:// or https:// URL with no password or query"
        } else if (name.ends_with("region") || name.ends_with("account_name")) && !is_plain_name(value) {
            "made of letters, digits, `-`, `_` and `.`"
        } else if value.contains(char::is_control)
            && !name.ends_with("service_account_key")
            && !name.ends_with("certificate")
        {
            "one line of text"
        } else {
            return Ok(());
        };
    Err(Failure::invalid(format!("the storage option or variable {name} must be {wanted}")))
}

pub(super) fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// A limit on a whole request would fail large objects on slow links. The transport limits silence.
pub(super) fn base_client_options() -> ClientOptions {
    let agent = concat!("zgrid/", env!("CARGO_PKG_VERSION"));
    ClientOptions::new().with_timeout_disabled().with_config(ClientConfigKey::UserAgent, agent)
}

/// One spelling for the place that `url` names, whether it is reached as a bucket or as a web page.
pub(super) fn canonical(url: &Url) -> String {
    let host =
        url.host_str().map(|host| if host == "localhost" { "127.0.0.1" } else { host }).unwrap_or_default();
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("net://{host}{port}{}", percent_decode_str(url.path()).decode_utf8_lossy().trim_end_matches('/'))
}

fn unalias(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, known)| known)
}

fn knows<K: FromStr>(name: &str) -> bool {
    name.parse::<K>().is_ok()
}

fn duration(value: &str) -> Option<Duration> {
    let seconds = value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| humantime::parse_duration(value).ok()).filter(|time| !time.is_zero())
}
