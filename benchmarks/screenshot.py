"""Makes docs/page.png: an unedited talk on the page. Needs `chromium` on PATH.

python benchmarks/screenshot.py [--model=DIR]... [--photo=FILE] [--say=TEXT]... [--dark]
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

MAX_BYTES = 800_000
WIDTH, LEAST_HEIGHT = 1240, 820
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def talk(page: Page, photo: pathlib.Path, messages: list[str]) -> None:
    def wait() -> None:
        page.locator("#send[aria-label=Send]").wait_for()
        if problem := page.locator("#notice p").text_content():
            sys.exit(problem)

    page.locator("#welcome").wait_for()
    page.locator("#photo-file").set_input_files(photo)
    wait()
    for message in messages:
        page.locator("#message").fill(message)
        page.locator("#send").click()
        wait()
    page.locator("#story").click()
    wait()
    hidden = page.locator("#thread").evaluate("it => it.scrollHeight - it.clientHeight")
    page.set_viewport_size({"width": WIDTH, "height": LEAST_HEIGHT + hidden})  # The whole talk.
    page.mouse.move(0, 0)
    for sentence in page.locator(".sentence").all()[:2]:  # The first is about the whole photo.
        sentence.dispatch_event("pointerenter")
    print(*page.locator("#turns .text").all_inner_texts(), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", default=[])
    parser.add_argument("--photo", type=pathlib.Path, default=SAMPLE_PHOTO)
    parser.add_argument("--say", action="append")
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--out", type=pathlib.Path, default="docs/page.png")
    args = parser.parse_args()
    chromium = shutil.which("chromium") or sys.exit("Install Chromium, as `chromium` on PATH.")
    service = Service(args.model)
    if not (service.chatbots and service.narrates):
        sys.exit("Give models that chat and narrate.")
    with server.running(service, network.listen()) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(
            viewport={"width": WIDTH, "height": LEAST_HEIGHT},
            color_scheme="dark" if args.dark else "light",
            reduced_motion="reduce",
        )
        page.set_default_timeout(600_000)
        page.goto(url)
        talk(page, args.photo, args.say or ["What color is the saucer?", "I love old cups."])
        shot = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
        browser.close()
    shot.save(args.out, optimize=True)
    if args.out.stat().st_size > MAX_BYTES:
        sys.exit(f"{args.out} has over {MAX_BYTES:,} bytes.")


if __name__ == "__main__":
    main()
