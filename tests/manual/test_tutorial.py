"""The tutorial, followed from top to bottom in an empty folder."""

from walkthrough import Walkthrough


def test_each_command_prints_what_the_tutorial_shows(binary, tmp_path):
    Walkthrough(tmp_path).follow("docs/tutorial.md")
