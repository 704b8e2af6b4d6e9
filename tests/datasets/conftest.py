import itertools

import pytest

from clinzoo import load_data


@pytest.fixture
def source_of(tmp_path):
    """Writes a table, or events and stays, to a new folder, and returns the source."""
    numbers = itertools.count()

    def write(rows, stays=None, encoding="utf-8"):
        folder = tmp_path / f"export{next(numbers)}"
        folder.mkdir()
        if stays is None:
            (folder / "cases.csv").write_bytes(rows.encode(encoding))
            return f"table:{folder / 'cases.csv'}"
        (folder / "events.csv").write_bytes(rows.encode(encoding))
        (folder / "stays.csv").write_bytes(stays.encode(encoding))
        return f"events:{folder}"

    return write


@pytest.fixture
def read(source_of):
    """Reads the text of a table, or of events and stays."""
    return lambda rows, stays=None, **options: load_data(source_of(rows, stays), **options)
