"""The work of the pipeline: a folder for each stage, and one for each study."""
