//! One open session. Its task takes the editor's messages and the transcript's events in turn, so
//! a cancel cannot overtake its prompt, nor a turn's end the news that it was accepted.

mod asking;
mod following;
mod opening;

use std::{collections::BTreeMap, rc::Rc};

use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::mpsc;

pub use self::asking::read_response;
use super::{
    Face,
    requests::Ask,
    settings::{APPROVE, MODE, Settings},
    updates::Updates,
};
use crate::{
    cli::{client::Call, stream::EventStream},
    model::{
        Code, Error, McpServers, Prompt, Response, Result, Session, SessionStatus, Turn, TurnOrigin,
    },
    os,
};

pub enum Input {
    /// A request, with its id.
    Ask(Value, Ask),
    Cancel,
    Answer {
        approval: String,
        option: String,
    },
    Respond {
        question: String,
        response: Response,
    },
}

struct Open {
    face: Rc<Face>,
    /// What the editor calls it.
    name: String,
    /// As last read.
    session: Session,
    servers: McpServers,
    /// None after the daemon was stopped, until the next prompt.
    events: Option<EventStream>,
    cursor: u64,
    /// The editor's unanswered prompts, by turn.
    prompts: BTreeMap<u32, Value>,
    /// The same for the prompts that it has asked to have steered.
    steers: BTreeMap<u32, Value>,
    /// The ids of our requests to the editor that it has not answered.
    asked: Vec<String>,
    settings: Settings,
    /// The options as the editor has them.
    shown: Value,
    updates: Updates,
}

