//! Turns the bytes of a file into text.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// A file that is not Unicode is taken as Windows' Western encoding. A wrong guess there can
/// only touch titles, comments and strings, since TOML's and Python's own signs are ASCII.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let unmarked = || (if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 }, 0);
    let (encoding, mark_length) = unicode_encoding(bytes).unwrap_or_else(unmarked);
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark_length..])?;
    (!text.contains('\0')).then(|| text.into_owned())
}

/// The encoding that a file's first bytes show, and the length of its byte-order mark.
pub fn unicode_encoding(first: &[u8]) -> Option<(&'static Encoding, usize)> {
    Encoding::for_bom(first).or(match first {
        [0, 1..=255, ..] => Some((UTF_16BE, 0)),
        [1..=255, 0, ..] => Some((UTF_16LE, 0)),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_encoding_gives_the_same_text() {
        let text = "title = \"café\"\n";
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        let marked = format!("\u{feff}{text}");
        for bytes in [marked.clone().into_bytes(), utf16(&marked), utf16(text), b"title = \"caf\xe9\"\n".to_vec()] {
            assert_eq!(decode(&bytes).as_deref(), Some(text));
        }
        assert_eq!(decode(b"\x7fELF\x02\x01\0\0"), None);
    }
}
