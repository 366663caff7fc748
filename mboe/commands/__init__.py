"""Each command is one typed function. The command line is made from these, and the public ones are the API."""
