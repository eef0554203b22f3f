//! `search`.

use reqwest::Method;

use crate::{
    cli::{
        Shell, args,
        client::{Call, Client},
        exit::{DONE, Outcome},
        view::{Palette, ago, one_line, plain},
    },
    model::{Hit, SearchResults, word},
};

pub async fn run(
    shell: &Shell,
    args::Search { words, all, session, limit }: args::Search,
) -> Outcome {
    // This machine's directory means nothing to another.
    let all = all || (shell.remote.is_some() && shell.dir.is_none());
    let call = Call::new(Method::GET, &["search"])
        .query("q", Some(words.join(" ")))
        .query("cwd", (!all).then(|| shell.dir()).transpose()?)
        .query("session", session.as_ref())
        .query("limit", Some(limit));
    let found: SearchResults = Client::connect(shell).await?.call(call).await?;
    let out = &shell.out;
    out.result(&found, |found| {
        found.items.iter().map(|hit| describe(hit, all, out.palette)).collect()
    })?;
    match found.items.first() {
        Some(Hit { name, after_seq, .. }) => {
            let more =
                if found.next.is_some() { "there are more, which --limit shows; " } else { "" };
            out.note(&format!(
                "{more}`hostler logs {name} --after {after_seq}` reads on from the first"
            ));
        }
        None if all || session.is_some() => out.note("nothing was found"),
        None => out.note("nothing was found in this project; --all searches every one"),
    }
    if found.indexing {
        out.note("older transcripts are still being indexed, so some hits may be missing");
    }
    Ok(DONE)
}

fn describe(hit: &Hit, with_project: bool, palette: Palette) -> String {
    let project = hit.placement.project.as_ref().filter(|_| with_project);
    let facts = [
        project.map(|path| one_line(&path.to_string_lossy(), 200)),
        hit.archived.then(|| "archived".to_owned()),
        hit.turn.map(|turn| format!("turn {turn}")),
        Some(word(&hit.kind)),
        Some(ago(hit.at)),
        Some(format!("--after {}", hit.after_seq)),
    ];
    let facts: String = facts.into_iter().flatten().map(|fact| format!(" · {fact}")).collect();
    let paint = |text: String, matched| if matched { palette.warning(&text) } else { text };
    let snippet: String = hit.snippet.iter().map(|it| paint(plain(&it.text), it.matched)).collect();
    format!("{}{}\n  {snippet}\n", palette.bold(&hit.name), palette.dim(&facts))
}
