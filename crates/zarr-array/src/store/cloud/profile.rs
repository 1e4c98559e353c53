//! A profile in `~/.aws/config` and `~/.aws/credentials`, which object_store doesn't read.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs, io};

use super::config::Config;
use crate::store::remote::Failure;

/// Settings with which only Amazon's own tools can get credentials.
const INDIRECT: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "credential_process"];

const KEYS: [&str; 3] = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];

type Entries = BTreeMap<String, String>;

/// What a profile adds to `config`, as in Amazon's tools: keys, a region and an endpoint, where it has none.
/// `chosen` is the profile that an option names.
pub(super) fn additions(chosen: Option<&str>, config: &Config) -> Result<Vec<(String, String)>, Failure> {
    let named = chosen.map(str::to_owned).or(env::var("AWS_PROFILE").ok().filter(|name| !name.is_empty()));
    let name = named.as_deref().unwrap_or("default");
    let has = |names: &[&str]| names.iter().any(|name| config.get(name).is_some());
    let needs_keys = !config.is_on("aws_skip_signature") && !has(&[KEYS[0], "aws_web_identity_token_file"]);
    let files = [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")];
    let mut profile: Option<Entries> = None;
    for (variable, file) in files {
        let Some(path) = env::var_os(variable)
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".aws").join(file)))
        else {
            continue;
        };
        let text = match fs::read(&path) {
            Err(error) if named.is_some() && error.kind() != io::ErrorKind::NotFound => {
                return Err(Failure::invalid(format!("can't read {}: {error}", path.display())));
            }
            text => text.unwrap_or_default(),
        };
        section(&String::from_utf8_lossy(&text), name, &mut profile);
    }
    let Some(profile) = profile else {
        return match chosen.is_some() || named.is_some() && needs_keys {
            true => Err(Failure::invalid(format!("there is no profile {name:?} in ~/.aws; check its name"))),
            false => Ok(Vec::new()),
        };
    };
    // Going on would act under another identity than the user chose.
    if let Some(setting) = INDIRECT.iter().find(|&&setting| needs_keys && profile.contains_key(setting)) {
        return Err(Failure::invalid(format!(
            "the AWS profile {name:?} has {setting}, and only fixed keys are read from a profile; first run \
             eval \"$(aws configure export-credentials --format env)\" with AWS_PROFILE set to it, or set the \
             storage option anon=true for public data"
        )));
    }
    let wanted = KEYS.iter().map(|&key| (key, key, needs_keys)).chain([
        ("region", "aws_region", !has(&["aws_region", "aws_default_region"])),
        ("endpoint_url", "aws_endpoint", !has(&["aws_endpoint", "aws_endpoint_url_s3"])),
    ]);
    let found = wanted.filter(|entry| entry.2).filter_map(|(key, ours, _)| Some((ours, profile.get(key)?)));
    Ok(found.map(|(name, value)| (name.to_owned(), value.clone())).collect())
}

/// Adds the entries under `[NAME]` or `[profile NAME]`.
fn section(text: &str, name: &str, entries: &mut Option<Entries>) {
    // A line indented further than the last setting belongs to it, as after `s3 =`.
    let (mut is_inside, mut indent) = (false, usize::MAX);
    for whole in text.trim_start_matches('\u{feff}').lines() {
        let (line, depth) = (whole.trim(), whole.len() - whole.trim_start().len());
        if let Some((title, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let title = title.trim();
            (is_inside, indent) = (
                title.strip_prefix("profile ").unwrap_or(title).trim().trim_matches('"') == name,
                usize::MAX,
            );
            if is_inside {
                entries.get_or_insert_default();
            }
        } else if let Some((key, value)) = line.split_once('=')
            && is_inside
            && depth <= indent
            && !line.starts_with(['#', ';'])
        {
            indent = depth;
            let entry = (key.trim().to_ascii_lowercase(), value.trim().to_owned());
            entries.get_or_insert_default().extend(Some(entry).filter(|(_, value)| !value.is_empty()));
        }
    }
}
