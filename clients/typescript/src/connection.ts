/** A vscode-jsonrpc connection that speaks one JSON text a line, and AbortSignal for its tokens. */

import { finished, type Readable } from "node:stream";
import {
  AbstractMessageReader,
  AbstractMessageWriter,
  type CancellationToken,
  createMessageConnection,
  type DataCallback,
  type Disposable,
  type Message,
  type MessageConnection,
} from "vscode-jsonrpc/node";
import { parse, stringify } from "./json.js";

/** Goes through the connection's queue, so that it is handled after every message that came. */
const ENDED = "$/ended";

class LineReader extends AbstractMessageReader {
  constructor(private readonly input: Readable) {
    super();
  }

  listen(callback: DataCallback): Disposable {
    let start = "";
    // Not readline, which also breaks lines at U+2028 and U+2029.
    this.input.setEncoding("utf8").on("data", (chunk: string) => {
      const lines = chunk.split("\n");
      lines[0] = start + lines[0];
      start = lines.pop() ?? "";
      for (const line of lines) {
        try {
          callback(parse(line) as Message);
        } catch (error) {
          this.fireError(error);
        }
      }
    });
    this.input.on("error", (error) => this.fireError(error));
    // Not the event "close", which never comes from a stdin that is a file.
    finished(this.input, { writable: false }, () =>
      callback({ jsonrpc: "2.0", method: ENDED } as Message),
    );
    return { dispose: () => this.input.destroy() };
  }
}

class LineWriter extends AbstractMessageWriter {
  constructor(private readonly send: (text: string) => void) {
    super();
  }

  async write(message: Message): Promise<void> {
    // The first line break ends whatever a careless child process left on the same pipe.
    this.send(`\n${stringify(message)}\n`);
  }

  end(): void {}
}

/** `onEnd` is called once the input has ended and all of it has been handled. */
export function connect(
  input: Readable,
  send: (text: string) => void,
  onEnd: () => void,
): MessageConnection {
  const connection = createMessageConnection(new LineReader(input), new LineWriter(send));
  connection.onNotification(ENDED, onEnd);
  connection.listen();
  return connection;
}

export function abortOn(token: CancellationToken): AbortController {
  const controller = new AbortController();
  if (token.isCancellationRequested) controller.abort();
  else token.onCancellationRequested(() => controller.abort());
  return controller;
}
