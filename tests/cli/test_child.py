"""The command that `run` starts: what is refused beforehand, and which signals it gets."""

import os
import pty
import signal
import subprocess
import sys

import pytest

from capkeeper.cli.commands import child
from capkeeper.cli.exits import Stop


@pytest.fixture
def script(write):
    def script(first_line):
        (path := write(f"{first_line}\nexit 7\n", "job.sh")).chmod(0o755)
        return [str(path)]

    return script


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("echo ran", "it must begin with a line such as #!/bin/sh"),
        ("\n#!/bin/sh", "must begin with"),
        ("#!/bin/sh\r", "ends as on Windows"),
        ("#!/usr/bin/env sh\r", "ends as on Windows"),
        ("#! /no/such/shell -e", "its interpreter '/no/such/shell' is not found"),
        ("#!/usr/bin/env no-such-shell", "its interpreter 'no-such-shell' is not found"),
    ],
)
def test_a_script_that_cannot_start_is_refused(script, line, message):
    with pytest.raises(Stop, match=message) as refusal:
        child.check(script(line))
    assert refusal.value.status == 2


@pytest.mark.parametrize("line", ["#! /bin/sh -e", "#!/usr/bin/env sh", "#!/usr/bin/env -S sh -e"])
def test_a_script_that_can_start_is_accepted(script, line):
    child.check(script(line))
    assert subprocess.call(script(line)) == 7


COMMAND = """
import os, signal
numbers = [signal.SIGINT, signal.SIGTERM]
signal.signal(signal.SIGINT, signal.SIG_DFL)
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
signal.alarm(60)
os.write(1, b"started\\n")
while signal.sigwait(numbers) == signal.SIGINT:
    os.write(1, b"got\\n")
"""
PARENT = """
import asyncio, fcntl, os, signal, sys, termios
from capkeeper.cli.commands.child import Child
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGINT, lambda *_: None)
signal.alarm(60)
job = Child([sys.executable, "-c", sys.argv[1]], os.environ)
os.write(1, b"started\\n")
while os.read(int(sys.argv[2]), 1):
    job.pass_on(signal.SIGINT)
    os.write(1, b"handled\\n")
job.pass_on(signal.SIGTERM)
asyncio.run(job.wait())
"""
"""Handles a SIGINT only when told to, so that the command cannot take two as one."""


def test_in_a_terminal_the_command_gets_a_sigint_once_from_the_keyboard_and_once_from_kill():
    (keyboard, terminal), (told, tell) = pty.openpty(), os.pipe()
    options = {"stdin": terminal, "stdout": subprocess.PIPE, "pass_fds": [told], "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", PARENT, COMMAND, str(told)], text=True, **options) as parent:
        hear = parent.stdout.readline
        assert [hear(), hear()] == ["started\n"] * 2
        os.write(keyboard, b"\x03")
        assert hear() == "got\n"
        os.write(tell, b".")
        assert hear() == "handled\n"

        parent.send_signal(signal.SIGINT)
        os.write(tell, b".")
        os.close(tell)
        assert sorted(parent.stdout) == ["got\n", "handled\n"]
    for each in (keyboard, terminal, told):
        os.close(each)
