//! Turns bytes into text. Scenarios, JSON files, settings and logs are all decoded here.

use std::borrow::Cow;
use std::io::{self, Cursor, Read};

use encoding_rs::{UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The text of a whole file, or `None` if the file is binary.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let mut transcoded = Vec::new();
    transcode(bytes).ok()?.read_to_end(&mut transcoded).ok()?;
    (!transcoded.contains(&0)).then(|| utf8_or_windows_1252(&transcoded).into_owned())
}

/// Drops a byte-order mark and turns UTF-16 into UTF-8. Any other input passes through unchanged.
pub fn transcode(mut input: impl Read) -> io::Result<impl Read> {
    let mut first = Vec::new();
    input.by_ref().take(2).read_to_end(&mut first)?;
    // The library recognises UTF-16 only by its mark. This is YAML's and JSON's rule for a file without one.
    let unmarked = match first[..] {
        [0, 1..=255] => Some(UTF_16BE),
        [1..=255, 0] => Some(UTF_16LE),
        _ => None,
    };
    let input = Cursor::new(first).chain(input);
    Ok(DecodeReaderBytesBuilder::new().encoding(unmarked).utf8_passthru(true).strip_bom(true).build(input))
}

/// Every byte is valid Windows-1252. If that is the wrong encoding, only labels, comments and strings
/// suffer, because the syntax of everything that we read is ASCII.
pub fn utf8_or_windows_1252(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(bytes).0, Cow::Borrowed)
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
        let big_endian = |text: &str| text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>();
        assert!([text, &marked].iter().all(|form| decode(&big_endian(form)).as_deref() == Some(text)));
        assert_eq!(decode(b"\x7fELF\x02\x01\0\0"), None);
    }
}
