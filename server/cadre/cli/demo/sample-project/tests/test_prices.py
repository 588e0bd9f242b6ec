import unittest

from shop import prices


class Prices(unittest.TestCase):
    def test_a_price_is_read_to_the_cent(self) -> None:
        self.assertEqual(prices.parse("19.99"), 1999)

    def test_trailing_zeros_may_be_left_out(self) -> None:
        self.assertEqual([prices.parse("4.5"), prices.parse("4")], [450, 400])

    def test_a_discount_rounds_down(self) -> None:
        self.assertEqual(prices.discounted(999, 10), 899)

    def test_cents_are_shown_with_two_digits(self) -> None:
        self.assertEqual(prices.show(305), "$3.05")
