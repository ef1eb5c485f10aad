//! A user's tests. The names of those that must fail begin with `leaks`, or with `cannot`.

use std::sync::Mutex;

use torchleak_client::assert_no_leak;

static SEEN: Mutex<Vec<Box<[u8; 24]>>> = Mutex::new(Vec::new());

fn remember() {
    SEEN.lock().unwrap().push(Box::new([1; 24]));
}

#[test]
fn leaks_a_few_bytes() {
    assert_no_leak(remember);
}

#[test]
fn leaks_only_in_its_second_assertion_and_after_markers() {
    (0..100_000).for_each(|_| torchleak_client::step());
    assert_no_leak(|| vec![1; 1000]);
    assert_no_leak(|| std::mem::forget(vec![1u8; 1000]));
}

#[test]
fn is_clean_beside_those_and_goes_on_after_one_call() {
    let (mut calls, mut latest) = (0, Vec::new());
    assert_no_leak(|| {
        calls += 1;
        latest.truncate(99);
        latest.insert(0, calls.to_string());
    });
    assert_eq!(calls, 1);
}

#[test]
fn cannot_be_repeated() {
    let mut inputs = vec![1, 2, 3];
    assert_no_leak(|| inputs.pop().expect("out of inputs"));
}

#[test]
fn cannot_be_found_from_another_thread() {
    let worker = std::thread::Builder::new().name("worker".into());
    worker.spawn(|| assert_no_leak(|| ())).unwrap().join().unwrap();
}
