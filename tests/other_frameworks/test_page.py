from docs_examples import block, run_python, write_files

PAGE = "docs/other-frameworks.md"


def test_the_example_prints_what_it_says(binary, tmp_path):
    write_files(PAGE, tmp_path)
    code = block(PAGE, "python", containing="Executor(")
    promised = [line.partition("# -> ")[2] for line in code.splitlines() if "# -> " in line]
    assert run_python(code, tmp_path).splitlines() == promised
