use super::stand_in::{MIB, StandIn, UUID};
use super::{Meter, Scope};

#[track_caller]
fn assert_reads_process(meter: &Meter, mib: i64) {
    assert_eq!((meter.scope(), meter.bytes()), (&Scope::Process, Some(mib * MIB)));
}

#[track_caller]
fn assert_reads_card(meter: &Meter, why: &str, mib: i64) {
    assert!(matches!(meter.scope(), Scope::Card(reason) if reason.contains(why)), "{:?}", meter.scope());
    assert_eq!(meter.bytes(), Some(mib * MIB));
}

#[track_caller]
fn assert_reads_nothing(meter: &Meter, reason: &str) {
    assert_eq!((meter.scope(), meter.bytes()), (&Scope::Unavailable(reason.into()), None));
}

fn alone(ours: i64) -> String {
    format!("process OURS 41 {ours}M")
}

#[test]
fn without_a_usable_nvml_the_context_is_still_created_and_the_reason_given() {
    assert_reads_nothing(&StandIn::absent().attach("", alone), "NVML is not installed");
    assert_reads_nothing(&StandIn::before_r510().attach("", alone), "NVML lacks functions that came with driver 510");
    for (state, reason) in [
        ("fail init 9", "the NVIDIA driver is not loaded"),
        ("fail init 18", "NVML and the loaded NVIDIA driver differ in version"),
        ("fail handle 4", "NVML is not permitted to read this GPU"),
        ("fail handle 15", "NVML has lost the GPU"),
    ] {
        assert_reads_nothing(&StandIn::new().attach(state, alone), reason);
    }
}

#[test]
fn the_card_is_matched_by_uuid_whatever_its_place() {
    let nvml = StandIn::new();
    assert_reads_process(&nvml.attach("", |ours| format!("process OTHER 41 900M; {}", alone(ours))), 300);
    let unknown = nvml.open("ffffffff-0000-4000-8000-000000000000");
    assert_eq!(unknown.err().as_deref(), Some("NVML does not list this GPU"));
}

#[test]
fn a_mig_instance_is_read_through_its_own_handle() {
    let nvml = StandIn::new();
    let parent = "fail memory 4 OURS; fail processes 4 OURS";
    let meter = nvml.attach_to(nvml.instance(), |ours| format!("{parent}; process INSTANCE 41 {ours}M"));
    assert_reads_process(&meter, 300);
    assert_eq!(nvml.instance().unwrap().unowned_bytes(), Some(3 * MIB));

    nvml.set("fail processes 4");
    let meter = nvml.attach_to(nvml.instance(), |ours| format!("fail processes 4; process INSTANCE 41 {ours}M"));
    assert_reads_card(&meter, "not permitted", 303);
}

#[test]
fn we_are_found_under_the_hosts_number_while_a_stranger_has_ours() {
    let stranger = format!("process OURS {} 900M", std::process::id());
    let nvml = StandIn::new();
    let meter = nvml.attach(&stranger, |ours| format!("{stranger}; process OURS 5000000 {ours}M"));
    assert_reads_process(&meter, 300);
}

#[test]
fn a_stranger_who_starts_with_us_under_our_number_is_not_taken_for_us() {
    let state = |ours| format!("process OURS {} 900M; hidden OURS 41 {ours}M", std::process::id());
    assert_reads_card(&StandIn::new().attach("", state), "no process that NVML lists follows", 1210);
}

#[test]
fn neighbours_that_start_stop_and_grow_stay_out_of_our_figure() {
    let nvml = StandIn::new();
    let mut call = 0;
    let meter = nvml.attach("process OURS 7 500M", |ours| {
        call += 1;
        format!("process OURS 8 {}M; process OURS {} 300M; {}", call * 20, 100 + call / 3, alone(ours))
    });
    assert_reads_process(&meter, 300);
    nvml.set("process OURS 8 9000M; process OURS 41 364M");
    assert_reads_process(&meter, 364);
}

#[test]
fn a_neighbour_that_rises_with_each_marker_but_never_falls_is_not_us() {
    let mut theirs = 300;
    let nvml = StandIn::new();
    let meter = nvml.attach("", |ours| {
        theirs += ours - 300;
        format!("process OURS 8 {theirs}M; {}", alone(ours))
    });
    assert_reads_process(&meter, 300);
}

#[test]
fn another_torchleak_in_step_with_us_is_told_apart() {
    let mut theirs = Vec::new();
    StandIn::new().attach("", |ours| {
        theirs.push(ours);
        alone(ours)
    });
    let mut theirs = theirs.into_iter();
    let state = |ours| format!("process OURS 8 {}M; {}", theirs.next().unwrap(), alone(ours));
    assert_reads_process(&StandIn::new().attach("", state), 300);
}

