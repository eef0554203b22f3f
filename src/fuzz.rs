//! The parsers of our own, each as a function that panics if some input breaks its property.
//! `scripts/fuzz` runs them under libFuzzer, and the test here on seeded changes to their samples.

/// A parser's name, its check, and valid inputs to begin from.
pub type Target = (&'static str, fn(&[u8]), fn() -> Vec<Vec<u8>>);

pub const TARGETS: [Target; 8] = [
    ("acp", crate::driver::fuzz::acp, crate::driver::fuzz::acp_samples),
    ("screen", crate::driver::fuzz::screen, || {
        vec![b"\x1b[?1049h\x1b[2;5r\x1b[3;4H\xe4\xb8\xad\x1b[2L\x1b[6n\r\n\x1b[9S\tx\x1b[?1049l\xff\x02\x02y".into()]
    }),
    ("keeper", crate::keeper::fuzz::protocol, crate::keeper::fuzz::protocol_samples),
    ("spool", crate::keeper::fuzz::recovery, crate::keeper::fuzz::recovery_samples),
    ("template", template, || {
        vec![r#"é {{ context.a.0 }} {"b": {{env.B}}} {{{context.c}}"#.into()]
    }),
    ("git", crate::workspace::fuzz_numstat, || {
        vec!["1\t2\ta\0-\t-\tb\x000\t0\t\0old\0new\0".into()]
    }),
    ("node", crate::node::fuzz::answers, crate::node::fuzz::answer_samples),
    ("link", crate::node::fuzz::link, crate::node::fuzz::link_samples),
];

/// Text with no placeholder is itself, and what is filled in is never read again.
fn template(bytes: &[u8]) {
    use crate::{
        config::template::Template,
        model::{Context, Environment},
    };
    let text = String::from_utf8_lossy(bytes);
    let filled = Template::parse(&text)
        .and_then(|template| template.fill(&Context::new(), &Environment::default()));
    assert!(filled.is_err() || filled.as_deref() == Ok(&text));
    let context = Context::from_iter([("a".to_owned(), text.as_ref().into())]);
    let filled = Template::parse("{{context.a}}")
        .and_then(|template| template.fill(&context, &Environment::default()));
    assert_eq!(filled.as_deref(), Ok(&*text));
}

#[test]
fn every_parser_keeps_its_property_on_seeded_changes_to_its_samples() {
    for (name, check, samples) in TARGETS {
        let samples = samples();
        for seed in 0..1500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut input = samples[random.usize(..samples.len())].clone();
            for _ in 0..random.usize(..5) {
                let other = &samples[random.usize(..samples.len())];
                let (at, from) = (random.usize(..=input.len()), random.usize(..other.len()));
                let end = input.len().min(at + random.usize(..8));
                match random.u8(..3) {
                    0 => drop(input.splice(at..end, [random.u8(..)])),
                    1 => {
                        drop(input.splice(
                            at..end,
                            other[from..].iter().copied().take(random.usize(..64)),
                        ))
                    }
                    _ => input.truncate(at.max(input.len() / 2)),
                }
            }
            let held = std::panic::catch_unwind(|| check(&input)).is_ok();
            assert!(held, "{name} fails with seed {seed}: {}", input.escape_ascii());
        }
    }
}
