//! Terminal programs. `setup` says what to run and type, `pump` turns the output into reports,
//! `screen` is what a person would see, `plain` speeds a flood of lines past it, and `terminal` lets
//! one look and type.

mod plain;
mod pump;
mod screen;
mod setup;
mod terminal;

pub use self::terminal::Terminal;
pub(super) use self::{
    pump::Pump,
    setup::Setup,
    terminal::{SharedTerminal, Terminals},
};

/// No output and no size breaks a screen. The byte 0xFF, and the two after it, resize it.
#[cfg(any(test, fuzzing))]
pub fn fuzz_screen(output: &[u8]) {
    let mut screen = screen::Screen::new(None);
    screen.resize(6, 12);
    for (index, part) in output.split(|&byte| byte == 0xFF).enumerate() {
        if let (1.., [rows, cols, ..]) = (index, part) {
            screen.resize(2 + u16::from(rows % 16), 2 + u16::from(cols % 32));
        }
        screen.write(part);
        assert!(!screen.take_new_text(index % 2 == 0).contains('\x1b'));
    }
    screen::Screen::new(Some(screen.save()));
}
