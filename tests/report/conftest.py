import os
import shutil

import pytest
from helpers import require_program
from selenium import webdriver

FLAGS = "headless disable-quic no-first-run disable-background-networking disable-component-update"
FLAGS += " use-angle=swiftshader enable-unsafe-swiftshader"  # WebGL with no GPU


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    require_program(program and shutil.which("chromedriver"), "chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in [*FLAGS.split(), "disable-sync", "window-size=1280,2000", "host-resolver-rules=MAP * ~NOTFOUND"]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver
