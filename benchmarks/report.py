"""The time and peak memory of `made report` on many episodes of 50 queries, and the page's size and time to open.

    python benchmarks/report.py [EPISODES ...]

Eight policies play one real episode on each system of the quick-start pool. The records are then copied under other
episode numbers. Like those of any run, they hold the measures that need structure matching.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import print_hardware
from selenium import webdriver
from selenium.webdriver.support.ui import WebDriverWait

from made import records

PLANNERS = ("all", "random", "ucb", "unexplored")
SELECTORS = ("random", "surrogate")


def made(*words):
    """Seconds, and peak gigabytes."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "made", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - began, usage.ru_maxrss / 2**20


def seconds_to_open(page):
    """Until the curves, an episode and the finds are drawn, in headless Chromium."""
    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-background-networking", "host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        time.sleep(3)  # the browser's own start
        began = time.perf_counter()
        browser.get(page.as_uri())
        WebDriverWait(browser, 120, 0.02).until(
            lambda _: browser.execute_script("return 'shown' in document.body.dataset")
        )
        return time.perf_counter() - began


def multiplied(source, out, episodes):
    paths = records.record_paths(source)
    for count in range(episodes):
        number, path = divmod(count, len(paths))
        first, rest = paths[path].read_bytes().split(b"\n", 1)
        header = json.loads(first) | {"episode": number}
        (copy := records.record_path(out, header["policy"], header["system"], number)).parent.mkdir(
            parents=True, exist_ok=True
        )
        copy.write_bytes(json.dumps(header).encode() + b"\n" + rest)


def main(*sizes):
    print_hardware()
    specs = [f"{{name:{p}-{s},planner:{p},selector:{s}}}" for p in PLANNERS for s in SELECTORS]
    source = Path(tempfile.gettempdir(), "made-report-benchmark")
    made("run", "pool=quickstart", f"policies=[{','.join(specs)}]", "episodes=1", "max_atoms=12", f"out={source}")
    for episodes in map(int, sizes or (200, 2_000)):
        with tempfile.TemporaryDirectory() as out:
            multiplied(source, Path(out), episodes)
            seconds, gigabytes = made("report", out, "--baseline", "all-random")
            page = Path(out, "report/index.html")
            print(f"{episodes:,} episodes: {seconds:.0f} s and {gigabytes:.2f} GB to write;", end=" ")
            print(f"the page has {page.stat().st_size / 1e6:.1f} MB and opens in {seconds_to_open(page):.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
