"""What a Python program touches: sessions and their results."""
