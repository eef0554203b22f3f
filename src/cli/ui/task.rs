//! The form that starts a session.

use crossterm::event::{Event, KeyCode, KeyModifiers};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Stylize,
    text::Line,
    widgets::Paragraph,
};
use reqwest::Method;
use serde_json::json;

use super::{
    editor::Editor,
    feeds::{Feed, next_of},
    overview::Overview,
    requests::Request,
};
use crate::{
    cli::{
        client::{Call, Client},
        view::one_line,
    },
    model::{AgentInfo, AgentState, Error, NodeInfo, Result},
};

const PLACEHOLDER: &str = "What should the agent do?";
/// Shown for a field that is left to the daemon's configuration.
const DEFAULT: &str = "default";
const PROJECT: usize = 0;
const AGENT: usize = 1;
const NODE: usize = 3;

struct Field {
    label: &'static str,
    /// Its name in the request.
    key: &'static str,
    values: Vec<String>,
    picked: Option<String>,
}

impl Field {
    fn new(label: &'static str, key: &'static str, values: &[&str]) -> Self {
        Self {
            label,
            key,
            values: values.iter().map(|it| (*it).to_owned()).collect(),
            picked: None,
        }
    }

    fn value(&self) -> Option<&String> {
        self.picked.as_ref().or(self.values.first())
    }

    fn step(&mut self, by: isize) {
        let at = self.values.iter().position(|value| Some(value) == self.value()).unwrap_or(0);
        let next = (at as isize + by).rem_euclid(self.values.len().max(1) as isize);
        self.picked = self.values.get(next.unsigned_abs()).cloned();
    }
}

pub struct Task {
    prompt: Editor,
    fields: [Field; 4],
    /// The field that has the keys; none while the prompt does.
    focus: Option<usize>,
    here: Option<String>,
    agents_call: Call,
    offers: Option<Feed<(Vec<AgentInfo>, Vec<NodeInfo>)>>,
}

impl Task {
    pub fn new(here: Option<String>, agents_call: Call) -> Self {
        let fields = [
            Field::new("Project", "cwd", &[]),
            Field::new("Agent", "agent", &[DEFAULT]),
            Field::new("Approvals", "approve", &[DEFAULT, "ask", "edits", "all", "deny"]),
            Field::new("Node", "node", &[DEFAULT]),
        ];
        Self {
            prompt: Editor::lines(PLACEHOLDER, ""),
            fields,
            focus: None,
            here,
            agents_call,
            offers: None,
        }
    }

    pub fn open(&mut self, client: &Client, overview: &Overview) {
        let sessions = overview.selected().into_iter().chain(overview.sessions());
        let projects =
            sessions.filter_map(|it| it.placement.project.as_ref()?.to_str().map(str::to_owned));
        let projects: indexmap::IndexSet<_> =
            self.here.clone().into_iter().chain(projects).collect();
        (self.fields[PROJECT].values, self.focus) = (projects.into_iter().collect(), None);
        let (client, agents) = (client.clone(), self.agents_call.clone());
        // Without an answer the defaults are still on offer, and starting says what is wrong.
        self.offers = Some(Feed::once(async move {
            let (agents, nodes) =
                tokio::join!(client.call(agents), client.call(Call::new(Method::GET, &["nodes"])));
            (agents.unwrap_or_default(), nodes.unwrap_or_default())
        }));
    }

    pub async fn take_next_message(&mut self) {
        let (mut agents, nodes) = next_of(self.offers.as_mut()).await;
        agents.retain(|agent| agent.state == AgentState::Ready);
        agents.sort_by_key(|agent| !agent.default);
        let unnamed =
            (!agents.first().is_some_and(|agent| agent.default)).then(|| DEFAULT.to_owned());
        self.fields[AGENT].values =
            unnamed.into_iter().chain(agents.into_iter().map(|it| it.name)).collect();
        self.fields[NODE].values =
            [DEFAULT.to_owned()].into_iter().chain(nodes.into_iter().map(|it| it.name)).collect();
    }

    pub fn text(&self) -> String {
        self.prompt.text()
    }

    pub fn clear_prompt(&mut self) {
        self.prompt = Editor::lines(PLACEHOLDER, "");
    }

    pub fn give_back(&mut self, text: String) {
        let mut typed = self.text();
        super::app::give_back(&mut typed, text);
        self.prompt = Editor::lines(PLACEHOLDER, &typed);
    }

    /// Returns the request once the form is submitted.
    pub fn on_input(&mut self, event: &Event, client: &Client) -> Option<Result<Request>> {
        let key = event.as_key_event();
        match (key.map(|key| key.code), self.focus) {
            (Some(KeyCode::Enter), _)
                if key.is_some_and(|key| key.modifiers == KeyModifiers::NONE) =>
            {
                return (!self.text().trim().is_empty()).then(|| self.request(client));
            }
            (Some(KeyCode::Tab), None) => self.focus = Some(0),
            (Some(KeyCode::Tab | KeyCode::Down), Some(at)) => {
                self.focus = Some(at + 1).filter(|next| *next < self.fields.len())
            }
            (Some(KeyCode::BackTab), None) => self.focus = Some(self.fields.len() - 1),
            (Some(KeyCode::BackTab | KeyCode::Up), Some(at)) => self.focus = at.checked_sub(1),
            (Some(KeyCode::Right | KeyCode::Char(' ')), Some(at)) => self.fields[at].step(1),
            (Some(KeyCode::Left), Some(at)) => self.fields[at].step(-1),
            _ => {
                self.focus = None;
                self.prompt.on_input(event);
            }
        }
        None
    }

    fn request(&self, client: &Client) -> Result<Request> {
        if self.fields[PROJECT].value().is_none() {
            let error = Error::invalid("no project is known on that machine");
            return Err(error.with_hint("`hostler ui -C DIR` names one"));
        }
        let mut body = json!({"prompt": self.text()});
        for field in &self.fields {
            field
                .value()
                .filter(|it| *it != DEFAULT)
                .into_iter()
                .for_each(|value| body[field.key] = json!(value));
        }
        Request::create(client, body, self.text())
    }

    pub fn height(&self, width: u16) -> u16 {
        self.prompt.height(width, 8).max(3) + self.fields.len() as u16
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let [prompt, fields] = area.layout(&Layout::vertical([
            Constraint::Fill(1),
            Constraint::Length(self.fields.len() as u16),
        ]));
        self.prompt.draw(frame, prompt, self.focus.is_none());
        let line = |(index, field): (usize, &Field)| {
            let room = usize::from(area.width).saturating_sub(15);
            // The end of a path says the most.
            let value = one_line(
                crate::model::tail(field.value().map_or("none", String::as_str), room),
                room,
            );
            let value = if self.focus == Some(index) {
                format!("< {value} >").reversed()
            } else {
                format!("  {value}").into()
            };
            Line::from(vec![format!("{:<10}", field.label).dim(), value])
        };
        frame.render_widget(
            Paragraph::new(self.fields.iter().enumerate().map(line).collect::<Vec<_>>()),
            fields,
        );
    }
}
