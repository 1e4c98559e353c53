//! What a cloud's client is built from, once options, variables and profile have been read.

use object_store::ClientOptions;
use url::Url;

/// Keys by object_store's own names, with their values.
#[derive(Clone, PartialEq)]
pub(super) struct Config(pub(super) Vec<(String, String)>);

impl Config {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.get(name).is_some())
    }

    pub(super) fn add(&mut self, name: &str, value: Option<&str>) {
        self.0.extend(value.map(|value| (name.to_owned(), value.to_owned())));
    }

    /// Adds the keys that are about connections, such as a proxy, to `options`.
    pub(super) fn client_options(&self, options: ClientOptions) -> ClientOptions {
        let known = self.0.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value)));
        known.fold(options, |options, (key, value)| options.with_config(key, value))
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.get(name).and_then(boolean) == Some(true)
    }

    pub(super) fn endpoint(&self) -> Option<Url> {
        ENDPOINTS.iter().find_map(|name| self.get(name))?.parse().ok()
    }

    pub(super) fn secrets(&self) -> Vec<String> {
        let is_path =
            |name: &str| ["_file", "_account", "_credentials"].iter().any(|end| name.ends_with(end));
        let secret = |name: &str| {
            (is_credential(name) && !is_path(name)) || is_encryption_key(name) || name == "proxy_url"
        };
        // Blanking a very short value would garble the message, and show the value by what is missing.
        let values = self.0.iter().filter(|(name, value)| secret(name) && value.len() >= 8);
        values.map(|(_, value)| value.clone()).collect()
    }
}

/// In object_store's order of precedence.
const ENDPOINTS: [&str; 4] =
    ["aws_endpoint_url_s3", "aws_endpoint", "google_base_url", "azure_storage_endpoint"];

pub(super) fn is_endpoint(name: &str) -> bool {
    ENDPOINTS.contains(&name)
}

fn is_encryption_key(name: &str) -> bool {
    name.ends_with("customer_key_base64") || name.ends_with("encryption_key")
}

pub(super) fn is_credential(name: &str) -> bool {
    let words = ["key", "secret", "token", "service_account", "application_credentials"];
    words.iter().any(|word| name.contains(word)) && !name.contains("sse_") && !is_encryption_key(name)
}

/// The spellings that object_store takes.
pub(super) fn boolean(value: &str) -> Option<bool> {
    match &*value.to_ascii_lowercase() {
        "true" | "1" | "yes" | "y" | "on" => Some(true),
        "false" | "0" | "no" | "n" | "off" => Some(false),
        _ => None,
    }
}
