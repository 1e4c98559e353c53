//! Credentials that a profile gets from SSO, a role or a process, renewed before they expire.

use std::convert::Infallible;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use aws_config::Region;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_types::error::ErrorMetadata;
use object_store::aws::AwsCredential;
use object_store::{ClientOptions, CredentialProvider};
use tokio::sync::RwLock;

use super::http::Connector;
use super::profile::Profile;
use crate::store::cloud::config::Config;
use crate::store::remote::{Cause, Failure, Patience, PerProcess, Tries, chain};
use crate::workers::lock;

/// Credentials are renewed this long before they expire. A retry keeps its signature, and by default starts
/// within three minutes.
const MARGIN: Duration = Duration::from_secs(300);

pub(super) struct Login {
    profile: Profile,
    /// That of the store that it was made for.
    config: Config,
    sdk: ProviderConfig,
    connector: Connector,
    time_limit: Duration,
    /// The outcome of the last renewal, and how many there have been.
    last: RwLock<Option<Result<Lease, Failure>>>,
    renewals: AtomicU64,
}

/// Credentials, and the times that they hold for. These are by the wall clock, which runs on while a laptop
/// sleeps.
#[derive(Clone)]
struct Lease {
    credential: Arc<AwsCredential>,
    expiry: Option<SystemTime>,
    renewal: Option<SystemTime>,
}

impl Lease {
    fn new(credential: Arc<AwsCredential>, expiry: Option<SystemTime>) -> Self {
        // With little time left, half of it. A process that gives the same credentials again, or a service that
        // is down, is then asked a few times, and not for every request.
        let left = |expiry: SystemTime| expiry.duration_since(SystemTime::now()).unwrap_or_default();
        Self { credential, expiry, renewal: expiry.map(|expiry| expiry - MARGIN.min(left(expiry) / 2)) }
    }
}

fn has_come(time: Option<SystemTime>) -> bool {
    time.is_some_and(|time| time <= SystemTime::now())
}

impl Login {
    /// Stores that are open at once with the same settings share one login, as a process may ask its user for
    /// a password each time that it runs.
    pub(super) fn shared(
        profile: &Profile,
        config: &Config,
        options: &ClientOptions,
        patience: Patience,
    ) -> Arc<Self> {
        static OPEN: PerProcess<Mutex<Vec<Weak<Login>>>> = PerProcess::new();
        let Ok(open) = OPEN.get_or_try_init(|| Ok::<_, Infallible>(Mutex::default()));
        let mut open = lock(open);
        open.retain(|login| login.strong_count() > 0);
        let is_same = |login: &Arc<Self>| login.profile == *profile && login.config == *config;
        open.iter().filter_map(Weak::upgrade).find(is_same).unwrap_or_else(|| {
            let login = Arc::new(Self::new(profile, config, options, patience));
            open.push(Arc::downgrade(&login));
            login
        })
    }

    fn new(profile: &Profile, config: &Config, options: &ClientOptions, patience: Patience) -> Self {
        let region = config.get("aws_region").or(config.get("aws_default_region")).unwrap_or("us-east-1");
        let retries = RetryConfig::standard()
            .with_max_attempts(patience.retries + 1)
            .with_initial_backoff(Tries::FIRST_WAIT)
            .with_max_backoff(Tries::LONGEST_WAIT);
        let connector = Connector::new(options);
        let sdk = ProviderConfig::without_region()
            .with_region(Some(Region::new(region.to_owned())))
            .with_http_client(connector.for_sdk())
            .with_retry_config(retries)
            .with_timeout_config(TimeoutConfig::builder().operation_attempt_timeout(patience.stall).build());
        Self {
            profile: profile.clone(),
            config: config.clone(),
            sdk,
            connector,
            time_limit: patience.total.saturating_add(patience.stall),
            last: RwLock::default(),
            renewals: AtomicU64::new(0),
        }
    }

