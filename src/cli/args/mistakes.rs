//! Command lines as people mistype them.

use std::ffi::OsString;

use clap::{
    FromArgMatches,
    error::{ContextKind, ContextValue, ErrorKind},
};

use super::Cli;

pub fn parse(words: &[OsString]) -> Result<Cli, clap::Error> {
    let mut error = match super::command()
        .try_get_matches_from(words)
        .and_then(|it| Cli::from_arg_matches(&it))
    {
        Err(error) => error,
        parsed => return parsed,
    };
    let said = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let command = said(ContextKind::InvalidSubcommand);
    let at = words.iter().position(|word| *word == *command);
    if let Some(at) = at.filter(|_| command != command.to_lowercase()) {
        let mut lowered = words.to_vec();
        lowered[at] = command.to_lowercase().into();
        return parse(&lowered);
    }
    if error.kind() == ErrorKind::UnknownArgument
        && !said(ContextKind::InvalidArg).starts_with('-')
        && said(ContextKind::Usage).contains("PROMPT")
    {
        let tip = "put the whole prompt in quotes".into();
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
    }
    Err(error)
}
