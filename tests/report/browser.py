"""Pages in headless Chromium."""

import json
import os
import shutil
import subprocess

import lxml.html
import pytest

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --dump-dom"
)


def evaluate(page, script, folder):
    """Opens the page from a file, runs the function body `script` in it, and returns what that returns."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    runner = f"""<script>
    let answer;
    try {{ answer = {{ result: (() => {{ {script} }})() }}; }}
    catch (failure) {{ answer = {{ error: failure.stack }}; }}
    document.body.replaceChildren(JSON.stringify(answer));
    </script>"""
    path = folder / "page.html"
    path.write_text(page.replace("</body>", f"{runner}</body>"), encoding="utf-8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [chromium, *FLAGS.split(), *as_root, f"--user-data-dir={folder / 'profile'}", path.as_uri()]
    dumped = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    answer = json.loads(lxml.html.fromstring(dumped).body.text)
    assert "error" not in answer, answer["error"]
    return answer["result"]
