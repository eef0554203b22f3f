//! A node runs the agent's code, so its answers may say anything. These checks keep it to lying
//! about its own workspace: no name, id or path from it reaches git or the store unchecked.

use std::path::{Component, Path};

use crate::{
    model::{
        Error, MachineInfo, Service, check_name, head, limits,
        node::{Answer, Checkout, Copies, SyncPlan, Warning},
        refs,
    },
    node::protocol::{Done, Outcome},
    wire::from_node,
    workspace::transfer::is_object_id,
};

const TEXT_BYTES: usize = 4096;
const PATHS: usize = 1000;
const OBJECTS: usize = 256;
const EXCERPT_BYTES: usize = 64 * 1024;

pub fn texts(texts: Vec<String>, most: usize) -> Vec<String> {
    texts.iter().take(most).map(|text| head(text, TEXT_BYTES).to_owned()).collect()
}

fn cut(text: &mut String, most_bytes: usize) {
    text.truncate(head(text, most_bytes).len());
}

fn cut_all(list: &mut Vec<String>, most: usize) {
    *list = texts(std::mem::take(list), most);
}

fn cut_error(error: &mut Option<Error>) {
    *error = error.take().map(from_node);
}

/// Whether `pattern` allows the ref `name`. Its `*` stands for part of a commit's id.
fn is_allowed(name: &str, pattern: &str) -> bool {
    let is_id = |rest: &str| {
        rest.len() <= 65 && rest.bytes().all(|it| it == b'-' || it.is_ascii_hexdigit())
    };
    match pattern.strip_suffix('*') {
        Some(start) => name.strip_prefix(start).is_some_and(is_id) && !name.ends_with('/'),
        None => name == pattern,
    }
}

/// Cuts an outcome to size. It fails, with the reason, if the outcome oversteps.
pub fn outcome(
    mut outcome: Outcome,
    checkout: &Checkout,
    writes: &[String],
) -> Result<Outcome, &'static str> {
    if !outcome.refs.keys().all(|name| writes.iter().any(|pattern| is_allowed(name, pattern))) {
        return Err("it wrote a ref that is not the call's");
    }
    let ids = [outcome.commits(), outcome.trees()].concat();
    if ids.len() > OBJECTS || !ids.iter().all(|id| is_object_id(id)) {
        return Err("it named an object by something other than an id");
    }
    let is_plain = |part| matches!(part, Component::RootDir | Component::Normal(_));
    let path = outcome.path.to_string_lossy();
    if !outcome.path.is_absolute()
        || !outcome.path.components().all(is_plain)
        || !outcome.path.ends_with(checkout.name())
        || path.len() > TEXT_BYTES
        || path.contains(char::is_control)
    {
        return Err("its path is not that of the worktree");
    }
    outcome.mirror = outcome.mirror.map(|mirror| mirror.map_err(from_node));
    outcome.done = match outcome.done {
        Ok(mut done) => {
            match &mut done {
                Done::Nothing => {}
                Done::Answer(own) => answer(own, checkout)?,
                Done::Copies(own) => copies(own),
                Done::Ignored(paths) => cut_all(paths, PATHS),
                Done::LeftOut(paths, refusal) => {
                    cut_all(paths, PATHS);
                    cut_error(refusal);
                }
            }
            Ok(done)
        }
        Err(error) => Err(from_node(error)),
    };
    Ok(outcome)
}

fn answer(answer: &mut Answer, checkout: &Checkout) -> Result<(), &'static str> {
    match answer {
        Answer::SaveAfterTurn(saved) => {
            cut_error(&mut saved.incomplete);
            cut_all(&mut saved.too_large, PATHS);
            saved.files_changed = saved.files_changed.min(u32::MAX as usize);
        }
        Answer::PlanCommits(planned) => {
            planned.iter_mut().for_each(|it| cut_all(&mut it.files, PATHS))
        }
        Answer::FollowTarget(to) | Answer::FastForward(Some(to)) => cut_error(&mut to.error),
        Answer::ApplySync(error) => cut_error(error),
        Answer::ListIgnored(paths) => cut_all(paths, PATHS),
        Answer::RunScript(end) => cut(&mut end.excerpt, EXCERPT_BYTES),
        Answer::PlanSync(SyncPlan::Conflict { name, error, commits, .. }) => {
            cut(name, TEXT_BYTES);
            (*error, *commits) = (from_node(error.clone()), (*commits).min(u32::MAX.into()));
        }
        Answer::PlanSync(SyncPlan::Move(plan)) => {
            cut_all(&mut plan.files, PATHS);
            plan.from_target = plan.from_target.min(u32::MAX.into());
            plan.from_others = plan.from_others.min(u32::MAX.into());
            let landings = format!("{}/*", refs::landings(&checkout.workspace));
            let mut replaced = plan.landing.iter().flat_map(|work| &work.replaces);
            if !replaced.all(|name| is_allowed(name, &landings)) {
                return Err("it would delete a ref that is not a landing of its own");
            }
        }
        _ => {}
    }
    Ok(())
}

/// These become pathspecs.
fn copies(copies: &mut Copies) {
    let is_inside = |path: &String| {
        Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
            && !path.is_empty()
            && !path.contains('\0')
    };
    for paths in [&mut copies.visible, &mut copies.ignored] {
        cut_all(paths, PATHS);
        paths.retain(is_inside);
    }
    let warnings = copies.warnings.iter().take(8);
    copies.warnings =
        warnings.map(|it| Warning::new("node", head(&it.message, TEXT_BYTES).into())).collect();
}

pub fn services(services: &mut Vec<Service>) {
    services.retain(|service| check_name(&service.name).is_ok());
    services.truncate(limits::SERVICES);
    services.iter_mut().for_each(|service| cut_all(&mut service.command, 256));
}

pub fn machine(mut machine: MachineInfo) -> MachineInfo {
    [&mut machine.version, &mut machine.platform].into_iter().for_each(|text| cut(text, 64));
    machine.agents.truncate(256);
    for agent in &mut machine.agents {
        let texts = [&mut agent.name, &mut agent.description].into_iter().chain(&mut agent.hint);
        texts.for_each(|text| cut(text, TEXT_BYTES));
    }
    machine
}
