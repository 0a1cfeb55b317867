//! Asking a person about one call, on the controlling terminal.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use anstream::AutoStream;
use futures_util::future::BoxFuture;
use rustix::termios::{QueueSelector, tcflush};
use serde_json::Value;

use super::output::{BOLD, DIM, RED, YELLOW, visible_lines};
use super::terminal::{self, visible};
use crate::executor::{Approver, Question, Reply};
use crate::protocol::{ApprovalMode, ApprovalRequest, Decision, Json, RespondParams};
use crate::visible::approval::{Appearance, RequestText};

const TERMINAL: &str = "/dev/tty";

/// A value shows this many lines until the whole of it is asked for.
const LINES_PER_VALUE: usize = 12;

pub fn has_terminal() -> bool {
    Terminal::open().is_ok()
}

/// Asks the person who made the call. A request in another mode than `wait` is for someone else,
/// unless a rule names this person.
pub struct TerminalApprover;

impl Approver for TerminalApprover {
    fn ask<'a>(&'a self, question: Question<'a>) -> BoxFuture<'a, Reply> {
        let is_named = question.request.approvers.iter().flatten().any(|it| *it == user_name());
        if question.request.mode != ApprovalMode::Wait && !(is_named && has_terminal()) {
            return Box::pin(std::future::pending());
        }
        Box::pin(async move {
            let Ok(terminal) = Terminal::open() else { return Reply::Dismissed };
            if let Some(refusal) = question.refusal {
                terminal.say(&format!("{RED}error:{RED:#} {}\n", visible_lines(&refusal.message)));
            }
            match terminal.ask(question.request, None).await {
                PromptChoice::Answer(answer) => Reply::Answered(answer),
                PromptChoice::Skip | PromptChoice::Quit => Reply::Dismissed,
            }
        })
    }
}

