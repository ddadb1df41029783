"""What client and server agree on: dtypes, layouts, errors, the wire format and the ops. No I/O."""

VERSION = "0.2.0"
PROTOCOL_VERSION = 1
