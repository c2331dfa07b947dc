"""The command tunes the garbage collector of its own process, and of no other program."""

import gc
import subprocess
import sys

from made.cli import main

REPORT = "print(gc.isenabled(), gc.get_threshold()[0], gc.get_freeze_count() > 0)"


def test_the_command_collects_less_often_but_still_collects():
    script = f"import gc, made.cli; made.cli.main(); {REPORT}"
    printed = subprocess.check_output([sys.executable, "-c", script, "systems"], text=True)
    assert printed.splitlines()[-1] == "True 50000 True"


def test_a_program_that_calls_it_keeps_its_own_settings():
    before = gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()
    assert main(["systems"]) == 0
    assert (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()) == before
