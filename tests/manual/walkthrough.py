"""Follows a page of the manual as a reader does: saves its files and types its commands."""

import re
import shlex

from docs_examples import SHORT_ID, Console, blocks, masked

#: A prompt of `ConsoleApproval`, and what the reader types after it.
PROMPT = re.compile(r"(\[e\]dit: |as a JSON object: )(.*\n)")


class Walkthrough(Console):
    """A `Console` whose commands may fail, and may ask the reader for approval."""

    def follow(self, page):
        """Goes through `page` from top to bottom. A later file replaces one of the same name."""
        for block in blocks(page):
            if block.title:
                (self.folder / block.title).write_text(block.text, encoding="utf-8")
            elif block.language == "console":
                self.play(block.text)

    def play(self, session):
        for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
            command, _, shown = step.partition("\n")
            typed = "".join(answer for _, answer in PROMPT.findall(shown))
            printed = self.run(f"printf %s {shlex.quote(typed)} | {command} || true")
            # A pipe, unlike a terminal, does not echo what is typed.
            assert masked(printed) == masked(PROMPT.sub(r"\1", shown)), f"$ {command}\n{printed}"
            pairs = zip(SHORT_ID.findall(shown), SHORT_ID.findall(printed), strict=True)
            self.real_ids.update(pairs)
