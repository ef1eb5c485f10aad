//! Where conda-forge is and how to reach it, from `.condarc` files and `CONDA_*` variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use rattler_conda_types::ChannelConfig;
use reqwest::Url;
use yaml_serde::Value;

use crate::libtorch::cache::{entries, file_name};
use crate::libtorch::download::network::{EVERY_HOST, Network, proxy_url};
use crate::libtorch::download::settings::{self, path_variable};
use crate::libtorch::download::url_below;

const CHANNEL: &str = "conda-forge";

/// The keys that an environment variable can set: `offline` is `CONDA_OFFLINE`.
const ENVIRONMENT_KEYS: [&str; 6] =
    ["channels", "channel_alias", "ssl_verify", "offline", "remote_connect_timeout_secs", "remote_read_timeout_secs"];

#[derive(Default)]
pub struct Condarc {
    pub network: Network,
    mirrors: Vec<Url>,
    listed: Option<Url>,
    custom: Option<Url>,
    alias: Option<Url>,
}

impl Condarc {
    pub fn read() -> Result<Condarc> {
        let mut condarc = Condarc::default();
        for file in files() {
            let text = settings::read_text(&file)?.unwrap_or_default();
            condarc.apply_file(&text).with_context(|| format!("{} is broken", file.display()))?;
        }
        for key in ENVIRONMENT_KEYS {
            let name = format!("CONDA_{}", key.to_uppercase());
            if let Some(text) = settings::variable(&name) {
                let value = if key == "channels" { text.split(',').map(str::trim).collect() } else { text.into() };
                condarc.apply(key, &value).with_context(|| format!("bad {name}"))?;
            }
        }
        Ok(condarc)
    }

    /// The URLs of conda-forge, to be tried in turn.
    pub fn channels(&self) -> Vec<Url> {
        let below = |base: &Url| url_below(base, CHANNEL);
        match self {
            Condarc { mirrors, .. } if !mirrors.is_empty() => mirrors.clone(),
            Condarc { listed: Some(url), .. } => vec![url.clone()],
            // conda appends the name to this, though its manual shows the name written out.
            Condarc { custom: Some(url), .. } if names_channel(url) => vec![url.clone(), below(url)],
            Condarc { custom: Some(base), .. } | Condarc { alias: Some(base), .. } => vec![below(base)],
            _ => vec![below(&ChannelConfig::default_with_root_dir(PathBuf::new()).channel_alias)],
        }
    }

    fn apply_file(&mut self, text: &str) -> Result<()> {
        let mapping = match yaml_serde::from_str(text)? {
            Value::Null => return Ok(()),
            Value::Mapping(mapping) => mapping,
            _ => bail!("it should hold `key: value` lines"),
        };
        for (key, value) in mapping.iter().filter(|(_, value)| !value.is_null()) {
            let key = key.as_str().unwrap_or_default();
            self.apply(key, value).with_context(|| format!("bad `{key}`"))?;
        }
        Ok(())
    }

    /// No error quotes the value, which may hold a password.
    fn apply(&mut self, key: &str, value: &Value) -> Result<()> {
        let seconds = || settings::seconds(&text(value)?).context("it should be a number of seconds");
        match key {
            "channel_alias" => self.alias = Some(address(value)?),
            "channels" => {
                let mut urls = list(value)?.iter().filter_map(|channel| address(channel).ok());
                self.listed = urls.find(names_channel).or(self.listed.take());
            }
            "custom_channels" => {
                if let Some(base) = table(value)?.get(CHANNEL) {
                    self.custom = Some(address(base)?);
                }
            }
            "mirrored_channels" | "custom_multichannels" => {
                if let Some(mirrors) = table(value)?.get(CHANNEL) {
                    self.mirrors = list(mirrors)?.iter().map(address).collect::<Result<_>>()?;
                }
            }
            "proxy_servers" => {
                for (target, proxy) in table(value)?.iter().filter(|(_, proxy)| !proxy.is_null()) {
                    self.network.proxies.insert(0, (target.clone(), proxy_url(&text(proxy)?)?));
                }
            }
            "ssl_verify" | "verify_ssl" => {
                let text = text(value)?;
                let verifies = settings::boolean(&text).or((text == "truststore").then_some(true));
                self.network.certificates = verifies.is_none().then(|| settings::path(&text));
                self.network.unverified_hosts = Vec::from_iter((verifies == Some(false)).then(|| EVERY_HOST.into()));
            }
            "offline" => {
                self.network.is_offline = settings::boolean(&text(value)?).context("it should be true or false")?;
            }
            "remote_connect_timeout_secs" => self.network.connect_timeout = Some(seconds()?),
            "remote_read_timeout_secs" => self.network.read_timeout = Some(seconds()?),
            _ => {}
        }
        Ok(())
    }
}

