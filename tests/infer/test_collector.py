"""Analysis pauses Python's cycle collector, and leaves it as it was."""

import gc

import pytest
from support import CORPUS

import symshape as ss
from symshape.base.collector import collector_paused


@pytest.fixture(params=[True, False], ids=["on", "off"])
def was_on(request):
    (gc.enable if request.param else gc.disable)()
    yield request.param
    gc.enable()


def test_analysis_changes_no_setting(was_on):
    before = was_on, gc.get_threshold(), gc.get_freeze_count()
    ss.analyze(CORPUS[0])
    with pytest.raises(ss.Error):
        ss.analyze(CORPUS[0], assume=["1 > 2"])
    assert (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()) == before


@pytest.mark.parametrize("first_to_end", [0, 1], ids=["as in two threads", "nested"])
def test_the_last_pause_to_end_restores_it(was_on, first_to_end):
    pauses = [collector_paused(), collector_paused()]
    for pause in pauses:
        pause.__enter__()
    pauses.pop(first_to_end).__exit__(None, None, None)
    assert not gc.isenabled()
    pauses.pop().__exit__(None, None, None)
    assert gc.isenabled() == was_on
