"""The means to declare an op. The declarations themselves are in `spec/ops`."""
