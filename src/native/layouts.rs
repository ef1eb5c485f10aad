//! Holds what Rust mirrors of the C side to the compiler's own view. `tests/layouts.py` does the same for Python.

use std::io::Write;
use std::process::{Command, Stdio};

/// The size of a structure, and the place of each of these fields, in C and in Rust.
macro_rules! same_fields {
    ($c:literal, $rust:ty: $($field:ident),+) => {
        [
            (format!("sizeof({})", $c), size_of::<$rust>() as i64),
            $((format!("offsetof({}, {})", $c, stringify!($field)), std::mem::offset_of!($rust, $field) as i64)),+
        ]
    };
}
pub(super) use same_fields;

/// Each fact is a constant expression in `file`, which is C unless it is a header, and its value in Rust.
#[track_caller]
pub(super) fn assert_c_agrees(file: &str, facts: impl IntoIterator<Item = (impl AsRef<str>, i64)>) {
    let mut text = format!("#include \"{file}\"\n#include <assert.h>\n#include <stddef.h>\n");
    for (expression, value) in facts {
        text += &format!("static_assert((int64_t)({0}) == {value}, \"{0} is not {value}\");\n", expression.as_ref());
    }
    let mut compiler = Command::new("c++");
    compiler.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/native/c")).stdin(Stdio::piped());
    let language = if file.ends_with(".h") { "c++" } else { "c" };
    let mut compiler = compiler.args(["-fsyntax-only", "-x", language, "-"]).stderr(Stdio::piped()).spawn().unwrap();
    compiler.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = compiler.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[should_panic(expected = "TL_LAYERS is not 4")]
fn a_difference_fails() {
    assert_c_agrees("counter.c", [("TL_LAYERS", 4)]);
}
