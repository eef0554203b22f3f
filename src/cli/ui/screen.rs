//! Taking the terminal over, and giving it back however the program ends.

use std::{io, sync::Once};

use crossterm::{
    cursor::Show,
    event::{DisableBracketedPaste, EnableBracketedPaste},
    execute,
    terminal::{self, EnterAlternateScreen, LeaveAlternateScreen},
};
use ratatui::{Terminal, backend::CrosstermBackend, style::Color};

use super::{app::App, draw};
use crate::model::{Error, Result};

pub struct Screen {
    terminal: Terminal<CrosstermBackend<io::BufWriter<io::Stdout>>>,
    has_colour: bool,
    _restore: Restore,
}

struct Restore;

impl Drop for Restore {
    fn drop(&mut self) {
        restore();
    }
}

/// It fails only if the terminal has gone.
fn restore() {
    if terminal::is_raw_mode_enabled().unwrap_or(false) {
        let _ = execute!(io::stdout(), DisableBracketedPaste, LeaveAlternateScreen, Show);
        let _ = terminal::disable_raw_mode();
    }
}

fn failed(error: io::Error) -> Error {
    Error::io("use the terminal", error)
}

impl Screen {
    pub fn enter() -> Result<Self> {
        // A panic's message is printed before anything is dropped, and would go with the screen.
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                restore();
                report(panic);
            }));
        });
        terminal::enable_raw_mode().map_err(failed)?;
        let _restore = Restore;
        execute!(
            io::stdout(),
            EnterAlternateScreen,
            terminal::Clear(terminal::ClearType::All),
            EnableBracketedPaste
        )
        .map_err(failed)?;
        let terminal = Terminal::new(CrosstermBackend::new(io::BufWriter::new(io::stdout())))
            .map_err(failed)?;
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Ok(Self { terminal, has_colour, _restore })
    }

    pub fn draw(&mut self, app: &mut App) -> Result<()> {
        let drawn = self.terminal.draw(|frame| {
            draw::all(frame, app);
            // Bold, dim and reverse stay, and no state is told by its colour alone.
            for cell in frame.buffer_mut().content.iter_mut().filter(|_| !self.has_colour) {
                cell.set_fg(Color::Reset).set_bg(Color::Reset);
            }
        });
        drawn.map(drop).map_err(failed)
    }
}
