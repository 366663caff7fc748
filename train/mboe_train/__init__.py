"""M-BoE, its entity vectors, and the tasks that it is trained on."""
