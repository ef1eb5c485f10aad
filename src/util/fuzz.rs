//! A mutation fuzzer for the readers of users' files. `docs/commands.md` says how to run it for longer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{env, fs};

use rand_mt::Mt;

const MAX_MUTATIONS: usize = 6;
/// A run continues after a failure, up to this many, in order to find different bugs.
const MAX_FAILURES: usize = 20;
/// Tokens that often break a parser of any format, separated by `¦`.
const EDGE_CASES: &str = "\n¦\r¦\r\n¦\t¦ ¦\0¦\u{c}¦\u{1b}[1m¦\u{feff}¦\u{a0}¦\u{2028}¦é¦İ¦ß¦漢¦👩\u{200d}💻¦\u{301}¦１¦\"¦'¦\\¦#¦,¦;¦:¦.¦-¦(¦)¦[¦]¦{¦}¦\
    0¦-1¦1e308¦1e-320¦nan¦inf¦4294967296¦9223372036854775807¦-9223372036854775808¦99999999999999999999999";

pub struct Rng(Mt);

impl Rng {
    /// Returns a number below `bound`, or 0 if `bound` is 0.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound.max(1)
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// Picks a few bytes, a word or a line at random.
    fn piece(&mut self, bytes: &[u8]) -> std::ops::Range<usize> {
        let at = self.below(bytes.len());
        let belongs: fn(&u8) -> bool = match self.below(4) {
            0 => return at..bytes.len().min(at + self.below(4)),
            1 => |byte| *byte != b'\n',
            _ => |byte| byte.is_ascii_alphanumeric() || *byte == b'_',
        };
        let before = bytes[..at].iter().rev().take_while(|byte| belongs(byte)).count();
        at - before..at + bytes[at..].iter().take_while(|byte| belongs(byte)).count()
    }

    /// Returns one of the `samples`, changed in a few places. `words` lists the format's own tokens, separated by `¦`.
    pub fn mutant(&mut self, samples: &[Vec<u8>], words: &str) -> Vec<u8> {
        let words: Vec<_> = words.split('¦').chain(EDGE_CASES.split('¦')).collect();
        let mut bytes = self.pick(samples).clone();
        let max_mutations = 1 + self.below(MAX_MUTATIONS);
        for _ in 0..=self.below(max_mutations) {
            let mut place = self.piece(&bytes);
            let new = match self.below(16) {
                0 => vec![self.below(256) as u8],
                1 => Vec::new(),
                2 => bytes[place.clone()].repeat(self.below(40)),
                3 => {
                    place.end = bytes.len();
                    Vec::new()
                }
                4..=6 => bytes[self.piece(&bytes)].to_vec(),
                7..=8 => {
                    let other = self.pick(samples);
                    other[self.piece(other)].to_vec()
                }
                _ => self.pick(&words).as_bytes().to_vec(),
            };
            match self.below(8) {
                0 => place.end = place.start,
                // Replaces many occurrences at once, which can change a whole column of a log.
                1 if new.len() < 40 && !place.is_empty() => {
                    let [text, old, new] = [&bytes, &bytes[place], &new].map(String::from_utf8_lossy);
                    bytes = text.replacen(&*old, &new, 200).into_bytes();
                    continue;
                }
                _ => {}
            }
            bytes.splice(place, new);
        }
        bytes
    }
}

/// `read` must panic when it finds a bug, and otherwise return whether it accepted the input. Each round has its own
/// seed.
pub fn run(rounds: u32, make: impl Fn(&mut Rng) -> Vec<u8>, mut read: impl FnMut(&[u8], &mut Rng) -> bool) {
    let setting = |name: &str| env::var(name).ok().map(|text| text.parse::<u32>().expect("a whole number"));
    let (first, rounds) = (setting("FUZZ_SEED").unwrap_or(0), setting("FUZZ_ROUNDS").unwrap_or(rounds));
    let (mut accepted, mut failures) = (0, Vec::new());
    for seed in (0..rounds).map(|round| first.wrapping_add(round)) {
        let mut rng = Rng(Mt::new(seed));
        let input = make(&mut rng);
        match catch_unwind(AssertUnwindSafe(|| read(&input, &mut rng))) {
            Ok(is_accepted) => accepted += u32::from(is_accepted),
            Err(_) => {
                let (_, path) = tempfile::NamedTempFile::with_prefix("fuzz-").unwrap().keep().unwrap();
                fs::write(&path, &input).unwrap();
                failures.push(format!("FUZZ_SEED={seed} FUZZ_ROUNDS=1 fails on {}", path.display()));
            }
        }
        if failures.len() == MAX_FAILURES {
            break;
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    println!("{accepted} of {rounds} inputs were accepted");
    assert!(
        rounds < 100 || (rounds / 20..rounds).contains(&accepted),
        "too few or all of the inputs were accepted, so part of the reader went untested"
    );
}

/// The files in a folder of the repository.
pub fn samples(folder: &str) -> Vec<Vec<u8>> {
    let entries = walkdir::WalkDir::new(format!("{}/{folder}", env!("CARGO_MANIFEST_DIR"))).sort_by_file_name();
    let files = entries.into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file());
    let is_source = |entry: &walkdir::DirEntry| entry.path().extension().is_none_or(|extension| extension != "pyc");
    files.filter(is_source).map(|entry| fs::read(entry.path()).unwrap()).collect()
}
