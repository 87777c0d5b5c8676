import gc

import pytest

from psitrial.service.collector import resting_for

LARGE = bytes(1_000_000)


def test_only_a_large_upload_stops_the_collector_and_it_starts_again_after_a_failure():
    with resting_for(b"small"):
        assert gc.isenabled()
    with pytest.raises(ValueError, match="refused"), resting_for(LARGE):
        assert not gc.isenabled()
        raise ValueError("refused")
    assert gc.isenabled()


def test_uploads_that_overlap_cannot_keep_it_stopped():
    first, second = resting_for(LARGE), resting_for(LARGE)
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert gc.isenabled()
    assert gc.isenabled()
