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

/**
 * A notification of our own for the end of the input. It goes through the connection's queue, and
 * so is handled after every message that came before.
 */
const ENDED = "$/ended";

class LineReader extends AbstractMessageReader {
  constructor(private readonly input: Readable) {
    super();
  }

  listen(callback: DataCallback): Disposable {
    let partialLine = "";
    // `readline` is not used, as it also breaks lines at U+2028 and U+2029.
    this.input.setEncoding("utf8").on("data", (chunk: string) => {
      const lines = chunk.split("\n");
      lines[0] = partialLine + lines[0];
      partialLine = lines.pop() ?? "";
      for (const line of lines) {
        try {
          callback(parse(line) as Message);
        } catch (error) {
          this.fireError(error);
        }
      }
    });
    this.input.on("error", (error) => this.fireError(error));
    // The event "close" would not do, as a stdin that is a file never emits it.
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
    // The first line break ends any text that a child process has left on the same pipe.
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
