//! Where wheels come from and how to reach them, from `pip.conf` files and `PIP_*` variables.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use configparser::ini::Ini;
use reqwest::Url;

use crate::libtorch::download::network::{Network, proxy_url};
use crate::libtorch::download::settings::{self, path_variable};

const DEFAULT_INDEX: &str = "https://pypi.org/simple";

/// `index-url` is also `PIP_INDEX_URL`.
const KEYS: [&str; 9] = [
    "index-url",
    "extra-index-url",
    "no-index",
    "find-links",
    "cert",
    "proxy",
    "trusted-host",
    "default-timeout",
    "timeout",
];
/// A later section wins, whichever file has it.
const SECTIONS: [&str; 2] = ["global", "install"];

#[derive(Default)]
pub struct PipConfig {
    pub network: Network,
    /// Folders of wheels, and pages that link to some.
    pub find_links: Vec<Url>,
    index: Option<Url>,
    extra_indexes: Vec<Url>,
    no_index: bool,
}

impl PipConfig {
    pub fn read() -> Result<PipConfig> {
        let broken = |file: &Path| format!("{} is broken", file.display());
        let mut parsed = Vec::new();
        for file in files() {
            let text = settings::read_text(&file)?.unwrap_or_default();
            parsed.push((parse(text).with_context(|| broken(&file))?, file));
        }
        let mut config = PipConfig::default();
        for section in SECTIONS {
            for (ini, file) in &parsed {
                for key in KEYS {
                    let value = ini.get(section, key).or_else(|| ini.get(section, &key.replace('-', "_")));
                    let Some(value) = value.filter(|value| !value.trim().is_empty()) else { continue };
                    config.apply(key, value.trim()).with_context(|| format!("{}: bad `{key}`", broken(file)))?;
                }
            }
        }
        for key in KEYS {
            let name = format!("PIP_{}", key.replace('-', "_").to_uppercase());
            if let Some(value) = settings::variable(&name) {
                config.apply(key, value.trim()).with_context(|| format!("bad {name}"))?;
            }
        }
        Ok(config)
    }

    pub fn indexes(&self) -> Vec<Url> {
        let main = self.index.clone().unwrap_or_else(|| DEFAULT_INDEX.parse().expect("a valid URL"));
        if self.no_index { Vec::new() } else { [vec![main], self.extra_indexes.clone()].concat() }
    }

    /// No error quotes the value, which may hold a password.
    fn apply(&mut self, key: &str, value: &str) -> Result<()> {
        let addresses = || value.split_whitespace().map(address).collect::<Result<_>>();
        match key {
            "index-url" => self.index = Some(address(value)?),
            "extra-index-url" => self.extra_indexes = addresses()?,
            "find-links" => self.find_links = addresses()?,
            "no-index" => self.no_index = settings::boolean(value).context("it should be true or false")?,
            "cert" => self.network.certificates = Some(settings::path(value)),
            "proxy" => self.network.proxies = vec![("all".into(), proxy_url(value)?)],
            "trusted-host" => self.network.unverified_hosts = value.split_whitespace().map(str::to_lowercase).collect(),
            _ => {
                let timeout = Some(settings::seconds(value).context("it should be a number of seconds")?);
                (self.network.connect_timeout, self.network.read_timeout) = (timeout, timeout);
            }
        }
        Ok(())
    }
}

fn parse(text: String) -> Result<Ini> {
    const NO_SECTION: &str = "";
    let mut ini = Ini::new();
    ini.set_default_section(NO_SECTION);
    ini.set_multiline(true);
    // URLs may contain `#` and `;`.
    ini.set_inline_comment_symbols(Some(&[]));
    for (section, entries) in ini.read(text).map_err(anyhow::Error::msg)? {
        ensure!(section != NO_SECTION, "its settings should follow a line such as [global]");
        ensure!(entries.values().all(Option::is_some), "a line in [{section}] is not `key = value`");
    }
    Ok(ini)
}

fn address(text: &str) -> Result<Url> {
    if !text.contains("://") && !text.starts_with("file:") {
        let path = std::path::absolute(settings::path(text))?;
        return Url::from_file_path(path).map_err(|()| anyhow!("it is not a path"));
    }
    match Url::parse(text) {
        Ok(url) if ["http", "https", "file"].contains(&url.scheme()) => Ok(url),
        _ => bail!("it should be an http, https or file URL, or a path"),
    }
}

/// In pip's order. Later files win.
fn files() -> Vec<PathBuf> {
    let chosen = path_variable("PIP_CONFIG_FILE");
    if chosen.as_deref() == Some(Path::new("/dev/null")) {
        return Vec::new();
    }
    let shared = settings::variable("XDG_CONFIG_DIRS").unwrap_or_else(|| "/etc/xdg".into());
    let mut files: Vec<_> = std::env::split_paths(&shared).map(|folder| folder.join("pip/pip.conf")).collect();
    files.push("/etc/pip.conf".into());
    if !chosen.as_deref().is_some_and(Path::exists) {
        files.extend(dirs::home_dir().map(|home| home.join(".pip/pip.conf")));
        files.extend(dirs::config_dir().map(|folder| folder.join("pip/pip.conf")));
    }
    let environment = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().find_map(path_variable);
    files.extend(environment.map(|prefix| prefix.join("pip.conf")));
    files.extend(chosen);
    files
}
