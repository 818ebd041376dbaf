import pytest

import zsmith


@pytest.mark.parametrize(
    ("printed", "kept"),
    [
        ("a,1\r,EUR\nb,2\r,EUR", "a,1\r,EUR\nb,2\r,EUR"),
        ("one\rtwo\rthree\r", "one\rtwo\rthree"),
        ("\r 5%|#\r100%|##\r\ndone", "100%|##\ndone"),
        ("step 1\r\x1b[Kstep 2", "step 2"),
    ],
)
def test_a_carriage_return_drops_progress_and_no_data(printed, kept):
    assert zsmith.without_terminal_codes(printed) == kept