    async fn credential(&self) -> Result<Arc<AwsCredential>, Failure> {
        let renewals = self.renewals.load(Ordering::Relaxed);
        if let Some(Ok(lease)) = &*self.last.read().await
            && !has_come(lease.renewal)
        {
            return Ok(lease.credential.clone());
        }
        let mut last = self.last.write().await;
        // Requests that waited for a renewal share its outcome, also if that is a failure.
        if let Some(outcome) = last.as_ref().filter(|_| self.renewals.load(Ordering::Relaxed) != renewals) {
            return outcome.clone().map(|lease| lease.credential);
        }
        let outcome = match (self.fetch().await, last.take()) {
            (Err(_), Some(Ok(old))) if !has_come(old.expiry) => Ok(Lease::new(old.credential, old.expiry)),
            (outcome, _) => outcome,
        };
        self.renewals.fetch_add(1, Ordering::Relaxed);
        last.insert(outcome).clone().map(|lease| lease.credential)
    }

    async fn fetch(&self) -> Result<Lease, Failure> {
        // Made anew each time. The SDK's would keep an SSO token that a new login has replaced, and tells of a
        // faulty profile only once.
        let provider = self.profile.provider(&self.sdk);
        let found = tokio::time::timeout(self.time_limit, provider.provide_credentials()).await;
        let found = found
            .map_err(|_| self.failure(&format!("timed out after {:.1?}", self.time_limit)))?
            .map_err(|error| self.failure(&reasons(&error)))?;
        let credential = AwsCredential {
            key_id: found.access_key_id().to_owned(),
            secret_key: found.secret_access_key().to_owned(),
            token: found.session_token().filter(|token| !token.is_empty()).map(str::to_owned),
        };
        // object_store panics on a value that can't be part of a header.
        let is_plain = |text: &String| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        if !is_plain(&credential.key_id) || !credential.token.iter().all(is_plain) {
            return Err(self.failure("its key's id or its token is not one word of ASCII"));
        }
        Ok(Lease::new(Arc::new(credential), found.expiry()))
    }

    /// Its kind is never `Denied`, which callers take for the bucket's word on one place, and do without that.
    fn failure(&self, reason: &str) -> Failure {
        let (profile, cure) = (&self.profile.name, cure(&self.profile));
        let refusal = self.connector.take_refusal();
        let status = refusal.map(|status| format!(" (the service answered {status})")).unwrap_or_default();
        let message = format!("the AWS profile {profile:?} gave no credentials: {reason}{status}; {cure}");
        Failure::new(Cause::Lasting, message)
    }
}

/// The causes of an error, less the SDK's wrappers. Only the first line of each: a service's later lines repeat
/// the signed request.
fn reasons(error: &CredentialsError) -> String {
    let mut reasons: Vec<String> = Vec::new();
    for cause in chain(error).filter(|cause| !cause.is::<CredentialsError>() || cause.source().is_none()) {
        let text = match cause.downcast_ref::<ErrorMetadata>() {
            Some(reply) => Vec::from_iter(reply.code().into_iter().chain(reply.message())).join(": "),
            None => cause.to_string(),
        };
        let line: String = text.lines().next().unwrap_or_default().chars().take(300).collect();
        let line = line.trim_end_matches(['.', ' ']);
        let is_wrapper = ["", "service error", "dispatch failure", "io error"].contains(&line)
            || line.starts_with("unhandled error");
        if !is_wrapper && !reasons.iter().any(|earlier| earlier.contains(line)) {
            reasons.push(line.to_owned());
        }
    }
    if reasons.is_empty() { "its request failed".to_owned() } else { reasons.join(": ") }
}

fn cure(profile: &Profile) -> String {
    let has = |setting| profile.get(setting).is_some();
    let name = &profile.name;
    if has("mfa_serial") || has("login_session") {
        format!(
            "with mfa_serial or login_session, use a second profile that has \
             credential_process = aws configure export-credentials --profile {name}"
        )
    } else if !has("role_arn") && (has("sso_session") || has("sso_start_url")) {
        format!("log in with `aws sso login --profile {name}`")
    } else {
        format!("check it with `aws sts get-caller-identity --profile {name}`")
    }
}

#[async_trait::async_trait]
impl CredentialProvider for Login {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        Ok(self.credential().await?)
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Login").field(&self.profile.name).finish()
    }
}
