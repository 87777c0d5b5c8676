"""`psitrial demo --serve`, as a process of its own."""

import re
import signal
import subprocess
import sys

import httpx
import pytest

from tests.serving import bearer, environment


@pytest.mark.drill
def test_the_demo_leaves_a_finished_and_an_ongoing_trial_open_until_it_is_stopped(settings):
    command, said = [sys.executable, "-m", "psitrial", "demo", "--serve"], ""
    with subprocess.Popen(command, env=environment(settings), stdout=subprocess.PIPE, text=True) as demo:
        try:
            for line in demo.stdout:
                said += line
                if "Ctrl-C" in line:
                    break
            headers = bearer(re.search(r"the token (\S+)", said)[1])
            finished, ongoing, small = (
                httpx.get(link, headers=headers, timeout=60, trust_env=False).text
                for link in re.findall(r"http://127\.0\.0\.1:\d+/ui/trials/\w+", said)
            )
        finally:
            demo.send_signal(signal.SIGTERM)
    assert "Shown by large-sample tests after" in finished
    assert re.search(r"Values of \d+ participants", ongoing)
    assert "Each arm against its boundaries" in small
    assert demo.returncode == 0
