import unittest

from shop.receipt import receipt


class Receipt(unittest.TestCase):
    def test_it_ends_with_the_total(self) -> None:
        lines = receipt({"Tea": "4.5", "Scone": "2.50"})
        self.assertEqual(lines, ["Tea: $4.50", "Scone: $2.50", "Total: $7.00"])

    def test_a_discount_comes_off_the_total(self) -> None:
        self.assertEqual(receipt({"Pot": "20"}, discount=25)[-1], "Total: $15.00")
