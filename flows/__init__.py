"""The command line, and the Prefect flow that orders the stages."""
