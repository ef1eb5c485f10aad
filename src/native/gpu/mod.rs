//! The GPU as the driver process knows it: which there are, and why none can be used.

pub mod nvml;

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Result, anyhow, bail};

use crate::model::Gpu;
use crate::native::cuda_driver::{Driver, Trouble};

/// The CUDA driver's answer, asked for once. `executable` is torchleak's own.
pub fn survey(executable: &Path) -> &'static Result<Driver, Trouble> {
    static SURVEY: OnceLock<Result<Driver, Trouble>> = OnceLock::new();
    SURVEY.get_or_init(|| {
        let output = Command::new(executable).arg("gpus").stdin(Stdio::null()).stderr(Stdio::inherit()).output();
        let output = output.map_err(|error| Trouble::Failed(error.to_string()))?;
        let answer =
            String::from_utf8_lossy(&output.stdout).lines().rev().find_map(|line| serde_json::from_str(line).ok());
        answer.unwrap_or_else(|| Err(Trouble::Failed(format!("asking it ended with {}", output.status))))
    })
}

impl Gpu {
    pub fn find(executable: &Path, index: i8) -> Result<Gpu> {
        let driver = survey(executable).as_ref().map_err(|trouble| match trouble {
            Trouble::NoDriver => {
                anyhow!("no NVIDIA driver was found (libcuda.so.1); in a container, start it with the GPU passed in")
            }
            Trouble::Failed(why) => anyhow!("the NVIDIA driver does not start: {why}"),
        })?;
        let visible = std::env::var("CUDA_VISIBLE_DEVICES").map(|list| format!(" under CUDA_VISIBLE_DEVICES={list:?}"));
        let visible = visible.unwrap_or_default();
        let device = match (driver.devices.get(index as usize), driver.devices.len()) {
            (Some(device), _) => device.clone(),
            (None, 0) => bail!("the NVIDIA driver is there, but offers no GPU{visible}"),
            (None, count) => bail!("there is no GPU {index}: the last one{visible} is cuda:{}", count - 1),
        };
        let (name, memory_bytes, uuid) = (device.name, device.memory_bytes, device.uuid);
        Ok(Gpu {
            index,
            name,
            memory_bytes,
            uuid,
            driver_cuda: cuda_version(driver.cuda_version),
            cuda: None,
            cudnn: None,
        })
    }
}

pub fn cuda_version(number: i64) -> String {
    format!("{}.{}", number / 1000, number % 1000 / 10)
}

/// From version 9 on, cuDNN's number has room for a minor version above 9.
pub fn cudnn_version(number: i64) -> Option<String> {
    let major_unit = if number >= 90_000 { 10_000 } else { 1000 };
    (number > 0).then(|| format!("{}.{}.{}", number / major_unit, number % major_unit / 100, number % 100))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_numbers_are_spelled_as_nvidia_does() {
        assert_eq!([11_080, 12_090, 13_000].map(cuda_version), ["11.8", "12.9", "13.0"]);
        assert_eq!([8907, 91_002, 0].map(cudnn_version), [Some("8.9.7".into()), Some("9.10.2".into()), None]);
    }
}
