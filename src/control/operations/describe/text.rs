//! What the agent is asked for a description, and how its reply is read.

use crate::model::{
    DescribedBy, Description, check_text, forge::quote, head, limits, node::Conventions,
};

/// The end of any prompt whose turn will be pushed, so that no further turn has to ask for this.
pub const COMMIT_REQUEST: &str = "End your reply with a commit message for the changes that have \
    not been pushed, in this repository's style. Begin it with <commit> at the start of a line, and \
    end it with </commit>.";

/// What is wanted of the agent.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Parts {
    pub text: bool,
    pub commit: bool,
}

pub fn request(parts: Parts, Conventions { template, recent, .. }: &Conventions) -> String {
    let mut prompt =
        "Describe your work for its reviewers\n\nChange no file, and do not commit or push."
            .to_owned();
    if parts.text {
        prompt += " Write a title and a description of all the work on this branch that has not \
            been merged. They become its pull request and its commit message. Say what changes and \
            why, and claim no test that you did not run.\n\nBegin the title with <title> at the start \
            of a line, and end it with </title>. Keep it to one line of at most 72 characters. Put \
            the description in the same way between <description> and </description>.\n";
        if let Some(template) = template {
            prompt += &format!(
                "\nThe description follows this repository's template:\n{}",
                quote::block(template)
            );
        }
    }
    if parts.commit {
        prompt += &format!("\n{COMMIT_REQUEST}\n");
    }
    if !recent.is_empty() {
        prompt += "\nFollow the convention of these recent commits, and any that the repository documents:\n";
        prompt += &quote::block(&recent.join("\n"));
    }
    prompt
}

pub fn second_request(refusal: &str) -> String {
    format!(
        "Write that message again\n\nThe repository's `commit-msg` hook has refused it:\n{}\n\
         Change no file. Give every part again, between the same tags.",
        quote::block(refusal)
    )
}

/// The last part of `reply` with this tag. A tag in the middle of a line is only talked about.
fn part(reply: &str, tag: &str) -> Option<String> {
    let lines = format!("\n{reply}").replace('\0', "");
    let (_, rest) = lines.rsplit_once(&format!("\n<{tag}>"))?;
    Some(
        head(rest.split_once(&format!("</{tag}>"))?.0.trim(), limits::DESCRIPTION_BYTES).to_owned(),
    )
}

pub fn description_in(reply: &str) -> Option<Description> {
    let title = part(reply, "title")?.split_whitespace().collect::<Vec<_>>().join(" ");
    check_text(Some(&title), None).ok()?;
    Some(Description::new(
        title,
        part(reply, "description").unwrap_or_default(),
        DescribedBy::Agent,
    ))
}

pub fn commit_in(reply: &str) -> Option<String> {
    part(reply, "commit").filter(|message| !message.is_empty())
}

/// For an agent that cannot be asked, or gave nothing to use.
pub fn from_commits(subjects: &[String], otherwise: &str) -> Description {
    let title = subjects.first().map_or(otherwise, String::as_str);
    let list = subjects.iter().filter(|_| subjects.len() > 1).map(|subject| format!("- {subject}"));
    Description::new(title.to_owned(), list.collect::<Vec<_>>().join("\n"), DescribedBy::Commits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_read_by_its_tags_and_an_echo_of_the_request_is_not() {
        let reply = "Here:\n```\n<title> fix: a\n b </title>\n<description>\nUses <title> x.\n</description>\n```";
        let read = description_in(reply).unwrap();
        assert_eq!((&*read.title, &*read.body), ("fix: a b", "Uses <title> x."));

        let conventions =
            Conventions { template: Some("<title>x</title>".into()), ..Conventions::default() };
        let echo = request(Parts { text: true, commit: true }, &conventions);
        assert_eq!((description_in(&echo), commit_in(&echo)), (None, None));
    }
}
