import pytest

from lookalike.core.exceptions import ImageError
from lookalike.core.parallel import SkipLog, map_images


def halve_even_number(number):
    if number % 2:
        raise ImageError(f"{number} is odd.")
    return number // 2


def test_results_keep_their_order_and_indices_around_skipped_items():
    skipped = SkipLog()
    results = list(map_images(halve_even_number, range(1000), skipped))
    assert results == [(2 * half, half) for half in range(500)]
    assert skipped.messages == [f"{number} is odd." for number in range(1, 1000, 2)]


@pytest.mark.parametrize("handler", [[], [SkipLog(image_count=1)]])
def test_an_error_is_raised_by_default_and_for_a_single_image(handler):
    with pytest.raises(ImageError, match="3 is odd"):
        list(map_images(halve_even_number, [3], *handler))
