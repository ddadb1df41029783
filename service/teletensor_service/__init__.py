"""The teletensor server. Its interface is the command line and HTTP; nothing here is exported."""
