"""CART decision trees."""
