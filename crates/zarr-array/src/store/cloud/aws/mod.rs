//! Who signs requests to S3.
//!
//! object_store takes keys, a web identity, and the services of containers and cloud machines. The AWS SDK
//! reads profiles, and logs in as they say. The first of these that is configured is the only one tried: to
//! go on after a failure would be to act under another identity than the user chose.

mod http;
mod login;
mod profile;

use std::sync::Arc;

use object_store::aws::{AwsCredential, AwsCredentialProvider};
use object_store::{ClientOptions, CredentialProvider};

use self::login::Login;
use self::profile::Profile;
use super::config::{Config, boolean};
use super::transport::NO_CREDENTIALS;
use crate::store::remote::{Cause, Failure, Patience};

const KEYS: [&str; 3] = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];

/// Where the credentials for a bucket come from.
pub(super) enum Credentials {
    /// object_store finds them by the [`Config`], or needs none.
    Configured,
    /// From SSO, a role or a process.
    Login(Box<Profile>),
    /// Only the metadata service is left to ask, and that is switched off.
    Missing,
}

impl Credentials {
    /// Adds to `config` the profile's keys, region and endpoint, where it has none.
    ///
    /// `chosen` is the profile that an option names. `insists_on_metadata` says that an option names the
    /// metadata service, which outranks the variable that switches it off.
    pub(super) fn find(
        config: &mut Config,
        chosen: Option<&str>,
        insists_on_metadata: bool,
    ) -> Result<Self, Failure> {
        let is_unsigned = config.is_on("aws_skip_signature");
        let needs_keys = !is_unsigned && !config.has_any(&[KEYS[0], "aws_web_identity_token_file"]);
        let named = chosen.map(str::to_owned).or_else(|| variable("AWS_PROFILE"));
        let named = named.or_else(|| variable("AWS_DEFAULT_PROFILE"));
        let profile = match Profile::read(named.as_deref()) {
            // Whoever gives keys and names no profile has not asked for these files.
            Err(_) if named.is_none() && !needs_keys => None,
            profile => profile?,
        };
        if let Some(profile) = profile {
            if !config.has_any(&["aws_region", "aws_default_region"]) {
                config.add("aws_region", profile.get("region"));
            }
            if !config.has_any(&["aws_endpoint", "aws_endpoint_url_s3"]) {
                config.add("aws_endpoint", profile.endpoint()?.as_deref());
            }
            if needs_keys && profile.logs_in() {
                return Ok(Self::Login(Box::new(profile)));
            }
            if needs_keys {
                KEYS.iter().for_each(|key| config.add(key, profile.get(key)));
            }
        } else if let Some(name) = named.filter(|_| chosen.is_some() || needs_keys) {
            let places = Profile::places();
            return Err(Failure::invalid(format!(
                "there is no profile {name:?} in {places}; check its name"
            )));
        }
        let is_off = variable("AWS_EC2_METADATA_DISABLED").and_then(|value| boolean(&value)) == Some(true);
        let is_missing = !is_unsigned && is_off && !insists_on_metadata && asks_metadata_service(config);
        Ok(if is_missing { Self::Missing } else { Self::Configured })
    }

    /// What takes the place of object_store's own search, if anything does.
    pub(super) fn provider(
        &self,
        config: &Config,
        options: &ClientOptions,
        patience: Patience,
    ) -> Option<AwsCredentialProvider> {
        match self {
            Self::Configured => None,
            Self::Login(profile) => Some(Login::shared(profile, config, options, patience)),
            Self::Missing => Some(Arc::new(NoCredentials)),
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Whether object_store would turn to the metadata service. It has no switch for that.
fn asks_metadata_service(config: &Config) -> bool {
    let other_ways: [&[&str]; 5] = [
        &["aws_access_key_id"],
        &["aws_secret_access_key"],
        &["aws_web_identity_token_file", "aws_role_arn"],
        &["aws_container_credentials_relative_uri"],
        &["aws_container_credentials_full_uri", "aws_container_authorization_token_file"],
    ];
    !other_ways.iter().any(|names| names.iter().all(|name| config.get(name).is_some()))
}

#[derive(Debug)]
struct NoCredentials;

#[async_trait::async_trait]
impl CredentialProvider for NoCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        Err(Failure::new(Cause::Lasting, NO_CREDENTIALS).into())
    }
}
