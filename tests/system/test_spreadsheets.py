from zsmith import cell_text


def test_a_small_negative_number_stays_a_number():
    assert [cell_text(-0.00005), cell_text("-5e+1+A1")] == ["-5e-05", "'-5e+1+A1"]
