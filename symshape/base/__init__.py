"""What every layer uses: errors, limits and wording."""
