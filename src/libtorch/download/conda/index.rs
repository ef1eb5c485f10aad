//! Reads conda-forge's index, from the first of its mirrors that answers.

use anyhow::{Context, Result};
use rattler_conda_types::{Channel, MatchSpec, ParseStrictness, Subdir};
use rattler_repodata_gateway::fetch::CacheAction;
use rattler_repodata_gateway::{ChannelConfig, Gateway, RepoData, SourceConfig};
use reqwest_middleware::ClientWithMiddleware;

use super::condarc::Condarc;
use crate::libtorch::Cache;
use crate::libtorch::download::credentials::Credentials;

pub struct CondaIndex {
    pub client: ClientWithMiddleware,
    pub platform: Subdir,
    gateway: Gateway,
    /// Never empty. Those that failed are dropped.
    mirrors: Vec<Channel>,
    is_offline: bool,
}

pub fn match_spec(text: &str) -> Result<MatchSpec> {
    Ok(MatchSpec::from_str(text, ParseStrictness::Lenient)?)
}

impl CondaIndex {
    pub fn new(cache: &Cache) -> Result<CondaIndex> {
        let (condarc, mut credentials) = (Condarc::read()?, Credentials::from_netrc()?);
        let mut mirrors = Vec::new();
        for mut url in condarc.channels() {
            credentials.take_login(&mut url);
            credentials.take_token(&mut url);
            mirrors.push(Channel::from_url(url));
        }
        let is_offline = condarc.network.is_offline;
        let cache_action = if is_offline { CacheAction::ForceCacheOnly } else { CacheAction::CacheOrFetch };
        let default = SourceConfig { cache_action, ..SourceConfig::default() };
        let client = condarc.network.client(credentials)?;
        let gateway = Gateway::builder()
            .with_cache_dir(cache.root.join("index"))
            .with_client(client.clone())
            .with_channel_config(ChannelConfig { default, ..ChannelConfig::default() })
            .finish();
        let platform = Subdir::current().context("conda-forge has no builds for this platform")?;
        Ok(CondaIndex { client, platform, gateway, mirrors, is_offline })
    }

    pub async fn query(&mut self, specs: &[MatchSpec], with_dependencies: bool) -> Result<Vec<RepoData>> {
        loop {
            let mirror = self.mirrors[0].clone();
            let query = self.gateway.query([mirror.clone()], [self.platform, Subdir::NoArch], specs.to_vec());
            match query.recursive(with_dependencies).await {
                Ok(found) => return Ok(found.repodata),
                Err(_) if self.mirrors.len() > 1 => drop(self.mirrors.remove(0)),
                Err(error) => {
                    let why = if self.is_offline { ", as conda's `offline` setting is on" } else { "" };
                    return Err(error).context(format!("cannot read conda-forge's index at {}{why}", mirror.base_url));
                }
            }
        }
    }
}
