//! A field to type in.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::{Frame, layout::Rect, style::Style, text::Line};
use ratatui_textarea::{TextArea, WrapMode};

use super::text;

/// It takes one line unless it `is_multiline`. Enter is its owner's in either case.
pub struct Editor {
    area: Box<TextArea<'static>>,
    is_multiline: bool,
}

impl Editor {
    pub fn line(placeholder: &str) -> Self {
        let mut area = Box::<TextArea>::default();
        area.set_cursor_line_style(Style::new());
        area.set_placeholder_text(placeholder);
        area.set_placeholder_style(Style::new().dim());
        Self { area, is_multiline: false }
    }

    pub fn lines(placeholder: &str, text: &str) -> Self {
        let Self { mut area, .. } = Self::line(placeholder);
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.insert_str(text);
        Self { area, is_multiline: true }
    }

    pub fn masked(mut self, is_secret: bool) -> Self {
        if is_secret {
            self.area.set_mask_char('•');
        }
        self
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub fn on_input(&mut self, event: &Event) {
        match event {
            Event::Paste(pasted) => {
                // A terminal pastes a line break as a carriage return.
                let pasted = pasted.replace("\r\n", "\n").replace('\r', "\n");
                let pasted = pasted.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "");
                self.area.insert_str(if self.is_multiline {
                    pasted
                } else {
                    pasted.trim().replace('\n', " ")
                });
            }
            Event::Key(key) if is_new_line(key) && self.is_multiline => self.area.insert_newline(),
            Event::Key(key)
                if is_new_line(key) || matches!(key.code, KeyCode::Enter | KeyCode::Tab) => {}
            // As in a shell. The widget's own Ctrl-U is an undo.
            Event::Key(key) if is_control(key, 'u') => drop(self.area.delete_line_by_head()),
            Event::Key(key) => drop(self.area.input(*key)),
            _ => {}
        }
    }

    /// The rows that its text takes, up to `most`.
    pub fn height(&self, width: u16, most: u16) -> u16 {
        let rows =
            |line: &String| text::wrap(&Line::raw(format!("{line} ")), width.into(), 0).len();
        self.area.lines().iter().take(most.into()).map(rows).sum::<usize>().min(most.into()) as u16
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, has_focus: bool) {
        self.area.set_cursor_style(if has_focus { Style::new().reversed() } else { Style::new() });
        frame.render_widget(&*self.area, area);
    }
}

pub fn is_control(key: &KeyEvent, letter: char) -> bool {
    key.code == KeyCode::Char(letter) && key.modifiers == KeyModifiers::CONTROL
}

/// Most terminals send Shift-Enter as a plain Enter, so Ctrl-J is the key that is shown.
pub fn is_new_line(key: &KeyEvent) -> bool {
    is_control(key, 'j') || (key.code == KeyCode::Enter && key.modifiers == KeyModifiers::SHIFT)
}
