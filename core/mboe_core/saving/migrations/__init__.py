"""All that mboe knows of the formats of earlier releases. No other code tests a format version."""
