import pytest

from nbpatch.model.errors import NbpatchError
from nbpatch.validate.record import Record


def test_a_record_of_another_version_is_refused():
    with pytest.raises(NbpatchError, match="version 2"):
        Record().read(['{"event": "start", "version": 2}'])
