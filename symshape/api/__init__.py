"""The public functions, each of which joins the layers."""
