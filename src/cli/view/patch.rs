//! The lines of a unified diff, with their numbers.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `diff --git`, which begins a file.
    File,
    /// What follows that, such as a mode or "Binary files differ".
    Header,
    Hunk,
    Context,
    Added,
    Removed,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Line<'a> {
    pub kind: Kind,
    /// In the new file, or for a removed line in the old one.
    pub number: Option<u32>,
    /// Without its sign.
    pub text: &'a str,
}

pub fn lines(patch: &str) -> impl Iterator<Item = Line<'_>> {
    // The numbers of the next old line and the next new one, while in a hunk.
    let mut next = None::<(u32, u32)>;
    patch.lines().map(move |line| {
        let unnumbered = |kind| Line { kind, number: None, text: line };
        if line.starts_with("diff --git ") {
            next = None;
            return unnumbered(Kind::File);
        } else if line.starts_with("@@") {
            let mut starts = line
                .split(' ')
                .skip(1)
                .map(|range| range.get(1..)?.split(',').next()?.parse().ok());
            next = starts.next().flatten().zip(starts.next().flatten());
            return unnumbered(Kind::Hunk);
        }
        let (Some((old, new)), Some((sign, text))) = (&mut next, line.split_at_checked(1)) else {
            return unnumbered(Kind::Header);
        };
        let (kind, number, old_lines, new_lines) = match sign {
            "+" => (Kind::Added, *new, 0, 1),
            "-" => (Kind::Removed, *old, 1, 0),
            " " => (Kind::Context, *new, 1, 1),
            _ => return unnumbered(Kind::Header),
        };
        (*old, *new) = (old.saturating_add(old_lines), new.saturating_add(new_lines));
        Line { kind, number: Some(number), text }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_line_that_looks_like_a_header_is_a_line() {
        let patch = "diff --git a/q b/q\n--- a/q\n+++ b/q\n@@ -7,2 +9 @@ fn\n--- comment\n kept\n\\ No newline\n";
        let read: Vec<_> = lines(patch).skip(2).map(|it| (it.kind, it.number, it.text)).collect();
        assert_eq!(
            read,
            [
                (Kind::Header, None, "+++ b/q"),
                (Kind::Hunk, None, "@@ -7,2 +9 @@ fn"),
                (Kind::Removed, Some(7), "-- comment"),
                (Kind::Context, Some(9), "kept"),
                (Kind::Header, None, "\\ No newline"),
            ]
        );
    }
}
