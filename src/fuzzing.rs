//! The properties that the targets in `fuzz/` check, for any input. Built only by `cargo fuzz`.

use std::collections::HashSet;

use bytes::{Bytes, BytesMut};
use serde_json::{Value, json};
use tokio_util::codec::Decoder;

use crate::config::{ArgvTemplate, Limits};
use crate::diagnostic::{Diagnostic, Report, SourceFile};
use crate::protocol::LoadParams;
use crate::rpc::{Codec, Frame, Framing, Incoming, Message, Peer, error_response};
use crate::transcript::{Folder, Stage};
use crate::{agents, json, transcript};

/// Frames do not depend on how the bytes arrive, JSON survives either framing, and a message is
/// taken for a request exactly if it is one. The first two bytes choose a limit and a split.
pub fn framing(input: &[u8]) {
    let [limit, split, bytes @ ..] = input else { return };
    let limit = 8 + usize::from(*limit) * 2;
    let whole = frames(limit, [bytes]);
    assert_eq!(whole, frames(limit, bytes.chunks(1 + usize::from(*split % 16))));
    assert!(whole.iter().all(|frame| !matches!(frame, Frame::Body(body) if body.len() > limit)));

    let value = str::from_utf8(bytes).ok().and_then(|text| json::parse(text).ok());
    for framing in value.iter().flat_map(|_| [Framing::Lines, Framing::Headers]) {
        let [Frame::Body(body)] = &frames(usize::MAX, [&framing.frame(bytes.to_vec())[..]])[..]
        else {
            panic!("one text is one frame");
        };
        assert_eq!(json::parse(str::from_utf8(body).unwrap()).ok(), value);
    }

    let requests = requests_in(bytes);
    match value {
        Some(Value::Array(batch)) => assert_eq!(requests, as_requests(&batch)),
        Some(one) => assert_eq!(requests, as_requests(&[one])),
        // Only a key or a string that is passed on unread may be what is wrong with it.
        None if !requests.is_empty() => {
            let text = str::from_utf8(bytes).unwrap().trim_start_matches('\u{feff}');
            serde_json::from_str::<serde::de::IgnoredAny>(text.trim_ascii_start()).unwrap();
        }
        None => {}
    }
}

fn frames<'a>(limit: usize, chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<Frame> {
    let (mut codec, mut buffer, mut frames) = (Codec::new(limit), BytesMut::new(), Vec::new());
    for chunk in chunks {
        buffer.extend_from_slice(chunk);
        frames.extend(std::iter::from_fn(|| codec.decode(&mut buffer).unwrap()));
    }
    frames.extend(std::iter::from_fn(|| codec.decode_eof(&mut buffer).unwrap()));
    // How much of a skipped frame is kept does depend on the split.
    let plain = |frame| match frame {
        Frame::TooLarge(_) => Frame::TooLarge(Bytes::new()),
        other => other,
    };
    frames.into_iter().map(plain).collect()
}

/// The id and method of each request that a peer finds in one frame.
fn requests_in(body: &[u8]) -> Vec<Value> {
    let requests = std::cell::RefCell::new(Vec::new());
    let note = |message| match message {
        Message::Request { id, method, .. } => requests.borrow_mut().push(json!([id, method])),
        Message::Invalid { id, error } => {
            let answer: Value =
                serde_json::from_slice(&error_response(id.as_ref(), &error)).unwrap();
            assert!(answer["error"]["code"].is_i64() && answer["id"] == json!(id));
        }
        Message::Notification { .. } => {}
    };
    let wire = Framing::Headers.frame(body.to_vec());
    let limits = Limits { batch: usize::MAX, json_depth: usize::MAX, ..Limits::default() };
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let peer = Peer::new(tokio::io::sink());
        peer.read(&wire[..], limits, |incoming| {
            match incoming {
                Incoming::One(message) => note(message),
                Incoming::Batch(messages) => messages.into_iter().for_each(note),
            }
            std::future::ready(())
        })
        .await;
    });
    requests.take()
}

/// The same by JSON-RPC 2.0's own definition of a request, but that params may be null.
fn as_requests(messages: &[Value]) -> Vec<Value> {
    use Value::{Array, Null, Number, Object, String};
    let is_request = |message: &&Value| {
        message["jsonrpc"] == "2.0"
            && message["method"].is_string()
            && matches!(message.get("id"), Some(Null | Number(_) | String(_)))
            && matches!(message["params"], Null | Array(_) | Object(_))
    };
    messages.iter().filter(is_request).map(|one| json!([one["id"], one["method"]])).collect()
}

/// Every problem can be shown at its place, and neither a comment nor Windows line ends change
/// what a transcript means.
pub fn transcript(text: &str) {
    let text = text.replace('\r', "");
    let parse = |text: &str| transcript::parse(text, &Folder::default(), Stage::Complete);
    let meaning = |text: &str| match parse(text) {
        Ok(parsed) => Ok((parsed.flags, parsed.env, parsed.framing)),
        Err(problems) => {
            check_places(text, &problems);
            Err(problems.len())
        }
    };
    let plain = meaning(&text);
    assert_eq!(plain, meaning(&format!("# é\n{text}\n# end")));
    assert_eq!(plain, meaning(&text.replace('\n', "\r\n")));
    if let Err(diagnostics) = parse(&text) {
        assert!(
            !Report { source: SourceFile::new("a.rpc", text), diagnostics }.render().is_empty()
        );
    }
}

