"""What a model costs as it is written: FLOPs, parameters and live memory. No weight is read."""
