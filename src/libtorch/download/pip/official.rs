//! PyTorch's own index, which has a page for each kind of build: `/whl/cpu`, `/whl/cu129`, `/whl/nightly/cpu`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};

use super::index::PipIndex;
use super::wheel::Wheel;
use crate::libtorch::{Flavor, Label, Release, python};

const NEAREST_SHOWN: usize = 3;

fn release_of(wheel: &Wheel) -> Option<Release> {
    format!("pip:{}", wheel.version).parse().ok()
}

/// pip's own indexes are asked first, since one may be a mirror. PyTorch's is added if they have nothing `is_wanted`.
async fn offered(
    index: &mut PipIndex,
    label: Label,
    are_nightlies: bool,
    is_wanted: impl Fn(Release) -> bool,
) -> Result<Vec<(Release, Wheel)>> {
    let of_kind = |wheels: Vec<Wheel>| {
        let all = wheels.into_iter().filter_map(|wheel| Some((release_of(&wheel)?, wheel)));
        Vec::from_iter(all.filter(|(release, wheel)| {
            let is_kind =
                |own, date: Option<u32>| (own == label || label == Label::Any) && date.is_some() == are_nightlies;
            !wheel.link.is_yanked && matches!(release.flavor, Flavor::Official(own, date) if is_kind(own, date))
        }))
    };
    let own = of_kind(index.wheels("torch").await.unwrap_or_default());
    if own.iter().any(|(release, _)| is_wanted(*release)) {
        return Ok(own);
    }
    let kind = if label == Label::Any { Label::Cpu } else { label }.to_string();
    index.add_official(&format!("{}{}", if are_nightlies { "nightly/" } else { "" }, &kind[1..]));
    Ok(of_kind(index.wheels("torch").await?))
}

pub async fn official_releases(label: Label, are_nightlies: bool) -> Result<BTreeSet<Release>> {
    let all = offered(&mut PipIndex::new()?, label, are_nightlies, |_| true).await?;
    Ok(all.into_iter().map(|(release, _)| release).collect())
}

/// The index is left ready for the wheel's dependencies.
pub async fn torch_wheel(index: &mut PipIndex, wanted: Release, label: Label) -> Result<Wheel> {
    let is_wanted = |release: Release| release.age() == wanted.age();
    let all = offered(index, label, wanted.flavor.date().is_some(), is_wanted).await?;
    let wheels = Vec::from_iter(all.iter().filter(|(release, _)| is_wanted(*release)).map(|(_, wheel)| wheel.clone()));
    if wheels.is_empty() {
        let others = Vec::from_iter(BTreeSet::from_iter(all.iter().map(|(release, _)| *release)));
        let at = others.partition_point(|other| other.age() < wanted.age());
        let nearest = Vec::from_iter(
            others[at.saturating_sub(NEAREST_SHOWN)..].iter().take(2 * NEAREST_SHOWN).map(ToString::to_string),
        );
        let help = if nearest.is_empty() { String::new() } else { format!("; the nearest are {}", nearest.join(", ")) };
        bail!("there is no such wheel for this machine at {}{help}", index.locations());
    }
    let best =
        Wheel::best(&wheels, &format!("=={}", wheels[0].version).parse()?).context("its version is not valid")?;
    Ok(best.for_python(&wheels, |minor| python::rank(wanted.version, minor)).clone())
}
