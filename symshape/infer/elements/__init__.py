"""What is known of a tensor's elements, and of where they come from."""
