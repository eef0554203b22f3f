//! `hostler acp`: an ACP agent whose sessions are the daemon's, so they outlive the editor.

mod listing;
mod requests;
mod session;
mod settings;
mod updates;

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
};

use reqwest::Method;
use serde_json::{Value, json};
use tokio::{sync::mpsc, task::JoinSet};

use self::{
    requests::{Editor, Place, Request},
    session::Input,
};
use super::{
    Shell,
    client::{Call, Client, run_credential},
    exit::{self, Outcome},
    rpc::{self, Connection, Message, Peer},
};
use crate::{
    model::{ApprovalPolicy, Code, Error, Result, Session},
    os,
};

const PROTOCOL_VERSION: u64 = 1;
const AUTH_REQUIRED: i64 = -32000;
const RESOURCE_NOT_FOUND: i64 = -32002;
/// Open sessions, and requests that belong to none.
const TASKS: usize = 256;
/// Messages that wait for one session's task.
const INBOX: usize = 128;

struct Face {
    client: Client,
    peer: Peer,
    agent: Option<String>,
    approve: Option<ApprovalPolicy>,
    is_in_run: bool,
    editor: Cell<Editor>,
    /// By the id that the editor uses. None once the editor has left.
    sessions: RefCell<Option<HashMap<String, mpsc::Sender<Input>>>>,
}

pub async fn serve(
    shell: &Shell,
    agent: Option<String>,
    approve: Option<ApprovalPolicy>,
) -> Outcome {
    let client = Client::connect(shell).await?;
    let mut connection = Connection::on_stdio();
    let face = Rc::new(Face {
        client,
        peer: connection.peer.clone(),
        agent,
        approve,
        is_in_run: run_credential(&shell.home).is_some(),
        editor: Cell::default(),
        sessions: RefCell::new(Some(HashMap::new())),
    });
    let mut tasks = JoinSet::new();
    while let Some(message) = connection.next().await {
        while tasks.try_join_next().is_some() {}
        match message {
            Message::Request { id, method, params } => {
                let Some(request) = Request::parse(&method, params).transpose() else {
                    face.peer.refuse_method(&id).await;
                    continue;
                };
                match request.and_then(|request| face.take(&id, request, &mut tasks)) {
                    Ok(None) => {}
                    Ok(Some(result)) => face.respond(&id, Ok(result)).await,
                    Err(error) => face.respond(&id, Err(error)).await,
                }
            }
            Message::Notification { method, params } if method == "session/cancel" => {
                face.tell(params["sessionId"].as_str().unwrap_or_default(), Input::Cancel).await;
            }
            Message::Notification { .. } => {}
            Message::Response { id, result } => {
                if let Some((session, input)) = session::read_response(&id, result) {
                    face.tell(session, input).await;
                }
            }
        }
    }
    // Each session's task ends with its inbox, and leaves the session as it is.
    face.sessions.take();
    drop(face);
    connection.finish(tasks).await;
    Ok(exit::DONE)
}

impl Face {
    /// Answers a request, or hands it to a task that will.
    fn take(
        self: &Rc<Self>,
        id: &Value,
        request: Request,
        tasks: &mut JoinSet<()>,
    ) -> Result<Option<Value>> {
        let (face, id) = (self.clone(), id.clone());
        match request {
            Request::Initialize(editor) => {
                self.editor.set(editor);
                return Ok(Some(capabilities(editor)));
            }
            // The editor has run the only login on offer itself. The next run finds what it saved.
            Request::Authenticate if self.editor.get().terminal_login => {
                return Ok(Some(json!({})));
            }
            Request::Authenticate => {
                let error = Error::new(Code::Unsupported, "a login needs a terminal");
                return Err(error.with_hint("run `hostler login AGENT` in one"));
            }
            Request::Session { session, ask } if self.inbox(&session).is_some() => {
                let inbox = self.inbox(&session).ok_or_else(not_open)?;
                inbox.try_send(Input::Ask(id, ask)).map_err(|_| rpc::busy())?;
            }
            _ if tasks.len() >= TASKS => return Err(rpc::busy()),
            Request::Session { session, ask } if ask.opens() => {
                let inbox = self.register(&session, Input::Ask(id, ask));
                tasks.spawn_local(session::serve(face, session, inbox));
            }
            Request::Session { .. } => return Err(not_open()),
            Request::New(place) => drop(tasks.spawn_local(face.begin(id, place))),
            Request::List(query) => drop(tasks.spawn_local(async move {
                face.respond(&id, listing::list(&face, query).await).await;
            })),
        }
        Ok(None)
    }

