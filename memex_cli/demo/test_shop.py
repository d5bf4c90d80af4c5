import unittest

from shop import subtotal, total


class ShopTest(unittest.TestCase):
    def test_subtotal(self):
        self.assertEqual(subtotal([(10, 2), (5, 1)]), 25)

    def test_total(self):
        self.assertEqual(total([(10, 2), (5, 1)], discount=5), 20)
