"""Makes docs/page.png: both tabs in use on the sample photo. Needs `chromium` on PATH.

python benchmarks/screenshot.py [--model=DIR]... [--out=docs/page.png]
"""

import argparse
import io
import pathlib
import shutil
import sys

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from imagechat_jax.core import network
from imagechat_jax.web import server
from imagechat_jax.web.service import SAMPLE_PHOTO, Service

MAX_BYTES = 300_000
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def chat(page: Page) -> Image.Image:
    tab = page.locator("#chat")
    tab.get_by_label("Photo", exact=True).set_input_files(SAMPLE_PHOTO)
    tab.locator(".picture").wait_for()
    tab.get_by_role("button", name="Let the model speak").click()
    tab.locator(".turn").wait_for()
    tab.get_by_placeholder("Say something").fill("How do you take your coffee?")
    tab.get_by_role("button", name="Send").click()
    tab.locator(".turn").nth(2).wait_for()
    tab.get_by_role("button", name="Compare").click()
    tab.locator(".cards").wait_for()
    return shoot(page, "#chat")


def narrate(page: Page) -> Image.Image:
    page.get_by_role("tab", name="Narrate").click()
    tab = page.locator("#narrate")
    tab.get_by_label("Photo", exact=True).set_input_files(SAMPLE_PHOTO)
    tab.get_by_role("radio").first.click()
    tab.locator(".attended").wait_for()
    return shoot(page, "#narrate")


def shoot(page: Page, tab: str) -> Image.Image:
    """Returns the page from its tab bar to the end of the tab."""
    page.mouse.move(0, 0)
    page.evaluate("document.activeElement.blur(); scrollTo(0, 0)")
    bar, body = page.get_by_role("tablist").bounding_box(), page.locator(tab).bounding_box()
    assert bar and body
    whole = Image.open(io.BytesIO(page.screenshot(full_page=True, animations="disabled")))
    return whole.crop((0, bar["y"] - 12, whole.width, body["y"] + body["height"] + 12))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", default=[])
    parser.add_argument("--out", type=pathlib.Path, default="docs/page.png")
    args = parser.parse_args()
    chromium = shutil.which("chromium") or sys.exit("Install Chromium, as `chromium` on PATH.")
    service = Service(args.model)
    if not (service.chatbots and service.narrates):
        sys.exit("Give a chat model and a narrative model.")
    with server.running(service, network.listen()) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(viewport={"width": 1060, "height": 1000})
        page.set_default_timeout(300_000)
        page.goto(url)
        top, bottom = chat(page), narrate(page)
        browser.close()
    both = Image.new("RGB", (top.width, top.height + bottom.height))
    both.paste(top)
    both.paste(bottom, (0, top.height))
    both.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(args.out, optimize=True)
    if args.out.stat().st_size > MAX_BYTES:
        sys.exit(f"{args.out} has over {MAX_BYTES:,} bytes.")


if __name__ == "__main__":
    main()
