//! Calls into the probe (`c/probe.cpp`): any ATen operator, and a few named functions.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::OnceLock;

use libloading::os::unix::Library;
use rustc_hash::FxHashMap;

use super::counter::uncounted;
use super::wire::{Inputs, Output, Outputs, Wire, receive};

type Sink = extern "C" fn(&mut Outputs, &Wire);

#[repr(C)]
struct CallResult {
    tensor: Option<NonNull<c_void>>,
    succeeded: bool,
}

struct Entries {
    find: unsafe extern "C" fn(*const c_char) -> *const c_void,
    call: unsafe extern "C" fn(*const c_void, *const Wire, usize, Sink, &mut Outputs) -> CallResult,
    free_tensor: unsafe extern "C" fn(&mut Handle),
    requires_grad: extern "C" fn(&Handle) -> bool,
    grad: extern "C" fn(&Handle) -> Option<NonNull<c_void>>,
    clear_grad: extern "C" fn(&Handle),
    free_object: unsafe extern "C" fn(*mut c_void),
}

static PROBE: OnceLock<Entries> = OnceLock::new();

pub(super) fn attach(library: &'static Library) -> anyhow::Result<()> {
    // SAFETY: the types are those in probe.cpp, and the library is never unloaded.
    let entries = unsafe {
        Entries {
            find: *library.get(b"tl_find")?,
            call: *library.get(b"tl_call")?,
            free_tensor: *library.get(b"tl_free_tensor")?,
            requires_grad: *library.get(b"tl_requires_grad")?,
            grad: *library.get(b"tl_grad")?,
            clear_grad: *library.get(b"tl_clear_grad")?,
            free_object: *library.get(b"tl_free_object")?,
        }
    };
    PROBE.get_or_init(|| entries);
    Ok(())
}

pub fn is_loaded() -> bool {
    PROBE.get().is_some()
}

/// What libtorch said, without its C++ backtrace.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TorchError(pub String);

#[derive(Clone, Copy)]
pub struct Callable {
    probe: &'static Entries,
    handle: *const c_void,
}

impl Callable {
    /// `name` is an overload such as `aten::add.Tensor`, or one of the probe's functions.
    pub fn find(name: &str) -> Result<Callable, TorchError> {
        let unavailable = || TorchError(format!("`{name}` is not available without libtorch"));
        let probe = PROBE.get().ok_or_else(unavailable)?;
        let c_name = CString::new(name).map_err(|_| unavailable())?;
        // SAFETY: a NUL-terminated string, which is only read during the call.
        let handle = unsafe { (probe.find)(c_name.as_ptr()) };
        if handle.is_null() {
            return Err(TorchError(format!("this libtorch has no `{name}`")));
        }
        Ok(Callable { probe, handle })
    }

    /// An operator's result is returned if it is one tensor. All else goes to `outputs`, which is too
    /// large to return cheaply.
    #[inline]
    pub fn call(&self, inputs: &Inputs, outputs: &mut Outputs) -> Result<Option<Handle>, TorchError> {
        let wires = &inputs.wires;
        // SAFETY: the handle came from `find` and is never freed, `inputs` borrows all that it
        // points to, and `tl_call` ends in a `catch (...)`. An operator that does not check its own
        // arguments can still crash, as it would from Python, which costs only this worker.
        let result = unsafe { (self.probe.call)(self.handle, wires.as_ptr(), wires.len(), receive, outputs) };
        if result.succeeded { Ok(result.tensor.map(Handle)) } else { Err(failure(outputs)) }
    }
}

#[cold]
fn failure(outputs: &mut Outputs) -> TorchError {
    match outputs.pop() {
        Some(Output::Text(message)) => TorchError(without_backtrace(&message)),
        _ => TorchError("libtorch failed without a message".into()),
    }
}

/// Calls by name, for callers that keep no `Callable` of their own.
pub fn call(name: &'static str, inputs: &Inputs) -> Result<Outputs, TorchError> {
    thread_local! {
        static FOUND: RefCell<FxHashMap<&'static str, Callable>> = RefCell::default();
    }
    let callable = FOUND.with_borrow_mut(|found| match found.get(name) {
        Some(callable) => Ok(*callable),
        None => uncounted(|| Ok(*found.entry(name).or_insert(Callable::find(name)?))),
    });
    let mut outputs = Outputs::new();
    if let Some(tensor) = callable?.call(inputs, &mut outputs)? {
        outputs.push(Output::Tensor(tensor));
    }
    Ok(outputs)
}

/// An error that crossed the autograd engine carries its backtrace in the message itself.
fn without_backtrace(message: &str) -> String {
    let end = message.find("\nException raised from ").unwrap_or(message.len());
    message[..end].trim_end().to_owned()
}

/// An `at::Tensor`, which is one counted pointer. Holding it in place spares an allocation for each result.
#[repr(transparent)]
pub struct Handle(pub(super) NonNull<c_void>);

impl Handle {
    /// The same for all handles on one tensor, for as long as it lives.
    #[inline]
    pub fn identity(&self) -> usize {
        self.0.addr().get()
    }

    #[inline]
    pub fn requires_grad(&self) -> bool {
        PROBE.get().is_some_and(|probe| (probe.requires_grad)(self))
    }

    #[inline]
    pub fn grad(&self) -> Option<Handle> {
        (PROBE.get()?.grad)(self).map(Handle)
    }

    #[inline]
    pub fn clear_grad(&self) {
        PROBE.get().inspect(|probe| (probe.clear_grad)(self));
    }

    pub fn with_tch<T>(&self, read: impl FnOnce(&tch::Tensor) -> T) -> T {
        // SAFETY: a tensor of tch's points to an `at::Tensor`. This one is lent only while `self`
        // is, and is never dropped.
        read(&ManuallyDrop::new(unsafe { tch::Tensor::from_ptr(std::ptr::from_ref(self).cast_mut().cast()) }))
    }

    pub fn dim(&self) -> usize {
        self.with_tch(tch::Tensor::dim)
    }
}

impl Drop for Handle {
    #[inline]
    fn drop(&mut self) {
        if let Some(probe) = PROBE.get() {
            // SAFETY: the probe gave us this reference to the tensor, and nothing uses it after this.
            unsafe { (probe.free_tensor)(self) }
        }
    }
}

/// A libtorch value that only libtorch looks into: a generator, a graph node, a storage.
pub struct Object(pub(super) *mut c_void);

impl Drop for Object {
    fn drop(&mut self) {
        if let Some(probe) = PROBE.get() {
            // SAFETY: the probe made this pointer with `new` and gave us its only copy.
            unsafe { (probe.free_object)(self.0) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::native::layouts::{assert_c_agrees, same_fields};

    #[test]
    fn cpp_has_the_same_layout() {
        assert_c_agrees("wire_types.h", same_fields!("CallResult", CallResult: tensor, succeeded));
    }
}
