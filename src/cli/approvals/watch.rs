//! `sidecall approvals watch`: one request after another, as they arrive.

use std::collections::HashSet;
use std::time::Duration;

use super::respond::respond;
use crate::cli::error::CliError;
use crate::cli::output;
use crate::cli::output::{DIM, RED, visible_lines};
use crate::cli::prompt::{PromptChoice, Terminal};
use crate::cli::terminal::{visible, wire_name};
use crate::executor::Executor;
use crate::protocol::{ApprovalListParams, ApprovalRequest, ApprovalState, Error, ListedApproval};
use crate::store::Store;
use crate::visible::approval::shown_approval;

/// The store is polled, because a sidecar of release 1 announces no request.
const POLL: Duration = Duration::from_millis(250);

/// Asks the person at the terminal about each open request, until they quit.
pub async fn ask_on_terminal(executor: &Executor) -> Result<(), CliError> {
    let terminal = Terminal::open().map_err(|_| {
        CliError::usage(
            "`sidecall approvals watch` needs a terminal. In a script, use `list`, `approve` and \
             `deny`, or `watch --json`.",
        )
    })?;
    let place = visible(&executor.store().location().to_string());
    terminal.say(&format!("{DIM}Watching {place}{DIM:#}\n"));
    let (mut skipped, mut said_idle) = (HashSet::new(), false);
    loop {
        let open = open_requests(executor).await?;
        let ids: HashSet<_> = open.iter().map(|listed| &listed.request.approval_id).collect();
        skipped.retain(|id| ids.contains(id));
        let next = open.iter().find(|listed| !skipped.contains(&listed.request.approval_id));
        if let Some(listed) = next {
            said_idle = false;
            if let more @ 1.. = open.len() - skipped.len() - 1 {
                terminal.say(&format!("\n{DIM}{more} more after this one{DIM:#}"));
            }
            match ask_about(executor, &terminal, &listed.request).await? {
                PromptEnd::Closed => {}
                PromptEnd::Skipped => _ = skipped.insert(listed.request.approval_id.clone()),
                PromptEnd::Quit => return Ok(()),
            }
            continue;
        }
        if !said_idle {
            said_idle = true;
            let again = match skipped.len() {
                0 => String::new(),
                count => format!("Enter brings back the {count} skipped; "),
            };
            terminal.say(&format!("\n{DIM}Waiting for requests. {again}q quits.{DIM:#}\n"));
        }
        match tokio::time::timeout(POLL, terminal.read_line()).await {
            Ok(Some(line)) if !matches!(line.as_str(), "q" | "quit") => skipped.clear(),
            Ok(_) => return Ok(()),
            Err(_) => {}
        }
    }
}

/// The open requests. If the database cannot be reached, this waits until it can.
async fn open_requests(executor: &Executor) -> Result<Vec<ListedApproval>, Error> {
    loop {
        match executor.approvals(&ApprovalListParams::default()).await {
            Err(error) if error.data.is_outage => tokio::time::sleep(POLL).await,
            listed => return Ok(listed?.approvals),
        }
    }
}

/// What became of the request that the person was shown.
enum PromptEnd {
    Closed,
    Skipped,
    Quit,
}

async fn ask_about(
    executor: &Executor,
    terminal: &Terminal,
    request: &ApprovalRequest,
) -> Result<PromptEnd, Error> {
    let mut refused_edit = None;
    loop {
        let choice = tokio::select! {
            choice = terminal.ask(request, refused_edit.take()) => choice,
            state = closed(executor.store(), &request.approval_id) => {
                let what = match state? {
                    Some(ApprovalState::Approved | ApprovalState::Used) => "approved elsewhere".into(),
                    Some(ApprovalState::Denied) => "denied elsewhere".into(),
                    state => state.map_or("gone".into(), |state| wire_name(&state)),
                };
                terminal.say(&format!("\nThis request is {what}. Press Enter to go on. "));
                // An answer that the person was typing must not be taken for the next request.
                let line = terminal.read_line().await;
                return Ok(if line.is_some() { PromptEnd::Closed } else { PromptEnd::Quit });
            }
        };
        let answer = match choice {
            PromptChoice::Answer(answer) => answer,
            PromptChoice::Skip => return Ok(PromptEnd::Skipped),
            PromptChoice::Quit => return Ok(PromptEnd::Quit),
        };
        refused_edit.clone_from(&answer.arguments);
        match respond(executor, answer).await {
            Ok(receipt) => {
                terminal.say(&format!("{receipt}\n"));
                return Ok(PromptEnd::Closed);
            }
            Err(error) => {
                terminal.say(&format!("{RED}error:{RED:#} {}\n", visible_lines(&error.message)));
            }
        }
        if state_of(executor.store(), &request.approval_id).await? != Some(ApprovalState::Open) {
            return Ok(PromptEnd::Closed);
        }
    }
}

async fn state_of(store: &Store, id: &str) -> Result<Option<ApprovalState>, Error> {
    Ok(store.approval(id).await?.map(|approval| approval.state))
}

/// Resolves once a request is no longer open.
async fn closed(store: &Store, id: &str) -> Result<Option<ApprovalState>, Error> {
    loop {
        tokio::time::sleep(POLL).await;
        match state_of(store, id).await {
            Ok(Some(ApprovalState::Open)) => {}
            Err(error) if error.data.is_outage => {}
            closed => return closed,
        }
    }
}

/// Prints each open request once, as a line of JSON.
pub async fn print_as_json(executor: &Executor) -> Result<(), CliError> {
    let mut printed = HashSet::new();
    loop {
        let open = open_requests(executor).await?;
        for listed in open.iter().filter(|listed| !printed.contains(&listed.request.approval_id)) {
            if !output::json(&shown_approval(listed.clone())) {
                return Ok(());
            }
        }
        printed = open.into_iter().map(|listed| listed.request.approval_id).collect();
        tokio::time::sleep(POLL).await;
    }
}
