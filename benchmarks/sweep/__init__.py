"""Every op on awkward shapes, queued over loopback, against PyTorch in process."""
