//! What takes over the keys for a while. Each belongs to one session, whatever is selected later.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tokio::time::Instant;

use super::{
    app::{App, Leave},
    card::SETTLING,
    commands::answer,
    editor::{Editor, is_control},
    keys::{self, Command},
    pane::{Move, Scroll},
    requests::Request,
    search::Search,
};
use crate::{
    cli::{
        ask::{self, form::Form},
        view::{self, Palette, one_line},
    },
    model::{Approval, Error, Question, Session},
};

pub enum Dialog {
    /// Some text, and keys that act on it. With no choices it is only read.
    Choose {
        title: String,
        text: Scroll,
        choices: Vec<Choice>,
        /// A choice is not taken before then, or the word "my" would merge.
        ready_at: Instant,
    },
    Reply {
        session: Box<Session>,
        editor: Editor,
    },
    Denial {
        session: Box<Session>,
        approval: Box<Approval>,
        editor: Editor,
    },
    Question {
        session: Box<Session>,
        form: Box<Form>,
        editor: Editor,
        mistake: Option<Error>,
    },
    /// Its state is the app's `task`.
    Task,
    Search(Box<Search>),
}

pub struct Choice {
    pub key: char,
    pub label: &'static str,
    /// It is taken only once all of the text has been on the screen.
    pub needs_reading: bool,
    effect: Effect,
}

enum Effect {
    Send(Box<Request>),
    Run(Vec<String>),
    Open(Box<Dialog>),
}

impl Choice {
    pub fn send(key: char, label: &'static str, request: Request) -> Self {
        Self { key, label, needs_reading: false, effect: Effect::Send(Box::new(request)) }
    }

    pub fn run(key: char, label: &'static str, arguments: Vec<String>) -> Self {
        Self { key, label, needs_reading: false, effect: Effect::Run(arguments) }
    }
}

impl Dialog {
    pub fn choose(title: String, text: &str, choices: Vec<Choice>) -> Self {
        Self::Choose { title, text: Scroll::of(text), choices, ready_at: Instant::now() + SETTLING }
    }

    pub fn read(title: &str, text: &str) -> Self {
        Self::choose(title.to_owned(), text, Vec::new())
    }

    pub fn reply(session: &Session, draft: Option<&String>) -> Self {
        let editor = Editor::lines("Write a prompt", draft.map_or("", String::as_str));
        Self::Reply { session: Box::new(session.clone()), editor }
    }

    pub fn approval(session: &Session, approval: &Approval) -> Self {
        let pick = |key, label, option: &str| Choice {
            needs_reading: true,
            ..Choice::send(key, label, answer(session, approval, option, None))
        };
        let (session_copy, approval_copy) = (Box::new(session.clone()), Box::new(approval.clone()));
        let denial = Self::Denial {
            session: session_copy,
            approval: approval_copy,
            editor: Editor::lines("Tell the agent why", ""),
        };
        let mut choices = vec![
            pick('y', "allow", "allow_once"),
            Choice::send('d', "deny", answer(session, approval, "reject_once", None)),
            Choice {
                key: 'D',
                label: "deny, and say why",
                needs_reading: false,
                effect: Effect::Open(Box::new(denial)),
            },
        ];
        let mut text = view::tool::request(&approval.tool, Palette::ON) + "\n";
        for (key, option) in ('1'..='9').zip(&approval.options) {
            text += &format!(
                "{} {}\n",
                Palette::ON.accent(&key.to_string()),
                one_line(&option.name, 2000)
            );
            choices.push(pick(key, "", &option.id));
        }
        Self::choose(format!("{} asks for permission", session.name), &text, choices)
    }

    pub fn question(session: &Session, question: &Question) -> Self {
        let form = Box::new(Form::new(question.clone()));
        Self::Question {
            session: Box::new(session.clone()),
            editor: field_for(&form),
            form,
            mistake: None,
        }
    }

    pub fn search(&mut self) -> Option<&mut Search> {
        match self {
            Self::Search(search) => Some(search),
            _ => None,
        }
    }
}

fn field_for(form: &Form) -> Editor {
    Editor::line("").masked(form.is_secret())
}

fn is_enter(key: Option<KeyEvent>, modifiers: KeyModifiers) -> bool {
    key.is_some_and(|key| key.code == KeyCode::Enter && key.modifiers == modifiers)
}

