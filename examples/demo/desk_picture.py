"""Takes the README's picture of `make demo-ui`, and writes it to the path that is given."""

import base64
import runpy
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import Browser, ViewportSize, sync_playwright

HERE = Path(__file__).parent
FRAME = "border: 1px solid #c5cad3; border-radius: 14px; height: 760px"


def screenshot(browser: Browser, link: str, width: int, clicks: list[str]) -> str:
    size = ViewportSize(width=width, height=760)
    page = browser.new_page(viewport=size, device_scale_factor=1.5, locale="en-GB")
    page.goto(link)
    for selector in ["button", *clicks]:
        with page.expect_navigation():
            page.locator(selector).first.click()
    return base64.b64encode(page.screenshot()).decode()


def main() -> None:
    chromium = runpy.run_path(str(HERE.parents[1] / "tests/browser.py"))["find_chromium"]()
    demo = [sys.executable, str(HERE / "desk_day.py")]
    with subprocess.Popen(demo, stdout=subprocess.PIPE) as day, sync_playwright() as playwright:
        try:
            assert day.stdout
            link = day.stdout.readline().decode().strip()
            browser = playwright.chromium.launch(executable_path=chromium)
            phone = screenshot(browser, link, 375, [".cover"])
            desktop = screenshot(
                browser, link, 900, ["text=Ledger", ".cover", "text=/^chat-/ >> visible=true"]
            )
        finally:
            day.terminate()
        images = (
            f'<img src="data:image/png;base64,{it}" style="{FRAME}">' for it in (phone, desktop)
        )
        page = browser.new_page(
            viewport=ViewportSize(width=1400, height=800), device_scale_factor=1.5
        )
        page.set_content(f'<p style="display: inline-flex; gap: 20px">{"".join(images)}</p>')
        page.locator("p").screenshot(path=sys.argv[1], omit_background=True)


if __name__ == "__main__":
    main()
