//! A tool's output costs what it weighs, however many pieces it comes in.

use std::fs;

use serde_json::Value;

use crate::support::{Api, Rig, SESSION};

const MB: usize = 1_000_000;

fn bytes_written(rig: &Rig) -> usize {
    let counts = fs::read_to_string(format!("/proc/{}/io", rig.daemon().pid)).unwrap();
    counts.lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap().parse().unwrap()
}

/// The output as a client puts it together, and how many bytes of events that took.
fn receive(rig: &Rig, query: &str) -> impl FnOnce() -> (String, usize) + use<> {
    let after = &rig.session()["last_seq"];
    let mut stream = Api::of(rig).stream(&format!("/v1/sessions/s/events?after={after}{query}"));
    let reader = std::thread::spawn(move || {
        let (mut output, mut bytes) = (String::new(), 0);
        loop {
            let event = stream.event().unwrap();
            bytes += event.to_string().len();
            match event["kind"].as_str().unwrap() {
                "tool" => output = output_of(&event),
                "tool_output" => output += event["text"].as_str().unwrap(),
                "turn_ended" => return (output, bytes),
                _ => {}
            }
        }
    });
    || reader.join().unwrap()
}

fn output_of(event: &Value) -> String {
    event["tool"]["content"][0]["text"].as_str().unwrap_or_default().to_owned()
}

fn lines(count: usize, bytes: usize) -> String {
    let line = |start: String| format!("{start}{}\n", "x".repeat(bytes - 1 - start.len()));
    (0..count).map(|index| line(format!("{index} "))).collect()
}

#[test]
fn a_megabyte_in_many_pieces_is_written_and_sent_a_few_times() {
    for (prompt, expected) in
        [("print 500 2000 10", lines(500, 2000)), ("tool 1000000 100", "x".repeat(MB))]
    {
        let rig = Rig::new(&[]);
        rig.run(&["--here"], "say ready").ok();
        let (in_pieces, before) = (receive(&rig, "&pieces=true"), bytes_written(&rig));
        rig.enqueue(SESSION, prompt);
        let (output, received) = in_pieces();
        let written = bytes_written(&rig) - before;

        println!("{prompt}: {written} bytes written, {received} received");
        assert!(output == expected, "{prompt}: the output differs");
        assert!(written <= 30 * MB && received <= 3 * MB, "{prompt}: {written} and {received}");
        assert!(output_of(&rig.events_of("tool")[0]) == expected);
    }
}

#[test]
fn a_client_that_asks_for_no_pieces_gets_whole_states() {
    let rig = Rig::new(&[]);
    rig.run(&[], "say ready").ok();
    let whole = receive(&rig, "");
    rig.enqueue(SESSION, "print 500 2000 4");
    let (output, received) = whole();
    assert!(output == lines(500, 2000));
    // Every state would be 250 MB.
    assert!(received <= 30 * MB, "{received}");
    assert!(rig.events_of("tool_output").is_empty());
}

#[test]
fn output_in_pieces_survives_a_kill_and_a_cancel() {
    let rig = Rig::new(&[]);
    rig.run(&["--detach"], "print 300 100 10").ok();
    rig.follow(SESSION).until(|event| output_of(event).contains("\n10 "));
    rig.daemon().kill();
    rig.act("wait").ok();
    assert_eq!(output_of(&rig.events_of("tool")[0]), lines(300, 100));

    rig.enqueue(SESSION, "print 9000 100 10");
    rig.follow(SESSION).until(|event| event["turn"] == 2 && output_of(event).contains("\n10 "));
    rig.act("stop").ok();
    let calls = rig.events_of("tool");
    assert!(calls.len() == 2 && output_of(&calls[1]).starts_with(&lines(10, 100)));
}

#[test]
fn past_its_limit_the_end_of_the_output_is_kept() {
    let rig = Rig::new(&[]);
    rig.run(&[], "print 100 100000").ok();
    let output = output_of(&rig.events_of("tool")[0]);
    assert!(output.len() <= 8 << 20 && output[..100].contains("left out"), "{}", &output[..100]);
    assert!(output.ends_with(&lines(100, 100_000)[20 * 100_000..]));
}

#[test]
fn stalled_readers_share_a_large_event() {
    let rig = Rig::new(&[]);
    rig.run(&[], "tool 7000000").ok();
    let (api, before) = (Api::of(&rig), rig.daemon_peak_mib());
    let stall = |_| {
        let mut stream = api.stream("/v1/sessions/s/events");
        stream.until_bytes("xxxxxxxx");
        stream
    };
    let stalled: Vec<_> = (0..100).map(stall).collect();
    let grown = rig.daemon_peak_mib() - before;
    println!("{} stalled readers: {grown} MiB", stalled.len());
    assert!(grown < 50, "{grown} MiB");
}
