"""The means by which CPU kernels are written, compiled and run on threads. It knows no op."""
