import pytest
from numba.extending import is_jitted

from streamid.models.tmodel import kernels

HELPERS = [name for name, function in vars(kernels).items() if name.startswith("_") and is_jitted(function)]


@pytest.mark.parametrize("name", HELPERS)
def test_a_helper_names_its_flags_so_that_the_order_of_compiling_cannot_change_a_bit(name):
    assert "fastmath" in getattr(kernels, name).targetoptions
