//! `logs`.

use std::io;

use reqwest::Method;
use serde_json::value::RawValue;

use crate::{
    cli::{
        Shell, args,
        ask::{self, Asker},
        client::{Call, Client},
        exit::{DONE, Outcome},
        stream::{EventStream, Received},
        view::{self, Output, Transcript},
    },
    model::{Code, EventKind, Page, Session},
};

struct Printer {
    out: Output,
    transcript: Transcript,
    only_text: bool,
    /// With `only_text`: the turn of the last text, and what would make a blank line after it.
    gap: (Option<u32>, &'static str),
}

impl Printer {
    fn show(&mut self, Received { event, json }: &Received) -> io::Result<()> {
        match (&event.kind, self.only_text, self.out.json) {
            (EventKind::Text { text }, true, false) => {
                self.gap = (event.turn, view::gap_after(text));
                self.out.verbatim(text)
            }
            (EventKind::MessageBreak, true, false) if self.gap.0 == event.turn => {
                self.out.verbatim(std::mem::take(&mut self.gap.1))
            }
            (EventKind::Text { .. }, true, true) | (_, false, true) => self.out.line(json),
            (_, true, _) => Ok(()),
            (_, false, false) => self.transcript.show(event),
        }
    }
}

pub async fn run(shell: &Shell, logs: args::Logs) -> Outcome {
    let client = Client::connect(shell).await?;
    let session = client.summary(&logs.session).await?;
    let (out, only_text) = (shell.out, logs.text);
    let transcript = Transcript::log(&out, logs.verbose);
    let mut printer = Printer { out, transcript, only_text, gap: (None, "") };
    if logs.follow {
        let events =
            EventStream::open_with(&client, &session.id, logs.after, logs.pieces || !out.json);
        return follow(&client, session, events, printer, logs.after).await;
    }
    let mut after = Some(logs.after);
    while after.is_some() {
        let call = Call::on(Method::GET, session.id.as_str(), &["events"]).query("after", after);
        let page: Page<Box<RawValue>> =
            client.call(call.query("pieces", (logs.pieces && out.json).then_some(true))).await?;
        for json in page.items {
            printer.show(&Received::parse(json.get())?)?;
        }
        // Without -f it ends, however fast the agent writes. A dropped tool snapshot has moved
        // further on, so one more page is read than the session had.
        after = page.next.filter(|_| after < Some(session.last_seq));
    }
    printer.transcript.finish()?;
    Ok(DONE)
}

async fn follow(
    client: &Client,
    mut session: Session,
    mut events: EventStream,
    mut printer: Printer,
    mut cursor: u64,
) -> Outcome {
    let out = printer.out;
    // A pager shares the terminal, and would lose its keys.
    let (mut asker, mut can_ask) = (Asker::default(), Asker::can_ask(&out) && out.is_terminal);
    loop {
        if can_ask
            && !asker.is_asking()
            && cursor >= session.last_seq
            && ask::needs_person(&session, true).is_some()
        {
            printer.transcript.end_line()?;
            asker.ask(&session, &out);
        }
        tokio::select! {
            batch = events.next() => {
                let mut is_stale = false;
                for received in batch? {
                    cursor = received.event.seq;
                    asker.on_event(&received.event.kind, &mut session, &out);
                    is_stale |= cursor > session.last_seq && ask::concerns_person(&received.event.kind);
                    printer.show(&received)?;
                }
                if is_stale && can_ask {
                    session = client.summary(session.id.as_str()).await.unwrap_or(session);
                }
            }
            said = asker.said(&out) => match said {
                None => can_ask = false,
                Some(said) => {
                    if let Err(error) = said.send(client, &mut session).await {
                        can_ask = error.code != Code::Forbidden;
                        out.error(&error);
                    }
                }
            },
        }
    }
}