/// Repository managers often name their copy `conda-forge-remote` or the like.
fn names_channel(url: &Url) -> bool {
    url.path().trim_end_matches('/').rsplit('/').next().is_some_and(|name| name.contains(CHANNEL))
}

/// Expands `$NAME`, which is how users keep tokens out of these files.
fn text(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(shellexpand::env_with_context_no_errors(text, settings::variable).into_owned()),
        Value::Bool(truth) => Ok(truth.to_string()),
        Value::Number(number) => Ok(number.to_string()),
        _ => bail!("it should be a single value"),
    }
}

fn list(value: &Value) -> Result<&Vec<Value>> {
    value.as_sequence().context("it should be a list")
}

fn table(value: &Value) -> Result<BTreeMap<String, Value>> {
    yaml_serde::from_value(value.clone()).map_err(|_| anyhow!("it should hold `name: value` lines"))
}

fn address(value: &Value) -> Result<Url> {
    let text = text(value)?;
    let url = Url::from_file_path(settings::path(&text)).or_else(|()| Url::parse(&text));
    let is_supported = |url: &Url| ["http", "https", "file"].contains(&url.scheme());
    url.ok().filter(is_supported).context("it should be an http, https or file URL")
}

/// conda's search path with mamba's additions. Later files win.
fn files() -> Vec<PathBuf> {
    let in_folder = |folder: Option<PathBuf>| {
        let names = [".condarc", "condarc", "condarc.d", ".mambarc"];
        folder.map(|folder| names.map(|name| folder.join(name))).into_iter().flatten()
    };
    let home = |name: &str| Some(dirs::home_dir()?.join(name));
    let root_of_conda = || Some(path_variable("CONDA_EXE")?.ancestors().nth(2)?.to_owned());
    let folders = [
        Some("/etc/conda".into()),
        Some("/var/lib/conda".into()),
        path_variable("CONDA_ROOT").or_else(root_of_conda),
        path_variable("MAMBA_ROOT_PREFIX"),
        path_variable("XDG_CONFIG_HOME").map(|folder| folder.join("conda")),
        home(".config/conda"),
        home(".conda"),
    ];
    let places = (folders.into_iter().flat_map(in_folder))
        .chain([".condarc", ".mambarc"].into_iter().filter_map(home))
        .chain(in_folder(path_variable("CONDA_PREFIX")))
        .chain(["CONDARC", "MAMBARC"].into_iter().filter_map(path_variable));
    places.flat_map(|place| if place.is_dir() { yaml_files(&place) } else { vec![place] }).collect()
}

fn yaml_files(folder: &Path) -> Vec<PathBuf> {
    let is_yaml = |file: &PathBuf| [".yml", ".yaml"].iter().any(|ending| file_name(file).ends_with(ending));
    entries(folder).into_iter().filter(is_yaml).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn channels(files: &[&str]) -> Vec<String> {
        let mut condarc = Condarc::default();
        files.iter().for_each(|text| condarc.apply_file(text).unwrap());
        condarc.channels().iter().map(Url::to_string).collect()
    }

    #[test]
    fn the_more_specific_setting_wins_whichever_file_has_it() {
        let files = [
            "mirrored_channels: {conda-forge: ['https://m.test/a', 'https://m.test/b']}",
            "channels: [defaults, 'https://listed.test/bioconda', 'https://listed.test/conda-forge-remote']",
            "custom_channels: {conda-forge: 'https://custom.test/cloud/'}",
            "channel_alias: https://alias.test\nchannels: [conda-forge]",
        ];
        assert_eq!(channels(&files), ["https://m.test/a", "https://m.test/b"]);
        assert_eq!(channels(&files[1..]), ["https://listed.test/conda-forge-remote"]);
        assert_eq!(channels(&files[2..]), ["https://custom.test/cloud/conda-forge"]);
        assert_eq!(channels(&files[3..]), ["https://alias.test/conda-forge"]);
    }

    #[test]
    fn a_file_of_comments_or_other_settings_changes_nothing() {
        assert_eq!(channels(&["# nothing\n", "", "auto_activate: false\nchannels:\n"]), channels(&[]));
    }
}
