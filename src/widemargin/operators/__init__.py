"""Products with the data. Storage and devices differ here and nowhere above."""
