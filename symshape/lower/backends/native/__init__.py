"""The native back end: kernels scheduled for CPUs, and the plan, as C."""
