"""A reviewer's bundle and laptop are not like the server's."""

import base64
import json
import os
import subprocess
import sys

import pytest

from psitrial.certificates.verify import verify
from tests.freezing.frozen import RELEASES, content, frozen

BUNDLES = RELEASES[0] / "bundles"


@pytest.mark.parametrize("padding", ["", "="], ids=["padded", "bare"])
def test_a_bundle_in_url_safe_base64_verifies(padding):
    def respelt(text):
        return base64.urlsafe_b64encode(base64.b64decode(text)).decode().rstrip(padding)

    bundle = frozen(BUNDLES / "doses.json.gz")
    (signature,) = bundle["signatures"]
    bundle["payload"], signature["sig"] = respelt(bundle["payload"]), respelt(signature["sig"])
    assert set("-_") & set(signature["sig"] + bundle["payload"])
    assert verify(json.dumps(bundle).encode(), content(BUNDLES / "public-key.pem")).failure is None


@pytest.mark.slow
def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    # Files where the folders would go, since permissions do not hold root back.
    (tmp_path / "__pycache__").touch()
    script = tmp_path / "script.py"
    script.write_text(
        "from psitrial.engine.compiled import kernel\n"
        "@kernel\ndef twice(x):\n    return 2 * x\nprint(twice(2))\n"
    )
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "__pycache__"))
    env = os.environ | nowhere | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True, check=False)
    assert done.stdout == "4\n", done.stderr
