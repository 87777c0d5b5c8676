"""The drills of `benchmarks.durability`, briefly, on the trials that have more to miscount."""

import pytest

from tests.drills import AmendedRace, StratifiedRace


@pytest.mark.drill
@pytest.mark.parametrize("kind", [StratifiedRace, AmendedRace])
def test_racing_clients_are_given_all_that_they_were_promised(api, kind):
    race = kind(str(api.base_url), participants=72)
    race.run(clients=8)
    assert race.check() == 72
