//! `merge` and `check`.

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    land::{trust_project, with_new_fields},
    watch::{Start, Watcher},
};
use crate::{
    cli::{
        Shell, args,
        ask::Asker,
        client::{Call, Client},
        exit::{DONE, Exit, Outcome},
        interrupts::Interrupts,
        operation,
        view::{Output, Palette, Table, one_line},
    },
    model::{Code, Error, MergeStatus, Merged, Operation, OperationKind, Strategy, head},
    os,
};

pub async fn run(shell: &Shell, merge: args::Merge) -> Outcome {
    let shorthand = [(merge.rebase, Strategy::Rebase), (merge.merge_commit, Strategy::Merge)];
    let strategy = shorthand.into_iter().find(|flag| flag.0).map(|flag| flag.1).or(merge.strategy);
    let request = json!({
        "into": merge.into,
        "message": merge.message,
        "strategy": strategy.unwrap_or_default(),
        "dry_run": merge.dry_run,
        "fix": merge.fix,
    });
    let request = with_new_fields(
        request,
        [
            ("keep_going", merge.keep_going.into()),
            ("together", merge.together.into()),
            ("describe", merge.describe.into()),
        ],
    );
    follow(shell, OperationKind::Merge, &merge.sessions, request, merge.common).await
}

pub async fn check(shell: &Shell, check: args::Check) -> Outcome {
    let request = json!({"into": check.into, "fix": check.fix});
    follow(shell, OperationKind::Check, &check.sessions, request, check.common).await
}

async fn follow(
    shell: &Shell,
    kind: OperationKind,
    names: &[String],
    request: Value,
    how: args::Landing,
) -> Outcome {
    let (client, out) = (Client::connect(shell).await?, &shell.out);
    let mut sessions = Vec::new();
    for name in names {
        let session = client.summary(name).await?;
        if let Some(repo) = session.workspace.repos.first().filter(|_| how.trust) {
            let target = request["into"].as_str().or(repo.target.as_deref());
            trust_project(&client, repo.source.to_string_lossy().into_owned(), target).await?;
        }
        sessions.push(session);
    }
    let mut request = with_new_fields(request, [("allow", json!(how.allow))]);
    request["sessions"] = sessions.iter().map(|session| session.id.as_str()).collect();
    request["attended"] = (!how.detach && Asker::can_ask(out)).into();
    request["key"] = os::random_hex(12)?.into();
    request["environment"] = json!(client.environment());
    let route = if kind == OperationKind::Check { "checks" } else { "merges" };
    let start = Start::new(kind, Call::new(Method::POST, &[route, "start"]), request.clone());
    if how.detach {
        let Some(refused) = start.detached(out, &client).await? else { return Ok(DONE) };
        out.result(&refused, |refused| describe(refused, out.palette))?;
        return exit_status(out, refused);
    }

    let mut interrupts = Interrupts::catch()?;
    let (started, is_interrupted) = start.attached(&client, &mut interrupts).await?;
    let started = match started {
        Err(error)
            if error.code == Code::NotFound && !is_interrupted && kind == OperationKind::Merge =>
        {
            return merge_without_operation(out, &client, request.clone(), interrupts).await;
        }
        started => started?,
    };
    let mut watcher = Watcher::new(out, &client, &started, &sessions, Some(start));
    (watcher.follows_fixes, watcher.is_verbose) =
        (request["fix"] == true || request["describe"] == true, how.verbose);
    watcher.checks_groups = request["together"] == true;
    if is_interrupted {
        watcher.cancel()?;
    }
    let ended = watcher.until_ended_or_left(&mut interrupts).await?;
    out.result(&ended.merged, |_| describe(&ended, out.palette))?;
    exit_status(out, ended)
}

/// For a daemon of version 0.1, which has only the route that blocks, and takes no key.
async fn merge_without_operation(
    out: &Output,
    client: &Client,
    mut request: Value,
    mut interrupts: Interrupts,
) -> Outcome {
    if let Some(fields) = request.as_object_mut() {
        fields.remove("key");
    }
    let results: Vec<Merged> = tokio::select! {
        results = client.call(Call::new(Method::POST, &["merges"]).body(request)) => results?,
        () = interrupts.next() => {
            let left = Error::new(Code::Cancelled, "the merge goes on in the daemon");
            return Err(left.with_hint("`hostler cancel SESSION` ends its check").into());
        }
    };
    out.result(&results, |results| describe_results(results, false, out.palette))?;
    results.into_iter().find_map(|result| result.error).map_or(Ok(DONE), |error| Err(error.into()))
}

/// The first failure decides the status. With several, each is reported under its session's name.
pub fn exit_status(out: &Output, ended: Operation) -> Outcome {
    let explain = |error| Exit::from(operation::explain_cancel(ended.kind, error));
    let failures =
        ended.merged.iter().filter_map(|result| Some((&result.name, result.error.clone()?)));
    let of_syncs = ended.synced.iter().filter_map(|it| Some((&it.name, it.error.clone()?)));
    let mut failures: Vec<_> = failures.chain(of_syncs).collect();
    if failures.len() < 2 {
        let error = failures.pop().map(|failure| failure.1).or(ended.error.clone());
        return error.map_or(Ok(DONE), |error| Err(explain(error)));
    }
    let statuses =
        failures.into_iter().map(|(name, error)| explain(error.context(name)).report(out));
    Ok(statuses.collect::<Vec<_>>()[0])
}

pub fn describe(operation: &Operation, palette: Palette) -> String {
    describe_results(&operation.merged, operation.kind == OperationKind::Check, palette)
}

fn describe_results(results: &[Merged], is_check: bool, palette: Palette) -> String {
    let mut table = Table::new(&[], palette);
    for result in results {
        let target = one_line(result.target.as_deref().unwrap_or("its target"), 200);
        let commit = head(result.commit.as_deref().unwrap_or_default(), 10);
        let outcome = match result.status {
            MergeStatus::Merged => palette.good(&format!("merged into {target} as {commit}")),
            MergeStatus::Mergeable | MergeStatus::UpToDate if is_check => {
                palette.good(&format!("passed the check, merged with {target}"))
            }
            MergeStatus::Failed if is_check => palette.bad("not checked"),
            MergeStatus::Mergeable => palette.good(&format!("would merge into {target}")),
            MergeStatus::UpToDate => format!("nothing to merge: {target} has it all"),
            MergeStatus::Conflict => palette.bad(&format!("conflicts with {target}")),
            MergeStatus::CheckFailed => palette.bad("failed the check"),
            MergeStatus::Failed => palette.bad("not merged"),
            MergeStatus::Skipped => palette.dim("skipped"),
        };
        table.row([
            palette.bold(&result.name),
            outcome + if result.fixed { ", after a fix" } else { "" },
        ]);
    }
    table.to_string()
}
