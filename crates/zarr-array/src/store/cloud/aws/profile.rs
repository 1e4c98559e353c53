//! A profile in `~/.aws/config` and `~/.aws/credentials`, as the AWS SDK reads it.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use aws_config::profile::{ProfileFileCredentialsProvider, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_runtime::env_config::EnvConfigValue;
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_types::os_shim_internal::{Env, Fs};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::store::remote::{Failure, block_on, chain};

/// The files in `~/.aws`, after the variables that move them. A setting in the second wins.
const FILES: [(&str, &str); 2] =
    [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")];

/// Settings that say how to get credentials, rather than what they are.
const LOGINS: [&str; 5] = ["role_arn", "sso_session", "sso_start_url", "credential_process", "login_session"];

/// The SDK passes over a section whose name has one of these.
const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'_')
    .remove(b'-')
    .remove(b'/')
    .remove(b'.')
    .remove(b'%')
    .remove(b'@')
    .remove(b':')
    .remove(b'+');

#[derive(Clone, PartialEq)]
pub(in crate::store::cloud) struct Profile {
    pub(super) name: String,
    /// The content of each file.
    texts: Vec<String>,
    sections: ProfileSet,
    /// Whether the file of credentials has keys for it.
    has_own_keys: bool,
}

impl Profile {
    /// The profile of this name, or else `default`. `None` if no file has it.
    pub(super) fn read(named: Option<&str>) -> Result<Option<Self>, Failure> {
        let name = named.unwrap_or("default");
        let (mut texts, mut has_own_keys) = (Vec::new(), false);
        for (variable, file) in FILES {
            let Some(path) = path_of(variable, file) else { continue };
            let unreadable = |why| Failure::invalid(format!("can't read {}: {why}", path.display()));
            let text = match fs::read(&path) {
                Ok(bytes) => tidy(&String::from_utf8_lossy(&bytes)),
                Err(error) if named.is_none() || error.kind() == io::ErrorKind::NotFound => continue,
                Err(error) => return Err(unreadable(error.to_string())),
            };
            // Parsed alone first, so that an error names its file.
            let alone = parse(std::slice::from_ref(&text), name).map_err(unreadable)?;
            has_own_keys = file == "credentials" && alone.get("aws_access_key_id").is_some();
            texts.push(text);
        }
        if texts.is_empty() {
            return Ok(None);
        }
        let sections = parse(&texts, name).map_err(Failure::invalid)?;
        let is_there = sections.get_profile(sections.selected_profile()).is_some();
        Ok(is_there.then(|| Self { name: name.to_owned(), texts, sections, has_own_keys }))
    }

    pub(super) fn get(&self, setting: &str) -> Option<&str> {
        self.sections.get(setting).filter(|value| !value.is_empty())
    }

    /// The files that profiles are read from, for a message.
    pub(super) fn places() -> String {
        let paths = FILES.into_iter().filter_map(|(variable, file)| path_of(variable, file));
        Vec::from_iter(paths.map(|path| path.display().to_string())).join(" or ")
    }

    /// As in the AWS command, keys in the file of credentials outrank a process, but no other login.
    pub(super) fn logs_in(&self) -> bool {
        let is_outranked = |setting: &str| self.has_own_keys && setting == "credential_process";
        LOGINS.iter().any(|setting| self.get(setting).is_some() && !is_outranked(setting))
    }

    /// The endpoint of S3 in the profile's `services` section, or else the profile's own.
    pub(super) fn endpoint(&self) -> Result<Option<String>, Failure> {
        // The SDK would pass over a misspelt name, and the requests would go to Amazon.
        if let Some(services) = self.get("services")
            && !self.texts.iter().any(|text| text.contains(&format!("[services {services}]")))
        {
            return Err(Failure::invalid(format!(
                "the AWS profile {:?} has services = {services}, but there is no section [services {services}]",
                self.name
            )));
        }
        let (setting, no_variables) = (EnvConfigValue::new(), Env::from_slice(&[]));
        let setting = setting.profile("endpoint_url").service_id("S3");
        Ok(setting.load(&no_variables, Some(&self.sections)).map(|(url, _)| url.into_owned()))
    }

    /// What logs in as the profile says.
    pub(super) fn provider(&self, sdk: &ProviderConfig) -> ProfileFileCredentialsProvider {
        let builder = ProfileFileCredentialsProvider::builder().configure(sdk);
        builder.profile_files(files(&self.texts)).profile_name(self.sections.selected_profile()).build()
    }
}

fn path_of(variable: &str, file: &str) -> Option<PathBuf> {
    let path = env::var_os(variable).map_or_else(|| Path::new("~/.aws").join(file), PathBuf::from);
    match path.strip_prefix("~") {
        Ok(below) => Some(env::home_dir()?.join(below)),
        Err(_) => Some(path),
    }
}

fn files(texts: &[String]) -> EnvConfigFiles {
    let builder = EnvConfigFiles::builder();
    texts.iter().fold(builder, |files, text| files.with_contents(EnvConfigFileKind::Config, text)).build()
}

fn parse(texts: &[String], name: &str) -> Result<ProfileSet, String> {
    let (disk, variables, files) = (Fs::real(), Env::real(), files(texts));
    let loading = aws_config::profile::load(&disk, &variables, &files, Some(escape(name).into()));
    block_on(loading).map_err(|error| error.to_string())?.map_err(|error| {
        let cause = chain(&error).last().unwrap_or(&error).to_string();
        cause.split_whitespace().collect::<Vec<_>>().join(" ")
    })
}

fn escape(name: &str) -> String {
    utf8_percent_encode(name, ESCAPED_IN_NAMES).to_string()
}

/// Respells, line for line, what people write but the SDK refuses or passes over: a byte order mark, indented
/// settings, `key: value`, and a profile's heading with quotes, with spaces, or without the word `profile`.
fn tidy(text: &str) -> String {
    let (mut tidied, mut setting_indent) = (String::new(), usize::MAX);
    for whole in text.trim_start_matches('\u{feff}').lines() {
        let (line, indent) = (whole.trim(), whole.len() - whole.trim_start().len());
        if let Some((title, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let (kind, name) = match title.trim().split_once(' ') {
                Some((kind @ ("profile" | "services" | "sso-session"), name)) => (kind, name),
                _ => ("profile", title),
            };
            tidied += &format!("[{kind} {}]", escape(name.trim().trim_matches(['"', '\''])));
            setting_indent = usize::MAX;
        } else if !line.is_empty() && !line.starts_with(['#', ';']) {
            // A line indented further than the last setting belongs to it, as after `s3 =`.
            tidied += &if indent > setting_indent { whole.to_owned() } else { with_equals_sign(line) };
            setting_indent = setting_indent.min(indent);
        }
        tidied.push('\n');
    }
    tidied
}

fn with_equals_sign(setting: &str) -> String {
    match setting.split_once(':') {
        Some((key, value)) if !key.contains('=') => format!("{key}={value}"),
        _ => setting.to_owned(),
    }
}
