"""What every part of mboe shares: the data folder, languages, users' documents, errors and progress."""