#[test]
fn a_page_of_bookkeeping_with_the_marker_does_not_hide_us() {
    assert_reads_process(&StandIn::new().attach("", |ours| alone(if ours > 300 { ours + 2 } else { ours })), 300);
}

#[test]
fn two_entries_that_both_follow_us_leave_only_the_card() {
    let nvml = StandIn::new();
    let meter = nvml.attach("", |ours| format!("process OURS 8 {ours}M; {}", alone(ours)));
    assert_reads_card(&meter, "several processes that NVML lists follow", 610);
}

#[test]
fn an_entry_older_than_our_context_is_not_ours_even_if_it_follows_us() {
    let nvml = StandIn::new();
    let meter = nvml.attach("process OURS 1 500M", |ours| format!("process OURS 1 {}M", 500 + ours));
    assert_reads_card(&meter, "does not list this process", 810);
}

#[test]
fn a_list_that_cannot_single_us_out_leaves_the_card_and_says_why() {
    for (condition, why) in [
        ("listing empty", "does not list this process"),
        ("listing as 1", "several processes under one id"),
        ("listing without-figures", "no memory figure for each process"),
        ("fail processes 3", "does not report this GPU's processes"),
        ("driver 535.54.03", "driver 535.54.03 garbles"),
    ] {
        let before = format!("{condition}; process OURS 7 500M");
        assert_reads_card(&StandIn::new().attach(&before, |ours| format!("{before}; {}", alone(ours))), why, 810);
    }
    assert_reads_process(&StandIn::new().attach("driver 535.104.05", alone), 300);
}

#[test]
fn an_mps_server_that_starts_for_us_is_not_taken_for_us() {
    let nvml = StandIn::new();
    let meter = nvml.attach("", |ours| format!("process OURS 9 {ours}M; client OURS 41 0"));
    assert_reads_card(&meter, "MPS", 310);
    assert_reads_process(&StandIn::new().attach("", |ours| format!("fail clients 3; {}", alone(ours))), 300);
}

#[test]
fn with_unified_memory_the_process_can_be_read_but_not_the_card() {
    let nvml = StandIn::new();
    assert_reads_process(&nvml.attach("", |ours| format!("fail memory 3; {}", alone(ours))), 300);
    assert_eq!(nvml.open(UUID).unwrap().unowned_bytes(), None);
    assert_reads_nothing(
        &nvml.attach("", |_| "fail memory 3".into()),
        "NVML does not list this process, as happens in containers, and NVML does not report this GPU's memory",
    );
}

#[test]
fn a_full_card_is_no_error_but_a_failed_context_is() {
    let nvml = StandIn::new();
    let mut last = None;
    let meter = Meter::attach(nvml.open(UUID), |bytes| {
        last = Some(bytes);
        nvml.set(&alone(300));
        if bytes == 0 { Ok(()) } else { Err("out of memory") }
    });
    assert_reads_card(&meter.unwrap(), "too full", 310);
    assert_eq!(last, Some(0));
    for card in [nvml.open(UUID), Err("NVML is not installed".into())] {
        assert_eq!(Meter::attach(card, |_| Err("no context")).err(), Some("no context"));
    }
}

#[test]
fn a_failed_reading_is_absent_and_the_next_one_is_ours_again() {
    let nvml = StandIn::new();
    let meter = nvml.attach("", alone);
    for trouble in ["fail processes 15", "listing empty", "listing without-figures", "process OURS 41 900M"] {
        nvml.set(&format!("{trouble}; {}", alone(300)));
        assert_eq!(meter.bytes(), None, "{trouble}");
    }
    nvml.set(&alone(302));
    assert_reads_process(&meter, 302);
}

#[test]
fn unowned_memory_leaves_out_each_listed_process_once() {
    let jobs = "process OURS 7 100M; graphics OURS 8 200M; both OURS 9 400M";
    for (condition, mib) in [
        ("", Some(10)),
        ("process OURS 7 50M; process OTHER 11 50M", Some(10)),
        ("hidden OURS 11 64M", Some(74)),
        ("listing without-figures", Some(710)),
        ("fail processes 4; fail clients 4", Some(710)),
        ("driver 535.86.10", Some(710)),
        ("client OURS 10 800M", None),
        ("fail processes 999", None),
        ("fail memory 15", None),
    ] {
        let nvml = StandIn::new();
        nvml.set(&format!("{jobs}; {condition}"));
        assert_eq!(nvml.open(UUID).unwrap().unowned_bytes(), mib.map(|mib| mib * MIB), "{condition}");
    }
}

#[test]
fn a_scope_is_recorded_with_its_reason() {
    let json = |scope| serde_json::to_string(&scope).unwrap();
    assert_eq!(json(Scope::Process), r#"{"scope":"process"}"#);
    assert_eq!(json(Scope::Card("why".into())), r#"{"scope":"card","reason":"why"}"#);
}