fn check_places(text: &str, problems: &[Diagnostic]) {
    for problem in problems {
        assert!(problem.span.clone().is_none_or(|span| text.get(span).is_some()), "{problem:?}");
    }
}

/// A value stays text: filling it in is the same as filling in a marker and swapping that for it.
/// None becomes an option, and `-e` keeps the word that the template gives it.
/// The input is words, an empty line, then `a`, `b` and the list `c`.
pub fn template(text: &str) {
    const MARKERS: [char; 5] = ['\u{e000}', '\u{e001}', '\u{e002}', '\u{e003}', '\u{e004}'];
    let Some((words, values)) = text.split_once("\n\n").filter(|_| !text.contains(MARKERS)) else {
        return;
    };
    let words: Vec<_> = words.split('\n').map(String::from).collect();
    let values: Vec<_> = values.splitn(MARKERS.len(), '\n').map(String::from).collect();
    // A list inside a word is written as JSON, whose escapes a marker cannot stand for.
    let is_escaped = |item: &String| json!(item).to_string().len() != item.len() + 2;
    if words.iter().any(|word| word.contains("{c}") && word != "{c}")
        && values.iter().skip(2).any(is_escaped)
    {
        return;
    }
    let template = ArgvTemplate::new(&words, vec!["b".to_owned()], Vec::new());
    let fill = |values: &[String]| {
        let named = json!({ "a": values.first(), "b": values.get(1), "c": values.get(2..) });
        template.fill(json::Document::parse(&named.to_string()).root())
    };
    let is_missing = |word: &String| match word.as_str() {
        "{c}" => values.len() < 3,
        "{b}" => values.len() < 2,
        _ => word == "{d}",
    };
    let starves_option =
        words[1..].windows(3).any(|w| w[0] == "-e" && is_missing(&w[1]) && !w[2].contains('{'));
    let has_gap = words.iter().any(|word| word.contains("{d}")) || values.len() < 3;
    let Ok(marked) = fill(&MARKERS.map(String::from)[..values.len()]) else {
        assert!(has_gap && words.iter().any(|word| word.starts_with('-')));
        assert!(fill(&values).is_err());
        return;
    };
    assert!(!starves_option);
    let value_of = |c| MARKERS.iter().position(|marker| *marker == c).map(|at| &values[at]);
    let swap = |word: &String| -> String {
        word.chars().map(|c| value_of(c).cloned().unwrap_or_else(|| c.into())).collect()
    };
    let becomes_option = marked.iter().take_while(|word| *word != "--").any(|word| {
        let mut leading = word.chars().take_while(|c| MARKERS.contains(c));
        let leader = leading.clone().find(|c| value_of(*c).is_some_and(|text| !text.is_empty()));
        leader.or(leading.by_ref().last()).is_some_and(|c| c != MARKERS[1])
            && swap(word).starts_with('-')
    });
    let holds_nul = |value: &String| value.contains('\0');
    match fill(&values) {
        Ok(argv) => {
            assert_eq!(argv[0], words[0]);
            assert_eq!(argv, marked.iter().map(swap).collect::<Vec<_>>());
            assert!(!becomes_option);
            assert!(!marked.concat().chars().filter_map(value_of).any(holds_nul));
        }
        // After a gap, a `--` may be an option's value, and so protects nothing.
        Err(_)
            if has_gap
                && marked
                    .iter()
                    .any(|word| swap(word).starts_with('-') && word.starts_with(MARKERS)) => {}
        Err(_) => assert!(becomes_option || values.iter().any(holds_nul) || text.len() > 1 << 12),
    }
}

/// `check` and `load` agree, every problem has a place, and a plan keeps its word.
pub fn agents(text: &str) {
    const MAX_BYTES: usize = 1 << 16;
    let text = text.trim_start_matches('\u{feff}');
    let tools = ["search".to_owned(), "refund".to_owned()];
    let options = agents::Options {
        allow_code: false,
        topic: None,
        tool_timeout: None,
        tools: Some(&tools),
        max_bytes: MAX_BYTES,
    };
    let report = agents::check(SourceFile::new("agents.yaml", text), &options);
    check_places(text, &report.diagnostics);
    assert_eq!(report.render().is_empty(), report.diagnostics.is_empty());
    let cursor = text.floor_char_boundary(text.len() * 2 / 3);
    assert!(agents::subject_at(text, cursor).is_none_or(|(_, word)| text.get(word).is_some()));

    let params = LoadParams { text: Some(text.to_owned()), ..LoadParams::default() };
    let loaded = agents::load(params, &tools, MAX_BYTES);
    assert_eq!(loaded.is_ok(), report.errors().next().is_none());
    let Ok(plan) = loaded else { return };
    let (mut names, mut keys) = (HashSet::new(), HashSet::new());
    for agent in &plan.agents {
        let name = &agent.name;
        assert!(names.insert(name) && keys.insert(&agent.key) && name != "user");
        assert!(name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphabetic()));
        assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
        let is_granted = |tool| tools.contains(tool) && agent.declared_tools.contains(tool);
        assert!(agent.tools.iter().all(is_granted));
    }
    assert!(!plan.agents.is_empty());
    assert!(
        plan.tasks.iter().all(|task| keys.contains(&task.agent) && !task.prompt_parts.is_empty())
    );
}
