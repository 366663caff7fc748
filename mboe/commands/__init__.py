"""The functions behind the commands, which Python users call too."""
