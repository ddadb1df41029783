"""A real server that uses bfloat16 products on any processor, by emulating them if need be."""

import sys

COMMAND = [sys.executable, "-P", __file__]

if __name__ == "__main__":
    from teletensor._cli import main
    from teletensor_service.backends.cpu import backend

    backend.DOT_INSTRUCTION = backend.DOT_INSTRUCTION or "emulated"
    main()
