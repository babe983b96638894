"""`sdc doctor --gpu`. It needs none of the pipeline's libraries, no network and no data set."""