    fn inbox(&self, session: &str) -> Option<mpsc::Sender<Input>> {
        self.sessions.borrow().as_ref()?.get(session).filter(|inbox| !inbox.is_closed()).cloned()
    }

    fn register(&self, session: &str, first: Input) -> mpsc::Receiver<Input> {
        let (sender, inbox) = mpsc::channel(INBOX);
        let _ = sender.try_send(first);
        if let Some(sessions) = self.sessions.borrow_mut().as_mut() {
            sessions.retain(|_, inbox| !inbox.is_closed());
            sessions.insert(session.to_owned(), sender);
        }
        inbox
    }

    /// These have no answer in which to refuse them, so they wait for room.
    async fn tell(&self, session: &str, input: Input) {
        if let Some(inbox) = self.inbox(session) {
            let _ = inbox.send(input).await;
        }
    }

    async fn begin(self: Rc<Self>, id: Value, place: Place) {
        match self.create(&place).await {
            Ok(session) => {
                let name = session.id.to_string();
                let ask = requests::Ask::Open(requests::Opening::New, place.servers);
                let inbox = self.register(&name, Input::Ask(id, ask));
                session::serve(self, name, inbox).await;
            }
            Err(error) => self.respond(&id, Err(error)).await,
        }
    }

    async fn create(&self, place: &Place) -> Result<Session> {
        self.client.start_stopped_daemon().await?;
        let mut body = json!({
            "agent": self.agent,
            "approve": self.approve,
            "cwd": place.cwd,
            "worktree": false,
            "key": os::random_hex(16)?,
            "environment": self.client.environment(),
        });
        if !place.directories.is_empty() || place.instructions.is_some() {
            (body["add_dirs"], body["instructions"]) =
                (json!(place.directories), json!(place.instructions));
        }
        self.client.call(Call::new(Method::POST, &["sessions"]).body(body).repeatable()).await
    }

    async fn respond(&self, id: &Value, result: Result<Value>) {
        match result {
            Ok(result) => self.peer.answer(id, result).await,
            Err(error) => {
                let number = match error.code {
                    Code::AuthRequired => AUTH_REQUIRED,
                    Code::NotFound => RESOURCE_NOT_FOUND,
                    _ => rpc::number_of(&error),
                };
                self.peer.refuse(id, number, &error).await;
            }
        }
    }
}

fn not_open() -> Error {
    Error::new(Code::NotFound, "that session is not open").with_hint("load or resume it first")
}

/// `session/close` is left out: it must cancel the work, and an editor may send it as it leaves.
fn capabilities(editor: Editor) -> Value {
    let login = json!({
        "id": "login",
        "name": "Log in",
        "description": "Runs the agent's own login",
        "type": "terminal",
        "args": ["--login"],
    });
    json!({
        "protocolVersion": PROTOCOL_VERSION,
        "agentInfo": {"name": "hostler", "title": "Hostler", "version": env!("CARGO_PKG_VERSION")},
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": {"image": true, "audio": true, "embeddedContext": true},
            "mcpCapabilities": {"http": true},
            "sessionCapabilities": {"list": {}, "resume": {}, "additionalDirectories": {}, "systemPrompt": {}},
        },
        "authMethods": Value::from_iter(editor.terminal_login.then_some(login)),
        "_meta": {"steering": {"supported": true}},
    })
}