/// The first of `inbox` opens the session. If that fails, all of it is refused.
pub async fn serve(face: Rc<Face>, name: String, mut inbox: mpsc::Receiver<Input>) {
    let mut open = match Open::find(face.clone(), name).await {
        Ok(open) => open,
        Err(error) => return refuse_all(&face, inbox, error).await,
    };
    if let Some(Input::Ask(id, ask)) = inbox.recv().await
        && let Err(error) = open.on_request(&id, ask).await
    {
        inbox.close();
        face.respond(&id, Err(error.clone())).await;
        return refuse_all(&face, inbox, error).await;
    }
    loop {
        let events = async {
            match &mut open.events {
                Some(events) => events.next().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            input = inbox.recv() => match input {
                Some(input) => open.on_input(input).await,
                None => return,
            },
            batch = events => match batch {
                Ok(batch) => open.on_events(batch).await,
                Err(error) => open.on_stream_lost(error).await,
            },
        }
    }
}

async fn refuse_all(face: &Face, mut inbox: mpsc::Receiver<Input>, error: Error) {
    inbox.close();
    while let Some(input) = inbox.recv().await {
        if let Input::Ask(id, _) = input {
            face.respond(&id, Err(error.clone())).await;
        }
    }
}

impl Open {
    async fn find(face: Rc<Face>, name: String) -> Result<Self> {
        face.client.start_stopped_daemon().await?;
        Ok(Self {
            session: face.client.session(&name).await?,
            face,
            name,
            servers: McpServers::default(),
            events: None,
            cursor: 0,
            prompts: BTreeMap::new(),
            steers: BTreeMap::new(),
            asked: Vec::new(),
            settings: Settings::default(),
            shown: Value::Null,
            updates: Updates::default(),
        })
    }

    fn call(&self, method: Method, rest: &[&str]) -> Call {
        Call::on(method, self.session.id.as_str(), rest).repeatable()
    }

    async fn on_input(&mut self, input: Input) {
        let told = match input {
            Input::Ask(id, ask) => {
                if let Err(error) = self.on_request(&id, ask).await {
                    self.face.respond(&id, Err(error)).await;
                }
                Ok(())
            }
            Input::Cancel => self.cancel().await,
            Input::Answer { approval, option } => self.answer(&approval, option).await,
            Input::Respond { question, response } => self.respond(&question, response).await,
        };
        match told {
            Err(error) if error.code != Code::AlreadyAnswered => self.notice(&error.message).await,
            _ => {}
        }
    }

    /// The stream may have given up on a stopped daemon just as a prompt started the next one.
    async fn on_stream_lost(&mut self, error: Error) {
        let (client, id) = (&self.face.client, &self.session.id);
        if error.code == Code::DaemonUnavailable && client.session(id.as_str()).await.is_ok() {
            self.events = None;
            self.follow();
        } else {
            self.events = None;
            self.fail_prompts(&error).await;
        }
    }

    /// Either fails, or sees to it that the request is answered.
    async fn on_request(&mut self, id: &Value, ask: Ask) -> Result<()> {
        let result = match ask {
            Ask::Open(how, servers) => return self.open(id, how, servers).await,
            Ask::Prompt(prompt) => return self.prompt(id, prompt).await,
            Ask::Steer(prompt) => return self.steer(id, prompt).await,
            Ask::SetMode(mode) => self.settings.choose(MODE, mode).map(|()| json!({}))?,
            Ask::SetOption { option, value } => {
                self.settings.choose(&option, value.clone())?;
                // A run's credential sets a policy only with a turn.
                if option == APPROVE && !self.face.is_in_run {
                    self.face.client.start_stopped_daemon().await?;
                    let call = self.call(Method::PUT, &["policy"]).body(json!({"approve": value}));
                    self.session = self.face.client.call(call).await?;
                    self.settings.on_policy_set(&self.session);
                }
                json!({"configOptions": self.settings.config_options()})
            }
        };
        self.show_settings().await;
        self.face.respond(id, Ok(result)).await;
        Ok(())
    }

    async fn prompt(&mut self, id: &Value, prompt: Prompt) -> Result<()> {
        let client = &self.face.client;
        client.start_stopped_daemon().await?;
        // The daemon has these two in memory only, and may have been restarted.
        let mut body = json!({"environment": client.environment(), "mcp_servers": self.servers});
        (body["prompt"], body["key"]) = (json!(prompt), os::random_hex(16)?.into());
        self.settings.add_to(&mut body);
        let turn: Turn = client.call(self.call(Method::POST, &["turns"]).body(body)).await?;
        self.settings.on_sent();
        self.prompts.insert(turn.number, id.clone());
        self.follow();
        Ok(())
    }

    /// A prompt that the agent does not take stays queued, and the editor sees that turn as any other.
    async fn steer(&mut self, id: &Value, prompt: Prompt) -> Result<()> {
        let client = &self.face.client;
        let status = client.summary(self.session.id.as_str()).await?.status;
        if !matches!(
            status,
            SessionStatus::Running | SessionStatus::Waiting | SessionStatus::Queued
        ) {
            let idle = json!({"outcome": "promptRequired", "reason": "noRunningTurn"});
            self.face.respond(id, Ok(idle)).await;
            return Ok(());
        }
        let body = json!({"prompt": prompt, "steer": true, "key": os::random_hex(16)?});
        let turn: Turn = client.call(self.call(Method::POST, &["turns"]).body(body)).await?;
        self.steers.insert(turn.number, id.clone());
        self.follow();
        Ok(())
    }

    fn follow(&mut self) {
        let (client, in_pieces) = (&self.face.client, self.face.editor.get().pieces);
        let open = || EventStream::open_with(client, &self.session.id, self.cursor, in_pieces);
        self.events.get_or_insert_with(open);
    }

    /// The editor's own turns, last first so that none starts; with none, the one that it watches.
    /// An editor offers to cancel only its own prompt, so that also ends the agent's own work.
    async fn cancel(&self) -> Result<()> {
        let own = self.prompts.keys().rev().map(Some);
        for turn in own.chain(self.prompts.is_empty().then_some(None)) {
            let call = Call::on(Method::POST, self.session.id.as_str(), &["cancel"]);
            let call = if turn.is_some() { call.repeatable() } else { call };
            self.face.client.call::<Session>(call.body(json!({"turn": turn}))).await?;
        }
        let session = self.face.client.session(self.session.id.as_str()).await?;
        let is_own_work = |it: &&Turn| it.origin == TurnOrigin::Agent && !it.status.has_ended();
        if let Some(turn) = session.turns.iter().flatten().find(is_own_work) {
            let call = self.call(Method::POST, &["cancel"]).body(json!({"turn": turn.number}));
            self.face.client.call::<Session>(call.repeatable()).await?;
        }
        Ok(())
    }
}
