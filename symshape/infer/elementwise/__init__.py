"""What elementwise ops do to known elements, and to the least and the greatest."""
