//! Asks the CUDA driver which GPUs it offers, in its own order and under `CUDA_VISIBLE_DEVICES`.
//! It starts threads and holds the devices open, so this runs in a process of its own.

use std::ffi::{CStr, c_char, c_int, c_uint};

use libloading::Library;
use serde::{Deserialize, Serialize};

const LIBRARY: &str = "libcuda.so.1";
const NO_DEVICE: c_int = 100;
/// The toolkit's placeholder for linking is in place of the driver.
const STUB_LIBRARY: c_int = 34;

#[derive(Clone, Serialize, Deserialize)]
pub struct Driver {
    /// The newest CUDA that it runs, as 1000 × major + 10 × minor.
    pub cuda_version: i64,
    pub devices: Vec<Device>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub uuid: String,
    pub memory_bytes: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Trouble {
    NoDriver,
    /// With the driver's own error message.
    Failed(String),
}

impl From<libloading::Error> for Trouble {
    fn from(_: libloading::Error) -> Trouble {
        Trouble::Failed("it is too old to list its GPUs".into())
    }
}

/// This alone starts no thread, and opens no device.
pub fn is_installed() -> bool {
    // SAFETY: this is the library that any CUDA program loads.
    unsafe { Library::new(LIBRARY) }.map(std::mem::forget).is_ok()
}

pub fn ask() -> Result<Driver, Trouble> {
    // SAFETY: this is the library that any CUDA program loads. It is leaked, since its threads outlive the call.
    let library: &Library = Box::leak(Box::new(unsafe { Library::new(LIBRARY) }.map_err(|_| Trouble::NoDriver)?));
    // SAFETY: the types are those of cuda.h. Each pointer is to a local that outlives its call, the name's buffer
    // is given with its length, and an error's text is a static C string.
    unsafe {
        let check = |code: c_int| {
            let mut text: *const c_char = std::ptr::null();
            match code {
                0 => return Ok(()),
                STUB_LIBRARY => return Err(Trouble::NoDriver),
                _ => library.get::<unsafe extern "C" fn(c_int, &mut *const c_char) -> c_int>(b"cuGetErrorString")?(
                    code, &mut text,
                ),
            };
            let text = if text.is_null() { "unknown error".into() } else { CStr::from_ptr(text).to_string_lossy() };
            Err(Trouble::Failed(format!("{text} (CUDA error {code})")))
        };
        let get_number = |name: &[u8]| {
            let mut number = 0;
            check(library.get::<unsafe extern "C" fn(&mut c_int) -> c_int>(name)?(&mut number)).map(|()| number)
        };
        let count = match library.get::<unsafe extern "C" fn(c_uint) -> c_int>(b"cuInit")?(0) {
            NO_DEVICE => 0,
            code => check(code).and_then(|()| get_number(b"cuDeviceGetCount"))?,
        };
        let describe = |index: c_int| {
            let (mut device, mut name, mut uuid, mut bytes) = (0, [0u8; 256], [0u8; 16], 0usize);
            check(library.get::<unsafe extern "C" fn(&mut c_int, c_int) -> c_int>(b"cuDeviceGet")?(
                &mut device,
                index,
            ))?;
            let get_name = library.get::<unsafe extern "C" fn(*mut u8, c_int, c_int) -> c_int>(b"cuDeviceGetName")?;
            check(get_name(name.as_mut_ptr(), name.len() as c_int, device))?;
            // Only the second version tells the instances of a MIG card apart.
            type GetUuid = unsafe extern "C" fn(&mut [u8; 16], c_int) -> c_int;
            let get_uuid =
                library.get::<GetUuid>(b"cuDeviceGetUuid_v2").or_else(|_| library.get(b"cuDeviceGetUuid"))?;
            check(get_uuid(&mut uuid, device))?;
            check(library.get::<unsafe extern "C" fn(&mut usize, c_int) -> c_int>(b"cuDeviceTotalMem_v2")?(
                &mut bytes, device,
            ))?;
            Ok(Device {
                name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
                uuid: [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| crate::util::units::hex(&uuid[part])).join("-"),
                memory_bytes: bytes as u64,
            })
        };
        let devices = (0..count).map(describe).collect::<Result<_, Trouble>>()?;
        Ok(Driver { cuda_version: get_number(b"cuDriverGetVersion")?.into(), devices })
    }
}
