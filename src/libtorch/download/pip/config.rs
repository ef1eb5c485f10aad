//! Where wheels come from and how to reach them, from `pip.conf` files and `PIP_*` variables.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use configparser::ini::Ini;
use reqwest::Url;

use crate::libtorch::download::network::{Network, proxy_url};
use crate::libtorch::download::settings::{self, path_variable};

const DEFAULT_INDEX: &str = "https://pypi.org/simple";

const OFFICIAL_INDEX: &str = "https://download.pytorch.org/whl";
const DEFAULT_RETRIES: u32 = 5;

/// `index-url` is also `PIP_INDEX_URL`.
const KEYS: [&str; 10] = [
    "retries",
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
    retries: Option<u32>,
}

/// pip's settings as the variables that uv reads, but for those that the user has set for uv.
pub fn settings_for_uv() -> Result<Vec<(&'static str, String)>> {
    let PipConfig { network, find_links, index, extra_indexes, no_index, .. } = PipConfig::read()?;
    let joined = |urls: &[Url], separator| Vec::from_iter(urls.iter().map(Url::as_str)).join(separator);
    let is_there = |url: &Url| url.scheme() != "file" || url.to_file_path().is_ok_and(|path| path.exists());
    let mut all = vec![
        ("UV_FIND_LINKS", joined(&Vec::from_iter(find_links.into_iter().filter(is_there)), ",")),
        ("UV_INSECURE_HOST", network.unverified_hosts.join(" ")),
        ("SSL_CERT_FILE", network.certificates.map(|path| path.display().to_string()).unwrap_or_default()),
        ("ALL_PROXY", network.proxies.first().map(|(_, url)| url.to_string()).unwrap_or_default()),
    ];
    if ["UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL"].iter().all(|name| settings::variable(name).is_none()) {
        all.extend([
            ("UV_INDEX_URL", joined(index.as_slice(), "")),
            ("UV_EXTRA_INDEX_URL", joined(&extra_indexes, " ")),
        ]);
        all.extend(no_index.then(|| ("UV_NO_INDEX", "1".into())));
    }
    all.retain(|(name, value)| !value.is_empty() && settings::variable(name).is_none());
    Ok(all)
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

    pub fn retries(&self) -> u32 {
        self.retries.unwrap_or(DEFAULT_RETRIES)
    }

    /// The root of PyTorch's own indexes. If pip is set up for a mirror of one, the others are beside it.
    pub fn official_index(&self) -> Result<Option<Url>> {
        let root_of = |mut index: Url| {
            let end = format!("{}/", index.path()).find("/whl/")? + "/whl".len();
            let path = index.path()[..end].to_owned();
            index.set_path(&path);
            Some(index)
        };
        let given = settings::variable("TORCHLEAK_PYTORCH_INDEX").map(|text| address(text.trim()));
        let root =
            given.transpose().context("bad TORCHLEAK_PYTORCH_INDEX")?.or(self.indexes().into_iter().find_map(root_of));
        Ok(root.or((!self.no_index).then(|| OFFICIAL_INDEX.parse().expect("a valid URL"))))
    }

    /// No error quotes the value, which may hold a password.
    fn apply(&mut self, key: &str, value: &str) -> Result<()> {
        let addresses = || value.split_whitespace().map(address).collect::<Result<_>>();
        match key {
            "index-url" => self.index = Some(address(value)?),
            "extra-index-url" => self.extra_indexes = addresses()?,
            "find-links" => self.find_links = addresses()?,
            "no-index" => self.no_index = settings::boolean(value).context("it should be true or false")?,
            "retries" => self.retries = Some(value.parse().ok().context("it should be a whole number")?),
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
