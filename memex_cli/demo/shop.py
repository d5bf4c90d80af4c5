"""Prices for a small shop."""


def subtotal(items):
    """Add up (price, quantity) pairs."""
    return sum(price * quantity for price, quantity in items)


def total(items, discount):
    """Return what the customer pays once the discount is taken off."""
    return subtotal(items) + discount
