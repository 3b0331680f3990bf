import numpy as np
import pytest

from streamid.errors import InputError
from streamid.offline.tables import TableOptions, read_numbers
from tests.offline.tables.exports import save


def test_a_table_with_a_text_index_gaps_and_padded_names(tmp_path):
    text = "Observation,Y-Kappa,Level ,Spare,Day\n31-00:00,23.1,,,2026-01-13\n31-01:00,Bad,2,,2026-01-14\n"
    table = read_numbers(save(tmp_path, "t.csv", text), TableOptions())
    assert table.names == ["Y-Kappa", "Level"]
    np.testing.assert_array_equal(table.values, [[23.1, np.nan], [np.nan, 2]])
    assert table.left_out == {"Observation": "holds text", "Spare": "is empty", "Day": "holds times"}
    assert len(table.notes) == 4
    assert table.position("level") == 1
    with pytest.raises(InputError, match="Did you mean 'Y-Kappa'"):
        table.position("Kappa")
    with pytest.raises(InputError, match="'Observation' holds text"):
        table.position("Observation")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2\n3,4\n", "Add a header row"),
        ("1,2\n3,Bad\n4,5\n", "Add a header row"),
        ("x,x\n1,2\n", "two columns are named 'x'"),
        ({"One": [["x", "y"], [1, 2]], "Two": [["x", "y"], [3, 4]]}, "--sheet"),
    ],
)
def test_wrong_tables(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_numbers(save(tmp_path, "t", content), TableOptions())


def test_a_duration_named_time_is_a_number(tmp_path):
    assert read_numbers(save(tmp_path, "t", "time,yield\n10,0.5\n20,0.7\n"), TableOptions()).names == ["time", "yield"]
