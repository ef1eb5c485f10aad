//! Which frames of a native stack are the user's own. An executable also holds the standard library, tch, and whatever
//! libtorch's headers define.

use std::path::Path;

use crate::native::symbols::{Call, name_of};

const SYSTEM_FOLDERS: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];
/// These are known by their names too, since a program may be shipped with them in its own folder.
const LIBRARIES: &str = "libtorch.so libtorch_c libtorch_global libtorchvision libc10 libmkl_ libgomp libiomp5 libomp.so \
                         libstdc++ libgcc_s libopenblas libcuda libcublas libcudnn libcufft libcusolver libcusparse libnvrtc libnccl";
const LIBRARY_SOURCES: [&str; 14] = [
    "/usr/include/",
    "/usr/local/include/",
    "/usr/lib/",
    "/include/c++/",
    "/include/ATen/",
    "/include/c10/",
    "/include/torch/",
    "/rustc/",
    "/rust/deps/",
    "/lib/rustlib/",
    "/registry/src/",
    "/git/checkouts/",
    "/libtch/",
    "/_deps/",
];
/// For code without debug information.
const LIBRARY_NAMES: [&str; 22] = [
    "std::",
    "core::",
    "alloc::",
    "hashbrown::",
    "test::",
    "tokio::",
    "rayon",
    "criterion::",
    "tch::",
    "torch_sys::",
    "torchleak_client::",
    "at::",
    "c10::",
    "torch::",
    "caffe2::",
    "at_",
    "atg_",
    "ato_",
    "atm_",
    "ati_",
    "__",
    "_start",
];

/// `libtorch` is the folder of libtorch's libraries.
pub fn is_own_object(object: &Path, libtorch: Option<&Path>) -> bool {
    let name = name_of(object);
    let is_library = LIBRARIES.split(' ').any(|start| name.starts_with(start))
        || SYSTEM_FOLDERS.iter().any(|folder| object.starts_with(folder))
        || object.to_string_lossy().contains("-packages/")
        || libtorch
            .is_some_and(|folder| object.parent().and_then(|own| own.canonicalize().ok()).as_deref() == Some(folder));
    !name.contains(".so") || !is_library
}

/// For a call in one of the user's objects. `None` if it has no symbol.
pub fn is_own_call(call: &Call) -> Option<bool> {
    Some(match &call.source {
        Some((file, _)) => !LIBRARY_SOURCES.iter().any(|part| file.to_string_lossy().contains(part)),
        None => is_own_function(&call.function()?),
    })
}

fn is_own_function(name: &str) -> bool {
    // Rust's `<Type as Trait>::method` is the user's if either is. A type without a path is a parameter or a primitive.
    let paths = name.strip_prefix('<').map_or(vec![name], |rest| rest.splitn(2, " as ").collect());
    paths.iter().map(|path| path.trim_start_matches(['&', '[', '(']).trim_start_matches("mut ")).any(|path| {
        let is_path = !name.starts_with('<') || path.split(['<', '>']).next().is_some_and(|head| head.contains("::"));
        is_path && !LIBRARY_NAMES.iter().any(|start| path.starts_with(start)) && !path.starts_with("operator new")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_is_the_users_unless_it_is_a_known_librarys() {
        let own = ["forward", "Server::handle", "<app::Net as tch::nn::module::Module>::forward", "<app::Net>::new"];
        let others = [
            "std::vector::_M_realloc_insert",
            "atg_mm",
            "<tch::nn::linear::Linear as tch::nn::module::Module>::forward",
            "<T as core::convert::Into<U>>::into",
            "<&tch::Tensor as core::ops::arith::Add>::add",
            "<alloc::vec::Vec<app::Item> as core::clone::Clone>::clone",
        ];
        assert_eq!((own.map(is_own_function), others.map(is_own_function)), ([true; 4], [false; 6]));
    }

    #[test]
    fn an_executable_is_the_users_wherever_it_is_and_a_plugin_unless_it_is_the_systems() {
        let is_own = |path: &str| is_own_object(Path::new(path), None);
        assert!(is_own("/usr/lib/app/server") && is_own("/opt/app/libcustom_ops.so"));
        assert!(!is_own("/opt/app/libtorch_cpu.so") && !is_own("/usr/lib/x86_64-linux-gnu/libz.so.1"));
    }
}
