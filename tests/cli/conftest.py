import json
from typing import NamedTuple

import pytest

from symshape.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refuses(self, status, *phrases):
        """One line on standard error, which has these phrases, and nothing else."""
        assert (self.status, self.out, self.err.count("\n")) == (status, "", 1), self
        assert self.err.startswith("error: ") and "a fault in symshape" not in self.err
        assert all(phrase in self.err for phrase in phrases), self.err


@pytest.fixture
def cli(capsys):
    def call(*words):
        status = main([str(word) for word in words])
        return Outcome(status, *capsys.readouterr())

    return call
