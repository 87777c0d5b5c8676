import pytest
import rfc8785
from hypothesis import example, given, settings
from hypothesis import strategies as st

from psitrial.service.audit.chain import canonical

LEAVES = st.none() | st.booleans() | st.text() | st.integers(1 - 2**53, 2**53 - 1) | st.floats(-1e22, 1e22)
DOCUMENTS = st.recursive(
    LEAVES, lambda parts: st.lists(parts) | st.dictionaries(st.text(), parts), max_leaves=6
)


@pytest.mark.slow
@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(DOCUMENTS)
@example([1.0, -0.0, 0.0001, 123456789.125, 2.0**53 - 1, 'é\x7f\x1f\b\u2028"\\/'])
@example([0.00009, 1e-7])
@example([1e16, 1e21])
@example({"\U0001f600": 1, "\ufb33": 2})
def test_an_event_is_written_exactly_as_rfc_8785_says(details):
    assert canonical({"details": details})[0].encode() == rfc8785.dumps({"details": details})


@pytest.mark.parametrize("details", [float("nan"), float("inf"), 2**53, "\ud800", {1: 2}])
def test_what_has_no_canonical_form_is_refused(details):
    with pytest.raises(rfc8785.CanonicalizationError):
        canonical({"details": details})