impl App {
    pub fn close_dialog(&mut self) {
        if let Some(Dialog::Reply { session, editor }) = self.dialog.take() {
            // A prompt that failed while this was open has been given back meanwhile.
            let (draft, mut text) = (self.drafts.remove(&session.id), editor.text());
            draft
                .into_iter()
                .filter(|it| !it.is_empty())
                .for_each(|it| super::app::give_back(&mut text, it));
            self.drafts.extend((!text.is_empty()).then_some((session.id, text)));
        }
        self.guard.note_stray_key();
    }

    pub fn on_dialog_input(&mut self, event: &Event) -> Option<Leave> {
        let key = event.as_key_event();
        if key.is_some_and(|key| key.code == KeyCode::Esc || is_control(&key, 'c')) {
            self.close_dialog();
            return None;
        }
        let is_submitted = is_enter(key, KeyModifiers::NONE);
        let request = match self.dialog.as_mut()? {
            Dialog::Choose { .. } => return self.on_choice(key?),
            Dialog::Task => self.task.on_input(event, &self.client)?,
            Dialog::Search(search) => {
                let found = search.on_input(event, &self.overview)?;
                self.open_found(found);
                return None;
            }
            Dialog::Reply { session, editor } => {
                let how = match key {
                    _ if is_submitted => None,
                    _ if is_enter(key, KeyModifiers::ALT) => Some("steer"),
                    Some(key) if is_control(&key, 'x') => Some("interrupt"),
                    _ => {
                        editor.on_input(event);
                        return None;
                    }
                };
                let text = Some(editor.text()).filter(|text| !text.trim().is_empty())?;
                Request::prompt(&self.client, session, text, how)
            }
            Dialog::Denial { session, approval, editor } if is_submitted => {
                let reason = Some(editor.text()).filter(|text| !text.trim().is_empty());
                let mut request = answer(session, approval, "reject_once", reason.clone());
                request.typed = reason;
                Ok(request)
            }
            Dialog::Question { session, form, editor, mistake } if is_submitted => {
                match form.take(editor.text().trim()) {
                    Ok(Some(response)) => {
                        let call = ask::question_call(session, &form.question.id, &response);
                        let request = Request::simple(session, ("answering", "answered"), call);
                        // The form is used up, so it cannot stay open even if this is not sent.
                        self.close_dialog();
                        Ok(request)
                    }
                    Ok(None) => {
                        (*editor, *mistake) = (field_for(form), None);
                        return None;
                    }
                    Err(error) => {
                        *mistake = Some(error);
                        return None;
                    }
                }
            }
            Dialog::Denial { editor, .. } | Dialog::Question { editor, .. } => {
                editor.on_input(event);
                return None;
            }
        };
        if self.send(request) {
            if matches!(self.dialog.take(), Some(Dialog::Task)) {
                self.task.clear_prompt();
            }
            self.guard.note_stray_key();
        }
        None
    }

    fn on_choice(&mut self, key: KeyEvent) -> Option<Leave> {
        let Some(Dialog::Choose { text, choices, ready_at, .. }) = &mut self.dialog else {
            return None;
        };
        let is_plain = (key.modifiers - KeyModifiers::SHIFT).is_empty();
        let chosen = choices.iter().position(|it| is_plain && key.code == KeyCode::Char(it.key));
        match (chosen, keys::command_of(&key)) {
            (Some(_), _) if !self.guard.has_passed(*ready_at) => {}
            (Some(index), _) if choices[index].needs_reading && !text.shows_end() => {}
            (Some(index), _) => {
                let effect = choices.swap_remove(index).effect;
                self.close_dialog();
                match effect {
                    Effect::Send(request) => _ = self.send(Ok(*request)),
                    Effect::Open(dialog) => self.dialog = Some(*dialog),
                    Effect::Run(arguments) => return Some(Leave::Run(arguments)),
                }
            }
            (_, Some(Command::Step(rows) | Command::Scroll(Move::Rows(rows)))) => text.by(rows),
            (_, Some(Command::Scroll(Move::Pages(pages)))) => text.by(pages * text.page()),
            (_, Some(Command::Scroll(Move::End))) => text.by(isize::MAX / 2),
            // Any other letter closes it, so that no later letter of a stray word is a choice.
            _ if matches!(key.code, KeyCode::Char(_)) => self.close_dialog(),
            _ => {}
        }
        None
    }
}