/// Who is at the keyboard, for the ledger.
pub fn user_name() -> String {
    let named = ["USER", "LOGNAME"].iter().find_map(|name| variable(name));
    named.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

pub enum PromptChoice {
    Answer(RespondParams),
    Skip,
    /// The person has quit, or the input has ended.
    Quit,
}

pub struct Terminal {
    /// Opened without blocking, so that a question can be withdrawn.
    input: File,
    output: File,
}

impl Terminal {
    pub fn open() -> io::Result<Self> {
        let input = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(TERMINAL)?;
        Ok(Self { input, output: OpenOptions::new().read(true).write(true).open(TERMINAL)? })
    }

    /// Writes styled text as it is: the caller makes other people's words visible.
    pub fn say(&self, text: &str) {
        if let Ok(output) = self.output.try_clone() {
            let _ = AutoStream::auto(output).write_all(text.as_bytes());
        }
    }

    /// Shows a request, and reads the person's choice. If they edit the arguments, the editor
    /// starts from `refused_edit`, if there is one.
    pub async fn ask(&self, request: &ApprovalRequest, refused_edit: Option<Json>) -> PromptChoice {
        // What was typed before this request appeared was not meant for it.
        let _ = tcflush(&self.input, QueueSelector::IFlush);
        let mut edit: Option<Json> = None;
        let refused_edit = refused_edit.and_then(|edit| crate::json::parse(edit.text()).ok());
        let mut draft = refused_edit.as_ref().map(editable);
        let mut shortened = self.show(request, None, LINES_PER_VALUE);
        let answer = |decision, arguments, reason| {
            let approval_id = request.approval_id.clone();
            PromptChoice::Answer(RespondParams {
                approval_id,
                decision,
                arguments,
                reason,
                by: Some(user_name()),
            })
        };
        loop {
            let view = if shortened { ", [v]iew all" } else { "" };
            let call = if edit.is_some() { "the edited call" } else { "it" };
            self.say(&format!(
                "{BOLD}Approve {call}?{BOLD:#} [y]es, [n]o, [e]dit{view}, [s]kip, [q]uit: "
            ));
            let Some(line) = self.read_line().await else { return PromptChoice::Quit };
            match line.to_lowercase().as_str() {
                "y" | "yes" | "a" | "approve" => return answer(Decision::Approve, edit, None),
                "n" | "no" | "d" | "deny" => {
                    self.say("Reason, for the model (optional): ");
                    let reason = self.read_line().await.filter(|reason| !reason.is_empty());
                    return answer(Decision::Deny, None, reason);
                }
                "e" | "edit" => match self.edit(&request.call.arguments, &mut draft).await {
                    Ok(edited) => {
                        edit = edited;
                        shortened = self.show(request, edit.as_ref(), LINES_PER_VALUE);
                    }
                    Err(problem) => self.say(&format!("{RED}{}{RED:#}\n", visible(&problem))),
                },
                "v" | "view" => shortened = self.show(request, edit.as_ref(), usize::MAX),
                "s" | "skip" => return PromptChoice::Skip,
                "q" | "quit" => return PromptChoice::Quit,
                _ => {}
            }
        }
    }

    /// Shows a request with at most `max_lines` of each value. True if some lines were left out.
    fn show(&self, request: &ApprovalRequest, edit: Option<&Json>, max_lines: usize) -> bool {
        let columns = terminal::columns(&self.output).unwrap_or(80);
        let appearance = Appearance {
            columns: Some(columns),
            max_lines,
            quiet: DIM,
            strong: BOLD,
            warning: YELLOW,
        };
        let (id, left) =
            (terminal::short_id(&request.approval_id), terminal::time_left(request.expires_at));
        let rendering = RequestText::new(request, edit, appearance);
        self.say(&format!("\n{DIM}{id} · {left} left{DIM:#}\n{}\n", rendering.text));
        rendering.is_shortened
    }

    /// The next line, trimmed. `None` at the end of input.
    pub async fn read_line(&self) -> Option<String> {
        let (mut line, mut byte) = (Vec::new(), [0]);
        loop {
            match (&self.input).read(&mut byte) {
                Ok(1) if byte == *b"\n" || byte == *b"\r" => {
                    return Some(String::from_utf8_lossy(&line).trim().to_owned());
                }
                Ok(1) => line.push(byte[0]),
                // The terminal is polled on a timer, because macOS's kqueue and poll refuse one.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    tokio::time::sleep(Duration::from_millis(25)).await;
                }
                _ => {
                    self.say("\n");
                    return None;
                }
            }
        }
    }

    /// The arguments as the editor left them; `None` if they are as they were. `draft` keeps the
    /// text for the next try, so that a typing mistake does not cost the whole edit.
    async fn edit(&self, asked: &Json, draft: &mut Option<String>) -> Result<Option<Json>, String> {
        let asked = crate::json::parse(asked.text()).map_err(|error| error.to_string())?;
        let text = draft.get_or_insert_with(|| editable(&asked));
        *text = self.run_editor(text).map_err(|error| format!("The editor failed: {error}."))?;
        // Lets whoever asked notice that the request has ended meanwhile.
        tokio::task::yield_now().await;
        match crate::json::parse(text) {
            Ok(edited) if edited == asked => Ok(None),
            Ok(edited @ Value::Object(_)) => Ok(Some(Json::of(&edited))),
            Ok(_) => Err("The arguments must be a JSON object. Your text is kept.".to_owned()),
            Err(error) => Err(format!("That is not JSON: {error}. Your text is kept.")),
        }
    }

    /// Blocks on purpose: nothing else may write to the terminal while the editor has it.
    fn run_editor(&self, text: &str) -> io::Result<String> {
        let file = tempfile::Builder::new().prefix("arguments-").suffix(".json").tempfile()?;
        std::fs::write(file.path(), text)?;
        let editor =
            variable("VISUAL").or_else(|| variable("EDITOR")).unwrap_or_else(|| "vi".to_owned());
        // Through the shell, as git does it, since the variable may hold flags.
        let mut shell = std::process::Command::new("/bin/sh");
        crate::sandbox::withhold_our_variables(&mut shell);
        let status = shell
            .args(["-c", &format!("{editor} \"$1\""), "sh"])
            .arg(file.path())
            .stdin(self.output.try_clone()?)
            .stdout(self.output.try_clone()?)
            .stderr(self.output.try_clone()?)
            .status()?;
        if !status.success() {
            return Err(io::Error::other(format!("`{editor}` ended with {status}")));
        }
        std::fs::read_to_string(file.path())
    }
}

fn editable(arguments: &Value) -> String {
    terminal::visible_json(&format!("{arguments:#}\n"))
}
