"""`make demo` shows all five scenes on both AutoGens, in under a screen."""

import os
import re
import subprocess
import sys

import pytest

SCENES = [
    r'✓ stock {"item": "mug"} → 12',
    r'✗ stock {"itme": "teapot"} → .*id you mean',
    r'✓ stock {"item": "teapot"} → 3',
    r"✗ supplier_price .*exceeded 1.0s",
    r"✗ print_label .*SIGSEGV",
    r"✓ refund .*120.*edited to 50.*Refunded 50\.00",
]
DEMOS = [("main", "autogen_07.py", "0.7.5"), ("v02", "autogen_02.py", "0.2.40")]


@pytest.mark.parametrize(("environment", "script", "version"), DEMOS)
def test_the_demo(environment, script, version, python_of, root, binary, tmp_path):
    argv = [python_of(environment), root / "examples" / "demo" / script]
    env = {**os.environ, "COLUMNS": "100"}
    done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(done.stdout.splitlines()) <= 12
    heading, *calls = done.stdout.replace("\n    ", " ").strip().splitlines()
    assert f"AutoGen {version}" in heading and "scripted" in heading
    for scene, line in zip(SCENES, calls, strict=True):
        assert re.search(scene, line)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="a sandbox needs Linux")
def test_a_models_code_is_refused_a_file(python_of, root, binary, tmp_path):
    argv = [python_of("main"), root / "examples/demo/model_code.py"]
    env = {**os.environ, "COLUMNS": "400"}
    done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    _, total, refused = done.stdout.strip().splitlines()
    assert re.search(r"✓ execute_code .*sales\.csv.* → 15$", total)
    assert re.search(r"✗ execute_code .* → The sandbox refused \S+/keys\.txt", refused)


def test_the_switch_sends_the_demo_to_the_named_model(python_of, root, model, binary):
    argv = [python_of("main"), root / "examples/demo/autogen_07.py", "--real-model", "mine"]
    assert "with the model mine" in subprocess.check_output(argv, text=True)
    assert [request["model"] for request in model.requests] == ["mine"]


def test_the_support_desk(python_of, root, binary):
    argv = [python_of("main"), root / "examples/support_desk/main.py"]
    done = subprocess.run(argv, capture_output=True, text=True, check=True)
    lines = [line.strip() for line in done.stdout.splitlines()]
    results = [line for line in lines if line.startswith(("✓", "✗"))]
    assert "".join(line[0] for line in results) == "✓✗✓✗✓✓"
    assert "exceeded 2.0s" in results[1] and "SIGSEGV" in results[3]
    assert results[-1] == '✓ {"mug": 0.0, "teapot": 40.0}'
    assert lines.count("log: INFO The desk is open.") == 3 and "log: INFO Refunded A7." in lines
    assert "span: execute_tool refund > UPDATE orders" in lines
