import numpy as np
import pytest

from streamid.errors import InputError
from tests.offline.tables.exports import history, values


def column(cells, beside="1"):
    return "time;a;b\n" + "".join(f"{1_800_000_000 + n};{cell};{beside}\n" for n, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "right"),
    [
        (["1,5", "1,234", "2.345", "1.234,5"], [1.5, 1.234, 2345, 1234.5]),
        (["1.5", "1.234", "2,345", "1,234,567.5"], [1.5, 1.234, 2345, 1234567.5]),
        (["12,5", "12.7"], [12.5, 12.7]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1 234,5", "1\u00a0235", "1'236.5"], [1234.5, 1235, 1236.5]),
        ([" +1 ", "−2", "(3)", "4-", "5 %", "６", "7,5E-3"], [1, -2, -3, -4, 5, 6, 0.0075]),
        (["11.5 t/h", "12 t/h", "Bad", "13 t/h"], [11.5, 12, None, 13]),
        (["42.5 R", "52.5 R"] * 3, ["42.5 R", "52.5 R"] * 3),
        (["CEM I", "CEM II", "Comm Fail"], ["CEM I", "CEM II", None]),
        (["ON", "off", "TRUE"], [1, 0, 1]),
        (["1", "", " ", "NaN", "inf", "3.4e38", "-"], [1, None, None, None, None]),
    ],
)
def test_spellings(tmp_path, cells, right):
    assert values(history(tmp_path, column(cells))) == right


@pytest.mark.parametrize(
    ("cells", "point", "comma"), [(["987", "1,234"], 1234, 1.234), (["987", "1.234"], 1.234, 1234)]
)
def test_a_mark_that_may_separate_thousands_is_not_guessed(tmp_path, cells, point, comma):
    with pytest.raises(InputError, match=r"row 3, column 'a': .* could be 1.234 or 1234.*--decimal"):
        history(tmp_path, column(cells))
    for mark, right in ((".", point), (",", comma)):
        assert values(history(tmp_path, column(cells), decimal=mark)) == [987, right]
        assert values(history(tmp_path, column(cells, beside=f"0{mark}5"))) == [987, right]


def test_words_are_bad_readings_and_are_counted(tmp_path):
    found = history(tmp_path, column(["1.5", "Bad Input", "I/O Timeout", "Bad Input", "2"]))
    assert values(found) == [1.5, None, None, None, 2]
    assert found.notes == [f"{tmp_path / 'sensors'}: 'a': 3 cells are not numbers ('Bad Input', 'I/O Timeout')"]


@pytest.mark.parametrize("mark", ".,")
def test_numbers_are_rounded_correctly(tmp_path, mark):
    random = np.random.default_rng(0)
    numbers = random.normal(size=2000) * 10.0 ** random.integers(-20, 20, 2000)
    texts = [f"{number:.{digits}e}" for number, digits in zip(numbers, random.integers(4, 25, 2000), strict=True)]
    assert values(history(tmp_path, column([text.replace(".", mark) for text in texts]))) == list(map(float, texts))
